//! The state file: what a later daemon needs to adopt this one's leases and browsers.
//!
//! Every change goes to a second file too, from which a damaged one is restored.

use std::{
    fs,
    path::Path,
    sync::{
        Mutex,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use rusqlite::{Connection, ErrorCode, OpenFlags, ToSql, params};
use serde::{Serialize, de::DeserializeOwned};
use tabmux_base::{
    name::Name,
    problem::{Code, Context, Problem, Result},
};
use tabmux_mux::{Holding, HoldingKind, LeaseId};

use super::{browser::BrowserRecord, credentials::TokenRecord, lease::LeaseRecord, lock};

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

const KINDS: [(HoldingKind, &str); 4] = [
    (HoldingKind::Page, "page"),
    (HoldingKind::Lent, "lent"),
    (HoldingKind::Jar, "jar"),
    (HoldingKind::Context, "context"),
];

pub struct Store {
    /// The state file, and its copy.
    files: Mutex<Vec<Connection>>,
    last_lease: AtomicI64,
    describe: String,
}

/// The format's version, or `None` if the file is damaged. One that is missing or empty has 0.
fn examine(file: &Path) -> rusqlite::Result<Option<u32>> {
    let check = || {
        let connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        let verdict: String =
            connection.pragma_query_value(None, "quick_check", |row| row.get(0))?;
        connection
            .pragma_query_value(None, "user_version", |row| row.get(0))
            .map(|version| (verdict == "ok").then_some(version))
    };
    match check() {
        Err(_) if !file.exists() => Ok(Some(0)),
        Err(error)
            if matches!(
                error.sqlite_error_code(),
                Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt)
            ) =>
        {
            Ok(None)
        }
        checked => checked,
    }
}

fn connect(file: &Path) -> Result<Connection, axum::BoxError> {
    // It holds the leases' secrets. SQLite gives its journal the same mode.
    tabmux_os::private_file()
        .append(true)
        .create(true)
        .open(file)?;
    let connection = Connection::open(file)?;
    // A commit then survives our death without waiting for the disk. A power cut ends every lease anyway.
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 250;",
    )?;
    Ok(connection)
}

fn replace_with(file: &Path, source: Option<&Connection>) -> Result<Connection, axum::BoxError> {
    for ending in ["-wal", "-shm", ""] {
        _ = fs::remove_file(format!("{}{ending}", file.display()));
    }
    tabmux_os::private_file()
        .append(true)
        .create(true)
        .open(file)?;
    source
        .map(|source| source.execute("VACUUM INTO ?", [file.to_string_lossy()]))
        .transpose()?;
    connect(file)
}

impl Store {
    pub fn open(file: &Path) -> Result<Self> {
        let (describe, copy) = (
            format!("cannot use the state file {}", file.display()),
            file.with_extension("copy.db"),
        );
        let found = examine(file).or_explain(&describe, NEXT)?;
        let spare = found
            .is_none_or(|version| version == 0)
            .then(|| examine(&copy).ok().flatten())
            .flatten()
            .filter(|version| *version > 0);
        let version = spare.or(found).unwrap_or(0);
        let Some(migrations) = MIGRATIONS.get(version as usize..) else {
            let error = format!(
                "{describe}: its format is version {version}, and this tabmux knows {}",
                MIGRATIONS.len()
            );
            return Err(Problem::new(
                Code::Failed,
                error,
                "Use the newer tabmux that wrote it.",
            ));
        };
        let mut connection = if found.is_none() || spare.is_some() {
            _ = fs::rename(file, file.with_added_extension("damaged"));
            let outcome = if spare.is_some() {
                "restored from its copy"
            } else {
                "begun anew"
            };
            tracing::error!("{} was damaged, and is {outcome}", file.display());
            spare
                .map(|_| connect(&copy))
                .transpose()
                .and_then(|source| replace_with(file, source.as_ref()))
        } else {
            connect(file)
        }
        .or_explain(&describe, NEXT)?;
        let mut migrate = || {
            for (migration, version) in migrations.iter().zip(version + 1..) {
                let transaction = connection.transaction()?;
                transaction.execute_batch(migration)?;
                transaction.pragma_update(None, "user_version", version)?;
                transaction.commit()?;
            }
            connection.query_row(
                "SELECT coalesce(max(seq), 0) FROM sqlite_sequence",
                [],
                |row| row.get::<_, i64>(0),
            )
        };
        let last_lease = migrate().or_explain(&describe, NEXT)?.into();
        let copy = replace_with(&copy, Some(&connection))
            .inspect_err(|error| tracing::error!("cannot copy the state file: {error}"));
        Ok(Self {
            files: Mutex::new([connection].into_iter().chain(copy).collect()),
            last_lease,
            describe,
        })
    }

    /// The copy stands in only for a damaged file, since a sound one is what the next daemon reads.
    fn execute(&self, sql: &str, params: &[&dyn ToSql]) -> Result<()> {
        let mut outcome = Ok(0);
        for file in lock(&self.files).iter().enumerate() {
            let done = file
                .1
                .prepare_cached(sql)
                .and_then(|mut statement| statement.execute(params));
            let is_damaged = |error: &rusqlite::Error| {
                matches!(
                    error.sqlite_error_code(),
                    Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt)
                )
            };
            if file.0 == 0 || outcome.is_err() {
                outcome = done;
            }
            if outcome.as_ref().is_err_and(|error| !is_damaged(error)) {
                break;
            }
        }
        outcome.map(drop).or_explain(&self.describe, NEXT)
    }

    /// For changes that have happened whether or not they can be stored.
    fn execute_or_log(&self, sql: &str, params: &[&dyn ToSql]) {
        if let Err(problem) = self.execute(sql, params) {
            tracing::error!("{}", problem.error);
        }
    }

    fn select<T>(
        &self,
        sql: &str,
        params: &[&dyn ToSql],
        read: fn(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows = || {
            lock(&self.files)[0]
                .prepare(sql)?
                .query_map(params, read)?
                .collect::<rusqlite::Result<_>>()
        };
        rows().or_explain(&self.describe, NEXT)
    }

    pub fn tokens(&self) -> Result<Vec<TokenRecord>> {
        self.select("SELECT record FROM tokens", &[], |row| decode(row, 0))
    }

    pub fn save_token(&self, record: &TokenRecord) -> Result<()> {
        self.execute(
            "REPLACE INTO tokens VALUES (?, ?)",
            params![record.view.name.folded(), self.encode(record)?],
        )
    }

    pub fn delete_token(&self, name: &Name) -> Result<()> {
        self.execute("DELETE FROM tokens WHERE name = ?", params![name.folded()])
    }

    fn encode(&self, record: &impl Serialize) -> Result<String> {
        serde_json::to_string(record).or_explain(&self.describe, "Use UTF-8 paths.")
    }

    pub fn meta(&self, key: &str) -> Result<Option<u32>> {
        Ok(self
            .select(
                "SELECT value FROM meta WHERE key = ?",
                params![key],
                |row| row.get(0),
            )?
            .pop())
    }

    pub fn set_meta(&self, key: &str, value: u32) -> Result<()> {
        self.execute("REPLACE INTO meta VALUES (?, ?)", params![key, value])
    }

    pub fn browsers(&self) -> Result<Vec<BrowserRecord>> {
        self.select("SELECT record FROM browsers", &[], |row| decode(row, 0))
    }

    pub fn save_browser(&self, record: &BrowserRecord) -> Result<()> {
        self.execute(
            "REPLACE INTO browsers VALUES (?, ?)",
            params![record.name.folded(), self.encode(record)?],
        )
    }

    pub fn delete_browser(&self, record: &BrowserRecord) {
        self.execute_or_log(
            "DELETE FROM browsers WHERE name = ?",
            params![record.name.folded()],
        );
    }

    pub fn leases(&self) -> Result<Vec<(LeaseId, LeaseRecord)>> {
        self.select("SELECT id, record FROM leases", &[], |row| {
            Ok((LeaseId(row.get(0)?), decode(row, 1)?))
        })
    }

    /// With no `id`, adds the lease under one that has never been used.
    pub fn save_lease(&self, id: Option<LeaseId>, record: &LeaseRecord) -> Result<LeaseId> {
        let id = id.unwrap_or_else(|| LeaseId(self.last_lease.fetch_add(1, Relaxed) + 1));
        self.execute(
            "REPLACE INTO leases VALUES (?, ?)",
            params![id.0, self.encode(record)?],
        )
        .map(|()| id)
    }

    pub fn delete_lease(&self, id: LeaseId) {
        self.execute_or_log("DELETE FROM leases WHERE id = ?", params![id.0]);
    }

    pub fn holdings(&self, instance: &str) -> Result<Vec<Holding>> {
        self.select(
            "SELECT id, kind, lease FROM holdings WHERE instance = ?",
            params![instance],
            |row| {
                let name: String = row.get(1)?;
                let (kind, _) = KINDS
                    .into_iter()
                    .find(|(_, known)| *known == name)
                    .ok_or(rusqlite::Error::InvalidQuery)?;
                Ok(Holding {
                    id: row.get(0)?,
                    kind,
                    lease: LeaseId(row.get(2)?),
                })
            },
        )
    }

    pub fn save_holding(&self, instance: &str, holding: &Holding) {
        let kind = KINDS
            .into_iter()
            .find(|(kind, _)| *kind == holding.kind)
            .map(|(_, name)| name);
        self.execute_or_log(
            "REPLACE INTO holdings VALUES (?, ?, ?, ?)",
            params![holding.id, instance, kind, holding.lease.0],
        );
    }

    pub fn delete_holding(&self, id: &str) {
        self.execute_or_log("DELETE FROM holdings WHERE id = ?", params![id]);
    }

    pub fn delete_holdings_of(&self, instance: &str) {
        self.execute_or_log("DELETE FROM holdings WHERE instance = ?", params![instance]);
    }
}

const NEXT: &str = "Check that the folder can be written and the disk has room.";

fn decode<T: DeserializeOwned>(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(&row.get::<_, String>(column)?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A state file of each released format must open whole, so this text is never regenerated.
    const VERSION_1: &str = include_str!("../../tests/state-v1.sql");

    #[test]
    fn format_1_opens_whole() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("state.db");
        Connection::open(&file)
            .unwrap()
            .execute_batch(VERSION_1)
            .unwrap();

        let store = Store::open(&file).unwrap();
        let (id, lease) = store.leases().unwrap().remove(0);
        assert!(lease.session.is("s1") && lease.browser.is("work"));
        assert_eq!(
            (lease.purpose.as_deref(), lease.port),
            (Some("tickets"), Some(9555))
        );
        let instance = store.browsers().unwrap().remove(0).instance.unwrap();
        assert_eq!(
            store.holdings(&instance).unwrap(),
            [Holding {
                id: "C0FFEE".into(),
                kind: HoldingKind::Jar,
                lease: id
            }]
        );
        assert_eq!(store.meta("run").unwrap(), Some(3));

        store.delete_lease(id);
        assert!(
            store.save_lease(None, &lease).unwrap() > id,
            "an id is never reused"
        );
    }

    #[test]
    fn a_newer_format_is_refused_untouched() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("state.db");
        Connection::open(&file)
            .unwrap()
            .execute_batch("PRAGMA user_version = 99")
            .unwrap();
        let before = std::fs::read(&file).unwrap();
        assert!(
            Store::open(&file)
                .err()
                .unwrap()
                .error
                .contains("version 99")
        );
        assert_eq!(std::fs::read(&file).unwrap(), before);
    }
}
