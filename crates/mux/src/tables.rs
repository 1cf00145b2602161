//! The tables that every feature reads. Each keeps its own indexes right, and none knows the multiplexer.

pub(crate) mod contexts;
pub(crate) mod helpers;
pub(crate) mod jobs;
pub(crate) mod pending;
pub(crate) mod sessions;
pub(crate) mod targets;
pub(crate) mod timers;
