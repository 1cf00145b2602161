//! Starting and ending processes.

use std::{
    io,
    os::windows::process::CommandExt,
    process::{Child, Command},
    ptr::{null_mut, without_provenance_mut},
};

use windows_sys::Win32::{
    Foundation::{GetHandleInformation, HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation},
    System::{
        Console::SetConsoleCtrlHandler,
        JobObjects::{
            JOB_OBJECT_LIMIT_BREAKAWAY_OK, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
            JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
            JobObjectExtendedLimitInformation, QueryInformationJobObject,
        },
        Threading::{
            CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, DETACHED_PROCESS,
        },
    },
};

/// Agent hosts put their commands into a job that ends with them, so the process leaves that job where it may.
/// Blocks.
pub fn spawn_detached(mut command: Command) -> io::Result<Child> {
    let withheld = withhold_inheritable_handles();
    let detached = DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP;
    command.creation_flags(detached | CREATE_BREAKAWAY_FROM_JOB);
    let mut spawned = command.spawn();
    if let Err(error) = &spawned
        && error.kind() == io::ErrorKind::PermissionDenied
    {
        // The job does not let its processes leave.
        command.creation_flags(detached);
        spawned = command.spawn();
    }
    // A command that we run later may need them, as Chrome needs its launcher's debugging pipes.
    for handle in withheld {
        set_inheritable(handle, true);
    }
    spawned
}

/// Internal to tabmux.
#[doc(hidden)]
pub fn children_die_with_our_job() -> bool {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    let size = size_of_val(&limits) as u32;
    // SAFETY: the buffer has the type and size of that class. A null handle means our own job, and with none it fails.
    let succeeded = unsafe {
        QueryInformationJobObject(
            null_mut(),
            JobObjectExtendedLimitInformation,
            (&raw mut limits).cast(),
            size,
            null_mut(),
        )
    };
    if succeeded == 0 {
        return false;
    }
    let flags = limits.BasicLimitInformation.LimitFlags;
    let may_leave =
        flags & (JOB_OBJECT_LIMIT_BREAKAWAY_OK | JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK) != 0;
    let kills_on_close = flags & JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE != 0;
    kills_on_close && !may_leave
}

/// Internal to tabmux.
#[doc(hidden)]
pub fn hide_console(command: &mut Command) {
    command.creation_flags(CREATE_NO_WINDOW);
}

/// Internal to tabmux.
#[doc(hidden)]
pub fn leave_process_group(command: &mut Command) {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP);
}

pub fn prepare_daemon_process(_detached: bool) {
    withhold_inheritable_handles();
}

/// Keeps children from inheriting the handles that are open now, and returns those.
///
/// A long-lived child that inherited our caller's pipes would keep that caller waiting for the end of our output.
/// Behind a launcher we hold more copies of those pipes than our three standard handles.
fn withhold_inheritable_handles() -> Vec<HANDLE> {
    // Windows has no documented list of a process's handles. Their values are small multiples of four.
    const HIGHEST_VALUE: usize = 0xFFFC;
    let mut withheld = Vec::new();
    for value in (4..=HIGHEST_VALUE).step_by(4) {
        let handle = without_provenance_mut(value);
        let mut flags = 0;
        // SAFETY: the call only reads flags, and fails harmlessly on a handle that is not open.
        let is_open = unsafe { GetHandleInformation(handle, &raw mut flags) } != 0;
        if is_open && flags & HANDLE_FLAG_INHERIT != 0 {
            set_inheritable(handle, false);
            withheld.push(handle);
        }
    }
    withheld
}

fn set_inheritable(handle: HANDLE, is_inheritable: bool) {
    let flags = if is_inheritable {
        HANDLE_FLAG_INHERIT
    } else {
        0
    };
    // SAFETY: the call only changes a flag, and fails harmlessly on a handle that is not open.
    unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, flags) };
}

/// Windows has no exec: this waits for the command and exits as it does. Ctrl-C reaches both, and only it reacts.
/// Blocks.
pub fn become_command(mut command: Command) -> io::Error {
    unsafe extern "system" fn ignore(_event: u32) -> i32 {
        1
    }
    // SAFETY: the handler is a static function that touches nothing.
    unsafe { SetConsoleCtrlHandler(Some(ignore), 1) };
    match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}

pub fn shell(line: &str) -> Command {
    let mut command = Command::new("cmd.exe");
    command.arg("/C").raw_arg(line);
    command
}

pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
