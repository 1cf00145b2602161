//! A client that calls whatever comes to its mind, with its own ids and with everybody else's.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    chrome::Chrome,
    referee::{Referee, url_of},
};

#[derive(Default)]
pub struct Client {
    pub lease: i64,
    pub open: bool,
    /// The method of each call that has no reply yet.
    pub unanswered: BTreeMap<i64, &'static str>,
    /// The result of the latest `Target.getTargets`.
    pub listed: BTreeSet<String>,
    known: BTreeSet<String>,
    sessions: BTreeSet<String>,
    last_id: i64,
}

impl Client {
    pub fn new(lease: i64) -> Self {
        Self {
            lease,
            ..Self::default()
        }
    }

    pub fn hear(&mut self, message: &Value, referee: &mut Referee) {
        let named = referee.overhear(self.lease, message);
        if let Some(id) = message["id"].as_i64() {
            let method = self
                .unanswered
                .remove(&id)
                .expect("a call is answered once");
            if method == "Target.getTargets" {
                self.listed = named.iter().cloned().collect();
            }
        } else if let Some(session) = message["sessionId"].as_str() {
            assert!(
                self.sessions.contains(session),
                "an event on a session that was never announced: {message}"
            );
        }
        if message["method"] == "Target.attachedToTarget" {
            self.sessions
                .insert(message["params"]["sessionId"].as_str().unwrap().to_owned());
        }
        self.known.extend(named);
    }

    pub fn call(&mut self, method: &'static str, params: Value, session: Option<&String>) -> Value {
        self.last_id += 1;
        self.unanswered.insert(self.last_id, method);
        let mut call = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = session {
            call["sessionId"] = json!(session);
        }
        call
    }

    pub fn random_call(&mut self, rng: &mut Rng, chrome: &Chrome, referee: &mut Referee) -> Value {
        let honest = rng.u8(..4) > 0;
        let mut pick = |own: Vec<&String>, all: Vec<&String>| {
            rng.choice(if honest { own } else { all }).cloned()
        };
        let known = |prefix| {
            self.known
                .iter()
                .rev()
                .filter(|id| id.starts_with(prefix))
                .take(8)
                .collect()
        };
        let target = pick(known("tgt"), chrome.targets.keys().collect());
        let context = pick(known("ctx"), chrome.contexts.iter().collect());
        let session = pick(
            self.sessions.iter().rev().take(6).collect(),
            chrome.sessions.keys().collect(),
        );
        let (by, on, maybe) = (
            self.lease,
            rng.u8(..5) > 0,
            context.clone().filter(|_| rng.bool()),
        );
        let filter = rng.choice([
            json!([{}]),
            json!([{"type": "page", "exclude": true}, {}]),
            json!([{"type": "page"}]),
        ]);

        let (method, params) = match rng.u8(..24) {
            0 => (
                "Target.setDiscoverTargets",
                json!({"discover": on, "filter": filter}),
            ),
            1..=3 => (
                "Target.setAutoAttach",
                json!({"autoAttach": on, "waitForDebuggerOnStart": rng.bool(), "flatten": true, "filter": filter}),
            ),
            4..=6 => {
                let url = if rng.bool() {
                    url_of(by, rng.u32(..))
                } else {
                    "about:blank".to_owned()
                };
                (
                    "Target.createTarget",
                    json!({"url": url, "browserContextId": maybe, "forTab": !on}),
                )
            }
            7..=9 => (
                "Target.attachToTarget",
                json!({"targetId": target, "flatten": true}),
            ),
            10 => ("Target.attachToBrowserTarget", json!({})),
            11 => (
                "Target.detachFromTarget",
                json!({"sessionId": rng.choice(&self.sessions)}),
            ),
            12 => ("Target.closeTarget", json!({"targetId": target})),
            13 => ("Target.createBrowserContext", json!({})),
            14 => (
                "Target.disposeBrowserContext",
                json!({"browserContextId": context}),
            ),
            15 => ("Target.getTargets", json!({"filter": filter})),
            16 => (
                "Storage.setCookies",
                json!({"browserContextId": maybe, "by": by}),
            ),
            17 => (
                "Browser.setDownloadBehavior",
                json!({"behavior": "allow", "downloadPath": format!("/{by}"), "eventsEnabled": true}),
            ),
            18 | 19 => ("Runtime.runIfWaitingForDebugger", json!({})),
            20 | 21 => ("Runtime.evaluate", json!({"by": by})),
            _ => {
                let methods = [
                    "Page.enable",
                    "Fetch.enable",
                    "Fetch.disable",
                    "Target.getTargetInfo",
                    "Target.getBrowserContexts",
                    "Target.activateTarget",
                    "Browser.getWindowForTarget",
                    "Browser.crash",
                    "Browser.close",
                ];
                (rng.choice(methods).unwrap(), json!({"targetId": target}))
            }
        };
        let doomed = match method {
            "Target.closeTarget" => target,
            "Target.disposeBrowserContext" => context,
            _ => None,
        };
        referee
            .doomed
            .extend(doomed.filter(|id| referee.owner(id).is_none_or(|owner| owner == by)));
        let on_session = method.starts_with("Runtime") || rng.u8(..3) == 0;
        self.call(method, params, session.as_ref().filter(|_| on_session))
    }
}
