//! Runs the guard with the user's settings.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use tabmux_base::home::{Home, expand_tilde, variable};
use tabmux_guard::{Act, Guard, Memory, Patterns, Running, Verdict};

use super::{Payload, Reply};
use crate::agent_host::Host;

const DEFAULT_BUDGET: usize = 2;

/// The patterns of the first pattern file that there is. Each complaint names that file.
pub fn patterns(home: &Home) -> Patterns {
    let Some(file) = pattern_file(home) else {
        return Patterns::new(None);
    };
    let text = fs::read_to_string(&file);
    let mut patterns = Patterns::new(text.as_deref().ok());
    if let Err(error) = text {
        let complaint = format!("{error}; it must be a UTF-8 file, and is ignored");
        patterns.complaints.push(complaint);
    }
    for complaint in &mut patterns.complaints {
        *complaint = format!("{}: {complaint}", file.display());
    }
    patterns
}

pub fn judge(
    patterns: &Patterns,
    memory: &Memory,
    acts: &[Act<'_>],
    cwd: &Path,
    id: Option<&str>,
) -> Verdict {
    let running = || {
        let running = Running::now();
        match number_variable("TABMUX_GUARD_RUNNING") {
            Some(0) => Running::default(),
            count => Running {
                count: count.unwrap_or(running.count),
                ..running
            },
        }
    };
    let budget = number_variable("CHROME_NOTICE_BUDGET").unwrap_or(DEFAULT_BUDGET);
    Guard {
        patterns,
        memory,
        budget,
        running: &running,
    }
    .judge(acts, cwd, id)
}

pub(super) fn judge_call(home: &Home, payload: &Payload, memory: &Memory) -> Reply {
    let patterns = patterns(home);
    let command = payload.command();
    let verdict = judge(
        &patterns,
        memory,
        &payload.acts(&command),
        &payload.cwd(),
        payload.call_id(),
    );
    for complaint in &patterns.complaints {
        complain(complaint);
    }
    if variable("CHROME_NOTICE_DEBUG").is_some_and(|value| value != "0") {
        complain(&format!(
            "{}: {} notices; {}",
            payload.tool(),
            verdict.notices.len(),
            verdict.reasons.join("; ")
        ));
    }
    let mut reply = Reply::default();
    for notice in verdict.notices {
        reply.message.push(notice.headline);
        match payload.host() {
            Host::Claude | Host::Codex => reply.context.push(notice.context),
            // These take no context before a tool.
            Host::Gemini | Host::Cursor => memory.leave_note(notice.topic.name(), &notice.context),
        }
    }
    reply
}

fn pattern_file(home: &Home) -> Option<PathBuf> {
    if let Some(path) = variable("CHROME_NOTICE_PATTERNS") {
        return Some(expand_tilde(&path));
    }
    let mut candidates = Vec::new();
    if let Some(dir) = variable("CLAUDE_PLUGIN_DATA") {
        candidates.push(expand_tilde(&dir).join("patterns.txt"));
    }
    candidates.push(home.dir.join("patterns.txt"));
    candidates.into_iter().find(|file| file.exists())
}

fn number_variable(name: &str) -> Option<usize> {
    match variable(name)?.parse() {
        Ok(number) => Some(number),
        Err(_) => {
            complain(&format!("{name} is not a whole number, and is ignored"));
            None
        }
    }
}

fn complain(text: &str) {
    // A failure to write on stderr has nowhere to be reported.
    _ = writeln!(io::stderr(), "tabmux guard: {text}");
}
