//! Ending leases, browsers and the daemon.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tabmux_base::{name::Name, units::Hours};

use super::{BrowserKind, is_default};

/// Ends the leases that match every field that is given.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct DownRequest {
    /// The id of one lease.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: Option<i64>,
    /// A session or a browser, whichever has this name. Failing that, a lease's id or the start of one session's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub session: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub browser: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<Name>,
    /// This must be set if nothing is named.
    #[serde(default, skip_serializing_if = "is_default")]
    pub all: bool,
    /// The id of the subagent that took the lease.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subagent: Option<Name>,
    /// Spares the leases that last as long as a command, and those of the session's subagents.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spare_running: bool,
    /// With `spare_running`, does not spare a lease for being a subagent's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub with_subagents: bool,
    /// Says that a person asks for this, which the leases' agents are then told.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_person: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct GcRequest {
    #[serde(default, skip_serializing_if = "is_default")]
    pub older_than_hours: Option<Hours>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct StopRequest {
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_browsers: bool,
}

/// What `down`, `gc` or `stop` did.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Cleanup {
    pub ended: Vec<EndedLease>,
    pub closed: Vec<ClosedBrowser>,
    /// How many leases matched, but last as long as a command or are a subagent's.
    pub spared: usize,
    /// How many folders were removed that a dead daemon had left.
    pub leftovers: usize,
    /// The account whose identity `gc` refreshed.
    pub refreshed: Option<Name>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct EndedLease {
    pub session: Name,
    pub label: Option<Name>,
    pub browser: Name,
    pub reason: EndReason,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ClosedBrowser {
    pub name: Name,
    pub kind: BrowserKind,
}

/// Why a lease ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EndReason {
    /// Somebody asked for its end.
    Down,
    /// Its owner process exited.
    OwnerGone,
    /// It was unused for longer than its limit.
    Idle,
    /// The connection or the launch that it was made for ended.
    Closed,
    /// The request that made it failed.
    Refused,
    /// Its token was revoked.
    Revoked,
    /// Its kept browser was closed by name.
    Terminated,
    /// The person clicked the extension's button.
    Person,
    /// The person blocked its session.
    Blocked,
    /// `gc` closed its browser for its age.
    Old,
    /// The daemon was stopped.
    Stop,
    /// Its link stayed down.
    LinkGone,
    /// Its link came back with another far side or another grant.
    LinkChanged,
    /// A new daemon could not open the port of its fence again.
    FenceLost,
    /// A newer daemon gave a reason that this program does not know.
    #[serde(other)]
    Unknown,
}

impl EndReason {
    /// Completes "the lease ended because".
    pub fn describe(self, by_person: bool) -> &'static str {
        match self {
            Self::Down if by_person => "a person stopped it",
            Self::Down => "its agent gave it up",
            Self::OwnerGone => "its agent or command exited",
            Self::Idle => "it was unused for too long",
            Self::Closed => "its client closed the browser or left",
            Self::Refused => "its request failed",
            Self::Revoked => "its token was revoked",
            Self::Terminated if by_person => "a person closed its browser",
            Self::Terminated => "its browser was closed",
            Self::Person => "a person stopped it with the extension's button",
            Self::Blocked => "a person blocked its session",
            Self::Old => "its browser was too old",
            Self::Stop => "tabmux was stopped",
            Self::LinkGone => "its link stayed down",
            Self::LinkChanged => "its link came back as another",
            Self::FenceLost => "its fence could not be raised again",
            Self::Unknown => "of something that a newer tabmux knows",
        }
    }
}
