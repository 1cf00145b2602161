//! Performance traces. Even one started on a page records the browser process, and with it the addresses that every
//! other tab loads. So a trace is served only while the lease has the browser to itself.

use super::Call;
use crate::{
    LeaseId, Mux,
    ids::CdpSessionId,
    tabs::{BLANK, FRONT_URL},
    targets::Kind,
    wire::{CdpError, message::Message, object::object},
};

pub(crate) struct Trace {
    session: CdpSessionId,
    lease: LeaseId,
    /// Another lease got a tab while it ran.
    spoiled: bool,
    /// The client has been promised its data.
    released: bool,
}

const NEXT_STEP: &str = "Use a browser of your own for it: `tabmux up --browser trace` or `tabmux run --browser trace`";

impl Mux {
    fn shows_others(&self, lease: LeaseId) -> bool {
        self.targets.values().any(|page| {
            let idle = page.leases.is_empty() && (page.url() == BLANK || page.first_url == FRONT_URL);
            page.kind == Kind::Page && !page.leases.contains(&lease) && !idle
        })
    }

    pub(crate) fn start_trace(&mut self, call: Call) -> Result<(), CdpError> {
        if self.shows_others(call.caller.lease) {
            return Err(CdpError::refused(format!(
                "a trace records the whole browser, and would expose tabs that are not this lease's. {NEXT_STEP}"
            )));
        }
        if self.trace.is_some() {
            return Err(CdpError::new(-32000, "Tracing has already been started (possibly in another tab)."));
        }
        let session = call.caller.session.clone();
        self.trace =
            Some(Trace { session: session.clone(), lease: call.caller.lease, spoiled: false, released: false });
        self.wake(&session);
        self.call(Some(&session.clone()), &call.method, call.params, move |mux, outcome| {
            if outcome.is_err() {
                mux.drop_trace_of(&session);
            }
            mux.reply(&call.caller, outcome);
        });
        Ok(())
    }

    pub(crate) fn end_trace(&mut self, call: Call) -> Result<(), CdpError> {
        let spoiled = self.own_trace(&call)?.spoiled || self.shows_others(call.caller.lease);
        self.own_trace(&call)?.released = !spoiled;
        if !spoiled {
            return self.forward(call);
        }
        self.tell(Some(&call.caller.session), "Tracing.end", object! {});
        Err(CdpError::refused(format!(
            "the trace was discarded: somebody else opened a tab while it ran, and it would expose them. {NEXT_STEP}"
        )))
    }

    pub(crate) fn forward_if_tracing(&mut self, call: Call) -> Result<(), CdpError> {
        self.own_trace(&call)?;
        self.forward(call)
    }

    fn own_trace(&mut self, call: &Call) -> Result<&mut Trace, CdpError> {
        let trace = self.trace.as_mut().filter(|trace| trace.session == call.caller.session);
        trace.ok_or_else(|| CdpError::new(-32000, "Tracing is not started"))
    }

    /// Whether a trace's data may reach the session.
    pub(crate) fn admit_trace_event(&mut self, session: &CdpSessionId, message: &Message) -> bool {
        let released = self.trace.as_ref().is_some_and(|trace| trace.session == *session && trace.released);
        if message.method() == "Tracing.tracingComplete" {
            self.drop_trace_of(session);
            if let Some(handle) = message.params().get::<String>("stream").filter(|_| !released) {
                self.tell(Some(session), "IO.close", object! {"handle": handle});
            }
        }
        released
    }

    pub(crate) fn spoil_trace_unless(&mut self, lease: LeaseId) {
        if let Some(trace) = self.trace.as_mut().filter(|trace| trace.lease != lease) {
            trace.spoiled = true;
        }
    }

    pub(crate) fn drop_trace_of(&mut self, session: &CdpSessionId) {
        self.trace.take_if(|trace| trace.session == *session);
    }
}
