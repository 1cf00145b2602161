//! Which session a command belongs to, and which of its subagents.

use tabmux_api::types::Subagent;
use tabmux_base::{
    home::variable,
    name::Name,
    problem::{Problem, Result},
};
use tabmux_os::Process;

use crate::{
    agent_host::Host,
    agent_process::Lineage,
    hooks::{session_records::recorded_for, subagents},
};

/// The variables that may name the session, best first, each with the host that sets it.
const SESSION_VARIABLES: [(&str, Option<Host>); 5] = [
    ("TABMUX_SESSION", None),
    ("CLAUDE_SESSION_ID", Some(Host::Claude)),
    ("CLAUDE_CODE_SESSION_ID", Some(Host::Claude)),
    ("CODEX_THREAD_ID", Some(Host::Codex)),
    ("CURSOR_CONVERSATION_ID", Some(Host::Cursor)),
];

pub struct Identity {
    pub session: Name,
    pub subagent: Option<Subagent>,
}

impl Identity {
    /// The session is the flag's, a variable's, or one made from the owner or the terminal.
    pub fn find(flag: Option<Name>, owner: Option<Process>, lineage: &Lineage) -> Result<Self> {
        let session = match flag {
            Some(name) => name,
            None => session(owner, lineage)?,
        };
        let mut marked = subagents::marked_in(lineage.args_below_host());
        if marked.is_none()
            && lineage
                .nearest_host()
                .is_none_or(|(host, _)| host == Host::Claude)
        {
            marked = variable(subagents::VARIABLE).and_then(|id| id.parse().ok());
        }
        let subagent = match marked {
            Some(id) => Some(Subagent {
                id,
                parent: session.clone(),
            }),
            None => codex_subagent(&session),
        };
        Ok(Self { session, subagent })
    }

    /// The label of the caller's own lease: the one that it names, or what sets a subagent apart within its session.
    pub fn label(&self, flag: Option<Name>) -> Option<Name> {
        match &self.subagent {
            Some(subagent) if flag.is_none() && subagent.id != self.session => {
                Some(subagent.id.clone())
            }
            _ => flag,
        }
    }
}

fn session(owner: Option<Process>, lineage: &Lineage) -> Result<Name> {
    let mut host = None;
    if let Some((nearest, process)) = lineage.nearest_host() {
        let has_own_id = SESSION_VARIABLES
            .iter()
            .any(|(name, setter)| *setter == Some(nearest) && variable(name).is_some());
        if has_own_id || recorded_for(process).is_some() || lineage.has_host_besides(nearest) {
            host = Some(nearest);
        }
    }
    if let Some((name, text)) = session_variable(host, &variable) {
        return parse_session(name, &text);
    }
    let Some(owner) = owner else {
        return parse_session("the terminal", &format!("shell-{}", tabmux_os::shell_id()));
    };
    let text = match recorded_for(owner) {
        Some(name) => name.to_string(),
        None => format!("pid-{}", owner.pid),
    };
    parse_session("the owner", &text)
}

/// The first variable that names the session. Below a known `host`, those of any other host are passed over: they were
/// inherited from the agent that started this one.
fn session_variable(
    host: Option<Host>,
    variable: &dyn Fn(&str) -> Option<String>,
) -> Option<(&'static str, String)> {
    let mut foreign_ids = Vec::new();
    for (name, setter) in SESSION_VARIABLES {
        if host.is_some() && setter.is_some() && setter != host {
            foreign_ids.extend(variable(name));
        }
    }
    for (name, setter) in SESSION_VARIABLES {
        // The hook puts its host's id into TABMUX_SESSION as well. Any other value there is the person's choice.
        if let Some(value) = variable(name)
            && (setter == host && host.is_some() || !foreign_ids.contains(&value))
        {
            return Some((name, value));
        }
    }
    None
}

/// Each of Codex's subagents is a thread, and so a session, of its own.
fn codex_subagent(session: &Name) -> Option<Subagent> {
    let id: Name = variable("CODEX_THREAD_ID")?.parse().ok()?;
    let parent: Name = variable("CODEX_SESSION_ID")?.parse().ok()?;
    if id == parent || *session != id && *session != parent {
        return None;
    }
    Some(Subagent { id, parent })
}

fn parse_session(source: &str, text: &str) -> Result<Name> {
    text.parse().map_err(|why| {
        Problem::invalid(
            format!("bad session id in {source}: {why}"),
            "Correct it, or pass --session.",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_another_has_started_does_not_take_that_ones_session() {
        const FROM_CLAUDE: &str = "TABMUX_SESSION=c CLAUDE_SESSION_ID=c CLAUDE_CODE_SESSION_ID=c";
        let cases = [
            (None, FROM_CLAUDE, "CODEX_THREAD_ID=t", Some("c")),
            (
                Some(Host::Claude),
                FROM_CLAUDE,
                "CODEX_THREAD_ID=t",
                Some("c"),
            ),
            (
                Some(Host::Codex),
                FROM_CLAUDE,
                "CODEX_THREAD_ID=t",
                Some("t"),
            ),
            (
                Some(Host::Cursor),
                FROM_CLAUDE,
                "CURSOR_CONVERSATION_ID=u",
                Some("u"),
            ),
            (Some(Host::Gemini), FROM_CLAUDE, "CODEX_THREAD_ID=t", None),
            (
                Some(Host::Codex),
                "TABMUX_SESSION=own CLAUDE_SESSION_ID=c",
                "CODEX_THREAD_ID=t",
                Some("own"),
            ),
            (
                Some(Host::Cursor),
                "CODEX_THREAD_ID=t",
                "CURSOR_CONVERSATION_ID=u",
                Some("u"),
            ),
        ];
        for (host, inherited, own, expected) in cases {
            let variable = |name: &str| {
                let mut pairs = inherited.split(' ').chain([own]);
                pairs.find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
            };
            let found = session_variable(host, &variable).map(|(_, value)| value);
            assert_eq!(found.as_deref(), expected, "{host:?} {inherited} {own}");
        }
    }
}
