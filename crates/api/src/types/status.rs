//! How the daemon is doing.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tabmux_base::name::Name;
use tabmux_mux::Way;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub running: bool,
    pub pid: Option<u32>,
    /// The daemon's version if it runs, and otherwise this program's.
    pub version: String,
    pub url: Option<String>,
    pub home: PathBuf,
    pub browsers: usize,
    pub leases: usize,
    /// The profiles of the everyday Chrome that are connected, or are being asked to connect.
    #[serde(default)]
    pub mine: Vec<ProfileView>,
    /// On the far side of a link, the link's name.
    pub link: Option<String>,
    /// Whether a command started the daemon, so that it exits when idle.
    #[serde(default)]
    pub on_demand: bool,
    /// Whether the daemon refuses a request with a field that it does not know. The first release ignored such fields.
    #[serde(default)]
    pub refuses_unknown_fields: bool,
}

/// A profile of the everyday Chrome.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Profile")]
pub struct ProfileView {
    /// The `--browser` that picks it.
    pub name: String,
    /// How it is reached: `extension` or `inspect`.
    #[schemars(with = "String")]
    pub way: Way,
    pub state: ProfileState,
    /// Which files the extension is running.
    pub build: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProfileState {
    Connected,
    /// The person has yet to click Allow.
    Waiting,
    /// The person did not allow it.
    Denied,
    /// Its extension speaks another version of the protocol.
    Stale,
}

impl ProfileState {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Connected => "connected",
            Self::Waiting => {
                "waiting for you to click Allow in Chrome's \"Allow remote debugging?\" box"
            }
            Self::Denied => "remote debugging was not allowed",
            Self::Stale => {
                "its tabmux extension is stale: it speaks another version of the protocol"
            }
        }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Health {
    pub ok: bool,
    pub version: String,
    pub chrome: Option<PathBuf>,
    pub warnings: Vec<String>,
    pub free_memory_mb: Option<u64>,
    /// The memory that each running browser takes.
    #[schemars(with = "BTreeMap<String, u64>")]
    pub memory_mb: BTreeMap<Name, u64>,
}
