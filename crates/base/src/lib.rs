//! What every part of tabmux shares: names, errors, the home and the config. It knows nothing of leases.
//!
//! Internal to tabmux: any item may change in any release.

#![allow(
    clippy::disallowed_methods,
    reason = "the daemon calls these in the background"
)]
#![doc(hidden)]

pub mod admin_token;
#[warn(clippy::disallowed_methods)]
pub mod cdp;
pub mod chrome_choice;
pub mod config;
pub mod delivery;
pub mod dialog;
pub mod files;
#[warn(clippy::disallowed_methods)]
pub mod frames;
pub mod helper_processes;
pub mod home;
pub mod host_sandbox;
pub mod link_memory;
pub mod name;
#[warn(clippy::disallowed_methods)]
pub mod net;
pub mod picking;
pub mod preferences;
pub mod problem;
pub mod program;
pub mod proxy;
pub mod random;
pub mod refusal;
pub mod sign_in;
pub mod spelling;
pub mod state;
pub mod sync;
pub mod terminal;
pub mod tls;
pub mod units;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
