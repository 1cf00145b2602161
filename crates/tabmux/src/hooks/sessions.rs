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
use tabmux_mcp::callers::{CallRecord, note_session};

use super::{Payload, Reply, guarding, introduction, session_records::record_session};
use crate::{agent_host::Host, agent_process::Lineage};

/// Claude Code gives all hooks at a session's end a second and a half.
const TEARDOWN_WAIT: Duration = Duration::from_millis(250);

/// This is below the deadline of the hook as a whole.
const ATTACH_WAIT: Duration = Duration::from_millis(2500);

pub(super) fn start(home: &Home, payload: &Payload) -> Reply {
    Memory::prune(&home.guard_dir());
    CallRecord::remove_old(home);
    let session = payload.session();
    let mut message = Vec::new();
    for complaint in guarding::patterns(home).complaints {
        message.push(format!("tabmux: {complaint}"));
    }
    if let Some(session) = session
        && let Some(file) = variable("CLAUDE_ENV_FILE")
        && is_claude(payload)
        && let Err(error) = export_session(&file, session)
    {
        message.push(format!(
            "tabmux: cannot append the session id to {file}: {error}"
        ));
    }
    let name = session.and_then(|session| session.parse::<Name>().ok());
    if let Some(name) = &name {
        note_session(home, name, false);
    }
    if payload.host() == Host::Gemini
        && let Some(name) = &name
    {
        record_session(home, name);
    }
    let context = Vec::from_iter(introduction::for_session(name.as_ref()));
    Reply {
        message,
        context,
        session: session.map(String::from),
        ..Reply::default()
    }
}

pub(super) fn end(home: &Home, session: &str) {
    if let Ok(name) = session.parse() {
        note_session(home, &name, true);
    }
    end_leases(home, session, "--with-subagents");
}

/// Runs `tabmux down` for the session, with this flag.
pub(super) fn end_leases(home: &Home, session: &str, flag: &str) {
    if home.state_file().exists() || home.link_file().exists() || variable("TABMUX_URL").is_some() {
        let down = tabmux(&["down", &format!("--session={session}"), flag]);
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

/// Another host may have inherited `CLAUDE_ENV_FILE`, which a person can point at their shell's profile.
fn is_claude(payload: &Payload) -> bool {
    let nearest = Lineage::of_this_process().nearest_host();
    payload.host() == Host::Claude && nearest.is_none_or(|(host, _)| host == Host::Claude)
}

/// Claude Code runs this file before each shell command.
fn export_session(file: &str, session: &str) -> io::Result<()> {
    let id = quote(session);
    let lines = format!("\nexport TABMUX_SESSION={id}\nexport CLAUDE_SESSION_ID={id}\n");
    let mut file = fs::File::options().append(true).create(true).open(file)?;
    file.write_all(lines.as_bytes())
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
