//! Linux and macOS.

pub(crate) mod debug_pipe;
pub(crate) mod files;
pub(crate) mod local_socket;
pub(crate) mod mirror;
pub(crate) mod pipe_passing;
pub(crate) mod process_group;
pub(crate) mod spawning;
pub(crate) mod stand_in;
pub(crate) mod terminal;
pub(crate) mod watched_reader;
