//! Whether this command runs in an agent host's sandbox.
//!
//! A sandbox is the person's rule. In one, tabmux takes no lease and starts no daemon, and says what does work there.

use std::net::{Ipv4Addr, TcpListener};

use crate::{
    home::variable,
    problem::{Code, Problem, Result},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sandbox {
    Claude,
    Codex,
    Cursor,
    Gemini,
}

/// What a command can see of its surroundings.
struct Signs<'a> {
    variable: &'a dyn Fn(&str) -> Option<String>,
    /// The file names of the programs above it, and their names in the list of processes.
    ancestors: &'a dyn Fn() -> Vec<String>,
    can_listen: &'a dyn Fn() -> bool,
}

/// Fails in a sandbox. Blocks.
pub fn require_outside() -> Result<()> {
    let signs = Signs {
        variable: &variable,
        ancestors: &ancestor_names,
        can_listen: &|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).is_ok(),
    };
    match detect(&signs) {
        Some(sandbox) => Err(sandbox.problem()),
        None => Ok(()),
    }
}

/// The error for a sandbox that shows only by forbidding what the user's own permissions allow.
pub fn unnamed() -> Problem {
    Problem::new(
        Code::NeedsPerson,
        "this command runs in a sandbox, which keeps it from reaching tabmux",
        USE_MCP,
    )
}

const USE_MCP: &str = "Use the tools of the MCP server `tabmux` instead: browser_navigate, browser_snapshot, \
    tabmux_status and the rest. If this session has none, tell the user, who adds them with `tabmux setup`.";

impl Sandbox {
    fn problem(self) -> Problem {
        let host = match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Cursor => "Cursor",
            Self::Gemini => "Gemini CLI",
        };
        let next = match self {
            Self::Gemini => {
                "Its MCP tools run in that sandbox too. Tell the user that this session has no browser."
            }
            Self::Claude | Self::Codex | Self::Cursor => USE_MCP,
        };
        Problem::new(
            Code::NeedsPerson,
            format!(
                "this command runs in {host}'s sandbox, where it can neither reach tabmux nor start a browser"
            ),
            next,
        )
    }
}

fn detect(signs: &Signs<'_>) -> Option<Sandbox> {
    let is_set = |name: &str| (signs.variable)(name).is_some();
    if is_set("SANDBOX_RUNTIME") {
        return Some(Sandbox::Claude);
    }
    if is_set("CURSOR_SANDBOX") {
        return Some(Sandbox::Cursor);
    }
    if is_set("GEMINI_CLI") && (signs.variable)("SANDBOX").as_deref() == Some("sandbox-exec") {
        return Some(Sandbox::Gemini);
    }
    // Codex sets this one on macOS alone.
    if is_set("CODEX_SANDBOX") {
        return Some(Sandbox::Codex);
    }
    let forbids_network = is_set("CODEX_SANDBOX_NETWORK_DISABLED");
    if !forbids_network && !is_set("CODEX_THREAD_ID") {
        return None;
    }
    let ancestors = (signs.ancestors)();
    if ancestors.iter().any(|name| name == "codex-linux-sandbox") {
        return Some(Sandbox::Codex);
    }
    // A command that the person has let out of the sandbox still has the variable. It can see Codex, and open a port.
    let sees_codex = ancestors.iter().any(|name| name.starts_with("codex"));
    if forbids_network && !(sees_codex && (signs.can_listen)()) {
        return Some(Sandbox::Codex);
    }
    None
}

fn ancestor_names() -> Vec<String> {
    let mut names = Vec::new();
    for ancestor in tabmux_os::ancestors() {
        if let Some(program) = ancestor.args.first()
            && let Some(file_name) = program.rsplit(['/', '\\']).next()
        {
            names.push(file_name.to_owned());
        }
        names.push(ancestor.name);
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_hosts_sandbox_is_told_from_a_command_that_was_let_out() {
        const NO_NETWORK: &str = "CODEX_THREAD_ID=t CODEX_SANDBOX_NETWORK_DISABLED=1";
        let cases = [
            ("", "bash claude", true, None),
            ("SANDBOX_RUNTIME=1", "bash", true, Some(Sandbox::Claude)),
            ("CURSOR_SANDBOX=native", "", true, Some(Sandbox::Cursor)),
            (
                "GEMINI_CLI=1 SANDBOX=sandbox-exec",
                "",
                true,
                Some(Sandbox::Gemini),
            ),
            ("SANDBOX=sandbox-exec", "", true, None),
            (
                "CODEX_SANDBOX=seatbelt",
                "codex",
                true,
                Some(Sandbox::Codex),
            ),
            ("CODEX_THREAD_ID=t", "bash codex", true, None),
            (
                "CODEX_THREAD_ID=t",
                "bash codex-linux-sandbox codex",
                true,
                Some(Sandbox::Codex),
            ),
            (NO_NETWORK, "bash codex", true, None),
            (NO_NETWORK, "bash codex", false, Some(Sandbox::Codex)),
            (NO_NETWORK, "bash", true, Some(Sandbox::Codex)),
        ];
        for (variables, ancestors, can_listen, expected) in cases {
            let signs = Signs {
                variable: &|wanted| {
                    let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
                    let (_, value) = pairs.find(|(name, _)| *name == wanted)?;
                    Some(value.to_owned())
                },
                ancestors: &|| ancestors.split(' ').map(String::from).collect(),
                can_listen: &|| can_listen,
            };
            assert_eq!(detect(&signs), expected, "{variables} below {ancestors}");
        }
    }
}
