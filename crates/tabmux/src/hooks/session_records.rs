//! Remembers each agent's session, for a host that does not tell its shell.

use std::{fs, path::PathBuf};

use tabmux_base::{config::Config, files, home::Home, name::Name};
use tabmux_os::Process;

use crate::agent_process::Lineage;

/// Gemini tells its shell nothing of the session, so that is looked up by the agent's process.
pub(super) fn record_session(home: &Home, session: &Name) {
    // The agent's next tabmux command reports a broken config.
    let Ok((config, _)) = Config::load(home) else {
        return;
    };
    let Some(agent) = Lineage::of_this_process().agent(&config) else {
        return;
    };
    remove_records_of_exited_agents(home);
    let record = serde_json::json!([agent, session]).to_string();
    // A hook must not fail. With no record, the session is named after the agent's pid.
    _ = files::write_whole(&record_file(home, agent), record);
}

/// The session that `session-start` last saw in this agent. A record that cannot be read counts as none.
pub fn recorded_for(agent: Process) -> Option<Name> {
    let home = Home::locate().ok()?;
    let text = fs::read(record_file(&home, agent)).ok()?;
    let (process, session): (Process, Name) = serde_json::from_slice(&text).ok()?;
    // The pid may have been another agent's before.
    if process == agent {
        Some(session)
    } else {
        None
    }
}

fn remove_records_of_exited_agents(home: &Home) {
    let Ok(entries) = fs::read_dir(home.dir.join("agents")) else {
        return;
    };
    for entry in entries.flatten() {
        if let Ok(pid) = entry.file_name().to_string_lossy().parse()
            && Process::of(pid).is_none()
        {
            files::remove_file_or_log(&entry.path());
        }
    }
}

fn record_file(home: &Home, agent: Process) -> PathBuf {
    home.dir.join("agents").join(agent.pid.to_string())
}
