//! The form of a stored row, and telling a sound one from a damaged one.
//!
//! SQLite checks the structure of its file, but not the text within it. One flipped bit can turn `"only"` into a key
//! that means nothing, and so take the fence off a lease. Each record therefore ends with a checksum of itself and its
//! key. Records from the first release have none, and are checked for keys that mean nothing instead.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tabmux_mux::HoldingKind;

const CHECKSUM_START: &str = ",\"checksum\":\"";

pub trait Record: Serialize + DeserializeOwned {}
impl<T: Serialize + DeserializeOwned> Record for T {}

/// Adds the checksum to the JSON of an object, as its last member.
pub fn seal(key: &str, json: &str) -> String {
    let members = json.strip_suffix('}').unwrap_or(json);
    format!("{members}{CHECKSUM_START}{}\"}}", checksum(key, members))
}

/// The record, unless the row is damaged or holds something that this version does not understand.
pub fn unseal<T: Record>(key: &str, row: &str) -> Option<T> {
    let json = match row.rsplit_once(CHECKSUM_START) {
        Some((members, rest)) if rest == format!("{}\"}}", checksum(key, members)) => {
            format!("{members}}}")
        }
        Some(_) => return None,
        None => row.to_owned(),
    };
    let record: T = serde_json::from_str(&json).ok()?;
    let stored: Value = serde_json::from_str(&json).ok()?;
    let understood = serde_json::to_value(&record).ok()?;
    if has_other_keys(&stored, &understood) {
        return None;
    }
    Some(record)
}

fn checksum(key: &str, members: &str) -> String {
    let mut digest = sha1_smol::Sha1::from(key);
    digest.update(members.as_bytes());
    hex::encode(&digest.digest().bytes()[..8])
}

/// Whether `stored` has a key, at any depth, that reading it has lost.
fn has_other_keys(stored: &Value, understood: &Value) -> bool {
    let (Value::Object(stored), Value::Object(understood)) = (stored, understood) else {
        return false;
    };
    stored.iter().any(|(key, value)| match understood.get(key) {
        Some(kept) => has_other_keys(value, kept),
        None => true,
    })
}

pub fn name_of_kind(kind: HoldingKind) -> &'static str {
    match kind {
        HoldingKind::Page => "page",
        HoldingKind::Lent => "lent",
        HoldingKind::Jar => "jar",
        HoldingKind::Context => "context",
    }
}

pub fn kind_named(name: &str) -> Option<HoldingKind> {
    let kinds = [
        HoldingKind::Page,
        HoldingKind::Lent,
        HoldingKind::Jar,
        HoldingKind::Context,
    ];
    kinds.into_iter().find(|kind| name_of_kind(*kind) == name)
}
