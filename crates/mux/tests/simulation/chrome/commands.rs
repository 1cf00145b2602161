//! What the model of Chrome does with each command.

use serde_json::{Value, json};

use super::{Chrome, Effect, reply};
use crate::names::DEFAULT_CONTEXT;

type Outcome = Result<Value, &'static str>;

const NO_TARGET: &str = "No such target";

impl Chrome {
    /// Runs the next command. One for a session that is gone is never answered.
    pub fn step(&mut self) {
        let Some(command) = self.inbox.pop_front() else {
            return;
        };
        let session = command["sessionId"].as_str();
        if session.is_some_and(|id| !self.sessions.contains_key(id)) {
            return;
        }
        let outcome = self.run(
            session,
            command["method"].as_str().unwrap(),
            &command["params"],
        );
        self.outbox
            .push_back(reply(&command["id"], outcome, session));
    }

    fn run(&mut self, session: Option<&str>, method: &str, params: &Value) -> Outcome {
        let own_target = session.and_then(|id| self.sessions[id].target.clone());
        let context = params["browserContextId"]
            .as_str()
            .unwrap_or(DEFAULT_CONTEXT);
        if context != DEFAULT_CONTEXT && !self.contexts.contains(context) {
            return Err("No such context");
        }
        if let Some(by) = params["by"].as_i64() {
            let id = own_target.clone().unwrap_or(context.to_owned());
            self.effects.push(Effect::Touched { id, by });
            if params["files"][0] == "/secret" {
                self.effects.push(Effect::ReadFile { by });
            }
            assert!(
                params["viewer"] != true || method.starts_with("Input."),
                "a viewer's {method} reached Chrome"
            );
        }
        if method.starts_with("Target.") {
            return self.run_in_target_domain(session, method, params, context);
        }
        match own_target {
            Some(target) => self.run_on_target(session.unwrap(), &target, method, params),
            None => self.run_on_browser(method, params, context),
        }
    }

    fn named_target(&self, params: &Value) -> Result<String, &'static str> {
        let id = params["targetId"].as_str().ok_or(NO_TARGET)?;
        if self.targets.contains_key(id) {
            Ok(id.to_owned())
        } else {
            Err(NO_TARGET)
        }
    }

    fn run_in_target_domain(
        &mut self,
        session: Option<&str>,
        method: &str,
        params: &Value,
        context: &str,
    ) -> Outcome {
        match method {
            "Target.getBrowserContexts" => {
                return Ok(
                    json!({"browserContextIds": self.contexts, "defaultBrowserContextId": DEFAULT_CONTEXT}),
                );
            }
            "Target.getTargets" => {
                let infos: Vec<_> = self.targets.keys().map(|id| self.info(id)).collect();
                return Ok(json!({"targetInfos": infos}));
            }
            "Target.getTargetInfo" => {
                return Ok(json!({"targetInfo": self.info(&self.named_target(params)?)}));
            }
            "Target.attachToBrowserTarget" => {
                // The setting ends with the last run's hub, which goes before any client comes.
                self.ignores_certificate_errors = false;
                return Ok(json!({"sessionId": self.attach(session, None, false)}));
            }
            "Target.attachToTarget" => {
                let target = self.named_target(params)?;
                return Ok(json!({"sessionId": self.attach(session, Some(&target), false)}));
            }
            "Target.createBrowserContext" => {
                return Ok(json!({"browserContextId": self.make_context(params)}));
            }
            "Target.createTarget" => {
                let url = params["url"].as_str().unwrap();
                let page = self.open_page(context, url, None, false);
                self.effects.push(Effect::Sent {
                    page: page.clone(),
                    url: url.to_owned(),
                });
                return Ok(json!({"targetId": page}));
            }
            "Target.closeTarget" => {
                let id = self.named_target(params)?;
                self.close_by_command(&id);
            }
            "Target.activateTarget" => {
                let page = &self.targets[&self.named_target(params)?].page;
                // A context has windows of its own, in which only its lease has tabs.
                if !self.headed {
                    assert_ne!(self.targets[page].context, DEFAULT_CONTEXT);
                    return Ok(json!({}));
                }
                self.active_tab = self.targets[page].parent.clone();
            }
            "Target.disposeBrowserContext" => self.dispose_context(context),
            "Target.detachFromTarget" => {
                let child = self
                    .named_child(session, params)
                    .ok_or("No session with given id")?;
                self.detach(&child);
            }
            "Target.setDiscoverTargets" => self.set_discover(params["discover"] == true),
            "Target.setAutoAttach" => self.set_auto_attach(session, params["autoAttach"] == true),
            _ => panic!("{method} reached Chrome"),
        }
        Ok(json!({}))
    }

    fn run_on_browser(&mut self, method: &str, params: &Value, context: &str) -> Outcome {
        match method {
            "Browser.getWindowForTarget" => {
                return Ok(json!({"windowId": 1, "bounds": {"width": 800, "height": 600}}));
            }
            "Browser.cancelDownload" => {
                self.end_download(params["guid"].as_str().unwrap(), "canceled")
            }
            "Browser.grantPermissions" => {
                let origin = params["origin"].as_str().map(str::to_owned);
                let names = serde_json::from_value(params["permissions"].clone()).unwrap();
                self.permissions.insert((context.to_owned(), origin), names);
            }
            "Browser.resetPermissions" => self
                .permissions
                .retain(|(its_context, _), _| its_context != context),
            "Security.setIgnoreCertificateErrors" => {
                self.ignores_certificate_errors = params["ignore"] == true;
            }
            "Browser.getVersion"
            | "Browser.setDownloadBehavior"
            | "Browser.setPermission"
            | "Browser.setWindowBounds"
            | "Storage.setCookies" => {}
            _ => panic!("{method} reached the whole browser"),
        }
        Ok(json!({}))
    }

    fn run_on_target(
        &mut self,
        session: &str,
        target: &str,
        method: &str,
        params: &Value,
    ) -> Outcome {
        match method {
            "Runtime.evaluate" => return Ok(json!({"result": target})),
            "Runtime.runIfWaitingForDebugger" if self.sessions[session].parent.is_none() => {
                self.resume(target)
            }
            "Fetch.enable" => self.emit(
                Some(session),
                "Fetch.requestPaused",
                json!({"requestId": "1", "frameId": target}),
            ),
            "Fetch.takeResponseBodyAsStream" => {
                return Ok(json!({"stream": self.next_serial().to_string()}));
            }
            "Page.enable" => self.sessions.get_mut(session).unwrap().page_events = true,
            "Page.navigate" if self.targets[target].kind == "page" => {
                let url = params["url"].as_str().unwrap();
                self.navigate(target, url);
                self.effects.push(Effect::Sent {
                    page: target.to_owned(),
                    url: url.to_owned(),
                });
            }
            _ => assert!(
                !method.starts_with("Browser."),
                "{method} reached Chrome on a page"
            ),
        }
        Ok(json!({}))
    }

    pub fn close_by_command(&mut self, id: &str) {
        let context = self.targets[id].context.clone();
        self.effects.push(Effect::Removed {
            id: id.to_owned(),
            context,
        });
        self.close(id);
    }

    fn make_context(&mut self, params: &Value) -> String {
        let id = format!("CTX{}", self.next_serial());
        self.contexts.insert(id.clone());
        self.effects.push(Effect::MadeContext {
            id: id.clone(),
            proxy: params["proxyServer"].as_str().map(str::to_owned),
            ends_with_session: params["endsWithSession"] == true,
        });
        id
    }

    /// Its downloads end without a word, which is the worst that Chrome might do.
    fn dispose_context(&mut self, context: &str) {
        self.contexts.remove(context);
        self.downloads
            .retain(|_, its_context| its_context != context);
        self.permissions
            .retain(|(its_context, _), _| its_context != context);
        for id in self.targets_where(|target| target.context == context) {
            self.destroy(&id);
        }
        self.effects.push(Effect::Removed {
            id: context.to_owned(),
            context: context.to_owned(),
        });
    }

    fn named_child(&self, parent: Option<&str>, params: &Value) -> Option<String> {
        for (id, child) in &self.sessions {
            let is_named = params["sessionId"] == *id || params["targetId"] == child.browser_target;
            if is_named && child.parent.as_deref() == parent {
                return Some(id.clone());
            }
        }
        None
    }

    /// What exists already is reported in no order.
    fn set_discover(&mut self, on: bool) {
        let was_on = std::mem::replace(&mut self.discover, on);
        if was_on || !on {
            return;
        }
        let mut all = vec!["browser0".to_owned()];
        for session in self.sessions.values() {
            if session.target.is_none() {
                all.push(session.browser_target.clone());
            }
        }
        all.extend(self.targets.keys().cloned());
        fastrand::Rng::with_seed(self.serial).shuffle(&mut all);
        for id in all {
            self.announce("Target.targetCreated", &id);
        }
    }

    fn set_auto_attach(&mut self, session: Option<&str>, on: bool) {
        let setting = match session {
            Some(id) => &mut self.sessions.get_mut(id).unwrap().auto_attach,
            None => &mut self.auto_attach,
        };
        if std::mem::replace(setting, on) == on {
            return;
        }
        if !on {
            for id in self.sessions_where(|child| {
                child.parent.as_deref() == session && child.target.is_some()
            }) {
                self.detach(&id);
            }
            return;
        }
        let below = match session {
            Some(id) => self.targets_where(|target| {
                target.parent.is_some() && target.parent == self.sessions[id].target
            }),
            None => self.targets_where(super::Target::is_top_level),
        };
        for id in below {
            self.attach(session, Some(&id), false);
        }
    }
}
