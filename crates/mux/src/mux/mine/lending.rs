//! The person's tabs that a lease gets to use: claimed, or dragged into its group. They are given back, never closed.

use crate::{
    Action, CloseReason, ExtensionMethod, LeaseId, Mux, Ticket,
    ids::TargetId,
    mux::targets::{Kind, Target},
    mux::upstream::Outcome,
    wire::{
        CdpError,
        object::{Object, object},
    },
};

fn matches(page: &Target, part: &str) -> bool {
    page.kind == Kind::Page
        && page.url().starts_with("http")
        && page.url().to_lowercase().contains(part)
}

impl Mux {
    /// Lends the lease the first of the person's tabs whose address holds `part`, unless it has such a one.
    pub fn claim(&mut self, lease: LeaseId, part: &str) -> Ticket {
        let (ticket, part) = (self.ticket(), part.to_lowercase());
        let finish = move |mux: &mut Mux, outcome: Outcome| {
            mux.after(mux.ownership.linking.clone(), move |mux| {
                mux.answer_host(ticket, outcome)
            });
        };
        if self
            .targets_of(lease)
            .any(|(_, page)| page.lent && matches(page, &part))
        {
            finish(self, Ok(object! {}));
        } else if self.capabilities.assigns_tabs {
            self.call(
                None,
                ExtensionMethod::Find.name(),
                object! {"part": part},
                move |mux, found| match found
                    .and_then(|found| mux.check_claim(lease, found.get("url")))
                {
                    Ok(url) => {
                        _ = mux.call(
                            None,
                            ExtensionMethod::Claim.name(),
                            mux.for_lease(lease, object! {"part": part, "url": url}),
                            finish,
                        )
                    }
                    Err(error) => finish(mux, Err(error)),
                },
            );
        } else {
            self.call(
                None,
                "Target.getTargets",
                object! {"filter": [object! {}]},
                move |mux, all| {
                    for info in all
                        .unwrap_or_default()
                        .get::<Vec<Object>>("targetInfos")
                        .unwrap_or_default()
                    {
                        mux.update_target(&object! {"targetInfo": info});
                    }
                    let page = mux
                        .targets_where(|page| {
                            page.leases.is_empty() && mux.is_shared(page) && matches(page, &part)
                        })
                        .into_iter()
                        .next();
                    let checked =
                        mux.check_claim(lease, page.as_ref().map(|page| mux.targets[page].url()));
                    if let (Some(page), Ok(_)) = (&page, &checked) {
                        mux.targets
                            .entry(page.clone())
                            .and_modify(|page| page.lent = true);
                        mux.give_target(page, lease);
                    }
                    finish(mux, checked.map(|_| object! {}));
                },
            );
        }
        ticket
    }

    fn check_claim(&self, lease: LeaseId, url: Option<String>) -> Result<String, CdpError> {
        let url =
            url.ok_or_else(|| CdpError::new(-32000, "no free tab has that in its address"))?;
        self.objection_in_mine(lease, &url)
            .map_or(Ok(url), |why| Err(CdpError::new(-32000, why)))
    }

    /// Adds what the extension must know of the lease that a tab is for.
    pub(crate) fn for_lease(&self, id: LeaseId, params: Object) -> Object {
        match self
            .leases
            .get(&id)
            .filter(|_| self.capabilities.assigns_tabs)
        {
            Some(lease) => params
                .with("lease", &id.0)
                .with("title", &lease.terms.title),
            None => params,
        }
    }

    /// The extension says whose a tab is.
    pub(super) fn on_granted(&mut self, params: &Object) {
        let (Some(page), Some(lease)) =
            (self.learn_target(params), params.get("lease").map(LeaseId))
        else {
            return;
        };
        self.targets
            .entry(page.clone())
            .and_modify(|page| page.lent = params.get("lent") == Some(true));
        if !self.leases.contains_key(&lease) {
            self.close_page(&page);
        } else if self.targets[&page].lent
            && self
                .objection_in_mine(lease, &self.targets[&page].url())
                .is_some()
        {
            self.take_back(&page);
        } else {
            self.give_target(&page, lease);
        }
    }

    pub(crate) fn close_page(&mut self, page: &TargetId) {
        if self.targets.get(page).is_some_and(|page| page.lent) {
            self.take_back(page);
        } else {
            self.call_and_forget(None, "Target.closeTarget", object! {"targetId": page});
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
        let lease = self.targets.get(page).and_then(Target::owner);
        let parts: Vec<_> = self
            .targets
            .keys()
            .filter(|id| self.page_of(id).as_ref() == Some(page))
            .cloned()
            .collect();
        for id in self.sessions_where(|session| {
            session
                .target
                .as_ref()
                .is_some_and(|target| parts.contains(target))
        }) {
            let root_of = self
                .sessions
                .get(&id)
                .filter(|session| session.parent.is_none())
                .map(|session| session.connection);
            self.announce_detach(&id);
            self.end_session(&id);
            root_of
                .into_iter()
                .for_each(|connection| self.close(connection, CloseReason::PageGone));
        }
        for id in &parts {
            self.emit_to_discoverers(id, "Target.targetDestroyed", &object! {"targetId": id});
            self.sessions
                .values_mut()
                .for_each(|session| _ = session.auto_attached.remove(id));
            if let Some(watch) = self.targets.get(id).and_then(|target| target.watch.clone()) {
                self.forget_helper(&watch);
                self.detach(&watch);
            }
            if let Some(target) = self.targets.get_mut(id) {
                target.leases.clear();
                (
                    target.lent,
                    target.awake,
                    target.responsive,
                    target.out_of_bounds,
                ) = (false, None, false, None);
            }
        }
        self.actions.push_back(Action::Forget(page.to_string()));
        lease
            .into_iter()
            .for_each(|lease| self.forget_if_cleared(lease));
    }
}
