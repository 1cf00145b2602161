//! The daemon, which owns the leases and the browsers.
//!
//! Internal to tabmux: any item may change in any release.

#![doc(hidden)]

mod api;
pub mod daemon;
mod fence;
mod gateway;
