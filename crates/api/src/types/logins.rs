//! Copying logins, and signing in to a kept browser.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tabmux_base::name::Name;
use tabmux_chrome::{Env, Launch};
use tabmux_logins::{Site, Skip};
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
    #[schemars(with = "Vec<schemas::Site>")]
    pub sites: Vec<Site>,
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
}

/// How many of one site's cookies were copied.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Login")]
pub struct LoginReport {
    #[schemars(with = "schemas::Site")]
    pub site: Site,
    pub copied: usize,
    /// How many were not, for each reason.
    #[schemars(with = "BTreeMap<String, usize>")]
    pub skipped: BTreeMap<Skip, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

/// How to open a kept browser's profile for the person.
#[derive(Debug, Serialize, Deserialize)]
pub struct SignInPlan {
    pub profile: PathBuf,
    pub launch: Launch,
    /// The browsers to try, in order, if that of `launch` does not start.
    pub fallbacks: Vec<PathBuf>,
}
