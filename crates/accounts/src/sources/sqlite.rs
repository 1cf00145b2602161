//! Reading a SQLite file that a running browser has locked, with no copy of it and no change to it.

use std::{path::Path, time::Duration};

use rusqlite::{Connection, OpenFlags, config::DbConfig};
use tabmux_os::Os;
use url::Url;

const ATTEMPTS: usize = 3;
const PAUSE: Duration = Duration::from_millis(50);

/// With no lock, a write of the browser's may come in the middle. That shows as damage, and `work` is then run again.
pub(super) fn read<T>(
    file: &Path,
    work: impl Fn(&Connection) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    for _ in 1..ATTEMPTS {
        match open(file).and_then(|connection| work(&connection)) {
            Ok(output) => return Ok(output),
            Err(_) => std::thread::sleep(PAUSE),
        }
    }
    work(&open(file)?)
}

fn open(file: &Path) -> rusqlite::Result<Connection> {
    let Ok(mut address) = Url::from_file_path(file) else {
        return Err(rusqlite::Error::InvalidPath(file.to_owned()));
    };
    let mut log = file.as_os_str().to_owned();
    log.push("-wal");
    let has_log = Path::new(&log).metadata().is_ok_and(|log| log.len() > 0);
    // `immutable` ignores the write-ahead log, and any other mode would create one. These file systems take no lock.
    address.set_query(Some(match (has_log, Os::CURRENT) {
        (false, _) => "immutable=1",
        (true, Os::Windows) => "vfs=win32-none",
        (true, Os::Linux | Os::MacOs) => "vfs=unix-none",
    }));
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(address.as_str(), flags)?;
    // Otherwise the last connection deletes the log as it closes, and this one takes itself for the last.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // In this mode the log's index is kept in memory, and not in a file beside it.
    connection.pragma_update(None, "locking_mode", "exclusive")?;
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, fs};

    use super::*;

    #[test]
    fn a_locked_files_newest_rows_are_read_and_nothing_beside_it_changes() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("a b#.sqlite");
        let browser = Connection::open(&file).unwrap();
        let setup = "PRAGMA locking_mode = exclusive; PRAGMA journal_mode = wal; CREATE TABLE t (n); INSERT INTO t VALUES (7)";
        browser.execute_batch(setup).unwrap();
        let contents = || -> BTreeMap<_, _> {
            let paths = fs::read_dir(dir.path())
                .unwrap()
                .map(|it| it.unwrap().path());
            paths
                .map(|path| (path.clone(), fs::read(path).unwrap()))
                .collect()
        };
        let read_unchanged = || {
            let before = contents();
            let number = read(&file, |it| {
                it.query_row("SELECT n FROM t", [], |row| row.get(0))
            });
            assert_eq!(number, Ok(7));
            assert_eq!(contents(), before);
        };
        read_unchanged();
        browser.execute_batch("PRAGMA wal_checkpoint").unwrap();
        read_unchanged();
        drop(browser);
        read_unchanged();
    }
}
