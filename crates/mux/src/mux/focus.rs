//! Keeping the person's keyboard and active tab theirs, in a headed browser.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Mux, upstream::Then};
use crate::{
    ids::{ContextId, TargetId},
    tables::{targets::Target, timers::TargetTimer},
    wire::object::{Object, object},
};

/// Chrome sends no event when the active tab changes, so it is asked, at most this often, while agents work.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A popup may be announced before it is shown, so it is looked at again, this often and this many times.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
const MAX_LOOKS: u32 = 20;

#[derive(Default)]
pub(crate) struct Focus {
    /// The contexts whose card is on its way. `None` is the shared jar.
    opening_card: BTreeSet<Option<ContextId>>,
    /// Each window's active tab, as of the last poll.
    active_tabs: Vec<TargetId>,
    last_poll: Option<Duration>,
    /// The popups that are being put behind, and how often each has been looked at. While there is one, what is
    /// active is not what the person chose.
    popups: BTreeMap<TargetId, u32>,
}

impl Focus {
    pub(crate) fn forget_popup(&mut self, id: &TargetId) {
        self.popups.remove(id);
    }

    pub(crate) fn len(&self) -> usize {
        self.opening_card.len() + self.popups.len()
    }
}

impl Mux {
    /// Call before opening a lease's tab. A CDP click on a window's active tab takes the keyboard from whatever the
    /// person is typing in; a click on a tab behind it does not.
    pub(crate) fn keep_a_tab_in_front(&mut self, context: Option<&ContextId>) {
        if !self.guards_focus() || !self.capabilities.may_open_own_tabs {
            return;
        }
        let is_covered = self
            .targets
            .values()
            .any(|page| self.is_no_agents(page) && self.is_in(page, context));
        if !is_covered {
            self.open_card(context.cloned());
        }
    }

    /// Whether the target is the card or a page of the person's.
    fn is_no_agents(&self, page: &Target) -> bool {
        let is_card = page.is_page() && page.first_url == self.settings.card_url;
        is_card || (page.is_unowned_page() && !self.holds.is_held(page.info.id()))
    }

    /// Opens the card in a new browser whose tabs will not come through us.
    pub fn show_card(&mut self) {
        if self.settings.headed {
            self.open_card(None);
        }
    }

    fn open_card(&mut self, context: Option<ContextId>) {
        if !self.focus.opening_card.insert(context.clone()) {
            return;
        }
        let params = object! {"url": self.settings.card_url, "browserContextId": context, "background": true};
        // If this fails, the next tab in the context tries again.
        self.call(None, "Target.createTarget", params, move |mux, _| {
            mux.focus.opening_card.remove(&context);
        });
    }

    /// Call before forwarding a command, which may open a popup.
    pub(crate) fn poll_active_tabs(&mut self) {
        if !self.guards_focus() || !self.capabilities.reports_active_tabs {
            return;
        }
        if self
            .focus
            .last_poll
            .is_some_and(|last| self.now < last + POLL_INTERVAL)
        {
            return;
        }
        self.focus.last_poll = Some(self.now);
        let params = object! {"filter": [object! {"type": "tab"}]};
        self.call(None, "Target.getTargets", params, |mux, outcome| {
            if !mux.focus.popups.is_empty() {
                return;
            }
            let tabs: Vec<Object> = outcome
                .unwrap_or_default()
                .get("targetInfos")
                .unwrap_or_default();
            let active = tabs.iter().filter(|tab| is_active(tab) == Some(true));
            mux.focus.active_tabs = active.filter_map(|tab| tab.get("targetId")).collect();
        });
    }

    /// Whether the page's tab was its window's active one at the last poll.
    pub(crate) fn is_in_front(&self, page: &TargetId) -> bool {
        let tab = self.targets.twin(page);
        tab.is_some_and(|tab| self.focus.active_tabs.contains(&tab))
    }

    /// Chrome brings every popup to the front. This undoes that for one that an agent caused; the person, if they
    /// are looking at its opener or no agent is at work there, gets theirs as usual.
    pub(crate) fn put_popup_behind(&mut self, popup: &TargetId, opener: &TargetId) {
        let Some(opener) = self.targets.page_of(opener) else {
            return;
        };
        if !self.guards_focus() || self.is_in_front(opener) || !self.wakefulness.is_awake(opener) {
            return;
        }
        self.focus.popups.insert(popup.clone(), 0);
        let popup = popup.clone();
        self.when_linked(&popup.clone(), move |mux| mux.look_at_popup(popup));
    }

    /// Chrome brings a tab to the front to ask whether it may be left, and keeps it there until that is answered. Call
    /// this when the question opens and when it closes.
    pub(crate) fn put_asking_tab_behind(&mut self, page: &TargetId, is_answered: bool) {
        if is_answered {
            if self.focus.popups.contains_key(page) {
                self.look_at_popup(page.clone());
            }
            return;
        }
        if self.guards_focus() && !self.is_in_front(page) && self.wakefulness.is_awake(page) {
            self.focus.popups.insert(page.clone(), 0);
        }
    }

    pub(crate) fn look_at_popup(&mut self, popup: TargetId) {
        let Some(looks) = self.focus.popups.get_mut(&popup) else {
            return;
        };
        *looks += 1;
        let tab = match self.targets.twin(&popup) {
            Some(tab) if *looks <= MAX_LOOKS => tab,
            _ => {
                self.focus.forget_popup(&popup);
                return;
            }
        };
        self.call(
            None,
            "Target.getTargetInfo",
            object! {"targetId": tab},
            move |mux, outcome| {
                let info: Object = outcome
                    .unwrap_or_default()
                    .get("targetInfo")
                    .unwrap_or_default();
                match is_active(&info) {
                    Some(true) => mux.take_popup_from_front(popup),
                    Some(false) => mux.focus.forget_popup(&popup),
                    None => mux.set_target_timer(&popup, TargetTimer::LookAtPopup, LOOK_INTERVAL),
                }
            },
        );
    }

    fn take_popup_from_front(&mut self, popup: TargetId) {
        let candidates = self.focus.active_tabs.clone();
        self.find_window(&popup.clone(), move |mux, window| match window {
            Some(window) => mux.restore_active_tab(popup, window, candidates),
            None => mux.focus.forget_popup(&popup),
        });
    }

    /// `then` gets `None` if the target has closed.
    fn find_window(&mut self, target: &TargetId, then: impl Then<Option<i64>>) {
        self.call(
            None,
            "Browser.getWindowForTarget",
            object! {"targetId": target},
            |mux, outcome| {
                then(mux, outcome.unwrap_or_default().get("windowId"));
            },
        );
    }

    /// Finds which of `candidates` was active in the popup's window, and activates it.
    fn restore_active_tab(&mut self, popup: TargetId, window: i64, mut candidates: Vec<TargetId>) {
        let Some(tab) = candidates.pop() else {
            self.focus.forget_popup(&popup);
            self.minimise(window);
            return;
        };
        // In the everyday Chrome we do not know the pages of the person's tabs.
        let page = self.targets.page_of(&tab).unwrap_or(&tab).clone();
        self.find_window(&page.clone(), move |mux, its_window| {
            if its_window != Some(window) {
                mux.restore_active_tab(popup, window, candidates);
                return;
            }
            let is_card = mux
                .targets
                .get(&page)
                .is_some_and(|page| page.url() == mux.settings.card_url);
            mux.call(
                None,
                "Target.activateTarget",
                object! {"targetId": page},
                move |mux, _| {
                    mux.focus.forget_popup(&popup);
                    if is_card {
                        mux.minimise(window);
                    }
                },
            );
        });
    }

    /// Chrome cannot hand the keyboard to another program, but the window manager does when a window is minimised.
    /// So that is done to a window that showed nothing of the person's.
    fn minimise(&mut self, window: i64) {
        if self.settings.minimising_returns_focus {
            let bounds = object! {"windowState": "minimized"};
            self.call_and_forget(
                None,
                "Browser.setWindowBounds",
                object! {"windowId": window, "bounds": bounds},
            );
        }
    }
}

/// Whether a `TargetInfo` is of its window's active tab. `None` if it is in no window, or Chrome does not tell.
fn is_active(info: &Object) -> Option<bool> {
    info.get::<Object>("embedderData")?.get("tabActive")
}
