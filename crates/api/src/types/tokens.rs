//! Tokens, what they are granted, and signing in to the dashboard.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tabmux_base::{
    name::Name,
    problem::{Problem, Result},
};
use tabmux_logins::Endpoint;

use crate::schemas;

/// What a token or a link may have beyond private jars in the browser `default`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Grant {
    /// The browsers that it may use, with their shared jars. A `*` at the end stands for any ending.
    pub browsers: Vec<String>,
    /// The sites whose logins it may copy.
    #[schemars(with = "Vec<schemas::Endpoint>")]
    pub sites: Vec<Endpoint>,
    /// The saved logins that it may use, and save again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub saved: Vec<Name>,
    /// Whether it may use the everyday Chrome.
    pub mine: bool,
    /// Whether it may use the everyday Chrome, and claim the person's tabs there.
    pub claim: bool,
    /// A fence that all its leases get.
    #[schemars(with = "Vec<schemas::Endpoint>")]
    pub only: Vec<Endpoint>,
    /// Whether a link gets the sockets in `watch_paths`.
    pub sockets: bool,
}

impl Grant {
    pub fn includes_browser(&self, browser: &Name) -> bool {
        if browser.profile_of_mine().is_some() {
            return self.includes_mine();
        }
        self.browsers
            .iter()
            .any(|pattern| match pattern.strip_suffix('*') {
                Some(start) => browser.folded().starts_with(&start.to_lowercase()),
                None => browser.is(pattern),
            })
    }

    pub fn includes_mine(&self) -> bool {
        self.mine || self.claim
    }

    /// Refuses a pattern that no browser's name could match.
    pub fn check(&self) -> Result<()> {
        for pattern in &self.browsers {
            if pattern == "*" {
                continue;
            }
            let name = pattern.strip_suffix('*').unwrap_or(pattern);
            if let Err(why) = Name::try_from(name.to_owned()) {
                return Err(Problem::invalid(
                    format!("bad browser {pattern:?}: {why}"),
                    "A * may stand at the end.",
                ));
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Token")]
pub struct TokenView {
    pub name: Name,
    #[serde(flatten)]
    pub grant: Grant,
    #[serde(default = "Timestamp::now")]
    #[schemars(with = "Option<schemas::Timestamp>", !default, extend("readOnly" = true))]
    pub created: Timestamp,
    /// The secret. It is told once, when the token is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("readOnly" = true))]
    pub token: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TokenRevoked {
    pub revoked: Name,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DashboardLink {
    /// An address that signs one tab in to the dashboard.
    pub url: String,
}

/// Trades the code in a [`DashboardLink`] for a credential.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DashboardSignIn {
    pub code: String,
}
