//! The user, the host, the terminal and the standard streams of this process.

use std::{ffi::CStr, io, os::fd::AsFd};

use tokio::net::unix::pipe;

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The terminal on any of the standard streams, such as `pts/3`.
pub fn terminal_name() -> Option<String> {
    for stream in [
        io::stdin().as_fd(),
        io::stdout().as_fd(),
        io::stderr().as_fd(),
    ] {
        // This fails for a stream that is no terminal.
        if let Ok(path) = rustix::termios::ttyname(stream, Vec::new()) {
            let path = path.to_string_lossy();
            return Some(path.trim_start_matches("/dev/").to_owned());
        }
    }
    None
}

/// A number that the commands of one terminal or one script have in common.
pub fn shell_id() -> u32 {
    // SAFETY: getsid takes no pointer. It gives 0 where the leader is outside our pid namespace.
    let session_leader = unsafe { libc::getsid(0) };
    session_leader.cast_unsigned()
}

pub fn host_name() -> String {
    let uname = rustix::system::uname();
    uname.nodename().to_string_lossy().into_owned()
}

/// This user's login name, for which the system may ask a directory server. Call it on one thread only. Blocks.
pub fn user_name() -> Option<String> {
    // SAFETY: the entry is null or valid until the next such call, and is copied before that.
    unsafe {
        let entry = libc::getpwuid(libc::geteuid()).as_ref()?;
        Some(CStr::from_ptr(entry.pw_name).to_string_lossy().into_owned())
    }
}

/// Stdin and stdout, which must be pipes or sockets, with no thread between them and the runtime.
pub fn stdio() -> io::Result<(pipe::Receiver, pipe::Sender)> {
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::io::ioctl_fionbio(&input, true)?;
    rustix::io::ioctl_fionbio(&output, true)?;
    let receiver = pipe::Receiver::from_owned_fd_unchecked(input)?;
    let sender = pipe::Sender::from_owned_fd_unchecked(output)?;
    Ok((receiver, sender))
}

/// The effective user id. Internal to tabmux.
#[doc(hidden)]
pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}
