//! An origin's IndexedDB in Firefox, which has one SQLite file for each database.

use std::{fs, path::Path};

use rusqlite::{Connection, Row, types::ValueRef};
use serde_json::value::RawValue;

use super::{keys, structured_clone};
use crate::{
    sources::sqlite,
    storage::{Database, Index, JsText, MOST_BYTES_OF_A_DATABASE, ObjectStore, OriginStorage},
};

/// A database, and what could not be taken from it.
struct Reading {
    database: Database,
    bytes: usize,
    skipped: usize,
}

pub(super) fn read_into(storage: &mut OriginStorage, folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let file = entry.path();
        if file.extension().is_none_or(|ending| ending != "sqlite") {
            continue;
        }
        let outside = file.with_extension("files");
        let reading = match sqlite::read(&file, |connection| read_database(connection, &outside)) {
            Ok(reading) => reading,
            Err(error) => {
                storage
                    .left_out
                    .push(format!("a database could not be read ({error})"));
                continue;
            }
        };
        let name = reading.database.name.json();
        if reading.is_too_large() {
            let limit = MOST_BYTES_OF_A_DATABASE >> 20;
            storage
                .left_out
                .push(format!("the database {name} is over {limit} MB"));
            continue;
        }
        if reading.skipped > 0 {
            storage.left_out.push(format!(
                "{} of the records in the database {name} hold what only Firefox reads, such as a blob or a key",
                reading.skipped
            ));
        }
        storage.indexed_db.push(reading.database);
    }
}

impl Reading {
    fn is_too_large(&self) -> bool {
        self.bytes > MOST_BYTES_OF_A_DATABASE
    }
}

/// `outside` is the folder of the values that are too large for the file.
fn read_database(connection: &Connection, outside: &Path) -> rusqlite::Result<Reading> {
    let database = connection.query_row("SELECT name, version FROM database", [], |row| {
        Ok(Database {
            name: text_in(row, "name")?,
            version: row.get::<_, i64>("version")?.unsigned_abs(),
            stores: Vec::new(),
        })
    })?;
    let mut reading = Reading {
        database,
        bytes: 0,
        skipped: 0,
    };
    let mut statement = connection.prepare("SELECT * FROM object_store")?;
    let mut stores = statement.query([])?;
    while let Some(row) = stores.next()? {
        let id: i64 = row.get("id")?;
        let (key_path, key_path_array) = key_path_in(row)?;
        let has_own_keys = key_path.is_none() && key_path_array.is_none();
        let mut store = ObjectStore {
            name: text_in(row, "name")?,
            auto_increment: row.get("auto_increment")?,
            key_path,
            key_path_array,
            indexes: read_indexes(connection, id)?,
            records: Vec::new(),
        };
        let mut statement = connection
            .prepare("SELECT key, data, file_ids FROM object_data WHERE object_store_id = ?")?;
        let mut records = statement.query([id])?;
        while !reading.is_too_large()
            && let Some(row) = records.next()?
        {
            match record_in(row, has_own_keys, outside) {
                Some(record) => {
                    reading.bytes += record.get().len();
                    store.records.push(record);
                }
                None => reading.skipped += 1,
            }
        }
        reading.database.stores.push(store);
    }
    Ok(reading)
}

fn read_indexes(connection: &Connection, store: i64) -> rusqlite::Result<Vec<Index>> {
    let mut statement =
        connection.prepare("SELECT * FROM object_store_index WHERE object_store_id = ?")?;
    let indexes = statement.query_map([store], |row| {
        let (key_path, key_path_array) = key_path_in(row)?;
        Ok(Index {
            name: text_in(row, "name")?,
            key_path,
            key_path_array,
            multi_entry: row.get("multientry")?,
            unique: row.get("unique_index")?,
        })
    })?;
    indexes.collect()
}

/// A list of paths has a comma before each.
fn key_path_in(row: &Row<'_>) -> rusqlite::Result<(Option<String>, Option<Vec<String>>)> {
    let path: Option<String> = row.get("key_path")?;
    match path.as_ref().and_then(|path| path.strip_prefix(',')) {
        Some(list) => Ok((None, Some(list.split(',').map(String::from).collect()))),
        None => Ok((path, None)),
    }
}

fn text_in(row: &Row<'_>, column: &str) -> rusqlite::Result<JsText> {
    Ok(JsText::from_utf8(row.get_ref(column)?.as_bytes()?))
}

fn record_in(row: &Row<'_>, has_own_keys: bool, outside: &Path) -> Option<Box<RawValue>> {
    let serialized = match row.get_ref("data").ok()? {
        ValueRef::Blob(bytes) => snap::raw::Decoder::new().decompress_vec(bytes).ok()?,
        ValueRef::Integer(place) => {
            read_outside(place, &row.get::<_, String>("file_ids").ok()?, outside)?
        }
        _ => return None,
    };
    let value = structured_clone::to_encoded_json(&serialized)?;
    let mut record = format!(r#"{{"valueEncoded":{value}"#);
    if has_own_keys {
        let key = keys::to_encoded_json(row.get_ref("key").ok()?.as_bytes().ok()?)?;
        record += &format!(r#","keyEncoded":{key}"#);
    }
    record.push('}');
    RawValue::from_string(record).ok()
}

/// The low half of `place` is an index into the record's list of files. The bit above it says that it is compressed.
fn read_outside(place: i64, file_ids: &str, folder: &Path) -> Option<Vec<u8>> {
    let id = file_ids.split(' ').nth(place as u32 as usize)?;
    let number: u64 = id.trim_start_matches('.').parse().ok()?;
    let file = folder.join(number.to_string());
    if file.metadata().ok()?.len() > MOST_BYTES_OF_A_DATABASE as u64 {
        return None;
    }
    let bytes = fs::read(file).ok()?;
    if place >> 32 & 1 == 0 {
        return Some(bytes);
    }
    unframe(&bytes)
}

/// This is Snappy's format for streams, but Firefox computes its checksums in a way of its own, which readers refuse.
fn unframe(mut bytes: &[u8]) -> Option<Vec<u8>> {
    const COMPRESSED: u8 = 0;
    const UNCOMPRESSED: u8 = 1;
    const CHECKSUM_BYTES: usize = 4;
    let mut plain = Vec::new();
    while let Some((&[kind, low, middle, high], rest)) = bytes.split_first_chunk() {
        let length = u32::from_le_bytes([low, middle, high, 0]);
        let (chunk, rest) = rest.split_at_checked(length as usize)?;
        let data = chunk.get(CHECKSUM_BYTES..);
        match kind {
            COMPRESSED => plain.extend(snap::raw::Decoder::new().decompress_vec(data?).ok()?),
            UNCOMPRESSED => plain.extend(data?),
            _ => {}
        }
        bytes = rest;
    }
    Some(plain)
}
