//! What a model is told of tabmux as it starts.

use tabmux_base::{home::variable, name::Name};
use tabmux_guard::quote;

use crate::agent_host::Host;

const RUN: &str = "`tabmux run -- COMMAND` gives that Chrome to a script that would launch a browser, and keeps the page of \
    agent-browser, playwright-cli or browser-use from one command to the next.";
const MCP_AND_SANDBOX: &str = "If you have the tools of the MCP server `tabmux` (browser_navigate, tabmux_login and others), \
    they are the simplest way to a browser. In a sandbox they are the only one: there `tabmux up` and `tabmux run` exit 2, \
    and no browser can start.";

pub(super) fn for_session(session: Option<&Name>) -> Option<String> {
    let flag = match session {
        Some(name) => format!(" --session {name}"),
        None => String::new(),
    };
    complete(format!(
        "This machine shares one Chrome between agents: `tabmux up{flag}` prints a CDP URL with tabs of this session's own \
         (`--sites HOST` brings the user's login), which close when the session ends or on `tabmux down{flag}`."
    ))
}

pub(super) fn for_subagent(id: &Name, host: Host) -> Option<String> {
    let mut text = "This machine shares one Chrome between agents: `tabmux up` prints a CDP URL with tabs of your own, which \
        close when you finish or on `tabmux down`. Add `--private` to sign in to a site apart from other agents, or \
        `--sites HOST` for the user's login."
        .to_owned();
    if host == Host::Claude {
        text += &format!(" If a program of yours runs tabmux for you, have it add `--label {id}`.");
    }
    complete(text)
}

/// Gives `None` if another copy of the hook is saying the same.
fn complete(opening: String) -> Option<String> {
    let is_plugins = variable("CLAUDE_PLUGIN_ROOT").is_some();
    if is_plugins && is_in_claudes_settings() {
        return None;
    }
    let mut text = format!("{opening}\n{RUN} {MCP_AND_SANDBOX}");
    // After `npx tabmux setup`, only the hook knows where tabmux is.
    if which::which("tabmux").is_err()
        && let Ok(program) = std::env::current_exe()
    {
        let program = quote(&program.to_string_lossy());
        text += &format!("\n`tabmux` is not on PATH here: run it as {program}.");
    }
    Some(text)
}

/// Whether `setup` has installed the hooks of this release, going by the newest of them.
fn is_in_claudes_settings() -> bool {
    std::fs::read_to_string(Host::Claude.hooks_file())
        .is_ok_and(|text| text.contains(" hook subagent-start"))
}
