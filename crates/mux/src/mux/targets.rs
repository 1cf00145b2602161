//! Keeps the table of targets in step with Chrome.

use super::Mux;
use crate::{
    action::Action,
    ids::{ContextId, TargetId},
    tables::targets::Target,
    wire::{
        object::Object,
        target_info::{Kind, TargetInfo},
    },
};

impl Mux {
    /// Whether the target is in the shared jar.
    pub(crate) fn is_shared(&self, target: &Target) -> bool {
        match (&target.context, self.root.default_context()) {
            (Some(context), Some(default)) => context == default,
            (Some(context), None) => self.contexts.owner(context).is_none(),
            (None, _) => true,
        }
    }

    /// The target's context. `None` is the shared jar.
    pub(crate) fn context_of(&self, target: &Target) -> Option<ContextId> {
        if self.is_shared(target) {
            None
        } else {
            target.context.clone()
        }
    }

    /// Whether the target is in that context. `None` is the shared jar.
    pub(crate) fn is_in(&self, target: &Target, context: Option<&ContextId>) -> bool {
        self.context_of(target).as_ref() == context
    }

    /// Records the `targetInfo` in an event's params, and gives that target's id.
    pub(crate) fn learn_target_in(&mut self, params: &Object) -> Option<TargetId> {
        let info = TargetInfo::of(params)?;
        let id = info.id().clone();
        self.learn_target(info);
        Some(id)
    }

    /// Records what Chrome says of a target, and tells the leases that may know.
    pub(crate) fn learn_target(&mut self, info: TargetInfo) {
        let id = info.id().clone();
        if info.kind() == Kind::Browser {
            self.root.note_browser_target(id);
        } else if self.targets.get(&id).is_some() {
            self.update_target(info);
        } else {
            self.targets.insert(info, self.now);
            self.on_target_appeared(&id);
        }
    }

    /// Like [`Self::learn_target`], for news that may trail the target's end and must not bring it back.
    pub(crate) fn update_target(&mut self, mut info: TargetInfo) {
        let id = info.id().clone();
        let Some(target) = self.targets.get(&id) else {
            return;
        };
        let moved = target.url() != info.url();
        // A link to the dashboard holds a secret.
        if moved && self.withdraw_if_private(&id, info.url()) {
            info.hide_url();
            info.hide_title();
        }
        let Some(target) = self.targets.get_mut(&id) else {
            return;
        };
        if target.info.is_same_as(&info) {
            return;
        }
        target.info = info;
        let is_tab = target.kind == Kind::Tab;
        self.follow_page_of_tab(&id);
        // Chrome does not tell of a tab's new address, and Puppeteer would take that tab for a page.
        if !is_tab {
            self.announce_changed_target(&id);
        }
        if moved {
            self.on_target_moved(&id);
        }
    }

    pub(crate) fn on_target_destroyed(&mut self, params: &Object) {
        let Some(id) = params.get::<TargetId>("targetId") else {
            return;
        };
        let Some(target) = self.targets.get(&id) else {
            return;
        };
        let page_owner = if target.is_page() {
            target.owner()
        } else {
            None
        };
        if page_owner.is_some() && self.is_shared(target) {
            self.actions.push_back(Action::Forget(id.to_string()));
        }
        self.on_target_leaving_leases(&id);
        self.targets.remove(&id);
        self.on_target_gone(&id);
        if let Some(lease) = page_owner {
            self.forget_lease_if_cleared(lease);
        }
    }

    pub(crate) fn on_target_crashed(&mut self, params: &Object) {
        let Some(id) = params.get("targetId") else {
            return;
        };
        self.emit_to_discoverers(&id, "Target.targetCrashed", params);
        self.note_crash(&id);
        self.discard_if_spare(&id);
    }
}
