//! What a command can tell of the state that a daemon has left, without starting one.

use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use crate::home::{Home, subfolders};

/// Whether an earlier daemon left leases or browsers for the next to adopt. Blocks.
pub fn left_work(home: &Home) -> bool {
    !subfolders(&home.running_dir()).is_empty() || may_have_leases(&home.state_file())
}

/// For a command that is no daemon, and so changes nothing.
fn may_have_leases(file: &Path) -> bool {
    let count = || {
        Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_WRITE)?.query_row(
            "SELECT count(*) FROM leases",
            [],
            |row| row.get::<_, i64>(0),
        )
    };
    file.exists() && count() != Ok(0)
}
