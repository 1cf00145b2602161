//! The person's everyday Chrome. Nothing in it is touched but the leases' own tabs and those that are lent to them.

pub(crate) mod commands;
mod lending;
pub(crate) mod scrub;

use std::time::Duration;

use url::Url;

use crate::{
    Action, ExtensionMethod, LeaseId, Mux, address,
    ids::{CdpSessionId, TargetId},
    mux::tabs::BLANK,
    mux::targets::Kind,
    wire::{
        CdpError,
        object::{Object, object},
    },
};

const REATTACH_AFTER: Duration = Duration::from_secs(1);

impl Mux {
    /// The extension has gone, perhaps for a moment. Calls made from now on wait for [`Self::handle_plugged`].
    pub fn handle_unplugged(&mut self) {
        self.bridge.iter_mut().for_each(|bridge| bridge.unplug());
        self.fail_calls(
            |_| true,
            &CdpError::refused(
                "the extension was stopped or reloaded, or Chrome has quit; try again",
            ),
        );
    }

    pub fn handle_plugged(&mut self) {
        self.call_and_forget(
            None,
            "Target.setDiscoverTargets",
            object! {"discover": true},
        );
    }

    pub(crate) fn on_extension_event(&mut self, method: &str, params: &Object) {
        match (
            ExtensionMethod::parse(method),
            params.get::<CdpSessionId>("targetId"),
        ) {
            (Some(ExtensionMethod::Granted), _) => self.on_granted(params),
            (Some(ExtensionMethod::Dismissed), _) => self.actions.push_back(Action::Dismissed),
            (Some(ExtensionMethod::Detached), Some(tab)) if params.get("retry") == Some(true) => {
                self.later(REATTACH_AFTER, move |mux| {
                    mux.bridge
                        .iter_mut()
                        .for_each(|bridge| bridge.reattach_if_lost(&tab))
                });
            }
            _ => {}
        }
    }

    /// Why a lease's tab may not be sent to an address or handed over there, if so.
    pub(crate) fn objection_in_mine(&self, lease: LeaseId, address: &str) -> Option<String> {
        let url = Url::parse(address).ok();
        let Some(host) = url
            .as_ref()
            .filter(|url| ["http", "https"].contains(&url.scheme()))
            .and_then(Url::host_str)
        else {
            let blank = url.is_some_and(|url| url.scheme() == "about" && url.path() == "blank");
            return (!blank).then(|| {
                "in `mine` a tab may go only to http(s) addresses and about:blank".to_owned()
            });
        };
        let ours = address::check(address, false, &self.settings)
            .err()
            .map(|error| error.message.replace("tabmux: ", ""));
        ours.or_else(|| self.leases.get(&lease)?.terms.bounds.as_ref()?(host))
    }

    /// A link, a script or the person can take a document anywhere, which we learn only afterwards.
    pub(crate) fn check_bounds(&mut self, id: &TargetId, address: &str) {
        let Some(lease) = self
            .targets
            .get(id)
            .filter(|target| self.capabilities.confines_leases && target.shows_document())
            .and_then(|it| it.owner())
        else {
            return;
        };
        let address = address
            .strip_prefix("blob:")
            .filter(|inner| inner.starts_with("http"))
            .unwrap_or(address);
        let harmless = address.is_empty()
            || ["about:", "blob:", "data:", "chrome-error:"]
                .iter()
                .any(|it| address.starts_with(it));
        let objection = self.objection_in_mine(lease, address).filter(|_| !harmless);
        let Some(target) = self.targets.get_mut(id) else {
            return;
        };
        let was_out = std::mem::replace(&mut target.out_of_bounds, objection.clone()).is_some();
        if objection.is_none() || target.kind != Kind::Page {
            return;
        }
        let host = Url::parse(address)
            .ok()
            .filter(|url| url.scheme().starts_with("http"))
            .and_then(|url| Some(url.host_str()?.to_owned()));
        match (target.lent || host.is_none(), target.watch.clone()) {
            (true, _) => self.take_back(id),
            (false, Some(watch)) => {
                _ = self.call_and_forget(Some(&watch), "Page.navigate", object! {"url": BLANK})
            }
            (false, None) => {}
        }
        self.actions.extend(
            host.filter(|_| !was_out)
                .map(|host| Action::Blocked(lease, host)),
        );
    }

    /// Fails if the session's document, or the page around it, is where its lease may not be.
    pub(crate) fn require_in_bounds(
        &self,
        session: &CdpSessionId,
        method: &str,
    ) -> Result<(), CdpError> {
        if !self.capabilities.confines_leases {
            return Ok(());
        }
        let own = self.sessions[session]
            .target
            .as_ref()
            .and_then(|id| self.targets.get(id));
        let mut upwards =
            std::iter::successors(own, |target| self.targets.get(target.parent.as_ref()?));
        let harmless = [
            "Page.navigate",
            "Page.close",
            "Runtime.runIfWaitingForDebugger",
        ]
        .contains(&method)
            || method.starts_with("Target.");
        match upwards.find_map(|target| target.out_of_bounds.as_ref()) {
            Some(why) if !harmless => Err(CdpError::refused(why)),
            _ => Ok(()),
        }
    }

    /// Finds a lease's page's tab without attaching to the person's.
    pub(crate) fn link_own_tab(&mut self, page: &TargetId) {
        let Some(page) = self.targets.get(page).filter(|page| page.twin.is_none()) else {
            return;
        };
        let alike = || {
            self.targets_where(|tab| {
                tab.kind == Kind::Tab && tab.twin.is_none() && tab.url() == page.url()
            })
        };
        for tab in page.likely_tab.clone().map_or_else(alike, |tab| vec![tab]) {
            self.link_tab(&tab);
        }
    }
}
