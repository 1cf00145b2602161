//! Claude accounts and their templates, the sources of logins, and badges. None of it needs the daemon.
//!
//! Internal to tabmux: any item may change in any release.

#![allow(
    clippy::disallowed_methods,
    reason = "the daemon calls these in the background"
)]
#![doc(hidden)]

pub mod acceptance;
pub mod agents_app;
pub mod badge;
pub mod keyring;
pub mod login_data;
mod one_shot_chrome;
pub mod reader;
pub mod reports;
pub mod saved;
pub mod scratch;
pub mod sources;
pub mod storage;
pub mod templates;
