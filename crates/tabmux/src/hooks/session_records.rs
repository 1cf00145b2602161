//! Remembers each agent's session, for a host that does not tell its shell.

use std::{fs, path::PathBuf};

use tabmux_base::{config::Config, files, home::Home, name::Name};
use tabmux_os::Process;

use crate::agent_process;

/// Gemini tells its shell nothing of the session, so that is looked up by the agent's process.
pub(super) fn record_session(home: &Home, session: &Name) {
    let Some(agent) = Config::load(home)
        .ok()
        .and_then(|(config, _)| agent_process::find(&config))
    else {
        return;
    };
    for entry in fs::read_dir(home.dir.join("agents"))
        .into_iter()
        .flatten()
        .flatten()
    {
        if entry
            .file_name()
            .to_string_lossy()
            .parse()
            .is_ok_and(|pid| Process::of(pid).is_none())
        {
            _ = fs::remove_file(entry.path());
        }
    }
    _ = files::write_whole(
        &record_file(home, agent),
        serde_json::json!([agent, session]).to_string(),
    );
}

/// The session that `session-start` last saw in this agent.
pub fn recorded_for(agent: Process) -> Option<Name> {
    let text = fs::read(record_file(&Home::locate().ok()?, agent)).ok()?;
    let (process, session): (Process, Name) = serde_json::from_slice(&text).ok()?;
    (process == agent).then_some(session)
}

fn record_file(home: &Home, agent: Process) -> PathBuf {
    home.dir.join("agents").join(agent.pid.to_string())
}
