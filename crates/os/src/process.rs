//! Processes, known by pid and start time so that a reused pid is never mistaken for them.

#[cfg(not(target_os = "linux"))]
#[path = "process/sysinfo.rs"]
mod table;
#[cfg(target_os = "linux")]
#[path = "process/procfs.rs"]
mod table;
#[cfg(windows)]
mod win32;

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

/// A live process. Zombies have no row.
struct Row {
    process: Process,
    name: String,
    parent: Option<u32>,
    /// The leader of its Unix session; on Windows, its parent.
    leader: Option<u32>,
}

impl Row {
    fn is_in_family_of(&self, leader: Process, os: Os) -> bool {
        // Windows keeps the pid of a dead parent and may give it to a new process, which the orphan is then older than.
        let is_older = os == Os::Windows && self.process.started < leader.started;
        self.process == leader || self.leader == Some(leader.pid) && !is_older
    }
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

    pub fn kill(self) {
        if self.is_alive() {
            table::kill(self.pid);
        }
    }

    /// Asks a Chrome to save its profile and exit. Of the signals, only SIGINT does that.
    pub fn interrupt(self) {
        #[cfg(unix)]
        if let Some(pid) =
            rustix::process::Pid::from_raw(self.pid.cast_signed()).filter(|_| self.is_alive())
        {
            _ = rustix::process::kill_process(pid, rustix::process::Signal::INT);
        }
        // Without /F, this closes its windows.
        #[cfg(windows)]
        if self.is_alive() {
            let mut command = std::process::Command::new("taskkill");
            crate::hide_console(&mut command);
            _ = command.args(["/PID", &self.pid.to_string()]).output();
        }
    }

    /// This process, which must have been started as a session leader, and all that it started.
    ///
    /// Once the leader is dead its pid proves nothing, so then only those count that have `mark` in their arguments.
    pub fn family(self, mark: &str) -> Vec<Self> {
        let alive = self.is_alive();
        let rows = table::rows()
            .into_iter()
            .filter(|row| row.is_in_family_of(self, Os::CURRENT));
        rows.map(|row| row.process)
            .filter(|process| alive || process.mentions(mark))
            .collect()
    }

    /// All processes with `mark` in their arguments.
    pub fn all_mentioning(mark: &str) -> Vec<Self> {
        let mentions = |args: &[String]| args.iter().any(|arg| arg.contains(mark));
        table::all_args()
            .into_iter()
            .filter(|(_, args)| mentions(args))
            .map(|(process, _)| process)
            .collect()
    }

    pub fn mentions(self, mark: &str) -> bool {
        table::args(self.pid).iter().any(|arg| arg.contains(mark))
    }
}

/// This process's parent, its parent, and so on.
pub fn ancestors() -> impl Iterator<Item = ProcessInfo> {
    const DEEPEST: usize = 64;
    // Windows keeps the pid of a dead parent, so a "parent" that is younger than its child is a stranger.
    let parent_of = |child: &Row| {
        let is_stranger = |parent: &Row| {
            Os::CURRENT == Os::Windows && parent.process.started > child.process.started
        };
        table::row(child.parent?).filter(|parent| !is_stranger(parent))
    };
    let rows = std::iter::successors(table::row(std::process::id()), parent_of);
    rows.skip(1).take(DEEPEST).map(describe)
}

/// All processes whose name `wanted` picks.
pub fn processes_named(wanted: impl Fn(&str) -> bool) -> Vec<ProcessInfo> {
    table::rows()
        .into_iter()
        .filter(|row| wanted(&row.name))
        .map(describe)
        .collect()
}

fn describe(
    Row {
        process,
        name,
        parent,
        ..
    }: Row,
) -> ProcessInfo {
    ProcessInfo {
        process,
        parent,
        name,
        args: table::args(process.pid),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reused_pid_is_another_process() {
        let this = Process::current().unwrap();
        assert!(this.is_alive());
        assert!(
            !Process {
                started: this.started + 1,
                ..this
            }
            .is_alive()
        );
    }

    #[test]
    fn the_process_list_and_a_single_look_agree() {
        let this = Process::current().unwrap();
        assert_eq!(table::row(this.pid).unwrap().process, this);
        let name = std::env::current_exe()
            .unwrap()
            .file_name()
            .unwrap()
            .to_string_lossy()
            .into_owned();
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
        let mut child = std::process::Command::new("sleep")
            .arg("60")
            .env_clear()
            .spawn()
            .unwrap();
        let process = Process::of(child.id()).unwrap();
        Process {
            started: process.started + 1,
            ..process
        }
        .kill();
        assert!(
            child.try_wait().unwrap().is_none(),
            "a stale identity must not be signalled"
        );
        process.kill();
        let exited =
            rustix::process::WaitIdOptions::EXITED | rustix::process::WaitIdOptions::NOWAIT;
        rustix::process::waitid(
            rustix::process::WaitId::Pid(rustix::process::Pid::from_child(&child)),
            exited,
        )
        .unwrap();
        assert!(!process.is_alive());
        child.wait().unwrap();
    }
}
