//! The process table on macOS and Windows.

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Process, Row};

pub(super) fn row(pid: u32) -> Option<Row> {
    map_process(pid, ProcessRefreshKind::nothing(), row_of)
}

pub(super) fn rows() -> Vec<Row> {
    map_processes(
        ProcessesToUpdate::All,
        ProcessRefreshKind::nothing(),
        row_of,
    )
}

/// A process that has exited has no arguments.
pub(super) fn args(pid: u32) -> Vec<String> {
    map_process(pid, with_args(), args_of).unwrap_or_default()
}

/// That of another user's process cannot be read, and counts as empty.
pub(super) fn environment(pid: u32) -> Vec<String> {
    let details = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    map_process(pid, details, |process| as_text(process.environ())).unwrap_or_default()
}

pub(super) fn all_args() -> Vec<(Process, Vec<String>)> {
    map_processes(ProcessesToUpdate::All, with_args(), |process| {
        (row_of(process).process, args_of(process))
    })
}

pub(super) fn kill(pid: u32) {
    // This may fail, since the process may have exited since we looked.
    map_process(pid, ProcessRefreshKind::nothing(), sysinfo::Process::kill);
}

/// Reads these details of these processes, and calls `action` on each that is no zombie.
fn map_processes<T>(
    which: ProcessesToUpdate<'_>,
    details: ProcessRefreshKind,
    action: fn(&sysinfo::Process) -> T,
) -> Vec<T> {
    let mut results = Vec::new();
    // On a system that sysinfo cannot read, no process can be seen.
    let Ok(mut system) = System::new() else {
        return results;
    };
    system.refresh_processes_specifics(which, true, details.without_tasks());
    for process in system.processes().values() {
        if process.status() != ProcessStatus::Zombie {
            results.push(action(process));
        }
    }
    results
}

fn map_process<T>(
    pid: u32,
    details: ProcessRefreshKind,
    action: fn(&sysinfo::Process) -> T,
) -> Option<T> {
    let pids = [Pid::from_u32(pid)];
    map_processes(ProcessesToUpdate::Some(&pids), details, action).pop()
}

fn with_args() -> ProcessRefreshKind {
    ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always)
}

fn row_of(process: &sysinfo::Process) -> Row {
    let leader = if cfg!(windows) {
        process.parent()
    } else {
        process.session_id()
    };
    Row {
        process: Process {
            pid: process.pid().as_u32(),
            started: process.start_time(),
        },
        name: process.name().to_string_lossy().into_owned(),
        parent: process.parent().map(Pid::as_u32),
        leader: leader.map(Pid::as_u32),
    }
}

fn args_of(process: &sysinfo::Process) -> Vec<String> {
    as_text(process.cmd())
}

fn as_text(list: &[std::ffi::OsString]) -> Vec<String> {
    let texts = list.iter().map(|item| item.to_string_lossy().into_owned());
    texts.collect()
}
