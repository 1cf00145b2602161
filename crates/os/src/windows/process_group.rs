//! A group of processes that cannot outlive this one, even if this one is killed. It is a job that ends when its only
//! handle is closed.

use std::{
    io,
    os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle},
    process::{Command, Stdio},
    ptr::null,
};

use tokio::process::Child;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation,
    SetInformationJobObject,
};

/// Dropping it ends the group. Internal to tabmux.
#[doc(hidden)]
pub struct ProcessGroup {
    job: OwnedHandle,
    /// This holds the watchdog's pipe.
    _watchdog: Child,
    leader: u32,
}

impl ProcessGroup {
    /// `watchdog` must be a command that calls [`watch_over_group`].
    pub fn new(mut watchdog: Command) -> io::Result<Self> {
        let job = create_job()?;
        watchdog.stdin(Stdio::piped()).stdout(Stdio::null());
        let child = spawn_in(&job, watchdog)?;
        Ok(Self {
            job,
            leader: child.id().expect("nobody has waited for it"),
            _watchdog: child,
        })
    }

    /// The pid of the watchdog, which lives as long as the group.
    pub fn leader(&self) -> u32 {
        self.leader
    }

    pub fn spawn(&self, command: Command) -> io::Result<Child> {
        spawn_in(&self.job, command)
    }
}

/// Waits for the end of stdin. The job does the rest. Internal to tabmux. Blocks.
#[doc(hidden)]
pub fn watch_over_group() -> io::Result<()> {
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}

fn create_job() -> io::Result<OwnedHandle> {
    // SAFETY: both arguments may be null.
    let handle = unsafe { CreateJobObjectW(null(), null()) };
    if handle.is_null() {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the handle is new, and nothing else owns it.
    let job = unsafe { OwnedHandle::from_raw_handle(handle) };
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
    // SAFETY: the pointer and the size are those of the structure that this class takes.
    let is_set = unsafe {
        SetInformationJobObject(
            job.as_raw_handle(),
            JobObjectExtendedLimitInformation,
            (&raw const limits).cast(),
            size_of_val(&limits) as u32,
        )
    };
    if is_set == 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(job)
}

fn spawn_in(job: &OwnedHandle, mut command: Command) -> io::Result<Child> {
    super::spawning::hide_console(&mut command);
    let child = tokio::process::Command::from(command)
        .kill_on_drop(true)
        .spawn()?;
    let process = child.raw_handle().expect("nobody has waited for it");
    // SAFETY: both handles are open.
    if unsafe { AssignProcessToJobObject(job.as_raw_handle(), process) } == 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(child)
}
