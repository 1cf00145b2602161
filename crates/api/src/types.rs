//! The bodies of the API, which are also what `--json` prints. Add fields; never rename or remove one.

mod network;

use std::{collections::BTreeMap, path::PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tabmux_base::{
    name::Name,
    units::{Hours, Minutes, Seconds},
};
use tabmux_chrome::{Env, Launch};
use tabmux_logins::{Site, Skip};
use tabmux_mux::{Jar, Way};
use tabmux_os::Process;

pub use self::network::*;

/// What `/api/v1/pipe` upgrades to.
pub const PIPE_PROTOCOL: &str = "cdp-pipe";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeaseRequest {
    #[serde(default)]
    pub kind: LeaseKind,
    pub session: Name,
    pub label: Option<Name>,
    pub purpose: Option<String>,
    pub origin: Option<String>,
    pub owner: Option<Process>,
    pub hold_minutes: Option<Minutes>,
    pub wait_seconds: Option<Seconds>,
    pub browser: Option<Name>,
    #[serde(default)]
    pub keep: bool,
    pub headless: Option<bool>,
    pub jar: Option<Jar>,
    /// A port of the lease's own. 0 picks one.
    pub port: Option<u16>,
    /// The caller's `TABMUX_CONFIG`.
    pub config_file: Option<PathBuf>,
    /// The caller's display and `PATH`, which may be newer than the daemon's.
    #[serde(default)]
    pub env: Env,
    /// The caller's time zone, language, proxy and the like. An empty one is unset.
    #[serde(default)]
    pub chrome_env: Env,
    pub launch: Option<LaunchRequest>,
    /// The sites whose cookies it gets.
    #[serde(default)]
    pub sites: Vec<Site>,
    pub from: Option<String>,
    /// That an account's lease wants no sites on purpose.
    #[serde(default)]
    pub no_graft: bool,
    /// The fence. Empty is none.
    #[serde(default)]
    pub only: Vec<Site>,
    pub account: Option<Name>,
    /// The command that resumes the agent's session.
    pub resume: Option<String>,
    /// Part of the address of a tab in `mine` to hand over.
    pub claim: Option<String>,
    /// The ports that `localhost` in its tabs reaches on the far side of its link.
    #[serde(default)]
    pub expose: Vec<u16>,
    /// Whether a caller with no token asks.
    #[serde(skip)]
    pub is_open: bool,
}

impl LeaseRequest {
    /// A request with no wishes.
    pub fn new(kind: LeaseKind, session: Name) -> Self {
        serde_json::from_value(serde_json::json!({"kind": kind, "session": session}))
            .expect("all else is optional")
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LoginsRequest {
    pub session: Name,
    pub label: Option<Name>,
    pub browser: Option<Name>,
    pub sites: Vec<Site>,
    pub from: Option<String>,
    pub config_file: Option<PathBuf>,
    #[serde(default)]
    pub env: Env,
}

/// How to open a kept browser's profile for the person.
#[derive(Debug, Serialize, Deserialize)]
pub struct SignInPlan {
    pub profile: PathBuf,
    pub launch: Launch,
    /// The browsers to try, in order, if that of `launch` does not start.
    pub fallbacks: Vec<PathBuf>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LoginsAdded {
    pub jar: Jar,
    pub logins: Vec<LoginReport>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoginReport {
    pub site: Site,
    pub copied: usize,
    pub skipped: BTreeMap<Skip, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

/// What a launcher asked of the stand-in. It chooses the browser.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaunchRequest {
    pub flags: Vec<String>,
    /// The first tabs.
    pub urls: Vec<String>,
    pub profile_files: BTreeMap<String, String>,
    /// The processes above the stand-in, nearest first. One may be a `tabmux run`.
    pub below: Vec<Process>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LeaseKind {
    /// One per session, browser and label.
    #[default]
    Up,
    /// Fresh each time, and lasts exactly as long as its owner.
    Run,
    /// Taken by the stand-in, and lasts until its launcher closes the browser or exits.
    Launch,
    /// Made for one connection, and ends with it.
    Connection,
    /// That of `/cdp?session=`: one per browser and `agent`, until it has had no connection for a while.
    Named,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BrowserKind {
    Throwaway,
    Kept,
    Mine,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LeaseGrant {
    pub id: i64,
    pub session: Name,
    pub label: Option<Name>,
    pub browser: Name,
    pub jar: Jar,
    /// Whether this request started Chrome.
    pub launched: bool,
    /// Whether this request made the lease.
    pub created: bool,
    pub headless: bool,
    pub cdp_ws: String,
    pub cdp_http: String,
    pub port: Option<u16>,
    pub owner_pid: Option<u32>,
    /// `None` if idleness never ends the lease.
    pub idle_minutes: Option<Minutes>,
    pub logins: Vec<LoginReport>,
    pub only: Vec<Site>,
    pub account: Option<Name>,
    /// By which Claude's extension in an account's browser is known.
    pub device_id: Option<String>,
    pub expose: Vec<u16>,
    /// What was left out of the request, and what went amiss at Chrome's start without stopping it.
    pub notices: Vec<String>,
}

impl LeaseGrant {
    /// Sets its URLs. `base` starts with http or https.
    pub fn locate(&mut self, base: &str) {
        let secret = self.secret().to_owned();
        self.cdp_ws = format!(
            "ws{}/devtools/browser/{secret}",
            base.trim_start_matches("http")
        );
        self.cdp_http = format!("{base}/l/{secret}");
    }

    pub fn secret(&self) -> &str {
        self.cdp_ws.rsplit('/').next().unwrap_or_default()
    }
}

/// Ends the leases that match every field that is given.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DownRequest {
    /// A lease's.
    pub id: Option<i64>,
    /// A session or a browser, whichever has this name.
    pub name: Option<Name>,
    pub session: Option<Name>,
    pub browser: Option<Name>,
    pub label: Option<Name>,
    /// Must be set if no name is.
    pub all: bool,
    /// Spares the leases that last as long as a command.
    pub spare_running: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GcRequest {
    pub older_than_hours: Option<Hours>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StopRequest {
    pub keep_browsers: bool,
}

/// What `down`, `gc` or `stop` did.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Cleanup {
    pub ended: Vec<EndedLease>,
    pub closed: Vec<ClosedBrowser>,
    /// Leases that matched but last as long as a command.
    pub spared: usize,
    /// Folders that a dead daemon left.
    pub leftovers: usize,
    /// The account whose identity `gc` refreshed.
    pub refreshed: Option<Name>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct EndedLease {
    pub session: Name,
    pub label: Option<Name>,
    pub browser: Name,
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ClosedBrowser {
    pub name: Name,
    pub kind: BrowserKind,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    /// Those that run or have leases.
    pub browsers: Vec<BrowserView>,
    /// The other kept browsers.
    pub stopped: Vec<Name>,
}

#[derive(Debug, Serialize, Deserialize)]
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

#[derive(Debug, Serialize, Deserialize)]
pub struct LeaseView {
    pub id: i64,
    /// `local`, `admin`, `no-auth`, `token:NAME` or `link:NAME`.
    pub principal: String,
    pub expose: Vec<u16>,
    /// What it is asking the person for.
    pub ask: Option<AskView>,
    /// Whether the person has control of it.
    pub controlled: bool,
    pub session: Name,
    pub label: Option<Name>,
    pub kind: LeaseKind,
    pub purpose: Option<String>,
    pub origin: Option<String>,
    pub owner_pid: Option<u32>,
    /// `None` if it has no owner.
    pub owner_alive: Option<bool>,
    pub jar: Jar,
    pub sites: Vec<Site>,
    pub only: Vec<Site>,
    pub tabs: usize,
    pub connections: usize,
    pub port: Option<u16>,
    pub created: Timestamp,
    pub idle_seconds: u64,
    pub held_until: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub running: bool,
    pub pid: Option<u32>,
    /// The daemon's if it runs, else this program's.
    pub version: String,
    pub url: Option<String>,
    pub home: PathBuf,
    pub browsers: usize,
    pub leases: usize,
    /// The profiles of the everyday Chrome that are connected, or being asked to.
    #[serde(default)]
    pub mine: Vec<ProfileView>,
    /// On the far side of a link, its name.
    pub link: Option<String>,
    /// Whether a command started it, so that it exits when idle.
    #[serde(default)]
    pub on_demand: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProfileView {
    /// The `--browser` that picks it.
    pub name: String,
    pub way: Way,
    pub state: ProfileState,
    /// Which files the extension is running.
    pub build: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProfileState {
    Connected,
    /// For the person to click Allow.
    Waiting,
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
