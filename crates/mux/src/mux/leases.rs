//! A lease's stay in the browser, from its first tab to the removal of all that it had.

use std::{collections::BTreeMap, time::Duration};

use super::{Mux, tabs::NewTab, upstream::Then};
use crate::{
    action::{Action, CloseReason},
    ids::{JobId, LeaseId},
    tables::timers::Timer,
    terms::{Jar, LeaseTerms},
    wire::CdpError,
};

/// The lease that holds the spares. A later daemon does not know it, and so closes what it has. Bulk work that is no
/// client's also waits in its queue.
pub(crate) const SPARES: LeaseId = LeaseId(-1);

/// Chrome drops a request to close a page that is just changing process, so an ending lease asks again.
const CLOSE_AGAIN_AFTER: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Leases(BTreeMap<LeaseId, Lease>);

struct Lease {
    terms: LeaseTerms,
    making_first_tab: Option<JobId>,
    /// How many calls in flight will give the lease a tab or a context.
    creations: usize,
    ending: bool,
}

impl Leases {
    pub(crate) fn contains(&self, id: LeaseId) -> bool {
        self.0.contains_key(&id)
    }

    /// The leases that have or had clients, oldest first.
    pub(crate) fn ids(&self) -> Vec<LeaseId> {
        self.0.keys().copied().filter(|id| *id != SPARES).collect()
    }

    pub(crate) fn is_live(&self, id: LeaseId) -> bool {
        self.0.get(&id).is_some_and(|lease| !lease.ending)
    }

    pub(crate) fn is_ending(&self, id: LeaseId) -> bool {
        self.0.get(&id).is_some_and(|lease| lease.ending)
    }

    pub(crate) fn terms(&self, id: LeaseId) -> Option<&LeaseTerms> {
        Some(&self.0.get(&id)?.terms)
    }

    pub(crate) fn is_local(&self, id: LeaseId) -> bool {
        self.terms(id).is_some_and(|terms| terms.local)
    }

    pub(crate) fn is_linked(&self, id: LeaseId) -> bool {
        self.terms(id).is_some_and(|terms| terms.linked)
    }

    pub(crate) fn creations(&self, id: LeaseId) -> usize {
        self.0.get(&id).map_or(0, |lease| lease.creations)
    }

    /// The leases that are not ending and whose terms `wanted` picks.
    pub(crate) fn select_live(&self, wanted: impl Fn(&LeaseTerms) -> bool) -> Vec<LeaseId> {
        let picked = self
            .0
            .iter()
            .filter(|(_, lease)| !lease.ending && wanted(&lease.terms));
        picked.map(|(id, _)| *id).collect()
    }

    /// An ending lease counts too, since it may still have tabs there.
    pub(crate) fn in_shared_jar(&self) -> Vec<LeaseId> {
        let sharers = self
            .0
            .iter()
            .filter(|(_, lease)| lease.terms.jar == Jar::Shared);
        sharers.map(|(id, _)| *id).collect()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.keys().filter(|id| **id != SPARES).count()
    }
}

impl Mux {
    /// Adds a lease, unless it is known. Nothing is made for it until a client connects.
    pub fn add_lease(&mut self, id: LeaseId, terms: LeaseTerms) {
        if self.leases.contains(id) {
            return;
        }
        if terms.adopts {
            self.offer_all_for_adoption();
        }
        let lease = Lease {
            terms,
            making_first_tab: None,
            creations: 0,
            ending: false,
        };
        self.leases.0.insert(id, lease);
        self.on_leases_changed();
    }

    /// Internal to tabmux. Whether the lease has no context of its clients' making, and no tab but blank ones.
    #[doc(hidden)]
    pub fn is_unused(&self, id: LeaseId) -> bool {
        let mut contexts = self.contexts.of(id);
        contexts.retain(|context| Some(context) != self.jar_id(id));
        let mut targets = self.targets.of(id);
        contexts.is_empty() && targets.all(|target| crate::address::is_blank(target.url()))
    }

    /// Runs `then` once the lease has the blank tab that its first client is to find, if its terms ask for one.
    pub(crate) fn with_first_tab(&mut self, id: LeaseId, then: impl Then<Result<(), CdpError>>) {
        let has_tab = self.tab_count(id) > 0;
        let Some(lease) = self.leases.0.get_mut(&id) else {
            return;
        };
        let is_wanted = std::mem::take(&mut lease.terms.first_tab);
        if !is_wanted || has_tab {
            let making = lease.making_first_tab;
            self.after(making, |mux| then(mux, Ok(())));
            return;
        }
        let job = self.begin_job();
        if let Some(lease) = self.leases.0.get_mut(&id) {
            lease.making_first_tab = Some(job);
        }
        self.open_tab(id, NewTab::blank(None), move |mux, page| {
            // The next client tries again.
            if page.is_err()
                && let Some(lease) = mux.leases.0.get_mut(&id)
            {
                lease.terms.first_tab = true;
            }
            then(mux, page.map(|_| ()));
            mux.finish_job(job);
        });
    }

    /// Keeps the lease known until the job is finished, so that what the job makes is closed with the rest.
    pub(crate) fn begin_creation(&mut self, id: LeaseId) -> JobId {
        let job = self.begin_job();
        let Some(lease) = self.leases.0.get_mut(&id) else {
            return job;
        };
        lease.creations += 1;
        self.after([job], move |mux| {
            if let Some(lease) = mux.leases.0.get_mut(&id) {
                lease.creations -= 1;
            }
            mux.clear_if_ending(id);
        });
        job
    }

    /// Closes the lease's connections, tabs and contexts. [`Action::LeaseCleared`] follows.
    pub fn end_lease(&mut self, id: LeaseId) {
        self.end_lease_saying(id, None);
    }

    /// Internal to tabmux. The lease's clients are told `why`, in the errors of their calls and as they are closed.
    #[doc(hidden)]
    pub fn end_lease_saying(&mut self, id: LeaseId, why: Option<&str>) {
        let Some(lease) = self.leases.0.get_mut(&id) else {
            self.actions.push_back(Action::LeaseCleared(id));
            return;
        };
        if lease.ending {
            return;
        }
        lease.ending = true;
        self.fail_held_calls(id, why.unwrap_or("the lease has ended"));
        let mut reason = CloseReason::LeaseEnded;
        if let Some(why) = why {
            for caller in self.upstream.take_calls_of(id) {
                self.fail_plainly(&caller, why);
            }
            reason = CloseReason::Lost(why.to_owned());
        }
        for connection in self.connections.of(id) {
            self.close(connection, reason.clone());
        }
        self.on_lease_ending(id);
        self.clear_until_empty(id);
    }

    pub(crate) fn clear_until_empty(&mut self, id: LeaseId) {
        self.clear_if_ending(id);
        if self.leases.contains(id) {
            self.set_timer(Timer::ClearLease(id), CLOSE_AGAIN_AFTER);
        }
    }

    /// If the lease is ending, closes whatever it has now.
    pub(crate) fn clear_if_ending(&mut self, id: LeaseId) {
        // A browser that ends with its lease is closed as it stands, so that a profile can restore its tabs.
        if !self.leases.is_ending(id) || self.usage.has_one_lease {
            return;
        }
        for context in self.contexts.of(id) {
            self.discard_context(id, &context);
        }
        for page in self
            .targets
            .select_of(id, |target| target.is_page() && self.is_shared(target))
        {
            self.close_page(&page);
        }
        self.forget_lease_if_cleared(id);
    }

    pub(crate) fn forget_lease_if_cleared(&mut self, id: LeaseId) {
        if !self.leases.is_ending(id) || self.leases.creations(id) > 0 || self.pacing.is_busy(id) {
            return;
        }
        if self.contexts.count(id) > 0 || self.targets.of(id).any(|target| target.is_page()) {
            return;
        }
        self.leases.0.remove(&id);
        self.on_lease_cleared(id);
        self.on_leases_changed();
        self.actions.push_back(Action::LeaseCleared(id));
    }
}
