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

/// The live process with this pid, with its start time in sysinfo's unit. One that may not be opened is `None`.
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
    if has_exited(&handle) {
        return None;
    }
    let started = start_time(&handle)?;
    Some(Process { pid, started })
}

fn has_exited(process: &OwnedHandle) -> bool {
    // SAFETY: the handle is open.
    let outcome = unsafe { WaitForSingleObject(process.as_raw_handle(), 0) };
    outcome != WAIT_TIMEOUT
}

/// When the process started, in seconds since 1970.
fn start_time(process: &OwnedHandle) -> Option<u64> {
    let mut created = FILETIME::default();
    let mut exited = FILETIME::default();
    let mut kernel = FILETIME::default();
    let mut user = FILETIME::default();
    // SAFETY: the handle is open, and each pointer leads to a live value.
    let succeeded = unsafe {
        GetProcessTimes(
            process.as_raw_handle(),
            &mut created,
            &mut exited,
            &mut kernel,
            &mut user,
        )
    };
    if succeeded == 0 {
        return None;
    }
    let ticks = (u64::from(created.dwHighDateTime) << 32) | u64::from(created.dwLowDateTime);
    Some((ticks / TICKS_PER_SECOND).saturating_sub(SECONDS_FROM_1601_TO_1970))
}
