//! Carries out what the policy says of a client's call.

use super::{
    Mux,
    call::{Call, Caller},
};
use crate::{
    limits::{self, Limit},
    policy::{self, Handler, Rule, SessionKind},
    wire::{CdpError, object::object, request::Request},
};

impl Mux {
    /// Sees to it that the call gets exactly one reply.
    pub(crate) fn serve(&mut self, caller: Caller, request: Request) {
        let session = self.sessions.get(&caller.session);
        let is_own_session = session.is_some_and(|session| session.connection == caller.connection);
        let served = if !is_own_session {
            Err(CdpError::no_session())
        } else if self.connections.is_viewer(caller.connection) {
            self.serve_viewer(caller.clone(), &request)
        } else {
            self.serve_agent(caller.clone(), request)
        };
        if let Err(error) = served {
            self.reply(&caller, Err(error));
        }
    }

    /// Sees to it that the call gets exactly one reply, unless this returns the error to reply with.
    pub(crate) fn apply_policy(
        &mut self,
        caller: Caller,
        request: &Request,
    ) -> Result<(), CdpError> {
        let method = &*request.method;
        let session = match self.sessions.target_of(&caller.session) {
            Some(target) => {
                self.require_in_bounds(target, method)?;
                SessionKind::Target
            }
            None => SessionKind::Browser,
        };
        match policy::rule(method, session, self.capabilities.confines_leases) {
            Rule::Forwarded => self.forward_raw(caller, method, &request.params),
            Rule::Common => self.relay(caller, None, method, &request.params),
            Rule::Scoped(handler) => {
                if let Some(limit) = limit_on_params(handler) {
                    limit.check(request.params.len())?;
                }
                let params = request.object()?;
                self.run_handler(handler, Call { caller, params })?;
            }
            Rule::Absorbed => self.reply(&caller, Ok(object! {})),
            Rule::NeedsTarget => {
                let message = format!(
                    "'{method}' wasn't found on a browser session. tabmux: attach to one of the lease's pages and call it there"
                );
                return Err(CdpError::new(-32601, message));
            }
            Rule::Refused(why) => return Err(CdpError::refused_method(method, why)),
        }
        Ok(())
    }

    fn run_handler(&mut self, handler: Handler, call: Call) -> Result<(), CdpError> {
        match handler {
            Handler::AcceptForOwnTarget => self.accept_for_own_target(call),
            Handler::ActivateTarget => self.activate_target(call),
            Handler::AddAuthenticator => self.add_authenticator(call),
            Handler::AskPerson => self.ask_person(call),
            Handler::AttachToBrowserTarget => self.attach_to_browser_target(call),
            Handler::AttachToTarget => self.attach_to_target(call),
            Handler::AutoAttachWithinPage => self.auto_attach_within_page(call),
            Handler::BringToFront => self.bring_to_front(call),
            Handler::CallInJar => self.call_in_jar(call),
            Handler::CallOnStream => self.call_on_stream(call),
            Handler::CallOnInterceptor => self.call_on_interceptor(call),
            Handler::CallOnTargetStream => self.call_on_target_stream(call),
            Handler::CancelDownload => self.cancel_download(call),
            Handler::ClearCookies => self.clear_cookies(call),
            Handler::CloseOwnConnection => self.close_own_connection(call),
            Handler::CloseOwnPage => self.close_own_page(call),
            Handler::CloseTarget => self.close_target(call),
            Handler::CreateBrowserContext => self.create_browser_context(call),
            Handler::CreateTarget => self.create_target(call),
            Handler::DetachFromTarget => self.detach_from_target(call),
            Handler::DisableInterception => self.disable_interception(call),
            Handler::DisposeBrowserContext => self.dispose_browser_context(call),
            Handler::EmulateSize => self.emulate_size(call),
            Handler::EnableInterception => self.enable_interception(call),
            Handler::EndTrace => self.end_trace(call),
            Handler::ForceWorkerUpdates => self.force_worker_updates(call),
            Handler::ForwardAddress => self.forward_address(call),
            Handler::ForwardDrag => self.forward_drag(call),
            Handler::ForwardIfAloneAtSite => self.forward_if_alone_at_site(call),
            Handler::ForwardIfAloneInJar => self.forward_if_alone_in_jar(call),
            Handler::ForwardIfLocal => self.forward_if_local(call),
            Handler::ForwardIfOwnJar => self.forward_if_own_jar(call),
            Handler::ForwardIfTracing => self.forward_if_tracing(call),
            Handler::ForwardIfWholeBrowser => self.forward_if_whole_browser(call),
            Handler::ForwardScreencast => self.forward_screencast(call),
            Handler::ForwardUnlessClipboard => self.forward_unless_clipboard(call),
            Handler::ForwardUnlessSettingCookies => self.forward_unless_setting_cookies(call),
            Handler::GetBrowserContexts => self.get_browser_contexts(call),
            Handler::GetOwnCookies => self.get_own_cookies(call),
            Handler::GetTargetInfo => self.get_target_info(call),
            Handler::GetTargets => self.get_targets(call),
            Handler::GetVersion => self.get_version(call),
            Handler::GetWindowBounds => self.get_window_bounds(call),
            Handler::GetWindowForTarget => self.get_window_for_target(call),
            Handler::IgnoreCertificateErrors => self.ignore_certificate_errors(call),
            Handler::ResetPermissions => self.reset_permissions(call),
            Handler::Resume => self.resume(call),
            Handler::SetAutoAttach => self.set_auto_attach(call),
            Handler::SetContentsSize => self.set_contents_size(call),
            Handler::SetDiscoverTargets => self.set_discover_targets(call),
            Handler::SetDownloadBehavior => self.set_download_behavior(call),
            Handler::SetFileInput => self.set_file_input(call),
            Handler::SetPermissions => self.set_permissions(call),
            Handler::SetWindowBounds => self.set_window_bounds(call),
            Handler::StartTrace => self.start_trace(call),
        }
    }
}

/// The limit on the size of the params, for the handlers that keep them or have Chrome keep them.
fn limit_on_params(handler: Handler) -> Option<Limit> {
    match handler {
        Handler::CreateBrowserContext
        | Handler::GetTargets
        | Handler::SetAutoAttach
        | Handler::AutoAttachWithinPage
        | Handler::SetContentsSize
        | Handler::SetDiscoverTargets
        | Handler::SetDownloadBehavior
        | Handler::SetPermissions
        | Handler::SetWindowBounds => Some(limits::SETTING_BYTES),
        Handler::AskPerson | Handler::EnableInterception => Some(limits::LARGE_SETTING_BYTES),
        _ => None,
    }
}
