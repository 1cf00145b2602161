//! Browsers, as they are listed, and the kept ones that `/api/sessions` calls sessions.

use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tabmux_base::name::Name;

use super::LeaseView;
use crate::schemas;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BrowserKind {
    Throwaway,
    Kept,
    Mine,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Listing {
    /// The browsers that run or have leases.
    pub browsers: Vec<BrowserView>,
    /// The other kept browsers.
    pub stopped: Vec<Name>,
    /// The sessions that the person has blocked. Only the person sees them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocked: Vec<super::BlockView>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Browser")]
pub struct BrowserView {
    pub name: Name,
    pub kind: BrowserKind,
    pub pid: Option<u32>,
    pub profile_dir: Option<PathBuf>,
    pub headless: bool,
    pub account: Option<Name>,
    pub device_id: Option<String>,
    pub leases: Vec<LeaseView>,
}

/// Starts a kept browser.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SessionRequest {
    pub name: Name,
    /// Who is using it.
    #[schemars(length(max = 500))]
    pub who: Option<String>,
}

/// A kept browser.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Session")]
pub struct SessionView {
    pub name: Name,
    pub state: SessionState,
    pub who: Option<String>,
    #[schemars(with = "Option<schemas::Timestamp>")]
    pub created: Option<Timestamp>,
    #[schemars(with = "Option<schemas::Timestamp>")]
    pub last_activity: Option<Timestamp>,
    pub connections: usize,
    pub dial_url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<Vec<LoggedCall>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SessionState {
    Running,
    Starting,
    Stopped,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SessionTerminated {
    pub name: Name,
    pub profile_kept: bool,
}

/// A browser's latest calls.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CommandLog {
    pub entries: Vec<LoggedCall>,
    /// Given as `since`, this gets the calls that come next.
    pub cursor: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Call")]
pub struct LoggedCall {
    pub cursor: u64,
    #[schemars(with = "schemas::Timestamp")]
    pub time: Timestamp,
    pub lease: i64,
    pub method: String,
    pub ms: f64,
    pub failed: bool,
}
