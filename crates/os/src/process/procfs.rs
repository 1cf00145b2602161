//! The process table on Linux.
//!
//! sysinfo reports start times by the wall clock, which moves when the clock is set; a live owner would then look
//! like a reused pid. The kernel's own count of ticks since boot does not move.

use std::{
    fs,
    io::{self, Read},
    sync::LazyLock,
    time::Duration,
};

use super::{Process, Row};

// The places of some fields in `/proc/PID/stat`, counted from the one after the name.
const STATE_FIELD: usize = 0;
const PARENT_FIELD: usize = 1;
const SESSION_FIELD: usize = 3;
const START_TIME_FIELD: usize = 19;

/// This is mixed into start times, since ticks repeat from one boot to the next.
static BOOT_STAMP: LazyLock<u64> = LazyLock::new(|| boot_id().unwrap_or(0) << 20);

/// The start of this boot's random id. Where a sandbox hides it, the ticks have to do alone.
fn boot_id() -> Option<u64> {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    u64::from_str_radix(id.get(..8)?, 16).ok()
}

pub(super) fn row(pid: u32) -> Option<Row> {
    // The file is gone when the process is.
    let stat = read_file(pid, "stat").ok()?;
    parse_stat(pid, &String::from_utf8_lossy(&stat))
}

/// These files report no size, so `fs::read` would take them in many small pieces.
fn read_file(pid: u32, file: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    let file = fs::File::open(format!("/proc/{pid}/{file}"))?;
    file.take(u64::MAX).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Gives `None` for a zombie, and for text that is no such line.
fn parse_stat(pid: u32, stat: &str) -> Option<Row> {
    // The name may itself hold spaces and parentheses.
    let (_, from_name) = stat.split_once('(')?;
    let (name, after_name) = from_name.rsplit_once(')')?;
    let fields: Vec<_> = after_name.split_ascii_whitespace().collect();
    let state = *fields.get(STATE_FIELD)?;
    if state == "Z" || state == "X" {
        return None;
    }
    let start_ticks: u64 = fields.get(START_TIME_FIELD)?.parse().ok()?;
    Some(Row {
        process: Process {
            pid,
            started: start_ticks ^ *BOOT_STAMP,
        },
        name: name.to_owned(),
        parent: fields.get(PARENT_FIELD)?.parse().ok(),
        leader: fields.get(SESSION_FIELD)?.parse().ok(),
    })
}

pub(super) fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    // Without `/proc` no process can be seen.
    let Ok(entries) = fs::read_dir("/proc") else {
        return rows;
    };
    // Some entries are no processes, and a process may exit during the walk.
    for entry in entries.flatten() {
        if let Ok(pid) = entry.file_name().to_string_lossy().parse()
            && let Some(row) = row(pid)
        {
            rows.push(row);
        }
    }
    rows
}

/// A process that has exited has no arguments.
pub(super) fn args(pid: u32) -> Vec<String> {
    read_list(pid, "cmdline")
}

/// That of another user's process cannot be read, and counts as empty.
pub(super) fn environment(pid: u32) -> Vec<String> {
    read_list(pid, "environ")
}

fn read_list(pid: u32, file: &str) -> Vec<String> {
    let bytes = read_file(pid, file).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    text.split_terminator('\0').map(str::to_owned).collect()
}

pub(super) fn all_args() -> Vec<(Process, Vec<String>)> {
    let mut all = Vec::new();
    for row in rows() {
        all.push((row.process, args(row.process.pid)));
    }
    all
}

/// Returns at the exit or at the limit. It fails where the kernel or a sandbox has no `pidfd_open`.
pub(super) fn wait_for_exit(pid: u32, limit: Duration) -> io::Result<()> {
    use rustix::{
        event::{PollFd, PollFlags, poll},
        process::{Pid, PidfdFlags, pidfd_open},
    };

    let pid = Pid::from_raw(pid.cast_signed()).ok_or(io::ErrorKind::InvalidInput)?;
    let process = pidfd_open(pid, PidfdFlags::empty())?;
    let limit = limit.try_into().map_err(io::Error::other)?;
    poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&limit))?;
    Ok(())
}

pub(super) fn kill(pid: u32) {
    if let Some(pid) = rustix::process::Pid::from_raw(pid.cast_signed()) {
        // It may have exited since we looked.
        _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_shift_the_fields() {
        let stat = "7 (a) Z 1 (b) S 3 4 5 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 99 0";
        let row = parse_stat(7, stat).unwrap();
        assert_eq!(row.name, "a) Z 1 (b");
        assert_eq!(row.parent, Some(3));
        assert_eq!(row.leader, Some(5));
        assert_eq!(row.process.started ^ *BOOT_STAMP, 99);
    }
}
