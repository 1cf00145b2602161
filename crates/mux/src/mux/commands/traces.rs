//! Performance traces. Even one started on a page records the browser process, and with it the addresses that every
//! other tab loads. So a trace is served only while the lease has the browser to itself.

use crate::{
    address,
    ids::{CdpSessionId, LeaseId},
    mux::{Mux, call::Call, leases::SPARES},
    tables::targets::Target,
    wire::{CdpError, message::Message, object::object},
};

const NEXT_STEP: &str =
    "Use a browser of your own for it: `tabmux up --browser trace` or `tabmux run --browser trace`";

pub(crate) struct Trace {
    /// The session that the client started it on. `None` once that is gone.
    client: Option<CdpSessionId>,
    /// The session in Chrome: the client's own, or for a browser session the hub.
    source: CdpSessionId,
    lease: LeaseId,
    /// Whether somebody else has had a tab while it ran.
    invalidated: bool,
    /// Whether the client has been promised its data.
    released: bool,
}

impl Mux {
    pub(crate) fn start_trace(&mut self, call: Call) -> Result<(), CdpError> {
        let Call { caller, params } = call;
        if self.shows_others(caller.lease) {
            return Err(CdpError::refused(format!(
                "a trace records the whole browser, and would expose tabs that are not this lease's. {NEXT_STEP}"
            )));
        }
        if self.trace.is_some() {
            return Err(CdpError::new(
                -32000,
                "Tracing has already been started (possibly in another tab).",
            ));
        }
        self.require_room_for_stream(caller.lease)?;
        let source = match self.sessions.target_of(&caller.session) {
            Some(_) => caller.session.clone(),
            None => self.root.hub().ok_or_else(CdpError::no_session)?,
        };
        self.wake(&caller.session);
        self.trace = Some(Trace {
            client: Some(caller.session.clone()),
            source: source.clone(),
            lease: caller.lease,
            invalidated: false,
            released: false,
        });
        self.call(
            Some(&source.clone()),
            "Tracing.start",
            params,
            move |mux, outcome| {
                if outcome.is_err() {
                    mux.forget_trace_on(&source);
                }
                mux.reply(&caller, outcome);
            },
        );
        Ok(())
    }

    pub(crate) fn end_trace(&mut self, call: Call) -> Result<(), CdpError> {
        let trace = self.own_trace(&call)?;
        let source = trace.source.clone();
        trace.released = !trace.invalidated;
        if trace.released {
            return self.forward_to(Some(&source), call);
        }
        self.call_and_forget(Some(&source), "Tracing.end", object! {});
        Err(CdpError::refused(format!(
            "the trace was discarded: somebody else opened a tab while it ran, and it would expose them. {NEXT_STEP}"
        )))
    }

    pub(crate) fn forward_if_tracing(&mut self, call: Call) -> Result<(), CdpError> {
        let source = self.own_trace(&call)?.source.clone();
        self.forward_to(Some(&source), call)
    }

    fn own_trace(&mut self, call: &Call) -> Result<&mut Trace, CdpError> {
        match &mut self.trace {
            Some(trace) if trace.client.as_ref() == Some(&call.caller.session) => Ok(trace),
            _ => Err(CdpError::new(-32000, "Tracing is not started")),
        }
    }

    /// A `Tracing` event on a session in Chrome. Data goes on only if the client was promised it.
    pub(crate) fn on_trace_event(&mut self, source: &CdpSessionId, message: Message) {
        let Some(trace) = &self.trace else { return };
        if trace.source != *source {
            return;
        }
        let may_see = trace.released || message.method() == "Tracing.bufferUsage";
        let client = if may_see { trace.client.clone() } else { None };
        if message.method() == "Tracing.tracingComplete" {
            self.on_trace_complete(source, client, message);
        } else if let Some(client) = client {
            self.pass_event(&client, message);
        }
    }

    fn on_trace_complete(
        &mut self,
        source: &CdpSessionId,
        client: Option<CdpSessionId>,
        message: Message,
    ) {
        self.trace = None;
        match client {
            Some(client) if client == *source => self.pass_event(&client, message),
            Some(client) => {
                let params = self.register_stream(&client, source, message.params());
                self.emit(&client, message.method(), &params);
            }
            None => {
                if let Some(handle) = message.params().get::<String>("stream") {
                    self.call_and_forget(Some(source), "IO.close", object! {"handle": handle});
                }
            }
        }
    }

    /// Call when a lease is getting a tab.
    pub(crate) fn invalidate_trace_unless(&mut self, lease: LeaseId) {
        if let Some(trace) = &mut self.trace
            && lease != trace.lease
            && lease != SPARES
        {
            trace.invalidated = true;
        }
    }

    /// Call when it is known that a page is no lease's, and when any page has moved.
    pub(crate) fn invalidate_trace_if_others_show(&mut self) {
        let others_show = self
            .trace
            .as_ref()
            .is_some_and(|trace| self.shows_others(trace.lease));
        if others_show && let Some(trace) = &mut self.trace {
            trace.invalidated = true;
        }
    }

    fn shows_others(&self, lease: LeaseId) -> bool {
        self.targets
            .values()
            .any(|page| page.is_page() && self.is_somebody_elses(page, lease))
    }

    fn is_somebody_elses(&self, page: &Target, lease: LeaseId) -> bool {
        match page.owner() {
            None | Some(SPARES) => {
                let shows_nothing =
                    address::is_blank(page.url()) || page.url() == self.settings.card_url;
                !shows_nothing && !self.holds.is_undecided(page.info.id())
            }
            // A blank tab of another lease counts too, as its client may be about to load something.
            Some(owner) => owner != lease,
        }
    }

    /// Chrome ends a trace with its session, but the hub stays.
    pub(crate) fn drop_trace_of(&mut self, session: &CdpSessionId) {
        self.forget_trace_on(session);
        if let Some(trace) = &mut self.trace
            && trace.client.as_ref() == Some(session)
        {
            trace.client = None;
            let hub = trace.source.clone();
            self.call_and_forget(Some(&hub), "Tracing.end", object! {});
        }
    }

    fn forget_trace_on(&mut self, source: &CdpSessionId) {
        if self
            .trace
            .as_ref()
            .is_some_and(|trace| trace.source == *source)
        {
            self.trace = None;
        }
    }
}
