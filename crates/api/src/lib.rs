//! The daemon's API, as its callers see it: the types on the wire, the events, and the client.
//!
//! Internal to tabmux: any item may change in any release.

#![allow(
    clippy::disallowed_methods,
    reason = "commands run the client, and the daemon writes events in the background"
)]
#![doc(hidden)]

pub mod client;
pub mod events;
pub mod extension;
pub mod fields;
pub mod headers;
mod older_daemons;
pub mod openapi;
pub mod operations;
pub mod remote;
pub mod schemas;
pub mod types;
