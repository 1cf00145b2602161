//! Runs the guard with the user's settings.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use tabmux_base::home::{Home, expand_tilde, variable};
use tabmux_guard::{Act, Guard, Memory, Patterns, Running, Verdict};

use super::{Payload, Reply, payload::Host};

const DEFAULT_BUDGET: usize = 2;

/// The first pattern file that there is. Its complaints name it.
pub fn patterns(home: &Home) -> Patterns {
    let folders = variable("CLAUDE_PLUGIN_DATA")
        .map(|dir| expand_tilde(&dir))
        .into_iter()
        .chain([home.dir.clone()]);
    let found = || {
        folders
            .map(|dir| dir.join("patterns.txt"))
            .find(|file| file.exists())
    };
    let Some(file) = variable("CHROME_NOTICE_PATTERNS")
        .map(|path| expand_tilde(&path))
        .or_else(found)
    else {
        return Patterns::new(None);
    };
    let text = fs::read_to_string(&file);
    let mut patterns = Patterns::new(text.as_deref().ok());
    patterns.complaints.extend(
        text.err()
            .map(|error| format!("{error}; it must be a UTF-8 file, and is ignored")),
    );
    patterns
        .complaints
        .iter_mut()
        .for_each(|complaint| *complaint = format!("{}: {complaint}", file.display()));
    patterns
}

pub fn judge(
    patterns: &Patterns,
    memory: &Memory,
    acts: &[Act<'_>],
    cwd: &Path,
    id: Option<&str>,
) -> Verdict {
    let number = |name| {
        let parsed = variable(name)?.parse::<usize>();
        parsed
            .inspect_err(|_| complain(&format!("{name} is not a whole number, and is ignored")))
            .ok()
    };
    let running = || {
        let running = Running::now();
        match number("TABMUX_GUARD_RUNNING") {
            Some(0) => Running::default(),
            count => Running {
                count: count.unwrap_or(running.count),
                ..running
            },
        }
    };
    let budget = number("CHROME_NOTICE_BUDGET").unwrap_or(DEFAULT_BUDGET);
    Guard {
        patterns,
        memory,
        budget,
        running: &running,
    }
    .judge(acts, cwd, id)
}

fn complain(text: &str) {
    _ = writeln!(io::stderr(), "tabmux guard: {text}");
}

pub(super) fn before_tool(home: &Home, payload: &Payload, memory: &Memory) -> Reply {
    let (patterns, command) = (patterns(home), payload.command());
    let verdict = judge(
        &patterns,
        memory,
        &payload.acts(&command),
        &payload.cwd(),
        payload.call_id(),
    );
    patterns
        .complaints
        .iter()
        .for_each(|complaint| complain(complaint));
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
            Host::Claude => reply.context.push(notice.context),
            // These take no context before a tool.
            Host::Gemini | Host::Cursor => memory.leave_note(notice.topic.name(), &notice.context),
        }
    }
    reply
}
