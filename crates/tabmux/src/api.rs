//! The daemon's HTTP API, on the user-only local socket. The command line is one of its clients.

pub mod client;
pub mod routes;
pub mod types;
