//! A lease's stay in the browser, from its first tab to the removal of all that it had.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    Action, CloseReason, Fence, LeaseId, Mux, Objection,
    ids::{ContextId, JobId},
    mux::targets::Kind,
    mux::viewers::Control,
    wire::object::object,
};

/// Chrome drops a request to close a page that is just changing process, so an ending lease asks again.
const CLOSE_AGAIN_AFTER: Duration = Duration::from_millis(500);

/// The cookies and storage that a lease uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Jar {
    /// The browser's own.
    Shared,
    /// A browser context of the lease's own.
    Private,
}

/// What a lease may do.
#[derive(Clone)]
pub struct LeaseTerms {
    pub jar: Jar,
    /// Whether its holder may name files on the browser's machine.
    pub local: bool,
    /// Whether its holder's files are on another machine, to and from which the host carries them.
    pub linked: bool,
    /// Whether the tabs that the person opens join it.
    pub adopts: bool,
    pub max_tabs: usize,
    /// Whether its first client finds a blank tab.
    pub first_tab: bool,
    pub fence: Option<Fence>,
    /// In the everyday Chrome: which hosts its tabs may not be at, and the name of its tab group.
    pub bounds: Option<Objection>,
    pub title: String,
}

impl LeaseTerms {
    /// Those of a lease with no rights and no limits.
    pub fn new(jar: Jar) -> Self {
        Self {
            jar,
            local: false,
            linked: false,
            adopts: false,
            max_tabs: usize::MAX,
            first_tab: false,
            fence: None,
            bounds: None,
            title: String::new(),
        }
    }
}

pub(crate) struct Lease {
    pub terms: LeaseTerms,
    /// Made when first needed.
    pub private_jar: Option<ContextId>,
    pub making_jar: Option<JobId>,
    pub making_first_tab: Option<JobId>,
    /// Calls in flight that will give the lease a tab or a context.
    pub creating: usize,
    pub ignores_certificate_errors: bool,
    /// Lists of cookies that each context made by its clients starts with.
    pub initial_cookies: Vec<Box<RawValue>>,
    pub ending: bool,
    pub control: Option<Control>,
}

impl Mux {
    /// Adds a lease, unless it is known. Nothing is made for it until a client connects.
    pub fn add_lease(&mut self, id: LeaseId, terms: LeaseTerms) {
        if terms.adopts && !self.leases.contains_key(&id) {
            self.targets_where(|page| page.kind == Kind::Page)
                .into_iter()
                .for_each(|page| self.offer_for_adoption(page));
        }
        self.leases.entry(id).or_insert(Lease {
            terms,
            private_jar: None,
            making_jar: None,
            making_first_tab: None,
            creating: 0,
            ignores_certificate_errors: false,
            initial_cookies: Vec::new(),
            ending: false,
            control: None,
        });
        self.follow_shared_jar();
    }

    /// Closes the lease's connections, tabs and contexts. [`Action::LeaseCleared`] follows.
    pub fn end_lease(&mut self, id: LeaseId) {
        let Some(lease) = self.leases.get_mut(&id) else {
            return self.actions.push_back(Action::LeaseCleared(id));
        };
        if std::mem::replace(&mut lease.ending, true) {
            return;
        }
        let connections = self
            .connections
            .iter()
            .filter(|(_, connection)| connection.lease == id);
        for connection in connections.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.close(connection, CloseReason::LeaseEnded);
        }
        self.cancel_downloads_of(id);
        self.clear_until_empty(id);
    }

    /// How many tabs the lease has.
    pub fn tab_count(&self, lease: LeaseId) -> usize {
        self.targets_of(lease)
            .filter(|(_, target)| target.kind == Kind::Page)
            .count()
    }

    fn clear_until_empty(&mut self, id: LeaseId) {
        self.clear(id);
        if self.leases.contains_key(&id) {
            self.later(CLOSE_AGAIN_AFTER, move |mux| mux.clear_until_empty(id));
        }
    }

    /// If the lease is ending, closes whatever it has now.
    pub(crate) fn clear(&mut self, id: LeaseId) {
        if !self.is_ending(id) {
            return;
        }
        for context in self.contexts_of(id) {
            self.dispose_context(&context, |_, _| {});
        }
        let pages = self
            .targets_of(id)
            .filter(|(_, target)| target.kind == Kind::Page && self.is_shared(target));
        for page in pages.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.close_page(&page);
        }
        self.forget_if_cleared(id);
    }

    pub(crate) fn forget_if_cleared(&mut self, id: LeaseId) {
        let done = self
            .leases
            .get(&id)
            .is_some_and(|lease| lease.ending && lease.creating == 0);
        if !done || self.tab_count(id) > 0 || !self.contexts_of(id).is_empty() {
            return;
        }
        self.leases.remove(&id);
        for target in self.targets.values_mut() {
            target.leases.remove(&id);
        }
        self.follow_shared_jar();
        self.actions.push_back(Action::LeaseCleared(id));
    }

    pub(crate) fn is_ending(&self, id: LeaseId) -> bool {
        self.leases.get(&id).is_some_and(|lease| lease.ending)
    }

    pub(crate) fn shared_jar_in_use(&self) -> bool {
        self.leases
            .values()
            .any(|lease| lease.terms.jar == Jar::Shared)
    }

    /// While no lease uses the shared jar, it behaves as in any Chrome.
    fn follow_shared_jar(&mut self) {
        let in_use = self.shared_jar_in_use();
        if self.root.started
            && self.capabilities.stages_downloads
            && in_use != self.root.stages_downloads
        {
            self.set_shared_staging(in_use);
            if !in_use {
                self.call_and_forget(None, "Browser.resetPermissions", object! {});
            }
        }
    }

    /// Keeps the lease known until the job is finished, so that what the job makes is closed with the rest.
    pub(crate) fn begin_creation(&mut self, id: LeaseId) -> JobId {
        let job = self.begin_job();
        self.leases
            .entry(id)
            .and_modify(|lease| lease.creating += 1);
        self.after([job], move |mux| {
            if let Some(lease) = mux.leases.get_mut(&id) {
                lease.creating -= 1;
            }
            mux.clear(id);
        });
        job
    }
}
