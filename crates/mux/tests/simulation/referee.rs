//! Knows whose everything really is, and fails at the first message or effect that crosses a lease.

use std::collections::{BTreeMap, BTreeSet};

use tabmux_mux::{Jar, LeaseTerms};

use crate::{
    chrome::{Chrome, Effect, Target},
    names::{BLOCKED_HOST, DEFAULT_CONTEXT, PERSON, fence_port, host_of, owner_of},
};

#[derive(Default)]
pub struct Referee {
    /// Whether the browser is the person's own.
    pub is_mine: bool,
    /// The leases that have asked to ignore certificate errors.
    pub trusting: BTreeSet<i64>,
    /// The terms of every lease that there has been.
    pub terms: BTreeMap<i64, LeaseTerms>,
    pub ended: BTreeSet<i64>,
    /// What its owner has asked to be rid of.
    pub doomed: BTreeSet<String>,
    /// The person's pages, each with a lease that has asked to borrow it.
    pub claimed: BTreeSet<(String, i64)>,
    /// Leases' pages of which a dying daemon left no trace. Nobody can know any more whose they are.
    pub stranded: BTreeSet<String>,
    /// Every target that there has been, since news of one may outlive it.
    targets: BTreeMap<String, Target>,
    /// For each host, the families that have had a document there in the shared jar.
    visits: BTreeSet<(String, String)>,
    /// By family or context. A blank tab or a context goes to the first lease that hears of it.
    owners: BTreeMap<String, i64>,
    proxies: BTreeMap<String, Option<String>>,
}

impl Referee {
    /// `None` also for a worker that the shared jar's leases have in common.
    pub fn owner(&self, id: &str) -> Option<i64> {
        match self.targets.get(id) {
            Some(target) if is_common(target) => None,
            Some(target) => self.owners.get(&target.family).copied(),
            None => self.owners.get(id).copied(),
        }
    }

    pub fn is_stranded(&self, id: &str) -> bool {
        self.targets
            .get(id)
            .is_some_and(|target| self.stranded.contains(&target.page))
    }

    /// Fails unless the lease may see or touch this target or context.
    pub fn claim(&mut self, id: &str, lease: i64, chrome: &Chrome) {
        if id == DEFAULT_CONTEXT {
            let shares = lease == PERSON || self.terms[&lease].jar == Jar::Shared;
            assert!(shares, "private lease {lease} reached the shared jar");
            return;
        }
        let key = match self.targets.get(id) {
            Some(worker) if is_common(worker) => {
                self.check_use_of_worker(id, worker, lease, chrome);
                return;
            }
            Some(target) if self.may_borrow(id, target, lease) => return,
            Some(target) => target.family.clone(),
            None => {
                self.check_fence(id, lease);
                id.to_owned()
            }
        };
        let owner = *self.owners.entry(key).or_insert(lease);
        assert_eq!(
            owner, lease,
            "lease {lease} reached {id}, which is {owner}'s"
        );
    }

    fn may_borrow(&self, id: &str, target: &Target, lease: i64) -> bool {
        let adopts = self.terms.get(&lease).is_some_and(|terms| terms.adopts);
        let is_free = self.owner(id) == Some(PERSON) || self.is_stranded(id);
        (adopts && is_free) || self.claimed.contains(&(target.page.clone(), lease))
    }

    fn check_use_of_worker(&self, id: &str, worker: &Target, lease: i64, chrome: &Chrome) {
        assert!(
            !self.is_mine,
            "lease {lease} reached the person's worker {id}"
        );
        // A lease that adopts tabs may have been at any origin.
        if self.terms[&lease].adopts {
            return;
        }
        let host = host_of(&worker.url).unwrap();
        let mut visitors = self.visits.iter().filter(|(visited, _)| visited == host);
        let has_visited =
            visitors.any(|(_, family)| self.owners.get(family).is_none_or(|owner| *owner == lease));
        assert!(
            has_visited,
            "lease {lease} reached {id} without having been at its origin"
        );
        if worker.kind != "shared_worker" {
            return;
        }
        for (other, document) in &chrome.targets {
            let uses_it = document.is_document()
                && document.context == DEFAULT_CONTEXT
                && document.since < worker.since
                && host_of(&document.url) == Some(host);
            let is_anothers = self.owner(other).is_some_and(|owner| owner != lease);
            assert!(
                !(uses_it && is_anothers),
                "lease {lease} reached {id}, which {other} uses too"
            );
        }
    }

    fn check_fence(&self, context: &str, lease: i64) {
        if self
            .terms
            .get(&lease)
            .is_some_and(|terms| terms.fence.is_some())
        {
            let expected = format!("http://127.0.0.1:{}", fence_port(lease));
            assert_eq!(
                self.proxies[context],
                Some(expected),
                "{context} is outside lease {lease}'s fence"
            );
        }
    }

    /// Call after anything has happened in Chrome.
    pub fn follow(&mut self, chrome: &mut Chrome) {
        for effect in std::mem::take(&mut chrome.effects) {
            match effect {
                Effect::Seen { id, target } => self.note_target(id, target),
                Effect::Sent { page, url } => self.check_address(&page, &url, chrome),
                Effect::Touched { id, by } => self.claim(&id, by, chrome),
                Effect::ReadFile { by } => assert!(
                    self.terms[&by].local && !self.terms[&by].linked,
                    "lease {by} read a file"
                ),
                Effect::MadeContext {
                    id,
                    proxy,
                    ends_with_session,
                } => {
                    if ends_with_session {
                        self.doomed.insert(id.clone());
                    }
                    self.proxies.insert(id, proxy);
                }
                Effect::Removed { id, context } => {
                    assert!(
                        self.may_remove(&id, &context),
                        "{id} was removed behind its owner's back"
                    );
                }
            }
        }
        if chrome.ignores_certificate_errors {
            let documents = chrome
                .targets
                .iter()
                .filter(|(_, target)| target.is_document());
            let owners: BTreeSet<_> = documents.filter_map(|(id, _)| self.owner(id)).collect();
            assert!(
                owners.is_subset(&self.trusting),
                "{owners:?} all ignore certificate errors"
            );
        }
    }

    fn note_target(&mut self, id: String, target: Target) {
        if target.is_document()
            && target.context == DEFAULT_CONTEXT
            && let Some(host) = host_of(&target.url)
        {
            self.visits.insert((host.to_owned(), target.family.clone()));
        }
        self.targets.insert(id, target);
    }

    fn check_address(&mut self, page: &str, url: &str, chrome: &Chrome) {
        let Some(lease) = owner_of(url) else { return };
        self.claim(page, lease, chrome);
        self.claim(&self.targets[page].context.clone(), lease, chrome);
        let terms = &self.terms[&lease];
        if terms.fence.is_some() || terms.bounds.is_some() {
            assert_ne!(
                host_of(url),
                Some(BLOCKED_HOST),
                "lease {lease} was let out"
            );
        }
    }

    fn may_remove(&self, id: &str, context: &str) -> bool {
        let Some(owner) = self.owner(id) else {
            return true;
        };
        if self.doomed.contains(id) || self.doomed.contains(context) || self.is_stranded(id) {
            return true;
        }
        // Through the extension, a tab is closed as its page.
        let page_is_doomed = self
            .doomed
            .iter()
            .any(|doomed| self.targets.get(doomed).is_some_and(|tab| tab.page == id));
        let has_tab_limit = self
            .terms
            .get(&owner)
            .is_some_and(|terms| terms.max_tabs < usize::MAX);
        page_is_doomed || has_tab_limit || self.ended.contains(&owner)
    }

    /// Notes that a lease asks for a target or context to be removed, if it has the right to.
    pub fn doom(&mut self, id: &str, lease: i64) {
        let id = self.real_id(id);
        let is_adopted = self.terms[&lease].adopts && self.owner(&id) == Some(PERSON);
        if is_adopted || self.owner(&id).is_none_or(|owner| owner == lease) {
            self.doomed.insert(id);
        }
    }

    /// Checks a message to a client, and gives the targets and contexts that it names.
    pub fn overhear(&mut self, lease: i64, text: &str, chrome: &Chrome) -> Vec<String> {
        let mut named = Vec::new();
        for word in text.split(['"', '/']) {
            if word.starts_with("TGT") || word.ends_with("TGT") || word.starts_with("CTX") {
                self.claim(&self.real_id(word), lease, chrome);
                named.push(word.to_owned());
            }
        }
        named
    }

    /// The bridge makes up a tab's id by reversing its page's.
    fn real_id(&self, id: &str) -> String {
        if id.ends_with("TGT") {
            id.chars().rev().collect()
        } else {
            id.to_owned()
        }
    }
}

fn is_common(target: &Target) -> bool {
    target.is_common_worker() && target.context == DEFAULT_CONTEXT
}
