//! Paths as they are typed in a command.

use std::path::{Component, Path, PathBuf};

/// The path that `typed` means in `cwd`, without looking at the disk.
pub(crate) fn resolve(cwd: &Path, typed: &str) -> PathBuf {
    let typed = typed.replace('\\', "/");
    let whole = match expand_home(&typed) {
        Some(in_home) => in_home,
        None => cwd.join(&typed),
    };
    let mut path = PathBuf::new();
    for part in whole.components() {
        if part == Component::ParentDir {
            path.pop();
        } else {
            path.push(part);
        }
    }
    path
}

/// Gives `None` if the path does not start with the home folder, or if that is unknown.
fn expand_home(typed: &str) -> Option<PathBuf> {
    for prefix in ["~/", "$HOME/", "${HOME}/"] {
        if let Some(rest) = typed.strip_prefix(prefix) {
            return Some(std::env::home_dir()?.join(rest));
        }
    }
    None
}
