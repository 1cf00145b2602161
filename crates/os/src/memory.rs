//! How much memory is free, and how much a process takes. In bytes.

#[cfg(target_os = "linux")]
use std::{fs::read_to_string, path::Path};

use crate::Process;

#[cfg(target_os = "linux")]
fn figure(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        line.strip_prefix(name)?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    })
}

/// The least that the machine and each control group around this process have to give.
#[cfg(target_os = "linux")]
pub fn free_memory() -> Option<u64> {
    free_below(Path::new("/"))
}

#[cfg(target_os = "linux")]
fn free_below(root: &Path) -> Option<u64> {
    let groups = read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let kinds = [
        (
            "0::/",
            "sys/fs/cgroup",
            ["memory.max", "memory.current"],
            "inactive_file ",
        ),
        (
            ":memory:/",
            "sys/fs/cgroup/memory",
            ["memory.limit_in_bytes", "memory.usage_in_bytes"],
            "total_inactive_file ",
        ),
    ];
    let mut free = figure(
        &read_to_string(root.join("proc/meminfo")).ok()?,
        "MemAvailable:",
    )? * 1024;
    for (mark, mount, [limit, usage], cache) in kinds {
        let own = groups
            .lines()
            .find_map(|line| line.split_once(mark))
            .map(|(_, own)| Path::new(own));
        let room = own
            .into_iter()
            .flat_map(Path::ancestors)
            .filter_map(|group| {
                let read = |file, name| {
                    figure(
                        &read_to_string(root.join(mount).join(group).join(file)).ok()?,
                        name,
                    )
                };
                Some(
                    read(limit, "")?.saturating_sub(read(usage, "")?)
                        + read("memory.stat", cache).unwrap_or(0),
                )
            });
        free = room.fold(free, u64::min);
    }
    Some(free)
}

#[cfg(not(target_os = "linux"))]
pub fn free_memory() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    Some(system.total_memory().saturating_sub(system.used_memory()))
        .filter(|_| system.total_memory() > 0)
}

impl Process {
    /// Its share of the memory that it uses.
    #[cfg(target_os = "linux")]
    pub fn memory(self) -> Option<u64> {
        Some(
            figure(
                &read_to_string(format!("/proc/{}/smaps_rollup", self.pid)).ok()?,
                "Pss:",
            )? * 1024,
        )
    }

    /// Counts shared memory in full.
    #[cfg(not(target_os = "linux"))]
    pub fn memory(self) -> Option<u64> {
        let (mut system, pid) = (
            sysinfo::System::new().ok()?,
            sysinfo::Pid::from_u32(self.pid),
        );
        system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), false);
        system.process(pid).map(sysinfo::Process::memory)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    #[test]
    fn a_containers_limit_counts_and_its_cache_is_free() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            std::fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(name), text).unwrap();
        };
        write("proc/meminfo", "MemFree: 1 kB\nMemAvailable:    9 kB\n");
        write("proc/self/cgroup", "0::/pod/app\n");
        write("sys/fs/cgroup/pod/app/memory.max", "max\n");
        assert_eq!(super::free_below(root.path()), Some(9216));
        write("sys/fs/cgroup/pod/memory.max", "1000\n");
        write("sys/fs/cgroup/pod/memory.current", "900\n");
        write(
            "sys/fs/cgroup/pod/memory.stat",
            "anon 3\ninactive_file 50\n",
        );
        assert_eq!(super::free_below(root.path()), Some(150));
    }
}
