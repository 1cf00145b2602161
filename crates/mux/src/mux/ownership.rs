//! Whose a target is.
//!
//! | Target | Goes to |
//! |---|---|
//! | anything in a browser that has one lease | that lease |
//! | a frame or dedicated worker | the owner of its parent |
//! | a popup | the owner of its opener |
//! | a tab | the owner of its page |
//! | anything else in a lease's context | that lease |
//! | a page in the shared jar | the lease whose `createTarget` returns it, or whose page asked for its address |
//! | a service worker in the shared jar | every lease with a page or frame of its origin |
//! | a shared worker in the shared jar | the one lease with pages of its origin, if nobody else has any |
//!
//! What is left is the person's, Chrome's or our own, and no lease hears of it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use super::Mux;
use crate::{
    action::{Action, Holding, HoldingKind},
    address::{self, BLANK},
    grouped::subtree,
    ids::{JobId, LeaseId, TargetId},
    limits, log,
    tables::{targets::Target, timers::Timer},
    wire::{object::Object, target_info::Kind},
};

/// How far apart a page's request for a new tab and the tab's arrival may be.
const CLICK_WINDOW: Duration = Duration::from_secs(3);

/// What may yet tell whose a target is.
#[derive(Default)]
pub(crate) struct Ownership {
    /// `createTarget` calls in flight. Chrome announces a page before it says which call made it.
    creations: BTreeSet<JobId>,
    /// Ctrl-clicks and the like, oldest first. Their tabs have no opener.
    clicks: VecDeque<Click>,
    /// Pages of an earlier run, until discovery reports them.
    remembered: BTreeMap<TargetId, Holding>,
}

struct Click {
    lease: LeaseId,
    url: String,
    at: Duration,
}

impl Ownership {
    pub(crate) fn creations(&self) -> Vec<JobId> {
        self.creations.iter().copied().collect()
    }

    pub(crate) fn remember(&mut self, page: Holding) {
        self.remembered.insert(page.id.as_str().into(), page);
    }

    pub(crate) fn len(&self) -> usize {
        self.creations.len() + self.clicks.len() + self.remembered.len()
    }
}

impl Mux {
    /// Until this `createTarget` call is answered, any new page may be the one that it made.
    pub(crate) fn expect_page_from(&mut self, job: JobId) {
        self.ownership.creations.insert(job);
        self.after([job], move |mux| {
            mux.ownership.creations.remove(&job);
        });
    }

    /// Gives a new target to its lease, where that can be told at once.
    pub(crate) fn find_owner(&mut self, id: &TargetId) {
        if let Some(holding) = self.ownership.remembered.get(id) {
            let lease = holding.lease;
            let is_lent = holding.kind == HoldingKind::Lent;
            if self.leases.contains(lease) {
                self.ownership.remembered.remove(id);
                self.targets.mark_lent(id, is_lent);
                self.give_target(id, lease);
            }
            return;
        }
        let Some(target) = self.targets.get(id) else {
            return;
        };
        let capabilities = self.capabilities;
        match target.kind {
            Kind::Tab if capabilities.auto_attaches_root => self.link_tab(id),
            // It is linked once its page is a lease's.
            Kind::Tab => {}
            Kind::Other if self.script_pages.may_be_opening(target) => {}
            Kind::ServiceWorker | Kind::SharedWorker if capabilities.confines_leases => {}
            // Whether one lease alone has its origin open is known only once Chrome has reported every page.
            Kind::SharedWorker if !self.root.has_started() => {}
            Kind::Page if capabilities.assigns_tabs => {}
            // At the start we cannot tell whether a lent page opened it before it was lent.
            Kind::Page if !self.root.has_started() && self.has_lent_opener(target) => {}
            Kind::Page if !capabilities.auto_attaches_root && target.source().is_none() => {
                self.match_click(id);
            }
            _ => {
                let opener = if target.is_page() {
                    target.source().cloned()
                } else {
                    None
                };
                for lease in self.evident_owners(target) {
                    self.give_target(id, lease);
                }
                if let Some(opener) = opener {
                    self.put_popup_behind(id, &opener);
                }
            }
        }
    }

    fn has_lent_opener(&self, page: &Target) -> bool {
        let opener = page
            .source()
            .and_then(|source| self.targets.page_of(source));
        opener.is_some_and(|opener| self.targets.is_lent(opener))
    }

    /// Call once Chrome has reported every target. What is still remembered then is gone, or is an ended lease's.
    pub(crate) fn close_pages_of_ended_leases(&mut self) {
        for (id, holding) in std::mem::take(&mut self.ownership.remembered) {
            if holding.kind == HoldingKind::Page {
                for dependent in subtree(id, |id| self.unowned_dependents(id)) {
                    if self.targets.get(&dependent).is_some_and(Target::is_page) {
                        self.close_page(&dependent);
                    }
                }
            }
            self.actions.push_back(Action::Forget(holding.id));
        }
    }

    /// Call when the start is over.
    pub(crate) fn find_owners_of_shared_workers(&mut self) {
        for worker in self
            .targets
            .select(|target| target.kind == Kind::SharedWorker)
        {
            self.find_owner(&worker);
        }
    }

    /// The leases that the target's source, context or origin points to.
    fn evident_owners(&self, target: &Target) -> Vec<LeaseId> {
        if let Some(lease) = self.sole_lease() {
            let is_card = target.first_url == self.settings.card_url;
            // Chrome's own pages and extensions could lead a remote lease to this machine's files.
            if (self.has_whole_browser(lease) && !is_card) || self.belongs_with_its_context(target)
            {
                return vec![lease];
            }
        }
        if let Some(source) = target.source()
            && let Some(lease) = self.targets.owner(source)
        {
            return vec![lease];
        }
        if let Some(context) = &target.context
            && let Some(lease) = self.contexts.owner(context)
            && self.belongs_with_its_context(target)
        {
            return vec![lease];
        }
        if !matches!(target.kind, Kind::ServiceWorker | Kind::SharedWorker) {
            return Vec::new();
        }
        let owners = self.owners_at_origin(target);
        if target.kind == Kind::SharedWorker && owners.len() > 1 {
            return Vec::new();
        }
        owners.into_iter().flatten().collect()
    }

    /// False for Chrome's own interface, the card, and a tab that the person opens in a private jar's window.
    fn belongs_with_its_context(&self, target: &Target) -> bool {
        let url = &target.first_url;
        let is_chromes = url.starts_with("chrome")
            || url.starts_with("devtools:")
            || target.info.type_name() == "browser_ui";
        !is_chromes && *url != self.settings.card_url && target.source().is_none()
    }

    /// Who has a document of the worker's origin in its context. `None` is the person.
    fn owners_at_origin(&self, worker: &Target) -> BTreeSet<Option<LeaseId>> {
        let mut owners = BTreeSet::new();
        for target in self.targets.values() {
            if target.shows_document() && same_origin(target, worker) {
                owners.insert(target.owner());
            }
        }
        owners
    }

    /// Shows a document's lease the service workers of the origin that it is now at.
    pub(crate) fn share_service_workers(&mut self, id: &TargetId) {
        let Some(document) = self.targets.get(id) else {
            return;
        };
        let Some(lease) = document.owner() else {
            return;
        };
        if self.capabilities.confines_leases || !document.shows_document() {
            return;
        }
        let workers = self
            .targets
            .select(|target| target.kind == Kind::ServiceWorker && same_origin(target, document));
        for worker in workers {
            self.give_target(&worker, lease);
        }
    }

    /// Makes the target the lease's, with all that hangs on it, and tells the lease's clients. Does nothing if the
    /// target is another lease's alone.
    pub(crate) fn give_target(&mut self, top: &TargetId, lease: LeaseId) {
        if !self.leases.contains(lease) || !self.targets.assign(top, lease) {
            return;
        }
        let family = subtree(top.clone(), |id| self.unowned_dependents(id));
        for id in &family {
            if id == top || self.targets.assign(id, lease) {
                self.introduce_target(id, lease);
            }
        }
        // These may take a page away again, so they wait until all its parts are the lease's.
        for id in &family {
            self.check_bounds(id);
            self.close_if_unwanted(id, lease);
        }
    }

    /// The frames, workers and popups that the target made before it had an owner.
    fn unowned_dependents(&self, id: &TargetId) -> Vec<TargetId> {
        // What a lent tab has opened before is not lent with it.
        let page = self.targets.page_of(id);
        let keeps_popups = !page.is_some_and(|page| self.targets.is_lent(page));
        self.targets.select(|target| {
            let is_free = target.owner().is_none()
                && !self.ownership.remembered.contains_key(target.info.id());
            is_free && target.source() == Some(id) && (keeps_popups || !target.is_page())
        })
    }

    fn introduce_target(&mut self, id: &TargetId, lease: LeaseId) {
        let Some(target) = self.targets.get(id) else {
            return;
        };
        if target.is_page() && self.is_shared(target) && !self.capabilities.assigns_tabs {
            let kind = if target.lent {
                HoldingKind::Lent
            } else {
                HoldingKind::Page
            };
            self.actions.push_back(Action::Remember(Holding {
                id: id.to_string(),
                kind,
                lease,
            }));
        }
        // Chrome announces a tab before its page.
        if let Some(twin) = self.targets.twin(id) {
            self.give_target(&twin, lease);
        }
        self.on_target_given(id, lease);
    }

    /// A watched page asks for an address to be opened.
    pub(crate) fn on_navigation_request(&mut self, source: &TargetId, params: &Object) {
        let disposition: String = params.get("disposition").unwrap_or_default();
        if self.capabilities.assigns_tabs || !matches!(disposition.as_str(), "newTab" | "newWindow")
        {
            return;
        }
        let Some(source) = self.targets.get(source) else {
            return;
        };
        let Some(lease) = source.owner() else { return };
        let Some(url) = params.get::<String>("url") else {
            return;
        };
        // Elsewhere, the new tab's context says whose it is.
        if !self.is_shared(source) {
            return;
        }
        let waiting = self
            .ownership
            .clicks
            .iter()
            .filter(|click| click.lease == lease);
        if !limits::CLICKS.allows(waiting.count() + 1) {
            log::over_limit(lease, limits::CLICKS.what());
            return;
        }
        self.ownership.clicks.push_back(Click {
            lease,
            url,
            at: self.now,
        });
        self.set_timer(Timer::ForgetClicks, CLICK_WINDOW);

        // The page's event and the browser's travel separately, so the tab may have come first.
        let arrived = self.targets.select(|page| {
            let is_recent = page.appeared + CLICK_WINDOW > self.now;
            self.could_be_clicked(page) && is_recent && !self.holds.is_undecided(page.info.id())
        });
        for page in arrived.iter().rev() {
            if self.match_click(page) {
                self.watch_if_unwatched(page);
            }
        }
    }

    pub(crate) fn forget_old_clicks(&mut self) {
        let clicks = &mut self.ownership.clicks;
        clicks.retain(|click| click.at + CLICK_WINDOW > self.now);
        if let Some(oldest) = clicks.front() {
            self.timers
                .set(Timer::ForgetClicks, oldest.at + CLICK_WINDOW);
        }
    }

    /// The last resort for a page that no `createTarget` call has claimed. False if no click asked for it.
    pub(crate) fn match_click(&mut self, id: &TargetId) -> bool {
        let Some(page) = self.targets.get(id) else {
            return false;
        };
        if !self.could_be_clicked(page) {
            return false;
        }
        let clicks = &mut self.ownership.clicks;
        let position = clicks.iter().position(|click| click.url == page.first_url);
        let Some(click) = position.and_then(|position| clicks.remove(position)) else {
            return false;
        };
        if self.leases.contains(click.lease) {
            self.give_target(id, click.lease);
        } else {
            self.close_page(id);
        }
        true
    }

    fn could_be_clicked(&self, page: &Target) -> bool {
        page.is_unowned_page()
            && page.source().is_none()
            && page.first_url != BLANK
            && self.is_shared(page)
    }
}

fn same_origin(a: &Target, b: &Target) -> bool {
    if a.context != b.context {
        return false;
    }
    let origin = address::origin(a.url());
    origin.is_some() && origin == address::origin(b.url())
}
