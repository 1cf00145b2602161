//! Performance traces. Even one started on a page records the browser process, and with it the addresses that every
//! other tab loads. So a trace is served only while the lease has the browser to itself.

use super::Call;
use crate::{
    LeaseId, Mux,
    ids::CdpSessionId,
    mux::spares::SPARES,
    mux::tabs::BLANK,
    mux::targets::Kind,
    wire::{CdpError, message::Message, object::object},
};

pub(crate) struct Trace {
    /// The session that the client started it on. `None` once that is gone.
    client: Option<CdpSessionId>,
    /// The session in Chrome: the client's own, or for a browser session the hub.
    source: CdpSessionId,
    lease: LeaseId,
    /// Somebody else had a tab while it ran.
    invalidated: bool,
    /// The client has been promised its data.
    released: bool,
}

const NEXT_STEP: &str =
    "Use a browser of your own for it: `tabmux up --browser trace` or `tabmux run --browser trace`";

impl Mux {
    fn shows_others(&self, lease: LeaseId) -> bool {
        self.targets.values().any(|page| {
            // A blank tab of another lease counts too, as its client may be about to load something.
            let nobodys = page.owner().is_none_or(|owner| owner == SPARES);
            let undecided = page.hold.as_ref().is_some_and(|hold| !hold.decided);
            let idle = nobodys
                && (undecided
                    || ["", BLANK, &self.settings.card_url].contains(&page.url().as_str()));
            page.kind == Kind::Page && !page.leases.contains(&lease) && !idle
        })
    }

    pub(crate) fn start_trace(&mut self, call: Call) -> Result<(), CdpError> {
        let (client, lease) = (call.caller.session.clone(), call.caller.lease);
        if self.shows_others(lease) {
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
        let hub = self
            .root
            .hub
            .clone()
            .filter(|_| self.sessions[&client].target.is_none());
        let source = hub.unwrap_or(client.clone());
        self.wake(&client);
        self.trace = Some(Trace {
            client: Some(client),
            source: source.clone(),
            lease,
            invalidated: false,
            released: false,
        });
        self.call(
            Some(&source.clone()),
            &call.method,
            call.params,
            move |mux, outcome| {
                mux.trace
                    .take_if(|trace| trace.source == source && outcome.is_err());
                mux.reply(&call.caller, outcome);
            },
        );
        Ok(())
    }

    pub(crate) fn end_trace(&mut self, call: Call) -> Result<(), CdpError> {
        let trace = self.own_trace(&call)?;
        trace.released = !trace.invalidated;
        if trace.released {
            return self.forward_if_tracing(call);
        }
        let source = trace.source.clone();
        self.call_and_forget(Some(&source), "Tracing.end", object! {});
        Err(CdpError::refused(format!(
            "the trace was discarded: somebody else opened a tab while it ran, and it would expose them. {NEXT_STEP}"
        )))
    }

    pub(crate) fn forward_if_tracing(&mut self, call: Call) -> Result<(), CdpError> {
        let source = self.own_trace(&call)?.source.clone();
        self.relay(
            call.caller,
            Some(&source),
            &call.method,
            &call.params.to_vec(),
        );
        Ok(())
    }

    fn own_trace(&mut self, call: &Call) -> Result<&mut Trace, CdpError> {
        let trace = self
            .trace
            .as_mut()
            .filter(|trace| trace.client.as_ref() == Some(&call.caller.session));
        trace.ok_or_else(|| CdpError::new(-32000, "Tracing is not started"))
    }

    /// A `Tracing` event on a session in Chrome. Data goes on only if the client was promised it.
    pub(crate) fn on_trace_event(&mut self, source: &CdpSessionId, message: Message) {
        let Some(trace) = self.trace.as_ref().filter(|trace| trace.source == *source) else {
            return;
        };
        let client = trace
            .client
            .clone()
            .filter(|_| trace.released || message.method() == "Tracing.bufferUsage");
        if message.method() != "Tracing.tracingComplete" {
            if let Some(client) = client {
                self.pass_event(&client, message);
            }
            return;
        }
        self.trace = None;
        match (client, message.params().get::<String>("stream")) {
            (Some(client), _) if client == *source => self.pass_event(&client, message),
            (Some(client), _) => {
                let params = self.register_stream(&client, source, message.params());
                self.emit(&client, message.method(), &params);
            }
            (None, Some(handle)) => {
                _ = self.call_and_forget(Some(source), "IO.close", object! {"handle": handle})
            }
            (None, None) => {}
        }
    }

    /// Call when a lease is getting a tab.
    pub(crate) fn invalidate_trace_unless(&mut self, lease: LeaseId) {
        if let Some(trace) = self
            .trace
            .as_mut()
            .filter(|trace| ![trace.lease, SPARES].contains(&lease))
        {
            trace.invalidated = true;
        }
    }

    /// Call when it is known that a page is no lease's, and when any page has moved.
    pub(crate) fn invalidate_trace_if_others_show(&mut self) {
        if self
            .trace
            .as_ref()
            .is_some_and(|trace| self.shows_others(trace.lease))
        {
            self.trace
                .iter_mut()
                .for_each(|trace| trace.invalidated = true);
        }
    }

    /// Chrome ends a trace with its session, but the hub stays.
    pub(crate) fn drop_trace_of(&mut self, session: &CdpSessionId) {
        self.trace.take_if(|trace| trace.source == *session);
        if let Some(trace) = self
            .trace
            .as_mut()
            .filter(|trace| trace.client.as_ref() == Some(session))
        {
            trace.client = None;
            let source = trace.source.clone();
            self.call_and_forget(Some(&source), "Tracing.end", object! {});
        }
    }
}
