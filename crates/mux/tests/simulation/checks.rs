//! What must hold when a lease is cleared, when all is at rest, and at the end.

use std::time::Duration;

use serde_json::json;
use tabmux_mux::{Entry, Jar, LeaseId};

use crate::{
    names::{BLOCKED_HOST, CARD_URL, DEFAULT_CONTEXT, PERSON, host_of},
    world::World,
};

/// With the lease's private jar.
const MAX_CONTEXTS: usize = 256 + 1;

impl World {
    /// Lets every timer run out, once viewers have given back control and the host has answered all that it was asked.
    pub fn rest(&mut self) {
        self.drain();
        for id in self.clients.keys().copied().collect::<Vec<_>>() {
            if self.clients.get(&id).is_some_and(|client| client.is_viewer) {
                self.call(id, "Tabmux.giveBack", json!({}), None);
            }
        }
        while !self.tickets.is_empty() {
            self.answer_ticket();
            self.drain();
        }
        // Only a page that is being recorded keeps a timer going for longer than this.
        let end = self.now + Duration::from_secs(320);
        while let Some(due) = self.mux.poll_timeout()
            && due < end
        {
            self.wait(due.saturating_sub(self.now));
            self.drain();
        }
    }

    pub fn check_cleared(&mut self, lease: i64) {
        assert!(
            self.clearing.remove(&lease),
            "lease {lease} is cleared, but was not ending"
        );
        assert!(
            self.clients.values().all(|client| client.lease != lease),
            "lease {lease} still has a client"
        );
        let holding = self
            .stored
            .values()
            .find(|holding| holding.lease == LeaseId(lease));
        assert_eq!(holding, None, "lease {lease} is cleared");
        for id in &self.chrome.contexts {
            assert_ne!(
                self.referee.owner(id),
                Some(lease),
                "{id} outlived its lease"
            );
        }
        // A tab whose news was lost with the extension is closed when that is back, which the lease does not wait for.
        if self.extension.is_some() && self.disrupted.contains(&lease) {
            return;
        }
        for (id, target) in &self.chrome.targets {
            if !self.referee.is_stranded(id) && !self.clicked.contains(&target.page) {
                assert_ne!(
                    self.referee.owner(id),
                    Some(lease),
                    "{id} is there though its lease is cleared"
                );
            }
        }
    }

    pub fn check_limits(&self) {
        for &lease in self.leases.keys() {
            let contexts = self
                .chrome
                .contexts
                .iter()
                .filter(|id| self.referee.owner(id) == Some(lease));
            assert!(
                contexts.count() <= MAX_CONTEXTS,
                "lease {lease} has too many contexts"
            );
        }
    }

    pub fn check_at_rest(&mut self) {
        self.rest();
        assert!(
            self.clearing.is_empty(),
            "these leases are never cleared: {:?}",
            self.clearing
        );
        for (id, target) in &self.chrome.targets {
            assert!(!target.paused, "{id} is left paused");
        }
        for client in self.clients.values() {
            assert!(client.is_open, "a connection is never opened");
            assert!(
                client.unanswered.is_empty(),
                "unanswered: {:?}",
                client.unanswered
            );
        }
        self.check_limits();
        self.check_permissions();
        self.check_ended_leases();
        for lease in self.leases.keys().copied().collect::<Vec<_>>() {
            self.check_own_targets(lease);
        }
    }

    /// Each permission is named after the lease that set it.
    fn check_permissions(&self) {
        for ((context, origin), names) in &self.chrome.permissions {
            if origin.as_deref() == Some("https://tabmux.invalid") {
                continue;
            }
            for name in names {
                let has_client = self
                    .clients
                    .values()
                    .any(|client| client.has_granted && client.lease.to_string() == *name);
                assert!(has_client, "lease {name}'s permission outlived its client");
            }
            if context == DEFAULT_CONTEXT && origin.is_none() {
                let sharers = self
                    .leases
                    .values()
                    .filter(|terms| terms.jar == Jar::Shared);
                assert_eq!(
                    sharers.count(),
                    1,
                    "a permission for every origin reaches other leases"
                );
            }
        }
    }

    fn check_ended_leases(&self) {
        for id in self.chrome.targets.keys().chain(&self.chrome.contexts) {
            let has_ended = self
                .referee
                .owner(id)
                .is_some_and(|owner| self.referee.ended.contains(&owner));
            // Where there is a person, a stranded page cannot be told from one of theirs.
            let is_excused = self.referee.is_stranded(id) && self.setup.has_person();
            assert!(!has_ended || is_excused, "{id} outlived its lease");
        }
        for download in self.noticed.values() {
            let Some(LeaseId(lease)) = download.lease else {
                continue;
            };
            let may_go_on = self.leases.contains_key(&lease) || self.referee.terms[&lease].adopts;
            let is_running = self.chrome.downloads.contains_key(&download.guid);
            assert!(
                may_go_on && is_running,
                "{} is neither delivered nor discarded",
                download.guid
            );
        }
    }

    fn check_own_targets(&mut self, lease: i64) {
        let terms = self.leases[&lease].clone();
        if !self.disrupted.contains(&lease) && self.setup.mine.is_none() {
            assert!(
                self.mux.tab_count(LeaseId(lease)) <= terms.max_tabs,
                "lease {lease} has too many tabs"
            );
        }
        let id = self.connect(lease, Entry::Browser);
        self.drain();
        self.call(id, "Target.getTargets", json!({"filter": [{}]}), None);
        let listed = self.client(id).listed.clone();
        self.disconnect(id);
        self.drain();
        for (id, target) in &self.chrome.targets {
            if self.referee.owner(id) != Some(lease) || self.referee.is_stranded(id) {
                continue;
            }
            // The extension knows of frames and workers only while a client auto-attaches to them.
            let must_be_listed = self.extension.is_none() || target.kind == "page";
            assert!(
                listed.contains(id) || !must_be_listed,
                "lease {lease} does not see its {id}"
            );
            if target.kind == "page" && terms.bounds.is_some() {
                assert_ne!(
                    host_of(&target.url),
                    Some(BLOCKED_HOST),
                    "{id} stays out of bounds"
                );
            }
        }
    }

    /// No time passes here, so a timer that is left was not cancelled with its subject.
    pub fn check_closing_everything(&mut self) {
        self.drain();
        for id in self.chrome.targets_where(|_| true) {
            self.chrome.close(&id);
        }
        self.drain();
        if self.chrome.targets.is_empty() {
            let tables = self.mux.table_sizes();
            assert!(
                tables
                    .iter()
                    .all(|(name, _)| *name != "target and lease timers"),
                "{tables:?}"
            );
        }
    }

    pub fn check_end(mut self) {
        self.check_at_rest();
        while let Some(&lease) = self.leases.keys().next() {
            self.end_lease(lease);
        }
        self.check_at_rest();
        for (id, target) in &self.chrome.targets {
            let is_nobodys = target.is_common_worker() || target.url == CARD_URL;
            let is_persons = self.referee.owner(id) == Some(PERSON)
                || (self.referee.is_stranded(id) && self.setup.has_person());
            assert!(is_nobodys || is_persons, "{id} is left behind");
            let is_kept = self
                .extension
                .as_ref()
                .is_some_and(|extension| extension.has(id));
            assert!(!is_kept, "the extension keeps {id}");
        }
        while let Some(guid) = self.chrome.downloads.keys().next().cloned() {
            self.chrome.end_download(&guid, "completed");
        }
        self.check_closing_everything();
        self.rest();
        assert_eq!(self.mux.table_sizes(), []);
        assert_eq!(self.mux.poll_timeout(), None);
        assert!(
            self.stored.is_empty(),
            "{:?} are still stored",
            self.stored.keys()
        );
        assert!(
            self.noticed.is_empty(),
            "{:?} never ended",
            self.noticed.keys()
        );
        assert!(
            self.chrome.contexts.is_empty(),
            "{:?} are left",
            self.chrome.contexts
        );
        let hubs = if self.extension.is_some() { 0 } else { 1 };
        assert_eq!(self.chrome.sessions.len(), hubs, "only the hub is left");
    }
}
