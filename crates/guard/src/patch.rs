//! Codex's `apply_patch` format.

use std::path::{Path, PathBuf};

use crate::{Memory, paths};

/// Applies the patch to the remembered copies of the scripts that it names.
pub(crate) fn apply(patch: &str, cwd: &Path, memory: &Memory) {
    let patch = patch.replace("\r\n", "\n");
    let mut previous_path: Option<PathBuf> = None;
    for section in patch.split("\n*** ") {
        let (header, body) = section.split_once('\n').unwrap_or((section, ""));
        let Some((verb, typed_path)) = header.split_once(": ") else {
            continue;
        };
        let path = paths::resolve(cwd, typed_path.trim());
        match verb {
            "Add File" | "Delete File" => memory.write(&path, &one_side(body, '+')),
            "Move to" => {
                // The section before this one names the file that is moved.
                if let Some(old_path) = &previous_path
                    && let Ok(text) = memory.read(old_path)
                {
                    memory.write(&path, &text);
                }
                apply_hunks(body, &path, memory);
            }
            _ => apply_hunks(body, &path, memory),
        }
        previous_path = Some(path);
    }
}

fn apply_hunks(body: &str, path: &Path, memory: &Memory) {
    for mut hunk in body.split("\n@@") {
        // Each hunk but the first starts with the rest of its `@@` line.
        let is_first = body.starts_with(hunk);
        if !is_first && let Some((_, lines)) = hunk.split_once('\n') {
            hunk = lines;
        }
        memory.edit(path, &one_side(hunk, '-'), &one_side(hunk, '+'), false);
    }
}

/// The hunk's text before the change if `sign` is `-`, and after it if that is `+`.
fn one_side(hunk: &str, sign: char) -> String {
    let lines: Vec<_> = hunk
        .lines()
        .filter_map(|line| line.strip_prefix([sign, ' ']))
        .collect();
    lines.join("\n")
}
