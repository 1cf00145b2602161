//! The bodies that concern other machines and the person's help.

use std::{collections::BTreeMap, path::PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tabmux_base::{
    name::Name,
    problem::{Problem, Result},
    units::Seconds,
};
use tabmux_logins::Site;

/// What a token or a link may have beyond private jars in the browser `default`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Grant {
    /// With their shared jars. A `*` at the end stands for any ending.
    pub browsers: Vec<String>,
    /// Whose logins it may copy.
    pub sites: Vec<Site>,
    pub mine: bool,
    pub claim: bool,
    /// A fence that all its leases get.
    pub only: Vec<Site>,
    /// Whether a link gets the sockets in `watch_paths`.
    pub sockets: bool,
}

impl Grant {
    pub fn names(&self, browser: &Name) -> bool {
        if browser.profile_of_mine().is_some() {
            return self.mine || self.claim;
        }
        let fits = |pattern: &String| {
            pattern
                .strip_suffix('*')
                .map_or(browser.is(pattern), |start| {
                    browser.folded().starts_with(&start.to_lowercase())
                })
        };
        self.browsers.iter().any(fits)
    }

    pub fn check(&self) -> Result<()> {
        for pattern in self.browsers.iter().filter(|pattern| *pattern != "*") {
            let name = Name::try_from(pattern.strip_suffix('*').unwrap_or(pattern).to_owned());
            name.map_err(|why| {
                Problem::invalid(
                    format!("bad browser {pattern:?}: {why}"),
                    "A * may stand at the end.",
                )
            })?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TokenView {
    pub name: Name,
    #[serde(flatten)]
    pub grant: Grant,
    #[serde(default = "Timestamp::now")]
    pub created: Timestamp,
    /// Told once, when it is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

/// A kept browser, as `/api/sessions` shows it.
#[derive(Debug, Serialize, Deserialize)]
pub struct SessionView {
    pub name: Name,
    /// `running`, `starting` or `stopped`.
    pub state: String,
    pub who: Option<String>,
    pub created: Option<Timestamp>,
    pub last_activity: Option<Timestamp>,
    pub connections: usize,
    pub dial_url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<Vec<LoggedCall>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoggedCall {
    pub cursor: u64,
    pub time: Timestamp,
    pub lease: i64,
    pub method: String,
    pub ms: f64,
    pub failed: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CommandLog {
    pub entries: Vec<LoggedCall>,
    /// The `since` that gives what comes next.
    pub cursor: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Health {
    pub ok: bool,
    pub version: String,
    pub chrome: Option<PathBuf>,
    pub warnings: Vec<String>,
    pub free_memory_mb: Option<u64>,
    /// By browser.
    pub memory_mb: BTreeMap<Name, u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AskRequest {
    pub message: String,
    #[serde(alias = "timeout", alias = "timeoutSeconds")]
    pub timeout_seconds: Option<Seconds>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AskView {
    pub message: String,
    pub expires: Timestamp,
    /// Told only to the one who asks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub outcome: Outcome,
    #[serde(default)]
    pub note: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Done,
    Declined,
    Timeout,
    /// The one who asked has gone, or the lease has ended.
    Withdrawn,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkView {
    pub name: String,
    /// False during a break.
    pub up: bool,
    pub host: String,
    pub user: String,
    pub leases: usize,
    pub grant: Grant,
    pub sockets: Vec<MirrorView>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MirrorView {
    pub host_path: PathBuf,
    pub far_path: PathBuf,
    /// Why there is no mirror.
    pub error: Option<String>,
}
