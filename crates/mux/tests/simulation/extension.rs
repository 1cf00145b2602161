//! A model of tabmux's extension, on top of the model of Chrome. It has one debugger session on each lease's page.

use std::collections::{BTreeMap, VecDeque};

use serde_json::{Value, json};
use tabmux_mux::ExtensionMethod;

use crate::{
    chrome::{Chrome, Effect, event, reply},
    names::DEFAULT_CONTEXT,
};

#[derive(Default)]
pub struct Extension {
    pub inbox: VecDeque<Value>,
    pub outbox: VecDeque<String>,
    /// By the page's id.
    tabs: BTreeMap<String, Tab>,
    /// The pages' events that no daemon has heard, or `None` while one listens.
    missed: Option<Vec<String>>,
}

struct Tab {
    lease: i64,
    lent: bool,
    opener: Option<String>,
    session: String,
}

impl Extension {
    pub fn has(&self, page: &str) -> bool {
        self.tabs.contains_key(page)
    }

    /// The line to the daemon is cut, and what was on its way is lost.
    pub fn unplug(&mut self) {
        self.inbox.clear();
        self.outbox.clear();
        self.missed.get_or_insert_default();
    }

    /// A page that one of a lease's pages has opened is that lease's too.
    pub fn adopt(&mut self, chrome: &mut Chrome, page: &str, source: &str) {
        let source = chrome.targets[source].page.clone();
        if let Some(tab) = self.tabs.get(&source) {
            self.take(chrome, page, tab.lease, false, Some(source));
        }
    }

    pub fn step(&mut self, chrome: &mut Chrome) {
        self.listen(chrome);
        let Some(command) = self.inbox.pop_front() else {
            return;
        };
        let method = command["method"].as_str().unwrap();
        let outcome = match command["sessionId"].as_str() {
            Some(address) => self.debug(chrome, address, method, &command["params"]),
            None => self.run(chrome, method, &command["params"]),
        };
        self.listen(chrome);
        if command["id"] != 0 {
            self.outbox.push_back(reply(&command["id"], outcome, None));
        }
    }

    fn run(
        &mut self,
        chrome: &mut Chrome,
        method: &str,
        params: &Value,
    ) -> Result<Value, &'static str> {
        let is = |wanted: ExtensionMethod| method == wanted.name();
        if is(ExtensionMethod::Sync) {
            let tabs: Vec<_> = self
                .tabs
                .keys()
                .map(|page| self.describe(chrome, page))
                .collect();
            self.outbox.push_back(event(
                ExtensionMethod::Tabs.name(),
                &json!({"tabs": tabs}),
                None,
            ));
            self.outbox.extend(self.missed.take().unwrap_or_default());
        } else if is(ExtensionMethod::Attach) {
            self.reattach(chrome, &self.own(params)?, &params["settings"]);
        } else if is(ExtensionMethod::Find) {
            let found = self.find(chrome, params);
            return Ok(json!({"url": found.map(|page| chrome.targets[&page].url.clone())}));
        } else if is(ExtensionMethod::Claim) {
            let page = self.find(chrome, params).ok_or("the tab has moved on")?;
            self.take(chrome, &page, params["lease"].as_i64().unwrap(), true, None);
        } else if is(ExtensionMethod::Release) {
            self.release(chrome, &self.own(params)?);
        } else {
            return self.run_cdp(chrome, method, params);
        }
        Ok(json!({}))
    }

    fn run_cdp(
        &mut self,
        chrome: &mut Chrome,
        method: &str,
        params: &Value,
    ) -> Result<Value, &'static str> {
        match method {
            "Target.createTarget" => {
                let url = params["url"].as_str().unwrap();
                let page = chrome.open_page(DEFAULT_CONTEXT, url, None, false);
                let lease = params["lease"].as_i64().ok_or("no lease")?;
                chrome.effects.push(Effect::Sent {
                    page: page.clone(),
                    url: url.to_owned(),
                });
                self.take(chrome, &page, lease, false, None);
                Ok(json!({"targetId": page}))
            }
            "Target.closeTarget" => {
                let page = self.own(params)?;
                if self.tabs[&page].lent {
                    self.release(chrome, &page);
                } else {
                    chrome.close_by_command(&page);
                }
                Ok(json!({"success": true}))
            }
            "Browser.getWindowForTarget" => {
                Ok(json!({"windowId": 1, "bounds": {"width": 800, "height": 600}}))
            }
            "Browser.getVersion" => Ok(json!({})),
            _ => Err("not possible through the extension"),
        }
    }

    /// A call through `chrome.debugger`.
    fn debug(
        &mut self,
        chrome: &mut Chrome,
        address: &str,
        method: &str,
        params: &Value,
    ) -> Result<Value, &'static str> {
        assert!(
            method == "Target.setAutoAttach" || !method.starts_with("Target."),
            "{method} reached the extension"
        );
        let (page, child) = address.split_once('/').unwrap_or((address, ""));
        let tab = self.tabs.get(page).ok_or("No such tab")?;
        let session = if child.is_empty() {
            &tab.session
        } else {
            child
        };
        if !chrome.sessions.contains_key(session) {
            return Err("No such session");
        }
        chrome
            .inbox
            .push_back(json!({"id": 1, "method": method, "params": params, "sessionId": session}));
        chrome.step();
        let answer: Value = serde_json::from_str(&chrome.outbox.pop_back().unwrap()).unwrap();
        answer.get("result").cloned().ok_or("Chrome refused")
    }

    fn own(&self, params: &Value) -> Result<String, &'static str> {
        match params["targetId"].as_str() {
            Some(page) if self.has(page) => Ok(page.to_owned()),
            _ => Err("No such tab"),
        }
    }

    fn find(&self, chrome: &Chrome, params: &Value) -> Option<String> {
        let part = params["part"].as_str().unwrap();
        let pages = chrome.targets_where(|page| page.kind == "page" && page.url.contains(part));
        pages.into_iter().find(|page| !self.has(page))
    }

    fn take(
        &mut self,
        chrome: &mut Chrome,
        page: &str,
        lease: i64,
        lent: bool,
        opener: Option<String>,
    ) {
        let session = chrome.attach(None, Some(page), false);
        self.tabs.insert(
            page.to_owned(),
            Tab {
                lease,
                lent,
                opener,
                session,
            },
        );
        self.tell(ExtensionMethod::Tab.name(), &self.describe(chrome, page));
    }

    fn release(&mut self, chrome: &mut Chrome, page: &str) {
        chrome.detach(&self.tabs[page].session);
    }

    fn reattach(&mut self, chrome: &mut Chrome, page: &str, settings: &Value) {
        let new = chrome.attach(None, Some(page), false);
        let old = std::mem::replace(&mut self.tabs.get_mut(page).unwrap().session, new);
        chrome.detach(&old);
        self.tell(ExtensionMethod::Attached.name(), &json!({"targetId": page}));
        for setting in settings.as_array().unwrap() {
            self.debug(
                chrome,
                page,
                setting["method"].as_str().unwrap(),
                &setting["params"],
            )
            .unwrap();
        }
    }

    fn describe(&self, chrome: &Chrome, page: &str) -> Value {
        let tab = &self.tabs[page];
        let mut info = chrome.info(page);
        info["openerId"] = json!(tab.opener);
        json!({"targetInfo": info, "lease": tab.lease, "lent": tab.lent, "attached": true})
    }

    /// News that the next sync would repeat, and so is not kept.
    fn tell(&mut self, method: &str, params: &Value) {
        if self.missed.is_none() {
            self.outbox.push_back(event(method, params, None));
        }
    }

    /// Passes on what Chrome has said of the leases' tabs.
    pub fn listen(&mut self, chrome: &mut Chrome) {
        while let Some(text) = chrome.outbox.pop_front() {
            let message: Value = serde_json::from_str(&text).unwrap();
            let method = message["method"].as_str().unwrap();
            let params = &message["params"];
            match message["sessionId"].as_str() {
                Some(session) => self.pass_on(session, method, params),
                None => self.on_browser_event(chrome, method, params),
            }
        }
    }

    fn pass_on(&mut self, session: &str, method: &str, params: &Value) {
        let page = self.page_with_session(session);
        let message = event(method, params, Some(page.as_deref().unwrap_or(session)));
        match &mut self.missed {
            Some(missed) => missed.push(message),
            None => self.outbox.push_back(message),
        }
    }

    fn on_browser_event(&mut self, chrome: &Chrome, method: &str, params: &Value) {
        if method == "Target.detachedFromTarget"
            && let Some(page) = self.page_with_session(params["sessionId"].as_str().unwrap())
        {
            self.tabs.remove(&page);
            self.tell(ExtensionMethod::Gone.name(), &json!({"targetId": page}));
        } else if let Some(guid) = params["guid"].as_str() {
            // It hears of a download only through the page that began it.
            let source = chrome.targets.get(guid.split('/').next().unwrap());
            if source.is_some_and(|source| self.has(&source.page)) {
                self.tell(method, params);
            }
        }
    }

    pub fn note_move(&mut self, page: &str, url: &str) {
        if self.has(page) {
            self.tell(
                ExtensionMethod::Moved.name(),
                &json!({"targetId": page, "url": url}),
            );
        }
    }

    fn page_with_session(&self, session: &str) -> Option<String> {
        let (page, _) = self.tabs.iter().find(|(_, tab)| tab.session == session)?;
        Some(page.clone())
    }
}
