//! Takes each of Chrome's messages to the feature or the client that it is for.

use super::{Mux, mine::scrub};
use crate::{
    ids::{CdpSessionId, TargetId},
    log::{self, Direction},
    tables::helpers::{Helper, Role},
    wire::{
        message::Message,
        object::Object,
        target_info::{Kind, TargetInfo},
    },
};

impl Mux {
    pub(crate) fn on_message(&mut self, message: Message) {
        if let Some(id) = message.id() {
            self.on_reply(id, message);
            return;
        }
        if log::shows_messages() {
            let client = message
                .session()
                .and_then(|session| self.client_of(session));
            log::event(Direction::ChromeToMux, client, message.method());
        }
        let Some(session) = message.session() else {
            self.on_root_event(&message);
            return;
        };
        // An event on any other session is for one that has just ended, or for an earlier run's.
        if let Some(id) = self.sessions.id_of(session) {
            self.on_client_event(&id, message);
        } else if let Some(id) = self.helpers.id_of(session) {
            self.on_helper_event(&id, &message);
        } else if let Some(hub) = self.root.hub()
            && hub.as_str() == session
        {
            self.on_hub_event(&hub, message);
        }
    }

    fn on_root_event(&mut self, message: &Message) {
        if !self.root.is_listening() {
            return;
        }
        let params = message.params();
        let info = TargetInfo::of(&params);
        if info.as_ref().is_some_and(|info| info.kind() == Kind::Page) {
            self.last_tab_change = self.now;
        }
        match (message.method(), info) {
            ("Target.targetCreated", Some(info)) => self.learn_target(info),
            ("Target.targetInfoChanged", Some(info)) => self.update_target(info),
            ("Target.attachedToTarget", Some(info)) => self.on_root_attached(info, &params),
            ("Target.detachedFromTarget", _) => self.on_detached(&params),
            ("Target.targetDestroyed", _) => self.on_target_destroyed(&params),
            ("Target.targetCrashed", _) => self.on_target_crashed(&params),
            ("Browser.downloadWillBegin", _) => self.on_download_begins(&params),
            ("Browser.downloadProgress", _) => self.on_download_progress(params),
            (method, _) => self.on_extension_event(method, &params),
        }
    }

    fn on_hub_event(&mut self, hub: &CdpSessionId, message: Message) {
        match message.method() {
            "Target.attachedToTarget" => {
                // The reply that follows says whom the session is for.
                self.learn_target_in(&message.params());
            }
            "Target.detachedFromTarget" => self.on_detached(&message.params()),
            method if method.starts_with("Tracing.") => self.on_trace_event(hub, message),
            _ => {}
        }
    }

    /// An event on a session that a client holds. Nearly all pass unread.
    fn on_client_event(&mut self, id: &CdpSessionId, message: Message) {
        match message.method() {
            "Target.attachedToTarget" => self.on_nested_attach(id, message),
            "Target.detachedFromTarget" => self.on_detached(&message.params()),
            "Target.targetInfoChanged" => self.pass_target_event(id, message),
            "Page.javascriptDialogOpening" => {
                self.note_dialog_as_heard(id);
                self.pass_event(id, message);
            }
            "Runtime.executionContextsCleared"
            | "Runtime.executionContextDestroyed"
            | "Page.frameNavigated" => {
                self.fail_scripts_for_old_document(id);
                self.pass_event(id, message);
            }
            "Page.downloadProgress" => self.on_page_download_progress(id, message),
            "ServiceWorker.workerVersionUpdated" => self.emit_worker_versions(id, message.params()),
            method if method.starts_with("Tracing.") => self.on_trace_event(id, message),
            method if self.capabilities.confines_leases && scrub::may_hold_cookies(&message) => {
                self.emit(id, method, &scrub::without_cookies(message.params()));
            }
            _ => self.pass_event(id, message),
        }
    }

    /// A jar's service workers are common to its leases, but the pages that they control are not.
    fn emit_worker_versions(&mut self, id: &CdpSessionId, mut params: Object) {
        let Some(session) = self.sessions.get(id) else {
            return;
        };
        let mut versions: Vec<Object> = params.get("versions").unwrap_or_default();
        for version in &mut versions {
            let mut clients: Vec<TargetId> = version.get("controlledClients").unwrap_or_default();
            clients.retain(|client| self.targets.owned(session.lease, client).is_ok());
            version.set("controlledClients", &clients);
        }
        params.set("versions", &versions);
        self.emit(id, "ServiceWorker.workerVersionUpdated", &params);
    }

    fn on_helper_event(&mut self, id: &CdpSessionId, message: &Message) {
        let Some(Helper { target, role, .. }) = self.helpers.get(id).cloned() else {
            return;
        };
        match role {
            Role::Watch => self.on_watch_event(&target, message),
            Role::Holder | Role::Rejected => {}
            Role::Script => self.on_script_page_event(id, message),
            Role::Link => self.on_link_event(id, &target, message),
            Role::Intercept(client) => self.on_interceptor_event(id, &client, message),
        }
    }

    fn on_watch_event(&mut self, target: &TargetId, message: &Message) {
        match message.method() {
            "Page.frameRequestedNavigation" => {
                self.on_navigation_request(target, &message.params())
            }
            "Page.frameNavigated" => {
                let frame: Object = message.params().get("frame").unwrap_or_default();
                if frame.get("id").as_ref() == Some(target) {
                    let url: String = frame.get("url").unwrap_or_default();
                    self.check_bounds_at(target, &url);
                }
                self.explain_if_blocked(target, &frame);
            }
            "Page.fileChooserOpened" => self.on_file_chooser(target, &message.params()),
            "Fetch.requestPaused" => self.continue_paused_request(target, &message.params()),
            "Fetch.authRequired" => self.on_challenge(target, &message.params()),
            "Log.entryAdded" => self.on_log_entry(target, &message.params()),
            "Page.loadEventFired" => {
                self.refill_spares_after_load(target);
                self.take_picture(target);
            }
            "Inspector.targetCrashed" => self.note_crash(target),
            "Inspector.targetReloadedAfterCrash" => self.crashes.forget(target),
            "Page.downloadWillBegin" => self.on_download_source(target, &message.params()),
            "Page.javascriptDialogOpening" | "Page.javascriptDialogClosed" => {
                self.on_dialog_event(target, message)
            }
            method if method.starts_with("Network.") => self.on_network_event(target, message),
            _ => {}
        }
    }
}
