//! The event log: one JSON object a line, only ever appended to. It holds no secret, cookie, address or page content.
//!
//! Programs read the names of events and of their fields. Add to them; never rename or remove one.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::Serialize;
use tabmux_base::name::Name;
use tabmux_logins::{Endpoint, Site, Skip};
use tabmux_mux::{Jar, Way};

use crate::types::{BrowserKind, EndReason, LeaseKind, Outcome};

/// Past this size a log moves to its one older file.
pub const ROTATE_AT: u64 = 8 << 20;

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub time: Timestamp,
    #[serde(flatten)]
    pub event: Event,
    /// The lease that the event concerns.
    #[serde(flatten)]
    pub lease: Option<LeaseIdentity>,
}

impl Row {
    pub fn now(event: Event, lease: Option<LeaseIdentity>) -> Self {
        Self {
            time: Timestamp::now(),
            event,
            lease,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct LeaseIdentity {
    pub session: Name,
    pub label: Option<Name>,
    pub browser: Name,
    /// This is left out for the daemon's own user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    DaemonStart {
        pid: u32,
        version: &'static str,
    },
    DaemonStop {
        reason: ExitReason,
        keep_browsers: bool,
    },
    /// Folders that a dead daemon had left were removed.
    Gc {
        leftovers: usize,
    },
    /// A damaged row of the state file was taken from the file's copy.
    RowRestored {
        table: &'static str,
        key: String,
    },
    /// A damaged row of the state file had no sound copy, and was moved out of the file.
    RowSetAside {
        table: &'static str,
        key: String,
    },

    BrowserStart {
        browser: Name,
        kind: BrowserKind,
        pid: Option<u32>,
        chrome: String,
    },
    BrowserFail {
        browser: Name,
        reason: String,
    },
    BrowserAdopt {
        browser: Name,
        pid: Option<u32>,
    },
    BrowserStop {
        browser: Name,
        reason: StopReason,
        /// How Chrome's process ended, if that is known.
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<String>,
    },
    /// A browser's multiplexer failed, and a new one took charge of the same Chrome.
    BrowserRecover {
        browser: Name,
    },
    ProfileDelete {
        browser: Name,
    },
    /// A kept browser was handed to the person for signing in.
    SignIn {
        browser: Name,
    },
    MineConnect {
        browser: String,
        way: Way,
    },
    MineDenied {
        way: Way,
    },

    /// A request for a lease failed, or a launch or a call was refused.
    Refusal {
        session: Name,
        browser: Option<Name>,
        reason: String,
    },
    LeaseStart {
        kind: LeaseKind,
        jar: Jar,
        only: Option<Vec<Endpoint>>,
        purpose: Option<String>,
        origin: Option<String>,
    },
    /// The lease has been moved to a Chrome of its own, since its client needs one.
    LeaseMove {
        from: Name,
    },
    /// A command under `tabmux run` has started a browser that tabmux could not lead to the lease.
    Unmanaged {
        session: Name,
        program: String,
        pid: u32,
        /// Whether the run has a fence or logins, which that browser lacks.
        confined: bool,
    },
    LeaseEnd {
        reason: EndReason,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        by_person: bool,
    },
    /// The person has kept a session from taking leases.
    SessionBlock {
        session: Name,
    },
    SessionUnblock {
        session: Name,
    },
    /// The daemon dropped one of a lease's connections.
    Disconnect {
        reason: String,
    },
    /// A call waits in a browser with a window, perhaps for a prompt of Chrome's that nobody sees.
    Stall {
        reason: &'static str,
    },
    /// A lease's fence refused a host.
    Blocked {
        host: String,
        port: u16,
    },
    /// A lease's fence was widened by these hosts.
    Allow {
        hosts: Vec<Endpoint>,
    },
    Login {
        site: Site,
        #[serde(skip_serializing_if = "Option::is_none")]
        port: Option<u16>,
        source: String,
        copied: usize,
        local_storage: usize,
        indexed_db: usize,
        skipped: BTreeMap<Skip, usize>,
    },
    /// A lease lacks some or all of a login that it was told it has.
    LoginFail {
        reason: String,
    },
    LoginSave {
        name: Name,
        sites: Vec<Endpoint>,
    },
    LoginForget {
        name: Name,
    },
    /// The proxy that a lease's traffic goes through has failed.
    ProxyFail {
        reason: String,
    },
    /// A lease's own port could not be opened again.
    PortLost {
        reason: String,
    },
    DownloadFail {
        reason: String,
    },
    Ask,
    AskEnd {
        outcome: Outcome,
    },

    TokenCreate {
        name: Name,
    },
    TokenRevoke {
        name: Name,
    },
    LinkUp {
        link: String,
    },
    LinkDown {
        link: String,
    },

    BaseBuild {
        extensions: BTreeSet<String>,
    },
    Pair {
        account: Name,
        device_id: String,
    },
    IdentitySeed {
        account: Name,
        expires: Option<Timestamp>,
    },
    IdentityLogin {
        account: Name,
        expires: Option<Timestamp>,
    },
    IdentityRefresh {
        account: Name,
        expires_before: Option<Timestamp>,
        expires: Option<Timestamp>,
    },
    /// A refresh found the identity signed out.
    IdentityStale {
        account: Name,
        expires_before: Option<Timestamp>,
        expires: Option<Timestamp>,
    },
}

/// Why a browser's Chrome was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum StopReason {
    /// It had exited by itself, or stopped answering.
    Exited,
    /// Somebody ended its last lease.
    LastLease,
    /// It had lingered for long enough with no lease.
    Unused,
    Down,
    Gc,
    /// It was lingering, and another browser or lease needed its place.
    Room,
    /// It was lingering, and a new lease needs it started in another way.
    Replaced,
    SignIn,
    Terminated,
    Stop,
}

/// Why the daemon exited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ExitReason {
    Stop,
    Signal,
    Idle,
    /// It left its browsers to a newer version.
    Upgrade,
}

/// Where a log goes when it is rotated.
pub fn older(file: &Path) -> PathBuf {
    file.with_added_extension("1")
}

/// Adds a row to the log. A failure is logged and no more, since a full disk must not end anybody's lease. Blocks.
pub fn append(file: &Path, row: &Row) {
    if let Err(error) = try_append(file, row) {
        tracing::error!("cannot append an event to {}: {error}", file.display());
    }
}

fn try_append(path: &Path, row: &Row) -> io::Result<()> {
    if path.metadata().is_ok_and(|file| file.len() > ROTATE_AT) {
        fs::rename(path, older(path))?;
    }
    let mut file = tabmux_os::private_file()
        .read(true)
        .append(true)
        .create(true)
        .open(path)?;
    let mut text = String::new();
    if ends_within_a_line(&mut file)? {
        text.push('\n');
    }
    text += &serde_json::to_string(row)?;
    text.push('\n');
    // One write to a file that is open for appending never interleaves with another program's rows.
    file.write_all(text.as_bytes())
}

fn ends_within_a_line(file: &mut File) -> io::Result<bool> {
    if file.metadata()?.len() == 0 {
        return Ok(false);
    }
    let mut last = [0];
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    Ok(last != *b"\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_row_is_one_flat_object() {
        let lease = LeaseIdentity {
            session: "s1".parse().unwrap(),
            label: None,
            browser: "default".parse().unwrap(),
            principal: None,
        };
        let row = Row {
            time: Timestamp::UNIX_EPOCH,
            event: Event::LeaseEnd {
                reason: EndReason::OwnerGone,
                by_person: false,
            },
            lease: Some(lease),
        };
        let expected = json!({
            "time": "1970-01-01T00:00:00Z",
            "event": "lease-end",
            "reason": "owner-gone",
            "session": "s1",
            "label": null,
            "browser": "default",
        });
        assert_eq!(json!(row), expected);
    }
}
