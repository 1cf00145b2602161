//! Telling Claude Code's subagents apart, in their shells and in their MCP calls.
//!
//! A subagent's shell has nothing that its parent's lacks, so the hook marks each of its commands that runs tabmux. The
//! mark is a comment, which tabmux then finds in the arguments of the shell above it. Claude Code applies the person's
//! permission rules to the changed command alone: an added flag would get past a rule that denies the exact command,
//! and an added variable would need approval where the command did not. A comment changes no rule's verdict.
//!
//! A job in the background may outlive that shell, so there the variable is added too, and the person may be asked.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;
use tabmux_base::{
    home::{Home, expand_tilde},
    name::Name,
    terminal,
};
use tabmux_guard::{Dialect, Invocation, invocations};
use tabmux_mcp::callers::CallRecord;

use super::{Payload, Reply, introduction};
use crate::agent_host::Host;

const MARK: &str = "# tabmux-subagent=";
pub const VARIABLE: &str = "TABMUX_SUBAGENT";
/// These take the word "tabmux" as a text or a file's name.
const RUN_NOTHING: [&str; 12] = [
    "cat", "cd", "echo", "git", "grep", "head", "ls", "printf", "rg", "sed", "tail", "wc",
];
const LARGEST_SCRIPT: u64 = 256 << 10;

pub(super) fn start(payload: &Payload) -> Reply {
    let text = payload
        .subagent()
        .and_then(|id| introduction::for_subagent(&id, payload.host()));
    Reply {
        context: Vec::from_iter(text),
        ..Reply::default()
    }
}

/// Notes who is about to make an MCP call. `tabmux mcp` may have been registered under any name, so any server's counts.
pub(super) fn record_mcp_call(home: &Home, payload: &Payload) {
    if payload.host() == Host::Claude
        && payload.tool().starts_with("mcp__")
        && let Some(Ok(call)) = payload.call_id().map(str::parse::<Name>)
        && let Some(Ok(session)) = payload.session().map(str::parse)
    {
        let subagent = payload.subagent();
        if let Err(error) = (CallRecord { session, subagent }).save(home, &call) {
            terminal::note(format!("cannot note who makes this call: {error}"));
        }
    }
}

/// The tool's input with its command marked, if it is a subagent's and runs tabmux.
pub(super) fn marked_input(payload: &Payload) -> Option<Value> {
    let dialect = match payload.tool() {
        "Bash" | "Monitor" => Dialect::Posix,
        "PowerShell" => Dialect::PowerShell,
        _ => return None,
    };
    if payload.host() != Host::Claude {
        return None;
    }
    let id = payload.subagent()?;
    // On a line of its own, it cannot become part of a here-document's end or of another comment.
    let mark = format!("\n{MARK}{id}");
    let mut input = payload.0.get("tool_input")?.clone();
    let command = input.get("command")?.as_str()?;
    let programs = invocations(command, dialect);
    if command.ends_with(&mark) || !may_run_tabmux(command, &programs, payload.cwd()) {
        return None;
    }
    let mut marked = format!("{command}{mark}");
    let outlives_shell = programs
        .iter()
        .any(|program| program.is_in_background || program.name == "setsid");
    if outlives_shell && dialect == Dialect::Posix {
        marked.insert_str(0, &format!("export {VARIABLE}={id}; "));
    }
    input["command"] = marked.into();
    Some(input)
}

/// The subagent that the nearest marked command names.
pub fn marked_in<'a>(mut args: impl Iterator<Item = &'a String>) -> Option<Name> {
    let (_, after) = args.find_map(|arg| arg.rsplit_once(MARK))?;
    // The host puts quotes and commands of its own around the one that it was given.
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    after.split(|c| !is_in_name(c)).next()?.parse().ok()
}

/// A mark does no harm, so in doubt there is one. Other commands are left to any other hook that changes them.
fn may_run_tabmux(command: &str, programs: &[Invocation], mut cwd: PathBuf) -> bool {
    for program in programs {
        if command.contains("tabmux") && !RUN_NOTHING.contains(&program.name.as_str()) {
            return true;
        }
        let operand = program
            .args
            .iter()
            .find(|arg| !arg.starts_with('-'))
            .map(String::as_str);
        let script = match program.name.as_str() {
            "cd" => {
                cwd.push(expand_tilde(operand.unwrap_or("~")));
                None
            }
            "sh" | "bash" | "zsh" | "source" | "." | "node" | "python" | "python3" => operand,
            "npm" | "pnpm" | "yarn" | "bun" => Some("package.json"),
            "make" => Some("Makefile"),
            _ if program.program.contains('/') => Some(program.program.as_str()),
            _ => None,
        };
        if script.is_some_and(|script| mentions_tabmux(&cwd.join(expand_tilde(script)))) {
            return true;
        }
    }
    false
}

fn mentions_tabmux(script: &Path) -> bool {
    let is_small_file = script
        .metadata()
        .is_ok_and(|file| file.is_file() && file.len() <= LARGEST_SCRIPT);
    is_small_file && fs::read_to_string(script).is_ok_and(|text| text.contains("tabmux"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_subagents_command_that_runs_tabmux_is_marked_and_the_mark_is_found_again() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("with.sh"), "tabmux up").unwrap();
        fs::write(dir.path().join("without.sh"), "true").unwrap();
        fs::create_dir(dir.path().join("sub")).unwrap();
        fs::write(dir.path().join("sub/package.json"), "tabmux run").unwrap();
        for (command, agent, is_marked) in [
            ("cd sub && npm test", json!("a1"), true),
            ("npm test", json!("a1"), false),
            ("T=/bin/tabmux; $T up", json!("a1"), true),
            ("tabmux up", json!("a1"), true),
            ("url=$(npx tabmux up) # for later", json!("a1"), true),
            ("bash -e with.sh", json!("a1"), true),
            ("./with.sh", json!("a1"), true),
            ("./without.sh", json!("a1"), false),
            ("grep tabmux with.sh", json!("a1"), false),
            ("tabmux up", Value::Null, false),
            ("tabmux up", json!("a1\nrm -r x"), false),
            ("tabmux up\n# tabmux-subagent=a1", json!("a1"), false),
            ("tabmux up\n# tabmux-subagent=other", json!("a1"), true),
        ] {
            let input = json!({"command": command, "timeout": 5});
            let payload = json!({"tool_name": "Bash", "tool_input": input, "agent_id": agent, "cwd": dir.path()});
            let marked = marked_input(&Payload(payload));
            assert_eq!(marked.is_some(), is_marked, "{command}");
            if let Some(marked) = marked {
                assert_eq!(marked["timeout"], 5);
                let shell = [format!(
                    "eval '{}' && pwd",
                    marked["command"].as_str().unwrap()
                )];
                assert_eq!(marked_in(shell.iter()), "a1".parse().ok());
            }
        }
    }
}
