//! Finds which page each tab holds. A tab's info does not say, but auto-attaching below the tab does.
//!
//! In a browser of our own, the session that this opens on a lease's page stays as its watch. Chrome prerenders nothing
//! for a page that has a session from anywhere but its tab.

use std::collections::{BTreeMap, BTreeSet};

use super::Mux;
use crate::{
    ids::{CdpSessionId, JobId, TargetId},
    tables::helpers::{Helper, Parent, Role},
    wire::{
        message::Message,
        object::{Object, object},
        target_info::Kind,
    },
};

#[derive(Default)]
pub(crate) struct TabLinks {
    /// One job for each tab whose page is being looked up.
    lookups: BTreeSet<JobId>,
    /// The tab that was announced last, if nothing has been since. Its page comes next.
    newest_tab: Option<TargetId>,
    /// For a page, the tab that was announced just before it.
    likely_tabs: BTreeMap<TargetId, TargetId>,
}

impl TabLinks {
    pub(crate) fn lookups(&self) -> Vec<JobId> {
        self.lookups.iter().copied().collect()
    }

    pub(crate) fn forget(&mut self, id: &TargetId) {
        self.likely_tabs.remove(id);
    }

    pub(crate) fn len(&self) -> usize {
        self.lookups.len() + self.likely_tabs.len()
    }
}

impl Mux {
    pub(crate) fn note_order_of_arrival(&mut self, id: &TargetId) {
        let Some(target) = self.targets.get(id) else {
            return;
        };
        let previous_tab = self.tab_links.newest_tab.take();
        // Chrome lists what exists at the start in no order.
        let is_ordered = self.root.has_started() || self.capabilities.lists_targets_in_order;
        if target.kind == Kind::Tab && is_ordered {
            self.tab_links.newest_tab = Some(id.clone());
        } else if target.is_page()
            && let Some(tab) = previous_tab
        {
            self.tab_links.likely_tabs.insert(id.clone(), tab);
        }
    }

    /// Runs `then` once the page's tab is known, or once no lookup is left that could find it.
    pub(crate) fn when_linked(
        &mut self,
        id: &TargetId,
        then: impl FnOnce(&mut Mux) + Send + 'static,
    ) {
        let target = self.targets.get(id);
        let is_unlinked = target.is_some_and(|target| target.is_page() && target.twin.is_none());
        let lookups = if is_unlinked {
            self.tab_links.lookups()
        } else {
            Vec::new()
        };
        self.after(lookups, then);
    }

    /// Where tabs are not linked as they appear, finds a lease's page's tab without attaching to the person's.
    pub(crate) fn link_given_page(&mut self, id: &TargetId) {
        let Some(page) = self.targets.get(id) else {
            return;
        };
        if self.capabilities.auto_attaches_root || !page.is_page() || page.twin.is_some() {
            return;
        }
        let candidates = match self.tab_links.likely_tabs.get(id) {
            Some(tab) => vec![tab.clone()],
            None => self.targets.select(|tab| {
                tab.kind == Kind::Tab && tab.twin.is_none() && tab.url() == page.url()
            }),
        };
        for tab in candidates {
            self.link_tab(&tab);
        }
    }

    pub(crate) fn link_tab(&mut self, tab: &TargetId) {
        let job = self.begin_job();
        self.tab_links.lookups.insert(job);
        let target = tab.clone();
        self.attach(tab, move |mux, session| {
            let Ok(session) = session else {
                // The tab has closed.
                mux.finish_lookup(job);
                return;
            };
            mux.helpers.insert(
                &session,
                Helper {
                    target,
                    role: Role::Link,
                    parent: Parent::Hub,
                },
            );
            // Chrome announces the page before it answers this.
            let params =
                object! {"autoAttach": true, "waitForDebuggerOnStart": false, "flatten": true};
            mux.call(
                Some(&session.clone()),
                "Target.setAutoAttach",
                params,
                move |mux, _| {
                    if mux.helpers.children(&session).is_empty() {
                        mux.end_helper(&session);
                    }
                    mux.finish_lookup(job);
                },
            );
        });
    }

    fn finish_lookup(&mut self, job: JobId) {
        self.tab_links.lookups.remove(&job);
        self.finish_job(job);
    }

    pub(crate) fn on_link_event(&mut self, link: &CdpSessionId, tab: &TargetId, message: &Message) {
        match message.method() {
            "Target.attachedToTarget" => self.on_page_of_tab(link, tab, &message.params()),
            "Target.detachedFromTarget" => self.on_detached(&message.params()),
            _ => {}
        }
    }

    fn on_page_of_tab(&mut self, link: &CdpSessionId, tab_id: &TargetId, params: &Object) {
        let Some(page_id) = self.learn_target_in(params) else {
            return;
        };
        let Some(page) = self.targets.get_mut(&page_id) else {
            return;
        };
        page.twin = Some(tab_id.clone());
        let is_page = page.is_page();
        let owner = page.owner();
        self.follow_page_of_tab(&page_id);

        if is_page
            && self.capabilities.auto_attaches_root
            && self.helpers.watch_of(&page_id).is_none()
            && let Some(session) = params.get("sessionId")
        {
            let helper = Helper {
                target: page_id.clone(),
                role: Role::Watch,
                parent: Parent::Session(link.clone()),
            };
            self.helpers.insert(&session, helper);
            self.watch(&page_id);
        }
        match (owner, self.targets.owner(tab_id)) {
            (Some(lease), _) => self.give_target(tab_id, lease),
            // The tab has begun to prerender this page.
            (None, Some(lease)) => self.give_target(&page_id, lease),
            (None, None) => {}
        }
    }

    /// Call when a page's info has changed. A prerendered page becomes its tab's own when it is shown.
    pub(crate) fn follow_page_of_tab(&mut self, id: &TargetId) {
        let Some(page) = self.targets.get(id) else {
            return;
        };
        if page.kind == Kind::Tab || page.info.has_subtype() {
            return;
        }
        if let Some(tab) = page.twin.clone().and_then(|tab| self.targets.get_mut(&tab)) {
            tab.twin = Some(id.clone());
        }
    }
}
