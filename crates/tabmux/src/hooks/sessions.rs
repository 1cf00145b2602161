//! Leases that follow an agent's session.

use std::{
    fs,
    io::{self, Read, Write},
    process::{Child, Command, Stdio},
    sync::mpsc,
    time::Duration,
};

use tabmux_base::{
    home::{Home, variable},
    name::Name,
};
use tabmux_guard::{Memory, quote};

use super::{Payload, Reply, guarding, payload::Host, session_records::record_session};

/// Codex gives the hook one second.
const TEARDOWN_WAIT: Duration = Duration::from_millis(250);

/// This is below the deadline of the hook as a whole.
const ATTACH_WAIT: Duration = Duration::from_millis(2500);

pub(super) fn start(home: &Home, payload: &Payload) -> Reply {
    Memory::prune(&home.guard_dir());
    let session = payload.session();
    let mut message = Vec::new();
    for complaint in guarding::patterns(home).complaints {
        message.push(format!("tabmux: {complaint}"));
    }
    if let Some(session) = session
        && let Some(file) = variable("CLAUDE_ENV_FILE")
        && let Err(error) = export_session(&file, session)
    {
        message.push(format!(
            "tabmux: cannot append the session id to {file}: {error}"
        ));
    }
    let name = session.and_then(|session| session.parse::<Name>().ok());
    if payload.host() == Host::Gemini
        && let Some(name) = &name
    {
        record_session(home, name);
    }
    let context = vec![introduction(name.as_ref())];
    Reply {
        message,
        context,
        session: session.map(String::from),
    }
}

pub(super) fn end(home: &Home, session: &str) {
    if home.state_file().exists() || home.link_file().exists() || variable("TABMUX_URL").is_some() {
        let down = tabmux(&["down", &format!("--session={session}")]);
        wait_briefly(down.and_then(tabmux_os::spawn_detached), TEARDOWN_WAIT);
    }
}

/// A session that chose an account's browser keeps it open. Any other device id is none of our business.
pub(super) fn follow_selection(payload: &Payload) {
    let has_failed = payload.0["tool_response"]["isError"] == true;
    if !payload.tool().ends_with("select_browser") || has_failed {
        return;
    }
    let Some(device) = payload.input()["deviceId"].as_str() else {
        return;
    };
    let Some(session) = payload.session() else {
        return;
    };
    let attach = tabmux(&[
        "attach",
        &format!("--device-id={device}"),
        &format!("--session={session}"),
    ]);
    wait_briefly(attach.and_then(|mut command| command.spawn()), ATTACH_WAIT);
}

/// Claude Code runs this file before each shell command.
fn export_session(file: &str, session: &str) -> io::Result<()> {
    let id = quote(session);
    let lines = format!("\nexport TABMUX_SESSION={id}\nexport CLAUDE_SESSION_ID={id}\n");
    let mut file = fs::File::options().append(true).create(true).open(file)?;
    file.write_all(lines.as_bytes())
}

/// What the model is told of tabmux as its session starts.
fn introduction(session: Option<&Name>) -> String {
    let flag = match session {
        Some(name) => format!(" --session {name}"),
        None => String::new(),
    };
    let mut context = format!(
        "This machine shares one Chrome between agents: `tabmux up{flag}` prints a CDP URL with tabs of this session's own \
         (`--sites HOST` brings the user's login), which close when the session ends or on `tabmux down{flag}`.\n\
         `tabmux run -- COMMAND` gives the shared Chrome to a script or tool that would launch a browser itself."
    );
    // After `npx tabmux setup`, only the hook knows where tabmux is.
    if which::which("tabmux").is_err()
        && let Ok(program) = std::env::current_exe()
    {
        context += &format!(
            "\n`tabmux` is not on PATH here: run it as {}.",
            quote(&program.to_string_lossy())
        );
    }
    context
}

fn tabmux(args: &[&str]) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(args)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    Ok(command)
}

/// Waits until the child closes its stdout, or for `limit`. A hook must not fail, so no error here is reported.
fn wait_briefly(child: io::Result<Child>, limit: Duration) {
    let Ok(child) = child else { return };
    let Some(mut stdout) = child.stdout else {
        return;
    };
    let (done, waiting) = mpsc::channel();
    std::thread::spawn(move || done.send(stdout.read_to_end(&mut Vec::new())));
    // The command goes on by itself if it takes longer.
    _ = waiting.recv_timeout(limit);
}
