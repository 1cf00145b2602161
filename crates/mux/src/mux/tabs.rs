//! Opening a tab for a lease, always in the background.

use crate::{
    LeaseId, Mux,
    ids::{ContextId, TargetId},
    wire::{
        CdpError,
        object::{Object, object},
    },
};

pub(crate) const BLANK: &str = "about:blank";

pub(crate) struct NewTab {
    pub url: String,
    /// One of the lease's own contexts, or `None` for its jar.
    pub context: Option<ContextId>,
    /// Further params for `Target.createTarget`.
    pub options: Object,
}

impl NewTab {
    pub(crate) fn blank() -> Self {
        Self {
            url: BLANK.to_owned(),
            context: None,
            options: Object::default(),
        }
    }
}

impl Mux {
    /// `then` gets the page once the lease's clients have been told of it.
    pub(crate) fn open_tab(
        &mut self,
        lease: LeaseId,
        NewTab {
            url,
            context,
            options,
        }: NewTab,
        then: impl FnOnce(&mut Mux, Result<TargetId, CdpError>) + Send + 'static,
    ) {
        let job = self.begin_creation(lease);
        // A page that is created with its address asks for it before any session can intercept.
        let intercepted = url != BLANK && self.intercepts(lease);
        let (url, onward) = if intercepted {
            (BLANK.to_owned(), Some(url))
        } else {
            (url, None)
        };
        let then = move |mux: &mut Mux, page: Result<TargetId, CdpError>| {
            let watch = page
                .as_ref()
                .ok()
                .and_then(|page| mux.targets.get(page)?.watch.clone());
            if let (Some(watch), Some(url)) = (watch, onward) {
                mux.call_and_forget(Some(&watch), "Page.navigate", object! {"url": url});
            }
            then(mux, page);
            mux.finish_job(job);
        };
        self.in_context(lease, context, move |mux, context| match context {
            Err(error) => then(mux, Err(error)),
            Ok(context)
                if url != BLANK || !options.is_empty() || !mux.capabilities.may_open_own_tabs =>
            {
                mux.create_tab(lease, &url, context, options, then)
            }
            Ok(context) => mux.take_spare_tab(context.clone(), move |mux, spare| match spare {
                Some(page) => mux.hand_over(page, lease, then),
                None => mux.create_tab(lease, BLANK, context, options, then),
            }),
        });
    }

    /// Has Chrome make a tab. `context` is `None` only for the shared jar.
    pub(crate) fn create_tab(
        &mut self,
        lease: LeaseId,
        url: &str,
        context: Option<ContextId>,
        options: Object,
        then: impl FnOnce(&mut Mux, Result<TargetId, CdpError>) + Send + 'static,
    ) {
        self.invalidate_trace_unless(lease);
        self.keep_a_tab_in_front(context.as_ref());
        let params = self
            .for_lease(lease, options)
            .with("url", &url)
            .with("browserContextId", &context)
            .with("background", &true);
        let job = self.call(
            None,
            "Target.createTarget",
            params,
            move |mux, outcome| match outcome.and_then(|result| result.required("targetId")) {
                Ok(page) => mux.hand_over(page, lease, then),
                Err(error) => then(mux, Err(error)),
            },
        );
        self.ownership.creating.insert(job);
        self.after([job], move |mux| _ = mux.ownership.creating.remove(&job));
    }

    fn hand_over(
        &mut self,
        page: TargetId,
        lease: LeaseId,
        then: impl FnOnce(&mut Mux, Result<TargetId, CdpError>) + Send + 'static,
    ) {
        self.give_target(&page, lease);
        if self
            .targets
            .get(&page)
            .is_some_and(|page| page.watch.is_none() && self.capabilities.auto_attaches_root)
        {
            self.watch(&page);
        }
        self.when_announced(page.clone(), move |mux| then(mux, Ok(page)));
    }
}
