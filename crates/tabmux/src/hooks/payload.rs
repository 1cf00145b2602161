//! What the hosts send. Any member may be missing or of another type.

use std::{borrow::Cow, path::PathBuf};

use serde_json::Value;
use tabmux_base::name::Name;
use tabmux_guard::{Act, Dialect, quote};
use tabmux_os::Os;

use crate::agent_host::Host;

pub struct Payload(pub Value);

impl Payload {
    /// The command line cannot tell, since Cursor also runs the hooks in Claude's settings.
    pub(super) fn host(&self) -> Host {
        let event = self.0["hook_event_name"].as_str().unwrap_or_default();
        let transcript = self.0["transcript_path"].as_str().unwrap_or_default();
        let transcript = transcript.rsplit(['/', '\\']).next().unwrap_or_default();
        if first_text(&self.0, &["cursor_version", "conversation_id"]).is_some() {
            Host::Cursor
        } else if event.ends_with("Tool")
            || event.starts_with("Session") && self.0["timestamp"].is_string()
        {
            Host::Gemini
        } else if self.0["turn_id"].is_string() || transcript.starts_with("rollout-") {
            Host::Codex
        } else {
            Host::Claude
        }
    }

    /// The id of the subagent that this is about, if it is about one.
    pub(super) fn subagent(&self) -> Option<Name> {
        first_text(&self.0, &["agent_id"])?.parse().ok()
    }

    pub(super) fn session(&self) -> Option<&str> {
        first_text(&self.0, &["conversation_id", "session_id"]).map(str::trim)
    }

    /// The same for all hooks that are given one call.
    pub(super) fn call_id(&self) -> Option<&str> {
        first_text(&self.0, &["tool_use_id", "timestamp"])
    }

    pub(super) fn tool(&self) -> &str {
        match first_text(&self.0, &["tool_name"]) {
            Some(name) => name,
            None if self.0["command"].is_string() => "Shell",
            None => "",
        }
    }

    pub(super) fn input(&self) -> &Value {
        self.0.get("tool_input").unwrap_or(&self.0)
    }

    pub(super) fn cwd(&self) -> PathBuf {
        let base = first_text(&self.0, &["cwd"]).or(self.0["workspace_roots"][0].as_str());
        let base = match base {
            Some(path) => PathBuf::from(path),
            None => std::env::current_dir().unwrap_or_default(),
        };
        let keys = ["working_directory", "workdir", "dir_path", "directory"];
        base.join(first_text(self.input(), &keys).unwrap_or_default())
    }

    /// Codex may give it as a list of words.
    pub(super) fn command(&self) -> Cow<'_, str> {
        if let Some(words) = self.input()["command"].as_array() {
            let quoted: Vec<_> = words.iter().filter_map(Value::as_str).map(quote).collect();
            return quoted.join(" ").into();
        }
        let text = first_text(self.input(), &["command", "cmd", "patch", "input"]);
        text.unwrap_or_default().into()
    }

    pub(super) fn acts<'a>(&'a self, command: &'a str) -> Vec<Act<'a>> {
        let input = self.input();
        let path = first_text(input, &["file_path", "path", "notebook_path"]).unwrap_or_default();
        let edit = |edit: &'a Value| Act::Edit {
            path,
            old: first_text(edit, &["old_string"]).unwrap_or_default(),
            new: first_text(edit, &["new_string", "new_source"]).unwrap_or_default(),
            all: edit["replace_all"] == true,
        };
        let native = if Os::CURRENT == Os::Windows {
            Dialect::PowerShell
        } else {
            Dialect::Posix
        };
        match self.tool() {
            "Bash" | "Monitor" => vec![Act::Run(command, Dialect::Posix)],
            "PowerShell" => vec![Act::Run(command, Dialect::PowerShell)],
            "Shell" | "shell" | "local_shell" | "exec_command" | "run_shell_command" => {
                vec![Act::Run(command, native)]
            }
            "apply_patch" => vec![Act::Patch(command)],
            "Write" | "write_file" if input["new_string"].is_null() => {
                vec![Act::Write {
                    path,
                    content: first_text(input, &["content", "contents"]).unwrap_or_default(),
                }]
            }
            "Write" | "Edit" | "replace" => vec![edit(input)],
            "MultiEdit" => input["edits"]
                .as_array()
                .into_iter()
                .flatten()
                .map(edit)
                .collect(),
            _ => Vec::new(),
        }
    }
}

/// The first of these members that is a text, and not an empty one.
fn first_text<'a>(object: &'a Value, keys: &[&str]) -> Option<&'a str> {
    keys.iter()
        .find_map(|key| object[key].as_str().filter(|text| !text.is_empty()))
}
