//! A JSON object parsed one level deep.
//!
//! Values stay raw. Chrome accepts and emits lone surrogates (a page can put one in its title), which no Rust string
//! and so no `serde_json::Value` can hold.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, Error, MapAccess, Visitor},
};
use serde_json::value::{RawValue, to_raw_value};

use super::CdpError;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub(crate) struct Object(BTreeMap<String, Box<RawValue>>);

/// Builds an [`Object`] from `"key": value` pairs.
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::wire::object::Object::default()$(.with($key, &$value))*
    };
}
pub(crate) use object;

impl Object {
    /// For JSON that Chrome wrote or that has been checked. Anything but an object counts as an empty one, so that the
    /// caller fails on the member that it needs.
    pub(crate) fn parse_or_empty(json: &[u8]) -> Self {
        serde_json::from_slice(json).unwrap_or_default()
    }

    /// Sets a member. A value that serialises to `null` removes it, which is how CDP spells an absent option.
    pub(crate) fn set(&mut self, key: &str, value: &impl Serialize) {
        let raw = to_raw_value(value).expect("values built here have string keys");
        if raw.get() == "null" {
            self.0.remove(key);
        } else {
            self.0.insert(key.to_owned(), raw);
        }
    }

    pub(crate) fn with(mut self, key: &str, value: &impl Serialize) -> Self {
        self.set(key, value);
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn remove(&mut self, key: &str) {
        self.0.remove(key);
    }

    pub(crate) fn keys(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    pub(crate) fn raw(&self, key: &str) -> Option<&RawValue> {
        self.0.get(key).map(|raw| &**raw)
    }

    /// A member of Chrome's output, or `None` if it is missing or of another type.
    pub(crate) fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.optional(key).ok().flatten()
    }

    /// A member of a client's params, for which the wrong type is an error.
    pub(crate) fn optional<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, CdpError> {
        let Some(raw) = self.raw(key) else {
            return Ok(None);
        };
        serde_json::from_str(raw.get())
            .map_err(|error| CdpError::invalid_params(format!("{key}: {error}")))
    }

    pub(crate) fn required<T: DeserializeOwned>(&self, key: &str) -> Result<T, CdpError> {
        self.optional(key)?
            .ok_or_else(|| CdpError::invalid_params(format!("{key} is missing")))
    }

    pub(crate) fn flag(&self, key: &str) -> Result<bool, CdpError> {
        Ok(self.optional(key)?.unwrap_or(false))
    }

    pub(crate) fn to_vec(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("raw values are valid JSON")
    }
}

impl<'de> Deserialize<'de> for Object {
    /// Refuses a repeated key: the policy must never check one value while Chrome obeys the other.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;

        impl<'de> Visitor<'de> for Members {
            type Value = Object;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
                let mut members = BTreeMap::new();
                while let Some((key, value)) = map.next_entry::<String, _>()? {
                    if members.contains_key(&key) {
                        return Err(A::Error::custom(format!("duplicate key {key:?}")));
                    }
                    members.insert(key, value);
                }
                Ok(Object(members))
            }
        }

        deserializer.deserialize_map(Members)
    }
}
