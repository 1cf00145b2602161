//! Starting and ending processes.

use std::{
    fs, io,
    os::unix::process::CommandExt,
    process::{Child, Command},
};

use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

/// Starts a process that is in no terminal's session and is not our child, so that ending our process tree spares it.
/// The returned child is only the go-between, but its pipes lead to the real one. Blocks.
pub fn spawn_detached(mut command: Command) -> io::Result<Child> {
    // SAFETY: setsid, fork and _exit are async-signal-safe, and the closure allocates nothing.
    unsafe {
        command.pre_exec(|| {
            rustix::process::setsid()?;
            match libc::fork() {
                -1 => Err(io::Error::last_os_error()),
                0 => Ok(()),
                _ => libc::_exit(0),
            }
        })
    };
    let mut child = command.spawn()?;
    child.wait()?;
    Ok(child)
}

/// Whether even a detached process would be killed when our caller ends, as in some Windows jobs. Internal to tabmux.
#[doc(hidden)]
pub fn children_die_with_our_job() -> bool {
    false
}

/// Keeps Windows from opening a console window for a command that a process with no console runs. Internal to tabmux.
#[doc(hidden)]
pub fn hide_console(_command: &mut Command) {}

/// Keeps the terminal's Ctrl-C from reaching the command. Internal to tabmux.
#[doc(hidden)]
pub fn leave_process_group(command: &mut Command) {
    command.process_group(0);
}

/// Call first thing in a daemon, before it opens anything or starts a thread. `detached` closes the descriptors that
/// it inherited by accident: whoever waits for one of those pipes to close would wait for as long as it runs.
pub fn prepare_daemon_process(detached: bool) {
    if detached {
        close_inherited_descriptors();
    }
    raise_descriptor_limit();
    // Left alone, glibc raises this threshold after the first large message and then keeps their memory.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: no other thread is allocating.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 512 * 1024)
    };
}

/// Closes all but the three standard streams.
fn close_inherited_descriptors() {
    // Without this folder the descriptors cannot be listed, and stay open.
    let Ok(entries) = fs::read_dir("/dev/fd") else {
        return;
    };
    // The listing has a descriptor of its own, so nothing is closed until it has ended.
    let mut descriptors = Vec::new();
    for entry in entries.flatten() {
        if let Ok(fd) = entry.file_name().to_string_lossy().parse::<i32>()
            && fd > libc::STDERR_FILENO
        {
            descriptors.push(fd);
        }
    }
    for fd in descriptors {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(fd) };
    }
}

/// macOS allows 256 files by default, and each client takes one.
fn raise_descriptor_limit() {
    const WANTED: u64 = 10_240;
    // `None` means that there is no limit.
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(WANTED);
    if limit.current.is_some_and(|current| current < wanted) {
        limit.current = Some(wanted);
        // If the system refuses, the daemon still works, with room for fewer clients.
        _ = setrlimit(Resource::Nofile, limit);
    }
}

/// Runs the command in this process's place, so that its stdio, signals and exit status are the caller's own.
/// Returns only if it could not be started.
pub fn become_command(mut command: Command) -> io::Error {
    command.exec()
}

/// A command that runs `line` in the system's shell.
pub fn shell(line: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", line]);
    command
}

/// Catches the requests to terminate from now on, and resolves at the first.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
