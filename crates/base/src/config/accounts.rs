//! The values in the config that concern Claude accounts.

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use tabmux_logins::Site;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Written")]
pub struct Account {
    /// The profile of the main Chrome that is signed in to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub badge: Option<String>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = r#"expected "Profile 3", { profile = "Profile 3", badge = "W" } or {}"#
)]
enum Written {
    Profile(String),
    Table {
        profile: Option<String>,
        badge: Option<String>,
    },
}

impl From<Written> for Account {
    fn from(written: Written) -> Self {
        let (profile, badge) = match written {
            Written::Profile(profile) => (Some(profile), None),
            Written::Table { profile, badge } => (profile, badge),
        };
        Self {
            profile: profile.filter(|profile| !profile.trim().is_empty()),
            badge,
        }
    }
}

/// An extension's id in the Web Store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ExtensionId(String);

impl ExtensionId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::str::FromStr for ExtensionId {
    type Err = &'static str;

    /// Takes the id, or the address of its page in the store.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        let mut parts = text.split(['/', '?', '#']);
        let id = parts
            .rfind(|part| part.len() == 32 && part.bytes().all(|c| (b'a'..=b'p').contains(&c)));
        id.map(|id| Self(id.to_owned()))
            .ok_or("expected an extension's id, the 32 letters that end its Web Store address")
    }
}

impl TryFrom<String> for ExtensionId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// Sites that may be written as globs, like `*.claude.ai`.
pub(super) fn globs<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Site>, D::Error> {
    let globs = Vec::<String>::deserialize(deserializer)?;
    globs
        .iter()
        .map(|glob| {
            glob.trim()
                .trim_start_matches('*')
                .parse()
                .map_err(D::Error::custom)
        })
        .collect()
}
