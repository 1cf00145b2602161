//! A link: one connection between the desktop and a far side, which carries many streams.
//!
//! The far side is thin. It stands in for the daemon's socket and port, and passes their bytes on unread. All that is
//! decided, is decided on the desktop, in the daemon.
//!
//! Internal to tabmux: any item may change in any release.

#![doc(hidden)]

pub mod far;
pub mod files;
mod mirrors;
pub mod sockets;
pub mod streams;

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use tabmux_api::types::{Grant, MirrorView};
use tabmux_base::{
    name::Name,
    problem::{Problem, Result},
};
use tabmux_os::Process;

pub const PROTOCOL: u32 = 1;
/// Starts the first line on stdio, and names the header of the upgrade. Neither changes with the protocol.
pub const MARK: &str = "tabmux-link";
/// A side that has heard nothing for this long hangs up.
pub const SILENCE: Duration = Duration::from_secs(15);

/// What the far side says first.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hello {
    pub protocol: u32,
    pub version: String,
    /// Random, and the same each time.
    pub id: String,
    pub host: String,
    pub user: String,
    /// Where it serves the leases' URLs.
    pub port: u16,
}

impl Hello {
    pub fn check(&self) -> Result<()> {
        let (
            Self {
                protocol, version, ..
            },
            ours,
        ) = (self, tabmux_base::VERSION);
        let error = format!(
            "the far side's tabmux {version:?} speaks link protocol {protocol}, and the desktop's {ours} speaks {PROTOCOL}"
        );
        (*protocol == PROTOCOL)
            .then_some(())
            .ok_or_else(|| Problem::invalid(error, "Install the same version on both sides."))
    }
}

#[derive(Serialize, Deserialize)]
pub struct LinkRequest {
    pub hello: Hello,
    /// From `link exec`. A dialled link has its token's.
    pub terms: Option<(Name, Grant)>,
}

/// The first frame of a stream that the far side opens.
#[derive(Clone, Serialize, Deserialize)]
pub enum ToDesktop {
    Api,
    Gateway,
    /// From a lease's own port.
    Port {
        secret: String,
    },
    Socket {
        path: PathBuf,
    },
}

/// The first frame of a stream that the desktop opens. The answer is a `Result` with a reason.
#[derive(Serialize, Deserialize)]
pub enum ToFar {
    /// [`News`] and [`Report`] by turns, which are also the keep-alives.
    Control,
    Dial {
        port: u16,
    },
    /// For as long as the stream is open.
    Listen {
        port: u16,
        secret: String,
    },
    Upload {
        path: PathBuf,
    },
    Download {
        folder: Option<PathBuf>,
        name: String,
        size: u64,
    },
}

#[derive(Serialize, Deserialize)]
pub struct News {
    pub owners: Vec<Process>,
    pub sockets: Vec<PathBuf>,
    pub prefix: String,
    pub grace_seconds: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub dead: Vec<Process>,
    pub mirrors: Vec<MirrorView>,
}
