//! Chrome's debugging pipe, as two inherited handles. Chrome exits when they close, so it cannot be adopted.

use std::{
    fs::File,
    io,
    os::windows::{io::AsRawHandle, process::CommandExt},
    path::Path,
    process::{Child, Command},
    sync::{Mutex, PoisonError},
    task::{Context, Waker},
};

use tokio::net::windows::named_pipe::NamedPipeServer;
use windows_sys::Win32::{
    Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation},
    System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW},
};

use super::{
    check,
    named_pipe::{create_pipe, random_pipe_name},
};

pub type PipeReader = NamedPipeServer;
pub type PipeWriter = NamedPipeServer;

/// A child inherits every inheritable handle, so two spawns at once would get each other's.
static SPAWNING: Mutex<()> = Mutex::new(());

/// Blocks.
pub fn spawn_with_debug_pipe(
    mut command: Command,
    _dir: &Path,
    _outlives_us: bool,
) -> io::Result<(Child, PipeReader, PipeWriter)> {
    let _spawning = SPAWNING.lock().unwrap_or_else(PoisonError::into_inner);
    let (writer, chrome_reads) = inheritable_pipe()?;
    let (reader, chrome_writes) = inheritable_pipe()?;
    let read_handle = chrome_reads.as_raw_handle().addr();
    let write_handle = chrome_writes.as_raw_handle().addr();
    command.arg("--remote-debugging-pipe");
    command.arg(format!(
        "--remote-debugging-io-pipes={read_handle},{write_handle}"
    ));
    // The headless shell is a console program, and would get a console window. Chrome's own windows are not affected.
    command.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW);
    let child = command.spawn()?;
    Ok((child, reader, writer))
}

/// Gives our end and the child's. The pipe is a named one, because an anonymous one cannot be read without blocking.
fn inheritable_pipe() -> io::Result<(NamedPipeServer, File)> {
    let name = random_pipe_name()?;
    let ours = create_pipe(&name, true)?;
    let theirs = File::options().read(true).write(true).open(&name)?;
    // SAFETY: the handle is open for as long as `theirs` lives.
    let succeeded = unsafe {
        SetHandleInformation(
            theirs.as_raw_handle(),
            HANDLE_FLAG_INHERIT,
            HANDLE_FLAG_INHERIT,
        )
    };
    check(succeeded)?;
    start_reading(&ours);
    Ok((ours, theirs))
}

/// tokio reads from a pipe only after `connect`. The client is there already, so one poll completes that.
fn start_reading(pipe: &NamedPipeServer) {
    let connecting = std::pin::pin!(pipe.connect());
    // If it fails, so does the first read or write.
    _ = connecting.poll(&mut Context::from_waker(Waker::noop()));
}

pub fn reopen_debug_pipe(_dir: &Path) -> io::Result<(PipeReader, PipeWriter)> {
    Err(io::Error::new(
        io::ErrorKind::Unsupported,
        "on Windows, Chrome exits with the daemon that started it",
    ))
}
