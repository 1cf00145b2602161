//! What a profile of Chrome's has beyond its cookies.

pub(crate) mod indexed_db;
mod leveldb;
pub(crate) mod local_storage;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::sqlite;
use crate::storage::host_and_port;

/// Whether a browser has this profile open. Nothing is removed, not even a stale lock.
pub(crate) fn is_running(profile: &Path) -> bool {
    profile.ancestors().take(2).any(|data_dir| {
        // On Windows this file is there for as long as Chrome runs.
        data_dir.join("lockfile").exists() || tabmux_chrome::process_in_lock(data_dir).is_some()
    })
}

/// The sites that have bound a session to a key of this device's.
pub(crate) fn device_bound_sites(profile: &Path) -> Vec<String> {
    let mut hosts = Vec::new();
    for name in ["Network/Device Bound Sessions", "Device Bound Sessions"] {
        let file = profile.join(name);
        if !file.exists() {
            continue;
        }
        let sites = sqlite::read(&file, |connection| {
            let mut statement = connection.prepare("SELECT key FROM dbsc_session_tbl")?;
            let keys = statement.query_map([], |row| row.get(0))?;
            keys.collect::<rusqlite::Result<Vec<String>>>()
        });
        // This is only for a warning, so a file that cannot be read is passed over.
        for site in sites.unwrap_or_default() {
            hosts.extend(host_and_port(&site).map(|(host, _)| host));
        }
    }
    hosts
}

fn file_names(folder: &Path) -> std::io::Result<BTreeSet<PathBuf>> {
    let entries = folder.read_dir()?;
    entries.map(|entry| Ok(entry?.path())).collect()
}
