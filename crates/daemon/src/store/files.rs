//! The two SQLite files: opening them, migrating them, and restoring one from the other.

use std::{
    fs,
    path::{Path, PathBuf},
};

use axum::BoxError;
use rusqlite::{Connection, ErrorCode, OpenFlags, config::DbConfig};
use tabmux_base::{
    files::remove_file_or_log,
    problem::{Code, Context, Problem, Result},
};

use super::NEXT;

/// Each entry takes the schema one version further. Append; never edit one that has been released.
const MIGRATIONS: [&str; 2] = [
    "
    CREATE TABLE meta (key TEXT PRIMARY KEY, value INTEGER NOT NULL);
    CREATE TABLE browsers (name TEXT PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE leases (id INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT NOT NULL);
    CREATE TABLE holdings (id TEXT PRIMARY KEY, instance TEXT NOT NULL, kind TEXT NOT NULL, lease INTEGER NOT NULL);
",
    "CREATE TABLE tokens (name TEXT PRIMARY KEY, record TEXT NOT NULL);",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    /// The file is missing or empty.
    Unused,
    Sound {
        version: usize,
    },
    Damaged,
}

pub struct Files {
    main: Connection,
    copy: Option<Connection>,
}

impl Files {
    /// Makes the copy anew from the main file. The daemon runs without one if that fails.
    pub fn with_fresh_copy(file: &Path, main: Connection) -> Self {
        let copy = match replace(&copy_path(file), Some(&main)) {
            Ok(copy) => Some(copy),
            Err(error) => {
                tracing::error!("cannot copy the state file: {error}");
                None
            }
        };
        Self { main, copy }
    }

    /// Makes one change in both files. The copy alone is enough only if the main file is damaged, since a sound main
    /// file is what the next daemon reads.
    pub fn change(
        &self,
        apply: impl Fn(&Connection) -> rusqlite::Result<()>,
    ) -> rusqlite::Result<()> {
        let outcome = apply(&self.main);
        let Some(copy) = &self.copy else {
            return outcome;
        };
        match outcome {
            Ok(()) => {
                if let Err(error) = apply(copy) {
                    tracing::warn!("cannot write to the copy of the state file: {error}");
                }
                Ok(())
            }
            Err(error) if is_damage(&error) => apply(copy),
            Err(error) => Err(error),
        }
    }
}

/// Opens the main file in the newest format. One that is damaged or lost is restored from the copy.
pub fn open_main(file: &Path, what: &str) -> Result<Connection> {
    let condition = examine(file).or_explain(what, NEXT)?;
    let (mut connection, version) = if let Condition::Sound { version } = condition {
        require_known(version, what)?;
        (connect(file).or_explain(what, NEXT)?, version)
    } else if let Ok(Condition::Sound { version }) = examine(&copy_path(file)) {
        require_known(version, what)?;
        tracing::error!(
            "{} was damaged, and is restored from its copy",
            file.display()
        );
        let copy = connect(&copy_path(file)).or_explain(what, NEXT)?;
        keep_for_inspection(file);
        (replace(file, Some(&copy)).or_explain(what, NEXT)?, version)
    } else if condition == Condition::Damaged {
        tracing::error!("{} was damaged, and is begun anew", file.display());
        keep_for_inspection(file);
        (replace(file, None).or_explain(what, NEXT)?, 0)
    } else {
        (connect(file).or_explain(what, NEXT)?, 0)
    };
    migrate(&mut connection, version).or_explain(what, NEXT)?;
    Ok(connection)
}

/// Opens the copy that the last daemon left, if there is one.
pub fn open_copy(file: &Path) -> rusqlite::Result<Connection> {
    open_briefly(&copy_path(file))
}

/// Closing this connection leaves the file's log where it is, since moving that in would hold up the daemon's start.
fn open_briefly(file: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    Ok(connection)
}

fn copy_path(file: &Path) -> PathBuf {
    file.with_extension("copy.db")
}

fn require_known(version: usize, what: &str) -> Result<()> {
    if version <= MIGRATIONS.len() {
        return Ok(());
    }
    let error = format!(
        "{what}: its format is version {version}, and this tabmux knows {}",
        MIGRATIONS.len()
    );
    Err(Problem::new(
        Code::Failed,
        error,
        "Use the newer tabmux that wrote it.",
    ))
}

fn examine(file: &Path) -> rusqlite::Result<Condition> {
    if !file.exists() {
        return Ok(Condition::Unused);
    }
    match check_integrity(file) {
        Err(error) if is_damage(&error) => Ok(Condition::Damaged),
        checked => checked,
    }
}

fn check_integrity(file: &Path) -> rusqlite::Result<Condition> {
    let connection = open_briefly(file)?;
    let verdict: String =
        connection.pragma_query_value(None, "integrity_check", |row| row.get(0))?;
    if verdict != "ok" {
        return Ok(Condition::Damaged);
    }
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version == 0 {
        return Ok(Condition::Unused);
    }
    Ok(Condition::Sound {
        version: version as usize,
    })
}

fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt)
    )
}

fn keep_for_inspection(file: &Path) {
    if let Err(error) = fs::rename(file, file.with_added_extension("damaged")) {
        tracing::debug!("the damaged state file is not kept: {error}");
    }
}

fn connect(file: &Path) -> Result<Connection, BoxError> {
    create_privately(file)?;
    let connection = Connection::open(file)?;
    // With these, a commit survives the daemon's death without waiting for the disk. A power cut may lose the last
    // few, but that ends every lease anyway.
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 250;",
    )?;
    Ok(connection)
}

/// The file holds the leases' secrets. SQLite gives its journal the same mode.
fn create_privately(file: &Path) -> std::io::Result<()> {
    tabmux_os::private_file()
        .append(true)
        .create(true)
        .open(file)?;
    Ok(())
}

/// Makes the file anew, with the contents of `source` or with none.
fn replace(file: &Path, source: Option<&Connection>) -> Result<Connection, BoxError> {
    for ending in ["-wal", "-shm", ""] {
        let mut path = file.as_os_str().to_owned();
        path.push(ending);
        remove_file_or_log(path.as_ref());
    }
    create_privately(file)?;
    if let Some(source) = source {
        source.execute("VACUUM INTO ?", [file.to_string_lossy()])?;
    }
    connect(file)
}

fn migrate(connection: &mut Connection, version: usize) -> rusqlite::Result<()> {
    for (index, migration) in MIGRATIONS.iter().enumerate().skip(version) {
        let transaction = connection.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", index as u32 + 1)?;
        transaction.commit()?;
    }
    Ok(())
}
