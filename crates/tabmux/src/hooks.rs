//! The hooks of coding agents: leases that follow sessions, and the guard.

pub mod guarding;
mod introduction;
mod payload;
pub mod session_records;
mod sessions;
pub mod subagents;

use serde_json::{Map, Value, json};
use tabmux_base::home::{Home, variable};
use tabmux_guard::Memory;

pub use self::payload::Payload;
use crate::agent_host::Host;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    SessionStart,
    SessionEnd,
    SubagentStart,
    SubagentStop,
    PreTool,
    PostTool,
}

impl Event {
    pub const ALL: [Self; 6] = [
        Self::SessionStart,
        Self::SessionEnd,
        Self::SubagentStart,
        Self::SubagentStop,
        Self::PreTool,
        Self::PostTool,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::SessionStart => "session-start",
            Self::SessionEnd => "session-end",
            Self::SubagentStart => "subagent-start",
            Self::SubagentStop => "subagent-stop",
            Self::PreTool => "pre-tool",
            Self::PostTool => "post-tool",
        }
    }

    /// What the host calls it, if the host has it.
    pub fn name_in(self, host: Host) -> Option<&'static str> {
        let (in_claude, in_gemini, in_cursor) = match self {
            Self::SessionStart => ("SessionStart", Some("SessionStart"), Some("sessionStart")),
            Self::SessionEnd => ("SessionEnd", Some("SessionEnd"), Some("sessionEnd")),
            Self::SubagentStart => ("SubagentStart", None, None),
            Self::SubagentStop => ("SubagentStop", None, None),
            Self::PreTool => ("PreToolUse", Some("BeforeTool"), Some("preToolUse")),
            Self::PostTool => ("PostToolUse", Some("AfterTool"), Some("postToolUse")),
        };
        match host {
            Host::Claude | Host::Codex => Some(in_claude),
            Host::Gemini => in_gemini,
            Host::Cursor => in_cursor,
        }
    }
}

/// The reply that lets a call go on, for a host that takes silence for a refusal. `input` need not be valid.
///
/// Cursor is that host. `setup` gives it no hook before a call, but it also runs those in Claude Code's settings.
pub fn reply_in_any_case(event: Event, input: &str) -> Option<Value> {
    // Cursor also sets this for its hooks, which tells if the input is cut short.
    if input.contains(r#""cursor_version""#) || variable("CURSOR_VERSION").is_some() {
        return reply_to_cursor(event, "", None);
    }
    None
}

pub fn answer(home: &Home, event: Event, payload: &Payload) -> Option<Value> {
    let session = payload.session();
    let host = payload.host();
    // With no id, the calls in one folder are the nearest thing to a session.
    let memory = Memory::of(
        &home.guard_dir(),
        session.unwrap_or(&payload.cwd().to_string_lossy()),
    );
    let reply = match event {
        Event::SessionStart => sessions::start(home, payload),
        Event::SessionEnd => {
            sessions::end(home, session?);
            memory.forget_scripts();
            return None;
        }
        Event::SubagentStart => subagents::start(payload),
        Event::SubagentStop => {
            sessions::end_leases(
                home,
                session?,
                &format!("--subagent={}", payload.subagent()?),
            );
            return None;
        }
        // Cursor's calls are judged when they have run.
        Event::PreTool if host == Host::Cursor => Reply::default(),
        Event::PreTool => {
            subagents::record_mcp_call(home, payload);
            Reply {
                updated_input: subagents::marked_input(payload),
                ..guarding::judge_call(home, payload, &memory)
            }
        }
        Event::PostTool => {
            sessions::follow_selection(payload);
            if host == Host::Cursor {
                guarding::judge_call(home, payload, &memory);
            }
            Reply {
                context: memory.take_notes(),
                ..Reply::default()
            }
        }
    };
    reply.in_format_of(host, event)
}

/// Lines for the person, and paragraphs for the model.
#[derive(Default)]
struct Reply {
    message: Vec<String>,
    context: Vec<String>,
    /// The session, for a host that takes variables in the reply.
    session: Option<String>,
    /// What the tool is to be called with instead. No decision goes with it, so the person's rules still make that.
    updated_input: Option<Value>,
}

impl Reply {
    fn in_format_of(self, host: Host, event: Event) -> Option<Value> {
        let message = self.message.join("\n");
        let context = self.context.join("\n\n");
        if host == Host::Cursor {
            return reply_to_cursor(event, &context, self.session);
        }
        let mut reply = Map::new();
        if !message.is_empty() {
            reply.insert("systemMessage".to_owned(), json!(message));
        }
        let mut specific = Map::new();
        if !context.is_empty() {
            specific.insert("additionalContext".to_owned(), json!(context));
        }
        if let Some(input) = self.updated_input {
            specific.insert("updatedInput".to_owned(), input);
        }
        if !specific.is_empty() {
            specific.insert("hookEventName".to_owned(), json!(event.name_in(host)));
            reply.insert("hookSpecificOutput".to_owned(), specific.into());
        }
        if reply.is_empty() {
            return None;
        }
        Some(reply.into())
    }
}

/// Cursor takes no message for the person.
fn reply_to_cursor(event: Event, context: &str, session: Option<String>) -> Option<Value> {
    if matches!(event, Event::PreTool | Event::SubagentStart) {
        return Some(json!({"permission": "allow"}));
    }
    if context.is_empty() {
        return None;
    }
    let mut reply = json!({"additional_context": context});
    if let Some(session) = session {
        reply["env"] = json!({"TABMUX_SESSION": session});
    }
    Some(reply)
}
