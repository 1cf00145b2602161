//! A group of processes that cannot outlive this one, even if this one is killed.
//!
//! macOS has no signal for a parent's death, and Linux's reaches only one generation. So the group is led by a
//! watchdog, which waits for the end of a pipe that only this process can write, and then ends its own group.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    time::Duration,
};

use rustix::process::{Signal, getpgrp, getpid, kill_current_process_group};
use tokio::process::Child;

/// How long the group's processes get to exit by themselves.
const GRACE: Duration = Duration::from_secs(1);

/// Dropping it ends the group. Internal to tabmux.
#[doc(hidden)]
pub struct ProcessGroup {
    /// This holds the pipe.
    _watchdog: Child,
    leader: u32,
}

impl ProcessGroup {
    /// `watchdog` must be a command that calls [`watch_over_group`].
    pub fn new(mut watchdog: Command) -> io::Result<Self> {
        watchdog
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null());
        let child = tokio::process::Command::from(watchdog).spawn()?;
        Ok(Self {
            leader: child.id().expect("nobody has waited for it"),
            _watchdog: child,
        })
    }

    /// The pid of the watchdog, which is the last of the group to exit.
    pub fn leader(&self) -> u32 {
        self.leader
    }

    pub fn spawn(&self, mut command: Command) -> io::Result<Child> {
        command.process_group(self.leader.cast_signed());
        tokio::process::Command::from(command).spawn()
    }
}

/// Waits for the end of stdin, and then ends the group that this process leads. Internal to tabmux. Blocks.
#[doc(hidden)]
pub fn watch_over_group() -> io::Result<()> {
    if getpgrp() != getpid() {
        return Err(io::Error::other("this process leads no group"));
    }
    // A group with a stopped process gets SIGHUP from the system when it loses its parent.
    for signal in [libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: ignoring a signal runs no code of ours.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    // A pipe that cannot be read tells no more than one that has ended.
    _ = io::copy(&mut io::stdin(), &mut io::sink());
    kill_current_process_group(Signal::TERM)?;
    std::thread::sleep(GRACE);
    kill_current_process_group(Signal::KILL)?;
    Ok(())
}
