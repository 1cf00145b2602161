//! Who and where this process is.

use std::{io, os::fd::AsFd};

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The terminal on any of the standard streams, such as `pts/3`.
pub fn terminal_name() -> Option<String> {
    let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
    let mut streams = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()].into_iter();
    let path = streams.find_map(|fd| rustix::termios::ttyname(fd, Vec::new()).ok())?;
    Some(path.to_string_lossy().trim_start_matches("/dev/").to_owned())
}

/// A number that the commands of one terminal or one script have in common.
pub fn shell_id() -> u32 {
    // SAFETY: getsid takes no pointer. It gives 0 where the leader is outside our pid namespace.
    unsafe { libc::getsid(0) }.cast_unsigned()
}
