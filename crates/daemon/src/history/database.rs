//! The history's file: an SQLite database, whose `user_version` is the version of its format.

#![allow(
    clippy::disallowed_methods,
    reason = "all of this runs on the history's own thread"
)]

use std::{fs, path::PathBuf, time::Duration};

use axum::BoxError;
use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OptionalExtension, named_params, params};
use tabmux_api::types::{HistoryEntry, HistoryQuery, HistorySession, MOST_HISTORY_ENTRIES};
use tabmux_base::{config::Config, files};

pub type Result<T> = std::result::Result<T, BoxError>;

const VERSION: i64 = 1;
/// Times are in milliseconds. The JSON is the entry, and the columns before it are for finding it.
const SCHEMA: &str = "
    BEGIN;
    CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        time INTEGER NOT NULL,
        principal TEXT NOT NULL,
        session TEXT NOT NULL COLLATE NOCASE,
        parent TEXT COLLATE NOCASE,
        json TEXT NOT NULL
    );
    CREATE INDEX entries_by_session ON entries (session);
    CREATE INDEX entries_by_time ON entries (time);
    CREATE TABLE pictures (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
        jpeg BLOB NOT NULL
    );
    CREATE INDEX pictures_by_entry ON pictures (entry);
    PRAGMA user_version = 1;
    COMMIT;";
/// What is deleted is overwritten, and the file shrinks. A power cut may lose the last entries, but not the file.
const SETTINGS: &str = "
    PRAGMA auto_vacuum = FULL;
    PRAGMA journal_mode = WAL;
    PRAGMA journal_size_limit = 0;
    PRAGMA wal_autocheckpoint = 256;
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    PRAGMA foreign_keys = ON;
    PRAGMA cache_size = -256;";
const IN_SCOPE: &str = "(:principal IS NULL OR principal = :principal) AND time >= :since";
/// A picture's page is looked for among this many of its session's latest entries.
const PAGE_SEARCH_DEPTH: i64 = 2000;

#[derive(Clone, Copy)]
pub struct Limits {
    /// With zero, nothing is kept.
    pub age: Duration,
    pub bytes: usize,
}

impl Limits {
    pub fn of(config: &Config) -> Self {
        Self {
            age: config.history_days.duration(),
            bytes: config.history_max_mb.bytes(),
        }
    }

    fn keeps_nothing(self) -> bool {
        self.age.is_zero() || self.bytes == 0
    }
}

/// The entries that a caller may see. The default is all.
#[derive(Clone, Default)]
pub struct Scope {
    pub principal: Option<String>,
    pub since: Timestamp,
}

pub struct Database {
    file: PathBuf,
    limits: Limits,
    connection: Option<Connection>,
}

impl Database {
    pub(super) fn new(file: PathBuf, limits: Limits) -> Self {
        Self {
            file,
            limits,
            connection: None,
        }
    }

    /// Runs `work`. If that finds the file damaged, the file is set aside so that later entries are kept.
    pub(super) fn recovering<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let error = match work(self) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let code = error
            .downcast_ref()
            .and_then(rusqlite::Error::sqlite_error_code);
        if !matches!(
            code,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
        ) {
            return Err(error);
        }
        self.connection = None;
        let aside = self.file.with_added_extension("damaged");
        fs::rename(&self.file, &aside)?;
        self.remove_files(&["-wal", "-shm"]);
        Err(format!(
            "{error}. It is now {}, and a new one begins",
            aside.display()
        )
        .into())
    }

    fn remove_files(&self, endings: &[&str]) {
        for ending in endings {
            let mut name = self.file.clone().into_os_string();
            name.push(ending);
            files::remove_file_or_log(name.as_ref());
        }
    }

    fn open(&mut self) -> Result<&Connection> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.connect()?,
        };
        Ok(self.connection.insert(connection))
    }

    fn connect(&self) -> Result<Connection> {
        // SQLite would make a file that others can read, and gives its other files the same mode.
        tabmux_os::private_file()
            .append(true)
            .create(true)
            .open(&self.file)?;
        let connection = Connection::open(&self.file)?;
        let version: i64 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if version > VERSION {
            return Err(format!("it has format {version}, which only a newer tabmux reads").into());
        }
        connection.execute_batch(SETTINGS)?;
        if version == 0 {
            connection.execute_batch(SCHEMA)?;
        }
        Ok(connection)
    }

    /// Gives `None` if there is no file, and makes none.
    fn open_existing(&mut self) -> Result<Option<&Connection>> {
        if self.connection.is_none() && !self.file.exists() {
            return Ok(None);
        }
        Ok(Some(self.open()?))
    }

    pub(super) fn add(&mut self, entry: &HistoryEntry) -> Result<()> {
        if self.limits.keeps_nothing() {
            return Ok(());
        }
        insert(self.open()?, entry)?;
        self.shrink_to_limit()
    }

    /// The picture goes with the lease's latest entry for that page. `page` is added if there is none.
    pub(super) fn add_picture(&mut self, page: &HistoryEntry, jpeg: &[u8]) -> Result<()> {
        if self.limits.keeps_nothing() {
            return Ok(());
        }
        let connection = self.open()?;
        let wanted = serde_json::to_value(page)?;
        let found: Option<i64> = connection
            .query_row(
                "SELECT id FROM (SELECT id, json FROM entries WHERE session = ?1 ORDER BY id DESC LIMIT ?2)
                 WHERE json ->> 'kind' = 'page' AND json ->> 'lease' = ?3 AND json ->> 'url' = ?4
                 ORDER BY id DESC LIMIT 1",
                params![page.actor.session.to_string(), PAGE_SEARCH_DEPTH, page.actor.lease, wanted["url"].as_str()],
                |row| row.get(0),
            )
            .optional()?;
        let entry = match found {
            Some(entry) => entry,
            None => insert(connection, page)?,
        };
        // A picture that shows nothing new is left out.
        connection.execute(
            "INSERT INTO pictures (entry, jpeg) SELECT ?1, ?2
             WHERE ?2 IS NOT (SELECT jpeg FROM pictures WHERE entry = ?1 ORDER BY id DESC LIMIT 1)",
            params![entry, jpeg],
        )?;
        self.shrink_to_limit()
    }

    pub(super) fn set_limits(&mut self, limits: Limits) -> Result<()> {
        self.limits = limits;
        if limits.keeps_nothing() {
            self.connection = None;
            self.remove_files(&["", "-wal", "-shm", ".damaged"]);
            return Ok(());
        }
        let oldest = Timestamp::now().as_millisecond() - i64::try_from(limits.age.as_millis())?;
        let Some(connection) = self.open_existing()? else {
            return Ok(());
        };
        if connection.execute("DELETE FROM entries WHERE time < ?", [oldest])? > 0 {
            connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
        }
        self.shrink_to_limit()
    }

    /// The oldest pictures go first. Then the session with the most entries loses its oldest, so that one agent in a
    /// loop does not push out what the others did.
    fn shrink_to_limit(&mut self) -> Result<()> {
        let limit = i64::try_from(self.limits.bytes)?;
        let connection = self.open()?;
        while size_of_file(connection)? > limit {
            let mut removed = connection.execute(
                "DELETE FROM pictures WHERE id IN
                 (SELECT id FROM pictures ORDER BY id LIMIT (SELECT count(*) / 10 + 1 FROM pictures))",
                [],
            )?;
            if removed == 0 {
                removed = connection.execute(
                    "WITH largest AS
                     (SELECT session, count(*) AS size FROM entries GROUP BY session ORDER BY size DESC, min(id) LIMIT 1)
                     DELETE FROM entries WHERE id IN
                     (SELECT id FROM entries WHERE session = (SELECT session FROM largest)
                      ORDER BY id LIMIT ifnull((SELECT size / 4 + 1 FROM largest), 0))",
                    [],
                )?;
            }
            if removed == 0 {
                break;
            }
        }
        Ok(())
    }

    /// The query's `session` is a whole name here.
    pub fn entries(&mut self, scope: &Scope, query: &HistoryQuery) -> Result<Vec<HistoryEntry>> {
        let Some(connection) = self.open_existing()? else {
            return Ok(Vec::new());
        };
        let mut since = scope.since.as_millisecond();
        if let Some(hours) = query.since_hours {
            since = since.max(
                Timestamp::now().as_millisecond() - i64::try_from(hours.duration().as_millis())?,
            );
        }
        let order = if query.after.is_some() { "ASC" } else { "DESC" };
        let mut statement = connection.prepare(&format!(
            "SELECT id, json, (SELECT json_group_array(id) FROM pictures WHERE entry = entries.id)
             FROM entries NOT INDEXED
             WHERE {IN_SCOPE} AND id > :after AND id < :before
             AND (:session IS NULL OR session = :session OR parent = :session)
             ORDER BY id {order} LIMIT {MOST_HISTORY_ENTRIES}"
        ))?;
        let mut rows = statement.query(named_params! {
            ":principal": scope.principal,
            ":since": since,
            ":after": query.after.unwrap_or(0),
            ":before": query.before.unwrap_or(i64::MAX),
            ":session": query.session.as_ref().map(ToString::to_string),
        })?;
        let mut entries = Vec::new();
        while let Some(row) = rows.next()? {
            let mut entry = entry_in(row)?;
            entry.pictures = serde_json::from_str(&row.get::<_, String>(2)?)?;
            entries.push(entry);
        }
        entries.sort_by_key(|entry| entry.id);
        Ok(entries)
    }

    /// The one with the newest entry comes first.
    pub fn sessions(&mut self, scope: &Scope) -> Result<Vec<HistorySession>> {
        let Some(connection) = self.open_existing()? else {
            return Ok(Vec::new());
        };
        // Beside max(), SQLite takes a plain column from the row that has the maximum.
        let mut statement = connection.prepare(&format!(
            "SELECT max(id), json, count(*) FROM entries WHERE {IN_SCOPE}
             GROUP BY session ORDER BY 1 DESC LIMIT {MOST_HISTORY_ENTRIES}"
        ))?;
        let mut rows = statement.query(
            named_params! {":principal": scope.principal, ":since": scope.since.as_millisecond()},
        )?;
        let mut sessions = Vec::new();
        while let Some(row) = rows.next()? {
            let entries = row.get::<_, i64>(2)?.unsigned_abs();
            sessions.push(HistorySession {
                entries,
                latest: entry_in(row)?,
            });
        }
        Ok(sessions)
    }

    /// The names of the sessions that begin so, parents of subagents too.
    pub fn sessions_starting(&mut self, scope: &Scope, start: &str) -> Result<Vec<String>> {
        let Some(connection) = self.open_existing()? else {
            return Ok(Vec::new());
        };
        let mut statement = connection.prepare(&format!(
            "SELECT name FROM (SELECT session AS name FROM entries WHERE {IN_SCOPE}
                               UNION SELECT parent FROM entries WHERE {IN_SCOPE})
             WHERE substr(name, 1, length(:start)) = :start COLLATE NOCASE"
        ))?;
        let given = named_params! {":principal": scope.principal, ":since": scope.since.as_millisecond(), ":start": start};
        let names = statement.query_map(given, |row| row.get(0))?;
        Ok(names.collect::<rusqlite::Result<_>>()?)
    }

    pub fn picture(&mut self, scope: &Scope, id: i64) -> Result<Option<Vec<u8>>> {
        let Some(connection) = self.open_existing()? else {
            return Ok(None);
        };
        let sql = format!(
            "SELECT jpeg FROM pictures JOIN entries ON entry = entries.id WHERE pictures.id = :id AND {IN_SCOPE}"
        );
        let given = named_params! {":principal": scope.principal, ":since": scope.since.as_millisecond(), ":id": id};
        Ok(connection
            .query_row(&sql, given, |row| row.get(0))
            .optional()?)
    }
}

/// Gives the entry's id.
fn insert(connection: &Connection, entry: &HistoryEntry) -> Result<i64> {
    let actor = &entry.actor;
    let mut statement =
        connection.prepare_cached("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?)")?;
    Ok(statement.insert(params![
        entry.time.as_millisecond(),
        actor.principal,
        actor.session.to_string(),
        actor.parent.as_ref().map(ToString::to_string),
        serde_json::to_string(entry)?,
    ])?)
}

/// The row begins with the id and the JSON.
fn entry_in(row: &rusqlite::Row<'_>) -> Result<HistoryEntry> {
    let mut entry: HistoryEntry = serde_json::from_str(&row.get::<_, String>(1)?)?;
    entry.id = row.get(0)?;
    entry.summary = entry.deed.describe(entry.by_person);
    Ok(entry)
}

fn size_of_file(connection: &Connection) -> Result<i64> {
    let mut statement = connection
        .prepare_cached("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")?;
    Ok(statement.query_row([], |row| row.get(0))?)
}
