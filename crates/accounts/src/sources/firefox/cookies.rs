//! Firefox's cookies. Those that last are in a database, and those of a session are in the file that restores its tabs.

use std::{fs, path::Path};

use percent_encoding::percent_decode_str;
use rusqlite::{Connection, Row};
use serde::Deserialize;
use tabmux_base::{
    problem::{Problem, Result},
    refusal,
};
use tabmux_logins::{Cookie, PartitionKey};

use crate::{
    login_data::{LoginData, Wanted},
    sources::sqlite,
};

pub(super) const RUNNING_SESSION: &str = "sessionstore-backups/recovery.jsonlz4";
const CLOSED_SESSION: &str = "sessionstore.jsonlz4";
/// From this version of the database on, an expiry is in milliseconds.
const FIRST_VERSION_IN_MILLISECONDS: u32 = 16;
const LARGEST_SESSION: usize = 512 << 20;

/// A cookie as the session's file has it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stored {
    host: String,
    path: String,
    name: String,
    value: String,
    secure: bool,
    httponly: bool,
    same_site: Option<u32>,
    is_partitioned: bool,
    origin_attributes: Attributes,
    #[serde(skip)]
    expires: Option<f64>,
}

/// What sets a cookie apart from those of an ordinary tab at its own site.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Attributes {
    user_context_id: u32,
    private_browsing_id: u32,
    /// The site in whose pages it was set, as in `(https,example.com)`.
    partition_key: String,
}

pub(crate) fn read(profile: &Path, wanted: &Wanted) -> Result<LoginData> {
    let mut data = LoginData::default();
    let mut stored = read_lasting(&profile.join("cookies.sqlite"), wanted)?;
    match read_session(profile) {
        Some(cookies) => stored.extend(cookies),
        None => data
            .left_out
            .push("Firefox's session cookies could not be read".to_owned()),
    }
    stored.retain(|cookie| wanted.has_cookie_domain(&cookie.host));
    if stored
        .iter()
        .any(|cookie| cookie.origin_attributes.user_context_id != 0)
    {
        data.left_out
            .push("what is in Firefox's containers".to_owned());
    }
    data.cookies.cookies = stored.into_iter().filter_map(convert).collect();
    data.cookies.skip_garbled();
    Ok(data)
}

fn read_lasting(file: &Path, wanted: &Wanted) -> Result<Vec<Stored>> {
    match fs::File::open(file) {
        Err(error) if refusal::is_refusal(&error) => return Err(refusal::of_folder(file)),
        Err(_) => return Ok(Vec::new()),
        Ok(_) => {}
    }
    sqlite::read(file, |connection| select(connection, wanted)).map_err(|error| {
        Problem::invalid(
            format!(
                "the cookie file {} is corrupt, or no cookie store ({error})",
                file.display()
            ),
            "Choose another profile with --from; `tabmux logins sources` lists them.",
        )
    })
}

fn select(connection: &Connection, wanted: &Wanted) -> rusqlite::Result<Vec<Stored>> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let units_per_second = if version >= FIRST_VERSION_IN_MILLISECONDS {
        1000.0
    } else {
        1.0
    };
    let mut statement = connection.prepare("SELECT host, * FROM moz_cookies ORDER BY id")?;
    let mut rows = statement.query([])?;
    let mut found = Vec::new();
    while let Some(row) = rows.next()? {
        let Ok(host) = row.get_ref(0)?.as_str() else {
            continue;
        };
        if !wanted.has_cookie_domain(host) {
            continue;
        }
        let expiry: f64 = row.get("expiry")?;
        found.push(Stored {
            host: host.to_owned(),
            path: text_in(row, "path")?,
            name: text_in(row, "name")?,
            value: text_in(row, "value")?,
            secure: row.get("isSecure")?,
            httponly: row.get("isHttpOnly")?,
            same_site: row.get("sameSite").ok(),
            is_partitioned: row.get("isPartitionedAttributeSet").unwrap_or(false),
            origin_attributes: Attributes::parse(&text_in(row, "originAttributes")?),
            expires: Some((expiry / units_per_second).max(0.0)),
        });
    }
    Ok(found)
}

fn text_in(row: &Row<'_>, column: &str) -> rusqlite::Result<String> {
    let bytes = row.get_ref(column)?.as_bytes().unwrap_or_default();
    Ok(String::from_utf8_lossy(bytes).into_owned())
}

impl Attributes {
    /// The database has them as in `^userContextId=1&partitionKey=…`.
    fn parse(text: &str) -> Self {
        let mut attributes = Self::default();
        for pair in text.trim_start_matches('^').split('&') {
            match pair.split_once('=') {
                Some(("userContextId", _)) => attributes.user_context_id = 1,
                Some(("privateBrowsingId", _)) => attributes.private_browsing_id = 1,
                Some(("partitionKey", key)) => {
                    attributes.partition_key =
                        percent_decode_str(key).decode_utf8_lossy().into_owned();
                }
                _ => {}
            }
        }
        attributes
    }
}

/// Gives `None` if the file is there and is damaged.
fn read_session(profile: &Path) -> Option<Vec<Stored>> {
    #[derive(Deserialize)]
    struct Session {
        #[serde(default)]
        cookies: Vec<Stored>,
    }
    let mut files = [RUNNING_SESSION, CLOSED_SESSION]
        .map(|name| profile.join(name))
        .into_iter();
    let Some(file) = files.find(|file| file.exists()) else {
        return Some(Vec::new());
    };
    let bytes = fs::read(file).ok()?;
    let (size, block) =
        lz4_flex::block::uncompressed_size(bytes.strip_prefix(b"mozLz40\0")?).ok()?;
    if size > LARGEST_SESSION {
        return None;
    }
    let json = lz4_flex::decompress(block, size).ok()?;
    let session: Session = serde_json::from_slice(&json).ok()?;
    Some(session.cookies)
}

/// Gives `None` for a cookie that an ordinary tab of Chrome's would not have.
fn convert(stored: Stored) -> Option<Cookie> {
    let attributes = &stored.origin_attributes;
    if attributes.user_context_id != 0 || attributes.private_browsing_id != 0 {
        return None;
    }
    let mut cookie = Cookie::plain(&stored.host, &stored.path, &stored.name, &stored.value);
    if !attributes.partition_key.is_empty() {
        // Firefox partitions every cookie of a frame, and Chrome only those that ask for it.
        if !stored.is_partitioned {
            return None;
        }
        let mut parts = attributes.partition_key.trim_matches(['(', ')']).split(',');
        let scheme = parts.next()?;
        let site = parts.next()?;
        let is_own_site = format!(".{}", stored.host).ends_with(&format!(".{site}"));
        cookie.partition_key = Some(PartitionKey {
            top_level_site: format!("{scheme}://{site}"),
            has_cross_site_ancestor: !is_own_site || parts.any(|part| part == "f"),
        });
    }
    cookie.expires = stored.expires.unwrap_or(-1.0);
    cookie.secure = stored.secure;
    cookie.http_only = stored.httponly;
    cookie.same_site = match stored.same_site {
        // Older profiles have this for "not set" too. Chrome rejects `None` on a cookie that is not secure.
        Some(0) if stored.secure => Some("None".to_owned()),
        Some(1) => Some("Lax".to_owned()),
        Some(2) => Some("Strict".to_owned()),
        _ => None,
    };
    Some(cookie)
}
