//! What `tabmux setup HOST` changes: the hooks, and the MCP server.

use std::path::{Path, PathBuf};

use tabmux_base::problem::{Problem, Result};

use super::{Change, Plan, hook_entries, mcp_entry};
use crate::agent_host::Host;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    Hooks,
    McpServer,
}

/// One of a host's files, with the entries that belong in it.
struct Settings<'a> {
    host: Host,
    path: PathBuf,
    entries: Vec<Entry>,
    program: &'a Path,
}

/// Nothing is planned unless every file can be changed.
pub fn plan(host: Host, entries: &[Entry], program: &Path, remove: bool) -> Result<Plan> {
    let mut files: Vec<Settings<'_>> = Vec::new();
    for entry in entries {
        let path = match entry {
            Entry::Hooks => host.hooks_file(),
            Entry::McpServer => mcp_entry::file(host),
        };
        match files.iter_mut().find(|file| file.path == path) {
            Some(file) => file.entries.push(*entry),
            None => files.push(Settings {
                host,
                path,
                entries: vec![*entry],
                program,
            }),
        }
    }
    let mut plan = Plan::default();
    for file in files {
        plan.changes.push(file.change(remove)?);
    }
    Ok(plan)
}

impl Settings<'_> {
    fn change(&self, remove: bool) -> Result<Change> {
        let mut change = Change {
            foreign: true,
            ..Change::of(self.path.clone())?
        };
        let old = change.old.clone().unwrap_or_default();
        let new = self.edit(&old, remove).map_err(|why| {
            Problem::invalid(
                format!("{} was left as it is: {why}", self.path.display()),
                "Correct it, then run this again.",
            )
        })?;
        if new == old {
            return Ok(change);
        }
        change.new = Some(new);
        if remove {
            self.prefer_original(&mut change, &old);
        }
        Ok(change)
    }

    /// Taking the entries out cannot tell whether an empty list, or the file itself, was there before. So a file that
    /// nobody has changed since goes back to exactly what it was.
    fn prefer_original(&self, change: &mut Change, present: &str) {
        let is_original = |text: &str| {
            self.edit(text, true).is_ok_and(|stripped| stripped == text)
                && self
                    .edit(text, false)
                    .is_ok_and(|installed| installed == present)
        };
        if let Some(original) = change.backups().into_iter().find(|text| is_original(text)) {
            change.new = Some(original);
        } else if self.entries == [Entry::McpServer] && is_original("") && !self.path.is_symlink() {
            change.new = None;
            change.foreign = false;
        }
    }

    fn edit(&self, text: &str, remove: bool) -> Result<String, String> {
        let program = if remove { None } else { Some(self.program) };
        let mut text = text.to_owned();
        for entry in &self.entries {
            text = match entry {
                Entry::Hooks => hook_entries::edit(self.host, &text, program)?,
                Entry::McpServer => mcp_entry::edit(self.host, &text, program)?,
            };
        }
        Ok(text)
    }
}
