//! Chrome's debugging pipe, as two inherited handles. Chrome exits when they close, so it cannot be adopted.

use std::{
    fs::File,
    io,
    os::windows::{io::AsRawHandle, process::CommandExt},
    path::Path,
    process::{Child, Command},
    sync::{Mutex, PoisonError},
};

use tokio::net::windows::named_pipe::NamedPipeServer;
use windows_sys::Win32::{
    Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation},
    System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW},
};

use super::local_socket::{create_pipe, random_pipe_name};

pub type PipeReader = NamedPipeServer;
pub type PipeWriter = NamedPipeServer;

/// A child inherits every inheritable handle, so two spawns at once would get each other's.
static SPAWNING: Mutex<()> = Mutex::new(());

pub fn spawn_with_debug_pipe(
    mut command: Command,
    _dir: &Path,
    _outlives_us: bool,
) -> io::Result<(Child, PipeReader, PipeWriter)> {
    let _alone = SPAWNING.lock().unwrap_or_else(PoisonError::into_inner);
    let (writer, chrome_reads) = pipe()?;
    let (reader, chrome_writes) = pipe()?;
    let (read, write) = (
        chrome_reads.as_raw_handle().addr(),
        chrome_writes.as_raw_handle().addr(),
    );
    command
        .arg("--remote-debugging-pipe")
        .arg(format!("--remote-debugging-io-pipes={read},{write}"));
    // The headless shell is a console program, and would get a console window. Chrome's own windows are not affected.
    Ok((
        command
            .creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW)
            .spawn()?,
        reader,
        writer,
    ))
}

/// Named, because an anonymous pipe cannot be read without blocking.
fn pipe() -> io::Result<(NamedPipeServer, File)> {
    let name = random_pipe_name()?;
    let ours = create_pipe(&name, true)?;
    let theirs = File::options().read(true).write(true).open(&name)?;
    // SAFETY: the handle is open for as long as `theirs` lives.
    if unsafe {
        SetHandleInformation(
            theirs.as_raw_handle(),
            HANDLE_FLAG_INHERIT,
            HANDLE_FLAG_INHERIT,
        )
    } == 0
    {
        return Err(io::Error::last_os_error());
    }
    // The client is there already, so this completes at once; it is what starts tokio's reading.
    _ = std::pin::pin!(ours.connect())
        .poll(&mut std::task::Context::from_waker(std::task::Waker::noop()));
    Ok((ours, theirs))
}

pub fn reopen_debug_pipe(_dir: &Path) -> io::Result<(PipeReader, PipeWriter)> {
    Err(io::Error::new(
        io::ErrorKind::Unsupported,
        "on Windows, Chrome exits with the daemon that started it",
    ))
}
