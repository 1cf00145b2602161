//! `Target.setAutoAttach` on a browser session, served from the table of targets.

use std::{collections::BTreeSet, slice};

use super::attaching::require_flat;
use crate::{
    grouped::Grouped,
    ids::{CdpSessionId, JobId, LeaseId, TargetId},
    limits, log,
    mux::{Mux, call::Call},
    tables::targets::Target,
    wire::{CdpError, filter::Filter, object::object, target_info::Kind},
};

/// The browser sessions that have auto-attach on.
#[derive(Default)]
pub(crate) struct AutoAttachers(Grouped<LeaseId, CdpSessionId, AutoAttach>);

struct AutoAttach {
    filter: Filter,
    /// Whether a new target waits for the client to resume it.
    wait: bool,
    /// The targets that the session has been attached to. None is attached twice, even if the client detaches.
    attached: BTreeSet<TargetId>,
}

impl AutoAttach {
    fn wants(&self, target: &Target) -> bool {
        // Frames and dedicated workers are attached below their page, by Chrome.
        let is_top_level = match target.kind {
            // A prerendered page is attached below its tab.
            Kind::Page => !target.info.has_subtype(),
            Kind::Tab | Kind::SharedWorker | Kind::ServiceWorker => true,
            Kind::Other => target.info.type_name() == "background_page",
            Kind::Browser | Kind::Frame => false,
        };
        is_top_level
            && self.filter.admits(target.info.type_name())
            && !self.attached.contains(target.info.id())
    }
}

impl AutoAttachers {
    pub(crate) fn forget(&mut self, lease: LeaseId, session: &CdpSessionId) {
        self.0.remove(&lease, session);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl Mux {
    pub(crate) fn set_auto_attach(&mut self, call: Call) -> Result<(), CdpError> {
        let on: bool = call.params.required("autoAttach")?;
        if on {
            require_flat(&call)?;
        }
        let lease = call.caller.lease;
        let session = call.caller.session.clone();
        if self.sessions.target_of(&session).is_some() {
            return self.forward(call);
        }
        let filter = Filter::of(&call.params)?;
        let wait = call.params.flag("waitForDebuggerOnStart")?;
        let attached = match self.auto_attachers.0.get(&lease, &session) {
            Some(before) => before.attached.clone(),
            None => BTreeSet::new(),
        };
        if !on {
            self.auto_attachers.forget(lease, &session);
            self.end_children_on(&session, &attached);
            return self.answer(&call, object! {});
        }
        let setting = AutoAttach {
            filter,
            wait,
            attached,
        };
        let targets = self
            .targets
            .select_of(lease, |target| setting.wants(target));
        self.require_room_for_sessions(&session, &targets)?;
        self.auto_attachers
            .0
            .insert(lease, session.clone(), setting);
        let mut attaches = Vec::new();
        for target in targets {
            attaches.extend(self.auto_attach(lease, &session, &target));
        }
        self.answer_after(attaches, call)
    }

    fn end_children_on(&mut self, parent: &CdpSessionId, targets: &BTreeSet<TargetId>) {
        for child in self.sessions.children(parent) {
            if self
                .sessions
                .target_of(&child)
                .is_some_and(|target| targets.contains(target))
            {
                self.end_session_and_announce(&child);
            }
        }
    }

    pub(crate) fn auto_attach_given_target(&mut self, lease: LeaseId, target: &TargetId) {
        for session in self.auto_attachers.0.keys(&lease) {
            self.auto_attach(lease, &session, target);
        }
    }

    /// Attaches a browser session to one of its lease's targets, if it asked for that kind and has not been yet.
    fn auto_attach(
        &mut self,
        lease: LeaseId,
        session: &CdpSessionId,
        target: &TargetId,
    ) -> Option<JobId> {
        let setting = self.auto_attachers.0.get_mut(&lease, session)?;
        if !setting.wants(self.targets.get(target)?) {
            return None;
        }
        setting.attached.insert(target.clone());
        let wait = setting.wait;
        if self
            .require_room_for_sessions(session, slice::from_ref(target))
            .is_err()
        {
            log::over_limit(lease, limits::SESSIONS.what());
            return None;
        }
        // If this fails, the target or the session has just ended, and the client hears of that.
        let job = if wait && self.waiting_for(lease, target) == 1 && self.has_fresh_holder(target) {
            self.hand_over_holder(session, target)
        } else {
            self.attach_client(lease, session, target, wait, |_, _| {})
        };
        self.announce_after(target, job);
        Some(job)
    }

    /// How many of the lease's browser sessions hold a new page or its tab.
    fn waiting_for(&self, lease: LeaseId, id: &TargetId) -> usize {
        let settings = self.auto_attachers.0.iter(&lease);
        let is_page = self.targets.get(id).is_some_and(Target::is_page);
        settings
            .filter(|(_, setting)| is_page && setting.wait)
            .count()
    }

    pub(crate) fn forget_auto_attached(&mut self, id: &TargetId) {
        let Some(target) = self.targets.get(id) else {
            return;
        };
        for lease in target.leases() {
            for setting in self.auto_attachers.0.values_mut(&lease) {
                setting.attached.remove(id);
            }
        }
    }
}
