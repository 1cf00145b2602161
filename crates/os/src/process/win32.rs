//! Looks at one process on Windows. sysinfo would take a snapshot of all of them for that.

use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};

use windows_sys::Win32::{
    Foundation::{FILETIME, WAIT_TIMEOUT},
    System::Threading::{
        GetProcessTimes, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE,
        WaitForSingleObject,
    },
};

use super::Process;

const TICKS_PER_SECOND: u64 = 10_000_000;
const SECONDS_FROM_1601_TO_1970: u64 = 11_644_473_600;

/// The live process with this pid, with its start time in sysinfo's unit. `None` too if it may not be opened.
pub(super) fn identity(pid: u32) -> Option<Process> {
    // SAFETY: the call takes no pointers.
    let handle = unsafe {
        OpenProcess(
            PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE,
            0,
            pid,
        )
    };
    if handle.is_null() {
        return None;
    }
    // SAFETY: the handle is new, and nothing else owns it.
    let handle = unsafe { OwnedHandle::from_raw_handle(handle) };
    // A process that has exited can still be opened while anybody holds a handle to it.
    // SAFETY: the handle is open.
    if unsafe { WaitForSingleObject(handle.as_raw_handle(), 0) } != WAIT_TIMEOUT {
        return None;
    }
    let [mut created, mut exited, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: the handle is open, and each pointer leads to a live value.
    if unsafe {
        GetProcessTimes(
            handle.as_raw_handle(),
            &mut created,
            &mut exited,
            &mut kernel,
            &mut user,
        )
    } == 0
    {
        return None;
    }
    let ticks = u64::from(created.dwHighDateTime) << 32 | u64::from(created.dwLowDateTime);
    Some(Process {
        pid,
        started: (ticks / TICKS_PER_SECOND).saturating_sub(SECONDS_FROM_1601_TO_1970),
    })
}
