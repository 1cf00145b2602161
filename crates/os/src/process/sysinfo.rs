//! The process table on macOS and Windows.

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Process, Row};

fn read<T>(
    which: ProcessesToUpdate<'_>,
    what: ProcessRefreshKind,
    each: fn(&sysinfo::Process) -> T,
) -> Vec<T> {
    let Ok(mut system) = System::new() else {
        return Vec::new();
    };
    system.refresh_processes_specifics(which, true, what.without_tasks());
    system
        .processes()
        .values()
        .filter(|process| process.status() != ProcessStatus::Zombie)
        .map(each)
        .collect()
}

fn read_one<T>(pid: u32, what: ProcessRefreshKind, each: fn(&sysinfo::Process) -> T) -> Option<T> {
    read(ProcessesToUpdate::Some(&[Pid::from_u32(pid)]), what, each).pop()
}

fn to_row(process: &sysinfo::Process) -> Row {
    Row {
        process: Process {
            pid: process.pid().as_u32(),
            started: process.start_time(),
        },
        name: process.name().to_string_lossy().into_owned(),
        parent: process.parent().map(Pid::as_u32),
        leader: if cfg!(windows) {
            process.parent()
        } else {
            process.session_id()
        }
        .map(Pid::as_u32),
    }
}

pub(super) fn row(pid: u32) -> Option<Row> {
    read_one(pid, ProcessRefreshKind::nothing(), to_row)
}

pub(super) fn rows() -> Vec<Row> {
    read(
        ProcessesToUpdate::All,
        ProcessRefreshKind::nothing(),
        to_row,
    )
}

fn args_of(process: &sysinfo::Process) -> Vec<String> {
    process
        .cmd()
        .iter()
        .map(|arg| arg.to_string_lossy().into_owned())
        .collect()
}

pub(super) fn args(pid: u32) -> Vec<String> {
    read_one(
        pid,
        ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always),
        args_of,
    )
    .unwrap_or_default()
}

pub(super) fn all_args() -> Vec<(Process, Vec<String>)> {
    let with_args = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
    read(ProcessesToUpdate::All, with_args, |process| {
        (to_row(process).process, args_of(process))
    })
}

pub(super) fn kill(pid: u32) {
    read_one(pid, ProcessRefreshKind::nothing(), sysinfo::Process::kill);
}
