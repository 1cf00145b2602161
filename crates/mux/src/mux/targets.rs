//! The table of Chrome's targets, and the discovery events that leases get from it.

use std::{collections::BTreeSet, time::Duration};

use crate::{
    Action, LeaseId, Mux,
    ids::{CdpSessionId, ContextId, JobId, TargetId},
    mux::commands::windows::Window,
    mux::holds::Hold,
    wire::{CdpError, object::Object},
};

pub(crate) struct Target {
    /// Chrome's `TargetInfo`.
    pub info: Object,
    pub kind: Kind,
    pub context: Option<ContextId>,
    /// The page or frame that a frame or worker is part of.
    pub parent: Option<TargetId>,
    /// A page's tab, or a tab's page.
    pub twin: Option<TargetId>,
    /// Who may see it: at most one lease, except for a service worker in the shared jar.
    pub leases: BTreeSet<LeaseId>,
    /// The address it appeared with, which Chrome blanks a moment later.
    pub first_url: String,
    pub appeared: Duration,
    /// Our own session on it.
    pub watch: Option<CdpSessionId>,
    /// The attaches that announce it to its lease.
    pub attaching: Vec<JobId>,
    pub hold: Option<Hold>,
    /// When a client last used it, for as long as it is kept awake.
    pub awake: Option<Duration>,
    /// Whether its renderer has answered us yet.
    pub responsive: bool,
    pub window: Option<Window>,
    /// Whether our own session emulates a size on it.
    pub resized: bool,
    /// Whether it is a page of the person's that a lease has the use of.
    pub lent: bool,
    /// In the everyday Chrome, why its lease may not be where it is.
    pub out_of_bounds: Option<String>,
    /// The tab that was announced just before this page.
    pub likely_tab: Option<TargetId>,
    /// The params of the `Page.javascriptDialogOpening` that is still unanswered.
    pub dialog: Option<Object>,
    pub crashed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Tab,
    Page,
    Frame,
    SharedWorker,
    ServiceWorker,
    /// Dedicated workers, worklets, and Chrome's own interface.
    Other,
}

impl Target {
    pub(crate) fn type_name(&self) -> String {
        self.info.get("type").unwrap_or_default()
    }

    pub(crate) fn url(&self) -> String {
        self.info.get("url").unwrap_or_default()
    }

    pub(crate) fn owner(&self) -> Option<LeaseId> {
        self.leases.first().copied()
    }

    pub(crate) fn shows_document(&self) -> bool {
        matches!(self.kind, Kind::Page | Kind::Frame)
    }
}

impl Mux {
    /// The target, if the lease may see it.
    pub(crate) fn owned(&self, lease: LeaseId, id: &TargetId) -> Result<&Target, CdpError> {
        self.targets
            .get(id)
            .filter(|target| target.leases.contains(&lease))
            .ok_or_else(CdpError::no_target)
    }

    pub(crate) fn targets_of(&self, lease: LeaseId) -> impl Iterator<Item = (&TargetId, &Target)> {
        self.targets
            .iter()
            .filter(move |(_, target)| target.leases.contains(&lease))
    }

    /// The ids of the targets that `wanted` picks, oldest first.
    pub(crate) fn targets_where(&self, wanted: impl Fn(&Target) -> bool) -> Vec<TargetId> {
        let mut found: Vec<_> = self
            .targets
            .iter()
            .filter(|(_, target)| wanted(target))
            .collect();
        found.sort_by_key(|(_, target)| target.appeared);
        found.into_iter().map(|(id, _)| id.clone()).collect()
    }

    /// Whether the target is in the shared jar.
    pub(crate) fn is_shared(&self, target: &Target) -> bool {
        match (&target.context, &self.root.default_context) {
            (Some(context), Some(default)) => context == default,
            (Some(context), None) => !self.contexts.contains_key(context),
            (None, _) => true,
        }
    }

    /// Whether the target is in that context. `None` is the shared jar.
    pub(crate) fn is_in(&self, target: &Target, context: Option<&ContextId>) -> bool {
        context.map_or_else(
            || self.is_shared(target),
            |context| target.context.as_ref() == Some(context),
        )
    }

    /// The page that a tab holds, or that a frame or dedicated worker is part of.
    pub(crate) fn page_of(&self, id: &TargetId) -> Option<TargetId> {
        let target = self.targets.get(id)?;
        match target.kind {
            Kind::Page => Some(id.clone()),
            Kind::Tab => target.twin.clone(),
            _ => self.page_of(target.parent.as_ref()?),
        }
    }

    /// Records the `targetInfo` of any event or reply, and tells the leases that may know.
    pub(crate) fn learn_target(&mut self, params: &Object) -> Option<TargetId> {
        let mut info: Object = params.get("targetInfo")?;
        let id: TargetId = info.get("targetId")?;
        let url: String = info.get("url").unwrap_or_default();
        let moved = self
            .targets
            .get(&id)
            .is_some_and(|target| target.url() != url);
        // A link to the dashboard holds a secret.
        if moved && self.withdraw_if_private(&id, &url) {
            info.set("url", &"");
            info.set("title", &"");
        }
        if let Some(target) = self.targets.get_mut(&id) {
            if target.info.to_vec() != info.to_vec() {
                target.info = info;
                // Chrome does not tell of a tab's new address, and Puppeteer would take that tab for a page.
                if target.kind != Kind::Tab {
                    self.emit_to_discoverers(
                        &id,
                        "Target.targetInfoChanged",
                        &self.info_event(&id),
                    );
                }
                if moved {
                    self.check_bounds(&id, &self.targets[&id].url());
                    self.check_spare(&id);
                    self.offer_for_adoption(id.clone());
                    self.invalidate_trace_if_others_show();
                    self.share_service_workers(&id);
                }
            }
            return Some(id);
        }
        let kind = match info.get::<String>("type")?.as_str() {
            "browser" => {
                if !self.root.started {
                    self.root.stale_hubs.push(id);
                }
                return None;
            }
            "tab" => Kind::Tab,
            "page" => Kind::Page,
            "iframe" => Kind::Frame,
            "shared_worker" => Kind::SharedWorker,
            "service_worker" => Kind::ServiceWorker,
            _ => Kind::Other,
        };
        // Chrome lists what exists at the start in no order.
        let ordered = self.root.started || self.capabilities.lists_targets_in_order;
        let target = Target {
            kind,
            context: info.get("browserContextId"),
            parent: info.get("parentId").or_else(|| info.get("parentFrameId")),
            twin: None,
            leases: BTreeSet::new(),
            first_url: info.get("url").unwrap_or_default(),
            appeared: self.now,
            watch: None,
            attaching: Vec::new(),
            hold: None,
            awake: None,
            responsive: false,
            window: None,
            resized: false,
            lent: false,
            out_of_bounds: None,
            dialog: None,
            crashed: false,
            likely_tab: std::mem::replace(
                &mut self.root.newest_tab,
                (kind == Kind::Tab && ordered).then(|| id.clone()),
            ),
            info,
        };
        self.targets.insert(id.clone(), target);
        self.find_owner(&id);
        self.offer_for_adoption(id.clone());
        Some(id)
    }

    /// Like [`Self::learn_target`], for news that may trail the target's end and must not bring it back.
    pub(crate) fn update_target(&mut self, params: &Object) {
        let id = params
            .get::<Object>("targetInfo")
            .and_then(|info| info.get::<TargetId>("targetId"));
        if id.is_some_and(|id| self.targets.contains_key(&id)) {
            self.learn_target(params);
        }
    }

    pub(crate) fn on_target_destroyed(&mut self, params: &Object) {
        let Some(id) = params.get::<TargetId>("targetId") else {
            return;
        };
        self.emit_to_discoverers(&id, "Target.targetDestroyed", params);
        let Some(target) = self.targets.remove(&id) else {
            return;
        };
        for session in self.sessions.values_mut() {
            session.auto_attached.remove(&id);
        }
        if let (Kind::Page, Some(lease)) = (target.kind, target.owner()) {
            if self.is_shared(&target) {
                self.actions.push_back(Action::Forget(id.to_string()));
            }
            self.forget_if_cleared(lease);
        }
    }

    pub(crate) fn on_target_crashed(&mut self, params: &Object) {
        if let Some(id) = params.get("targetId") {
            self.emit_to_discoverers(&id, "Target.targetCrashed", params);
            self.set_crashed(&id, true);
            self.discard_if_spare(&id);
        }
    }

    /// The params of an event or a reply that describes the target.
    pub(crate) fn info_event(&self, id: &TargetId) -> Object {
        Object::default().with(
            "targetInfo",
            &self.targets.get(id).map(|target| &target.info),
        )
    }

    pub(crate) fn emit_to_discoverers(&mut self, id: &TargetId, method: &str, params: &Object) {
        for lease in self
            .targets
            .get(id)
            .map(|target| target.leases.clone())
            .unwrap_or_default()
        {
            self.emit_to_discoverers_in(lease, id, method, params);
        }
    }

    pub(crate) fn emit_to_discoverers_in(
        &mut self,
        lease: LeaseId,
        id: &TargetId,
        method: &str,
        params: &Object,
    ) {
        let Some(kind) = self.targets.get(id).map(Target::type_name) else {
            return;
        };
        let listeners = self.sessions_where(|session| {
            session.lease == lease
                && session
                    .discover
                    .as_ref()
                    .is_some_and(|filter| filter.admits(&kind))
        });
        for session in listeners {
            self.emit(&session, method, params);
        }
    }
}
