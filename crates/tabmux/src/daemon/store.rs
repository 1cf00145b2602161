//! The state file: what a later daemon needs to adopt this one's leases and browsers.

use std::{path::Path, sync::Mutex};

use rusqlite::{Connection, OptionalExtension, Params, params};
use serde::{Serialize, de::DeserializeOwned};
use tabmux_mux::{Holding, HoldingKind, LeaseId};

use super::{browser::BrowserRecord, lease::LeaseRecord, lock};
use crate::problem::{Code, Context, Problem, Result};

/// Each entry takes the schema one version further. Append; never edit one that has been released.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE meta (key TEXT PRIMARY KEY, value INTEGER NOT NULL);
    CREATE TABLE browsers (name TEXT PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE leases (id INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT NOT NULL);
    CREATE TABLE holdings (id TEXT PRIMARY KEY, instance TEXT NOT NULL, kind TEXT NOT NULL, lease INTEGER NOT NULL);
"];

const KINDS: [(HoldingKind, &str); 4] =
    [(HoldingKind::Page, "page"), (HoldingKind::Lent, "lent"), (HoldingKind::Jar, "jar"), (HoldingKind::Context, "context")];

pub struct Store {
    connection: Mutex<Connection>,
    describe: String,
}

impl Store {
    pub fn open(file: &Path) -> Result<Self> {
        let describe = format!("cannot use the state file {}", file.display());
        let next = "If it is damaged, move it away: that ends the leases in it, and kept profiles are not affected.";
        // It holds the leases' secrets. SQLite gives its journal the same mode.
        tabmux_os::private_file().append(true).create(true).open(file).or_explain(&describe, NEXT)?;
        let mut connection = Connection::open(file).or_explain(&describe, next)?;
        let version: u32 =
            connection.pragma_query_value(None, "user_version", |row| row.get(0)).or_explain(&describe, next)?;
        let Some(migrations) = MIGRATIONS.get(version as usize..) else {
            let error =
                format!("{describe}: its format is version {version}, and this tabmux knows {}", MIGRATIONS.len());
            return Err(Problem::new(Code::Failed, error, "Use the newer tabmux that wrote it."));
        };
        let mut prepare = || -> rusqlite::Result<()> {
            // A commit then survives our death without waiting for the disk. A power cut ends every lease anyway.
            connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")?;
            for (migration, version) in migrations.iter().zip(version + 1..) {
                let transaction = connection.transaction()?;
                transaction.execute_batch(migration)?;
                transaction.pragma_update(None, "user_version", version)?;
                transaction.commit()?;
            }
            Ok(())
        };
        prepare().or_explain(&describe, next)?;
        Ok(Self { connection: Mutex::new(connection), describe })
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<i64> {
        let connection = lock(&self.connection);
        let done = connection.prepare_cached(sql).and_then(|mut statement| statement.execute(params));
        done.map(|_| connection.last_insert_rowid()).or_explain(&self.describe, NEXT)
    }

    /// For changes that have happened whether or not they can be stored.
    fn execute_or_log(&self, sql: &str, params: impl Params) {
        if let Err(problem) = self.execute(sql, params) {
            tracing::error!("{}", problem.error);
        }
    }

    fn select<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: fn(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows = || lock(&self.connection).prepare(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>();
        rows().or_explain(&self.describe, NEXT)
    }

    fn encode(&self, record: &impl Serialize) -> Result<String> {
        serde_json::to_string(record).or_explain(&self.describe, "Use UTF-8 paths.")
    }

    pub fn meta(&self, key: &str) -> Result<Option<u32>> {
        let value = lock(&self.connection).query_row("SELECT value FROM meta WHERE key = ?", [key], |row| row.get(0));
        value.optional().or_explain(&self.describe, NEXT)
    }

    pub fn set_meta(&self, key: &str, value: u32) -> Result<()> {
        self.execute("REPLACE INTO meta VALUES (?, ?)", params![key, value]).map(drop)
    }

    pub fn browsers(&self) -> Result<Vec<BrowserRecord>> {
        self.select("SELECT record FROM browsers", [], |row| decode(row, 0))
    }

    pub fn save_browser(&self, record: &BrowserRecord) -> Result<()> {
        self.execute("REPLACE INTO browsers VALUES (?, ?)", [record.name.folded(), self.encode(record)?]).map(drop)
    }

    pub fn delete_browser(&self, record: &BrowserRecord) {
        self.execute_or_log("DELETE FROM browsers WHERE name = ?", [record.name.folded()]);
    }

    pub fn leases(&self) -> Result<Vec<(LeaseId, LeaseRecord)>> {
        self.select("SELECT id, record FROM leases", [], |row| Ok((LeaseId(row.get(0)?), decode(row, 1)?)))
    }

    /// With no `id`, adds the lease under one that has never been used.
    pub fn save_lease(&self, id: Option<LeaseId>, record: &LeaseRecord) -> Result<LeaseId> {
        self.execute("REPLACE INTO leases VALUES (?, ?)", params![id.map(|id| id.0), self.encode(record)?]).map(LeaseId)
    }

    pub fn delete_lease(&self, id: LeaseId) {
        self.execute_or_log("DELETE FROM leases WHERE id = ?", [id.0]);
    }

    pub fn holdings(&self, instance: &str) -> Result<Vec<Holding>> {
        self.select("SELECT id, kind, lease FROM holdings WHERE instance = ?", [instance], |row| {
            let name: String = row.get(1)?;
            let (kind, _) = KINDS.into_iter().find(|(_, known)| *known == name).ok_or(rusqlite::Error::InvalidQuery)?;
            Ok(Holding { id: row.get(0)?, kind, lease: LeaseId(row.get(2)?) })
        })
    }

    pub fn save_holding(&self, instance: &str, holding: &Holding) {
        let kind = KINDS.into_iter().find(|(kind, _)| *kind == holding.kind).map(|(_, name)| name);
        self.execute_or_log(
            "REPLACE INTO holdings VALUES (?, ?, ?, ?)",
            params![holding.id, instance, kind, holding.lease.0],
        );
    }

    pub fn delete_holding(&self, id: &str) {
        self.execute_or_log("DELETE FROM holdings WHERE id = ?", [id]);
    }

    pub fn delete_holdings_of(&self, instance: &str) {
        self.execute_or_log("DELETE FROM holdings WHERE instance = ?", [instance]);
    }
}

const NEXT: &str = "Check that the folder can be written and the disk has room.";

fn decode<T: DeserializeOwned>(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(&row.get::<_, String>(column)?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into()))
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
        Connection::open(&file).unwrap().execute_batch(VERSION_1).unwrap();

        let store = Store::open(&file).unwrap();
        let (id, lease) = store.leases().unwrap().remove(0);
        assert!(lease.session.is("s1") && lease.browser.is("work"));
        assert_eq!((lease.purpose.as_deref(), lease.port), (Some("tickets"), Some(9555)));
        let instance = store.browsers().unwrap().remove(0).instance.unwrap();
        assert_eq!(
            store.holdings(&instance).unwrap(),
            [Holding { id: "C0FFEE".into(), kind: HoldingKind::Jar, lease: id }]
        );
        assert_eq!(store.meta("run").unwrap(), Some(3));

        store.delete_lease(id);
        assert!(store.save_lease(None, &lease).unwrap() > id, "an id is never reused");
    }

    #[test]
    fn a_newer_format_is_refused_untouched() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("state.db");
        Connection::open(&file).unwrap().execute_batch("PRAGMA user_version = 99").unwrap();
        let before = std::fs::read(&file).unwrap();
        assert!(Store::open(&file).err().unwrap().error.contains("version 99"));
        assert_eq!(std::fs::read(&file).unwrap(), before);
    }
}
