//! A profile's localStorage. Chrome keeps that of all sites in one database: LevelDB, or in newer profiles SQLite.

use std::{
    error::Error,
    io::Read,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
};

use rusqlite::Connection;
use rusty_leveldb::{DBIterator, LdbIterator};

use super::{file_names, leveldb};
use crate::{
    login_data::{Wanted, fit_into_limit},
    sources::sqlite,
    storage::{Item, JsText, OriginStorage, origin_of},
};

const LEVELDB: &str = "Local Storage/leveldb";
const SQLITE: &str = "LocalStorage";
const ATTEMPTS: usize = 3;

/// The files and folders whose change may change what is read.
pub(crate) fn files_of(profile: &Path) -> Vec<PathBuf> {
    [LEVELDB, SQLITE, "LocalStorage-wal"]
        .map(|name| profile.join(name))
        .into()
}

pub(crate) fn read(profile: &Path, wanted: &Wanted) -> Result<Vec<OriginStorage>, Box<dyn Error>> {
    let file = profile.join(SQLITE);
    if file.is_file() {
        return Ok(sqlite::read(&file, |connection| {
            read_sqlite(connection, wanted)
        })?);
    }
    let folder = profile.join(LEVELDB);
    if !folder.join("CURRENT").try_exists()? {
        return Ok(Vec::new());
    }
    for attempt in 1..=ATTEMPTS {
        // A running Chrome may merge and delete tables meanwhile, and a table that has gone reads as an empty one.
        let files_before = file_names(&folder)?;
        let outcome = catch_unwind(AssertUnwindSafe(|| read_leveldb(&folder, wanted)));
        match outcome {
            Ok(Ok(storage)) if file_names(&folder)? == files_before => return Ok(storage),
            Ok(Err(error)) if attempt == ATTEMPTS => return Err(format!("{:?}", error.code).into()),
            _ => {}
        }
    }
    Err("it is damaged, or keeps changing".into())
}

/// Each origin has a key `META:ORIGIN`, and each of its items one of `_ORIGIN`, a NUL and the item's name.
fn read_leveldb(folder: &Path, wanted: &Wanted) -> rusty_leveldb::Result<Vec<OriginStorage>> {
    let hosts = wanted.sites().iter().map(|named| named.site.to_string());
    let mut database = leveldb::open(folder, hosts.collect())?;
    let mut rows = database.new_iter()?;
    let mut origins = Vec::new();
    for_each_below(&mut rows, b"META:", |key, _| {
        origins.extend(wanted_origin(key, wanted));
    });
    let (origins, mut found) = wanted.choose_origins(origins);
    for origin in origins {
        let mut storage = OriginStorage::at(&origin);
        for_each_below(
            &mut rows,
            format!("_{origin}\0").as_bytes(),
            |name, value| {
                storage.local_storage.extend(item(name, value));
            },
        );
        found.push(storage);
        fit_into_limit(&mut found);
    }
    Ok(found)
}

/// Gives `visit` the rest of each key that starts with `prefix`, and its value.
fn for_each_below(rows: &mut DBIterator, prefix: &[u8], mut visit: impl FnMut(&[u8], &[u8])) {
    rows.seek(prefix);
    while let Some((key, value)) = rows.current()
        && let Some(rest) = key.strip_prefix(prefix)
    {
        visit(rest, &value);
        rows.advance();
    }
}

fn read_sqlite(connection: &Connection, wanted: &Wanted) -> rusqlite::Result<Vec<OriginStorage>> {
    let mut origins = Vec::new();
    let mut keys = connection.prepare("SELECT CAST(storage_key AS BLOB) FROM maps")?;
    for key in keys.query_map([], |row| row.get::<_, Vec<u8>>(0))? {
        origins.extend(wanted_origin(&key?, wanted));
    }
    let mut items = connection.prepare(
        "SELECT key, value_compression_type, value FROM map_entries
         WHERE map_id IN (SELECT row_id FROM maps WHERE storage_key = CAST(? AS BLOB))",
    )?;
    let (origins, mut found) = wanted.choose_origins(origins);
    for origin in origins {
        let mut storage = OriginStorage::at(&origin);
        let mut rows = items.query([format!("{origin}/")])?;
        while let Some(row) = rows.next()? {
            let name: Vec<u8> = row.get(0)?;
            match decompress(row.get(1)?, row.get(2)?) {
                Some(value) => storage.local_storage.extend(item(&name, &value)),
                None => storage
                    .left_out
                    .push("an item of its localStorage is damaged".to_owned()),
            }
        }
        found.push(storage);
        fit_into_limit(&mut found);
    }
    Ok(found)
}

fn decompress(compression: u8, bytes: Vec<u8>) -> Option<Vec<u8>> {
    const NONE: u8 = 0;
    const ZSTD: u8 = 1;
    const SNAPPY: u8 = 2;
    match compression {
        NONE => Some(bytes),
        ZSTD => {
            let mut decoder = ruzstd::decoding::StreamingDecoder::new(bytes.as_slice()).ok()?;
            let mut plain = Vec::new();
            decoder.read_to_end(&mut plain).ok()?;
            Some(plain)
        }
        SNAPPY => snap::raw::Decoder::new().decompress_vec(&bytes).ok(),
        _ => None,
    }
}

/// A key with a caret is that of a frame within another site, whose storage is apart from the origin's own.
fn wanted_origin(storage_key: &[u8], wanted: &Wanted) -> Option<String> {
    let key = str::from_utf8(storage_key).ok()?;
    if !wanted.is_mentioned_in(key) || key.contains('^') {
        return None;
    }
    origin_of(key)
}

fn item(name: &[u8], value: &[u8]) -> Option<Item> {
    Some(Item {
        name: text(name)?,
        value: text(value)?,
    })
}

/// The first byte names the encoding.
fn text(bytes: &[u8]) -> Option<JsText> {
    match bytes.split_first()? {
        (0, rest) => Some(JsText::from_utf16_le(rest)),
        (1, rest) => Some(JsText::from_latin1(rest)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use rusty_leveldb::{DB, Options};
    use tabmux_logins::Rules;

    use super::*;

    #[test]
    fn the_newest_items_are_read_from_tables_and_log_while_the_database_is_open() {
        let profile = tempfile::tempdir().unwrap();
        let folder = profile.path().join(LEVELDB);
        std::fs::create_dir_all(&folder).unwrap();
        let mut chrome = DB::open(&folder, Options::default()).unwrap();
        for origin in [
            "https://a.test",
            "https://a.test/^0https://b.test",
            "https://b.test",
        ] {
            chrome
                .put(format!("META:{origin}").as_bytes(), b"")
                .unwrap();
            for name in ["changed", "kept", "removed"] {
                chrome
                    .put(format!("_{origin}\0\x01{name}").as_bytes(), b"\x01old")
                    .unwrap();
            }
        }
        chrome.compact_range(b"A", b"z").unwrap();
        chrome
            .put(b"_https://a.test\0\x01changed", b"\0n\0e\0w\0")
            .unwrap();
        chrome.delete(b"_https://a.test\0\x01removed").unwrap();
        chrome.flush().unwrap();

        let files = file_names(&folder).unwrap();
        let values = |site: &str| {
            let wanted = Wanted::new(&[site.parse().unwrap()], Rules::default());
            let found = read(profile.path(), &wanted).unwrap();
            let items = found.iter().flat_map(|storage| &storage.local_storage);
            items.map(|item| item.value.json()).collect::<String>()
        };
        assert_eq!(values("a.test"), r#""new""old""#);
        assert_eq!(values("b.test"), r#""old""old""old""#);
        assert_eq!(values("c.test"), "");
        assert_eq!(file_names(&folder).unwrap(), files);
    }
}
