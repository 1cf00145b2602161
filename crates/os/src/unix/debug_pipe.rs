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

// Chrome expects its debugging pipe on these descriptors.
const CHROME_READS_FD: i32 = 3;
const CHROME_WRITES_FD: i32 = 4;

/// Starts Chrome as the leader of a new session, with the FIFOs in `dir`. Blocks.
pub fn spawn_with_debug_pipe(
    mut command: Command,
    dir: &Path,
    outlives_us: bool,
) -> io::Result<(Child, PipeReader, PipeWriter)> {
    let mut chrome_reads = create_fifo(&dir.join(TO_CHROME))?;
    if !outlives_us {
        // With the reading end alone, Chrome sees ours close. While both ends are open, opening one does not block.
        chrome_reads = File::open(dir.join(TO_CHROME))?;
    }
    let chrome_writes = create_fifo(&dir.join(FROM_CHROME))?;
    let (reader, writer) = reopen_debug_pipe(dir)?;

    let mappings = vec![
        FdMapping {
            parent_fd: chrome_reads.into(),
            child_fd: CHROME_READS_FD,
        },
        FdMapping {
            parent_fd: chrome_writes.into(),
            child_fd: CHROME_WRITES_FD,
        },
    ];
    command.fd_mappings(mappings).map_err(io::Error::other)?;
    command.arg("--remote-debugging-pipe");
    // SAFETY: setsid is async-signal-safe, and the closure allocates nothing.
    unsafe {
        command.pre_exec(|| {
            rustix::process::setsid()?;
            Ok(())
        });
    }
    let child = command.spawn()?;
    Ok((child, reader, writer))
}

/// Makes a private FIFO, and opens both of its ends.
fn create_fifo(path: &Path) -> io::Result<File> {
    let c_path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a valid C string that outlives the call.
    let status = unsafe { libc::mkfifo(c_path.as_ptr(), 0o600) };
    if status != 0 {
        return Err(io::Error::last_os_error());
    }
    File::options().read(true).write(true).open(path)
}

/// Opens the FIFOs in `dir`, and fails at once if no Chrome holds them. On macOS the reader misses large messages and
/// Chrome's exit, unless it is wrapped in a `WatchedReader`.
pub fn reopen_debug_pipe(dir: &Path) -> io::Result<(PipeReader, PipeWriter)> {
    let writer = pipe::OpenOptions::new().open_sender(dir.join(TO_CHROME))?;
    let reader = pipe::OpenOptions::new().open_receiver(dir.join(FROM_CHROME))?;
    // With a larger buffer, a large reply takes fewer turns. The system may refuse that, which costs only speed.
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(&reader, 1 << 20);
    Ok((reader, writer))
}
