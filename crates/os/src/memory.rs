//! How much memory is free, and how much a process takes. All figures are in bytes.

#[cfg(not(target_os = "linux"))]
#[path = "memory/sysinfo.rs"]
mod figures;
#[cfg(target_os = "linux")]
#[path = "memory/procfs.rs"]
mod figures;

use crate::Process;

/// The memory that can still be used, or `None` if the system does not tell. On Linux this is the least that the
/// machine and each control group around this process have to give. Blocks.
pub fn free_memory() -> Option<u64> {
    figures::free()
}

impl Process {
    /// The memory that it uses, or `None` if the system does not tell. On Linux, memory that it shares counts in
    /// proportion, and elsewhere in full. Blocks.
    pub fn memory(self) -> Option<u64> {
        figures::used_by(self.pid)
    }
}
