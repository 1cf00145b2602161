//! Finding this home's daemon, and starting one.

use std::{
    io::{self, BufRead, BufReader, ErrorKind},
    path::Path,
    process::{Command, Stdio},
};

use tabmux_base::{
    blocking,
    home::{self, Home},
    host_sandbox,
    problem::{Code, Context, Problem, Result},
    program, terminal,
};
use tabmux_os::{LocalStream, Os};

const EPERM: i32 = 1;

pub async fn connect_if_running(home: &Home) -> Result<Option<LocalStream>> {
    const NOBODY_LISTENS: [ErrorKind; 3] = [
        ErrorKind::NotFound,
        ErrorKind::NotADirectory,
        ErrorKind::ConnectionRefused,
    ];
    let socket = home.socket()?;
    match tabmux_os::connect_local(&socket).await {
        Ok(stream) => Ok(Some(stream)),
        Err(error) if NOBODY_LISTENS.contains(&error.kind()) => Ok(None),
        Err(error) => {
            blocking!(host_sandbox::require_outside()).await?;
            // A file's permissions give EACCES instead.
            if Os::CURRENT != Os::Windows && error.raw_os_error() == Some(EPERM) {
                return Err(host_sandbox::unnamed());
            }
            Err(error).or_explain(
                format!("cannot reach the daemon at {}", socket.display()),
                "Run as the user who owns that folder.",
            )
        }
    }
}

/// Starts a daemon, and connects to it or to the rival that won the lock.
pub(super) async fn start_daemon(home: &Home) -> Result<LocalStream> {
    host_sandbox::require_outside()?;
    home.create()?;
    let program = program::install(home)?;
    if tabmux_os::children_die_with_our_job() {
        terminal::note(
            "warning: the daemon and its browsers will end with the program that ran this command, which lets \
             nothing outlive it. `tabmux setup service` starts the daemon apart from it.",
        );
    }
    let report =
        spawn_daemon(home, &program).or_explain("cannot start the daemon", see_log(home))?;
    if let Some(problem) = report {
        return Err(problem);
    }
    let Some(stream) = connect_if_running(home).await? else {
        let error = "the daemon exited right after it started";
        return Err(Problem::new(Code::Stopping, error, see_log(home)));
    };
    Ok(stream)
}

/// The daemon reports with one line of JSON: `null` once it or a rival serves, or else a [`Problem`].
fn spawn_daemon(home: &Home, program: &Path) -> io::Result<Option<Problem>> {
    let log = tabmux_os::private_file()
        .append(true)
        .create(true)
        .open(home.log_file())?;
    let mut command = Command::new(program);
    command
        .args(["serve", "--on-demand"])
        .current_dir(&home.dir);
    if Os::CURRENT == Os::Windows {
        command.arg("--relaunch");
    }
    // The daemon works in another folder than this command, so a relative path would mean something else to it.
    for (name, path) in [
        ("TABMUX_HOME", &home.dir),
        ("TABMUX_CONFIG", &home.config_file),
    ] {
        if home::variable(name).is_some() {
            command.env(name, path);
        }
    }
    // Gemini CLI hands an MCP server this as empty if it is unset, and X11 would take that for a file's name.
    if home::variable("XAUTHORITY").is_none() {
        command.env_remove("XAUTHORITY");
    }
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log);
    let mut line = String::new();
    if let Some(stdout) = tabmux_os::spawn_detached(command)?.stdout {
        BufReader::new(stdout).read_line(&mut line)?;
    }
    serde_json::from_str(&line).map_err(|_| io::Error::other("it exited without a word"))
}

pub(super) fn see_log(home: &Home) -> String {
    format!("See {}.", home.log_file().display())
}
