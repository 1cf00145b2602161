//! Windows. Each public function is described at the one of the same name in `unix`. Here only the differences are.

pub(crate) mod debug_pipe;
pub(crate) mod files;
pub(crate) mod local_socket;
pub(crate) mod mirror;
mod named_pipe;
pub(crate) mod pipe_passing;
pub(crate) mod process_group;
pub(crate) mod spawning;
pub(crate) mod stand_in;
pub(crate) mod terminal;
pub(crate) mod watched_reader;

use std::io;

/// Turns the `BOOL` of a Windows call into a result. Call it before any other call can change the last error.
pub(crate) fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}
