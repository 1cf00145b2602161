//! Whose a target is.
//!
//! | Target | Goes to |
//! |---|---|
//! | a frame or dedicated worker | the owner of its parent |
//! | a popup | the owner of its opener |
//! | a tab | the owner of its page |
//! | anything else in a lease's context | that lease |
//! | a page in the shared jar | the lease whose `createTarget` returns it, or whose page asked for its address |
//! | a service worker in the shared jar | every lease with a page or frame of its origin |
//! | a shared worker in the shared jar | the one lease with pages of its origin, if nobody else has any |
//!
//! What is left is the person's or Chrome's, and no lease hears of it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use crate::{
    Action, Holding, HoldingKind, LeaseId, Mux, address,
    ids::{JobId, TargetId},
    mux::sessions::{Helper, Role},
    mux::tabs,
    mux::targets::{Kind, Target},
    wire::object::{Object, object},
};

/// How far apart a page's request for a new tab and the tab's arrival may be.
const CLICK_WINDOW: Duration = Duration::from_secs(3);

/// How long a tab lasts that is one more than its lease may have.
const EXTRA_TAB_LIFETIME: Duration = Duration::from_millis(500);

/// What may yet tell whose a target is.
#[derive(Default)]
pub(crate) struct PendingOwnership {
    /// `createTarget` calls in flight. Chrome announces a page before it says which call made it.
    pub creating: BTreeSet<JobId>,
    /// Tabs whose page is being looked up.
    pub linking: BTreeSet<JobId>,
    /// Ctrl-clicks and the like, oldest first. Their tabs have no opener.
    clicks: VecDeque<Click>,
    /// Pages of an earlier run, and whether each was lent, until discovery reports them.
    pub remembered: BTreeMap<TargetId, (LeaseId, bool)>,
}

struct Click {
    lease: LeaseId,
    url: String,
    at: Duration,
}

impl PendingOwnership {
    pub(crate) fn len(&self) -> usize {
        self.creating.len() + self.linking.len() + self.clicks.len() + self.remembered.len()
    }
}

impl Mux {
    /// Gives a new target to its lease, where that can be told at once.
    pub(crate) fn find_owner(&mut self, id: &TargetId) {
        if let Some((lease, lent)) = self.ownership.remembered.remove(id) {
            self.targets
                .entry(id.clone())
                .and_modify(|page| page.lent = lent);
            if self.leases.contains_key(&lease) {
                return self.give_target(id, lease);
            }
            self.close_page(id);
            return self.actions.push_back(Action::Forget(id.to_string()));
        }
        let Some(target) = self.targets.get(id) else {
            return;
        };
        match target.kind {
            Kind::Tab if self.capabilities.auto_attaches_root => return self.link_tab(id),
            Kind::Tab | Kind::ServiceWorker | Kind::SharedWorker
                if self.capabilities.confines_leases =>
            {
                return;
            }
            // The extension says whose each page is.
            Kind::Page if self.capabilities.assigns_tabs => return,
            Kind::Page if !self.capabilities.auto_attaches_root && source(target).is_none() => {
                self.match_click(id);
                return;
            }
            _ => {}
        }
        let by_source = source(target).and_then(|source| self.targets.get(&source)?.owner());
        let by_context = || {
            Some(self.contexts.get(target.context.as_ref()?)?.lease)
                .filter(|_| is_web_content(target) && target.first_url != self.settings.card_url)
        };
        let leases = match (by_source.or_else(by_context), target.kind) {
            (Some(lease), _) => vec![lease],
            (None, Kind::ServiceWorker) => self
                .owners_at_origin(target)
                .into_iter()
                .flatten()
                .collect(),
            (None, Kind::SharedWorker) => match self.owners_at_origin(target).as_slice() {
                [Some(lease)] => vec![*lease],
                _ => Vec::new(),
            },
            (None, _) => Vec::new(),
        };
        let opener = source(target).filter(|_| target.kind == Kind::Page);
        for lease in leases {
            self.give_target(id, lease);
        }
        opener
            .iter()
            .for_each(|opener| self.put_popup_behind(id, opener));
    }

    /// Who has a document of the worker's origin in its context. `None` is the person.
    fn owners_at_origin(&self, worker: &Target) -> Vec<Option<LeaseId>> {
        let documents = self
            .targets
            .values()
            .filter(|target| target.shows_document() && same_origin(target, worker));
        documents
            .map(Target::owner)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// Shows a document's lease the service workers of the origin that it is now at.
    pub(crate) fn share_service_workers(&mut self, id: &TargetId) {
        let Some(document) = self
            .targets
            .get(id)
            .filter(|target| target.shows_document() && !self.capabilities.confines_leases)
        else {
            return;
        };
        let Some(lease) = document.owner() else {
            return;
        };
        for worker in self.targets_where(|target| {
            target.kind == Kind::ServiceWorker && same_origin(target, document)
        }) {
            self.give_target(&worker, lease);
        }
    }

    /// Makes the target the lease's, with all that hangs on it, and tells the lease's clients.
    pub(crate) fn give_target(&mut self, id: &TargetId, lease: LeaseId) {
        let Some(target) = self.targets.get_mut(id) else {
            return;
        };
        let taken = !target.leases.is_empty() && target.kind != Kind::ServiceWorker;
        if taken || !self.leases.contains_key(&lease) || !target.leases.insert(lease) {
            return;
        }
        let (kind, twin, lent, url) = (target.kind, target.twin.clone(), target.lent, target.url());
        if kind == Kind::Page
            && self.is_shared(&self.targets[id])
            && !self.capabilities.assigns_tabs
        {
            let holding = Holding {
                id: id.to_string(),
                kind: if lent {
                    HoldingKind::Lent
                } else {
                    HoldingKind::Page
                },
                lease,
            };
            self.actions.push_back(Action::Remember(holding));
        }
        // Chrome announces a tab before its page.
        if let Some(twin) = twin {
            self.give_target(&twin, lease);
        }
        self.emit_to_discoverers_in(lease, id, "Target.targetCreated", &self.info_event(id));
        if kind != Kind::Page
            || self.targets[id].watch.is_some()
            || !self.capabilities.auto_attaches_root
        {
            self.watch(id);
        }
        if kind == Kind::Page && !self.capabilities.auto_attaches_root {
            self.link_own_tab(id);
        }
        for session in
            self.sessions_where(|session| session.lease == lease && session.target.is_none())
        {
            self.tap(&session, id);
            self.auto_attach(&session, id);
        }
        self.invalidate_trace_unless(lease);
        self.share_service_workers(id);
        // What a lent tab has opened before is not lent with it.
        let follows =
            |target: &Target| target.leases.is_empty() && !(lent && target.kind == Kind::Page);
        for dependent in
            self.targets_where(|target| follows(target) && source(target).as_ref() == Some(id))
        {
            self.give_target(&dependent, lease);
        }
        self.check_bounds(id, &url);
        if kind == Kind::Page {
            if self.root.started
                && self
                    .leases
                    .get(&lease)
                    .is_some_and(|it| self.tab_count(lease) > it.terms.max_tabs)
            {
                // A popup that is closed while it is paused leaves its opener paused.
                let page = id.clone();
                self.later(EXTRA_TAB_LIFETIME, move |mux| mux.close_page(&page));
            }
            self.clear(lease);
        }
    }

    /// Listens to a lease's page or frame on a session of our own, opening one if need be.
    pub(crate) fn watch(&mut self, id: &TargetId) {
        let Some(target) = self
            .targets
            .get(id)
            .filter(|target| target.shows_document())
        else {
            return;
        };
        let Some(lease) = target.owner().and_then(|lease| self.leases.get(&lease)) else {
            return;
        };
        if let Some(watch) = target.watch.clone() {
            if lease.ignores_certificate_errors {
                self.call_and_forget(
                    Some(&watch),
                    "Security.setIgnoreCertificateErrors",
                    object! {"ignore": true},
                );
            }
            // A renderer may have died while no daemon ran. Chrome loads a background tab again; of another, this tells.
            if !self.root.started {
                self.call_and_forget(Some(&watch), "Inspector.enable", object! {});
            }
            let id = id.clone();
            self.call(Some(&watch), "Page.enable", object! {}, move |mux, _| {
                mux.on_responsive(id)
            });
            return;
        }
        let id = id.clone();
        self.attach(&id.clone(), move |mux, session| {
            let Ok(session) = session else { return };
            match mux.targets.get_mut(&id) {
                Some(target) if target.watch.is_none() && target.owner().is_some() => {
                    target.watch = Some(session.clone());
                    mux.helpers.insert(
                        session,
                        Helper {
                            target: id.clone(),
                            role: Role::Watch,
                            parent: None,
                        },
                    );
                    mux.watch(&id);
                    mux.check_bounds(&id, &mux.targets[&id].url());
                }
                _ => _ = mux.detach(&session),
            }
        });
    }

    /// A tab's info does not name its page; auto-attaching below the tab does.
    pub(crate) fn link_tab(&mut self, tab: &TargetId) {
        let job = self.begin_job();
        self.ownership.linking.insert(job);
        let finish = move |mux: &mut Mux| {
            mux.ownership.linking.remove(&job);
            mux.finish_job(job);
        };
        let target = tab.clone();
        self.attach(tab, move |mux, session| {
            let Ok(session) = session else {
                return finish(mux);
            };
            mux.helpers.insert(
                session.clone(),
                Helper {
                    target,
                    role: Role::Link,
                    parent: None,
                },
            );
            let params =
                object! {"autoAttach": true, "waitForDebuggerOnStart": false, "flatten": true};
            mux.call(
                Some(&session),
                "Target.setAutoAttach",
                params,
                move |mux, _| finish(mux),
            );
            mux.detach(&session);
        });
    }

    pub(crate) fn on_tab_child(&mut self, tab: &TargetId, params: &Object) {
        let Some(id) = self.learn_target(params) else {
            return;
        };
        let Some(page) = self
            .targets
            .get_mut(&id)
            .filter(|page| page.info.raw("subtype").is_none())
        else {
            return;
        };
        page.twin = Some(tab.clone());
        let owner = page.owner();
        self.targets
            .entry(tab.clone())
            .and_modify(|tab| tab.twin = Some(id));
        if let Some(lease) = owner {
            self.give_target(tab, lease);
        }
    }

    pub(crate) fn on_navigation_request(&mut self, source: &TargetId, params: &Object) {
        if self.capabilities.assigns_tabs
            || !matches!(
                params.get::<String>("disposition").as_deref(),
                Some("newTab" | "newWindow")
            )
        {
            return;
        }
        let Some(source) = self
            .targets
            .get(source)
            .filter(|source| self.is_shared(source))
        else {
            return;
        };
        let (Some(lease), Some(url)) = (source.owner(), params.get::<String>("url")) else {
            return;
        };
        self.ownership.clicks.push_back(Click {
            lease,
            url,
            at: self.now,
        });
        self.later(CLICK_WINDOW, |mux| {
            mux.ownership
                .clicks
                .retain(|click| click.at + CLICK_WINDOW > mux.now)
        });
        // The page's event and the browser's travel separately, so the tab may have come first.
        let arrived = self.targets_where(|page| {
            self.could_be_clicked(page)
                && page.appeared + CLICK_WINDOW > self.now
                && page.hold.as_ref().is_none_or(|hold| hold.decided)
        });
        for page in arrived.iter().rev() {
            if self.match_click(page) && self.targets[page].watch.is_none() {
                self.watch(page);
            }
        }
    }

    /// The last resort for a page that no `createTarget` call has claimed. False if no click asked for it.
    pub(crate) fn match_click(&mut self, id: &TargetId) -> bool {
        let Some(page) = self
            .targets
            .get(id)
            .filter(|page| self.could_be_clicked(page))
        else {
            return false;
        };
        let position = self
            .ownership
            .clicks
            .iter()
            .position(|click| click.url == page.first_url);
        let Some(click) = position.and_then(|position| self.ownership.clicks.remove(position))
        else {
            return false;
        };
        if self.leases.contains_key(&click.lease) {
            self.give_target(id, click.lease);
        } else {
            self.call_and_forget(None, "Target.closeTarget", object! {"targetId": id});
        }
        true
    }

    fn could_be_clicked(&self, page: &Target) -> bool {
        page.kind == Kind::Page
            && page.leases.is_empty()
            && source(page).is_none()
            && page.first_url != tabs::BLANK
            && self.is_shared(page)
    }
}

/// The target that made this one.
fn source(target: &Target) -> Option<TargetId> {
    target.parent.clone().or_else(|| {
        target
            .info
            .get("openerId")
            .filter(|_| target.kind == Kind::Page)
    })
}

/// False for Chrome's own interface, and for a tab that the person opens in a private jar's window.
fn is_web_content(target: &Target) -> bool {
    let url = &target.first_url;
    let chromes = url.starts_with("chrome") || url.starts_with("devtools:");
    !chromes && source(target).is_none() && target.type_name() != "browser_ui"
}

fn same_origin(a: &Target, b: &Target) -> bool {
    a.context == b.context
        && address::origin(&a.url()).is_some_and(|origin| address::origin(&b.url()) == Some(origin))
}
