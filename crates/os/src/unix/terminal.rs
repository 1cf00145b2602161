//! Who and where this process is.

use std::{ffi::CStr, io, os::fd::AsFd};

use tokio::net::unix::pipe;

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The terminal on any of the standard streams, such as `pts/3`.
pub fn terminal_name() -> Option<String> {
    let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
    let mut streams = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()].into_iter();
    let path = streams.find_map(|fd| rustix::termios::ttyname(fd, Vec::new()).ok())?;
    Some(
        path.to_string_lossy()
            .trim_start_matches("/dev/")
            .to_owned(),
    )
}

/// A number that the commands of one terminal or one script have in common.
pub fn shell_id() -> u32 {
    // SAFETY: getsid takes no pointer. It gives 0 where the leader is outside our pid namespace.
    unsafe { libc::getsid(0) }.cast_unsigned()
}

pub fn host_name() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

/// Call it on one thread only.
pub fn user_name() -> Option<String> {
    // SAFETY: the entry is null or valid until the next such call, and is copied before that.
    unsafe {
        libc::getpwuid(libc::geteuid())
            .as_ref()
            .map(|entry| CStr::from_ptr(entry.pw_name).to_string_lossy().into_owned())
    }
}

/// Stdin and stdout, which must be pipes or sockets, with no thread between them and the runtime.
pub fn stdio() -> io::Result<(pipe::Receiver, pipe::Sender)> {
    let (input, output) = (
        io::stdin().as_fd().try_clone_to_owned()?,
        io::stdout().as_fd().try_clone_to_owned()?,
    );
    [&input, &output]
        .into_iter()
        .try_for_each(|fd| rustix::io::ioctl_fionbio(fd, true))?;
    Ok((
        pipe::Receiver::from_owned_fd_unchecked(input)?,
        pipe::Sender::from_owned_fd_unchecked(output)?,
    ))
}

/// Internal to tabmux.
#[doc(hidden)]
pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}
