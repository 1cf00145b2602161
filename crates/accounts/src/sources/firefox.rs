//! Reading a profile of Firefox, running or not. It encrypts none of this.

mod cookies;
mod indexed_db;
mod keys;
pub(super) mod profiles;
mod structured_clone;

use std::path::{Path, PathBuf};

use rusqlite::Connection;
use tabmux_base::{home::subfolders, problem::Result};

use super::sqlite;
use crate::{
    login_data::{LoginData, Wanted, fit_into_limit},
    storage::{Item, JsText, OriginStorage, origin_of},
};

pub(crate) use self::cookies::read as read_cookies;

pub(crate) fn read(profile: &Path, wanted: &Wanted) -> Result<LoginData> {
    let mut data = read_cookies(profile, wanted)?;
    // Firefox empties this log when it quits, and writes that file only while it runs.
    let log = profile.join("cookies.sqlite-wal").metadata();
    data.may_be_stale =
        log.is_ok_and(|log| log.len() > 0) || profile.join(cookies::RUNNING_SESSION).exists();

    let parent = profile.join("storage/default");
    let folders: Vec<(String, PathBuf)> = subfolders(&parent)
        .into_iter()
        .filter_map(|name| Some((origin_named_by(&name)?, parent.join(name))))
        .collect();
    let origins = folders.iter().map(|(origin, _)| origin.clone()).collect();
    let (chosen, beyond) = wanted.choose_origins(origins);
    data.storage = beyond;
    for (origin, folder) in folders {
        if chosen.contains(&origin) {
            data.storage.push(read_origin(&origin, &folder));
            fit_into_limit(&mut data.storage);
        }
    }
    Ok(data)
}

/// A folder has a plus for each colon and slash. One with a caret is a container's, or a frame's within another site.
fn origin_named_by(folder: &str) -> Option<String> {
    if folder.contains('^') {
        return None;
    }
    origin_of(&folder.replacen("+++", "://", 1).replace('+', ":"))
}

fn read_origin(origin: &str, folder: &Path) -> OriginStorage {
    let mut storage = OriginStorage::at(origin);
    let file = folder.join("ls/data.sqlite");
    if file.exists() {
        match sqlite::read(&file, read_local_storage) {
            Ok(items) => storage.local_storage = items,
            Err(error) => storage
                .left_out
                .push(format!("its localStorage could not be read ({error})")),
        }
    }
    indexed_db::read_into(&mut storage, &folder.join("idb"));
    storage
}

fn read_local_storage(connection: &Connection) -> rusqlite::Result<Vec<Item>> {
    let mut statement = connection.prepare(
        "SELECT CAST(key AS BLOB), CAST(value AS BLOB), compression_type, conversion_type FROM data",
    )?;
    let items = statement.query_map([], |row| {
        let name: Vec<u8> = row.get(0)?;
        let mut bytes: Vec<u8> = row.get(1)?;
        let is_compressed: bool = row.get(2)?;
        let is_utf8: bool = row.get(3)?;
        if is_compressed {
            let plain = snap::raw::Decoder::new().decompress_vec(&bytes);
            bytes = plain.map_err(|error| rusqlite::types::FromSqlError::Other(error.into()))?;
        }
        let value = if is_utf8 {
            JsText::from_utf8(&bytes)
        } else {
            JsText::from_utf16_le(&bytes)
        };
        let name = JsText::from_utf8(&name);
        Ok(Item { name, value })
    })?;
    items.collect()
}
