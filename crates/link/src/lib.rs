//! A link: one connection between the desktop and a far side, which carries many streams.
//!
//! The far side is thin. It stands in for the daemon's socket and port, and passes their bytes on unread. All that is
//! decided, is decided by the daemon on the desktop.
//!
//! Internal to tabmux: any item may change in any release.

#![doc(hidden)]

mod claude_host;
pub mod far;
pub mod files;
mod mirrors;
pub mod protocol;
mod relay;
pub mod sockets;
pub mod streams;
