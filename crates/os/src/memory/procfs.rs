//! Memory figures on Linux, from `/proc` and the control groups.
//!
//! Which of these files exist depends on the kernel and the container, so one that cannot be read is no error.

use std::{fs, path::Path};

/// Where one version of control groups keeps its figures.
struct CgroupLayout {
    /// What comes before the group's path, in its line of `/proc/self/cgroup`.
    path_prefix: &'static str,
    mount: &'static str,
    limit_file: &'static str,
    usage_file: &'static str,
    /// How the line in `memory.stat` starts that gives the cache which the kernel would free.
    cache_label: &'static str,
}

const CGROUP_V2: CgroupLayout = CgroupLayout {
    path_prefix: "0::/",
    mount: "sys/fs/cgroup",
    limit_file: "memory.max",
    usage_file: "memory.current",
    cache_label: "inactive_file ",
};

const CGROUP_V1: CgroupLayout = CgroupLayout {
    path_prefix: ":memory:/",
    mount: "sys/fs/cgroup/memory",
    limit_file: "memory.limit_in_bytes",
    usage_file: "memory.usage_in_bytes",
    cache_label: "total_inactive_file ",
};

pub(super) fn free() -> Option<u64> {
    free_below(Path::new("/"))
}

pub(super) fn used_by(pid: u32) -> Option<u64> {
    let file = format!("/proc/{pid}/smaps_rollup");
    let kibibytes = read_figure(Path::new(&file), "Pss:")?;
    Some(kibibytes * 1024)
}

/// `root` stands for `/`, so that a test can supply the files.
fn free_below(root: &Path) -> Option<u64> {
    let kibibytes = read_figure(&root.join("proc/meminfo"), "MemAvailable:")?;
    let mut free = kibibytes * 1024;

    let memberships = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    for layout in [CGROUP_V2, CGROUP_V1] {
        let Some(own_group) = layout.own_group(&memberships) else {
            continue;
        };
        // The limit of every group above ours applies too.
        for group in own_group.ancestors() {
            let folder = root.join(layout.mount).join(group);
            if let Some(free_in_group) = layout.free_in(&folder) {
                free = free.min(free_in_group);
            }
        }
    }
    Some(free)
}

impl CgroupLayout {
    fn own_group<'a>(&self, memberships: &'a str) -> Option<&'a Path> {
        let (_, path) = memberships
            .lines()
            .find_map(|line| line.split_once(self.path_prefix))?;
        Some(Path::new(path))
    }

    /// Gives `None` for a group with no limit, whose file is missing or holds the word `max`.
    fn free_in(&self, folder: &Path) -> Option<u64> {
        let limit = read_figure(&folder.join(self.limit_file), "")?;
        let usage = read_figure(&folder.join(self.usage_file), "")?;
        let cache = read_figure(&folder.join("memory.stat"), self.cache_label).unwrap_or(0);
        Some(limit.saturating_sub(usage) + cache)
    }
}

/// The first number in the file that follows `label` at the start of a line.
fn read_figure(file: &Path, label: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    for line in text.lines() {
        if let Some(rest) = line.strip_prefix(label)
            && let Some(word) = rest.split_whitespace().next()
            && let Ok(figure) = word.parse()
        {
            return Some(figure);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(root: &Path, name: &str, text: &str) {
        let file = root.join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }

    #[test]
    fn a_containers_limit_counts_and_its_cache_is_free() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path();
        write(
            root,
            "proc/meminfo",
            "MemFree: 1 kB\nMemAvailable:    9 kB\n",
        );
        write(root, "proc/self/cgroup", "0::/pod/app\n");
        write(root, "sys/fs/cgroup/pod/app/memory.max", "max\n");
        assert_eq!(free_below(root), Some(9216));

        write(root, "sys/fs/cgroup/pod/memory.max", "1000\n");
        write(root, "sys/fs/cgroup/pod/memory.current", "900\n");
        write(
            root,
            "sys/fs/cgroup/pod/memory.stat",
            "anon 3\ninactive_file 50\n",
        );
        assert_eq!(free_below(root), Some(150));
    }
}
