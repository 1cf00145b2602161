//! What is known of a session besides its name: its account, where it runs, and how it is resumed.

use std::{process::Stdio, time::Duration};

use tabmux_base::{
    config::Config,
    home::{Home, variable},
    name::Name,
    problem::{Problem, Result},
};

use super::{list, output};
use crate::{agent_host::Host, agent_process::Lineage};

/// The variable in which each agent host gives its session id, and the command that resumes such a session.
const SESSION_VARIABLES: [(&str, Host, &str); 4] = [
    ("CLAUDE_SESSION_ID", Host::Claude, RESUME_CLAUDE),
    ("CLAUDE_CODE_SESSION_ID", Host::Claude, RESUME_CLAUDE),
    ("CODEX_THREAD_ID", Host::Codex, "codex resume"),
    (
        "CURSOR_CONVERSATION_ID",
        Host::Cursor,
        "cursor-agent --resume",
    ),
];
const RESUME_CLAUDE: &str = "claude --resume";
/// How long `origin_command` and `account_detector` may take.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(3);

/// The command that resumes the session, where its host is known. Only Claude Code uses accounts.
pub fn resume(session: &Name, has_account: bool) -> Option<String> {
    for (name, _, command) in SESSION_VARIABLES {
        if variable(name).is_some_and(|id| session.is(&id)) {
            return Some(format!("{command} {session}"));
        }
    }
    if has_account {
        return Some(format!("{RESUME_CLAUDE} {session}"));
    }
    None
}

/// The program in which the agent runs. In a container its process is out of sight, but its variables may not be.
pub fn host(lineage: &Lineage) -> Option<Host> {
    if let Some((host, _)) = lineage.nearest_host() {
        return Some(host);
    }
    for (name, host, _) in SESSION_VARIABLES {
        if variable(name).is_some() {
            return Some(host);
        }
    }
    None
}

/// The account that nobody named with a flag: a variable's, the one that the session already uses, or the detector's.
pub async fn account(home: &Home, session: &Name, config: &Config) -> Result<Option<Name>> {
    for name in ["TABMUX_ACCOUNT", "CLAUDE_BROWSER_ACCOUNT"] {
        if let Some(text) = variable(name) {
            return Ok(Some(parse_account(name, &text)?));
        }
    }
    let detector = unless_blank(config.account_detector.as_deref());
    if detector.is_none() && !home.dir.join("templates").exists() {
        return Ok(None);
    }
    // A change of the machine's Claude login must not move a live session to another account.
    for browser in list::fetch(home).await?.browsers {
        let is_in_use = browser
            .leases
            .iter()
            .any(|lease| lease.settings.session == *session);
        if is_in_use && browser.account.is_some() {
            return Ok(browser.account);
        }
    }
    match detector {
        Some(detector) => detect_account(detector).await,
        None => Ok(None),
    }
}

/// Where the agent runs, for a person who wants to find it.
pub async fn origin(flag: Option<String>, config: &Config) -> Option<String> {
    if flag.is_some() {
        return flag;
    }
    if let Some(command) = unless_blank(config.origin_command.as_deref()) {
        match first_line_of(command).await {
            Ok(line) if line.is_empty() => {}
            Ok(line) => return Some(line),
            Err(why) => output::warn(format!("origin_command {why}, so it is ignored.")),
        }
    }
    for (tool, name) in [("herdr", "HERDR_PANE_ID"), ("tmux", "TMUX_PANE")] {
        if let Some(pane) = variable(name) {
            return Some(format!("{tool}:{pane}"));
        }
    }
    match tabmux_os::terminal_name() {
        Some(terminal) => Some(format!("bare:{terminal}")),
        None => Some("bare".to_owned()),
    }
}

fn parse_account(source: &str, text: &str) -> Result<Name> {
    text.parse().map_err(|why| {
        Problem::invalid(
            format!("bad account from {source}: {why}"),
            "Correct it, or pass --account.",
        )
    })
}

async fn detect_account(detector: &str) -> Result<Option<Name>> {
    let line = match first_line_of(detector).await {
        Ok(line) => line,
        Err(why) => {
            output::warn(format!("account_detector {why}, so no account is used."));
            return Ok(None);
        }
    };
    match line.split_whitespace().next() {
        Some(word) => Ok(Some(parse_account("account_detector", word)?)),
        None => Ok(None),
    }
}

fn unless_blank(command: Option<&str>) -> Option<&str> {
    command.filter(|command| !command.trim().is_empty())
}

/// Runs a shell command, and gives the first line that it prints. The error follows the command's name in a warning.
async fn first_line_of(shell_command: &str) -> Result<String, String> {
    let mut command = tokio::process::Command::from(tabmux_os::shell(shell_command));
    // Under `run`, stdin carries the command's own protocol.
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = match tokio::time::timeout(COMMAND_TIMEOUT, running).await {
        Ok(Ok(output)) => output,
        Ok(Err(error)) => return Err(format!("could not be run ({error})")),
        Err(_) => return Err("took too long".to_owned()),
    };
    if !output.status.success() {
        return Err(format!("failed ({})", output.status));
    }
    let text = String::from_utf8_lossy(&output.stdout);
    let line = text.trim().lines().next().unwrap_or_default();
    Ok(line.trim().chars().take(200).collect())
}
