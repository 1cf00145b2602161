//! Who is calling: the session, the process that owns it, and where it runs.

use std::{process::Stdio, time::Duration};

use tabmux_base::{
    config::Config,
    home::{Home, variable},
    name::Name,
    problem::{Problem, Result},
};
use tabmux_os::Process;

use super::{list, output};
use crate::hooks::sessions::recorded_for;

const SESSION_VARIABLES: [&str; 5] = [
    "TABMUX_SESSION",
    "CLAUDE_SESSION_ID",
    "CLAUDE_CODE_SESSION_ID",
    "CODEX_THREAD_ID",
    "CURSOR_CONVERSATION_ID",
];
const ORIGIN_TIMEOUT: Duration = Duration::from_secs(3);

/// The session id: the flag, an agent host's variable, or one made from the owner or the terminal.
pub fn session(flag: Option<Name>, owner: Option<Process>) -> Result<Name> {
    if let Some(name) = flag {
        return Ok(name);
    }
    let given = SESSION_VARIABLES
        .iter()
        .find_map(|name| Some((*name, variable(name)?)));
    let (source, text) = given.unwrap_or_else(|| match owner {
        Some(owner) => (
            "the owner",
            recorded_for(owner).map_or(format!("pid-{}", owner.pid), |name| name.to_string()),
        ),
        None => ("the terminal", format!("shell-{}", tabmux_os::shell_id())),
    });
    text.parse().map_err(|why| {
        Problem::invalid(
            format!("bad session id in {source}: {why}"),
            "Correct it, or pass --session.",
        )
    })
}

/// The command that resumes the session, where its host is known. Only Claude Code uses accounts.
pub fn resume(session: &Name, has_account: bool) -> Option<String> {
    let hosts = [
        ("CLAUDE_SESSION_ID", "claude --resume"),
        ("CLAUDE_CODE_SESSION_ID", "claude --resume"),
        ("CODEX_THREAD_ID", "codex resume"),
        ("CURSOR_CONVERSATION_ID", "cursor-agent --resume"),
    ];
    let known = hosts
        .iter()
        .find(|(name, _)| variable(name).is_some_and(|id| session.is(&id)));
    known
        .or(hosts.first().filter(|_| has_account))
        .map(|(_, command)| format!("{command} {session}"))
}

/// The account that nobody named with a flag: a variable's, the one that the session already uses, or the detector's.
pub async fn account(home: &Home, session: &Name, config: &Config) -> Result<Option<Name>> {
    let parse = |source: &str, text: &str| {
        let bad = |why| {
            Problem::invalid(
                format!("bad account from {source}: {why}"),
                "Correct it, or pass --account.",
            )
        };
        text.parse().map(Some).map_err(bad)
    };
    if let Some((name, text)) = ["TABMUX_ACCOUNT", "CLAUDE_BROWSER_ACCOUNT"]
        .iter()
        .find_map(|name| Some((name, variable(name)?)))
    {
        return parse(name, &text);
    }
    let detector = config
        .account_detector
        .as_deref()
        .filter(|command| !command.trim().is_empty());
    if detector.is_none() && !home.dir.join("templates").exists() {
        return Ok(None);
    }
    // A change of the machine's Claude login must not move a live session to another account.
    let mut browsers = list::fetch(home).await?.browsers;
    browsers.retain(|browser| {
        browser
            .leases
            .iter()
            .any(|lease| lease.settings.session == *session)
    });
    if let Some(account) = browsers.into_iter().find_map(|browser| browser.account) {
        return Ok(Some(account));
    }
    let Some(detector) = detector else {
        return Ok(None);
    };
    let line = first_line_of(detector).await.inspect_err(|why| {
        output::note(format!(
            "warning: account_detector {why}, so no account is used."
        ))
    });
    line.unwrap_or_default()
        .split_whitespace()
        .next()
        .map_or(Ok(None), |word| parse("account_detector", word))
}

/// Where the agent runs, for a person who wants to find it.
pub async fn origin(flag: Option<String>, config: &Config) -> Option<String> {
    if flag.is_some() {
        return flag;
    }
    if let Some(command) = config
        .origin_command
        .as_deref()
        .filter(|command| !command.trim().is_empty())
    {
        match first_line_of(command).await {
            Ok(line) if line.is_empty() => {}
            Ok(line) => return Some(line),
            Err(why) => output::note(format!("warning: origin_command {why}, so it is ignored.")),
        }
    }
    let pane = |tool: &str, name| variable(name).map(|pane| format!("{tool}:{pane}"));
    let bare = || {
        tabmux_os::terminal_name()
            .map_or_else(|| "bare".to_owned(), |terminal| format!("bare:{terminal}"))
    };
    pane("herdr", "HERDR_PANE_ID")
        .or_else(|| pane("tmux", "TMUX_PANE"))
        .or_else(|| Some(bare()))
}

async fn first_line_of(line: &str) -> Result<String, String> {
    let mut command = tokio::process::Command::from(tabmux_os::shell(line));
    // Under `run`, stdin carries the command's own protocol.
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(ORIGIN_TIMEOUT, output)
        .await
        .map_err(|_| "took too long")?;
    match output.map_err(|error| format!("could not be run ({error})"))? {
        output if output.status.success() => {
            let text = String::from_utf8_lossy(&output.stdout);
            Ok(text
                .trim()
                .lines()
                .next()
                .unwrap_or_default()
                .trim()
                .chars()
                .take(200)
                .collect())
        }
        output => Err(format!("failed ({})", output.status)),
    }
}
