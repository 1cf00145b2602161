//! Processes, known by pid and start time so that a reused pid is never mistaken for them.

#[cfg(not(target_os = "linux"))]
#[path = "process/sysinfo.rs"]
mod table;
#[cfg(target_os = "linux")]
#[path = "process/procfs.rs"]
mod table;
#[cfg(windows)]
mod win32;

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::Os;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// On Linux this is only good for telling processes apart. Elsewhere it is in seconds since 1970.
    started: u64,
}

/// A process, with what the process list says of it.
#[derive(Clone, Debug)]
pub struct ProcessInfo {
    pub process: Process,
    pub parent: Option<u32>,
    pub name: String,
    pub args: Vec<String>,
}

/// A live process in the system's process table. Zombies have no row.
struct Row {
    process: Process,
    name: String,
    parent: Option<u32>,
    /// The leader of its Unix session. On Windows this is its parent.
    leader: Option<u32>,
}

impl Row {
    fn is_in_family_of(&self, leader: Process, os: Os) -> bool {
        if self.process == leader {
            return true;
        }
        self.leader == Some(leader.pid) && could_have_started(leader, self.process, os)
    }

    fn parent_row(&self) -> Option<Row> {
        let parent = table::row(self.parent?)?;
        if !could_have_started(parent.process, self.process, Os::CURRENT) {
            return None;
        }
        Some(parent)
    }

    fn into_info(self) -> ProcessInfo {
        ProcessInfo {
            process: self.process,
            parent: self.parent,
            name: self.name,
            args: table::args(self.process.pid),
        }
    }
}

/// Windows keeps the pid of a dead parent, and may give that pid to a new process. So a "parent" that is younger than
/// its child is an unrelated process.
fn could_have_started(parent: Process, child: Process, os: Os) -> bool {
    os != Os::Windows || parent.started <= child.started
}

impl Process {
    /// The process that has this pid now.
    pub fn of(pid: u32) -> Option<Self> {
        #[cfg(windows)]
        return win32::identity(pid);
        #[cfg(not(windows))]
        table::row(pid).map(|row| row.process)
    }

    pub fn current() -> Option<Self> {
        Self::of(std::process::id())
    }

    pub fn is_alive(self) -> bool {
        Self::of(self.pid) == Some(self)
    }

    /// Gives whether it has exited within this time. Internal to tabmux. Blocks.
    #[doc(hidden)]
    pub fn exits_within(self, limit: Duration) -> bool {
        const LOOK_INTERVAL: Duration = Duration::from_millis(20);
        let deadline = Instant::now() + limit;
        while self.is_alive() {
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return false;
            }
            #[cfg(target_os = "linux")]
            if table::wait_for_exit(self.pid, left).is_ok() {
                continue;
            }
            std::thread::sleep(left.min(LOOK_INTERVAL));
        }
        true
    }

    pub fn kill(self) {
        if self.is_alive() {
            table::kill(self.pid);
        }
    }

    /// Asks a Chrome to save its profile and exit. On Windows this runs a program. Blocks.
    pub fn interrupt(self) {
        if self.is_alive() {
            send_interrupt(self.pid);
        }
    }

    /// This process, which must have been started as a session leader, and all that it started. Blocks.
    ///
    /// Once the leader is dead its pid proves nothing, so then only those count that have `mark` in their arguments.
    pub fn family(self, mark: &str) -> Vec<Self> {
        let leader_is_alive = self.is_alive();
        let mut family = Vec::new();
        for row in table::rows() {
            if !row.is_in_family_of(self, Os::CURRENT) {
                continue;
            }
            if leader_is_alive || row.process.mentions(mark) {
                family.push(row.process);
            }
        }
        family
    }

    /// All processes with `mark` in their arguments. Blocks.
    pub fn all_mentioning(mark: &str) -> Vec<Self> {
        let mut processes = Vec::new();
        for (process, args) in table::all_args() {
            if args.iter().any(|arg| arg.contains(mark)) {
                processes.push(process);
            }
        }
        processes
    }

    /// Whether it was started with this variable and value. Internal to tabmux. Blocks.
    #[doc(hidden)]
    pub fn has_variable(self, name: &str, value: &str) -> bool {
        table::environment(self.pid).contains(&format!("{name}={value}"))
    }

    /// Whether it has `mark` in its arguments. Those are read from its memory, which may be swapped out. Blocks.
    pub fn mentions(self, mark: &str) -> bool {
        table::args(self.pid).iter().any(|arg| arg.contains(mark))
    }
}

/// Of the signals, only SIGINT makes Chrome save its profile.
#[cfg(unix)]
fn send_interrupt(pid: u32) {
    use rustix::process::{Pid, Signal, kill_process};

    if let Some(pid) = Pid::from_raw(pid.cast_signed()) {
        // It may have exited since we looked.
        _ = kill_process(pid, Signal::INT);
    }
}

/// Without `/F`, taskkill closes the process's windows.
#[cfg(windows)]
fn send_interrupt(pid: u32) {
    let mut command = std::process::Command::new("taskkill");
    command.args(["/PID", &pid.to_string()]);
    crate::hide_console(&mut command);
    // This is only a request. A caller that needs the process gone waits for that.
    _ = command.output();
}

/// This process's parent, its parent, and so on. Each is looked up when the iterator gets to it. Blocks.
pub fn ancestors() -> impl Iterator<Item = ProcessInfo> {
    ancestors_of(std::process::id())
}

/// Like [`ancestors`], for any process. Internal to tabmux. Blocks.
#[doc(hidden)]
pub fn ancestors_of(pid: u32) -> impl Iterator<Item = ProcessInfo> {
    const MAX_ANCESTORS: usize = 64;
    std::iter::successors(table::row(pid), Row::parent_row)
        .skip(1)
        .take(MAX_ANCESTORS)
        .map(Row::into_info)
}

/// All processes whose name `wanted` picks. Blocks.
pub fn processes_named(wanted: impl Fn(&str) -> bool) -> Vec<ProcessInfo> {
    let mut processes = Vec::new();
    for row in table::rows() {
        if wanted(&row.name) {
            processes.push(row.into_info());
        }
    }
    processes
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Another process that once had the same pid.
    fn with_same_pid(process: Process) -> Process {
        Process {
            pid: process.pid,
            started: process.started + 1,
        }
    }

    #[test]
    fn a_reused_pid_is_another_process() {
        let this = Process::current().unwrap();
        assert!(this.is_alive());
        assert!(!with_same_pid(this).is_alive());
    }

    #[test]
    fn the_process_list_and_a_single_look_agree() {
        let this = Process::current().unwrap();
        assert_eq!(table::row(this.pid).unwrap().process, this);
        let program = std::env::current_exe().unwrap();
        let name = program.file_name().unwrap().to_string_lossy();
        assert!(Process::all_mentioning(&name).contains(&this));
    }

    #[test]
    fn on_windows_an_orphan_whose_dead_parent_had_chromes_pid_is_a_stranger() {
        let chrome = Process {
            pid: 7,
            started: 100,
        };
        let child_of_7 = |started| Row {
            process: Process { pid: 8, started },
            name: String::new(),
            parent: Some(7),
            leader: Some(7),
        };
        assert!(child_of_7(100).is_in_family_of(chrome, Os::Windows));
        assert!(!child_of_7(99).is_in_family_of(chrome, Os::Windows));
    }

    #[cfg(unix)]
    #[test]
    fn a_killed_child_is_dead_before_it_is_reaped() {
        use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

        let mut child = std::process::Command::new("sleep")
            .arg("60")
            .env_clear()
            .spawn()
            .unwrap();
        let process = Process::of(child.id()).unwrap();
        with_same_pid(process).kill();
        assert!(
            child.try_wait().unwrap().is_none(),
            "a stale identity must not be signalled"
        );
        process.kill();
        let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&child)), without_reaping).unwrap();
        assert!(!process.is_alive());
        child.wait().unwrap();
    }
}
