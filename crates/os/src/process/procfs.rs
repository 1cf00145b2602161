//! The process table on Linux.
//!
//! sysinfo reports start times by the wall clock, which moves when the clock is set; a live owner would then look
//! like a reused pid. The kernel's own count of ticks since boot does not move.

use std::{fs, sync::LazyLock};

use super::{Process, Row};

/// Mixed into start times, since ticks repeat from one boot to the next.
static BOOT: LazyLock<u64> = LazyLock::new(|| {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    id.get(..8)
        .and_then(|digits| u64::from_str_radix(digits, 16).ok())
        .unwrap_or(0)
        << 20
});

pub(super) fn row(pid: u32) -> Option<Row> {
    parse_stat(
        pid,
        &String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?),
    )
}

fn parse_stat(pid: u32, stat: &str) -> Option<Row> {
    // The name may itself hold spaces and parentheses.
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    let fields: Vec<_> = rest.split_ascii_whitespace().collect();
    if matches!(*fields.first()?, "Z" | "X") {
        return None;
    }
    Some(Row {
        process: Process {
            pid,
            started: fields.get(19)?.parse::<u64>().ok()? ^ *BOOT,
        },
        name: name.to_owned(),
        parent: fields.get(1)?.parse().ok(),
        leader: fields.get(3)?.parse().ok(),
    })
}

pub(super) fn rows() -> Vec<Row> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| row(entry.file_name().to_str()?.parse().ok()?))
        .collect()
}

pub(super) fn args(pid: u32) -> Vec<String> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&line)
        .split_terminator('\0')
        .map(str::to_owned)
        .collect()
}

pub(super) fn all_args() -> Vec<(Process, Vec<String>)> {
    rows()
        .into_iter()
        .map(|row| (row.process, args(row.process.pid)))
        .collect()
}

pub(super) fn kill(pid: u32) {
    if let Some(pid) = rustix::process::Pid::from_raw(pid.cast_signed()) {
        // It may have exited since we looked.
        _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_shift_the_fields() {
        let row = super::parse_stat(
            7,
            "7 (a) Z 1 (b) S 3 4 5 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 99 0",
        )
        .unwrap();
        assert_eq!(
            (row.name.as_str(), row.parent, row.leader),
            ("a) Z 1 (b", Some(3), Some(5))
        );
        assert_eq!(row.process.started ^ *super::BOOT, 99);
    }
}
