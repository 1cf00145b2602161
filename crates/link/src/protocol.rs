//! What the two sides of a link say to each other.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use tabmux_api::types::{Grant, MirrorView};
use tabmux_base::{
    VERSION,
    name::Name,
    problem::{Problem, Result},
};
use tabmux_os::Process;

pub const PROTOCOL: u32 = 1;
/// This starts the first line on stdio, and names the header of the upgrade. Neither changes with the protocol.
pub const MARK: &str = "tabmux-link";
/// A side that has heard nothing for this long hangs up.
pub const SILENCE: Duration = Duration::from_secs(15);

/// What the far side says first.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hello {
    pub protocol: u32,
    pub version: String,
    /// A random name that this far side gives each time.
    pub id: String,
    pub host: String,
    pub user: String,
    /// The port on which the far side serves the leases' URLs.
    pub port: u16,
}

impl Hello {
    pub fn check(&self) -> Result<()> {
        if self.protocol == PROTOCOL {
            return Ok(());
        }
        let error = format!(
            "the far side's tabmux {:?} speaks link protocol {}, and the desktop's {VERSION} speaks {PROTOCOL}",
            self.version, self.protocol
        );
        Err(Problem::invalid(
            error,
            "Install the same version on both sides.",
        ))
    }
}

#[derive(Serialize, Deserialize)]
pub struct LinkRequest {
    pub hello: Hello,
    /// The name and the grant that `link exec` gives the link. A dialled link has those of its token.
    pub terms: Option<(Name, Grant)>,
}

/// The first frame of a stream that the far side opens.
#[derive(Clone, Serialize, Deserialize)]
pub enum ToDesktop {
    /// A connection to the far side's local socket.
    Api,
    /// A connection to the port that serves all leases' URLs.
    Gateway,
    /// A connection to the own port of the lease with this secret.
    Port { secret: String },
    /// A connection to the mirror of this socket.
    Socket { path: PathBuf },
}

/// The first frame of a stream that the desktop opens. The answer is a `Result` with a reason.
#[derive(Serialize, Deserialize)]
pub enum ToFar {
    /// The desktop sends a [`Poll`] and the far side a [`Report`], by turns. These are also the keep-alives.
    Control,
    /// Connect to this port of the far side's loopback.
    Dial { port: u16 },
    /// Listen on a lease's own port for as long as the stream is open.
    Listen { port: u16, secret: String },
    /// Stop the helper processes of the lease whose folder has this name.
    StopHelpers { folder: Name },
    /// Send this file or folder to the desktop.
    Upload { path: PathBuf },
    /// Take a file of `size` bytes.
    Download {
        #[serde(flatten)]
        place: DownloadPlace,
        size: u64,
    },
}

/// Where a client wants a download.
#[derive(Clone, Serialize, Deserialize)]
pub struct DownloadPlace {
    /// With none, it goes to the Downloads folder.
    pub folder: Option<PathBuf>,
    /// What a relative `folder` is below.
    pub working_dir: Option<PathBuf>,
    pub name: String,
}

#[derive(Serialize, Deserialize)]
pub struct Poll {
    /// The processes that own this link's leases.
    pub owners: Vec<Process>,
    /// The sockets to mirror.
    pub sockets: Vec<PathBuf>,
    /// The folder for the mirrors. An empty one keeps each socket's own folder.
    pub prefix: String,
    /// How long the desktop keeps the leases after a break.
    pub grace_seconds: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    /// The owners that have exited.
    pub dead: Vec<Process>,
    pub mirrors: Vec<MirrorView>,
}
