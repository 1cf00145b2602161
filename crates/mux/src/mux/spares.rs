//! A blank tab and a context made in advance, since making them is most of what a new client waits for.
//!
//! Spares belong to a lease of their own, which has no client. Each is made new and given away once, so none carries
//! anything of another lease.

use std::time::Duration;

use crate::{
    Action, HoldingKind, Jar, LeaseId, Mux,
    ids::{ContextId, JobId, TargetId},
    mux::tabs::BLANK,
    mux::targets::Kind,
    wire::object::object,
};

/// A later daemon does not know this lease, and so closes what it has.
pub(crate) const SPARES: LeaseId = LeaseId(-1);

/// A spare is replaced once clients have been quiet this long, so as not to compete with the page that it went to.
const QUIET: Duration = Duration::from_millis(150);
const LONGEST_DELAY: Duration = Duration::from_secs(1);
/// A spare takes a renderer's memory, so one that nobody has wanted for this long is closed.
const UNUSED_LIFETIME: Duration = Duration::from_secs(300);

/// By jar: a tab in the shared one, and a context with a tab in it.
#[derive(Default)]
pub(crate) struct Spares {
    pools: [Pool; 2],
    pub last_request: Duration,
}

#[derive(Default)]
struct Pool {
    /// When a spare was last asked for, until that is too long ago.
    wanted: Option<Duration>,
    making: Option<JobId>,
    /// Whether a client waits for the one being made.
    promised: bool,
    refill_due: bool,
}

impl Mux {
    fn pool(&mut self, jar: Jar) -> &mut Pool {
        &mut self.spares.pools[jar as usize]
    }

    /// A client is about to need a tab in this kind of jar.
    pub fn expect_client(&mut self, jar: Jar) {
        if self.capabilities.may_open_own_tabs {
            self.note_demand(jar);
            self.refill(jar);
        }
    }

    /// Gives `then` a page of that context that no lease has, if there is one.
    pub(crate) fn take_spare_tab(
        &mut self,
        context: Option<ContextId>,
        then: impl FnOnce(&mut Mux, Option<TargetId>) + Send + 'static,
    ) {
        let making = if context.is_none() {
            self.order(Jar::Shared)
        } else {
            None
        };
        self.after(making, move |mux| {
            let page = mux.spare_tab(context.as_ref());
            page.iter().for_each(|page| mux.disown(page));
            then(mux, page);
        });
    }

    /// Gives `then` a context that no lease has used, if there is one. Its tab stays a spare.
    pub(crate) fn take_spare_context(
        &mut self,
        then: impl FnOnce(&mut Mux, Option<ContextId>) + Send + 'static,
    ) {
        let making = self.order(Jar::Private);
        self.after(making, move |mux| {
            let ready = mux.pool(Jar::Private).making.is_none();
            let context = mux.contexts_of(SPARES).pop().filter(|_| ready);
            then(mux, context);
        });
    }

    /// Gives the job to wait for, if a spare is on its way and not spoken for.
    fn order(&mut self, jar: Jar) -> Option<JobId> {
        self.note_demand(jar);
        let (latest, pool) = (self.now + LONGEST_DELAY, self.pool(jar));
        let making = pool
            .making
            .filter(|_| !std::mem::replace(&mut pool.promised, true));
        if !std::mem::replace(&mut pool.refill_due, true) {
            self.later(QUIET, move |mux| mux.refill_when_quiet(jar, latest));
        }
        making
    }

    fn spare_tab(&self, context: Option<&ContextId>) -> Option<TargetId> {
        let mut spares = self
            .targets_of(SPARES)
            .filter(|(_, page)| page.kind == Kind::Page);
        spares
            .find(|(_, page)| self.is_in(page, context))
            .map(|(id, _)| id.clone())
    }

    fn disown(&mut self, page: &TargetId) {
        let tab = self.targets.get(page).and_then(|page| page.twin.clone());
        for id in tab.iter().chain([page]) {
            if let Some(target) = self.targets.get_mut(id) {
                target.leases.clear();
                target.appeared = self.now;
            }
        }
    }

    /// A spare that has been taken somewhere is the person's tab from then on.
    pub(crate) fn check_spare(&mut self, id: &TargetId) {
        let Ok(page) = self.owned(SPARES, id) else {
            return;
        };
        if page.kind == Kind::Page && !["", BLANK].contains(&page.url().as_str()) {
            self.disown(id);
            self.actions.push_back(Action::Forget(id.to_string()));
        }
    }

    pub(crate) fn discard_if_spare(&mut self, id: &TargetId) {
        if self.owned(SPARES, id).is_ok() {
            self.disown(id);
            self.call_and_forget(None, "Target.closeTarget", object! {"targetId": id});
            self.actions.push_back(Action::Forget(id.to_string()));
        }
    }

    fn note_demand(&mut self, jar: Jar) {
        let now = self.now;
        if self.pool(jar).wanted.replace(now).is_none() {
            self.later(UNUSED_LIFETIME, move |mux| mux.expire(jar));
        }
    }

    fn expire(&mut self, jar: Jar) {
        let now = self.now;
        let pool = self.pool(jar);
        let left = pool.wanted.map_or(Duration::ZERO, |wanted| {
            (wanted + UNUSED_LIFETIME).saturating_sub(now)
        });
        if !left.is_zero() || pool.making.is_some() {
            return self.later(left.max(QUIET), move |mux| mux.expire(jar));
        }
        pool.wanted = None;
        self.clear_pool(jar);
    }

    /// Frees the spares' memory. The next demand makes new ones.
    pub fn drop_spares(&mut self) {
        for jar in [Jar::Shared, Jar::Private] {
            if self.pool(jar).making.is_none() {
                self.clear_pool(jar);
            }
        }
    }

    fn clear_pool(&mut self, jar: Jar) {
        match jar {
            Jar::Shared => self
                .spare_tab(None)
                .iter()
                .for_each(|page| self.discard_if_spare(page)),
            Jar::Private => {
                for context in self.contexts_of(SPARES) {
                    self.contexts.remove(&context);
                    self.dispose_context(&context, |_, _| {});
                }
            }
        }
    }

    fn refill_when_quiet(&mut self, jar: Jar, latest: Duration) {
        let left = (self.spares.last_request + QUIET)
            .min(latest)
            .saturating_sub(self.now);
        if !left.is_zero() || self.pool(jar).making.is_some() {
            return self.later(left.max(QUIET / 10), move |mux| {
                mux.refill_when_quiet(jar, latest)
            });
        }
        self.pool(jar).refill_due = false;
        self.refill(jar);
    }

    fn refill(&mut self, jar: Jar) {
        let stocked = match jar {
            Jar::Shared => self.spare_tab(None).is_some(),
            Jar::Private => !self.contexts_of(SPARES).is_empty(),
        };
        if stocked || self.pool(jar).making.is_some() {
            return;
        }
        let job = self.begin_job();
        self.pool(jar).making = Some(job);
        let finish = move |mux: &mut Mux| {
            let pool = mux.pool(jar);
            (pool.making, pool.promised) = (None, false);
            mux.finish_job(job);
        };
        if jar == Jar::Shared {
            return self.create_tab(SPARES, BLANK, None, object! {}, move |mux, _| finish(mux));
        }
        self.create_context(object! {}, move |mux, made| {
            made.iter()
                .for_each(|context| mux.give_context(context, SPARES, HoldingKind::Context, None));
            match made {
                // In a headed browser, a context's first tab is a window on the person's screen.
                Ok(context) if !mux.settings.headed => {
                    mux.create_tab(SPARES, BLANK, Some(context), object! {}, move |mux, _| {
                        finish(mux)
                    });
                }
                _ => finish(mux),
            }
        });
    }
}
