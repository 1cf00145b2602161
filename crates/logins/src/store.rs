//! A profile's `Cookies` file, read in place and never written, whether or not its Chrome runs.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{
    Connection, ErrorCode, OpenFlags, Row,
    types::{FromSql, ValueRef},
};

use crate::{Cookie, Keys, Skip, cookie::PartitionKey};

/// The version of the file's format in Chrome 130 and later.
const VERSION: u32 = 24;
/// A later version is read if it has these columns. Any other has a value that is safe to assume.
const NEEDED_COLUMNS: &str = "host_key, name, path, encrypted_value, expires_utc, is_secure, is_httponly, top_frame_site_key";
/// Chrome locks the file only while it writes, so a short wait is enough.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
const SECONDS_FROM_1601_TO_1970: f64 = 11_644_473_600.0;

// CDP's words for the numbers in three of the columns. Each number is an index.
const SAME_SITE_WORDS: [&str; 3] = ["None", "Lax", "Strict"];
const PRIORITY_WORDS: [&str; 3] = ["Low", "Medium", "High"];
const SCHEME_WORDS: [&str; 3] = ["Unset", "NonSecure", "Secure"];

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{} is locked by another program", .0.display())]
    Locked(PathBuf),
    #[error("{} is corrupt, or no cookie store ({})", .0.display(), .1)]
    Corrupt(PathBuf, rusqlite::Error),
    #[error("{} is of the unknown version {}; this tabmux reads version {VERSION}, and later ones with its columns", .0.display(), .1)]
    UnknownVersion(PathBuf, u32),
    #[error("{} cannot be opened; check its permissions", .0.display())]
    Unreadable(PathBuf),
}

pub struct Store {
    file: PathBuf,
}

/// A cookie whose value is still encrypted.
pub struct Sealed {
    /// The cookie with an empty value.
    pub cookie: Cookie,
    /// When it was last set, in Chrome's own unit.
    pub updated: i64,
    plain: Vec<u8>,
    encrypted: Vec<u8>,
}

impl Sealed {
    pub fn open(&self, keys: &Keys) -> Result<Cookie, Skip> {
        let bytes = if self.encrypted.is_empty() {
            self.plain.clone()
        } else {
            keys.decrypt(&self.cookie.domain, &self.encrypted)?
        };
        let Ok(value) = String::from_utf8(bytes) else {
            return Err(Skip::NotText);
        };
        Ok(Cookie {
            value,
            ..self.cookie.clone()
        })
    }
}

impl Store {
    /// Gives `None` if the profile has never stored a cookie. If we may not look, reading the store says so. Blocks.
    pub fn of(profile: &Path) -> Option<Self> {
        for name in ["Network/Cookies", "Cookies"] {
            let file = profile.join(name);
            let may_exist = match file.try_exists() {
                Ok(exists) => exists,
                Err(error) => error.kind() == io::ErrorKind::PermissionDenied,
            };
            if may_exist {
                return Some(Self { file });
            }
        }
        None
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    /// The cookies whose domain `wanted` picks, oldest first, which is the order in which Chrome sends them. Blocks.
    pub fn read(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<Sealed>, StoreError> {
        let connection = open_read_only(&self.file).map_err(|error| self.explain(error))?;
        let version = format_version(&connection).map_err(|error| self.explain(error))?;
        let has_columns = || {
            let query = format!("SELECT {NEEDED_COLUMNS} FROM cookies");
            connection.prepare(&query).is_ok()
        };
        if version < VERSION || (version > VERSION && !has_columns()) {
            return Err(StoreError::UnknownVersion(self.file.clone(), version));
        }
        select(&connection, wanted).map_err(|error| self.explain(error))
    }

    fn explain(&self, error: rusqlite::Error) -> StoreError {
        let file = self.file.clone();
        match error.sqlite_error_code() {
            // A read-only connection cannot finish a write that Chrome is in the middle of, or died in.
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked | ErrorCode::ReadOnly) => {
                StoreError::Locked(file)
            }
            Some(ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
                StoreError::Unreadable(file)
            }
            _ => StoreError::Corrupt(file, error),
        }
    }
}

fn open_read_only(file: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(connection)
}

fn format_version(connection: &Connection) -> rusqlite::Result<u32> {
    let query = "SELECT CAST(value AS INTEGER) FROM meta WHERE key = 'version'";
    connection.query_row(query, [], |row| row.get(0))
}

fn select(connection: &Connection, wanted: impl Fn(&str) -> bool) -> rusqlite::Result<Vec<Sealed>> {
    // The index has every domain, so the rows of other sites are never read.
    let mut domains = connection.prepare("SELECT host_key, rowid FROM cookies")?;
    let mut one_cookie = connection.prepare(&format!(
        "SELECT {NEEDED_COLUMNS}, * FROM cookies WHERE rowid = ?"
    ))?;
    let mut rows = domains.query([])?;
    let mut found = Vec::new();
    while let Some(row) = rows.next()? {
        // A domain that is not text is no site's.
        if let Ok(domain) = row.get_ref(0)?.as_str()
            && wanted(domain)
        {
            let id: i64 = row.get(1)?;
            found.push(one_cookie.query_row([id], |row| {
                let created: i64 = optional(row, "creation_utc", id)?;
                Ok((created, decode(row)?))
            })?);
        }
    }
    found.sort_by_key(|(created, _)| *created);
    Ok(found.into_iter().map(|(_, sealed)| sealed).collect())
}

fn decode(row: &Row<'_>) -> rusqlite::Result<Sealed> {
    let priority = word_in(row, "priority", PRIORITY_WORDS).unwrap_or("Medium");
    let source_scheme = word_in(row, "source_scheme", SCHEME_WORDS).unwrap_or("Unset");
    let cookie = Cookie {
        name: text_in(row, "name"),
        value: String::new(),
        domain: text_in(row, "host_key"),
        path: text_in(row, "path"),
        expires: expiry(row)?,
        secure: row.get("is_secure")?,
        http_only: row.get("is_httponly")?,
        same_site: word_in(row, "samesite", SAME_SITE_WORDS).map(String::from),
        priority: priority.to_owned(),
        source_scheme: source_scheme.to_owned(),
        source_port: optional(row, "source_port", -1)?,
        partition_key: partition_key(row)?,
    };
    Ok(Sealed {
        cookie,
        updated: optional(row, "last_update_utc", 0)?,
        plain: bytes_in(row, "value"),
        encrypted: bytes_in(row, "encrypted_value"),
    })
}

/// Chrome counts microseconds since 1601, and CDP seconds since 1970.
fn expiry(row: &Row<'_>) -> rusqlite::Result<f64> {
    let microseconds: f64 = row.get("expires_utc")?;
    let has_expiry = optional(row, "has_expires", microseconds > 0.0)?;
    if !has_expiry {
        return Ok(-1.0);
    }
    let seconds = microseconds / 1e6 - SECONDS_FROM_1601_TO_1970;
    // A negative time would make it a session cookie.
    Ok(seconds.max(0.0))
}

fn partition_key(row: &Row<'_>) -> rusqlite::Result<Option<PartitionKey>> {
    let key = PartitionKey {
        top_level_site: text_in(row, "top_frame_site_key"),
        has_cross_site_ancestor: optional(row, "has_cross_site_ancestor", false)?,
    };
    if key.top_level_site.is_empty() {
        return Ok(None);
    }
    Ok(Some(key))
}

/// Gives `assumed` if the store has no such column.
fn optional<T: FromSql>(row: &Row<'_>, column: &str, assumed: T) -> rusqlite::Result<T> {
    match row.get(column) {
        Err(rusqlite::Error::InvalidColumnName(_)) => Ok(assumed),
        value => value,
    }
}

/// The bytes of a text or a blob. Any other kind of value counts as empty.
fn bytes_in(row: &Row<'_>, column: &str) -> Vec<u8> {
    match row.get_ref(column) {
        Ok(ValueRef::Text(bytes) | ValueRef::Blob(bytes)) => bytes.to_vec(),
        _ => Vec::new(),
    }
}

fn text_in(row: &Row<'_>, column: &str) -> String {
    String::from_utf8_lossy(&bytes_in(row, column)).into_owned()
}

/// The word for the column's number. Any other value, such as Chrome's -1, means that the attribute is not set.
fn word_in(row: &Row<'_>, column: &str, words: [&'static str; 3]) -> Option<&'static str> {
    let number: i64 = row.get(column).ok()?;
    let index = usize::try_from(number).ok()?;
    words.get(index).copied()
}
