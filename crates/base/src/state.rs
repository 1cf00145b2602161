//! What a command can tell of the state that a daemon has left, without starting one.

use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use crate::home::{Home, subfolders};

/// Whether an earlier daemon left leases or browsers for the next to adopt. Blocks.
pub fn left_work(home: &Home) -> bool {
    !subfolders(&home.running_dir()).is_empty() || may_have_leases(&home.state_file())
}

/// This changes nothing, since the caller is no daemon. A database that cannot be read may have leases.
fn may_have_leases(file: &Path) -> bool {
    file.exists() && count_leases(file) != Ok(0)
}

fn count_leases(file: &Path) -> rusqlite::Result<i64> {
    let database = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    database.query_row("SELECT count(*) FROM leases", [], |row| row.get(0))
}
