//! Blank tabs and contexts made in advance, since making them is most of what a client waits for.
//!
//! Spares belong to a lease of their own, which has no client. Each is made new and given away once, so none carries
//! anything of another lease.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use super::{Mux, jars::Purpose, leases::SPARES, tabs::NewTab, upstream::Then};
use crate::{
    Action, Jar, address,
    ids::{ContextId, JobId, LeaseId, TargetId},
    tables::timers::{SpareKind, Timer},
    wire::object::object,
};

/// A spare is replaced once clients have been quiet this long, so as not to compete with the page that it went to.
const QUIET: Duration = Duration::from_millis(150);
const LONGEST_DELAY: Duration = Duration::from_secs(1);
/// How soon a timer tries again that has found a spare still being made.
const RETRY: Duration = Duration::from_millis(15);
/// A spare takes a renderer's memory, so one that nobody has wanted for this long is closed.
const UNUSED_LIFETIME: Duration = Duration::from_secs(300);
/// Launchers that came together are expected together again for this long.
const CROWD_MEMORY: Duration = Duration::from_secs(60);
const MOST_SPARE_CONTEXTS: usize = 8;
/// More contexts than this at once are a crowd.
const MOST_AT_EASE: usize = 4;

/// A kind that has no row is not in demand.
#[derive(Default)]
pub(crate) struct Spares {
    supplies: BTreeMap<SpareKind, Supply>,
    /// The most contexts that launchers have lately had at once, and when they last had that many.
    crowd: (usize, Duration),
}

#[derive(Default)]
struct Supply {
    last_wanted: Duration,
    /// The contexts that are ready. A spare tab is found in the table of targets.
    contexts: VecDeque<ContextId>,
    making: Option<JobId>,
    /// Whether a client waits for the one being made.
    promised: bool,
    /// When one is to be made at the latest, if one has been given away.
    refill_by: Option<Duration>,
}

impl Spares {
    /// The other kinds are there with no lease.
    pub(crate) fn count_fenced(&self) -> usize {
        let kinds = self.supplies.keys();
        kinds
            .filter(|kind| matches!(kind, SpareKind::Fenced(_)))
            .count()
    }
}

impl Mux {
    /// A client is about to need a tab in this kind of jar.
    pub fn expect_client(&mut self, jar: Jar) {
        if !self.keeps_spares() {
            return;
        }
        let kind = match jar {
            Jar::Shared => SpareKind::Tab,
            Jar::Private => SpareKind::Context,
        };
        self.note_demand(kind);
        if self.ready_count(kind) == 0 {
            self.refill_spare(kind);
        }
    }

    /// A lease that has the browser to itself would see them.
    fn keeps_spares(&self) -> bool {
        self.capabilities.may_open_own_tabs && !self.usage.has_one_lease
    }

    /// Frees the spares' memory. The next demand makes new ones.
    pub fn drop_spares(&mut self) {
        self.spares.crowd = Default::default();
        for kind in self.spare_kinds() {
            self.close_spares(kind, 0);
        }
    }

    /// Gives `then` a page of that context that no lease has, if there is one.
    pub(crate) fn take_spare_tab(
        &mut self,
        context: Option<ContextId>,
        then: impl Then<Option<TargetId>>,
    ) {
        let making = if context.is_none() {
            self.reserve_spare(SpareKind::Tab)
        } else {
            None
        };
        self.after(making, move |mux| {
            let page = mux.spare_tab(context.as_ref());
            if let Some(page) = &page {
                mux.disown_spare(page);
            }
            then(mux, page);
        });
    }

    /// Gives `then` a context that no lease has used and that has this lease's fence, if there is one. Its tab stays a
    /// spare.
    pub(crate) fn take_spare_context(
        &mut self,
        lease: LeaseId,
        then: impl Then<Option<ContextId>>,
    ) {
        let kind = match self.fence_of(lease) {
            None => SpareKind::Context,
            // Only a launcher is likely to make one context after another.
            Some(_) if self.usage.serves_launches && self.leases.is_live(lease) => {
                SpareKind::Fenced(lease)
            }
            Some(_) => return then(self, None),
        };
        let crowd = self.contexts_in_use();
        if crowd >= self.spares.crowd.0 || self.spares.crowd.1 + CROWD_MEMORY <= self.now {
            self.spares.crowd = (crowd, self.now);
        }
        let making = self.reserve_spare(kind);
        self.after(making, move |mux| {
            let supply = mux.spares.supplies.get_mut(&kind);
            let context = supply.and_then(|supply| supply.contexts.pop_front());
            then(mux, context);
        });
    }

    /// Plans the spare's replacement. Gives the job to wait for, if none is ready, and one is on its way and not spoken
    /// for.
    fn reserve_spare(&mut self, kind: SpareKind) -> Option<JobId> {
        if !self.keeps_spares() {
            return None;
        }
        self.note_demand(kind);
        self.set_timer(Timer::RefillSpare(kind), QUIET);
        let supply = self.spares.supplies.get_mut(&kind)?;
        supply.refill_by.get_or_insert(self.now + LONGEST_DELAY);
        if !supply.contexts.is_empty() || supply.making.is_none() || supply.promised {
            return None;
        }
        supply.promised = true;
        supply.making
    }

    fn spare_tab(&self, context: Option<&ContextId>) -> Option<TargetId> {
        let page = self
            .targets
            .of(SPARES)
            .find(|page| page.is_page() && self.is_in(page, context))?;
        Some(page.info.id().clone())
    }

    fn disown_spare(&mut self, page: &TargetId) {
        let mut parts = vec![page.clone()];
        parts.extend(self.targets.twin(page));
        for id in parts {
            self.targets.disown(&id);
            // Its next owner must find it listed as its newest tab.
            if let Some(target) = self.targets.get_mut(&id) {
                target.appeared = self.now;
            }
        }
    }

    /// A spare that has been taken somewhere is the person's tab from then on.
    pub(crate) fn check_spare(&mut self, id: &TargetId) {
        if let Ok(page) = self.targets.owned(SPARES, id)
            && page.is_page()
            && !address::is_blank(page.url())
        {
            self.disown_spare(id);
            self.actions.push_back(Action::Forget(id.to_string()));
        }
    }

    pub(crate) fn discard_if_spare(&mut self, id: &TargetId) {
        if self.targets.owned(SPARES, id).is_ok() {
            self.disown_spare(id);
            self.close_page(id);
            self.actions.push_back(Action::Forget(id.to_string()));
        }
    }

    fn note_demand(&mut self, kind: SpareKind) {
        self.spares.supplies.entry(kind).or_default().last_wanted = self.now;
        self.set_timer(Timer::ExpireSpare(kind), CROWD_MEMORY);
    }

    fn spare_kinds(&self) -> Vec<SpareKind> {
        self.spares.supplies.keys().copied().collect()
    }

    fn ready_count(&self, kind: SpareKind) -> usize {
        match (kind, self.spares.supplies.get(&kind)) {
            (SpareKind::Tab, _) => usize::from(self.spare_tab(None).is_some()),
            (_, Some(supply)) => supply.contexts.len(),
            (_, None) => 0,
        }
    }

    /// Those on their way count too.
    fn contexts_in_use(&self) -> usize {
        self.contexts.len() - self.contexts.count(SPARES) + self.jars.count_making()
    }

    /// One spare, or as many as a crowd of launchers has left room for. So the spares never take more memory than the
    /// crowd did.
    fn wanted_count(&self, kind: SpareKind) -> usize {
        let (crowd, seen) = self.spares.crowd;
        let expects_crowd = self.usage.serves_launches && self.now < seen + CROWD_MEMORY;
        if kind != SpareKind::Context || !expects_crowd {
            return 1;
        }
        let absent = crowd.saturating_sub(self.contexts_in_use());
        absent.clamp(1, MOST_SPARE_CONTEXTS)
    }

    pub(crate) fn expire_spare(&mut self, kind: SpareKind) {
        let Some(supply) = self.spares.supplies.get(&kind) else {
            return;
        };
        let left = (supply.last_wanted + UNUSED_LIFETIME).saturating_sub(self.now);
        if left.is_zero() && supply.making.is_none() {
            self.end_supply(kind);
        } else {
            self.close_spares(kind, self.wanted_count(kind));
            self.set_timer(Timer::ExpireSpare(kind), left.clamp(QUIET, CROWD_MEMORY));
        }
    }

    /// Closes the spares of this kind, and makes no more.
    pub(crate) fn end_supply(&mut self, kind: SpareKind) {
        self.close_spares(kind, 0);
        self.timers.cancel(&Timer::ExpireSpare(kind));
        self.timers.cancel(&Timer::RefillSpare(kind));
        let supply = self.spares.supplies.remove(&kind);
        if let Some(job) = supply.and_then(|supply| supply.making) {
            self.finish_job(job);
        }
    }

    /// Leaves at most `kept` of those that are ready.
    fn close_spares(&mut self, kind: SpareKind, kept: usize) {
        let Some(supply) = self.spares.supplies.get_mut(&kind) else {
            return;
        };
        let is_making = supply.making.is_some();
        for context in supply.contexts.split_off(kept.min(supply.contexts.len())) {
            self.discard_context(SPARES, &context);
        }
        if kind == SpareKind::Tab
            && kept == 0
            && !is_making
            && let Some(page) = self.spare_tab(None)
        {
            self.discard_if_spare(&page);
        }
    }

    /// Call when a lease's page has loaded an address. Its client now mostly waits for frames, which leaves time for the
    /// spare that the next test or job will want.
    pub(crate) fn refill_spares_after_load(&mut self, page: &TargetId) {
        let is_loaded = self
            .targets
            .get(page)
            .is_some_and(|page| !address::is_blank(page.url()));
        if !is_loaded || !self.usage.serves_launches {
            return;
        }
        // While a crowd works, the processors are busy already.
        let (crowd, seen) = self.spares.crowd;
        if crowd > MOST_AT_EASE
            && (self.now < seen + LONGEST_DELAY || self.contexts_in_use() > MOST_AT_EASE)
        {
            return;
        }
        for kind in self.spare_kinds() {
            let is_due = self.spares.supplies[&kind].refill_by.is_some();
            if is_due && self.ready_count(kind) == 0 {
                self.refill_spare(kind);
            }
        }
    }

    /// Call when a lease's context is gone, which may leave room for another spare.
    pub(crate) fn plan_spares_for_crowd(&mut self) {
        if self.wanted_count(SpareKind::Context) > 1 {
            self.set_timer(Timer::RefillSpare(SpareKind::Context), QUIET);
        }
    }

    pub(crate) fn refill_spare_when_quiet(&mut self, kind: SpareKind) {
        let Some(supply) = self.spares.supplies.get_mut(&kind) else {
            return;
        };
        let quiet_at = self.last_request + QUIET;
        let due = supply
            .refill_by
            .map_or(quiet_at, |latest| latest.min(quiet_at));
        let left = due.saturating_sub(self.now);
        if !left.is_zero() || supply.making.is_some() {
            self.set_timer(Timer::RefillSpare(kind), left.max(RETRY));
            return;
        }
        supply.refill_by = None;
        self.refill_spare(kind);
    }

    /// If making a spare fails, the client that wanted it makes its own, and hears Chrome's reason then.
    fn refill_spare(&mut self, kind: SpareKind) {
        let is_idle = self
            .spares
            .supplies
            .get(&kind)
            .is_some_and(|supply| supply.making.is_none());
        if !is_idle || self.ready_count(kind) >= self.wanted_count(kind) {
            return;
        }
        let job = self.begin_job();
        self.spares.supplies.entry(kind).or_default().making = Some(job);
        let params = match kind {
            SpareKind::Tab => return self.make_spare_tab(kind, None),
            SpareKind::Context => object! {},
            SpareKind::Fenced(lease) => self.with_fence(lease, object! {}),
        };
        self.create_context(params, move |mux, made| {
            let Ok(context) = made else {
                mux.finish_spare(kind, None);
                return;
            };
            mux.give_context(&context, SPARES, Purpose::Context);
            // In a headed browser, a context's first tab is a window on the person's screen.
            if mux.settings.headed {
                mux.finish_spare(kind, Some(context));
            } else {
                mux.make_spare_tab(kind, Some(context));
            }
        });
    }

    fn make_spare_tab(&mut self, kind: SpareKind, context: Option<ContextId>) {
        self.create_tab(SPARES, NewTab::blank(context.clone()), move |mux, _| {
            mux.finish_spare(kind, context)
        });
    }

    fn finish_spare(&mut self, kind: SpareKind, context: Option<ContextId>) {
        let Some(supply) = self.spares.supplies.get_mut(&kind) else {
            // Its lease has ended meanwhile.
            if let Some(context) = context {
                self.discard_context(SPARES, &context);
            }
            return;
        };
        let has_succeeded = context.is_some();
        supply.contexts.extend(context);
        supply.promised = false;
        if let Some(job) = supply.making.take() {
            self.finish_job(job);
        }
        if has_succeeded && self.ready_count(kind) < self.wanted_count(kind) {
            self.set_timer(Timer::RefillSpare(kind), RETRY);
        }
    }
}
