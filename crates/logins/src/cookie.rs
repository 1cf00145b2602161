//! A cookie, as CDP takes and gives it.

use serde::{Deserialize, Serialize};

/// This type has no `Debug`, so that a value cannot slip into a log.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cookie {
    pub name: String,
    pub value: String,
    /// With a leading dot it is shared with subdomains; without, it is the host's alone.
    pub domain: String,
    pub path: String,
    /// When it expires, in seconds since 1970. This is -1 for a session cookie.
    pub expires: f64,
    pub secure: bool,
    pub http_only: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub same_site: Option<String>,
    pub priority: String,
    pub source_scheme: String,
    pub source_port: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_key: Option<PartitionKey>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PartitionKey {
    pub top_level_site: String,
    pub has_cross_site_ancestor: bool,
}

impl Cookie {
    /// A session cookie with no attribute set. Internal to tabmux.
    #[doc(hidden)]
    pub fn plain(domain: &str, path: &str, name: &str, value: &str) -> Self {
        Self {
            name: name.to_owned(),
            value: value.to_owned(),
            domain: domain.to_ascii_lowercase(),
            path: path.to_owned(),
            expires: -1.0,
            secure: false,
            http_only: false,
            same_site: None,
            priority: "Medium".to_owned(),
            source_scheme: "Unset".to_owned(),
            source_port: -1,
            partition_key: None,
        }
    }

    /// What makes two cookies the same one in a jar.
    pub fn identity(&self) -> (&str, &str, &str, Option<&PartitionKey>) {
        (
            &self.domain,
            &self.path,
            &self.name,
            self.partition_key.as_ref(),
        )
    }

    /// `now` is in seconds since 1970. A session cookie never counts as expired.
    pub fn has_expired(&self, now: f64) -> bool {
        (0.0..now).contains(&self.expires)
    }
}

/// Why a cookie was not copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    Expired,
    /// `denied_sites` covers it.
    Denied,
    /// No key that we have opens it.
    Undecryptable,
    /// It is encrypted in such a way that only Chrome itself can read it.
    AppBound,
    /// Its value is not UTF-8, which CDP cannot carry.
    NotText,
    /// Chrome would not set it.
    Rejected,
}
