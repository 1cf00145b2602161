//! The programs in which coding agents run.

use std::path::PathBuf;

use tabmux_base::home::{expand_tilde, variable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host {
    Claude,
    Codex,
    Gemini,
    Cursor,
}

impl Host {
    pub const ALL: [Self; 4] = [Self::Claude, Self::Codex, Self::Gemini, Self::Cursor];

    /// As in `tabmux setup claude`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Cursor => "cursor",
        }
    }

    pub fn hooks_file(self) -> PathBuf {
        let (moved_by, usual, file) = match self {
            Self::Claude => ("CLAUDE_CONFIG_DIR", "~/.claude", "settings.json"),
            Self::Codex => ("CODEX_HOME", "~/.codex", "hooks.json"),
            Self::Gemini => ("GEMINI_CLI_HOME", "~", ".gemini/settings.json"),
            Self::Cursor => return expand_tilde("~/.cursor/hooks.json"),
        };
        expand_tilde(variable(moved_by).as_deref().unwrap_or(usual)).join(file)
    }

    pub fn process_name(self) -> &'static str {
        match self {
            Self::Cursor => "cursor-agent",
            other => other.name(),
        }
    }
}
