//! agent-browser, playwright-cli and browser-use's CLI: short commands in front of a helper process that has the page.

use std::process::Command;

use tabmux_api::types::LeaseGrant;
use tabmux_base::{
    helper_processes::{self, HelperFolder},
    home::{Home, variable},
    problem::{Context, Problem, Result},
    random::is_hex_of,
};
use tabmux_guard::{Dialect, Invocation, invocations, quote};

/// Programs and packages.
const TOOLS: [&str; 6] = [
    "agent-browser",
    "playwright-cli",
    "@playwright/cli",
    "browser-use",
    "browseruse",
    "browser-harness",
];
/// Where each tool keeps its helpers' sockets and records.
const FOLDER_VARIABLES: [&str; 5] = [
    "AGENT_BROWSER_SOCKET_DIR",
    "PWTEST_DAEMON_SESSION_DIR",
    "PWTEST_SOCKETS_DIR",
    "BH_RUNTIME_DIR",
    "BH_TMP_DIR",
];
/// What each tool calls its helper.
const NAME_VARIABLES: [&str; 3] = ["AGENT_BROWSER_SESSION", "PLAYWRIGHT_CLI_SESSION", "BU_NAME"];

/// Whether the command runs one of these tools once. A script with several of their commands is whole by itself, and
/// gets a lease of its own. This fails for a command that would leave its lease.
pub fn is_one_step(words: &[String]) -> Result<bool> {
    let quoted: Vec<_> = words.iter().map(|word| quote(word)).collect();
    let mut found = invocations(&quoted.join(" "), Dialect::Posix);
    found.retain(is_tool);
    for tool in &found {
        if let Some(flag) = way_out(tool) {
            return Err(Problem::invalid(
                format!(
                    "with {flag}, {} would leave its lease for another browser",
                    tool.program
                ),
                "Leave it out. For tabs of its own in your everyday Chrome, use `tabmux run --browser mine --`.",
            ));
        }
    }
    Ok(found.len() == 1)
}

/// Keeps the command from finding any helper but its own lease's. This is done for every command, since a script may
/// run one of the tools.
pub fn keep_apart(command: &mut Command, home: &Home, grant: &LeaseGrant) -> Result<()> {
    let name = helper_processes::folder_name(grant.secret());
    command.env(helper_processes::VARIABLE, name.folded());
    command.env_remove("AGENT_BROWSER_AUTO_CONNECT");
    for variable_name in NAME_VARIABLES {
        // The person's own name is safe within the lease's folder, and an outer run's is not theirs.
        if variable(variable_name).is_none_or(|value| value.starts_with("tabmux-")) {
            command.env(variable_name, format!("tabmux-{}", &name.folded()[..6]));
        }
    }
    // A daemon on another machine could not remove the folder.
    if variable("TABMUX_URL").is_some() {
        return Ok(());
    }
    let folder = HelperFolder::new(home, name).create().or_explain(
        format!("cannot make a folder in {}", home.dir.display()),
        "Check that the disk has room.",
    )?;
    for variable_name in FOLDER_VARIABLES {
        command.env(variable_name, &folder);
    }
    Ok(())
}

fn is_tool(invocation: &Invocation) -> bool {
    // npx and uvx take a version after the package's name.
    let is_called = |tool: &str| {
        let versioned = invocation.program.strip_prefix(tool);
        invocation.name == tool
            || versioned.is_some_and(|rest| rest.is_empty() || rest.starts_with(['@', '=', '[']))
    };
    let first_arg = invocation.args.first().map(String::as_str);
    let is_playwright = is_called("playwright") || is_called("playwright-core");
    let is_server = invocation.args.iter().any(|arg| arg == "--mcp") || first_arg == Some("mcp");
    !is_server && (TOOLS.into_iter().any(is_called) || is_playwright && first_arg == Some("cli"))
}

/// The argument with which a tool would go to another browser than the one that its variables name.
fn way_out(tool: &Invocation) -> Option<&str> {
    let is_agent_browser = tool.name.starts_with("agent-browser");
    for (index, arg) in tool.args.iter().enumerate() {
        let next = tool.args.get(index + 1).map_or("", String::as_str);
        let (word, value) = arg.split_once('=').unwrap_or((arg, next));
        // A word further on may be a text to type or to look for.
        let is_subcommand = tool.args[..index]
            .iter()
            .all(|before| before.starts_with('-') || before == "cli");
        let leaves = match word {
            "--auto-connect" => value != "false",
            // agent-browser's loads an extension into a browser that it launches.
            "--extension" => !is_agent_browser,
            "--cdp" | "--endpoint" => !leads_to_a_lease(value),
            "connect" | "attach" => {
                is_subcommand && !value.starts_with('-') && !leads_to_a_lease(value)
            }
            _ => false,
        };
        if leaves {
            return Some(word);
        }
    }
    None
}

fn leads_to_a_lease(address: &str) -> bool {
    let last_part = address.rsplit('/').next().unwrap_or_default();
    is_hex_of::<16>(last_part)
        || ["{cdp}", "{port}", "TABMUX_", "/cdp?"]
            .iter()
            .any(|sign| address.contains(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_is_known_however_it_is_started() {
        for (line, expected) in [
            ("agent-browser open x", Some(true)),
            ("/p/node_modules/.bin/agent-browser snapshot", Some(true)),
            ("npx -y agent-browser@0.41 open x", Some(true)),
            ("npx @playwright/cli@latest open", Some(true)),
            ("npx playwright cli open", Some(true)),
            ("uvx browser-use[cli]", Some(true)),
            ("sh -c agent-browser", Some(true)),
            ("npx playwright test", Some(false)),
            ("node agent-browser.test.js", Some(false)),
            ("echo agent-browser", Some(false)),
            ("browser-use --mcp", Some(false)),
            ("sh -c agent-browser;agent-browser", Some(false)),
            ("agent-browser --cdp {cdp} click connect", Some(true)),
            ("playwright-cli attach --cdp={cdp}", Some(true)),
            ("playwright-cli attach --cdp=chrome", None),
            ("playwright-cli -s=x attach msedge", None),
            ("agent-browser --cdp 9222 open", None),
            ("agent-browser connect 9222", None),
            ("agent-browser --auto-connect open", None),
            ("playwright-cli attach --extension=chrome", None),
        ] {
            let words: Vec<_> = line.split(' ').map(String::from).collect();
            assert_eq!(is_one_step(&words).ok(), expected, "{line}");
        }
    }
}
