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
        ["session-start", "session-end", "pre-tool", "post-tool"][self as usize]
    }
}

/// Lines for the person, and paragraphs for the model.
#[derive(Default)]
struct Reply {
    message: Vec<String>,
    context: Vec<String>,
    /// The session, for a host that takes variables in the reply.
    session: Option<String>,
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

impl Reply {
    fn in_format_of(self, host: Host, event: Event) -> Option<Value> {
        let text =
            |parts: Vec<String>, between| Some(parts.join(between)).filter(|text| !text.is_empty());
        let (message, context) = (text(self.message, "\n"), text(self.context, "\n\n"));
        if host == Host::Cursor {
            let mut reply = json!({"additional_context": context?});
            self.session
                .iter()
                .for_each(|session| reply["env"] = json!({"TABMUX_SESSION": session}));
            return Some(reply);
        }
        let name = match (event, host) {
            (Event::SessionStart, _) => "SessionStart",
            (Event::PreTool, _) => "PreToolUse",
            (_, Host::Gemini) => "AfterTool",
            _ => "PostToolUse",
        };
        let context =
            context.map(|context| json!({"hookEventName": name, "additionalContext": context}));
        let members = [
            ("systemMessage", message.map(Value::from)),
            ("hookSpecificOutput", context),
        ];
        let reply: serde_json::Map<_, _> = members
            .into_iter()
            .filter_map(|(key, value)| Some((key.into(), value?)))
            .collect();
        (!reply.is_empty()).then_some(reply.into())
    }
}
