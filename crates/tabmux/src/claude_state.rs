//! Claude Code's state file, and the flag in it that chooses how Claude in Chrome connects.

use std::path::PathBuf;

use tabmux_base::home::{expand_tilde, variable};

pub const FEATURES: &str = "cachedGrowthBookFeatures";

pub const FLAG: &str = "tengu_copper_bridge";

pub fn state_file() -> PathBuf {
    expand_tilde(&variable("CLAUDE_CONFIG_DIR").unwrap_or("~".to_owned())).join(".claude.json")
}
