//! A blank tab and a context made in advance, since making them is most of what a new client waits for.
//!
//! Spares belong to a lease of their own, which has no client. Each is made new and given away once, so none carries
//! anything of another lease.

use std::time::Duration;

use super::{Mux, jars::Purpose, leases::SPARES, tabs::NewTab, upstream::Then};
use crate::{
    action::Action,
    address,
    ids::{ContextId, JobId, TargetId},
    tables::timers::{SpareKind, Timer},
    terms::Jar,
    wire::object::object,
};

/// A spare is replaced once clients have been quiet this long, so as not to compete with the page that it went to.
const QUIET: Duration = Duration::from_millis(150);
const LONGEST_DELAY: Duration = Duration::from_secs(1);
/// How soon a timer tries again that has found a spare still being made.
const RETRY: Duration = Duration::from_millis(15);
/// A spare takes a renderer's memory, so one that nobody has wanted for this long is closed.
const UNUSED_LIFETIME: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct Spares {
    tab: Spare,
    context: Spare,
}

#[derive(Default)]
struct Spare {
    last_wanted: Duration,
    making: Option<JobId>,
    /// Whether a client waits for the one being made.
    promised: bool,
    /// When it is to be replaced at the latest, if it has been given away.
    refill_by: Option<Duration>,
}

impl Spares {
    fn get(&mut self, kind: SpareKind) -> &mut Spare {
        match kind {
            SpareKind::Tab => &mut self.tab,
            SpareKind::Context => &mut self.context,
        }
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
        self.refill_spare(kind);
    }

    /// A lease that has the browser to itself would see them.
    fn keeps_spares(&self) -> bool {
        self.capabilities.may_open_own_tabs && !self.usage.has_one_lease
    }

    /// Frees the spares' memory. The next demand makes new ones.
    pub fn drop_spares(&mut self) {
        for kind in [SpareKind::Tab, SpareKind::Context] {
            if self.spares.get(kind).making.is_none() {
                self.close_spare(kind);
            }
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

    /// Gives `then` a context that no lease has used, if there is one. Its tab stays a spare.
    pub(crate) fn take_spare_context(&mut self, then: impl Then<Option<ContextId>>) {
        let making = self.reserve_spare(SpareKind::Context);
        self.after(making, move |mux| {
            let is_ready = mux.spares.context.making.is_none();
            let context = if is_ready {
                mux.contexts.of(SPARES).pop()
            } else {
                None
            };
            then(mux, context);
        });
    }

    /// Plans the spare's replacement. Gives the job to wait for, if a spare is on its way and not spoken for.
    fn reserve_spare(&mut self, kind: SpareKind) -> Option<JobId> {
        if !self.keeps_spares() {
            return None;
        }
        self.note_demand(kind);
        self.set_timer(Timer::RefillSpare(kind), QUIET);
        let spare = self.spares.get(kind);
        spare.refill_by.get_or_insert(self.now + LONGEST_DELAY);
        if spare.making.is_none() || spare.promised {
            return None;
        }
        spare.promised = true;
        spare.making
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
        self.spares.get(kind).last_wanted = self.now;
        self.set_timer(Timer::ExpireSpare(kind), UNUSED_LIFETIME);
    }

    pub(crate) fn expire_spare(&mut self, kind: SpareKind) {
        let spare = self.spares.get(kind);
        let left = (spare.last_wanted + UNUSED_LIFETIME).saturating_sub(self.now);
        if left.is_zero() && spare.making.is_none() {
            self.close_spare(kind);
        } else {
            self.set_timer(Timer::ExpireSpare(kind), left.max(QUIET));
        }
    }

    fn close_spare(&mut self, kind: SpareKind) {
        match kind {
            SpareKind::Tab => {
                if let Some(page) = self.spare_tab(None) {
                    self.discard_if_spare(&page);
                }
            }
            SpareKind::Context => {
                for context in self.contexts.of(SPARES) {
                    // It leaves the table at once, so that no client is given it meanwhile.
                    self.contexts.remove(&context);
                    self.discard_context(SPARES, &context);
                }
            }
        }
    }

    pub(crate) fn refill_spare_when_quiet(&mut self, kind: SpareKind) {
        let spare = self.spares.get(kind);
        let Some(latest) = spare.refill_by else {
            return;
        };
        let due = latest.min(self.last_request + QUIET);
        let left = due.saturating_sub(self.now);
        if left.is_zero() && spare.making.is_none() {
            spare.refill_by = None;
            self.refill_spare(kind);
        } else {
            self.set_timer(Timer::RefillSpare(kind), left.max(RETRY));
        }
    }

    /// If making a spare fails, the client that wanted it makes its own, and hears Chrome's reason then.
    fn refill_spare(&mut self, kind: SpareKind) {
        let exists = match kind {
            SpareKind::Tab => self.spare_tab(None).is_some(),
            SpareKind::Context => self.contexts.count(SPARES) > 0,
        };
        if exists || self.spares.get(kind).making.is_some() {
            return;
        }
        let job = self.begin_job();
        self.spares.get(kind).making = Some(job);
        match kind {
            SpareKind::Tab => self.make_spare_tab(kind, None),
            SpareKind::Context => self.make_spare_context(),
        }
    }

    fn make_spare_tab(&mut self, kind: SpareKind, context: Option<ContextId>) {
        self.create_tab(SPARES, NewTab::blank(context), move |mux, _| {
            mux.finish_spare(kind)
        });
    }

    fn make_spare_context(&mut self) {
        self.create_context(object! {}, |mux, made| {
            if let Ok(context) = &made {
                mux.give_context(context, SPARES, Purpose::Context);
            }
            match made {
                // In a headed browser, a context's first tab is a window on the person's screen.
                Ok(context) if !mux.settings.headed => {
                    mux.make_spare_tab(SpareKind::Context, Some(context))
                }
                _ => mux.finish_spare(SpareKind::Context),
            }
        });
    }

    fn finish_spare(&mut self, kind: SpareKind) {
        let spare = self.spares.get(kind);
        spare.promised = false;
        if let Some(job) = spare.making.take() {
            self.finish_job(job);
        }
    }
}
