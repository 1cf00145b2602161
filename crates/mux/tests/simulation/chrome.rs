//! A model of Chrome's target handling, with the orderings and silences that the real one has.

mod commands;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde_json::{Value, json};

use crate::names::{host_of, target_id};

#[derive(Clone)]
pub struct Target {
    pub kind: &'static str,
    pub context: String,
    pub url: String,
    /// The serial number at which it came to its address.
    pub since: u64,
    /// A page's tab, or the document that a frame or dedicated worker is part of.
    pub parent: Option<String>,
    pub opener: Option<String>,
    /// The page that it is, holds or is part of. A shared or service worker has its own id here.
    pub page: String,
    /// The first page of its line of popups, frames and workers. They all have one owner.
    pub family: String,
    /// Paused until the root's session on it resumes it or ends.
    pub paused: bool,
}

pub struct Session {
    pub parent: Option<String>,
    /// `None` for a browser session.
    pub target: Option<String>,
    browser_target: String,
    auto_attach: bool,
    page_events: bool,
}

/// Something that the referee must judge.
pub enum Effect {
    /// A target has appeared, or has a new address.
    Seen {
        id: String,
        target: Target,
    },
    /// A command has sent a page to an address.
    Sent {
        page: String,
        url: String,
    },
    /// A client's own call, which names its lease, ran on a target or in a context.
    Touched {
        id: String,
        by: i64,
    },
    /// A client's call has named a file of this machine.
    ReadFile {
        by: i64,
    },
    MadeContext {
        id: String,
        proxy: Option<String>,
        ends_with_session: bool,
    },
    Removed {
        id: String,
        context: String,
    },
}

#[derive(Default)]
pub struct Chrome {
    pub headed: bool,
    pub inbox: VecDeque<Value>,
    pub outbox: VecDeque<String>,
    pub effects: Vec<Effect>,
    pub targets: BTreeMap<String, Target>,
    pub contexts: BTreeSet<String>,
    pub sessions: BTreeMap<String, Session>,
    /// The unfinished downloads, each with its context.
    pub downloads: BTreeMap<String, String>,
    /// The names granted, by context and origin.
    pub permissions: BTreeMap<(String, Option<String>), Vec<String>>,
    pub ignores_certificate_errors: bool,
    active_tab: Option<String>,
    discover: bool,
    auto_attach: bool,
    serial: u64,
}

impl Target {
    pub fn is_document(&self) -> bool {
        matches!(self.kind, "page" | "iframe")
    }

    /// Whether it serves every document of its origin.
    pub fn is_common_worker(&self) -> bool {
        matches!(self.kind, "service_worker" | "shared_worker")
    }

    fn is_top_level(&self) -> bool {
        self.kind == "page" || self.is_common_worker()
    }
}

/// Writes a message as Chrome does, with `sessionId` last. The multiplexer relies on that.
pub fn envelope(members: &str, session: Option<&str>) -> String {
    match session {
        Some(session) => format!(r#"{{{members},"sessionId":"{session}"}}"#),
        None => format!("{{{members}}}"),
    }
}

pub fn event(method: &str, params: &Value, session: Option<&str>) -> String {
    envelope(
        &format!(r#""method":"{method}","params":{params}"#),
        session,
    )
}

pub fn reply(id: &Value, outcome: Result<Value, &str>, session: Option<&str>) -> String {
    let members = match outcome {
        Ok(result) => format!(r#""id":{id},"result":{result}"#),
        Err(message) => format!(
            r#""id":{id},"error":{}"#,
            json!({"code": -32000, "message": message})
        ),
    };
    envelope(&members, session)
}

impl Chrome {
    pub fn new(headed: bool) -> Self {
        Self {
            headed,
            ..Self::default()
        }
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn emit(&mut self, session: Option<&str>, method: &str, params: Value) {
        self.outbox.push_back(event(method, &params, session));
    }

    pub fn info(&self, id: &str) -> Value {
        let Some(target) = self.targets.get(id) else {
            return json!({"targetId": id, "type": "browser"});
        };
        let mut info = json!({"targetId": id, "type": target.kind, "url": target.url, "browserContextId": target.context});
        if let Some(opener) = &target.opener
            && self.targets.contains_key(opener)
        {
            info["openerId"] = json!(opener);
        }
        if matches!(target.kind, "iframe" | "worker") {
            info["parentId"] = json!(target.parent);
        }
        if target.kind == "tab" && self.headed {
            info["embedderData"] = json!({"tabActive": self.active_tab.as_deref() == Some(id)});
        }
        info
    }

    fn announce(&mut self, method: &str, id: &str) {
        if self.discover {
            self.emit(None, method, json!({"targetInfo": self.info(id)}));
        }
    }

    pub fn attach(&mut self, parent: Option<&str>, target: Option<&str>, waiting: bool) -> String {
        let serial = self.next_serial();
        let id = format!("F{serial:031X}");
        let browser_target = format!("browser{serial}");
        let info = self.info(target.unwrap_or(&browser_target));
        let session = Session {
            parent: parent.map(str::to_owned),
            target: target.map(str::to_owned),
            browser_target,
            auto_attach: false,
            page_events: false,
        };
        self.sessions.insert(id.clone(), session);
        let params = json!({"sessionId": id, "targetInfo": info, "waitingForDebugger": waiting});
        self.emit(parent, "Target.attachedToTarget", params);
        id
    }

    fn sessions_where(&self, wanted: impl Fn(&Session) -> bool) -> Vec<String> {
        let picked = self.sessions.iter().filter(|(_, session)| wanted(session));
        picked.map(|(id, _)| id.clone()).collect()
    }

    pub fn targets_where(&self, wanted: impl Fn(&Target) -> bool) -> Vec<String> {
        let picked = self.targets.iter().filter(|(_, target)| wanted(target));
        picked.map(|(id, _)| id.clone()).collect()
    }

    pub fn detach(&mut self, id: &str) {
        let Some(session) = self.remove_session(id) else {
            return;
        };
        if session.parent.is_none()
            && let Some(target) = &session.target
        {
            self.resume(target);
        }
        let params = json!({"sessionId": id, "targetId": session.target});
        self.emit(
            session.parent.as_deref(),
            "Target.detachedFromTarget",
            params,
        );
    }

    /// The sessions below it go with no event.
    fn remove_session(&mut self, id: &str) -> Option<Session> {
        let session = self.sessions.remove(id)?;
        for child in self.sessions_where(|child| child.parent.as_deref() == Some(id)) {
            self.remove_session(&child);
        }
        Some(session)
    }

    fn resume(&mut self, id: &str) {
        if let Some(target) = self.targets.get_mut(id) {
            target.paused = false;
        }
    }

    /// The debugger's WebSocket has closed, and with it all that was set through it.
    pub fn drop_connection(&mut self) {
        self.sessions.clear();
        self.discover = false;
        self.inbox.clear();
        self.outbox.clear();
    }

    fn add(&mut self, id: &str, mut target: Target) {
        let is_held = target.is_top_level() && self.auto_attach;
        let parent = target.parent.clone();
        target.paused = is_held;
        target.since = self.next_serial();
        self.effects.push(Effect::Seen {
            id: id.to_owned(),
            target: target.clone(),
        });
        self.targets.insert(id.to_owned(), target);
        self.announce("Target.targetCreated", id);
        if is_held {
            self.attach(None, Some(id), true);
        }
        if parent.is_some() {
            for above in self.sessions_where(|above| above.auto_attach && above.target == parent) {
                self.attach(Some(&above), Some(id), false);
            }
        }
    }

    /// `source` is the document that caused it, and `has_opener` is whether Chrome tells that.
    pub fn open_page(
        &mut self,
        context: &str,
        url: &str,
        source: Option<&str>,
        has_opener: bool,
    ) -> String {
        let tab_id = target_id(self.next_serial());
        let id = target_id(self.next_serial());
        let family = match source {
            Some(source) => self.targets[source].family.clone(),
            None => id.clone(),
        };
        let tab = Target {
            kind: "tab",
            context: context.to_owned(),
            url: url.to_owned(),
            since: 0,
            parent: None,
            opener: None,
            page: id.clone(),
            family,
            paused: false,
        };
        let mut page = Target {
            kind: "page",
            parent: Some(tab_id.clone()),
            ..tab.clone()
        };
        if has_opener {
            page.opener = source.map(str::to_owned);
        }
        if has_opener || self.active_tab.is_none() {
            self.active_tab = Some(tab_id.clone());
        }
        self.add(&tab_id, tab);
        self.add(&id, page);
        id
    }

    /// Adds a frame or a worker of any kind.
    pub fn add_part(&mut self, document: &str, kind: &'static str) {
        let id = target_id(self.next_serial());
        let mut part = Target {
            kind,
            parent: Some(document.to_owned()),
            opener: None,
            ..self.targets[document].clone()
        };
        if part.is_common_worker() {
            if host_of(&part.url).is_none() {
                return;
            }
            part.parent = None;
            part.page = id.clone();
        }
        self.add(&id, part);
    }

    pub fn navigate(&mut self, id: &str, url: &str) {
        for part in self.targets_where(|part| part.parent.as_deref() == Some(id)) {
            self.destroy(&part);
        }
        let since = self.next_serial();
        let target = self.targets.get_mut(id).unwrap();
        target.url = url.to_owned();
        target.since = since;
        let target = target.clone();
        if target.kind == "page"
            && let Some(tab) = &target.parent
        {
            self.targets.get_mut(tab).unwrap().url = url.to_owned();
        }
        self.effects.push(Effect::Seen {
            id: id.to_owned(),
            target,
        });
        self.announce("Target.targetInfoChanged", id);
        self.page_event(
            id,
            "Page.frameNavigated",
            &json!({"frame": {"id": id, "url": url}}),
        );
    }

    /// Sends an event on the sessions of a target that have enabled `Page`. False if there are none.
    pub fn page_event(&mut self, target: &str, method: &str, params: &Value) -> bool {
        let sessions = self.sessions_where(|session| {
            session.page_events && session.target.as_deref() == Some(target)
        });
        for session in &sessions {
            self.emit(Some(session), method, params.clone());
        }
        !sessions.is_empty()
    }

    /// The guid begins with the source's id.
    pub fn begin_download(&mut self, source: &str) -> String {
        let guid = format!("{source}/file{}", self.next_serial());
        self.downloads
            .insert(guid.clone(), self.targets[source].context.clone());
        let params = json!({"guid": guid, "frameId": source, "suggestedFilename": "a.txt"});
        self.page_event(source, "Page.downloadWillBegin", &params);
        self.emit(None, "Browser.downloadWillBegin", params);
        guid
    }

    pub fn end_download(&mut self, guid: &str, state: &str) {
        if self.downloads.remove(guid).is_some() {
            self.emit(
                None,
                "Browser.downloadProgress",
                json!({"guid": guid, "state": state, "filePath": "/file"}),
            );
        }
    }

    pub fn close(&mut self, id: &str) {
        match self.targets.get(id) {
            Some(Target {
                kind: "page",
                parent: Some(tab),
                ..
            }) => self.destroy(&tab.clone()),
            _ => self.destroy(id),
        }
    }

    fn destroy(&mut self, id: &str) {
        for part in self.targets_where(|part| part.parent.as_deref() == Some(id)) {
            self.destroy(&part);
        }
        for session in self.sessions_where(|session| session.target.as_deref() == Some(id)) {
            self.detach(&session);
        }
        if self.targets.remove(id).is_some() && self.discover {
            self.emit(None, "Target.targetDestroyed", json!({"targetId": id}));
        }
    }
}
