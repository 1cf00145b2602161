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

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LoginsAdded {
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
