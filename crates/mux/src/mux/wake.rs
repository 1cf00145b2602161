//! Keeping a covered tab usable while its agent works.
//!
//! Chrome gives a background tab no frames: clicks are lost, and screenshots hang. Focus emulation together with a
//! tiny screencast, both on our own session, cures that without touching the active tab. It also makes an animated
//! page cost a whole core, so both are turned off again when the agent goes quiet. The screencast is left out for a page
//! that nothing can cover, since it adds a sixth to the processor time of a navigation.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Mux, call::Call};
use crate::{
    ids::{CdpSessionId, TargetId},
    tables::{targets::Target, timers::TargetTimer},
    wire::{CdpError, object::object},
};

const QUIET_BEFORE_SLEEP: Duration = Duration::from_secs(5);
const RETRY_SCREENCAST_AFTER: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Wakefulness {
    /// The pages that are kept awake, and when a client last used each.
    last_used: BTreeMap<TargetId, Duration>,
    /// The pages whose renderer has answered us.
    responsive: BTreeSet<TargetId>,
    /// The awake pages that have our screencast.
    filmed: BTreeSet<TargetId>,
    /// The clients' sessions that have a screencast running.
    screencasts: BTreeSet<CdpSessionId>,
}

impl Wakefulness {
    pub(crate) fn is_awake(&self, page: &TargetId) -> bool {
        self.last_used.contains_key(page)
    }

    pub(crate) fn forget_session(&mut self, session: &CdpSessionId) {
        self.screencasts.remove(session);
    }

    pub(crate) fn len(&self) -> usize {
        self.last_used.len() + self.responsive.len() + self.filmed.len() + self.screencasts.len()
    }
}

impl Mux {
    /// Call before forwarding a command on the session.
    pub(crate) fn wake(&mut self, session: &CdpSessionId) {
        if self.has_real_windows() {
            return;
        }
        let Some(target) = self.sessions.target_of(session) else {
            return;
        };
        // Nearly every call is on a page that is awake, and then needs no further lookup.
        if let Some(last_used) = self.wakefulness.last_used.get_mut(target) {
            *last_used = self.now;
            return;
        }
        let Some(page) = self.targets.page_of(target).cloned() else {
            return;
        };
        if let Some(last_used) = self.wakefulness.last_used.get_mut(&page) {
            *last_used = self.now;
        } else if self.targets.get(&page).is_some() {
            self.wakefulness.last_used.insert(page.clone(), self.now);
            self.make_frames(&page);
            self.set_target_timer(&page, TargetTimer::Sleep, QUIET_BEFORE_SLEEP);
        }
    }

    /// A launcher may attach no client to its page, and expects it to run all the same. So it never sleeps.
    pub(crate) fn wake_if_launched(&mut self, id: &TargetId) {
        let is_page = self.targets.get(id).is_some_and(|target| target.is_page());
        if is_page && self.usage.serves_launches && !self.has_real_windows() {
            self.wakefulness.last_used.insert(id.clone(), self.now);
            self.make_frames(id);
        }
    }

    /// `Page.startScreencast` and `Page.stopScreencast`. A client that records a page is at work there.
    pub(crate) fn forward_screencast(&mut self, call: Call) -> Result<(), CdpError> {
        if call.method() == "Page.startScreencast" {
            self.wakefulness
                .screencasts
                .insert(call.caller.session.clone());
        } else {
            self.wakefulness.screencasts.remove(&call.caller.session);
        }
        self.forward(call)
    }

    pub(crate) fn on_responsive(&mut self, id: &TargetId) {
        if self.helpers.watch_of(id).is_some() && self.wakefulness.responsive.insert(id.clone()) {
            self.make_frames(id);
        }
    }

    /// The settings in Chrome end with the page's watch.
    pub(crate) fn forget_wakefulness(&mut self, id: &TargetId) {
        self.wakefulness.last_used.remove(id);
        self.wakefulness.responsive.remove(id);
        self.wakefulness.filmed.remove(id);
        self.cancel_target_timer(id, TargetTimer::Sleep);
        self.cancel_target_timer(id, TargetTimer::RetryScreencast);
    }

    /// Not before the page is responsive: a renderer that is still starting crashes if focus emulation and a
    /// navigation reach it together.
    fn make_frames(&mut self, page: &TargetId) {
        if self.wakefulness.is_awake(page) && self.wakefulness.responsive.contains(page) {
            self.emulate_focus(page, true);
            if self.settings.headed {
                self.update_file_pickers(page);
            }
            self.film_if_coverable(page);
        }
    }

    /// Call when a target has appeared. A new page may cover the one that was alone in its context.
    pub(crate) fn film_pages_beside(&mut self, id: &TargetId) {
        let Some(target) = self.targets.get(id) else {
            return;
        };
        if target.is_page() {
            for page in self.pages_in_context_of(target) {
                self.film_if_coverable(&page);
            }
        }
    }

    fn film_if_coverable(&mut self, page: &TargetId) {
        let is_ready =
            self.wakefulness.is_awake(page) && self.wakefulness.responsive.contains(page);
        if is_ready && !self.wakefulness.filmed.contains(page) && self.is_coverable(page) {
            self.wakefulness.filmed.insert(page.clone());
            self.start_tiny_screencast(page);
        }
    }

    /// Each context has windows of its own, and a headless window hides no other.
    fn is_coverable(&self, id: &TargetId) -> bool {
        let Some(page) = self.targets.get(id) else {
            return false;
        };
        self.settings.headed || self.is_shared(page) || self.pages_in_context_of(page).len() > 1
    }

    /// Gives none for the shared jar.
    fn pages_in_context_of(&self, target: &Target) -> Vec<TargetId> {
        if self.is_shared(target) {
            return Vec::new();
        }
        self.targets
            .select(|page| page.is_page() && page.context == target.context)
    }

    fn emulate_focus(&mut self, page: &TargetId, enabled: bool) {
        self.call_on_watch(
            page,
            "Emulation.setFocusEmulationEnabled",
            object! {"enabled": enabled},
        );
    }

    /// An agent's click on a file input must not open a picker on the person's screen. Its client, if it listens
    /// for pickers, still hears of it. A click in a live view must open a picker in that view.
    pub(crate) fn update_file_pickers(&mut self, id: &TargetId) {
        let is_agent_at_work = self.settings.headed && self.wakefulness.is_awake(id);
        let params = object! {"enabled": is_agent_at_work || self.is_in_persons_hands(id)};
        self.call_on_watch(id, "Page.setInterceptFileChooserDialog", params);
    }

    /// The frames are never acknowledged, so Chrome stops sending them after three.
    pub(crate) fn start_tiny_screencast(&mut self, page: &TargetId) {
        let Some(watch) = self.helpers.watch_of(page) else {
            return;
        };
        let params = object! {"format": "jpeg", "quality": 1, "maxWidth": 16, "maxHeight": 16};
        let page = page.clone();
        self.call(
            Some(&watch),
            "Page.startScreencast",
            params,
            move |mux, outcome| {
                // Chrome refuses while the page is between two documents.
                if outcome.is_err() && mux.wakefulness.is_awake(&page) {
                    mux.set_target_timer(
                        &page,
                        TargetTimer::RetryScreencast,
                        RETRY_SCREENCAST_AFTER,
                    );
                }
            },
        );
    }

    pub(crate) fn sleep_if_quiet(&mut self, page: &TargetId) {
        let Some(&last_used) = self.wakefulness.last_used.get(page) else {
            return;
        };
        let is_called = self.has_call_pending(page);
        let has_waited = is_called && last_used + QUIET_BEFORE_SLEEP <= self.now;
        if has_waited
            && self.settings.headed
            && let Some(lease) = self.targets.owner(page)
        {
            self.notify(crate::Notice::Stalled(lease));
        }
        let quiet_since = if is_called || self.is_recorded(page) {
            self.now
        } else {
            last_used
        };
        let left = (quiet_since + QUIET_BEFORE_SLEEP).saturating_sub(self.now);
        if !left.is_zero() {
            self.set_target_timer(page, TargetTimer::Sleep, left);
            return;
        }
        self.wakefulness.last_used.remove(page);
        self.cancel_target_timer(page, TargetTimer::RetryScreencast);
        if self.wakefulness.filmed.remove(page) {
            self.call_on_watch(page, "Page.stopScreencast", object! {});
        }
        if self.settings.headed {
            self.update_file_pickers(page);
        }
        self.emulate_focus(page, false);
    }

    /// Whether a client waits for an answer from any part of the page.
    fn has_call_pending(&self, page: &TargetId) -> bool {
        let sessions = self.sessions_on_parts_of(page);
        sessions
            .iter()
            .any(|id| self.upstream.has_client_call_on(id))
    }

    fn is_recorded(&self, page: &TargetId) -> bool {
        let sessions = self.sessions_on_parts_of(page);
        sessions
            .iter()
            .any(|id| self.wakefulness.screencasts.contains(id))
    }

    fn sessions_on_parts_of(&self, page: &TargetId) -> Vec<CdpSessionId> {
        let mut sessions = Vec::new();
        for part in self.targets.parts_of(page) {
            sessions.extend(self.sessions.on_target(&part));
        }
        sessions
    }
}
