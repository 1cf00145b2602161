//! CDP sessions: the clients', which form a tree per connection, and the helpers that we keep for ourselves.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    CloseReason, ConnectionId, LeaseId, Mux,
    ids::{CdpSessionId, JobId, TargetId},
    mux::commands::discovery::AutoAttach,
    mux::downloads::DownloadPreference,
    mux::mine::scrub::scrubbed,
    mux::targets::Kind,
    wire::{
        CdpError,
        filter::Filter,
        message::Message,
        object::{Object, object},
    },
};

/// A session that a client holds.
pub(crate) struct CdpSession {
    pub connection: ConnectionId,
    pub lease: LeaseId,
    /// The parent that the client sees. `None` for a connection's root.
    pub parent: Option<CdpSessionId>,
    /// `None` for a browser session, which exists only here.
    pub target: Option<TargetId>,
    /// Whether Chrome's auto-attach opened it below `parent`. Any other session in Chrome is below the hub.
    pub nested: bool,
    pub discover: Option<Filter>,
    pub auto_attach: Option<AutoAttach>,
    /// The targets that the virtual root has auto-attached this session to.
    pub auto_attached: BTreeSet<TargetId>,
    /// What it asked of downloads, per context.
    pub download_preferences: Vec<DownloadPreference>,
    pub wants_download_events: bool,
    /// Whether the client emulates a screen size on it.
    pub emulates_size: bool,
    /// Whether the client has a screencast running on it.
    pub has_screencast: bool,
    /// The params of `Fetch.enable` on a browser session.
    pub intercept: Option<Object>,
    /// The streams that a browser session may read: each one's session and handle in Chrome.
    pub streams: BTreeMap<String, (CdpSessionId, String)>,
}

/// A session that no client sees.
pub(crate) struct Helper {
    pub target: TargetId,
    pub role: Role,
    /// The helper that it is nested in, and silently goes with.
    pub parent: Option<CdpSessionId>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Role {
    /// Holds a new target, keeps a page awake, and hears what a page or frame opens and downloads.
    Watch,
    /// Finds out which page a tab holds.
    Link,
    /// Intercepts a target's requests for this browser session.
    Tap(CdpSessionId),
}

impl CdpSession {
    pub(crate) fn new(
        connection: ConnectionId,
        lease: LeaseId,
        parent: Option<CdpSessionId>,
        target: Option<TargetId>,
    ) -> Self {
        Self {
            connection,
            lease,
            parent,
            target,
            nested: false,
            discover: None,
            auto_attach: None,
            auto_attached: BTreeSet::new(),
            download_preferences: Vec::new(),
            wants_download_events: false,
            emulates_size: false,
            has_screencast: false,
            intercept: None,
            streams: BTreeMap::new(),
        }
    }
}

impl Mux {
    pub(crate) fn add_browser_session(
        &mut self,
        connection: ConnectionId,
        lease: LeaseId,
        parent: Option<CdpSessionId>,
    ) -> CdpSessionId {
        // Shaped like Chrome's, which are random and so never this small.
        let id = CdpSessionId::from(format!("{:032X}", self.next_serial()).as_str());
        self.sessions
            .insert(id.clone(), CdpSession::new(connection, lease, parent, None));
        id
    }

    /// The ids of the client sessions that `wanted` picks.
    pub(crate) fn sessions_where(&self, wanted: impl Fn(&CdpSession) -> bool) -> Vec<CdpSessionId> {
        self.sessions
            .iter()
            .filter(|(_, session)| wanted(session))
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Opens a session on `target` that the client sees as a child of `parent`, and tells the client of it.
    pub(crate) fn attach_client(
        &mut self,
        parent: &CdpSessionId,
        target: &TargetId,
        may_hold: bool,
        then: impl FnOnce(&mut Mux, Result<CdpSessionId, CdpError>) + Send + 'static,
    ) -> JobId {
        let (parent, target) = (parent.clone(), target.clone());
        self.attach(&target.clone(), move |mux, outcome| {
            let outcome = outcome.and_then(|id| {
                let (Some(above), Some(found)) =
                    (mux.sessions.get(&parent), mux.targets.get(&target))
                else {
                    mux.detach(&id);
                    return Err(CdpError::no_session());
                };
                let mut info = found.info.clone();
                // Puppeteer finds a popup by its address, and counts on its tab having none yet. Here we are late.
                if found.kind == Kind::Tab && !mux.capabilities.auto_attaches_root {
                    info.set("url", &"");
                }
                let session = CdpSession::new(
                    above.connection,
                    above.lease,
                    Some(parent.clone()),
                    Some(target.clone()),
                );
                mux.sessions.insert(id.clone(), session);
                let waiting = may_hold && mux.hold_for(&target, &id);
                let params =
                    object! {"sessionId": id, "targetInfo": info, "waitingForDebugger": waiting};
                mux.emit(&parent, "Target.attachedToTarget", &params);
                Ok(id)
            });
            then(mux, outcome);
        })
    }

    /// Ends a client's session and all below it, on our initiative or the client's.
    pub(crate) fn end_session(&mut self, id: &CdpSessionId) {
        if self
            .sessions
            .get(id)
            .is_some_and(|session| session.target.is_some() && !session.nested)
        {
            self.detach(id);
        }
        self.forget_session(id);
    }

    /// Drops a session that Chrome no longer has, or soon will not.
    fn forget_session(&mut self, id: &CdpSessionId) {
        let Some(session) = self.sessions.remove(id) else {
            return;
        };
        for child in self.sessions_where(|child| child.parent.as_ref() == Some(id)) {
            self.end_session(&child);
        }
        self.fail_calls_on(id);
        self.stop_waiting_for(id, session.target.as_ref());
        self.drop_trace_of(id);
        if session.intercept.is_some() {
            self.remove_taps(id);
        }
        for (source, handle) in session.streams.into_values() {
            if self.root.hub.as_ref() == Some(&source) {
                self.call_and_forget(Some(&source), "IO.close", object! {"handle": handle});
            }
        }
        let dying = self
            .contexts
            .iter()
            .filter(|(_, context)| context.dies_with.as_ref() == Some(id));
        for context in dying.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.dispose_context(&context, |_, _| {});
        }
    }

    /// Tells the client that a session has ended. Its pending calls must fail only after this: clients then report
    /// a closed target, as they do with Chrome, rather than a protocol error.
    pub(crate) fn announce_detach(&mut self, id: &CdpSessionId) {
        let Some(CdpSession {
            parent: Some(parent),
            target,
            ..
        }) = self.sessions.get(id)
        else {
            return;
        };
        let params = object! {"sessionId": id, "targetId": target};
        self.emit(&parent.clone(), "Target.detachedFromTarget", &params);
    }

    /// Chrome has ended a session, ours or a client's.
    pub(crate) fn on_detached(&mut self, params: &Object) {
        let Some(id) = params.get::<CdpSessionId>("sessionId") else {
            return;
        };
        self.forget_helper(&id);
        let Some(session) = self.sessions.get(&id) else {
            return;
        };
        let root_of = session.parent.is_none().then_some(session.connection);
        self.announce_detach(&id);
        self.forget_session(&id);
        if let Some(connection) = root_of {
            self.close(connection, CloseReason::PageGone);
        }
    }

    pub(crate) fn forget_helper(&mut self, id: &CdpSessionId) {
        let Some(helper) = self.helpers.remove(id) else {
            return;
        };
        if let Some(target) = self.targets.get_mut(&helper.target) {
            target.watch.take_if(|watch| watch == id);
        }
        let nested = self
            .helpers
            .iter()
            .filter(|(_, child)| child.parent.as_ref() == Some(id));
        for child in nested.map(|(child, _)| child.clone()).collect::<Vec<_>>() {
            self.forget_helper(&child);
        }
        self.fail_calls_on(id);
    }

    /// An event on a session that a client holds. Nearly all pass unread.
    pub(crate) fn on_client_event(&mut self, id: CdpSessionId, message: Message) {
        match message.method() {
            "Target.attachedToTarget" => self.on_nested_attach(&id, &message.params()),
            "Target.detachedFromTarget" => return self.on_detached(&message.params()),
            "Page.downloadProgress" if self.defer_page_progress(&id, message.params()) => return,
            "ServiceWorker.workerVersionUpdated" => {
                return self.emit_worker_versions(&id, message.params());
            }
            method if method.starts_with("Tracing.") => return self.on_trace_event(&id, message),
            _ => {}
        }
        let without_cookies = if self.capabilities.confines_leases {
            scrubbed(&message)
        } else {
            None
        };
        match without_cookies {
            Some(params) => self.emit(&id, message.method(), &params),
            None => self.pass_event(&id, message),
        }
    }

    fn on_nested_attach(&mut self, parent: &CdpSessionId, params: &Object) {
        let (Some(id), Some(target)) = (params.get("sessionId"), self.learn_target(params)) else {
            return;
        };
        let Some(&CdpSession {
            connection, lease, ..
        }) = self.sessions.get(parent)
        else {
            return;
        };
        // Chrome attaches only to what is part of the parent, or to a service worker that serves it.
        if self
            .targets
            .get(&target)
            .is_some_and(|target| target.leases.is_empty() || target.kind == Kind::ServiceWorker)
        {
            self.give_target(&target, lease);
        }
        let session = CdpSession::new(connection, lease, Some(parent.clone()), Some(target));
        self.sessions.insert(
            id,
            CdpSession {
                nested: true,
                ..session
            },
        );
    }

    /// A jar's service workers are common to its leases, but the pages that they control are not.
    fn emit_worker_versions(&mut self, id: &CdpSessionId, params: Object) {
        let Some(lease) = self.sessions.get(id).map(|session| session.lease) else {
            return;
        };
        let mut versions: Vec<Object> = params.get("versions").unwrap_or_default();
        for version in &mut versions {
            let mut clients: Vec<TargetId> = version.get("controlledClients").unwrap_or_default();
            clients.retain(|client| self.owned(lease, client).is_ok());
            version.set("controlledClients", &clients);
        }
        self.emit(
            id,
            "ServiceWorker.workerVersionUpdated",
            &params.with("versions", &versions),
        );
    }

    pub(crate) fn on_helper_event(&mut self, id: &CdpSessionId, message: &Message) {
        let Some(Helper { target, role, .. }) = self.helpers.get(id) else {
            return;
        };
        let target = target.clone();
        match (role, message.method()) {
            (Role::Link, "Target.attachedToTarget") => {
                self.on_tab_child(&target, &message.params())
            }
            (Role::Tap(client), _) => self.on_tap_event(id, client.clone(), message),
            (Role::Watch, "Page.frameRequestedNavigation") => {
                self.on_navigation_request(&target, &message.params())
            }
            (Role::Watch, "Page.frameNavigated") => {
                let frame: Object = message.params().get("frame").unwrap_or_default();
                if frame.get("id").as_ref() == Some(&target) {
                    self.check_bounds(&target, &frame.get::<String>("url").unwrap_or_default());
                }
                self.explain_if_blocked(&target, &message.params());
            }
            (Role::Watch, "Inspector.targetCrashed") => self.set_crashed(&target, true),
            (Role::Watch, "Inspector.targetReloadedAfterCrash") => self.set_crashed(&target, false),
            (Role::Watch, "Page.downloadWillBegin") => {
                self.on_download_source(&target, &message.params())
            }
            (Role::Watch, "Page.javascriptDialogOpening" | "Page.javascriptDialogClosed") => {
                self.on_dialog_event(&target, message)
            }
            _ => {}
        }
    }
}
