//! A model of Chrome's target handling, with the orderings and silences that the real one has.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde_json::{Value, json};

pub const DEFAULT_CONTEXT: &str = "ctx-0";

#[derive(Clone)]
pub struct Target {
    pub kind: &'static str,
    pub context: String,
    pub url: String,
    /// A page's tab, or the document that a frame or worker is part of.
    pub parent: Option<String>,
    pub opener: Option<String>,
    /// The first page of its line of popups, frames and workers. They all have one owner.
    pub family: String,
    /// Paused until the root's session on it resumes it.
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

/// What a command did to something that has an owner.
pub enum Effect {
    Created {
        page: String,
        url: String,
    },
    /// A client's own call, which names its lease, ran on a target or in a context.
    Touched {
        id: String,
        by: i64,
    },
    Removed(String),
}

#[derive(Default)]
pub struct Chrome {
    pub inbox: VecDeque<Value>,
    pub outbox: VecDeque<String>,
    pub effects: Vec<Effect>,
    pub targets: BTreeMap<String, Target>,
    pub contexts: BTreeSet<String>,
    pub sessions: BTreeMap<String, Session>,
    discover: bool,
    auto_attach: bool,
    serial: u64,
}

type Outcome = Result<Value, &'static str>;

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

impl Chrome {
    fn next_id(&mut self, prefix: &str) -> String {
        self.serial += 1;
        format!("{prefix}-{}", self.serial)
    }

    /// Chrome puts `sessionId` last, and the multiplexer relies on it.
    fn write(&mut self, head: String, session: Option<&String>) {
        let tail = session
            .map(|id| format!(r#","sessionId":"{id}""#))
            .unwrap_or_default();
        self.outbox.push_back(format!("{{{head}{tail}}}"));
    }

    fn emit(&mut self, session: Option<&String>, method: &str, params: Value) {
        self.write(format!(r#""method":"{method}","params":{params}"#), session);
    }

    fn info(&self, id: &str) -> Value {
        let Some(target) = self.targets.get(id) else {
            return json!({"targetId": id, "type": "browser"});
        };
        let mut info = json!({"targetId": id, "type": target.kind, "url": target.url, "browserContextId": target.context});
        if let Some(opener) = target
            .opener
            .as_ref()
            .filter(|opener| self.targets.contains_key(*opener))
        {
            info["openerId"] = json!(opener);
        }
        if matches!(target.kind, "iframe" | "worker") {
            info["parentId"] = json!(target.parent);
        }
        info
    }

    fn announce(&mut self, id: &str) {
        if self.discover {
            self.emit(
                None,
                "Target.targetCreated",
                json!({"targetInfo": self.info(id)}),
            );
        }
    }

    fn attach(
        &mut self,
        parent: Option<&String>,
        target: Option<&String>,
        waiting: bool,
    ) -> String {
        self.serial += 1;
        let (id, browser_target) = (format!("F{:031X}", self.serial), self.next_id("browser"));
        let info = self.info(target.unwrap_or(&browser_target));
        let (parent_id, target) = (parent.cloned(), target.cloned());
        let session = Session {
            parent: parent_id,
            target,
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
        self.sessions
            .iter()
            .filter(|(_, session)| wanted(session))
            .map(|(id, _)| id.clone())
            .collect()
    }

    pub fn targets_where(&self, wanted: impl Fn(&Target) -> bool) -> Vec<String> {
        self.targets
            .iter()
            .filter(|(_, target)| wanted(target))
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Sessions below it go with no event.
    fn detach(&mut self, id: &String, announced: bool) {
        let Some(session) = self.sessions.remove(id) else {
            return;
        };
        for child in self.sessions_where(|child| child.parent.as_ref() == Some(id)) {
            self.detach(&child, false);
        }
        if announced {
            let params = json!({"sessionId": id, "targetId": session.target});
            self.emit(session.parent.as_ref(), "Target.detachedFromTarget", params);
        }
    }

    fn add(&mut self, id: &String, target: Target) {
        let (parent, top_level) = (target.parent.clone(), target.kind == "page");
        self.targets.insert(
            id.clone(),
            Target {
                paused: top_level && self.auto_attach,
                ..target
            },
        );
        self.announce(id);
        if top_level && self.auto_attach {
            self.attach(None, Some(id), true);
        }
        for above in self
            .sessions_where(|above| above.auto_attach && parent.is_some() && above.target == parent)
        {
            self.attach(Some(&above), Some(id), false);
        }
    }

    /// `source` is the page that caused it, which `opened` says whether Chrome tells.
    pub fn open_page(
        &mut self,
        context: &str,
        url: &str,
        source: Option<&String>,
        opened: bool,
    ) -> String {
        let (tab, id) = (self.next_id("tgt"), self.next_id("tgt"));
        let family = source.map_or(id.clone(), |source| self.targets[source].family.clone());
        let context = context.to_owned();
        let blank = Target {
            kind: "tab",
            context,
            url: String::new(),
            parent: None,
            opener: None,
            family,
            paused: false,
        };
        self.add(&tab, blank.clone());
        let opener = source.cloned().filter(|_| opened);
        self.add(
            &id,
            Target {
                kind: "page",
                url: url.to_owned(),
                parent: Some(tab),
                opener,
                ..blank
            },
        );
        id
    }

    pub fn add_part(&mut self, parent: &String, kind: &'static str) {
        let id = self.next_id("tgt");
        self.add(
            &id,
            Target {
                kind,
                parent: Some(parent.clone()),
                opener: None,
                ..self.targets[parent].clone()
            },
        );
    }

    /// Sends an event on the sessions of a target that have enabled `Page`. False if there are none.
    pub fn page_event(&mut self, target: &String, method: &str, params: &Value) -> bool {
        let sessions = self.sessions_where(|session| {
            session.page_events && session.target.as_ref() == Some(target)
        });
        sessions
            .iter()
            .for_each(|session| self.emit(Some(session), method, params.clone()));
        !sessions.is_empty()
    }

    pub fn download(&mut self, source: &String) {
        let guid = format!("{source}/{}", self.next_id("file"));
        let begins = json!({"guid": guid, "frameId": source, "suggestedFilename": "a.txt"});
        self.page_event(source, "Page.downloadWillBegin", &begins);
        self.emit(None, "Browser.downloadWillBegin", begins);
        self.emit(
            None,
            "Browser.downloadProgress",
            json!({"guid": guid, "state": "completed"}),
        );
    }

    pub fn close(&mut self, id: &String) {
        match self.targets.get(id) {
            Some(Target {
                kind: "page",
                parent: Some(tab),
                ..
            }) => self.destroy(&tab.clone()),
            _ => self.destroy(id),
        }
    }

    fn destroy(&mut self, id: &String) {
        for part in self.targets_where(|part| part.parent.as_ref() == Some(id)) {
            self.destroy(&part);
        }
        for session in self.sessions_where(|session| session.target.as_ref() == Some(id)) {
            self.detach(&session, true);
        }
        if self.targets.remove(id).is_some() && self.discover {
            self.emit(None, "Target.targetDestroyed", json!({"targetId": id}));
        }
    }

    /// Runs the next command. One for a session that is gone is never answered.
    pub fn step(&mut self) {
        let Some(command) = self.inbox.pop_front() else {
            return;
        };
        let session = text(&command["sessionId"]);
        if session
            .as_ref()
            .is_some_and(|id| !self.sessions.contains_key(id))
        {
            return;
        }
        let head = match self.run(
            session.as_ref(),
            command["method"].as_str().unwrap(),
            &command["params"],
        ) {
            Ok(result) => format!(r#""id":{},"result":{result}"#, command["id"]),
            Err(message) => {
                format!(
                    r#""id":{},"error":{}"#,
                    command["id"],
                    json!({"code": -32000, "message": message})
                )
            }
        };
        self.write(head, session.as_ref());
    }

    fn run(&mut self, session: Option<&String>, method: &str, params: &Value) -> Outcome {
        let own = session.and_then(|id| self.sessions[id].target.clone());
        let target = text(&params["targetId"])
            .filter(|id| self.targets.contains_key(id))
            .ok_or("No such target");
        let context = text(&params["browserContextId"]).unwrap_or(DEFAULT_CONTEXT.to_owned());
        if context != DEFAULT_CONTEXT && !self.contexts.contains(&context) {
            return Err("No such context");
        }
        if let Some(by) = params["by"].as_i64() {
            self.effects.push(Effect::Touched {
                id: own.clone().unwrap_or(context.clone()),
                by,
            });
        }
        match method {
            "Target.getBrowserContexts" => {
                return Ok(
                    json!({"browserContextIds": self.contexts, "defaultBrowserContextId": DEFAULT_CONTEXT}),
                );
            }
            "Target.getTargetInfo" => return Ok(json!({"targetInfo": self.info(&target?)})),
            "Target.attachToBrowserTarget" => {
                return Ok(json!({"sessionId": self.attach(session, None, false)}));
            }
            "Target.attachToTarget" => {
                return Ok(json!({"sessionId": self.attach(session, Some(&target?), false)}));
            }
            "Target.createBrowserContext" => {
                let id = self.next_id("ctx");
                self.contexts.insert(id.clone());
                return Ok(json!({"browserContextId": id}));
            }
            "Target.createTarget" => {
                let url = text(&params["url"]).unwrap();
                let page = self.open_page(&context, &url, None, false);
                self.effects.push(Effect::Created {
                    page: page.clone(),
                    url,
                });
                return Ok(json!({"targetId": page}));
            }
            "Browser.getWindowForTarget" => {
                return Ok(json!({"windowId": 1, "bounds": {"width": 800, "height": 600}}));
            }
            "Target.closeTarget" => {
                self.effects.push(Effect::Removed(target.clone()?));
                self.close(&target?);
            }
            "Target.disposeBrowserContext" => {
                self.contexts.remove(&context);
                self.targets_where(|target| target.context == context)
                    .iter()
                    .for_each(|id| self.destroy(id));
                self.effects.push(Effect::Removed(context));
            }
            "Target.detachFromTarget" => {
                let (by_id, by_target) =
                    (params["sessionId"].as_str(), params["targetId"].as_str());
                let mut children = self
                    .sessions
                    .iter()
                    .filter(|(_, child)| child.parent.as_ref() == session);
                let found = children.find(|(id, child)| {
                    by_id == Some(id) || by_target == Some(&child.browser_target)
                });
                self.detach(&found.ok_or("No session with given id")?.0.clone(), true);
            }
            "Target.setDiscoverTargets" => self.set_discover(params["discover"] == true),
            "Target.setAutoAttach" => self.set_auto_attach(session, params["autoAttach"] == true),
            "Runtime.runIfWaitingForDebugger"
                if self.sessions[session.unwrap()].parent.is_none() =>
            {
                self.targets.get_mut(&own.unwrap()).unwrap().paused = false;
            }
            "Fetch.enable" => {
                let params = json!({"requestId": "1", "frameId": own.expect("Fetch on a browser session sees all")});
                self.emit(session, "Fetch.requestPaused", params);
            }
            "Page.enable" => self.sessions.get_mut(session.unwrap()).unwrap().page_events = true,
            "Runtime.evaluate" => return Ok(json!({"result": own})),
            "Browser.close" | "Browser.crash" | "Target.activateTarget" => {
                panic!("{method} reached Chrome")
            }
            _ => {}
        }
        Ok(json!({}))
    }

    fn set_discover(&mut self, on: bool) {
        if !std::mem::replace(&mut self.discover, on) && on {
            let browsers = self
                .sessions
                .values()
                .filter(|session| session.target.is_none());
            let mut all: Vec<_> = browsers
                .map(|session| session.browser_target.clone())
                .collect();
            all.extend(self.targets.keys().cloned());
            all.iter().for_each(|id| self.announce(id));
        }
    }

    fn set_auto_attach(&mut self, session: Option<&String>, on: bool) {
        let (setting, own) = match session.and_then(|id| self.sessions.get_mut(id)) {
            Some(session) => (&mut session.auto_attach, session.target.clone()),
            None => (&mut self.auto_attach, None),
        };
        if std::mem::replace(setting, on) == on {
            return;
        }
        if on {
            for id in self.targets_where(|it| {
                if own.is_some() {
                    it.parent == own
                } else {
                    it.kind == "page"
                }
            }) {
                self.attach(session, Some(&id), false);
            }
        } else {
            for id in self
                .sessions_where(|child| child.parent.as_ref() == session && child.target.is_some())
            {
                self.detach(&id, true);
            }
        }
    }
}
