//! A client that calls whatever comes to its mind, with its own ids and with everybody else's.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    chrome::Chrome,
    names::{COMMON_HOST, random_url},
    referee::Referee,
};

// The limits that one connection can see for itself, with the room that is kept for viewers.
const MAX_SESSIONS_ON_TARGET: usize = 128 + 16;
const MAX_BROWSER_SESSIONS: usize = 256;
const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub struct Client {
    pub lease: i64,
    pub is_viewer: bool,
    pub is_open: bool,
    /// Whether it has ever asked for a permission.
    pub has_granted: bool,
    /// The method of each call that has no reply yet.
    pub unanswered: BTreeMap<i64, &'static str>,
    /// What the latest `Target.getTargets` named.
    pub listed: BTreeSet<String>,
    pub last_reply: Value,
    pub replies: BTreeMap<i64, Value>,
    /// The sessions that it has now.
    pub sessions: BTreeMap<String, Session>,
    /// Every session that it has had, oldest first.
    past_sessions: Vec<String>,
    /// The targets and contexts that it has heard of.
    known: BTreeSet<String>,
    last_paused_request: Value,
    last_id: i64,
}

pub struct Session {
    parent: Option<String>,
    /// `None` for a browser session.
    target: Option<String>,
    depth: usize,
}

/// The ids that one random call uses.
struct Ids {
    target: Option<String>,
    context: Option<String>,
}

impl Client {
    pub fn new(lease: i64, is_viewer: bool) -> Self {
        Self {
            lease,
            is_viewer,
            ..Self::default()
        }
    }

    /// `named` are the targets and contexts in the message.
    pub fn hear(&mut self, message: Value, named: Vec<String>) {
        self.known.extend(named.iter().cloned());
        if let Some(id) = message["id"].as_i64() {
            let method = self
                .unanswered
                .remove(&id)
                .expect("a call is answered once");
            if method == "Target.getTargets" {
                self.listed = named.into_iter().collect();
            }
            self.replies.insert(id, message.clone());
            self.last_reply = message;
            return;
        }
        let parent = message["sessionId"].as_str();
        assert!(
            parent.is_none_or(|id| self.sessions.contains_key(id)),
            "an event on no session of the client's: {message}"
        );
        let params = &message["params"];
        match message["method"].as_str().unwrap() {
            "Target.attachedToTarget" => self.add_session(parent, params),
            "Target.detachedFromTarget" => {
                self.remove_session(params["sessionId"].as_str().unwrap())
            }
            "Fetch.requestPaused" => self.last_paused_request = params["requestId"].clone(),
            _ => {}
        }
    }

    fn add_session(&mut self, parent: Option<&str>, params: &Value) {
        let info = &params["targetInfo"];
        let target = if info["type"] == "browser" {
            None
        } else {
            info["targetId"].as_str().map(str::to_owned)
        };
        let depth = parent.map_or(1, |parent| self.sessions[parent].depth + 1);
        let alike = self
            .sessions
            .values()
            .filter(|session| session.target == target)
            .count();
        let max_alike = if target.is_some() {
            MAX_SESSIONS_ON_TARGET
        } else {
            MAX_BROWSER_SESSIONS
        };
        assert!(alike < max_alike, "too many sessions on {target:?}");
        assert!(depth <= MAX_DEPTH, "a session is too deep");
        let id = params["sessionId"].as_str().unwrap().to_owned();
        self.past_sessions.push(id.clone());
        self.sessions.insert(
            id,
            Session {
                parent: parent.map(str::to_owned),
                target,
                depth,
            },
        );
    }

    fn remove_session(&mut self, id: &str) {
        self.sessions.remove(id);
        let below = self
            .sessions
            .iter()
            .filter(|(_, child)| child.parent.as_deref() == Some(id));
        let children: Vec<_> = below.map(|(child, _)| child.clone()).collect();
        for child in children {
            self.remove_session(&child);
        }
    }

    pub fn newest_session(&self) -> Option<String> {
        self.past_sessions.last().cloned()
    }

    pub fn known_target(&self, rng: &mut Rng) -> Option<String> {
        let targets: Vec<_> = self
            .known
            .iter()
            .rev()
            .filter(|id| id.contains("TGT"))
            .take(8)
            .collect();
        rng.choice(targets).cloned()
    }

    pub fn call(&mut self, method: &'static str, params: Value, session: Option<&str>) -> Value {
        self.has_granted |= method == "Browser.grantPermissions";
        self.last_id += 1;
        self.unanswered.insert(self.last_id, method);
        let mut call = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = session {
            call["sessionId"] = json!(session);
        }
        call
    }

    pub fn random_call(&mut self, rng: &mut Rng, chrome: &Chrome, referee: &mut Referee) -> Value {
        let is_honest = rng.u8(..4) > 0;
        let ids = if is_honest {
            let contexts: Vec<_> = self
                .known
                .iter()
                .filter(|id| id.starts_with("CTX"))
                .collect();
            Ids {
                target: self.known_target(rng),
                context: rng.choice(contexts).cloned(),
            }
        } else {
            Ids {
                target: rng.choice(chrome.targets.keys()).cloned(),
                context: rng.choice(&chrome.contexts).cloned(),
            }
        };
        let session = if is_honest {
            rng.choice(self.past_sessions.iter().rev().take(6)).cloned()
        } else {
            rng.choice(chrome.sessions.keys()).cloned()
        };
        let is_for_page = rng.u8(..3) == 0;
        let (method, params) = match rng.u8(..10) {
            _ if is_for_page => self.page_call(rng),
            ..4 if self.is_viewer => (
                rng.choice(["Tabmux.takeControl", "Tabmux.giveBack"])
                    .unwrap(),
                json!({}),
            ),
            ..7 => self.target_call(rng, &ids),
            _ => self.browser_call(rng, &ids),
        };
        match (method, &ids.target, &ids.context) {
            _ if self.is_viewer => {}
            ("Target.closeTarget", Some(id), _) | ("Target.disposeBrowserContext", _, Some(id)) => {
                referee.doom(id, self.lease)
            }

            _ => {}
        }
        let session = if is_for_page || rng.u8(..4) == 0 {
            session
        } else {
            None
        };
        self.call(method, params, session.as_deref())
    }

    fn target_call(&self, rng: &mut Rng, ids: &Ids) -> (&'static str, Value) {
        let on = rng.u8(..5) > 0;
        let filters = [
            json!([{}]),
            json!([{"type": "page", "exclude": true}, {}]),
            json!([{"type": "page"}]),
        ];
        let filter = rng.choice(filters);
        match rng.u8(..18) {
            0 => (
                "Target.setDiscoverTargets",
                json!({"discover": on, "filter": filter}),
            ),
            1..=3 => {
                let params = json!({"autoAttach": on, "waitForDebuggerOnStart": rng.bool(), "flatten": true, "filter": filter});
                ("Target.setAutoAttach", params)
            }
            4..=7 => {
                let url = if rng.u8(..3) > 0 {
                    random_url(rng, self.lease, true)
                } else {
                    "about:blank".to_owned()
                };
                let context = if rng.u8(..3) == 0 {
                    &ids.context
                } else {
                    &None
                };
                (
                    "Target.createTarget",
                    json!({"url": url, "browserContextId": context, "forTab": !on}),
                )
            }
            8..=10 => (
                "Target.attachToTarget",
                json!({"targetId": ids.target, "flatten": true}),
            ),
            11 => ("Target.attachToBrowserTarget", json!({})),
            12 => (
                "Target.detachFromTarget",
                json!({"sessionId": rng.choice(&self.past_sessions)}),
            ),
            13 => ("Target.closeTarget", json!({"targetId": ids.target})),
            14 if on => ("Target.createBrowserContext", json!({})),
            // The multiplexer keeps `disposeOnDetach` from Chrome, so the referee needs a mark of its own.
            14 => (
                "Target.createBrowserContext",
                json!({"disposeOnDetach": true, "endsWithSession": true}),
            ),
            15 => (
                "Target.disposeBrowserContext",
                json!({"browserContextId": ids.context}),
            ),
            _ => ("Target.getTargets", json!({"filter": filter})),
        }
    }

    fn browser_call(&self, rng: &mut Rng, ids: &Ids) -> (&'static str, Value) {
        let by = self.lease;
        let context = if rng.bool() { &ids.context } else { &None };
        match rng.u8(..12) {
            0 => (
                "Storage.setCookies",
                json!({"browserContextId": context, "by": by, "viewer": self.is_viewer}),
            ),
            1 | 2 => {
                let behavior = rng.choice(["allow", "allowAndName", "deny"]);
                let params = json!({"behavior": behavior, "downloadPath": format!("/{by}"), "eventsEnabled": true});
                ("Browser.setDownloadBehavior", params)
            }
            3 | 4 => {
                let origin = rng.choice([None, Some(format!("http://{COMMON_HOST}"))]);
                let params = json!({"permissions": [by.to_string()], "origin": origin, "browserContextId": context});
                ("Browser.grantPermissions", params)
            }
            5 => (
                "Security.setIgnoreCertificateErrors",
                json!({"ignore": rng.bool()}),
            ),
            6 => (
                "Fetch.takeResponseBodyAsStream",
                json!({"requestId": self.last_paused_request}),
            ),
            7 => ("Fetch.enable", json!({})),
            _ => {
                let methods = [
                    "Browser.close",
                    "Browser.crash",
                    "Browser.getWindowForTarget",
                    "Browser.resetPermissions",
                    "Fetch.disable",
                    "Tabmux.ask",
                    "Target.activateTarget",
                    "Target.getBrowserContexts",
                    "Target.getTargetInfo",
                ];
                (
                    rng.choice(methods).unwrap(),
                    json!({"targetId": ids.target}),
                )
            }
        }
    }

    fn page_call(&self, rng: &mut Rng) -> (&'static str, Value) {
        let mut params = json!({"by": self.lease, "viewer": self.is_viewer});
        let method = match rng.u8(..12) {
            0..=2 => return ("Runtime.runIfWaitingForDebugger", json!({})),
            3 => return ("Page.enable", json!({})),
            4 => return ("Page.startScreencast", json!({})),
            5 => {
                params["url"] = json!(random_url(rng, self.lease, true));
                "Page.navigate"
            }
            6 => {
                params["files"] = json!(["/secret"]);
                "DOM.setFileInputFiles"
            }
            7 | 8 => "Input.insertText",
            _ => "Runtime.evaluate",
        };
        (method, params)
    }
}
