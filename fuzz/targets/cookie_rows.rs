//! A cookie store with any values in its columns, and any text as a site.
#![no_main]

use std::sync::LazyLock;

use rusqlite::{Connection, params_from_iter, types::Value};
use tabmux_logins::{Keys, Site, Store};

const COLUMNS: &str =
    "host_key, creation_utc, name, path, value, encrypted_value, has_expires, expires_utc, is_secure, is_httponly,
    samesite, priority, source_scheme, source_port, top_frame_site_key, has_cross_site_ancestor, last_update_utc";

/// For each column, a kind of value and a number.
type Cells = [(u8, i64); 17];

static PROFILE: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|input: (Cells, [Vec<u8>; 3], &str)| {
    let (cells, blobs, text) = input;
    let values = cells
        .iter()
        .enumerate()
        .map(|(column, (kind, number))| match kind % 16 {
            0 if [0, 2, 3, 4, 14].contains(&column) => Value::Text(text.to_owned()),
            0 if column == 5 => Value::Blob([b"v10", &blobs[0][..]].concat()),
            1 => Value::Null,
            2 => Value::Real(f64::from_bits(number.cast_unsigned())),
            3..=5 => Value::Blob(blobs[usize::from(kind % 3)].clone()),
            _ => Value::Integer(*number),
        });
    let file = Connection::open(PROFILE.path().join("Cookies")).unwrap();
    let prepare = format!("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; CREATE TABLE IF NOT EXISTS meta AS SELECT 'version' key, 24 value;
        CREATE TABLE IF NOT EXISTS cookies ({COLUMNS}); DELETE FROM cookies");
    file.execute_batch(&prepare).unwrap();
    file.execute(
        &format!("INSERT INTO cookies VALUES ({})", ["?"; 17].join(",")),
        params_from_iter(values),
    )
    .unwrap();
    for sealed in Store::of(PROFILE.path())
        .unwrap()
        .read(|_| true)
        .unwrap_or_default()
    {
        sealed
            .open(&Keys::new(tabmux_os::Os::Linux))
            .iter()
            .for_each(|cookie| _ = serde_json::to_string(cookie).unwrap());
    }
    if let Ok(site) = text.parse::<Site>() {
        assert!(
            site.covers(site.as_str()) && !site.covers(&format!("not{site}")),
            "{site}"
        );
    }
});
