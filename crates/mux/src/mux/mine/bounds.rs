//! Where a confined lease's tabs may be. A link, a script or the person can take a document anywhere, which we learn
//! only afterwards.

use std::collections::BTreeMap;

use url::Url;

use crate::{
    action::Action,
    address::{self, BLANK},
    ids::{LeaseId, TargetId},
    mux::Mux,
    wire::{CdpError, object::object},
};

/// A document at one of these shows nothing of the person's.
const HARMLESS_SCHEMES: [&str; 4] = ["about:", "blob:", "data:", "chrome-error:"];

/// The documents that are where their lease may not be, each with the reason.
#[derive(Default)]
pub(crate) struct Bounds(BTreeMap<TargetId, String>);

impl Bounds {
    pub(crate) fn is_outside(&self, id: &TargetId) -> bool {
        self.0.contains_key(id)
    }

    pub(crate) fn forget(&mut self, id: &TargetId) {
        self.0.remove(id);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl Mux {
    /// Why a lease's tab may not be sent to an address or handed over there, if so.
    pub(crate) fn objection_of_bounds(&self, lease: LeaseId, address: &str) -> Option<String> {
        let Some(host) = address::web_host(address) else {
            if Url::parse(address).is_ok_and(|url| url.scheme() == "about" && url.path() == "blank")
            {
                return None;
            }
            return Some(
                "in `mine` a tab may go only to http(s) addresses and about:blank".to_owned(),
            );
        };
        if let Err(error) = address::check(address, false, &self.settings) {
            return Some(error.message.replace("tabmux: ", ""));
        }
        let objection = self.leases.terms(lease)?.bounds.as_ref()?;
        objection(&host)
    }

    /// Checks the target at the address that the table has for it.
    pub(crate) fn check_bounds(&mut self, id: &TargetId) {
        if self.capabilities.confines_leases
            && let Some(target) = self.targets.get(id)
        {
            let address = target.url().to_owned();
            self.check_bounds_at(id, &address);
        }
    }

    /// Shuts a lease out of a document that is out of bounds. A page is also blanked or taken back.
    pub(crate) fn check_bounds_at(&mut self, id: &TargetId, address: &str) {
        let Some(target) = self.targets.get(id) else {
            return;
        };
        let Some(lease) = target.owner() else { return };
        if !self.capabilities.confines_leases || !target.shows_document() {
            return;
        }
        let address = match address.strip_prefix("blob:") {
            Some(inner) if inner.starts_with("http") => inner,
            _ => address,
        };
        let is_harmless = address.is_empty()
            || HARMLESS_SCHEMES
                .iter()
                .any(|scheme| address.starts_with(scheme));
        let objection = if is_harmless {
            None
        } else {
            self.objection_of_bounds(lease, address)
        };
        let Some(why) = objection else {
            self.bounds.forget(id);
            return;
        };
        let was_outside = self.bounds.0.insert(id.clone(), why).is_some();
        if !target.is_page() {
            return;
        }
        let host = address::web_host(address);
        let is_lent = target.lent;
        if is_lent || host.is_none() {
            self.take_back(id);
        } else {
            self.call_on_watch(id, "Page.navigate", object! {"url": BLANK});
        }
        if !was_outside && let Some(host) = host {
            self.actions.push_back(Action::Blocked(lease, host));
            if !is_lent {
                self.note_out_of_bounds(lease, address);
            }
        }
    }

    pub(crate) fn note_out_of_bounds(&mut self, lease: LeaseId, address: &str) {
        if let Some((host, port)) = address::web_host_and_port(address) {
            self.notify(crate::Notice::Blocked { lease, host, port });
        }
    }

    /// Fails if the document, or any around it, is where its lease may not be.
    pub(crate) fn require_in_bounds(&self, id: &TargetId, method: &str) -> Result<(), CdpError> {
        if self.bounds.0.is_empty() {
            return Ok(());
        }
        let shows_nothing = matches!(
            method,
            "Page.navigate" | "Page.close" | "Runtime.runIfWaitingForDebugger"
        );
        if shows_nothing || method.starts_with("Target.") {
            return Ok(());
        }
        for target in self.targets.upwards(id) {
            if let Some(why) = self.bounds.0.get(target.info.id()) {
                return Err(CdpError::refused(why));
            }
        }
        Ok(())
    }
}
