//! A profile's `Cookies` file, read in place and never written, whether or not its Chrome runs.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, ErrorCode, OpenFlags, Row, types::ValueRef};

use crate::{Cookie, Keys, Skip, cookie::PartitionKey};

/// Chrome 130 and later.
const VERSION: u32 = 24;
/// Chrome locks the file only while it writes.
const PATIENCE: Duration = Duration::from_secs(2);
const SECONDS_FROM_1601_TO_1970: f64 = 11_644_473_600.0;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{} is locked by another program", .0.display())]
    Locked(PathBuf),
    #[error("{} is corrupt, or no cookie store ({})", .0.display(), .1)]
    Corrupt(PathBuf, rusqlite::Error),
    #[error("{} is of the unknown version {}; this tabmux reads version {VERSION}", .0.display(), .1)]
    UnknownVersion(PathBuf, u32),
    #[error("{} cannot be opened; check its permissions", .0.display())]
    Unreadable(PathBuf),
}

pub struct Store {
    file: PathBuf,
}

/// A cookie whose value is still encrypted.
pub struct Sealed {
    /// With an empty value.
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
            keys.open(&self.cookie.domain, &self.encrypted)?
        };
        Ok(Cookie {
            value: String::from_utf8(bytes).map_err(|_| Skip::NotText)?,
            ..self.cookie.clone()
        })
    }
}

impl Store {
    /// `None` if the profile has never stored a cookie. If we may not look, reading the store says so.
    pub fn of(profile: &Path) -> Option<Self> {
        let mut places = ["Network/Cookies", "Cookies"]
            .into_iter()
            .map(|name| profile.join(name));
        let may_exist = |file: &PathBuf| match file.try_exists() {
            Ok(exists) => exists,
            Err(error) => error.kind() == std::io::ErrorKind::PermissionDenied,
        };
        places.find(may_exist).map(|file| Self { file })
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    /// The cookies whose domain `wanted` picks, oldest first, which is the order in which Chrome sends them.
    pub fn read(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<Sealed>, StoreError> {
        let explain = |error: rusqlite::Error| match error.sqlite_error_code() {
            // A read-only connection cannot finish a write that Chrome is in the middle of, or died in.
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked | ErrorCode::ReadOnly) => {
                StoreError::Locked(self.file.clone())
            }
            Some(ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
                StoreError::Unreadable(self.file.clone())
            }
            _ => StoreError::Corrupt(self.file.clone(), error),
        };
        let connection = Connection::open_with_flags(&self.file, OpenFlags::SQLITE_OPEN_READ_ONLY)
            .map_err(explain)?;
        connection.busy_timeout(PATIENCE).map_err(explain)?;
        let version = "SELECT CAST(value AS INTEGER) FROM meta WHERE key = 'version'";
        match connection
            .query_row(version, [], |row| row.get(0))
            .map_err(explain)?
        {
            VERSION => select(&connection, wanted).map_err(explain),
            other => Err(StoreError::UnknownVersion(self.file.clone(), other)),
        }
    }
}

fn select(connection: &Connection, wanted: impl Fn(&str) -> bool) -> rusqlite::Result<Vec<Sealed>> {
    let mut statement = connection.prepare(
        "SELECT host_key, creation_utc, name, path, value, encrypted_value, has_expires, expires_utc, is_secure,
                is_httponly, samesite, priority, source_scheme, source_port, top_frame_site_key,
                has_cross_site_ancestor, last_update_utc FROM cookies",
    )?;
    let (mut rows, mut found) = (statement.query([])?, Vec::new());
    while let Some(row) = rows.next()? {
        if row.get_ref(0)?.as_str().is_ok_and(&wanted) {
            found.push((row.get::<_, i64>(1)?, decode(row)?));
        }
    }
    found.sort_by_key(|(created, _)| *created);
    Ok(found.into_iter().map(|(_, sealed)| sealed).collect())
}

fn decode(row: &Row<'_>) -> rusqlite::Result<Sealed> {
    let bytes = |column| match row.get_ref(column) {
        Ok(ValueRef::Text(bytes) | ValueRef::Blob(bytes)) => bytes.to_vec(),
        _ => Vec::new(),
    };
    let text = |column| String::from_utf8_lossy(&bytes(column)).into_owned();
    let word = |column, words: [&str; 3]| {
        Some((*words.get(usize::try_from(row.get::<_, i64>(column).ok()?).ok()?)?).to_owned())
    };
    let expires = row.get::<_, f64>("expires_utc")? / 1e6 - SECONDS_FROM_1601_TO_1970;
    let partition = PartitionKey {
        top_level_site: text("top_frame_site_key"),
        has_cross_site_ancestor: row.get("has_cross_site_ancestor")?,
    };
    let cookie = Cookie {
        name: text("name"),
        value: String::new(),
        domain: text("host_key"),
        path: text("path"),
        expires: if row.get("has_expires")? {
            expires.max(0.0)
        } else {
            -1.0
        },
        secure: row.get("is_secure")?,
        http_only: row.get("is_httponly")?,
        same_site: word("samesite", ["None", "Lax", "Strict"]),
        priority: word("priority", ["Low", "Medium", "High"]).unwrap_or("Medium".to_owned()),
        source_scheme: word("source_scheme", ["Unset", "NonSecure", "Secure"])
            .unwrap_or("Unset".to_owned()),
        source_port: row.get("source_port")?,
        partition_key: Some(partition).filter(|key| !key.top_level_site.is_empty()),
    };
    Ok(Sealed {
        cookie,
        updated: row.get("last_update_utc")?,
        plain: bytes("value"),
        encrypted: bytes("encrypted_value"),
    })
}
