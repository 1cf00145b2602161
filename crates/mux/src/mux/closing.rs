//! Closing pages and disposing of contexts, at a pace that lets Chrome serve other leases meanwhile.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Mux, leases::SPARES, pacing::Work, upstream::Then};
use crate::{
    action::Action,
    ids::{ContextId, JobId, LeaseId, TargetId},
    tables::timers::TargetTimer,
    wire::{CdpError, Outcome, object::object},
};

/// Chrome answers `Target.closeTarget` before it has done the work, so a page counts as closing until it is gone. But
/// Chrome drops the request if the page is just changing process, so it counts no longer than this.
const LONGEST_CLOSE: Duration = Duration::from_millis(400);

/// Chrome closes all of a context's pages in one step. Those beyond this many are closed before, one by one.
const PAGES_DISPOSED_AT_ONCE: usize = 4;

#[derive(Default)]
pub(crate) struct Closing {
    /// The pages that are waiting their turn or are being closed, each with a job that ends when it is gone.
    pages: BTreeMap<TargetId, JobId>,
    contexts: BTreeSet<ContextId>,
}

impl Closing {
    pub(crate) fn has_context(&self, id: &ContextId) -> bool {
        self.contexts.contains(id)
    }

    pub(crate) fn len(&self) -> usize {
        self.pages.len() + self.contexts.len()
    }
}

impl Mux {
    /// Closes a page, or gives it back if it was lent.
    pub(crate) fn close_page(&mut self, id: &TargetId) {
        let Some(page) = self.targets.get(id) else {
            return;
        };
        if page.lent {
            self.take_back(id);
            return;
        }
        if self.closing.pages.contains_key(id) {
            return;
        }
        let owner = page.owner();
        let job = self.begin_job();
        self.closing.pages.insert(id.clone(), job);
        let id = id.clone();
        self.pace(owner.unwrap_or(SPARES), Work::ClosePage, move |mux| {
            // While it waited it may have closed, or the person may have taken it.
            if mux.targets.get(&id)?.owner() != owner {
                mux.stop_awaiting_close(&id);
                return None;
            }
            mux.call_and_forget(None, "Target.closeTarget", object! {"targetId": id});
            mux.set_target_timer(&id, TargetTimer::StopAwaitingClose, LONGEST_CLOSE);
            Some(job)
        });
    }

    /// The page is gone, or has taken too long.
    pub(crate) fn stop_awaiting_close(&mut self, id: &TargetId) {
        if let Some(job) = self.closing.pages.remove(id) {
            self.finish_job(job);
        }
    }

    /// Disposes of a context with nobody waiting for that.
    pub(crate) fn discard_context(&mut self, lease: LeaseId, id: &ContextId) {
        self.dispose_context(lease, id, |_, _| {});
    }

    pub(crate) fn dispose_context(
        &mut self,
        lease: LeaseId,
        id: &ContextId,
        then: impl Then<Outcome>,
    ) {
        if !self.closing.contexts.insert(id.clone()) {
            then(self, Err(CdpError::no_context()));
            return;
        }
        let pages = self.targets.select_of(lease, |target| {
            target.is_page() && target.context.as_ref() == Some(id)
        });
        for page in pages.iter().skip(PAGES_DISPOSED_AT_ONCE) {
            self.close_page(page);
        }
        let id = id.clone();
        self.pace(lease, Work::DisposeContext, move |mux| {
            let params = object! {"browserContextId": id};
            let job = mux.call(
                None,
                "Target.disposeBrowserContext",
                params,
                move |mux, outcome| {
                    // Chrome fails this only for a context that is gone already.
                    mux.forget_context(&id);
                    then(mux, outcome);
                },
            );
            Some(job)
        });
    }

    fn forget_context(&mut self, id: &ContextId) {
        self.closing.contexts.remove(id);
        if let Some(lease) = self.contexts.remove(id) {
            self.actions.push_back(Action::Forget(id.to_string()));
            self.on_context_gone(id, lease);
        }
    }
}
