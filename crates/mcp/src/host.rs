//! What is kept for one host: its browsers, and its list of tools.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use serde::Serialize;
use serde_json::Value;
use tabmux_base::{name::Name, problem::Result, sync::lock};
use tokio::sync::Notify;

use crate::{
    Settings,
    browsers::Browsers,
    callers::{self, Caller},
    rpc::{self, Peer, Raw, Reply},
    stock_server::Upstream,
    tool_descriptions,
    tool_list::{self, State, ToolList},
};

/// A host that has said who it is.
pub struct Host {
    pub settings: Arc<Settings>,
    pub peer: Arc<Peer>,
    pub name: Name,
    /// Whether it can put a form before the person.
    pub can_ask_person: bool,
    pub browsers: Arc<Browsers>,
    pub tool_list: ToolList,
    tools_changed: Arc<Notify>,
    /// Held while a server lists its tools.
    learning: Arc<tokio::sync::Mutex<()>>,
    /// The reply to its last `tools/list`.
    listed: Mutex<Option<Raw>>,
    /// Whether its last call was by an unknown caller.
    was_shared: Mutex<Option<bool>>,
}

impl Host {
    pub fn new(settings: Arc<Settings>, peer: Arc<Peer>, greeting: &Value) -> Self {
        let tools_changed = Arc::new(Notify::new());
        let upstream = Upstream {
            greeting: rpc::raw(greeting),
            peer: Some(peer.clone()),
            tools_changed: tools_changed.clone(),
        };
        let name = greeting["clientInfo"]["name"].as_str().unwrap_or_default();
        let name = name.replace(' ', "-").parse().or("unnamed".parse());
        // An empty capability means forms, from before there was any other kind.
        let can_ask_person = greeting["capabilities"]["elicitation"]
            .as_object()
            .is_some_and(|kinds| kinds.is_empty() || kinds.contains_key("form"));
        Self {
            peer,
            name: name.expect("the last is a name"),
            can_ask_person,
            browsers: Arc::new(Browsers::new(settings.clone(), upstream)),
            tool_list: ToolList::load(&settings.home, &settings.server),
            tools_changed,
            learning: Arc::default(),
            listed: Mutex::default(),
            was_shared: Mutex::default(),
            settings,
        }
    }

    /// Has a server list its tools, unless one is doing so. If that takes longer than `patience`, it goes on by itself.
    pub async fn learn_tools(self: &Arc<Self>, patience: Duration) {
        if let Ok(turn) = self.learning.clone().try_lock_owned() {
            let host = self.clone();
            tokio::spawn(async move {
                match host.browsers.sample_offer().await {
                    Ok(offer) => host.tool_list.update(offer),
                    Err(problem) => host.tool_list.fail(problem),
                }
                host.tools_changed.notify_one();
                drop(turn);
            });
        }
        _ = tokio::time::timeout(patience, self.learning.lock()).await;
    }

    pub fn list_tools(&self) -> Raw {
        let list = self.present_tools();
        *lock(&self.listed) = Some(list.clone());
        list
    }

    /// A host has one list for all of its agents, so it has the tools that any of their pages has added.
    fn present_tools(&self) -> Raw {
        #[derive(Serialize)]
        struct List {
            tools: Vec<Raw>,
        }
        let state = self.tool_list.state();
        let mut tools = tool_descriptions::all(&state);
        if let State::Known(offer) = state {
            tools.extend(offer.tools);
        }
        for browser in self.browsers.all() {
            tools.extend(browser.server.tools());
        }
        let tools = tool_list::distinct(tools);
        rpc::raw(&List { tools })
    }

    pub async fn announce_changes(self: Arc<Self>) {
        loop {
            self.tools_changed.notified().await;
            if let Some(offer) = self
                .browsers
                .all()
                .iter()
                .find_map(|browser| browser.server.first_offer())
            {
                self.tool_list.update(offer);
            }
            let present = self.present_tools();
            let outdated = lock(&self.listed).take_if(|listed| listed.get() != present.get());
            if outdated.is_some() {
                self.peer
                    .notify("notifications/tools/list_changed", None)
                    .await;
            }
        }
    }

    pub async fn pass_on(&self, caller: &Caller, params: Option<Raw>) -> Result<Reply> {
        let in_use = self.browsers.of(caller).await?;
        let reply = in_use.browser.server.call_tool(params).await;
        // Codex starts a process of this server for each of its threads, so none gets a second caller.
        let may_get_others = *caller != Caller::Unknown && !self.name.is("codex-mcp-client");
        // It waits until now, so as not to slow the call.
        if in_use.is_new && may_get_others {
            self.browsers.start_spare(&in_use.browser.grant);
        }
        reply
    }

    pub fn note_sharing(&self, is_shared: bool) {
        if lock(&self.was_shared).replace(is_shared) != Some(is_shared) {
            callers::note_whether_shared(&self.settings.home, &self.name, is_shared);
        }
    }
}
