//! An origin's localStorage and IndexedDB, in the form that Playwright's storage state gives them.
//!
//! No type here has `Debug`, so that a value cannot slip into a log.

use std::fmt::Write;

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::{json, value::RawValue};
use tabmux_mux::OriginScript;
use url::Url;

/// How much storage one request copies, as JSON.
pub const MOST_BYTES: usize = 32 << 20;
pub const MOST_BYTES_OF_A_DATABASE: usize = 8 << 20;
/// Each origin costs a page load whenever a context gets the login.
pub const MOST_ORIGINS: usize = 50;

const UNREAD: &str = "Chrome gave no access to its storage";
const SCRIPT: &str = include_str!("../assets/storage.js");

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OriginStorage {
    pub origin: String,
    #[serde(default)]
    pub local_storage: Vec<Item>,
    #[serde(default, rename = "indexedDB")]
    pub indexed_db: Vec<Database>,
    /// What the origin has and this lacks, with the reason. Each is a clause.
    #[serde(default)]
    pub left_out: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Item {
    pub name: JsText,
    pub value: JsText,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Database {
    pub name: JsText,
    pub version: u64,
    pub stores: Vec<ObjectStore>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectStore {
    pub name: JsText,
    #[serde(default)]
    pub auto_increment: bool,
    pub key_path: Option<String>,
    pub key_path_array: Option<Vec<String>>,
    #[serde(default)]
    pub indexes: Vec<Index>,
    /// Only the page's script looks into these.
    #[serde(default)]
    pub records: Vec<Box<RawValue>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    pub name: JsText,
    pub key_path: Option<String>,
    pub key_path_array: Option<Vec<String>>,
    #[serde(default)]
    pub multi_entry: bool,
    #[serde(default)]
    pub unique: bool,
}

/// A JavaScript string, as JSON. It may have lone surrogates, as apps that compress their storage make, and which no
/// Rust string can hold.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct JsText(Box<RawValue>);

/// What `Runtime.evaluate` gives for one of the scripts here. It has no value if the script has thrown.
#[derive(Default, Deserialize)]
pub struct Evaluated {
    #[serde(default)]
    result: RemoteText,
}

#[derive(Default, Deserialize)]
struct RemoteText {
    value: Option<String>,
}

impl OriginStorage {
    pub fn at(origin: &str) -> Self {
        Self {
            origin: origin.to_owned(),
            ..Self::default()
        }
    }

    /// An origin of which nothing is copied.
    pub fn lacking(origin: &str, why: impl ToString) -> Self {
        Self {
            left_out: vec![why.to_string()],
            ..Self::at(origin)
        }
    }

    pub fn has_data(&self) -> bool {
        !self.local_storage.is_empty() || !self.indexed_db.is_empty()
    }

    /// Whether the script has failed as a whole.
    pub fn is_unread(&self) -> bool {
        self.left_out == [UNREAD]
    }

    pub fn local_storage_bytes(&self) -> usize {
        let items = self.local_storage.iter();
        items
            .map(|item| item.name.json().len() + item.value.json().len())
            .sum()
    }

    pub fn record_count(&self) -> usize {
        let stores = self.indexed_db.iter().flat_map(|database| &database.stores);
        stores.map(|store| store.records.len()).sum()
    }

    pub fn script_to_read(origin: &str) -> OriginScript {
        let call = format!(
            "readStorage({}, {MOST_BYTES_OF_A_DATABASE}, {MOST_BYTES})",
            json!(origin)
        );
        script(origin, &call)
    }

    pub fn script_to_write(&self) -> OriginScript {
        let text = serde_json::to_string(self).expect("storage is plain data");
        script(&self.origin, &format!("writeStorage({})", json!(text)))
    }

    /// What a script has read at this origin, or has failed to write there.
    pub fn from_result(origin: &str, evaluated: Evaluated) -> Self {
        let text = evaluated.result.value.unwrap_or_default();
        match serde_json::from_str::<Self>(&text) {
            Ok(storage) if storage.origin == origin => storage,
            _ => Self::lacking(origin, UNREAD),
        }
    }
}

fn script(origin: &str, call: &str) -> OriginScript {
    OriginScript {
        origin: origin.to_owned(),
        expression: format!("{SCRIPT}\n{call}").into(),
    }
}

impl Database {
    pub fn bytes(&self) -> usize {
        let records = self.stores.iter().flat_map(|store| &store.records);
        records.map(|record| record.get().len()).sum()
    }
}

impl JsText {
    pub fn json(&self) -> &str {
        self.0.get()
    }

    pub fn from_utf16(units: impl IntoIterator<Item = u16>) -> Self {
        let mut json = String::from('"');
        for decoded in char::decode_utf16(units) {
            let escaped_unit = match decoded {
                Ok(c) if c >= ' ' && c != '"' && c != '\\' => {
                    json.push(c);
                    continue;
                }
                Ok(c) => c as u16,
                Err(lone) => lone.unpaired_surrogate(),
            };
            write!(json, "\\u{escaped_unit:04x}").expect("a string takes any text");
        }
        json.push('"');
        Self(RawValue::from_string(json).expect("all that JSON forbids is escaped"))
    }

    pub fn from_utf16_le(bytes: &[u8]) -> Self {
        let (pairs, _) = bytes.as_chunks();
        Self::from_utf16(pairs.iter().map(|pair| u16::from_le_bytes(*pair)))
    }

    pub fn from_latin1(bytes: &[u8]) -> Self {
        Self::from_utf16(bytes.iter().map(|byte| u16::from(*byte)))
    }

    pub fn from_utf8(bytes: &[u8]) -> Self {
        Self::from_utf16(String::from_utf8_lossy(bytes).encode_utf16())
    }
}

impl<'de> Deserialize<'de> for JsText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        if !raw.get().starts_with('"') {
            return Err(D::Error::custom("invalid type, expected a string"));
        }
        Ok(Self(raw))
    }
}

/// The origin of an http(s) address, as a page would spell it.
pub fn origin_of(address: &str) -> Option<String> {
    let url = Url::parse(address.trim()).ok()?;
    match url.scheme() {
        "http" | "https" => Some(url.origin().ascii_serialization()),
        _ => None,
    }
}

pub fn host_and_port(origin: &str) -> Option<(String, u16)> {
    let url = Url::parse(origin).ok()?;
    Some((url.host_str()?.to_owned(), url.port_or_known_default()?))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_lone_surrogate_is_kept() {
        let text = JsText::from_utf16([0xd800, b'a'.into(), 0xd83d, 0xde00]);
        assert_eq!(text.json(), r#""\ud800a😀""#);
        assert!(serde_json::from_str::<JsText>(text.json()).is_ok());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..Default::default() })]

        #[test]
        fn any_text_comes_back_as_it_was(text in any::<String>(), control in "[\\x00-\\x1f\"\\\\]*") {
            let text = text + &control;
            let json = JsText::from_utf8(text.as_bytes());
            prop_assert_eq!(serde_json::from_str::<String>(json.json()).unwrap(), text);
        }
    }
}
