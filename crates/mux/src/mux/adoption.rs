//! In a named browser, the web pages that the person opens join the lease that stands for the browser as a whole.

use std::time::Duration;

use url::Url;

use super::Mux;
use crate::{
    address::{self, BLANK},
    ids::TargetId,
    tables::{targets::Target, timers::TargetTimer},
    wire::object::object,
};

/// Time for any lease that did open the page to be found.
const ADOPT_AFTER: Duration = Duration::from_millis(300);

/// A lent tab stays with its lease only while its address has one of these.
const LENDABLE_SCHEMES: [&str; 6] = ["http", "https", "about", "data", "blob", "chrome-error"];

impl Mux {
    pub(crate) fn offer_all_for_adoption(&mut self) {
        for page in self.targets.select(Target::is_unowned_page) {
            self.offer_for_adoption(&page);
        }
    }

    /// Call when a page has appeared or moved.
    pub(crate) fn offer_for_adoption(&mut self, id: &TargetId) {
        if self.capabilities.adopts_tabs
            && self.targets.get(id).is_some_and(Target::is_unowned_page)
        {
            self.set_target_timer(id, TargetTimer::Adopt, ADOPT_AFTER);
        }
    }

    pub(crate) fn adopt_unless_claimed(&mut self, id: TargetId) {
        self.after(self.ownership.creations(), move |mux| mux.adopt(&id));
    }

    fn adopt(&mut self, id: &TargetId) {
        let Some(&lease) = self.leases.select_live(|terms| terms.adopts).first() else {
            return;
        };
        // On a busy machine this may come before the page's turn to be matched with a ctrl-click.
        if self.match_click(id) {
            self.watch_if_unwatched(id);
            return;
        }
        let Some(page) = self.targets.get(id) else {
            return;
        };
        if page.is_unowned_page() && self.is_shared(page) && self.is_web_page(page.url()) {
            self.targets.mark_lent(id, true);
            self.give_target(id, lease);
            self.watch_if_unwatched(id);
        }
    }

    fn is_web_page(&self, address: &str) -> bool {
        let Ok(url) = Url::parse(address) else {
            return false;
        };
        url.scheme().starts_with("http") && !address::is_own_page(&url, &self.settings)
    }

    /// No lease keeps a tab that the person has taken to Chrome's settings, their files, or the dashboard. Gives
    /// whether the tab was such a one. Where leases are confined, their bounds do this instead.
    pub(crate) fn withdraw_if_private(&mut self, id: &TargetId, address: &str) -> bool {
        let Some(page) = self.targets.get(id) else {
            return false;
        };
        if self.capabilities.confines_leases || !page.is_page() || page.owner().is_none() {
            return false;
        }
        let Ok(url) = Url::parse(address) else {
            return false;
        };
        let is_own_page = address::is_own_page(&url, &self.settings);
        if page.lent && (is_own_page || !LENDABLE_SCHEMES.contains(&url.scheme())) {
            self.take_back(id);
            return true;
        }
        if is_own_page {
            self.call_on_watch(id, "Page.navigate", object! {"url": BLANK});
        }
        is_own_page
    }
}
