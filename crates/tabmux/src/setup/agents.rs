//! The hooks in each agent host's settings.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstArray, CstNode, CstObject};
use serde_json::{Value, json};
use tabmux_base::{
    home::{expand_tilde, variable},
    problem::Result,
};

use super::{Change, json_file};
use crate::hooks::Event;

const TIMEOUT_SECONDS: u32 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
    Cursor,
}

impl Agent {
    pub fn settings_file(self) -> PathBuf {
        let (moved_by, usual, file) = match self {
            Self::Claude => ("CLAUDE_CONFIG_DIR", "~/.claude", "settings.json"),
            Self::Codex => ("CODEX_HOME", "~/.codex", "hooks.json"),
            Self::Gemini => ("GEMINI_CLI_HOME", "~", ".gemini/settings.json"),
            Self::Cursor => return expand_tilde("~/.cursor/hooks.json"),
        };
        expand_tilde(variable(moved_by).as_deref().unwrap_or(usual)).join(file)
    }

    /// The host's name for each [`Event`], and the tools that it is for.
    fn events(self) -> [(&'static str, Option<&'static str>); 4] {
        let (names, before, after) = match self {
            Self::Claude => (
                ["SessionStart", "SessionEnd", "PreToolUse", "PostToolUse"],
                "Bash|PowerShell|Monitor|Write|Edit|MultiEdit",
                "mcp__claude-in-chrome__select_browser",
            ),
            Self::Codex => (
                ["SessionStart", "SessionEnd", "PreToolUse", "PostToolUse"],
                "Bash|apply_patch",
                "select_browser",
            ),
            Self::Gemini => (
                ["SessionStart", "SessionEnd", "BeforeTool", "AfterTool"],
                "run_shell_command|write_file|replace",
                "run_shell_command",
            ),
            Self::Cursor => (
                ["sessionStart", "sessionEnd", "preToolUse", "postToolUse"],
                "Shell|Write",
                "Shell",
            ),
        };
        [
            (names[0], None),
            (names[1], None),
            (names[2], Some(before)),
            (names[3], Some(after)),
        ]
    }

    fn entry(self, program: &str, event: Event, matcher: Option<&str>) -> Value {
        let mut command = format!("{program} hook {}", event.name());
        // Gemini takes the 127 of a program that has been removed for a refusal of the tool call.
        if self == Self::Gemini {
            command += "; exit 0";
        }
        let timeout = match (self, event) {
            (Self::Gemini, _) => TIMEOUT_SECONDS * 1000,
            (Self::Codex, Event::SessionEnd) => 3,
            _ => TIMEOUT_SECONDS,
        };
        let mut entry = match self {
            Self::Cursor => json!({"command": command, "timeout": timeout}),
            _ => json!({"hooks": [{"type": "command", "command": command, "timeout": timeout}]}),
        };
        if let Some(matcher) = matcher {
            entry["matcher"] = json!(matcher);
        }
        entry
    }

    /// With no `program`, plans the removal.
    pub fn plan(self, program: Option<&Path>) -> Result<Change> {
        let program =
            program.map(|path| tabmux_guard::quote(&path.to_string_lossy().replace('\\', "/")));
        json_file::plan(self.settings_file(), self == Self::Gemini, |root| {
            self.edit(root, program.as_deref())
        })
    }

    fn edit(self, root: &CstObject, program: Option<&str>) -> Result<(), String> {
        if program.is_none() && root.get("hooks").is_none() {
            return Ok(());
        }
        if self == Self::Cursor && program.is_some() && root.get("version").is_none() {
            root.append("version", json_file::input(json!(1)));
        }
        let hooks = root
            .object_value_or_create("hooks")
            .ok_or("its \"hooks\" is not an object")?;
        let mut removed = false;
        for (event, (name, matcher)) in Event::ALL.into_iter().zip(self.events()) {
            let wanted = program.map(|program| self.entry(program, event, matcher));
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
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../plugin/hooks/hooks.json");
        let change =
            json_file::plan(file, false, |root| Agent::Claude.edit(root, Some("tabmux"))).unwrap();
        assert!(!change.is_needed(), "{}", change.diff());
    }
}
