//! Names of sessions, browsers and labels.

use std::{borrow::Cow, cmp::Ordering, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

const LONGEST: usize = 128;
/// The person's everyday Chrome.
pub const MINE: &str = "mine";
pub const DEFAULT_BROWSER: &str = "default";

/// Safe in a path, a URL and a shell. It keeps its spelling but compares without regard to case, as folder names do
/// on macOS and Windows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

#[derive(Debug, thiserror::Error)]
#[error(
    "{0}. Use up to {LONGEST} letters, digits, dots, dashes and underscores, as in \"review-2\""
)]
pub struct BadName(String);

impl Name {
    pub fn default_browser() -> Self {
        Self(DEFAULT_BROWSER.to_owned())
    }

    /// The form that is the same for all equal names.
    pub fn folded(&self) -> String {
        self.0.to_ascii_lowercase()
    }

    /// For `mine` the empty text, and for `mine:PROFILE` that profile.
    pub fn profile_of_mine(&self) -> Option<&str> {
        let (first, profile) = self.0.split_once(':').unwrap_or((&self.0, ""));
        if first.eq_ignore_ascii_case(MINE) {
            Some(profile)
        } else {
            None
        }
    }

    pub fn is(&self, text: &str) -> bool {
        self.0.eq_ignore_ascii_case(text)
    }
}

impl FromStr for Name {
    type Err = BadName;

    /// As typed on a command line, where a name that starts with a dash could not be typed again.
    fn from_str(text: &str) -> Result<Self, BadName> {
        match Self::try_from(text.to_owned())? {
            name if name.0.starts_with('-') => {
                Err(BadName("a name cannot start with a dash".to_owned()))
            }
            name => Ok(name),
        }
    }
}

impl TryFrom<String> for Name {
    type Error = BadName;

    fn try_from(text: String) -> Result<Self, BadName> {
        let text = text.trim();
        if let Some((first, profile)) = text.split_once(':')
            && first.eq_ignore_ascii_case(MINE)
            && !slug(profile).is_empty()
        {
            return Ok(Self(format!("{MINE}:{}", slug(profile))));
        }
        let is_allowed = |c: &char| c.is_ascii_alphanumeric() || "._-".contains(*c);
        if let Some(c) = text.chars().find(|c| !is_allowed(c)) {
            return Err(BadName(format!("a name cannot contain {c:?}")));
        }
        if text.is_empty() {
            return Err(BadName("the name is empty".to_owned()));
        }
        if text.len() > LONGEST {
            return Err(BadName(format!(
                "the name is {} characters long",
                text.len()
            )));
        }
        // Windows drops a folder's last dots.
        if [".", ".."].contains(&text) || cfg!(windows) && text.ends_with('.') {
            return Err(BadName(format!("{text:?} is no name")));
        }
        Ok(Self(text.to_owned()))
    }
}

impl JsonSchema for Name {
    fn schema_name() -> Cow<'static, str> {
        "Name".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "pattern": "^([A-Za-z0-9._-]+|mine:.+)$",
            "maxLength": LONGEST,
            "description": "Compared without regard to case. `.` and `..` are no names.",
        })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.is(&other.0)
    }
}

impl Eq for Name {}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded().cmp(&other.folded())
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A profile's name as it stands after `mine:`.
pub fn slug(profile: &str) -> String {
    let words = profile
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    let joined = words.collect::<Vec<_>>().join("-").to_lowercase();
    joined.chars().take(LONGEST / 4).collect()
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn case_and_stray_spaces_make_no_difference() {
        assert_eq!(
            " Work\r\n".parse::<Name>().unwrap(),
            "work".parse().unwrap()
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 2000, ..Default::default() })]

        #[test]
        fn a_name_is_one_ordinary_path_component(text in r"[a./\\: \-é]{0,4}") {
            if let Ok(name) = text.parse::<Name>() {
                let folded = name.folded();
                let components: Vec<_> = Path::new(&folded).components().collect();
                prop_assert_eq!(components, [Component::Normal(folded.as_ref())]);
            }
        }
    }
}
