//! In a named browser, the web pages that the person opens join the lease that stands for the browser as a whole.

use std::time::Duration;

use url::Url;

use crate::{
    Mux, address, ids::TargetId, mux::tabs::BLANK, mux::targets::Kind, wire::object::object,
};

/// Time for any lease that did open the page to be found.
const SETTLING: Duration = Duration::from_millis(300);

impl Mux {
    /// Call when a page has appeared or moved.
    pub(crate) fn offer_for_adoption(&mut self, id: TargetId) {
        if self
            .targets
            .get(&id)
            .is_some_and(|page| page.kind == Kind::Page && page.leases.is_empty())
            && self.capabilities.adopts_tabs
        {
            self.later(SETTLING, |mux| {
                mux.after(mux.ownership.creating.clone(), move |mux| mux.adopt(&id))
            });
        }
    }

    fn adopt(&mut self, id: &TargetId) {
        let host = self
            .leases
            .iter()
            .find(|(_, lease)| lease.terms.adopts && !lease.ending)
            .map(|(id, _)| *id);
        let free = self.targets.get(id).filter(|page| {
            page.leases.is_empty() && self.is_shared(page) && self.is_web(&page.url())
        });
        if let (Some(lease), Some(_)) = (host, free) {
            self.targets
                .entry(id.clone())
                .and_modify(|page| page.lent = true);
            self.give_target(id, lease);
            self.watch(id);
        }
    }

    fn is_web(&self, address: &str) -> bool {
        Url::parse(address).is_ok_and(|url| {
            url.scheme().starts_with("http") && !address::is_own_page(&url, &self.settings)
        })
    }

    /// In a browser of ours: no lease keeps a tab that the person has taken to Chrome's settings, their files, or the
    /// dashboard. Gives whether the tab was such a one.
    pub(crate) fn withdraw_if_private(&mut self, id: &TargetId, address: &str) -> bool {
        let page = self.targets.get(id).filter(|page| {
            page.kind == Kind::Page && page.owner().is_some() && !self.capabilities.confines_leases
        });
        let (Some(page), Ok(url)) = (page, Url::parse(address)) else {
            return false;
        };
        let is_own = address::is_own_page(&url, &self.settings);
        if page.lent
            && (is_own
                || !["http", "https", "about", "data", "blob", "chrome-error"]
                    .contains(&url.scheme()))
        {
            self.take_back(id);
            return true;
        }
        if let Some(watch) = page.watch.clone().filter(|_| is_own) {
            self.call_and_forget(Some(&watch), "Page.navigate", object! {"url": BLANK});
        }
        is_own
    }
}
