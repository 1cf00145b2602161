//! The hooks in each agent host's settings.

use std::path::Path;

use jsonc_parser::cst::{CstArray, CstNode, CstObject};
use serde_json::{Value, json};
use tabmux_os::Os;

use super::json_file;
use crate::{agent_host::Host, hooks::Event};

const TIMEOUT_SECONDS: u32 = 5;

/// The text with our hooks, or with no `program` without them. The error is what is wrong in it.
pub fn edit(host: Host, text: &str, program: Option<&Path>) -> Result<String, String> {
    let program = program.map(|path| command_word(host, Os::CURRENT, &path.to_string_lossy()));
    let edited = json_file::edited(text, host == Host::Gemini, |root| {
        edit_root(host, root, program.as_deref())
    })?;
    Ok(edited.unwrap_or(text.to_owned()))
}

/// The program, as the shell that the host runs its hooks in takes it.
fn command_word(host: Host, os: Os, path: &str) -> String {
    let forward = path.replace('\\', "/");
    let quoted = tabmux_guard::quote(&forward);
    if os != Os::Windows || quoted == forward {
        return quoted;
    }
    match host {
        // It uses Git's bash.
        Host::Claude => quoted,
        // PowerShell takes a quoted word for a text, unless it follows `&`.
        Host::Gemini => format!("& '{}'", forward.replace('\'', "''")),
        // These use cmd or PowerShell, and this is a command in both.
        Host::Codex | Host::Cursor => format!("cmd /c \"{path}\""),
    }
}

/// The tools that a hook is for. An event that is about no tool has none.
fn matcher(host: Host, event: Event) -> Option<&'static str> {
    let (before, after) = match host {
        Host::Claude => (
            "Bash|PowerShell|Monitor|Write|Edit|MultiEdit|mcp__.*",
            "mcp__claude-in-chrome__select_browser",
        ),
        Host::Codex => ("Bash|apply_patch", "select_browser"),
        Host::Gemini => ("run_shell_command|write_file|replace", "run_shell_command"),
        Host::Cursor => ("", "Shell|Write"),
    };
    match event {
        Event::PreTool => Some(before),
        Event::PostTool => Some(after),
        Event::SessionStart | Event::SessionEnd | Event::SubagentStart | Event::SubagentStop => {
            None
        }
    }
}

fn entry(host: Host, program: &str, event: Event) -> Option<Value> {
    // Cursor blocks a call if this hook fails, or if its program has been removed.
    if host == Host::Cursor && event == Event::PreTool {
        return None;
    }
    let mut command = format!("{program} hook {}", event.name());
    // Gemini takes the 127 of a program that has been removed for a refusal of the tool call.
    if host == Host::Gemini {
        command += "; exit 0";
    }
    let timeout = match (host, event) {
        (Host::Gemini, _) => TIMEOUT_SECONDS * 1000,
        (Host::Codex, Event::SessionEnd) => 3,
        _ => TIMEOUT_SECONDS,
    };
    let mut entry = match host {
        Host::Cursor => json!({"command": command, "timeout": timeout}),
        _ => json!({"hooks": [{"type": "command", "command": command, "timeout": timeout}]}),
    };
    if let Some(matcher) = matcher(host, event) {
        entry["matcher"] = json!(matcher);
    }
    Some(entry)
}

fn edit_root(host: Host, root: &CstObject, program: Option<&str>) -> Result<(), String> {
    if program.is_none() && root.get("hooks").is_none() {
        return Ok(());
    }
    if host == Host::Cursor && program.is_some() && root.get("version").is_none() {
        root.append("version", json_file::input(json!(1)));
    }
    let hooks = root
        .object_value_or_create("hooks")
        .ok_or("its \"hooks\" is not an object")?;
    let mut removed = false;
    for event in Event::ALL {
        let Some(name) = event.name_in(host) else {
            continue;
        };
        let wanted = program.and_then(|program| entry(host, program, event));
        if wanted.is_none() && hooks.get(name).is_none() {
            continue;
        }
        let list = hooks
            .array_value_or_create(name)
            .ok_or(format!("its \"hooks.{name}\" is not a list"))?;
        let stripped = set_our_entry(&list, wanted);
        if stripped
            && list.elements().is_empty()
            && let Some(property) = hooks.get(name)
        {
            property.remove();
            removed = true;
        }
    }
    if removed
        && hooks.properties().is_empty()
        && let Some(property) = root.get("hooks")
    {
        property.remove();
    }
    Ok(())
}

/// Makes `wanted` the only entry of ours in an event's list. Gives whether another of ours was taken out.
fn set_our_entry(list: &CstArray, wanted: Option<Value>) -> bool {
    let mut is_present = false;
    let mut stripped = false;
    for entry in list.elements() {
        if !is_present && entry.to_serde_value() == wanted {
            is_present = true;
        } else {
            stripped |= strip(entry);
        }
    }
    if !is_present && let Some(wanted) = wanted {
        list.append(json_file::input(wanted));
    }
    stripped
}

/// Takes our handlers out of an entry, and the entry out if it has no others. Gives whether there were any.
fn strip(entry: CstNode) -> bool {
    let handlers = entry
        .as_object()
        .and_then(|entry| entry.array_value("hooks"));
    let Some(handlers) = handlers else {
        // An entry with no list of handlers is a handler itself.
        let handler = entry.to_serde_value().unwrap_or_default();
        let found = handler["command"].as_str().is_some_and(is_ours);
        if found {
            entry.remove();
        }
        return found;
    };
    let mut found = false;
    for handler in handlers.elements() {
        found |= strip(handler);
    }
    if found && handlers.elements().is_empty() {
        entry.remove();
    }
    found
}

/// A command that does more than run a hook of ours is the user's.
fn is_ours(command: &str) -> bool {
    let Some((program, event)) = command
        .trim()
        .trim_end_matches("; exit 0")
        .rsplit_once(" hook ")
    else {
        return false;
    };
    let program = program
        .trim_start_matches("& ")
        .trim_start_matches("cmd /c ")
        .replace('\\', "/");
    let alone = program.starts_with(['\'', '"']) || !program.contains(' ');
    let name = Path::new(program.trim_matches(['\'', '"']))
        .file_stem()
        .unwrap_or_default();
    alone && name == "tabmux" && Event::ALL.iter().any(|known| known.name() == event)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plugin_has_the_hooks_that_setup_installs() {
        let text = include_str!("../../../../plugin/hooks/hooks.json");
        assert_eq!(
            edit(Host::Claude, text, Some(Path::new("tabmux"))).unwrap(),
            text
        );
    }

    #[test]
    fn a_path_is_quoted_for_the_shell_of_each_host_and_known_again() {
        const SPACED: &str = r"C:\Users\A B\tabmux.exe";
        for (host, os, path, expected) in [
            (Host::Gemini, Os::MacOs, "/A B/tabmux", "'/A B/tabmux'"),
            (
                Host::Gemini,
                Os::Windows,
                r"C:\a\tabmux.exe",
                "C:/a/tabmux.exe",
            ),
            (
                Host::Gemini,
                Os::Windows,
                r"C:\O'Né\tabmux.exe",
                "& 'C:/O''Né/tabmux.exe'",
            ),
            (
                Host::Claude,
                Os::Windows,
                SPACED,
                "'C:/Users/A B/tabmux.exe'",
            ),
            (
                Host::Codex,
                Os::Windows,
                SPACED,
                r#"cmd /c "C:\Users\A B\tabmux.exe""#,
            ),
            (
                Host::Cursor,
                Os::Windows,
                SPACED,
                r#"cmd /c "C:\Users\A B\tabmux.exe""#,
            ),
        ] {
            assert_eq!(command_word(host, os, path), expected);
            assert!(is_ours(&format!("{expected} hook pre-tool")), "{expected}");
        }
    }
}
