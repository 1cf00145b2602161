//! The daemon's API, as its callers see it: the types on the wire, the events, and the client.
//!
//! Internal to tabmux: any item may change in any release.

#![doc(hidden)]

pub mod client;
pub mod events;
pub mod extension;
pub mod remote;
pub mod types;

/// Carries the version of a command that would start a daemon.
pub const VERSION_HEADER: &str = "tabmux-version";
/// Carries the secret of the lease that a pipe is for.
pub const LEASE_HEADER: &str = "tabmux-lease";
