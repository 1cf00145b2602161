//! Memory figures on macOS and Windows. A figure that the system does not give is `None`.

use sysinfo::{Pid, ProcessesToUpdate, System};

pub(super) fn free() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let total = system.total_memory();
    if total == 0 {
        return None;
    }
    Some(total.saturating_sub(system.used_memory()))
}

pub(super) fn used_by(pid: u32) -> Option<u64> {
    let pid = Pid::from_u32(pid);
    let mut system = System::new().ok()?;
    system.refresh_processes(ProcessesToUpdate::Some(&[pid]), false);
    let process = system.process(pid)?;
    Some(process.memory())
}
