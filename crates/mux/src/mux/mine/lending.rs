//! The person's tabs that a lease gets to use: claimed, or dragged into its group. They are given back, never closed.

use crate::{
    action::Action,
    extension::ExtensionMethod,
    ids::{LeaseId, TargetId, Ticket},
    mux::Mux,
    tables::targets::Target,
    wire::{
        CdpError, Outcome,
        object::{Object, object},
        target_info::TargetInfo,
    },
};

impl Mux {
    /// Lends the lease the first of the person's tabs whose address holds `part`, unless it has such a one.
    pub fn claim(&mut self, lease: LeaseId, part: &str) -> Ticket {
        let ticket = self.new_ticket();
        let part = part.to_lowercase();
        if self
            .targets
            .of(lease)
            .any(|page| page.lent && has_in_address(page, &part))
        {
            self.finish_claim(ticket, Ok(object! {}));
        } else if self.capabilities.assigns_tabs {
            self.claim_through_extension(ticket, lease, part);
        } else {
            // The addresses in the table may be stale.
            self.call(
                None,
                "Target.getTargets",
                object! {"filter": [object! {}]},
                move |mux, listed| {
                    let outcome = listed.and_then(|listed| mux.claim_among(&listed, lease, &part));
                    mux.finish_claim(ticket, outcome);
                },
            );
        }
        ticket
    }

    fn claim_through_extension(&mut self, ticket: Ticket, lease: LeaseId, part: String) {
        self.call(
            None,
            ExtensionMethod::Find.name(),
            object! {"part": part},
            move |mux, found| {
                let url =
                    found.and_then(|found| found.get::<String>("url").ok_or_else(no_free_tab));
                match url.and_then(|url| mux.check_claim(lease, url)) {
                    Ok(url) => {
                        let params =
                            mux.with_lease_named(lease, object! {"part": part, "url": url});
                        mux.call(
                            None,
                            ExtensionMethod::Claim.name(),
                            params,
                            move |mux, outcome| mux.finish_claim(ticket, outcome),
                        );
                    }
                    Err(error) => mux.finish_claim(ticket, Err(error)),
                }
            },
        );
    }

    fn claim_among(&mut self, listed: &Object, lease: LeaseId, part: &str) -> Outcome {
        for info in listed.get::<Vec<Object>>("targetInfos").unwrap_or_default() {
            if let Some(info) = TargetInfo::of(&object! {"targetInfo": info}) {
                self.update_target(info);
            }
        }
        let free = self.targets.select(|page| {
            page.is_unowned_page() && self.is_shared(page) && has_in_address(page, part)
        });
        let id = free.first().ok_or_else(no_free_tab)?;
        let page = self.targets.get(id).ok_or_else(no_free_tab)?;
        self.check_claim(lease, page.url().to_owned())?;
        self.targets.mark_lent(id, true);
        self.give_target(id, lease);
        Ok(object! {})
    }

    /// Gives the address back if the lease may have a tab there.
    fn check_claim(&self, lease: LeaseId, url: String) -> Result<String, CdpError> {
        if !self.leases.is_live(lease) {
            return Err(CdpError::new(-32000, "the lease has ended"));
        }
        self.require_room_for_tab(lease)?;
        match self.objection_of_bounds(lease, &url) {
            Some(why) => Err(CdpError::new(-32000, why)),
            None => Ok(url),
        }
    }

    /// The host hears of it only once the page's tab is known, so that a client finds both.
    fn finish_claim(&mut self, ticket: Ticket, outcome: Outcome) {
        self.after(self.tab_links.lookups(), move |mux| {
            mux.answer_host(ticket, outcome)
        });
    }

    /// Adds what an upstream that assigns tabs must know of the lease that a tab is for.
    pub(crate) fn with_lease_named(&self, lease: LeaseId, mut params: Object) -> Object {
        if self.capabilities.assigns_tabs
            && let Some(terms) = self.leases.terms(lease)
        {
            params.set("lease", &lease.0);
            params.set("title", &terms.title);
        }
        params
    }

    /// The extension says whose a page is.
    pub(super) fn on_page_assigned(&mut self, params: &Object) {
        let Some(id) = self.learn_target_in(params) else {
            return;
        };
        let Some(lease) = params.get("lease").map(LeaseId) else {
            return;
        };
        self.targets
            .mark_lent(&id, params.get("lent") == Some(true));
        let Some(page) = self.targets.get(&id) else {
            return;
        };
        if !self.leases.contains(lease) {
            self.close_page(&id);
        } else if page.lent && self.objection_of_bounds(lease, page.url()).is_some() {
            self.take_back(&id);
        } else {
            self.give_target(&id, lease);
        }
    }

    /// Makes a page the person's. To its lease it looks closed.
    pub(crate) fn take_back(&mut self, page: &TargetId) {
        if self.capabilities.assigns_tabs {
            self.call_and_forget(
                None,
                ExtensionMethod::Release.name(),
                object! {"targetId": page},
            );
            return;
        }
        let lease = self.targets.owner(page);
        let parts = self.targets.parts_of(page);
        for id in &parts {
            for session in self.sessions.on_target(id) {
                self.end_session_on_lost_target(&session);
            }
        }
        for id in &parts {
            if let Some(watch) = self.helpers.watch_of(id) {
                self.end_helper(&watch);
            }
            self.on_target_leaving_leases(id);
            self.targets.disown(id);
        }
        self.actions.push_back(Action::Forget(page.to_string()));
        if let Some(lease) = lease {
            self.forget_lease_if_cleared(lease);
        }
    }
}

/// `part` is in lower case.
fn has_in_address(page: &Target, part: &str) -> bool {
    page.is_page() && page.url().starts_with("http") && page.url().to_lowercase().contains(part)
}

fn no_free_tab() -> CdpError {
    CdpError::new(-32000, "no free tab has that in its address")
}
