//! Chrome's debugging pipe, as two FIFOs.
//!
//! Chrome exits when an ordinary pipe closes. Holding both ends of each FIFO, it never sees that happen, so it
//! outlives the daemon and the next one can open them again.

use std::{
    ffi::CString,
    fs::File,
    io,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::Path,
    process::{Child, Command},
};

use command_fds::{CommandFdExt, FdMapping};
use tokio::net::unix::pipe;

pub type PipeReader = pipe::Receiver;
pub type PipeWriter = pipe::Sender;

const TO_CHROME: &str = "to-chrome";
const FROM_CHROME: &str = "from-chrome";

/// Starts Chrome as the leader of a new session, with the FIFOs in `dir`.
pub fn spawn_with_debug_pipe(
    mut command: Command,
    dir: &Path,
    outlives_us: bool,
) -> io::Result<(Child, PipeReader, PipeWriter)> {
    let mut mappings = Vec::new();
    for (name, child_fd) in [(TO_CHROME, 3), (FROM_CHROME, 4)] {
        let path = dir.join(name);
        let c_path = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: the path is a valid C string that outlives the call.
        if unsafe { libc::mkfifo(c_path.as_ptr(), 0o600) } != 0 {
            return Err(io::Error::last_os_error());
        }
        let both_ends = File::options().read(true).write(true).open(&path)?;
        // While both ends are open, opening one does not block.
        let given = if outlives_us || child_fd == 4 {
            both_ends
        } else {
            File::open(&path)?
        };
        mappings.push(FdMapping {
            parent_fd: given.into(),
            child_fd,
        });
    }
    let (reader, writer) = reopen_debug_pipe(dir)?;
    command
        .arg("--remote-debugging-pipe")
        .fd_mappings(mappings)
        .map_err(io::Error::other)?;
    // SAFETY: setsid is async-signal-safe, and the closure allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    Ok((command.spawn()?, reader, writer))
}

/// Fails if no Chrome holds the FIFOs in `dir`. On macOS the reader misses large messages and Chrome's exit, unless
/// it is wrapped in a `WatchedReader`.
pub fn reopen_debug_pipe(dir: &Path) -> io::Result<(PipeReader, PipeWriter)> {
    let writer = pipe::OpenOptions::new().open_sender(dir.join(TO_CHROME))?;
    let reader = pipe::OpenOptions::new().open_receiver(dir.join(FROM_CHROME))?;
    // Fewer turns between Chrome and us on a large reply. The system may say no, which costs only speed.
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(&reader, 1 << 20);
    Ok((reader, writer))
}
