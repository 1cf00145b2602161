//! `tabmux mcp`: one MCP server for an agent host, with a lease and a stock server behind it for each of the host's
//! agents. It is a client of the daemon's API, and drives no page.
//!
//! ```text
//! stdio ──▶ connection ──▶ callers: who is this?
//!               ├─▶ host ──▶ browsers ──▶ stock_server ── CDP ──▶ daemon
//!               └─▶ own_tools    └── a lease, by the API ──────────┘
//! ```
//!
//! Internal to tabmux: any item may change in any release.

#![allow(clippy::disallowed_methods, reason = "no daemon runs this")]
#![doc(hidden)]

mod browsers;
pub mod callers;
mod connection;
mod host;
mod own_tools;
mod rpc;
pub mod server_flags;
mod stock_server;
mod tool_descriptions;
mod tool_list;

use std::{process::Command, time::Duration};

use tabmux_api::types::{LeaseGrant, LeaseRequest};
use tabmux_base::{home::Home, name::Name, problem::Result};

pub use self::{connection::serve, stock_server::cure_for_missing};

pub struct Settings {
    pub home: Home,
    /// What each caller's lease is asked for with. Its holder, owner and secret are filled in for each.
    pub request: LeaseRequest,
    /// Whether the person named the session, which then holds for every caller.
    pub names_session: bool,
    /// A caller that has made no call for this long loses its browser.
    pub idle_limit: Option<Duration>,
    /// The stock server's program and arguments.
    pub server: Vec<String>,
    /// Whether that server is known to leave its URL alone until its first tool call. Only such a one is started
    /// before there is a lease.
    pub connects_lazily: bool,
    pub system: Box<dyn System>,
}

/// What the server needs from the program that it is part of.
pub trait System: Send + Sync {
    /// The session of a caller that does not say. A host may start the server before its session has an id.
    fn session(&self) -> Result<Name>;

    /// The stock server's command. `owner` is the pid of the process that owns the lease.
    fn server_command(&self, endpoint: &Endpoint, owner: u32) -> Result<Command>;

    /// A command that calls [`tabmux_os::watch_over_group`].
    fn watchdog_command(&self) -> Command;
}

/// The ways in which a client reaches a lease.
#[derive(Clone, PartialEq, Eq)]
pub struct Endpoint {
    pub cdp_ws: String,
    pub cdp_http: String,
    pub port: Option<u16>,
}

impl Endpoint {
    pub fn of(grant: &LeaseGrant) -> Self {
        Self {
            cdp_ws: grant.cdp_ws.clone(),
            cdp_http: grant.cdp_http.clone(),
            port: grant.port,
        }
    }
}
