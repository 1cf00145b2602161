//! A cookie store with any values in its columns, and any text as a site.
#![no_main]

use std::{path::Path, sync::LazyLock};

use rusqlite::{Connection, params_from_iter, types::Value};
use tabmux_logins::{Keys, Site, Store};

const COLUMNS: &str =
    "host_key, creation_utc, name, path, value, encrypted_value, has_expires, expires_utc, is_secure, is_httponly,
    samesite, priority, source_scheme, source_port, top_frame_site_key, has_cross_site_ancestor, last_update_utc";

// These are indexes into `COLUMNS`.
const TEXT_COLUMNS: [usize; 5] = [0, 2, 3, 4, 14];
const ENCRYPTED_VALUE_COLUMN: usize = 5;

/// For each column, a kind of value and a number.
type Cells = [(u8, i64); 17];

static PROFILE: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|input: (Cells, [Vec<u8>; 3], &str)| {
    let (cells, blobs, text) = input;
    write_store(PROFILE.path(), row_values(cells, &blobs, text));
    check_store(PROFILE.path());
    check_site(text);
});

/// Kind 0 gives a column the type that Chrome would. The other kinds give any column any type.
fn row_values(cells: Cells, blobs: &[Vec<u8>; 3], text: &str) -> Vec<Value> {
    let mut values = Vec::new();
    for (column, (kind, number)) in cells.into_iter().enumerate() {
        let value = match kind % 16 {
            0 if TEXT_COLUMNS.contains(&column) => Value::Text(text.to_owned()),
            0 if column == ENCRYPTED_VALUE_COLUMN => Value::Blob([b"v10", &blobs[0][..]].concat()),
            1 => Value::Null,
            2 => Value::Real(f64::from_bits(number.cast_unsigned())),
            3..=5 => Value::Blob(blobs[usize::from(kind % 3)].clone()),
            _ => Value::Integer(number),
        };
        values.push(value);
    }
    values
}

/// Leaves a store with this one row.
fn write_store(profile: &Path, values: Vec<Value>) {
    let connection = Connection::open(profile.join("Cookies")).unwrap();
    let reset = format!(
        "PRAGMA synchronous = OFF;
         PRAGMA journal_mode = OFF;
         CREATE TABLE IF NOT EXISTS meta AS SELECT 'version' key, 24 value;
         CREATE TABLE IF NOT EXISTS cookies ({COLUMNS});
         DELETE FROM cookies"
    );
    connection.execute_batch(&reset).unwrap();
    let placeholders = vec!["?"; values.len()].join(",");
    let insert = format!("INSERT INTO cookies VALUES ({placeholders})");
    connection
        .execute(&insert, params_from_iter(values))
        .unwrap();
}

/// The store or its cookie may be refused. A cookie that is not must be one that CDP can carry.
fn check_store(profile: &Path) {
    let store = Store::of(profile).unwrap();
    let Ok(cookies) = store.read(|_| true) else {
        return;
    };
    for sealed in cookies {
        if let Ok(cookie) = sealed.open(&Keys::new(tabmux_os::Os::Linux)) {
            serde_json::to_string(&cookie).unwrap();
        }
    }
}

fn check_site(text: &str) {
    if let Ok(site) = text.parse::<Site>() {
        assert!(site.covers(site.as_str()), "{site}");
        assert!(!site.covers(&format!("not{site}")), "{site}");
    }
}
