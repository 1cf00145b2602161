//! The daemon. `docs/architecture.md` is its map.
//!
//! Its parts are in four layers, and imports only run downwards:
//!
//! 1. `lifecycle` builds everything, and `http` turns requests into calls of the service.
//! 2. `service` is the one module that knows several owners.
//! 3. The owners each keep one kind of state to themselves: `leases`, `browsers`, `mine`, `admission`, `credentials`,
//!    `links` and `store`. None imports another.
//! 4. The other modules are rules and tools that own nothing of the daemon's.
//!
//! All tasks share the one thread that carries CDP, so nothing here may wait for a disk, a lock file or a process.
//! `clippy.toml` forbids such calls, and `blocking!` moves one to another thread.
//!
//! Internal to tabmux: any item may change in any release.

#![doc(hidden)]

mod addresses;
mod admission;
mod browsers;
mod config_source;
mod credentials;
mod downloads;
mod driver;
mod events;
pub mod fence;
mod history;
mod http;
mod jars;
mod leases;
mod lifecycle;
mod links;
pub mod logging;
mod mine;
mod notifier;
mod principal;
mod queue;
mod service;
mod spec;
mod stops;
mod store;
mod writes;

pub use self::{
    lifecycle::{Serving, serve},
    service::Mode,
};
