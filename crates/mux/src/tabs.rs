//! Opening a tab for a lease, always in the background.

use crate::{
    LeaseId, Mux,
    ids::{ContextId, JobId, TargetId},
    targets::Kind,
    wire::{
        CdpError,
        object::{Object, object},
    },
};

pub(crate) const BLANK: &str = "about:blank";

/// The tab that stays in front of the agents' tabs in a headed window. A CDP click on a window's active tab takes
/// the keyboard from whatever the person is typing in; a click on a tab behind it does not.
pub(crate) const FRONT_URL: &str = "data:text/html,<title>tabmux</title><meta%20name=color-scheme%20content='light%20dark'>\
    <body%20style='font:16px/1.6%20system-ui;max-width:34em;margin:20vh%20auto;padding:1em'><h1>tabmux</h1>\
    <p>Agents%20work%20in%20the%20tabs%20behind%20this%20one.%20\
    While%20it%20is%20in%20front,%20their%20clicks%20leave%20your%20keyboard%20focus%20alone.\
    <p>Run%20<code>tabmux%20list</code>%20to%20see%20who%20they%20are.";

pub(crate) struct NewTab {
    pub url: String,
    /// One of the lease's own contexts, or `None` for its jar.
    pub context: Option<ContextId>,
    /// Further params for `Target.createTarget`.
    pub options: Object,
}

impl NewTab {
    pub(crate) fn blank() -> Self {
        Self { url: BLANK.to_owned(), context: None, options: Object::default() }
    }
}

impl Mux {
    /// `then` gets the page once the lease's clients have been told of it.
    pub(crate) fn open_tab(
        &mut self,
        lease: LeaseId,
        tab: NewTab,
        then: impl FnOnce(&mut Mux, Result<TargetId, CdpError>) + Send + 'static,
    ) {
        self.in_context(lease, tab.context, move |mux, context| {
            let context = match context {
                Ok(context) => context,
                Err(error) => return then(mux, Err(error)),
            };
            mux.spoil_trace_unless(lease);
            let job = mux.create_page(&tab.url, context, tab.options, move |mux, page| match page {
                Ok(page) => {
                    mux.grant(&page, lease);
                    if mux.targets.get(&page).is_some_and(|page| page.watch.is_none()) {
                        mux.watch(&page);
                    }
                    mux.when_announced(page.clone(), move |mux| then(mux, Ok(page)));
                }
                Err(error) => then(mux, Err(error)),
            });
            mux.count_creation(lease, job);
        });
    }

    fn create_page(
        &mut self,
        url: &str,
        context: Option<ContextId>,
        options: Object,
        then: impl FnOnce(&mut Mux, Result<TargetId, CdpError>) + Send + 'static,
    ) -> JobId {
        self.keep_a_tab_in_front(context.as_ref());
        let params = options.with("url", &url).with("browserContextId", &context).with("background", &true);
        let job = self.call(None, "Target.createTarget", params, |mux, outcome| {
            then(mux, outcome.and_then(|result| result.required("targetId")));
        });
        self.clues.creating.insert(job);
        self.after([job], move |mux| _ = mux.clues.creating.remove(&job));
        job
    }

    fn keep_a_tab_in_front(&mut self, context: Option<&ContextId>) {
        let key = context.cloned();
        let covered = self.targets.values().any(|page| {
            let here = context.map_or_else(|| self.is_shared(page), |context| page.context.as_ref() == Some(context));
            here && page.kind == Kind::Page && page.leases.is_empty() && page.hold.is_none()
                || here && page.first_url == FRONT_URL
        });
        if !self.settings.headed || covered || !self.root.making_front.insert(key.clone()) {
            return;
        }
        let params = object! {"url": FRONT_URL, "browserContextId": context, "background": true};
        self.call(None, "Target.createTarget", params, move |mux, _| _ = mux.root.making_front.remove(&key));
    }
}
