//! Asking for a lease, and what is told of one.

use std::{collections::BTreeMap, path::PathBuf};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tabmux_base::{
    name::Name,
    proxy::Upstream,
    units::{Minutes, Seconds},
};
use tabmux_chrome::Env;
use tabmux_logins::{Endpoint, Site};
use tabmux_mux::Jar;
use tabmux_os::Process;

use super::{AskView, LoginReport, is_default};
use crate::schemas;

/// A request for a lease, as its caller wrote it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LeaseRequest {
    /// The agent's session. With the browser and the label, it tells whether this is a lease that exists already.
    pub session: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-internal" = true))]
    pub kind: LeaseKind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<Name>,
    /// The subagent that takes the lease, with which it ends.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subagent: Option<Subagent>,
    /// For an `mcp` lease, the secret that its server was started with. A lease that has it already is the same one.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-internal" = true))]
    pub secret: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 500))]
    pub purpose: Option<String>,
    /// Where the agent runs.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 500))]
    pub origin: Option<String>,
    /// The program in which the agent runs, such as `claude`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 500))]
    pub host: Option<String>,
    /// Whether the lease's history also gets its requests that can change something, and pictures of its pages.
    #[serde(default, skip_serializing_if = "is_default")]
    pub record: bool,
    /// The process whose exit ends the lease.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<schemas::Process>", extend("x-internal" = true))]
    pub owner: Option<Process>,
    /// How long the lease is kept even if it is idle.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hold_minutes: Option<Minutes>,
    /// How long to queue if a limit is reached, and how long to wait for Chrome to start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wait_seconds: Option<Seconds>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub browser: Option<Name>,
    /// Whether the browser's profile stays on disk.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep: bool,
    /// Whether the lease gets a Chrome that no other lease can use, and that ends with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub own: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub headless: Option<bool>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<schemas::Jar>")]
    pub jar: Option<Jar>,
    /// A port of the lease's own. 0 picks a free one.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-internal" = true))]
    pub port: Option<u16>,
    /// The caller's `TABMUX_CONFIG`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-internal" = true))]
    pub config_file: Option<PathBuf>,
    /// The folder in which the caller works. A relative download folder is below it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-internal" = true))]
    pub working_dir: Option<String>,
    /// The caller's display and `PATH`, which may be newer than the daemon's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-internal" = true))]
    pub env: Env,
    /// The caller's time zone, language, proxy and the like. An empty variable is unset.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-internal" = true))]
    pub chrome_env: Env,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-internal" = true))]
    pub launch: Option<LaunchRequest>,
    /// The sites whose cookies and storage the lease gets.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<schemas::Endpoint>")]
    pub sites: Vec<Endpoint>,
    /// Where those are copied from. With `saved:NAME` and no `sites`, the lease gets all of that login.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: Option<String>,
    /// Says that an account's lease wants no sites on purpose.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-internal" = true))]
    pub no_graft: bool,
    /// The fence: the only sites that the lease's tabs may reach. An empty list is no fence.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<schemas::Endpoint>")]
    pub only: Vec<Endpoint>,
    /// The proxy that the lease's tabs use, as `SCHEME://USER:PASSWORD@HOST:PORT`, or `direct` for none.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub proxy: Option<Upstream>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-internal" = true))]
    pub account: Option<Name>,
    /// The command that resumes the agent's session.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-internal" = true))]
    pub resume: Option<String>,
    /// Part of the address of a tab in `mine`, which is handed to the lease.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claim: Option<String>,
    /// The ports that `localhost` in the lease's tabs reaches on the far side of its link.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-internal" = true))]
    pub expose: Vec<u16>,
}

impl LeaseRequest {
    /// A request with no options.
    pub fn new(kind: LeaseKind, session: Name) -> Self {
        let required = serde_json::json!({"kind": kind, "session": session});
        serde_json::from_value(required).expect("every other field is optional")
    }
}

/// An agent that another has started within its session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Subagent {
    /// Its id, as its host gives it.
    pub id: Name,
    /// The session of the main agent. In Codex a subagent has a session of its own as well.
    pub parent: Name,
}

/// What a launcher asked of the stand-in. It decides which browser the lease is in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LaunchRequest {
    pub flags: Vec<String>,
    /// The addresses of the first tabs.
    pub urls: Vec<String>,
    pub profile_files: BTreeMap<String, String>,
    /// The processes above the stand-in, nearest first. One may be a `tabmux run`.
    #[schemars(with = "Vec<schemas::Process>")]
    pub below: Vec<Process>,
    /// The standing lease that a `tabmux run` above it has used, if it took none of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub within_lease: Option<i64>,
    /// The browser that the launcher would have started, if that is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub executable: Option<PathBuf>,
    /// The launcher's profile folder, for a Chrome of its own to use as it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub profile: Option<PathBuf>,
    /// What the launcher gave as `--remote-allow-origins`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allowed_origins: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LeaseKind {
    /// There is one for each session, browser and label.
    #[default]
    Up,
    /// It is new each time, and lasts exactly as long as its owner.
    Run,
    /// The stand-in takes it, and it lasts until the launcher closes the browser or exits.
    Launch,
    /// It is made for one connection, and ends with that.
    Connection,
    /// `/cdp?session=` takes it. There is one for each browser and `agent`, until it has been unused for a while.
    Named,
    /// `tabmux mcp` takes one for each of its callers. It lasts as long as that caller's server.
    Mcp,
}

impl LeaseKind {
    /// Whether the lease belongs to a command, whose launches get the lease's options.
    pub fn encloses_launches(self) -> bool {
        matches!(self, Self::Run | Self::Mcp)
    }
}

/// The options that a lease has. They are stored with it, and are part of every reply that shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LeaseSettings {
    #[serde(default)]
    pub kind: LeaseKind,
    pub session: Name,
    pub label: Option<Name>,
    /// The subagent that took it, if one did.
    #[serde(default)]
    pub subagent: Option<Subagent>,
    pub purpose: Option<String>,
    pub origin: Option<String>,
    /// The program in which the agent runs.
    #[serde(default)]
    pub host: Option<String>,
    /// The folder in which the agent works, on its own machine.
    #[serde(default)]
    pub folder: Option<String>,
    /// Whether its history has requests and pictures.
    #[serde(default)]
    pub record: bool,
    #[schemars(with = "schemas::Jar")]
    pub jar: Jar,
    /// The fence. An empty list is none.
    #[serde(default)]
    #[schemars(with = "Vec<schemas::Endpoint>")]
    pub only: Vec<Endpoint>,
    /// Its proxy, without the user and the password.
    #[serde(default)]
    pub proxy: Option<String>,
    /// The ports of `localhost` that lead to the far side of the lease's link.
    #[serde(default)]
    pub expose: Vec<u16>,
    /// Whether every port of `localhost` does.
    #[serde(default)]
    pub expose_all: bool,
    /// Whether it has a Chrome to itself.
    #[serde(default)]
    pub own: bool,
}

impl LeaseSettings {
    /// What `up` tells a person of these options, a sentence each.
    pub fn explain(&self) -> Vec<String> {
        let Self {
            // The caller has just given these, or `up` names them in its first line.
            kind: _,
            session: _,
            label: _,
            subagent: _,
            purpose: _,
            origin: _,
            host: _,
            folder: _,
            jar: _,
            only,
            proxy,
            expose,
            expose_all,
            own,
            record,
        } = self;
        let mut sentences = Vec::new();
        if *own {
            sentences.push("It has this Chrome to itself.".to_owned());
        }
        if *record {
            sentences.push(
                "Its requests and pictures of its pages are recorded for `tabmux history`."
                    .to_owned(),
            );
        }
        if !only.is_empty() {
            sentences.push(format!(
                "Its tabs reach only {}, and subdomains.",
                Endpoint::join(only, ",")
            ));
        }
        match proxy.as_deref() {
            None => {}
            Some("direct") => sentences.push("Its tabs use no proxy.".to_owned()),
            Some(proxy) => sentences.push(format!("Its tabs go through the proxy {proxy}.")),
        }
        for port in expose {
            sentences.push(format!("In its tabs, localhost:{port} is this side's."));
        }
        if *expose_all {
            sentences.push("In its tabs, localhost is this side's.".to_owned());
        }
        sentences
    }
}

/// A lease, as it is told to its holder.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LeaseGrant {
    pub id: i64,
    #[serde(flatten)]
    pub settings: LeaseSettings,
    pub browser: Name,
    /// Whether this request started Chrome.
    pub launched: bool,
    /// Whether this request made the lease.
    pub created: bool,
    pub headless: bool,
    /// The URL for CDP clients. It holds the lease's secret.
    pub cdp_ws: String,
    /// The URL below which Chrome's `/json` routes are served for this lease.
    pub cdp_http: String,
    pub port: Option<u16>,
    pub owner_pid: Option<u32>,
    /// This is null if idleness never ends the lease.
    pub idle_minutes: Option<Minutes>,
    pub logins: Vec<LoginReport>,
    pub account: Option<Name>,
    /// The id by which Claude's extension in an account's browser is known.
    pub device_id: Option<String>,
    /// What was left out of the request, and what went amiss at Chrome's start without stopping it.
    pub notices: Vec<String>,
}

impl LeaseGrant {
    /// For a client. The reply has the secret only as the end of its URLs.
    pub fn secret(&self) -> &str {
        self.cdp_ws.rsplit('/').next().unwrap_or_default()
    }
}

/// A lease, as it is listed.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Lease")]
pub struct LeaseView {
    pub id: i64,
    /// Who holds it: `local`, `admin`, `no-auth`, `token:NAME` or `link:NAME`.
    pub principal: String,
    #[serde(flatten)]
    pub settings: LeaseSettings,
    /// What it is asking the person for.
    pub ask: Option<AskView>,
    /// Whether the person has control of it.
    pub controlled: bool,
    /// Whether it has an option that a Chrome outside tabmux would lack, such as a fence or a login.
    #[serde(default)]
    pub confined: bool,
    pub owner_pid: Option<u32>,
    /// This is null if it has no owner.
    pub owner_alive: Option<bool>,
    /// The sites whose logins have been copied into its jar, by it or by a lease that shares the jar.
    #[schemars(with = "Vec<schemas::Site>")]
    pub sites: Vec<Site>,
    /// The hosts that its pages have tried, and that its fence keeps them from.
    #[serde(default)]
    pub blocked: Vec<String>,
    pub tabs: usize,
    pub connections: usize,
    pub port: Option<u16>,
    #[schemars(with = "schemas::Timestamp")]
    pub created: Timestamp,
    pub idle_seconds: u64,
    #[schemars(with = "Option<schemas::Timestamp>")]
    pub held_until: Option<Timestamp>,
    /// For a launch, the id of the lease of the `tabmux run` or `tabmux mcp` that it is below. The two are one agent.
    #[serde(default)]
    pub part_of: Option<i64>,
    /// Its tabs, oldest first.
    #[serde(default)]
    pub pages: Vec<PageView>,
    /// What its pages' scripts and documents hold, which is less than their processes take.
    #[serde(default)]
    pub memory_mb: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Page")]
pub struct PageView {
    /// Its target's id.
    pub id: String,
    /// It has no user, password, query or fragment.
    pub url: String,
    pub title: String,
    /// Whether this is where the agent last acted.
    pub present: bool,
    pub trouble: Option<Trouble>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Trouble {
    Crashed,
    /// An alert, a confirmation or a prompt waits for an answer.
    Dialog,
    /// A script has kept the page busy for seconds.
    Unresponsive,
}
