//! Opening and closing tabs, and the page calls that carry an address or a path.

use crate::{
    address::{self, BLANK},
    ids::{LeaseId, TargetId},
    mux::{Mux, call::Call, tabs::NewTab},
    wire::{
        CdpError,
        object::{Object, object},
    },
};

impl Mux {
    /// Whatever the client says of windows and focus, the tab opens in the background of its context's window.
    pub(crate) fn create_target(&mut self, call: Call) -> Result<(), CdpError> {
        let Call { caller, params } = call;
        let mut url: String = params.required("url")?;
        if url.is_empty() {
            url = BLANK.to_owned();
        }
        self.check_address(caller.lease, &url)?;
        self.require_room_for_tab(caller.lease)?;
        self.require_room_for_any_session(caller.lease)?;
        let for_tab = params.flag("forTab")?;
        let width = params.optional("width")?;
        let height = params.optional("height")?;
        let mut options = Object::default();
        for key in ["hidden", "enableBeginFrameControl"] {
            if params.flag(key)? {
                options.set(key, &true);
            }
        }
        let context = self.own_context(caller.lease, params.optional("browserContextId")?)?;
        if context.is_none() {
            self.extend_permissions_to(caller.lease, &url);
        }
        self.open_tab(
            caller.lease,
            NewTab {
                url,
                context,
                options,
            },
            move |mux, page| {
                let outcome = page.map(|page| {
                    mux.resize(&page, width, height);
                    match mux.targets.twin(&page) {
                        Some(tab) if for_tab => object! {"targetId": tab},
                        _ => object! {"targetId": page},
                    }
                });
                mux.reply(&caller, outcome);
            },
        );
        Ok(())
    }

    pub(crate) fn require_room_for_tab(&self, lease: LeaseId) -> Result<(), CdpError> {
        let max_tabs = self.leases.terms(lease).map_or(0, |terms| terms.max_tabs);
        if self.tab_count(lease) + self.leases.creations(lease) < max_tabs {
            return Ok(());
        }
        Err(CdpError::refused(format!(
            "this lease has its {max_tabs} tabs (max_tabs_per_lease); close one first"
        )))
    }

    pub(crate) fn close_target(&mut self, mut call: Call) -> Result<(), CdpError> {
        let target: TargetId = call.params.required("targetId")?;
        self.targets.owned(call.caller.lease, &target)?;
        if self.capabilities.confines_leases
            && let Some(page) = self.targets.page_of(&target).cloned()
            && self.targets.is_lent(&page)
        {
            self.take_back(&page);
            return self.answer(&call, object! {"success": true});
        }
        call.params = object! {"targetId": target};
        self.forward_to(None, call)
    }

    /// Answers with an empty success, provided that the target is the caller's.
    pub(crate) fn accept_for_own_target(&mut self, call: Call) -> Result<(), CdpError> {
        let target = call.params.required("targetId")?;
        self.targets.owned(call.caller.lease, &target)?;
        self.answer(&call, object! {})
    }

    pub(crate) fn forward_address(&mut self, call: Call) -> Result<(), CdpError> {
        if let Some(url) = call.params.optional::<String>("url")? {
            self.check_address(call.caller.lease, &url)?;
            let in_shared_jar = self.context_of_session(&call.caller.session).is_none();
            if call.method() == "Page.navigate" && in_shared_jar {
                self.extend_permissions_to(call.caller.lease, &url);
            }
        }
        self.forward(call)
    }

    pub(crate) fn forward_if_local(&mut self, call: Call) -> Result<(), CdpError> {
        self.require_local(call.caller.lease, call.method())?;
        self.forward(call)
    }

    pub(super) fn check_address(&mut self, lease: LeaseId, url: &str) -> Result<(), CdpError> {
        if self.capabilities.confines_leases {
            return match self.objection_of_bounds(lease, url) {
                Some(why) => Err(CdpError::refused(why)),
                None => Ok(()),
            };
        }
        let may_show_files = self.leases.is_local(lease) && self.fence_of(lease).is_none();
        address::check(url, may_show_files, &self.settings)?;
        self.check_fence(lease, url)
    }

    pub(super) fn require_local(&self, lease: LeaseId, what: &str) -> Result<(), CdpError> {
        if self.leases.is_local(lease) {
            return Ok(());
        }
        Err(CdpError::refused(format!(
            "{what} reaches the files of the browser's machine, and this lease is remote"
        )))
    }
}
