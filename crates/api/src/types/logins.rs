//! Copying and saving logins, and signing in to a kept browser.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tabmux_base::name::Name;
use tabmux_chrome::{Env, Launch};
use tabmux_logins::{Endpoint, Site, Skip};
use tabmux_mux::Jar;

use super::is_default;
use crate::schemas;

/// Copies logins into the lease that has this session, label and browser.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LoginsRequest {
    pub session: Name,
    /// The lease's id, for a session and label that have several.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: Option<i64>,
    /// This is set when a model asks with an MCP tool.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-internal" = true))]
    pub consent: Option<Consent>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub browser: Option<Name>,
    #[schemars(with = "Vec<schemas::Endpoint>")]
    pub sites: Vec<Endpoint>,
    /// Where to copy from. If this is not given, it is where the lease's logins came from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-internal" = true))]
    pub config_file: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-internal" = true))]
    pub env: Env,
}

/// How `tabmux mcp` can get the person's agreement to a login.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Consent {
    /// It cannot, so the daemon asks in the dashboard.
    InDashboard,
    /// It can ask through the agent's host, and will if the reply says that this is needed.
    InHost,
    /// The person has agreed in the host.
    Given,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LoginsAdded {
    /// Whether nothing was copied, since the person must first agree in the agent's host.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_consent: bool,
    #[schemars(with = "schemas::Jar")]
    pub jar: Jar,
    pub logins: Vec<LoginReport>,
    #[serde(default)]
    pub notices: Vec<String>,
}

/// How much of one site's login was copied.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Login")]
pub struct LoginReport {
    #[schemars(with = "schemas::Site")]
    pub site: Site,
    /// The one port whose storage was asked for. Cookies have none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub port: Option<u16>,
    /// Where it came from, as `from` takes it.
    #[serde(default)]
    pub source: String,
    /// How many cookies.
    pub copied: usize,
    /// How many items of localStorage.
    #[serde(default)]
    pub local_storage: usize,
    /// How many records of IndexedDB.
    #[serde(default)]
    pub indexed_db: usize,
    /// How many cookies were not copied, for each reason.
    #[schemars(with = "BTreeMap<String, usize>")]
    pub skipped: BTreeMap<Skip, usize>,
    /// What else was not copied, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl LoginReport {
    pub fn endpoint(&self) -> Endpoint {
        Endpoint {
            site: self.site.clone(),
            port: self.port,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.copied + self.local_storage + self.indexed_db == 0
    }

    /// As in "2 cookies, 1 localStorage item".
    pub fn amounts(&self) -> String {
        let mut parts = Vec::new();
        for (count, noun) in [
            (self.copied, "cookie"),
            (self.local_storage, "localStorage item"),
            (self.indexed_db, "IndexedDB record"),
        ] {
            if count == 1 {
                parts.push(format!("1 {noun}"));
            } else if count > 1 || parts.is_empty() {
                parts.push(format!("{count} {noun}s"));
            }
        }
        parts.join(", ")
    }
}

/// Keeps the login of the lease that has this session, label and browser.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SaveLoginRequest {
    /// What to call it. Any saved login of that name is replaced.
    pub name: Name,
    pub session: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub browser: Option<Name>,
    /// With none, it is the sites whose logins the lease was given, and those of its open tabs.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<schemas::Endpoint>")]
    pub sites: Vec<Endpoint>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-internal" = true))]
    pub env: Env,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LoginSaved {
    pub name: Name,
    /// Whether it has taken the place of an older one.
    pub replaced: bool,
    pub key: KeyPlace,
    pub logins: Vec<LoginReport>,
    pub notices: Vec<String>,
}

/// Where the key of a saved login is: in the system's keyring, or in a file that only the user can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum KeyPlace {
    Keyring,
    File,
}

/// How to open a kept browser's profile for the person.
#[derive(Debug, Serialize, Deserialize)]
pub struct SignInPlan {
    pub profile: PathBuf,
    pub launch: Launch,
    /// The browsers to try, in order, if that of `launch` does not start.
    pub fallbacks: Vec<PathBuf>,
}
