//! Every line that the multiplexer logs.
//!
//! A line never holds a parameter, a result, an address or the text of an error, since any of those may be a secret.
//! That is why the functions here take none. A method's name is at most 160 bytes, and is logged as a string field,
//! which subscribers escape.

use std::time::Duration;

use tracing::{debug, trace, warn};

use crate::ids::{ConnectionId, LeaseId};

/// Calls of our own that leave the browser misbehaving if they fail. Most others fail whenever a tab closes.
const ESSENTIAL_CALLS: [&str; 7] = [
    "Browser.resetPermissions",
    "Browser.setDownloadBehavior",
    "Storage.setCookies",
    "Target.attachToBrowserTarget",
    "Target.createBrowserContext",
    "Target.getBrowserContexts",
    "Target.setDiscoverTargets",
];

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    ClientToMux,
    MuxToClient,
    MuxToChrome,
    ChromeToMux,
    /// With the extension, Chrome's part is played by the bridge, and these two are what crosses the wire.
    BridgeToExtension,
    ExtensionToBridge,
}

/// The client that a message is from or for.
#[derive(Clone, Copy)]
pub(crate) struct Client {
    pub lease: LeaseId,
    pub connection: ConnectionId,
}

impl Direction {
    fn name(self) -> &'static str {
        match self {
            Self::ClientToMux => "client>mux",
            Self::MuxToClient => "mux>client",
            Self::MuxToChrome => "mux>chrome",
            Self::ChromeToMux => "chrome>mux",
            Self::BridgeToExtension => "bridge>extension",
            Self::ExtensionToBridge => "extension>bridge",
        }
    }
}

pub(crate) fn call(direction: Direction, client: Option<Client>, id: i32, method: &str) {
    trace!(
        direction = direction.name(),
        method,
        id,
        lease = client.map(|client| client.lease.0),
        connection = client.map(|client| client.connection.0),
        "call"
    );
}

pub(crate) fn reply(
    direction: Direction,
    client: Option<Client>,
    id: i32,
    method: &str,
    took: Duration,
    failed: bool,
) {
    trace!(
        direction = direction.name(),
        method,
        id,
        ?took,
        failed,
        lease = client.map(|client| client.lease.0),
        connection = client.map(|client| client.connection.0),
        "reply"
    );
}

pub(crate) fn event(direction: Direction, client: Option<Client>, method: &str) {
    trace!(
        direction = direction.name(),
        method,
        lease = client.map(|client| client.lease.0),
        connection = client.map(|client| client.connection.0),
        "event"
    );
}

/// Whether the lines for single messages are wanted, for a caller that must look something up for one.
pub(crate) fn shows_messages() -> bool {
    tracing::enabled!(tracing::Level::TRACE)
}

pub(crate) fn unexpected_reply(id: i32) {
    trace!(
        direction = Direction::ChromeToMux.name(),
        id, "reply that nothing waits for"
    );
}

pub(crate) fn bad_request(client: Client, code: i32) {
    debug!(
        lease = client.lease.0,
        connection = client.connection.0,
        code,
        "a client's message is no command"
    );
}

/// One such message is usual after a restart, which may begin to read in the middle of one.
pub(crate) fn unreadable_message(bytes: usize) {
    warn!(bytes, "a message from Chrome could not be read");
}

pub(crate) fn own_call_failed(method: &'static str, code: i32) {
    if ESSENTIAL_CALLS.contains(&method) {
        warn!(method, code, "a call of the multiplexer's own failed");
    } else {
        debug!(method, code, "a call of the multiplexer's own failed");
    }
}

/// For a limit that is met with no call to refuse.
pub(crate) fn over_limit(lease: LeaseId, what: &'static str) {
    debug!(lease = lease.0, what, "a lease is over a limit");
}
