//! Keeping a covered tab usable while its agent works.
//!
//! Chrome gives a background tab no frames: clicks are lost, and screenshots hang. Focus emulation together with a
//! tiny screencast, both on our own session, cures that without touching the active tab. It also makes an animated
//! page cost a whole core, so both are turned off again when the agent goes quiet.

use std::time::Duration;

use crate::{
    Mux,
    ids::{CdpSessionId, TargetId},
    mux::commands::Call,
    wire::{CdpError, object::object},
};

const QUIET_BEFORE_SLEEP: Duration = Duration::from_secs(5);

impl Mux {
    /// Call before forwarding a command on the session.
    pub(crate) fn wake(&mut self, session: &CdpSessionId) {
        let Some(id) = self.page_of_session(session) else {
            return;
        };
        let Some(page) = self.targets.get_mut(&id) else {
            return;
        };
        if page.awake.replace(self.now).is_none() {
            self.make_frames(id.clone());
            self.later(QUIET_BEFORE_SLEEP, move |mux| mux.sleep_if_quiet(id));
        }
    }

    /// `Page.startScreencast` and `Page.stopScreencast`. A client that films a page is at work there.
    pub(crate) fn forward_screencast(&mut self, call: Call) -> Result<(), CdpError> {
        let has_screencast = call.method == "Page.startScreencast";
        self.sessions
            .entry(call.caller.session.clone())
            .and_modify(|session| session.has_screencast = has_screencast);
        self.forward(call)
    }

    pub(crate) fn on_responsive(&mut self, id: TargetId) {
        if self
            .targets
            .get_mut(&id)
            .is_some_and(|page| !std::mem::replace(&mut page.responsive, true))
        {
            self.make_frames(id);
        }
    }

    /// Not before the page is responsive: a renderer that is still starting crashes if focus emulation and a
    /// navigation reach it together.
    fn make_frames(&mut self, id: TargetId) {
        let page = self
            .targets
            .get(&id)
            .filter(|page| page.awake.is_some() && page.responsive);
        let Some(watch) = page.and_then(|page| page.watch.clone()) else {
            return;
        };
        self.call_and_forget(
            Some(&watch),
            "Emulation.setFocusEmulationEnabled",
            object! {"enabled": true},
        );
        self.intercept_file_pickers(&watch, true);
        self.start_screencast(id);
    }

    /// An agent's click on a file input must not open a picker on the person's screen. Its client, if it listens
    /// for pickers, still hears of it.
    fn intercept_file_pickers(&mut self, watch: &CdpSessionId, enabled: bool) {
        if self.settings.headed {
            self.call_and_forget(
                Some(watch),
                "Page.setInterceptFileChooserDialog",
                object! {"enabled": enabled},
            );
        }
    }

    pub(crate) fn page_of_session(&self, session: &CdpSessionId) -> Option<TargetId> {
        self.page_of(self.sessions.get(session)?.target.as_ref()?)
    }

    /// The frames are never acknowledged, so Chrome stops sending them after three.
    fn start_screencast(&mut self, id: TargetId) {
        let page = self.targets.get(&id).filter(|page| page.awake.is_some());
        let Some(watch) = page.and_then(|page| page.watch.clone()) else {
            return;
        };
        let params = object! {"format": "jpeg", "quality": 1, "maxWidth": 16, "maxHeight": 16};
        self.call(
            Some(&watch),
            "Page.startScreencast",
            params,
            move |mux, outcome| {
                // Chrome refuses while the page is between two documents.
                if outcome.is_err() {
                    mux.later(Duration::from_millis(50), move |mux| {
                        mux.start_screencast(id)
                    });
                }
            },
        );
    }

    fn sleep_if_quiet(&mut self, id: TargetId) {
        let has_screencast = self
            .sessions
            .iter()
            .filter(|(_, session)| session.has_screencast)
            .map(|(id, _)| id);
        let busy = self
            .upstream
            .busy_sessions()
            .chain(has_screencast)
            .any(|session| self.page_of_session(session).as_ref() == Some(&id));
        let Some(page) = self.targets.get_mut(&id) else {
            return;
        };
        let Some(used) = page.awake.map(|used| if busy { self.now } else { used }) else {
            return;
        };
        let left = (used + QUIET_BEFORE_SLEEP).saturating_sub(self.now);
        if !left.is_zero() {
            return self.later(left, move |mux| mux.sleep_if_quiet(id));
        }
        page.awake = None;
        if let Some(watch) = page.watch.clone() {
            self.call_and_forget(Some(&watch), "Page.stopScreencast", object! {});
            self.intercept_file_pickers(&watch, false);
            self.call_and_forget(
                Some(&watch),
                "Emulation.setFocusEmulationEnabled",
                object! {"enabled": false},
            );
        }
    }
}
