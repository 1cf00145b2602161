//! Opening a tab for a lease: in the background, unless it can cover nobody else's.

use std::time::Duration;

use super::{Mux, upstream::Then};
use crate::{
    address::BLANK,
    ids::{ContextId, LeaseId, TargetId},
    tables::timers::TargetTimer,
    wire::{
        CdpError,
        object::{Object, object},
    },
};

/// How long a tab lasts that is one more than its lease may have. A popup that is closed while it is still paused
/// leaves its opener paused.
const EXTRA_TAB_LIFETIME: Duration = Duration::from_millis(500);

pub(crate) struct NewTab {
    pub url: String,
    /// One of the lease's own contexts, or `None` for its jar.
    pub context: Option<ContextId>,
    /// Further params for `Target.createTarget`.
    pub options: Object,
}

impl NewTab {
    pub(crate) fn blank(context: Option<ContextId>) -> Self {
        Self {
            url: BLANK.to_owned(),
            context,
            options: Object::default(),
        }
    }
}

impl Mux {
    /// How many tabs the lease has.
    pub fn tab_count(&self, lease: LeaseId) -> usize {
        self.targets
            .of(lease)
            .filter(|target| target.is_page() && !target.info.has_subtype())
            .count()
    }

    /// `then` gets the page once the lease's clients have been told of it.
    pub(crate) fn open_tab(
        &mut self,
        lease: LeaseId,
        mut tab: NewTab,
        then: impl Then<Result<TargetId, CdpError>>,
    ) {
        let job = self.begin_creation(lease);
        // A page that is created with its address asks for it before any session can intercept.
        let mut later_url = None;
        if tab.url != BLANK && self.interception.is_used_by(lease) {
            later_url = Some(std::mem::replace(&mut tab.url, BLANK.to_owned()));
        }
        let finish = move |mux: &mut Mux, page: Result<TargetId, CdpError>| {
            if let Ok(page) = &page
                && let Some(url) = later_url
            {
                mux.call_on_watch(page, "Page.navigate", object! {"url": url});
            }
            then(mux, page);
            mux.finish_job(job);
        };
        self.in_context(
            lease,
            tab.context.take(),
            move |mux, context| match context {
                Ok(context) => mux.take_or_create_tab(lease, NewTab { context, ..tab }, finish),
                Err(error) => finish(mux, Err(error)),
            },
        );
    }

    fn take_or_create_tab(
        &mut self,
        lease: LeaseId,
        tab: NewTab,
        then: impl Then<Result<TargetId, CdpError>>,
    ) {
        let is_plain = tab.url == BLANK && tab.options.is_empty();
        if !is_plain || !self.capabilities.may_open_own_tabs {
            self.create_tab(lease, tab, then);
            return;
        }
        self.take_spare_tab(tab.context.clone(), move |mux, spare| match spare {
            Some(page) => mux.hand_over(page, lease, then),
            None => mux.create_tab(lease, tab, then),
        });
    }

    /// Has Chrome make a tab. Here the context is `None` only for the shared jar.
    pub(crate) fn create_tab(
        &mut self,
        lease: LeaseId,
        tab: NewTab,
        then: impl Then<Result<TargetId, CdpError>>,
    ) {
        self.invalidate_trace_unless(lease);
        self.keep_a_tab_in_front(tab.context.as_ref());
        let options = self.with_first_bounds(tab.options, tab.context.as_ref());
        let mut params = self.with_lease_named(lease, options);
        params.set("url", &tab.url);
        params.set("browserContextId", &tab.context);
        if !self.may_come_to_front(tab.context.as_ref()) {
            params.set("background", &true);
        }
        let job = self.call(
            None,
            "Target.createTarget",
            params,
            move |mux, outcome| match outcome.and_then(|result| result.required("targetId")) {
                Ok(page) => mux.hand_over(page, lease, then),
                Err(error) => then(mux, Err(error)),
            },
        );
        self.expect_page_from(job);
    }

    fn hand_over(
        &mut self,
        page: TargetId,
        lease: LeaseId,
        then: impl Then<Result<TargetId, CdpError>>,
    ) {
        self.note_first_window(&page);
        self.give_target(&page, lease);
        self.watch_if_unwatched(&page);
        self.when_announced(page.clone(), move |mux| then(mux, Ok(page)));
    }

    /// Closes a page that the lease has just gained if it is one too many, or if the lease is ending.
    pub(crate) fn close_if_unwanted(&mut self, id: &TargetId, lease: LeaseId) {
        if !self.targets.get(id).is_some_and(|target| target.is_page()) {
            return;
        }
        let Some(terms) = self.leases.terms(lease) else {
            return;
        };
        if self.root.has_started() && self.tab_count(lease) > terms.max_tabs {
            self.set_target_timer(id, TargetTimer::CloseExtraTab, EXTRA_TAB_LIFETIME);
        }
        self.clear_if_ending(lease);
    }
}
