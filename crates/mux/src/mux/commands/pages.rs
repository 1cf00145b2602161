//! Opening and closing tabs, and the page calls that carry an address or a path.

use super::Call;
use crate::{
    LeaseId, Mux, address,
    ids::TargetId,
    mux::tabs::{BLANK, NewTab},
    wire::{CdpError, object::object},
};

impl Mux {
    /// Whatever the client says of windows and focus, the tab opens in the background of its context's window.
    pub(crate) fn create_target(&mut self, call: Call) -> Result<(), CdpError> {
        let params = &call.params;
        let url = Some(params.required::<String>("url")?)
            .filter(|url| !url.is_empty())
            .unwrap_or(BLANK.to_owned());
        self.check_address(call.caller.lease, &url)?;
        let lease = self.leases.get(&call.caller.lease);
        if let Some(lease) = lease.filter(|lease| {
            self.tab_count(call.caller.lease) + lease.creating >= lease.terms.max_tabs
        }) {
            return Err(CdpError::refused(format!(
                "this lease has its {} tabs (max_tabs_per_lease); close one first",
                lease.terms.max_tabs
            )));
        }
        let (for_tab, size) = (
            params.flag("forTab")?,
            (params.optional("width")?, params.optional("height")?),
        );
        let options = object! {
            "hidden": params.flag("hidden")?.then_some(true),
            "enableBeginFrameControl": params.flag("enableBeginFrameControl")?.then_some(true),
        };
        let context = self.own_context(call.caller.lease, params.optional("browserContextId")?)?;
        self.open_tab(
            call.caller.lease,
            NewTab {
                url,
                context,
                options,
            },
            move |mux, page| {
                let result = page.map(|page| {
                    mux.resize(&page, size.0, size.1);
                    let tab = mux
                        .targets
                        .get(&page)
                        .and_then(|page| page.twin.clone())
                        .filter(|_| for_tab);
                    object! {"targetId": tab.unwrap_or(page)}
                });
                mux.reply(&call.caller, result);
            },
        );
        Ok(())
    }

    pub(crate) fn close_target(&mut self, call: Call) -> Result<(), CdpError> {
        let target: TargetId = call.params.required("targetId")?;
        self.owned(call.caller.lease, &target)?;
        if let Some(page) = self.page_of(&target).filter(|page| {
            self.capabilities.confines_leases
                && self.targets.get(page).is_some_and(|page| page.lent)
        }) {
            self.take_back(&page);
            return self.answer(&call, object! {"success": true});
        }
        self.relay(
            call.caller,
            None,
            "Target.closeTarget",
            &object! {"targetId": target}.to_vec(),
        );
        Ok(())
    }

    /// Answers with an empty success, provided that the target is the caller's.
    pub(crate) fn accept_for_own_target(&mut self, call: Call) -> Result<(), CdpError> {
        self.owned(call.caller.lease, &call.params.required("targetId")?)?;
        self.answer(&call, object! {})
    }

    pub(crate) fn forward_address(&mut self, call: Call) -> Result<(), CdpError> {
        if let Some(url) = call.params.optional::<String>("url")? {
            self.check_address(call.caller.lease, &url)?;
        }
        self.forward(call)
    }

    pub(crate) fn forward_if_local(&mut self, call: Call) -> Result<(), CdpError> {
        self.require_local(call.caller.lease, &call.method)?;
        self.forward(call)
    }

    /// On a browser session Chrome would apply this to every tab. Here it reaches the lease's, present and future.
    pub(crate) fn ignore_certificate_errors(&mut self, call: Call) -> Result<(), CdpError> {
        let (lease, ignore) = (call.caller.lease, call.params.required("ignore")?);
        self.leases
            .entry(lease)
            .and_modify(|lease| lease.ignores_certificate_errors = ignore);
        for watch in self
            .targets_of(lease)
            .filter_map(|(_, target)| target.watch.clone())
            .collect::<Vec<_>>()
        {
            self.call_and_forget(Some(&watch), &call.method, object! {"ignore": ignore});
        }
        self.answer(&call, object! {})
    }

    pub(crate) fn check_address(&mut self, lease: LeaseId, url: &str) -> Result<(), CdpError> {
        if self.capabilities.confines_leases {
            return self
                .objection_in_mine(lease, url)
                .map_or(Ok(()), |why| Err(CdpError::refused(why)));
        }
        address::check(
            url,
            self.is_local(lease) && self.fence_of(lease).is_none(),
            &self.settings,
        )?;
        self.check_fence(lease, url)
    }

    pub(crate) fn require_local(&self, lease: LeaseId, what: &str) -> Result<(), CdpError> {
        if self.is_local(lease) {
            return Ok(());
        }
        Err(CdpError::refused(format!(
            "{what} reaches the files of the browser's machine, and this lease is remote"
        )))
    }

    pub(crate) fn is_linked(&self, lease: LeaseId) -> bool {
        self.leases
            .get(&lease)
            .is_some_and(|lease| lease.terms.linked)
    }

    pub(crate) fn is_local(&self, lease: LeaseId) -> bool {
        self.leases
            .get(&lease)
            .is_some_and(|lease| lease.terms.local)
    }
}
