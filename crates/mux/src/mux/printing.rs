//! Chrome's print preview, which stops the page that called `print()` until somebody closes it. In a covered tab nobody
//! would, so it is cancelled, and `print()` returns as in a headless browser.

use std::time::Duration;

use super::Mux;
use crate::{
    ids::TargetId,
    tables::timers::TargetTimer,
    wire::{
        object::{Object, object},
        target_info::Kind,
    },
};

const PREVIEW: &str = "chrome://print";
/// What the preview's Cancel button does, once this call has been answered.
const CANCEL: &str =
    "setTimeout(() => { chrome.send('closePrintPreviewDialog'); chrome.send('dialogClose') })";
/// A preview gets its title, and can be cancelled, only once it has loaded.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

impl Mux {
    /// Call when a target has appeared or moved.
    pub(crate) fn watch_if_print_preview(&mut self, id: &TargetId) {
        let is_preview = self
            .targets
            .get(id)
            .is_some_and(|target| target.kind != Kind::Tab && target.url().starts_with(PREVIEW));
        if is_preview && self.guards_focus() && !self.capabilities.confines_leases {
            self.set_target_timer(id, TargetTimer::LookAtPreview, LOOK_INTERVAL);
        }
    }

    /// Chrome does not say whose a preview is, but gives it the title of its page.
    pub(crate) fn look_at_print_preview(&mut self, preview: TargetId) {
        self.call(
            None,
            "Target.getTargets",
            object! {},
            move |mux, outcome| {
                let infos: Vec<Object> = outcome
                    .unwrap_or_default()
                    .get("targetInfos")
                    .unwrap_or_default();
                if mux.is_agents_preview(&preview, &infos) {
                    mux.cancel_preview(&preview);
                }
                mux.watch_if_print_preview(&preview);
            },
        );
    }

    /// Whether every page that could have opened it is one that an agent works in, and that the person does not see.
    fn is_agents_preview(&self, preview: &TargetId, infos: &[Object]) -> bool {
        let key_of = |info: &Object| {
            let title = info.raw("title").map(|title| title.get().to_owned());
            (title, info.get::<String>("browserContextId"))
        };
        let mut own = infos.iter();
        let Some(own) = own.find(|info| info.get("targetId").as_ref() == Some(preview)) else {
            return false;
        };
        let mut is_agents = false;
        for info in infos {
            let Some(page) = info.get::<TargetId>("targetId") else {
                continue;
            };
            let is_page = self
                .targets
                .get(&page)
                .is_some_and(|target| target.is_page());
            if page == *preview || !is_page || key_of(info) != key_of(own) {
                continue;
            }
            if self.is_in_front(&page) || self.targets.owner(&page).is_none() {
                return false;
            }
            is_agents |= self.wakefulness.is_awake(&page);
        }
        is_agents
    }

    /// Chrome crashes if the preview's target is closed instead.
    fn cancel_preview(&mut self, preview: &TargetId) {
        self.attach(preview, |mux, session| {
            let Ok(session) = session else { return };
            let params = object! {"expression": CANCEL};
            mux.call(
                Some(&session.clone()),
                "Runtime.evaluate",
                params,
                move |mux, _| {
                    mux.detach(&session);
                },
            );
        });
    }
}
