//! Taking charge of a browser, and letting go of it. A new Chrome and an adopted one take the same steps.

use std::collections::BTreeSet;

use crate::{
    Action, Holding, HoldingKind, Jar, LeaseTerms, Mux,
    ids::{CdpSessionId, ContextId, TargetId},
    mux::commands::contexts::Context,
    mux::spares::SPARES,
    mux::tabs::BLANK,
    mux::targets::{Kind, Target},
    wire::object::{Object, object},
};

/// What we know of the connection to Chrome itself.
#[derive(Default)]
pub(crate) struct Root {
    /// Events before this is set were meant for an earlier run.
    pub listening: bool,
    pub started: bool,
    /// The reply to `Browser.getVersion`.
    pub version: Object,
    /// The shared jar's context. Older Chromes do not tell.
    pub default_context: Option<ContextId>,
    /// The browser session below which we open every session on a target. Sessions opened on the root itself would
    /// outlive a crash of ours with no way to find them; the next run detaches the hub, and they all go with it.
    pub hub: Option<CdpSessionId>,
    /// The browser targets that discovery reported at the start: earlier runs' hubs, and the root's own.
    pub stale_hubs: Vec<TargetId>,
    /// The tab that was announced last, if nothing has been since. Its page comes next.
    pub newest_tab: Option<TargetId>,
    /// Whether downloads in the shared jar go to the staging folder.
    pub stages_downloads: bool,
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
        self.stop_watching();
        self.set_shared_staging(false);
        if let Some(hub) = self.root.hub.take() {
            self.call_and_forget(None, "Target.detachFromTarget", object! {"sessionId": hub});
        }
    }

    fn stop_watching(&mut self) {
        self.root.listening = false;
        self.call_and_forget(None, "Target.setAutoAttach", auto_attach(false));
        self.call_and_forget(
            None,
            "Target.setDiscoverTargets",
            object! {"discover": false},
        );
    }

    pub(crate) fn start(&mut self, holdings: Vec<Holding>) {
        // Chrome reports existing targets only when discovery and auto-attach go from off to on.
        self.stop_watching();
        self.call(None, "Browser.getVersion", object! {}, |mux, version| {
            mux.root.version = version.unwrap_or_default();
        });
        self.call(
            None,
            "Target.getBrowserContexts",
            object! {},
            |mux, contexts| {
                let contexts = contexts.unwrap_or_default();
                mux.root.default_context = contexts.get("defaultBrowserContextId");
                mux.restore(
                    holdings,
                    contexts.get("browserContextIds").unwrap_or_default(),
                );
                mux.root.listening = true;
                let discover = object! {"discover": true, "filter": [object! {}]};
                // Tabs are linked through the hub as they are discovered, so it comes first.
                mux.call(
                    None,
                    "Target.attachToBrowserTarget",
                    object! {},
                    |mux, hub| {
                        mux.root.hub = hub.ok().and_then(|hub| hub.get("sessionId"));
                        // The attach event just before this reply named the hub's own target.
                        let hub_target = mux.root.stale_hubs.pop();
                        let discovering =
                            mux.call_and_forget(None, "Target.setDiscoverTargets", discover);
                        let attaching = (mux.capabilities.auto_attaches_root).then(|| {
                            mux.call_and_forget(None, "Target.setAutoAttach", auto_attach(true))
                        });
                        mux.after(attaching.into_iter().chain([discovering]), move |mux| {
                            mux.finish_start(hub_target)
                        });
                    },
                );
            },
        );
    }

    fn restore(&mut self, holdings: Vec<Holding>, mut contexts: BTreeSet<ContextId>) {
        for Holding {
            id,
            kind,
            lease: owner,
        } in holdings
        {
            if !self.capabilities.assigns_tabs
                && [HoldingKind::Page, HoldingKind::Lent].contains(&kind)
            {
                self.ownership
                    .remembered
                    .insert(id.as_str().into(), (owner, kind == HoldingKind::Lent));
            } else if let Some(lease) = self.leases.get_mut(&owner)
                && let Some(context) = contexts.take(id.as_str())
            {
                if kind == HoldingKind::Jar {
                    lease.private_jar = Some(context.clone());
                }
                self.contexts.insert(
                    context,
                    Context {
                        lease: owner,
                        dies_with: None,
                    },
                );
            } else {
                self.actions.push_back(Action::Forget(id));
            }
        }
        // In the everyday Chrome, they are another program's.
        contexts.retain(|_| self.capabilities.may_remove_leftovers);
        for context in contexts {
            self.call_and_forget(
                None,
                "Target.disposeBrowserContext",
                object! {"browserContextId": context},
            );
        }
    }

    fn finish_start(&mut self, hub_target: Option<TargetId>) {
        for target in std::mem::take(&mut self.root.stale_hubs) {
            if Some(&target) != hub_target.as_ref() && self.capabilities.may_remove_leftovers {
                self.call_and_forget(
                    None,
                    "Target.detachFromTarget",
                    object! {"targetId": target},
                );
            }
        }
        for page in self.targets_where(|page| {
            !self.capabilities.auto_attaches_root
                && page.kind == Kind::Page
                && page.owner().is_some()
        }) {
            self.link_own_tab(&page);
        }
        // The last daemon may have died between making a tab and storing whose it is. No person opens one here.
        let is_stray = |page: &Target| {
            page.kind == Kind::Page
                && page.leases.is_empty()
                && ["", BLANK].contains(&page.url().as_str())
        };
        for page in self.targets_where(|page| !self.settings.headed && is_stray(page)) {
            self.close_page(&page);
        }
        for page in std::mem::take(&mut self.ownership.remembered).into_keys() {
            self.actions.push_back(Action::Forget(page.to_string()));
        }
        self.after(self.ownership.linking.clone(), |mux| {
            mux.add_lease(SPARES, LeaseTerms::new(Jar::Private));
            mux.root.started = true;
            mux.set_shared_staging(mux.shared_jar_in_use() && mux.capabilities.stages_downloads);
            mux.actions.push_back(Action::Started);
        });
    }
}

fn auto_attach(on: bool) -> Object {
    object! {"autoAttach": on, "waitForDebuggerOnStart": on, "flatten": true}
}
