//! Finds which page each tab holds. A tab's info does not say, but auto-attaching below the tab does.

use std::collections::{BTreeMap, BTreeSet};

use super::Mux;
use crate::{
    ids::{JobId, TargetId},
    tables::helpers::{Helper, Parent, Role},
    wire::{message::Message, object::object, target_info::Kind},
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
            // Chrome announces the page before it answers this, so the detach need not wait.
            let params =
                object! {"autoAttach": true, "waitForDebuggerOnStart": false, "flatten": true};
            mux.call(
                Some(&session),
                "Target.setAutoAttach",
                params,
                move |mux, _| mux.finish_lookup(job),
            );
            mux.detach(&session);
        });
    }

    fn finish_lookup(&mut self, job: JobId) {
        self.tab_links.lookups.remove(&job);
        self.finish_job(job);
    }

    pub(crate) fn on_link_event(&mut self, tab_id: &TargetId, message: &Message) {
        if message.method() != "Target.attachedToTarget" {
            return;
        }
        let Some(page_id) = self.learn_target_in(&message.params()) else {
            return;
        };
        let Some(page) = self.targets.get_mut(&page_id) else {
            return;
        };
        if page.info.has_subtype() {
            return;
        }
        page.twin = Some(tab_id.clone());
        let owner = page.owner();
        if let Some(tab) = self.targets.get_mut(tab_id) {
            tab.twin = Some(page_id);
        }
        if let Some(lease) = owner {
            self.give_target(tab_id, lease);
        }
    }
}
