//! Which of a host's agents has made a tool call.
//!
//! | Host | Tells |
//! |---|---|
//! | Codex | The thread and its session, in the call's `_meta` |
//! | Claude Code | The call's id. Its `PreToolUse` hook has been given that id with the agent's, and has left a record. |
//! | Others | Nothing, so their agents share a browser |

use std::{
    fs, io,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tabmux_api::types::{LeaseRequest, Subagent};
use tabmux_base::{files, home::Home, name::Name};

/// A call may wait this long for the person's approval, after its hook has run.
const RECORD_LIFE: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Caller {
    Claude(CallRecord),
    Codex { thread: Name, session: Name },
    Unknown,
}

/// Who makes one of Claude Code's calls.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallRecord {
    pub session: Name,
    pub subagent: Option<Name>,
}

impl Caller {
    pub fn of(home: &Home, meta: &Value) -> Self {
        let name_at = |key: &str| meta[key].as_str()?.parse::<Name>().ok();
        if let Some(thread) = name_at("threadId") {
            let session = name_at("sessionId").unwrap_or(thread.clone());
            return Self::Codex { thread, session };
        }
        if let Some(call) = name_at("claudecode/toolUseId")
            && let Ok(text) = fs::read(records_dir(home).join(call.to_string()))
            && let Ok(record) = serde_json::from_slice(&text)
        {
            return Self::Claude(record);
        }
        Self::Unknown
    }

    pub fn subagent(&self) -> Option<Subagent> {
        match self {
            Self::Claude(record) => Some(Subagent {
                id: record.subagent.clone()?,
                parent: record.session.clone(),
            }),
            Self::Codex { thread, session } if thread != session => Some(Subagent {
                id: thread.clone(),
                parent: session.clone(),
            }),
            Self::Codex { .. } | Self::Unknown => None,
        }
    }

    /// Whether this is the main agent of a session that `earlier`'s has given way to, as with `/clear`. It keeps that
    /// one's browser, as it would with a stock server.
    pub fn succeeds(&self, earlier: &Self, home: &Home) -> bool {
        let (Self::Claude(new), Self::Claude(old)) = (self, earlier) else {
            return false;
        };
        new.subagent.is_none() && old.subagent.is_none() && end_file(home, &old.session).exists()
    }

    /// Gives the lease the session and label that this caller's shell has, so that `tabmux ask` there finds it.
    pub fn sign(&self, request: &mut LeaseRequest, names_session: bool) {
        let (session, resume) = match self {
            Self::Claude(record) => (&record.session, "claude --resume"),
            Self::Codex { thread, .. } => (thread, "codex resume"),
            Self::Unknown => return,
        };
        if !names_session {
            request.session = session.clone();
        }
        request.resume = Some(format!("{resume} {session}"));
        request.subagent = self.subagent();
        if let Some(subagent) = &request.subagent
            && subagent.id != request.session
        {
            request.label = Some(subagent.id.clone());
        }
    }
}

impl CallRecord {
    pub fn save(&self, home: &Home, call: &Name) -> io::Result<()> {
        let dir = records_dir(home);
        tabmux_os::create_private_dir(&dir)?;
        fs::write(dir.join(call.to_string()), serde_json::to_vec(self)?)
    }

    pub fn remove_old(home: &Home) {
        let Ok(entries) = fs::read_dir(records_dir(home)) else {
            return;
        };
        for entry in entries.flatten() {
            let modified = entry.metadata().and_then(|metadata| metadata.modified());
            if modified.is_ok_and(|time| time + RECORD_LIFE < SystemTime::now()) {
                files::remove_file_or_log(&entry.path());
            }
        }
    }
}

/// Notes that a session has ended, or that it has started again.
pub fn note_session(home: &Home, session: &Name, has_ended: bool) {
    if has_ended {
        // With no folder there was no call, and with no note the next session gets a new browser.
        _ = fs::write(end_file(home, session), "");
    } else {
        files::remove_file_or_log(&end_file(home, session));
    }
}

/// The hosts whose latest session did not say who was calling, for `doctor`.
pub fn hosts_that_share(home: &Home) -> Vec<String> {
    let mut hosts = Vec::new();
    for entry in fs::read_dir(sharing_dir(home))
        .into_iter()
        .flatten()
        .flatten()
    {
        hosts.push(entry.file_name().to_string_lossy().into_owned());
    }
    hosts.sort();
    hosts
}

pub(crate) fn note_whether_shared(home: &Home, host: &Name, is_shared: bool) {
    let dir = sharing_dir(home);
    let file = dir.join(host.folded());
    if is_shared {
        // Without the note, `tabmux_status` still says so.
        _ = tabmux_os::create_private_dir(&dir).and_then(|()| fs::write(file, ""));
    } else {
        files::remove_file_or_log(&file);
    }
}

fn end_file(home: &Home, session: &Name) -> PathBuf {
    records_dir(home).join(format!("{session}.ended"))
}

fn records_dir(home: &Home) -> PathBuf {
    home.mcp_dir().join("calls")
}

fn sharing_dir(home: &Home) -> PathBuf {
    home.mcp_dir().join("sharing")
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tabmux_api::types::LeaseKind;

    use super::*;

    #[test]
    fn each_caller_holds_its_lease_under_the_names_that_its_shell_has() {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::at(dir.path());
        let name = |text: &str| text.parse::<Name>().unwrap();
        for (call, subagent) in [("main", None), ("sub", Some(name("a")))] {
            let session = name("s");
            CallRecord { session, subagent }
                .save(&home, &name(call))
                .unwrap();
        }
        let cases = [
            (json!({"claudecode/toolUseId": "main"}), false, "s - -"),
            (json!({"claudecode/toolUseId": "sub"}), false, "s a s"),
            (json!({"claudecode/toolUseId": "sub"}), true, "own a s"),
            (json!({"claudecode/toolUseId": "unseen"}), false, "own - -"),
            (
                json!({"claudecode/toolUseId": "../calls/sub"}),
                false,
                "own - -",
            ),
            (json!({"threadId": "t", "sessionId": "t"}), false, "t - -"),
            (json!({"threadId": "t"}), false, "t - -"),
            (json!({"threadId": "u", "sessionId": "t"}), false, "u - t"),
            (json!({"threadId": "u", "sessionId": "t"}), true, "own u t"),
            (json!({"threadId": 7}), false, "own - -"),
            (Value::Null, false, "own - -"),
        ];
        for (meta, names_session, expected) in cases {
            let mut request = LeaseRequest::new(LeaseKind::Mcp, name("own"));
            Caller::of(&home, &meta).sign(&mut request, names_session);
            let parent = request.subagent.map(|subagent| subagent.parent);
            let names = [Some(request.session), request.label, parent]
                .map(|name| name.map_or("-".to_owned(), |name| name.to_string()));
            assert_eq!(names.join(" "), expected, "{meta}");
        }
    }
}
