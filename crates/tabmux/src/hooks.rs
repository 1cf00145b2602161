//! The hooks of coding agents: leases that follow sessions, and the guard.

pub mod guarding;
mod payload;
pub mod session_records;
mod sessions;

use serde_json::{Value, json};
use tabmux_base::home::Home;
use tabmux_guard::Memory;

use self::payload::Host;
pub use self::payload::Payload;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    SessionStart,
    SessionEnd,
    PreTool,
    PostTool,
}

impl Event {
    pub const ALL: [Self; 4] = [
        Self::SessionStart,
        Self::SessionEnd,
        Self::PreTool,
        Self::PostTool,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::SessionStart => "session-start",
            Self::SessionEnd => "session-end",
            Self::PreTool => "pre-tool",
            Self::PostTool => "post-tool",
        }
    }
}

pub fn answer(home: &Home, event: Event, payload: &Payload) -> Option<Value> {
    let session = payload.session();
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
        Event::PreTool => guarding::before_tool(home, payload, &memory),
        Event::PostTool => {
            sessions::follow_selection(payload);
            Reply {
                context: memory.take_notes(),
                ..Reply::default()
            }
        }
    };
    reply.in_format_of(payload.host(), event)
}

/// Lines for the person, and paragraphs for the model.
#[derive(Default)]
struct Reply {
    message: Vec<String>,
    context: Vec<String>,
    /// The session, for a host that takes variables in the reply.
    session: Option<String>,
}

impl Reply {
    fn in_format_of(self, host: Host, event: Event) -> Option<Value> {
        let message = self.message.join("\n");
        let context = self.context.join("\n\n");
        if host == Host::Cursor {
            return reply_to_cursor(&context, self.session);
        }
        let name = match (event, host) {
            (Event::SessionStart, _) => "SessionStart",
            (Event::PreTool, _) => "PreToolUse",
            (_, Host::Gemini) => "AfterTool",
            _ => "PostToolUse",
        };
        if message.is_empty() && context.is_empty() {
            return None;
        }
        let mut reply = json!({});
        if !message.is_empty() {
            reply["systemMessage"] = json!(message);
        }
        if !context.is_empty() {
            reply["hookSpecificOutput"] =
                json!({"hookEventName": name, "additionalContext": context});
        }
        Some(reply)
    }
}

/// Cursor takes no message for the person.
fn reply_to_cursor(context: &str, session: Option<String>) -> Option<Value> {
    if context.is_empty() {
        return None;
    }
    let mut reply = json!({"additional_context": context});
    if let Some(session) = session {
        reply["env"] = json!({"TABMUX_SESSION": session});
    }
    Some(reply)
}
