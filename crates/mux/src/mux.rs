//! The multiplexer's tables, and the entry points that feed them.

pub(crate) mod adoption;
pub(crate) mod commands;
pub(crate) mod connections;
pub(crate) mod crashes;
mod dispatch;
pub(crate) mod downloads;
pub(crate) mod fence;
pub(crate) mod focus;
pub(crate) mod holds;
pub(crate) mod host_calls;
pub(crate) mod leases;
pub(crate) mod mine;
pub(crate) mod ownership;
pub(crate) mod sessions;
pub(crate) mod spares;
pub(crate) mod startup;
pub(crate) mod tabs;
pub(crate) mod targets;
pub(crate) mod upstream;
pub(crate) mod viewers;
pub(crate) mod wake;

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use bytes::BytesMut;

use crate::{
    Action, ConnectionId, Holding, LeaseId, LeaseTerms, Notice, Settings, Ticket,
    bridge::Bridge,
    capabilities::Capabilities,
    ids::{CdpSessionId, ContextId, TargetId},
    mux::commands::{contexts::Context, traces::Trace},
    mux::connections::Connection,
    mux::downloads::Download,
    mux::focus::Focus,
    mux::leases::Lease,
    mux::ownership::PendingOwnership,
    mux::sessions::{CdpSession, Helper},
    mux::spares::{SPARES, Spares},
    mux::startup::Root,
    mux::targets::Target,
    mux::upstream::{Outcome, Then, Upstream},
    wire::{message::Message, object::Object},
};

/// One browser, as its leases see it.
pub struct Mux {
    pub(crate) settings: Settings,
    pub(crate) capabilities: Capabilities,
    pub(crate) now: Duration,
    pub(crate) actions: VecDeque<Action>,
    pub(crate) notices: VecDeque<Notice>,
    pub(crate) upstream: Upstream,
    pub(crate) bridge: Option<Bridge>,
    pub(crate) root: Root,
    pub(crate) leases: BTreeMap<LeaseId, Lease>,
    pub(crate) connections: BTreeMap<ConnectionId, Connection>,
    pub(crate) sessions: BTreeMap<CdpSessionId, CdpSession>,
    pub(crate) helpers: BTreeMap<CdpSessionId, Helper>,
    pub(crate) targets: BTreeMap<TargetId, Target>,
    pub(crate) contexts: BTreeMap<ContextId, Context>,
    pub(crate) downloads: BTreeMap<String, Download>,
    pub(crate) ownership: PendingOwnership,
    /// What waits for [`Self::handle_answer`].
    pub(crate) host_calls: BTreeMap<Ticket, Then<Outcome>>,
    pub(crate) trace: Option<Trace>,
    pub(crate) spares: Spares,
    pub(crate) focus: Focus,
    /// When a tab last opened or moved, or gained or lost a debugger.
    pub(crate) tabs_changed: Duration,
    serial: u64,
}

impl Mux {
    /// Takes charge of a browser, new or left by an earlier run. Whatever `holdings` give to a lease that is not
    /// among `leases` is closed.
    pub fn new(
        settings: Settings,
        leases: Vec<(LeaseId, LeaseTerms)>,
        holdings: Vec<Holding>,
    ) -> Self {
        let capabilities = Capabilities::of(settings.mine);
        let mut mux = Self {
            capabilities,
            upstream: Upstream::new(settings.run),
            bridge: if capabilities.has_browser_session {
                None
            } else {
                Some(Bridge::default())
            },
            settings,
            now: Duration::ZERO,
            actions: VecDeque::new(),
            notices: VecDeque::new(),
            root: Root::default(),
            leases: BTreeMap::new(),
            connections: BTreeMap::new(),
            sessions: BTreeMap::new(),
            helpers: BTreeMap::new(),
            targets: BTreeMap::new(),
            contexts: BTreeMap::new(),
            downloads: BTreeMap::new(),
            ownership: PendingOwnership::default(),
            host_calls: BTreeMap::new(),
            trace: None,
            spares: Spares::default(),
            focus: Focus::default(),
            tabs_changed: Duration::ZERO,
            serial: 0,
        };
        for (id, terms) in leases {
            mux.add_lease(id, terms);
        }
        mux.start(holdings);
        mux
    }

    /// Tells the time, as an offset from any fixed instant, and does what has fallen due. Call it before each
    /// other input, and at [`Self::poll_timeout`].
    pub fn handle_time(&mut self, now: Duration) {
        self.now = now;
        self.run_timers();
    }

    /// Takes one message from Chrome, without its NUL.
    pub fn handle_chrome(&mut self, bytes: BytesMut) {
        let message = Message::parse(bytes);
        let message = match &mut self.bridge {
            Some(bridge) => message.and_then(|message| bridge.receive(message)),
            None => message,
        };
        message
            .into_iter()
            .for_each(|message| self.dispatch(message));
    }

    fn dispatch(&mut self, message: Message) {
        if let Some(id) = message.id() {
            return self.on_reply(id, message);
        }
        let Some(session) = message.session() else {
            return self.on_root_event(&message);
        };
        if let Some((id, _)) = self.sessions.get_key_value(session) {
            self.on_client_event(id.clone(), message);
        } else if let Some((id, _)) = self.helpers.get_key_value(session) {
            self.on_helper_event(&id.clone(), &message);
        } else if self
            .root
            .hub
            .as_ref()
            .is_some_and(|hub| hub.as_str() == session)
        {
            self.on_hub_event(&session.into(), message);
        }
    }

    /// How long it is since anybody did something in this browser, whether or not through us.
    pub fn quiet_for(&self) -> Duration {
        self.now
            .saturating_sub(self.tabs_changed.max(self.spares.last_request))
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        while let Some(bytes) = self.bridge.as_mut().and_then(Bridge::poll_for_mux) {
            Message::parse(bytes)
                .into_iter()
                .for_each(|message| self.dispatch(message));
        }
        self.actions.pop_front().or_else(|| {
            self.bridge
                .as_mut()?
                .poll_for_extension()
                .map(Action::ToChrome)
        })
    }

    /// Internal to tabmux. Poll this before [`Self::poll_action`], so that a download's beginning is seen before its end.
    #[doc(hidden)]
    pub fn poll_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    /// The tables that hold anything, with their sizes. With no lease and no tab, there are none.
    pub fn table_sizes(&self) -> Vec<(&'static str, usize)> {
        let sizes = [
            (
                "leases",
                self.leases.keys().filter(|id| **id != SPARES).count(),
            ),
            ("connections", self.connections.len()),
            ("sessions", self.sessions.len()),
            ("helpers", self.helpers.len()),
            ("targets", self.targets.len()),
            ("contexts", self.contexts.len()),
            ("bridge", self.bridge.as_ref().map_or(0, Bridge::len)),
            ("downloads", self.downloads.len()),
            ("clues", self.ownership.len()),
            ("traces", usize::from(self.trace.is_some())),
            (
                "unfinished work",
                self.upstream.len() + self.host_calls.len(),
            ),
        ];
        sizes.into_iter().filter(|(_, size)| *size > 0).collect()
    }

    /// A number that this multiplexer has not given out before.
    pub(crate) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn on_root_event(&mut self, message: &Message) {
        if !self.root.listening {
            return;
        }
        let params = message.params();
        if params
            .get::<Object>("targetInfo")
            .and_then(|info| info.get::<String>("type"))
            .as_deref()
            == Some("page")
        {
            self.tabs_changed = self.now;
        }
        match message.method() {
            "Target.targetCreated" => _ = self.learn_target(&params),
            "Target.targetInfoChanged" => self.update_target(&params),
            "Target.attachedToTarget" => self.on_auto_attached(&params),
            "Target.detachedFromTarget" => self.on_detached(&params),
            "Target.targetDestroyed" => self.on_target_destroyed(&params),
            "Target.targetCrashed" => self.on_target_crashed(&params),
            "Browser.downloadWillBegin" => self.on_download_begins(params),
            "Browser.downloadProgress" => self.on_download_progress(params),
            method => self.on_extension_event(method, &params),
        }
    }

    fn on_hub_event(&mut self, hub: &CdpSessionId, message: Message) {
        match message.method() {
            // The reply that follows says whom the session is for.
            "Target.attachedToTarget" => _ = self.learn_target(&message.params()),
            "Target.detachedFromTarget" => self.on_detached(&message.params()),
            method if method.starts_with("Tracing.") => self.on_trace_event(hub, message),
            _ => {}
        }
    }
}
