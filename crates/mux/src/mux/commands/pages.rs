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

const BROWSER_WIDE: &str = "it could affect or show other leases of this shared browser. \
    For a Chrome of the lease's own, add --own to `tabmux run`, `up` or `mcp`, on the browser's machine";

const NO_FOCUS_FOR_WEBAUTHN: &str = "Chrome serves WebAuthn only to the tab in front, which here stays the \
    person's. Use a headless browser, or `tabmux run --own`";

impl Mux {
    /// Unless windows are real, the tab opens in its context's window, and a size is that of an imaginary one.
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
        let options = self.options_for_new_tab(&params)?;
        let mut width = None;
        let mut height = None;
        if !self.has_real_windows() {
            width = params.optional("width")?;
            height = params.optional("height")?;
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

    /// Those of the client's params that go to Chrome. What is at its default is left out, so that a spare can serve.
    fn options_for_new_tab(&self, params: &Object) -> Result<Object, CdpError> {
        let mut options = Object::default();
        let mut flags = vec!["hidden", "enableBeginFrameControl", "background"];
        if self.has_real_windows() {
            flags.push("newWindow");
            for key in ["left", "top", "width", "height", "windowState", "focus"] {
                options.set(key, &params.raw(key));
            }
        }
        for key in flags {
            if params.flag(key)? {
                options.set(key, &true);
            }
        }
        Ok(options)
    }

    /// `Target.activateTarget`. It succeeds without effect where the tab might cover somebody else's.
    pub(crate) fn activate_target(&mut self, mut call: Call) -> Result<(), CdpError> {
        let id = call.params.required("targetId")?;
        let context = self.context_of(self.targets.owned(call.caller.lease, &id)?);
        if !self.may_come_to_front(context.as_ref()) {
            return self.answer(&call, object! {});
        }
        call.params = object! {"targetId": id};
        self.forward_to(None, call)
    }

    /// `Page.bringToFront`, with the same rule.
    pub(crate) fn bring_to_front(&mut self, call: Call) -> Result<(), CdpError> {
        let context = self.context_of_session(&call.caller.session);
        if !self.may_come_to_front(context.as_ref()) {
            return self.answer(&call, object! {});
        }
        self.forward(call)
    }

    /// Chrome serves WebAuthn only to the tab in front, whatever is emulated. In a headless browser that harms nobody,
    /// since the tabs that it covers are kept awake.
    pub(crate) fn add_authenticator(&mut self, call: Call) -> Result<(), CdpError> {
        let session = &call.caller.session;
        let context = self.context_of_session(session);
        if self.guards_focus() {
            self.notify_if_refused(&call.caller, &CdpError::refused(NO_FOCUS_FOR_WEBAUTHN));
        }
        if !self.settings.headed
            && !self.may_come_to_front(context.as_ref())
            && let Some(page) = self.page_of_session(session)
        {
            self.call_and_forget(None, "Target.activateTarget", object! {"targetId": page});
        }
        self.forward(call)
    }

    /// Any call that concerns the browser as a whole.
    pub(crate) fn forward_if_whole_browser(&mut self, call: Call) -> Result<(), CdpError> {
        if !self.has_whole_browser(call.caller.lease) {
            return Err(CdpError::refused_method(call.method(), BROWSER_WIDE));
        }
        if self.sessions.target_of(&call.caller.session).is_some() {
            return self.forward(call);
        }
        self.forward_to(None, call)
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
            let Some(why) = self.objection_of_bounds(lease, url) else {
                return Ok(());
            };
            self.note_out_of_bounds(lease, url);
            return Err(CdpError::refused(why));
        }
        let may_show_files = self.leases.is_local(lease) && !self.is_fenced_in(lease);
        let is_free = self.has_whole_browser(lease) && !address::is_file_or_web(url);
        if !is_free {
            address::check(url, may_show_files, &self.settings)?;
        }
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
