//! Our own sessions on targets. Each of a lease's pages and frames has one that watches it.

use super::{Mux, leases::SPARES};
use crate::{
    grouped::subtree,
    ids::{CdpSessionId, JobId, TargetId},
    tables::helpers::{Helper, Parent, Role},
    tables::targets::Target,
    wire::object::{Object, object},
};

impl Mux {
    pub(crate) fn watch_given_target(&mut self, id: &TargetId) {
        let is_page = self.targets.get(id).is_some_and(|target| target.is_page());
        // A new page gets its watch when its tab is linked.
        let is_coming = is_page && self.capabilities.auto_attaches_root;
        if !is_coming || self.helpers.watch_of(id).is_some() {
            self.watch(id);
        }
    }

    /// For a page that has been nobody's for a while, and so has lost its watch.
    pub(crate) fn watch_if_unwatched(&mut self, id: &TargetId) {
        if !self.capabilities.auto_attaches_root {
            return;
        }
        let id = id.clone();
        self.when_linked(&id.clone(), move |mux| {
            if mux.helpers.watch_of(&id).is_none() {
                mux.watch(&id);
            }
        });
    }

    /// Call once it is known whose a new page is.
    pub(crate) fn end_watch_if_unowned(&mut self, id: &TargetId) {
        if self.targets.get(id).is_some_and(Target::is_unowned_page)
            && let Some(watch) = self.helpers.watch_of(id)
        {
            self.end_helper(&watch);
        }
    }

    /// Listens to a lease's page or frame on a session of our own, opening one if need be.
    pub(crate) fn watch(&mut self, id: &TargetId) {
        let Some(target) = self.targets.get(id) else {
            return;
        };
        let Some(lease) = target.owner() else { return };
        let is_document = target.shows_document();
        if !is_document && !self.is_recorded_worker(target) {
            return;
        }
        let Some(watch) = self.helpers.watch_of(id) else {
            self.open_watch(id.clone());
            return;
        };
        self.listen_to_requests(id, &watch);
        if !is_document {
            return;
        }
        self.apply_certificate_setting(lease, &watch);
        if self.is_fenced_in(lease) {
            self.call_and_forget(Some(&watch), "Log.enable", object! {});
        }
        // A renderer may have died while no daemon ran. Chrome loads a background tab again; of another, this tells.
        if !self.root.has_started() {
            self.call_and_forget(Some(&watch), "Inspector.enable", object! {});
        }
        let id = id.clone();
        self.call(Some(&watch), "Page.enable", object! {}, move |mux, _| {
            mux.on_responsive(&id);
            if mux.is_in_persons_hands(&id) {
                mux.redirect_prompts_in(&id);
            }
        });
    }

    /// A new target waits for this, so that its first request has the lease's settings.
    fn open_watch(&mut self, id: TargetId) {
        let target = id.clone();
        let job = self.attach(&id.clone(), move |mux, session| {
            // The target has closed.
            let Ok(session) = session else { return };
            if mux.targets.owner(&id).is_none() || mux.helpers.watch_of(&id).is_some() {
                mux.detach(&session);
                return;
            }
            mux.helpers.insert(
                &session,
                Helper {
                    target: id.clone(),
                    role: Role::Watch,
                    parent: Parent::Hub,
                },
            );
            mux.watch(&id);
            mux.check_bounds(&id);
        });
        self.announce_after(&target, job);
    }

    /// Makes a call on the target's watch, if it has one.
    pub(crate) fn call_on_watch(
        &mut self,
        id: &TargetId,
        method: &'static str,
        params: Object,
    ) -> Option<JobId> {
        let watch = self.helpers.watch_of(id)?;
        Some(self.call_and_forget(Some(&watch), method, params))
    }

    /// Detaches a helper. One that is nested in another goes when that one does, and a watch takes its tab's with it.
    pub(crate) fn end_helper(&mut self, id: &CdpSessionId) {
        let Some(helper) = self.helpers.get(id) else {
            return;
        };
        match helper.parent.clone() {
            Parent::Root => {
                self.call_and_forget(None, "Target.detachFromTarget", object! {"sessionId": id});
            }
            Parent::Hub => {
                let lease = self.targets.owner(&helper.target).unwrap_or(SPARES);
                self.detach_in_turn(lease, id);
            }
            Parent::Session(link) => {
                if helper.role == Role::Watch {
                    self.end_helper(&link);
                }
                return;
            }
        }
        self.forget_helper(id);
    }

    /// Drops a helper that Chrome no longer has or soon will not, and all below it.
    pub(crate) fn forget_helper(&mut self, top: &CdpSessionId) {
        if self.helpers.get(top).is_none() {
            return;
        }
        let ended = subtree(top.clone(), |id| self.helpers.children(id));
        for id in &ended {
            self.helpers.remove(id);
        }
        for id in ended.iter().rev() {
            self.fail_calls_on(id);
        }
    }
}
