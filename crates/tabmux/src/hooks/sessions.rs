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

pub(super) fn start(home: &Home, payload: &Payload) -> Reply {
    Memory::prune(&home.guard_dir());
    let session = payload.session();
    let mut message: Vec<_> = guarding::patterns(home)
        .complaints
        .iter()
        .map(|it| format!("tabmux: {it}"))
        .collect();
    if let (Some(session), Some(file)) = (session, variable("CLAUDE_ENV_FILE")) {
        let lines = format!(
            "\nexport TABMUX_SESSION={0}\nexport CLAUDE_SESSION_ID={0}\n",
            quote(session)
        );
        let written = fs::File::options()
            .append(true)
            .create(true)
            .open(&file)
            .and_then(|mut file| file.write_all(lines.as_bytes()));
        message.extend(
            written
                .err()
                .map(|error| format!("tabmux: cannot append the session id to {file}: {error}")),
        );
    }
    let name = session.and_then(|session| session.parse::<Name>().ok());
    if let (Host::Gemini, Some(name)) = (payload.host(), &name) {
        record_session(home, name);
    }
    let flag = name
        .map(|name| format!(" --session {name}"))
        .unwrap_or_default();
    let mut context = format!(
        "This machine shares one Chrome between agents: `tabmux up{flag}` prints a CDP URL with tabs of this session's own \
         (`--sites HOST` brings the user's login), which close when the session ends or on `tabmux down{flag}`.\n\
         `tabmux run -- COMMAND` gives the shared Chrome to a script or tool that would launch a browser itself."
    );
    // After `npx tabmux setup`, only the hook knows where tabmux is.
    if let (Err(_), Ok(program)) = (which::which("tabmux"), std::env::current_exe()) {
        context += &format!(
            "\n`tabmux` is not on PATH here: run it as {}.",
            quote(&program.to_string_lossy())
        );
    }
    Reply {
        message,
        context: vec![context],
        session: session.map(String::from),
    }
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

fn wait_briefly(child: io::Result<Child>, limit: Duration) {
    let (done, waiting) = mpsc::channel();
    std::thread::spawn(move || {
        done.send(
            child
                .ok()
                .and_then(|child| child.stdout)
                .map(|mut out| out.read_to_end(&mut Vec::new())),
        )
    });
    _ = waiting.recv_timeout(limit);
}

pub(super) fn end(home: &Home, session: &str) {
    if home.state_file().exists() || home.link_file().exists() || variable("TABMUX_URL").is_some() {
        let down = tabmux(&["down", &format!("--session={session}")]);
        wait_briefly(down.and_then(tabmux_os::spawn_detached), TEARDOWN_WAIT);
    }
}

/// A session that chose an account's browser keeps it open. Any other device id is none of our business.
pub(super) fn follow_selection(payload: &Payload) {
    let device = payload.input()["deviceId"]
        .as_str()
        .filter(|_| payload.tool().ends_with("select_browser"));
    if let (Some(device), Some(session), false) = (
        device,
        payload.session(),
        payload.0["tool_response"]["isError"] == true,
    ) {
        let attach = tabmux(&[
            "attach",
            &format!("--device-id={device}"),
            &format!("--session={session}"),
        ]);
        wait_briefly(
            attach.and_then(|mut command| command.spawn()),
            Duration::from_millis(2500),
        );
    }
}
