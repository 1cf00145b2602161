//! What only Windows has: jobs, consoles, locked programs and the registry.

use std::{
    env, fs,
    os::windows::process::CommandExt,
    path::Path,
    process::{self, Command, Output},
    ptr::null,
};

use serde_json::Value;
use tabmux_os::Process;
use windows_sys::Win32::System::{
    JobObjects::{
        AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
        JobObjectExtendedLimitInformation, SetInformationJobObject,
    },
    Threading::{CREATE_NO_WINDOW, GetCurrentProcess},
};

use crate::{TABMUX, eventually, isolated, scratch_home, tabmux};

pub fn check_all() {
    the_daemon_leaves_its_callers_job();
    a_job_that_cannot_be_left_gets_a_warning();
    commands_behind_a_launcher_share_their_shells_session();
    the_program_can_be_replaced_while_the_daemon_runs();
    // This one writes a browser's policy, which is harmless only in Wine's own registry.
    if is_wine() {
        a_policy_that_forces_a_profile_keeps_the_browser_from_starting();
    }
}

fn is_wine() -> bool {
    env::var_os("WINEPREFIX").is_some()
}

/// With `--job LIMITS ARG…` this program plays an agent's host: it runs tabmux in a job that ends with it.
/// With `--shell` it plays a shell that runs two commands through a launcher, and prints their output.
pub fn play_host_if_asked() {
    let args = Vec::from_iter(env::args().skip(1));
    match args.first().map(String::as_str) {
        Some("--job") => {
            join_new_job(args[1].parse().unwrap());
            let status = Command::new(TABMUX).args(&args[2..]).status().unwrap();
            process::exit(status.code().unwrap());
        }
        Some("--shell") => {
            for _ in 0..2 {
                let mut launcher = Command::new(env::current_exe().unwrap());
                assert!(
                    launcher
                        .args(["--job", "0", "up", "--json"])
                        .status()
                        .unwrap()
                        .success()
                );
            }
            process::exit(0);
        }
        _ => {}
    }
}

#[allow(unsafe_code)]
fn join_new_job(flags: u32) {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = flags;
    let size = size_of_val(&limits) as u32;
    // SAFETY: the buffer has the type and size of that class, and the job's handle stays open until this process ends.
    unsafe {
        let job = CreateJobObjectW(null(), null());
        assert_ne!(
            SetInformationJobObject(
                job,
                JobObjectExtendedLimitInformation,
                (&raw const limits).cast(),
                size
            ),
            0
        );
        assert_ne!(AssignProcessToJobObject(job, GetCurrentProcess()), 0);
    }
}

fn up_in_job(home: &Path, flags: u32) -> Output {
    let mut host = isolated(env::current_exe().unwrap(), home);
    let output = host
        .args(["--job", &flags.to_string(), "up", "--session", "a"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    output
}

fn status(home: &Path) -> Value {
    serde_json::from_str(&tabmux(home, "status --json", "")).unwrap()
}

fn the_daemon_leaves_its_callers_job() {
    let scratch = scratch_home();
    let output = up_in_job(
        scratch.path(),
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    );
    assert!(
        !String::from_utf8_lossy(&output.stderr).contains("warning"),
        "{output:?}"
    );
    assert_eq!(status(scratch.path())["leases"], 1);
    tabmux(scratch.path(), "stop", "");
}

fn a_job_that_cannot_be_left_gets_a_warning() {
    let scratch = scratch_home();
    let output = up_in_job(scratch.path(), JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE);
    // Wine enforces a job's limits, but reports every job as having none.
    if !is_wine() {
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("tabmux setup service"),
            "{output:?}"
        );
    }
    assert!(
        eventually(|| status(scratch.path())["pid"].is_null()),
        "the warning is true"
    );
}

fn commands_behind_a_launcher_share_their_shells_session() {
    let scratch = scratch_home();
    let mut shell = isolated(env::current_exe().unwrap(), scratch.path());
    shell.arg("--shell").creation_flags(CREATE_NO_WINDOW);
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(status(scratch.path())["leases"], 1, "{output:?}");
    tabmux(scratch.path(), "stop", "");
}

fn the_program_can_be_replaced_while_the_daemon_runs() {
    let scratch = scratch_home();
    let installed = scratch.path().join("installed.exe");
    fs::copy(TABMUX, &installed).unwrap();
    let output = isolated(&installed, scratch.path())
        .args(["up", "--session", "a"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");

    let daemon = Process::of(status(scratch.path())["pid"].as_u64().unwrap() as u32).unwrap();
    assert!(eventually(
        || fs::write(&installed, "a newer version").is_ok()
    ));
    assert!(daemon.is_alive());
    tabmux(scratch.path(), "stop", "");
}

fn a_policy_that_forces_a_profile_keeps_the_browser_from_starting() {
    let scratch = scratch_home();
    let policies = windows_registry::CURRENT_USER
        .create(r"SOFTWARE\Policies\Google\Chrome")
        .unwrap();
    policies.set_string("UserDataDir", r"C:\profile").unwrap();
    let output = isolated(TABMUX, scratch.path())
        .args(["up", "--session", "a"])
        .output();
    policies.remove_value("UserDataDir").unwrap();

    let output = output.unwrap();
    assert_eq!(output.status.code(), Some(3), "{output:?}");
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("the policy UserDataDir is set"),
        "{output:?}"
    );
    assert!(!tabmux(scratch.path(), "events", "").contains("browser-start"));
    tabmux(scratch.path(), "stop", "");
}
