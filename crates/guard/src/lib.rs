//! The guard: notices when an agent's tool call would start yet another browser, or fan work out over the machine.
//!
//! It runs before every tool call, so it is synchronous, needs no daemon, and does next to nothing for most calls.

mod browsers;
mod code;
mod memory;
mod notice;
mod patch;
mod patterns;
mod reading;
mod shell;
mod wrappers;

use std::path::Path;

pub use browsers::{Running, is_chromium};
pub use memory::Memory;
pub use notice::{Notice, Topic};
pub use patterns::{BUNDLED, Patterns};
pub use shell::{Dialect, quote};

/// What a tool call is about to do.
pub enum Act<'a> {
    Run(&'a str, Dialect),
    Write {
        path: &'a str,
        content: &'a str,
    },
    Edit {
        path: &'a str,
        old: &'a str,
        new: &'a str,
        all: bool,
    },
    /// In the format of Codex's `apply_patch`.
    Patch(&'a str),
}

pub struct Guard<'a> {
    pub patterns: &'a Patterns,
    pub memory: &'a Memory,
    /// The launch of a session that is noticed on its count alone.
    pub budget: usize,
    /// Asked only when there is a launch.
    pub running: &'a dyn Fn() -> Running,
}

#[derive(Default)]
pub struct Verdict {
    pub notices: Vec<Notice>,
    /// How it came about, a line for each step.
    pub reasons: Vec<String>,
}

impl Guard<'_> {
    /// `id` is the same when two hooks are given one call.
    pub fn judge(&self, acts: &[Act<'_>], cwd: &Path, id: Option<&str>) -> Verdict {
        let mut verdict = Verdict::default();
        for (index, act) in acts.iter().enumerate() {
            let key = |text: &str| id.map(|id| format!("{id} {index} {text}"));
            let is_repeat = |text: &str| key(text).is_some_and(|key| !self.memory.is_first(&key));
            match *act {
                Act::Run(line, dialect) => {
                    let found = reading::read(line, dialect, cwd, self.patterns, self.memory);
                    self.weigh(line, &found, key(line).as_deref(), &mut verdict);
                }
                Act::Write { path, content } => {
                    self.memory.write(&memory::locate(cwd, path), content)
                }
                Act::Edit {
                    path,
                    old,
                    new,
                    all,
                } if !is_repeat(new) => self.memory.edit(&memory::locate(cwd, path), old, new, all),
                Act::Patch(text) if !is_repeat(text) => patch::apply(text, cwd, self.memory),
                Act::Edit { .. } | Act::Patch(_) => {}
            }
        }
        verdict
    }

    fn weigh(
        &self,
        line: &str,
        found: &reading::Findings,
        key: Option<&str>,
        verdict: &mut Verdict,
    ) {
        verdict.reasons.extend(found.excused.iter().cloned());
        verdict.reasons.extend(
            found
                .launches
                .iter()
                .map(|launch| format!("launch: {launch}")),
        );
        if verdict.reasons.is_empty() && found.fan_out.is_none() {
            verdict.reasons.push(
                "no launch or fan-out is in it, or in those of its scripts that could be read"
                    .to_owned(),
            );
        }
        let mut raised = Vec::new();
        if !found.launches.is_empty() {
            let (running, count) = (
                (self.running)(),
                self.memory.count_launches(key, found.launches.len()),
            );
            let (browsers, budget) = (running.count, self.budget);
            verdict.reasons.push(format!(
                "browsers running: {browsers}; the session's launches: {count} of {budget}"
            ));
            if browsers > 0
                || count >= budget
                || found
                    .launches
                    .iter()
                    .any(|launch| launch.repeated.is_some())
            {
                raised.push(notice::browser(line, found, &running, count));
            }
        }
        if let Some(fan_out) = &found.fan_out {
            verdict.reasons.push(format!("fan-out: {fan_out}"));
            raised.push(notice::parallel(fan_out));
        }
        for notice in raised {
            if self.memory.is_first(notice.topic.name()) {
                verdict.notices.push(notice);
            } else {
                verdict.reasons.push(format!(
                    "the {} notice was given already, or cannot be recorded",
                    notice.topic.name()
                ));
            }
        }
    }
}
