//! The guard: notices when an agent's tool call would start yet another browser, or fan work out over the machine.
//!
//! It runs before every tool call, so it is synchronous, needs no daemon, and does next to nothing for most calls.

#![allow(clippy::disallowed_methods, reason = "no daemon runs this")]

mod analysis;
mod arguments;
mod code;
mod invocations;
mod memory;
mod notice;
mod patch;
mod paths;
mod patterns;
mod program_names;
mod running;
mod shell;
mod text;
mod wrappers;

use std::path::Path;

pub use invocations::{Invocation, invocations};
pub use memory::Memory;
pub use notice::{Notice, Topic};
pub use patterns::{BUNDLED, Patterns};
#[doc(hidden)]
pub use program_names::is_browser;
pub use program_names::is_chromium;
pub use running::Running;
pub use shell::{Dialect, quote};

use crate::analysis::Findings;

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
    /// A patch in the format of Codex's `apply_patch`.
    Patch(&'a str),
}

pub struct Guard<'a> {
    pub patterns: &'a Patterns,
    pub memory: &'a Memory,
    /// From this many launches on, a session gets a notice even if no browser is running.
    pub budget: usize,
    /// Looks for running browsers. It is called only when a launch has been found.
    pub running: &'a dyn Fn() -> Running,
}

#[derive(Default)]
pub struct Verdict {
    pub notices: Vec<Notice>,
    /// How the verdict came about, with a line for each step.
    pub reasons: Vec<String>,
}

impl Guard<'_> {
    /// Judges one tool call, and remembers the scripts that it writes. Blocks.
    ///
    /// Two hooks may be given the same call. They then pass the same `id`, so that the call counts only once.
    pub fn judge(&self, acts: &[Act<'_>], cwd: &Path, id: Option<&str>) -> Verdict {
        let mut verdict = Verdict::default();
        for (index, act) in acts.iter().enumerate() {
            match *act {
                Act::Run(line, dialect) => {
                    let findings =
                        analysis::analyze(line, dialect, cwd, self.patterns, self.memory);
                    let key = act_key(id, index, line);
                    self.judge_command(line, &findings, key.as_deref(), &mut verdict);
                }
                Act::Write { path, content } => {
                    self.memory.write(&paths::resolve(cwd, path), content);
                }
                Act::Edit {
                    path,
                    old,
                    new,
                    all,
                } => {
                    if self.is_new_act(act_key(id, index, new)) {
                        self.memory.edit(&paths::resolve(cwd, path), old, new, all);
                    }
                }
                Act::Patch(text) => {
                    if self.is_new_act(act_key(id, index, text)) {
                        patch::apply(text, cwd, self.memory);
                    }
                }
            }
        }
        verdict
    }

    /// Whether no other hook has dealt with the act. An act without a key always counts as new.
    fn is_new_act(&self, key: Option<String>) -> bool {
        match key {
            Some(key) => self.memory.is_first(&key),
            None => true,
        }
    }

    fn judge_command(
        &self,
        line: &str,
        findings: &Findings,
        key: Option<&str>,
        verdict: &mut Verdict,
    ) {
        verdict.reasons.extend_from_slice(&findings.remarks);
        for launch in &findings.launches {
            verdict.reasons.push(format!("launch: {launch}"));
        }
        if verdict.reasons.is_empty() && findings.fan_out.is_none() {
            let reason =
                "no launch or fan-out is in it, or in those of its scripts that could be read";
            verdict.reasons.push(reason.to_owned());
        }

        let mut notices = Vec::new();
        if !findings.launches.is_empty() {
            let running = (self.running)();
            let count = self.memory.count_launches(key, findings.launches.len());
            verdict.reasons.push(format!(
                "browsers running: {}; the session's launches: {count} of {}",
                running.count, self.budget
            ));
            if running.count > 0 || count >= self.budget || findings.repeated_launch().is_some() {
                notices.push(notice::browser(line, findings, &running, count));
            }
        }
        if let Some(fan_out) = &findings.fan_out {
            verdict.reasons.push(format!("fan-out: {fan_out}"));
            notices.push(notice::parallel(fan_out));
        }

        for notice in notices {
            let topic = notice.topic.name();
            if self.memory.is_first(topic) {
                verdict.notices.push(notice);
            } else {
                let reason = format!("the {topic} notice was given already, or cannot be recorded");
                verdict.reasons.push(reason);
            }
        }
    }
}

/// Identifies one act of a tool call, if the call has an id.
fn act_key(call_id: Option<&str>, index: usize, text: &str) -> Option<String> {
    let call_id = call_id?;
    Some(format!("{call_id} {index} {text}"))
}
