//! The one place where the features learn that something has come or gone, and where timers fire.
//!
//! A feature that keeps anything by session, target, context or lease needs a line in the matching function here.

use super::Mux;
use crate::{
    ids::{CdpSessionId, ConnectionId, ContextId, LeaseId, TargetId},
    tables::{
        sessions::CdpSession,
        timers::{SpareKind, TargetTimer, Timer},
    },
};

impl Mux {
    /// The target is new in the table, and has no owner yet.
    pub(crate) fn on_target_appeared(&mut self, id: &TargetId) {
        self.note_order_of_arrival(id);
        self.expect_root_to_attach(id);
        self.find_owner(id);
        self.film_pages_beside(id);
        self.watch_if_print_preview(id);
        self.offer_for_adoption(id);
    }

    /// The lease may see the target from now on.
    pub(crate) fn on_target_given(&mut self, id: &TargetId, lease: LeaseId) {
        self.announce_new_target(lease, id);
        self.extend_permissions_to_page(id);
        self.watch_given_target(id);
        self.wake_if_launched(id);
        self.link_given_page(id);
        self.intercept_given_target(lease, id);
        self.auto_attach_given_target(lease, id);
        self.invalidate_trace_unless(lease);
        self.share_service_workers(id);
        self.note_visit(id);
        self.note_page(id);
    }

    /// The target has a new address.
    pub(crate) fn on_target_moved(&mut self, id: &TargetId) {
        self.check_bounds(id);
        self.check_spare(id);
        self.watch_if_print_preview(id);
        self.extend_permissions_to_page(id);
        self.offer_for_adoption(id);
        self.invalidate_trace_if_others_show();
        self.share_service_workers(id);
        self.note_visit(id);
        self.note_page(id);
        self.take_picture_soon(id);
    }

    /// The target's leases are about to lose it, because it is gone or because the person takes it back.
    pub(crate) fn on_target_leaving_leases(&mut self, id: &TargetId) {
        self.announce_lost_target(id);
        self.forget_auto_attached(id);
        self.forget_wakefulness(id);
        self.cancel_target_timer(id, TargetTimer::CloseExtraTab);
        self.bounds.forget(id);
        self.dialogs.forget(id);
        self.handovers.forget_page(id);
        self.overviews.forget_page(id);
        self.stop_recording_target(id);
        self.windows.forget_page(id);
    }

    /// The target has left the table.
    pub(crate) fn on_target_gone(&mut self, id: &TargetId) {
        self.timers.cancel_all_of(id);
        self.crashes.forget(id);
        self.focus.forget_popup(id);
        self.forget_hold(id);
        self.tab_links.forget(id);
        self.traces.forget_target(id);
        self.stop_awaiting_close(id);
    }

    /// A client's session has left the table.
    pub(crate) fn on_session_ended(&mut self, id: &CdpSessionId, session: &CdpSession) {
        self.discoverers.forget(session.lease, id);
        self.auto_attachers.forget(session.lease, id);
        self.download_preferences.forget_session(session.lease, id);
        self.permissions.forget_session(session.lease, id);
        self.wakefulness.forget_session(id);
        self.windows.forget_session(id);
        self.fail_calls_on(id);
        for rejected in self.helpers.children(id) {
            self.forget_helper(&rejected);
        }
        if let Some(target) = &session.target {
            self.stop_waiting_for(id, target);
        }
        self.drop_trace_of(id);
        self.set_ignoring_certificate_errors(session.lease, id, false);
        self.stop_intercepting(session.lease, id);
        self.close_streams_of(session.lease, id);
        for context in self.contexts.dying_with(id) {
            self.discard_context(session.lease, &context);
        }
    }

    /// [`Self::on_session_ended`] has run for each of the sessions that ended together.
    pub(crate) fn on_sessions_ended(&mut self) {
        self.refresh_stale_permissions();
    }

    /// One of the lease's contexts has left the table.
    pub(crate) fn on_context_gone(&mut self, id: &ContextId, lease: LeaseId) {
        self.download_preferences.forget_context(lease, id);
        self.permissions.forget_context(lease, id);
        self.logins.forget_context(id);
        self.give_up_downloads_in(id);
        self.plan_spares_for_crowd();
        self.forget_lease_if_cleared(lease);
    }

    /// A connection has left the table, and its sessions have ended.
    pub(crate) fn on_connection_gone(&mut self, id: ConnectionId, lease: LeaseId) {
        self.viewers.forget_connection(id);
        self.forget_connection_in_handover(lease, id);
    }

    /// The person has taken control of the lease, moved it to another view, or given it back.
    pub(crate) fn on_control_changed(&mut self, lease: LeaseId) {
        self.spoil_pictures_of(lease);
        self.redirect_prompts_of(lease);
        self.announce_control(lease);
    }

    /// A lease has been added, or has been cleared.
    pub(crate) fn on_leases_changed(&mut self) {
        self.follow_use_of_shared_jar();
        self.narrow_permissions_if_shared();
        self.follow_certificate_setting_in_browser();
        self.stop_intercepting_common_workers();
    }

    /// The lease has no connection any more, and its tabs and contexts are about to be closed.
    pub(crate) fn on_lease_ending(&mut self, lease: LeaseId) {
        self.end_control(lease);
        self.cancel_downloads_of(lease);
        self.forget_clipboard_of(lease);
        self.end_supply(SpareKind::Fenced(lease));
    }

    /// Nothing of the lease is left in Chrome, and it has left the table.
    pub(crate) fn on_lease_cleared(&mut self, lease: LeaseId) {
        self.timers.cancel(&Timer::ClearLease(lease));
        self.targets.forget_lease(lease);

        self.fences.forget(lease);
        self.jars.forget(lease);
        self.logins.forget_lease(lease);
        self.recordings.forget_lease(lease);
        self.windows.forget_lease(lease);
        self.forget_unseen_downloads_of(lease);
    }

    pub(crate) fn on_timer(&mut self, timer: Timer) {
        match timer {
            Timer::Target(id, TargetTimer::EndHold) => self.release(&id),
            Timer::Target(id, TargetTimer::CloseExtraTab) => self.close_page(&id),
            Timer::Target(id, TargetTimer::StopAwaitingClose) => self.stop_awaiting_close(&id),
            Timer::Target(id, TargetTimer::Adopt) => self.adopt_unless_claimed(id),
            Timer::Target(id, TargetTimer::Sleep) => self.sleep_if_quiet(&id),
            Timer::Target(id, TargetTimer::RetryScreencast) => self.start_tiny_screencast(&id),
            Timer::Target(id, TargetTimer::LookAtPopup) => self.look_at_popup(id),
            Timer::Target(id, TargetTimer::LookAtPreview) => self.look_at_print_preview(id),
            Timer::Target(id, TargetTimer::Reattach) => self.upstream.reattach_if_lost(&id),
            Timer::Target(id, TargetTimer::TakePicture) => self.take_picture(&id),
            Timer::ClearLease(lease) => self.clear_until_empty(lease),
            Timer::Control(lease) => self.end_control_if_silent(lease),
            Timer::FailHeldCalls(lease) => self.fail_calls_that_waited_long(lease),
            Timer::LateReply(number) => self.send_late_reply(number),
            Timer::ForgetClicks => self.forget_old_clicks(),
            Timer::ForgetDownload(guid) => self.downloads.forget(&guid),
            Timer::StopAwaitingTrace => self.refuse_traces_that_waited_long(),
            Timer::PassClipboard => self.pass_clipboard(),
            Timer::GiveUpClipboardSwap => self.give_up_clipboard_swap(),
            Timer::GiveUpScript(run) => self.end_script_run(run),
            Timer::RefillSpare(kind) => self.refill_spare_when_quiet(kind),
            Timer::ExpireSpare(kind) => self.expire_spare(kind),
        }
    }
}
