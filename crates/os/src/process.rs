//! Processes, known by pid and start time so that a reused pid is never mistaken for them.

#[cfg(not(target_os = "linux"))]
#[path = "process/sysinfo.rs"]
mod table;
#[cfg(target_os = "linux")]
#[path = "process/procfs.rs"]
mod table;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// Only ever compared for equality.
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

/// A live process. Zombies have no row.
struct Row {
    process: Process,
    name: String,
    parent: Option<u32>,
    /// The leader of its Unix session; on Windows, its parent.
    leader: Option<u32>,
}

impl Process {
    /// The process that has this pid now.
    pub fn of(pid: u32) -> Option<Self> {
        table::row(pid).map(|row| row.process)
    }

    pub fn current() -> Option<Self> {
        Self::of(std::process::id())
    }

    pub fn is_alive(self) -> bool {
        Self::of(self.pid) == Some(self)
    }

    pub fn kill(self) {
        if self.is_alive() {
            table::kill(self.pid);
        }
    }

    /// Asks a Chrome to save its profile and exit. Of the signals, only SIGINT does that.
    pub fn interrupt(self) {
        #[cfg(unix)]
        if let Some(pid) = rustix::process::Pid::from_raw(self.pid.cast_signed()).filter(|_| self.is_alive()) {
            _ = rustix::process::kill_process(pid, rustix::process::Signal::INT);
        }
        // Without /F, this closes its windows.
        #[cfg(windows)]
        if self.is_alive() {
            _ = std::process::Command::new("taskkill").args(["/PID", &self.pid.to_string()]).output();
        }
    }

    /// This process, which must have been started as a session leader, and all that it started.
    ///
    /// Once the leader is dead its pid proves nothing, so then only those count that have `mark` in their arguments.
    pub fn family(self, mark: &str) -> Vec<Self> {
        let alive = self.is_alive();
        let rows = table::rows().into_iter().filter(|row| row.process == self || row.leader == Some(self.pid));
        rows.map(|row| row.process).filter(|process| alive || process.mentions(mark)).collect()
    }

    /// All processes with `mark` in their arguments.
    pub fn all_mentioning(mark: &str) -> Vec<Self> {
        table::rows().into_iter().map(|row| row.process).filter(|process| process.mentions(mark)).collect()
    }

    pub fn mentions(self, mark: &str) -> bool {
        table::args(self.pid).iter().any(|arg| arg.contains(mark))
    }
}

/// This process's parent, its parent, and so on.
pub fn ancestors() -> impl Iterator<Item = ProcessInfo> {
    // Windows keeps the pid of a dead parent, and a reused one can close a loop.
    const DEEPEST: usize = 64;
    let rows = std::iter::successors(table::row(std::process::id()), |row| table::row(row.parent?));
    rows.skip(1).take(DEEPEST).map(describe)
}

/// All processes whose name `wanted` picks.
pub fn processes_named(wanted: impl Fn(&str) -> bool) -> Vec<ProcessInfo> {
    table::rows().into_iter().filter(|row| wanted(&row.name)).map(describe).collect()
}

fn describe(Row { process, name, parent, .. }: Row) -> ProcessInfo {
    ProcessInfo { process, parent, name, args: table::args(process.pid) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reused_pid_is_another_process() {
        let this = Process::current().unwrap();
        assert!(this.is_alive());
        assert!(!Process { started: this.started + 1, ..this }.is_alive());
    }

    #[cfg(unix)]
    #[test]
    fn a_killed_child_is_dead_before_it_is_reaped() {
        let mut child = std::process::Command::new("sleep").arg("60").env_clear().spawn().unwrap();
        let process = Process::of(child.id()).unwrap();
        Process { started: process.started + 1, ..process }.kill();
        assert!(child.try_wait().unwrap().is_none(), "a stale identity must not be signalled");
        process.kill();
        let exited = rustix::process::WaitIdOptions::EXITED | rustix::process::WaitIdOptions::NOWAIT;
        rustix::process::waitid(rustix::process::WaitId::Pid(rustix::process::Pid::from_child(&child)), exited)
            .unwrap();
        assert!(!process.is_alive());
        child.wait().unwrap();
    }
}
