//! Codex's `apply_patch` format.

use std::path::Path;

use crate::{Memory, memory::locate};

pub(crate) fn apply(patch: &str, cwd: &Path, memory: &Memory) {
    let mut last = None;
    for section in patch.replace("\r\n", "\n").split("\n*** ") {
        let (header, body) = section.split_once('\n').unwrap_or((section, ""));
        let Some((verb, path)) = header.split_once(": ") else {
            continue;
        };
        let path = locate(cwd, path.trim());
        let side = |hunk: &str, sign: char| {
            hunk.lines()
                .filter_map(|line| line.strip_prefix([sign, ' ']))
                .collect::<Vec<_>>()
                .join("\n")
        };
        match verb {
            "Add File" | "Delete File" => memory.write(&path, &side(body, '+')),
            _ => {
                if let Some(text) = last
                    .as_deref()
                    .filter(|_| verb == "Move to")
                    .and_then(|old| memory.read(old))
                {
                    memory.write(&path, &text);
                }
                for hunk in body.split("\n@@").map(|hunk| {
                    hunk.split_once('\n')
                        .filter(|_| !body.starts_with(hunk))
                        .map_or(hunk, |(_, rest)| rest)
                }) {
                    memory.edit(&path, &side(hunk, '-'), &side(hunk, '+'), false);
                }
            }
        }
        last = Some(path);
    }
}
