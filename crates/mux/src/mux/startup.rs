//! Taking charge of a browser, and letting go of it. A new Chrome and an adopted one take the same steps.

use std::collections::BTreeSet;

use super::{Mux, leases::SPARES};
use crate::{
    action::{Action, Holding, HoldingKind},
    address,
    ids::{CdpSessionId, ContextId, TargetId},
    tables::targets::Target,
    terms::{Jar, LeaseTerms},
    wire::{
        Outcome,
        object::{Object, object},
    },
};

/// What we know of the connection to Chrome itself.
#[derive(Default)]
pub(crate) struct Root {
    /// Events that come before this is set were meant for an earlier run.
    listening: bool,
    started: bool,
    /// The reply to `Browser.getVersion`.
    version: Object,
    /// The shared jar's context. Older Chromes do not tell.
    default_context: Option<ContextId>,
    hub: Option<CdpSessionId>,
    /// The browser targets that were reported at the start: the hubs of this and of earlier runs, and the root's own.
    browser_targets: Vec<TargetId>,
}

impl Root {
    pub(crate) fn is_listening(&self) -> bool {
        self.listening
    }

    pub(crate) fn has_started(&self) -> bool {
        self.started
    }

    pub(crate) fn version(&self) -> &Object {
        &self.version
    }

    pub(crate) fn default_context(&self) -> Option<&ContextId> {
        self.default_context.as_ref()
    }

    /// The browser session below which we open every session on a target. Sessions opened on the root itself would
    /// outlive a crash of ours with no way to find them; the next run detaches the hub, and they all go with it.
    pub(crate) fn hub(&self) -> Option<CdpSessionId> {
        self.hub.clone()
    }

    pub(crate) fn note_browser_target(&mut self, id: TargetId) {
        if !self.started {
            self.browser_targets.push(id);
        }
    }
}

impl Mux {
    /// Chrome's reply to `Browser.getVersion`, as JSON.
    pub fn version(&self) -> Vec<u8> {
        self.root.version.to_vec()
    }

    /// Asks Chrome to exit, which flushes the profile to disk.
    pub fn close_browser(&mut self) {
        self.call_and_forget(None, "Browser.close", object! {});
    }

    /// Leaves Chrome running with nothing waiting on us.
    pub fn let_go(&mut self) {
        self.pacing.abandon();
        self.stop_listening();
        self.set_shared_staging(false);
        self.reset_all_permissions();
        if let Some(hub) = self.root.hub.take() {
            self.call_and_forget(None, "Target.detachFromTarget", object! {"sessionId": hub});
        }
    }

    fn stop_listening(&mut self) {
        self.root.listening = false;
        self.call_and_forget(None, "Target.setAutoAttach", auto_attach_params(false));
        self.call_and_forget(
            None,
            "Target.setDiscoverTargets",
            object! {"discover": false},
        );
    }

    pub(crate) fn start(&mut self, holdings: Vec<Holding>) {
        // Chrome reports existing targets only when discovery and auto-attach go from off to on.
        self.stop_listening();
        // If Chrome fails any of these first calls it is gone, and the host learns that from the pipe.
        self.call(None, "Browser.getVersion", object! {}, |mux, version| {
            mux.root.version = version.unwrap_or_default();
        });
        self.call(
            None,
            "Target.getBrowserContexts",
            object! {},
            |mux, outcome| {
                let result = outcome.unwrap_or_default();
                mux.root.default_context = result.get("defaultBrowserContextId");
                mux.restore(
                    holdings,
                    result.get("browserContextIds").unwrap_or_default(),
                );
                mux.reset_all_permissions();
                mux.root.listening = true;
                // Tabs are linked through the hub as they are discovered, so it comes first.
                mux.call(
                    None,
                    "Target.attachToBrowserTarget",
                    object! {},
                    Mux::start_discovery,
                );
            },
        );
    }

    /// Takes over what an earlier run has stored. `contexts` are those that Chrome still has.
    fn restore(&mut self, holdings: Vec<Holding>, mut contexts: BTreeSet<ContextId>) {
        for holding in holdings {
            let is_page = matches!(holding.kind, HoldingKind::Page | HoldingKind::Lent);
            if is_page && !self.capabilities.assigns_tabs {
                self.ownership.remember(holding);
            } else if self.leases.contains(holding.lease) && contexts.remove(holding.id.as_str()) {
                self.restore_context(&holding);
            } else {
                self.actions.push_back(Action::Forget(holding.id));
            }
        }
        if self.capabilities.may_remove_leftovers {
            // No client is connected yet, so there is nobody to pace this for.
            for context in contexts {
                self.call_and_forget(
                    None,
                    "Target.disposeBrowserContext",
                    object! {"browserContextId": context},
                );
            }
        }
    }

    fn start_discovery(&mut self, hub: Outcome) {
        self.root.hub = hub.unwrap_or_default().get("sessionId");
        // The attach event just before this reply named the hub's own target.
        let hub_target = self.root.browser_targets.pop();
        let discover = object! {"discover": true, "filter": [object! {}]};
        let mut jobs = vec![self.call_and_forget(None, "Target.setDiscoverTargets", discover)];
        if self.capabilities.auto_attaches_root {
            jobs.push(self.call_and_forget(None, "Target.setAutoAttach", auto_attach_params(true)));
        }
        self.after(jobs, move |mux| mux.finish_start(hub_target));
    }

    /// Chrome has reported every target.
    fn finish_start(&mut self, hub_target: Option<TargetId>) {
        let mut old_hubs = std::mem::take(&mut self.root.browser_targets);
        old_hubs.retain(|target| Some(target) != hub_target.as_ref());
        // One of those is the root's own. A run that ends in order detaches its hub.
        let follows_a_crash = old_hubs.len() > 1;
        let mut jobs = Vec::new();
        if self.capabilities.may_remove_leftovers {
            // Chrome ends all of a hub's sessions in one step, which cannot be paced. So no client is let in until it has.
            for target in old_hubs {
                jobs.push(self.call_and_forget(
                    None,
                    "Target.detachFromTarget",
                    object! {"targetId": target},
                ));
            }
            self.close_stray_pages(follows_a_crash);
        }
        // A page may have been reported before its tab.
        for page in self.targets.select(|target| target.owner().is_some()) {
            self.link_given_page(&page);
        }
        self.close_pages_of_ended_leases();
        jobs.extend(self.tab_links.lookups());
        self.after(jobs, |mux| {
            mux.add_lease(SPARES, LeaseTerms::new(Jar::Private));
            mux.root.started = true;
            for page in mux.targets.select(Target::is_page) {
                mux.end_watch_if_unowned(&page);
            }
            mux.find_owners_of_shared_workers();
            mux.set_shared_staging(mux.wants_shared_staging());
            mux.actions.push_back(Action::Started);
        });
    }

    /// The last daemon may have died between making a tab and storing whose it is.
    fn close_stray_pages(&mut self, follows_a_crash: bool) {
        // In a headed browser, such a tab cannot be told from one of the person's.
        if self.settings.headed {
            return;
        }
        // Without a crash, a page with an address is one that Chrome was started with or has restored.
        let is_stray = |page: &Target| {
            let is_chromes = page.url().starts_with("chrome");
            page.is_unowned_page()
                && (address::is_blank(page.url()) || (follows_a_crash && !is_chromes))
        };
        for page in self.targets.select(is_stray) {
            self.close_page(&page);
        }
    }
}

fn auto_attach_params(on: bool) -> Object {
    object! {"autoAttach": on, "waitForDebuggerOnStart": on, "flatten": true}
}
