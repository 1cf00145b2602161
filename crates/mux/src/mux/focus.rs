//! Keeping the person's keyboard and active tab theirs, in a headed browser.

use std::{collections::BTreeSet, time::Duration};

use crate::{
    Mux,
    ids::{ContextId, TargetId},
    mux::targets::Kind,
    wire::object::{Object, object},
};

/// Chrome sends no event when the active tab changes, so it is asked, at most this often, while agents work.
const SURVEY_INTERVAL: Duration = Duration::from_millis(100);
/// A popup may be announced before it is shown, so it is looked at again, this often and this many times.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
const LOOKS: u32 = 20;

#[derive(Default)]
pub(crate) struct Focus {
    /// The contexts whose card is on its way. `None` is the shared jar.
    making_front: BTreeSet<Option<ContextId>>,
    /// Each window's active tab, as of the last survey.
    active: Vec<TargetId>,
    surveyed: Option<Duration>,
    /// Popups that are being dealt with. Meanwhile, what is active is not what the person chose.
    popups: usize,
}

/// Whether a `TargetInfo` is of its window's active tab. `None` if it is in no window, or Chrome does not tell.
fn is_active(info: &Object) -> Option<bool> {
    info.get::<Object>("embedderData")?.get("tabActive")
}

impl Mux {
    /// Call before opening a lease's tab. A CDP click on a window's active tab takes the keyboard from whatever the
    /// person is typing in; a click on a tab behind it does not.
    pub(crate) fn keep_a_tab_in_front(&mut self, context: Option<&ContextId>) {
        let covered = self.targets.values().any(|page| {
            let persons = page.leases.is_empty() && page.hold.is_none();
            page.kind == Kind::Page
                && self.is_in(page, context)
                && (persons || page.first_url == self.settings.card_url)
        });
        if !covered && self.capabilities.may_open_own_tabs {
            self.open_card(context.cloned());
        }
    }

    /// Opens the card in a new browser whose tabs will not come through us.
    pub fn show_card(&mut self) {
        self.open_card(None);
    }

    fn open_card(&mut self, context: Option<ContextId>) {
        if self.settings.headed && self.focus.making_front.insert(context.clone()) {
            let params = object! {"url": self.settings.card_url, "browserContextId": context, "background": true};
            self.call(None, "Target.createTarget", params, move |mux, _| {
                _ = mux.focus.making_front.remove(&context)
            });
        }
    }

    /// Call before forwarding a command, which may open a popup.
    pub(crate) fn poll_active_tabs(&mut self) {
        if !self.settings.headed
            || !self.capabilities.reports_active_tabs
            || self
                .focus
                .surveyed
                .is_some_and(|last| self.now < last + SURVEY_INTERVAL)
        {
            return;
        }
        self.focus.surveyed = Some(self.now);
        self.call(
            None,
            "Target.getTargets",
            object! {"filter": [object! {"type": "tab"}]},
            |mux, outcome| {
                let tabs: Vec<Object> = outcome
                    .unwrap_or_default()
                    .get("targetInfos")
                    .unwrap_or_default();
                if mux.focus.popups == 0 {
                    let active = tabs.iter().filter(|tab| is_active(tab) == Some(true));
                    mux.focus.active = active.filter_map(|tab| tab.get("targetId")).collect();
                }
            },
        );
    }

    /// Chrome brings every popup to the front. This undoes that for one that an agent caused; the person, if they
    /// are looking at its opener or no agent is at work there, gets theirs as usual.
    pub(crate) fn put_popup_behind(&mut self, popup: &TargetId, opener: &TargetId) {
        let Some(opener) = self
            .page_of(opener)
            .and_then(|page| self.targets.get(&page))
        else {
            return;
        };
        let watched = opener
            .twin
            .as_ref()
            .is_some_and(|tab| self.focus.active.contains(tab));
        if !self.settings.headed || watched || opener.awake.is_none() {
            return;
        }
        self.focus.popups += 1;
        let popup = popup.clone();
        self.when_linked(popup.clone(), move |mux| mux.look_at_popup(popup, LOOKS));
    }

    fn look_at_popup(&mut self, popup: TargetId, looks: u32) {
        let tab = self.targets.get(&popup).and_then(|page| page.twin.clone());
        let Some(tab) = tab.filter(|_| looks > 0) else {
            return self.focus.popups -= 1;
        };
        self.call(
            None,
            "Target.getTargetInfo",
            object! {"targetId": tab},
            move |mux, outcome| match outcome
                .ok()
                .and_then(|result| is_active(&result.get("targetInfo")?))
            {
                Some(true) => mux.find_window(&popup, |mux, window| {
                    mux.restore_active_tab(window, mux.focus.active.clone())
                }),
                Some(false) => mux.focus.popups -= 1,
                None => mux.later(LOOK_INTERVAL, move |mux| {
                    mux.look_at_popup(popup, looks - 1)
                }),
            },
        );
    }

    fn find_window(
        &mut self,
        target: &TargetId,
        then: impl FnOnce(&mut Mux, Option<i64>) + Send + 'static,
    ) {
        self.call(
            None,
            "Browser.getWindowForTarget",
            object! {"targetId": target},
            |mux, outcome| {
                then(mux, outcome.unwrap_or_default().get("windowId"));
            },
        );
    }

    /// Finds which of `candidates` was active in the window, and activates it.
    fn restore_active_tab(&mut self, window: Option<i64>, mut candidates: Vec<TargetId>) {
        let Some(tab) = candidates.pop().filter(|_| window.is_some()) else {
            return self.finish_popup(window);
        };
        // In the everyday Chrome we do not know the pages of the person's tabs.
        let page = self.page_of(&tab).unwrap_or(tab);
        self.find_window(&page.clone(), move |mux, its_window| {
            if its_window != window {
                return mux.restore_active_tab(window, candidates);
            }
            let only_ours = mux
                .targets
                .get(&page)
                .is_some_and(|page| page.url() == mux.settings.card_url);
            mux.call(
                None,
                "Target.activateTarget",
                object! {"targetId": page},
                move |mux, _| {
                    mux.finish_popup(window.filter(|_| only_ours));
                },
            );
        });
    }

    /// Chrome cannot hand the keyboard to another program, but the window manager does when a window is minimised.
    /// So that is done to a window that showed nothing of the person's.
    fn finish_popup(&mut self, window: Option<i64>) {
        self.focus.popups -= 1;
        if let Some(window) = window.filter(|_| self.settings.minimising_returns_focus) {
            let params =
                object! {"windowId": window, "bounds": object! {"windowState": "minimized"}};
            self.call_and_forget(None, "Browser.setWindowBounds", params);
        }
    }
}
