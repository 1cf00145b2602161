//! Performance traces. Even one started on a page records the whole browser, and with it what every other tab loads. So
//! if anybody else has a tab while it runs, the client gets only [its page's part](super::trace_filter).

use std::{collections::VecDeque, time::Duration};

use serde_json::value::RawValue;

use super::trace_filter::{self, EventFilter, StreamFilter};
use crate::{
    address,
    grouped::Grouped,
    ids::{CdpSessionId, LeaseId, TargetId},
    mux::{Mux, call::Call, leases::SPARES},
    tables::targets::Target,
    tables::timers::Timer,
    wire::{CdpError, message::Message, object::object},
};

const NEXT_STEP: &str = "Start it on a page, as JSON and with the category disabled-by-default-devtools.timeline, \
    or add --own to `tabmux run`, `up` or `mcp` for a Chrome of the lease's own";

/// Chrome records one trace at a time, so a lease waits this long for another's to end.
const LONGEST_WAIT: Duration = Duration::from_secs(25);
/// A stream is filtered in pieces of this size, so that other leases' calls pass in between.
const READ_BYTES: u32 = 256 * 1024;

#[derive(Default)]
pub(crate) struct Traces {
    running: Option<Trace>,
    /// The calls of `Tracing.start` that wait for that one to end, oldest first.
    waiting: VecDeque<Call>,
    /// The finished traces that are filtered as they are read. Any session on a page can read the page's streams.
    streams: Grouped<TargetId, String, StreamFilter>,
}

impl Traces {
    pub(crate) fn forget_target(&mut self, id: &TargetId) {
        self.streams.remove_group(id);
    }

    pub(crate) fn len(&self) -> usize {
        usize::from(self.running.is_some()) + self.waiting.len() + self.streams.len()
    }
}

struct Trace {
    /// The session that the client started it on. `None` once that is gone.
    client: Option<CdpSessionId>,
    /// The session in Chrome: the client's own, or for a browser session the hub.
    source: CdpSessionId,
    lease: LeaseId,
    /// Whether somebody else has had a tab while it ran.
    invalidated: bool,
    /// Whether the client has been promised its data.
    released: bool,
    /// Set if the page's part can be told from the rest.
    filter: Option<EventFilter>,
}

impl Mux {
    pub(crate) fn start_trace(&mut self, call: Call) -> Result<(), CdpError> {
        let lease = call.caller.lease;
        let is_on_page = self.sessions.target_of(&call.caller.session).is_some();
        let is_filterable = is_on_page && trace_filter::can_filter(&call.params);
        let others_show = self.shows_others(lease);
        if others_show && !is_filterable {
            return Err(CdpError::refused(format!(
                "this trace records the whole browser, and would expose tabs that are not this lease's. {NEXT_STEP}"
            )));
        }
        if let Some(running) = &self.traces.running {
            let mut waiting = self.traces.waiting.iter();
            if running.lease == lease || waiting.any(|other| other.caller.lease == lease) {
                return Err(CdpError::new(
                    -32000,
                    "Tracing has already been started (possibly in another tab).",
                ));
            }
            self.traces.waiting.push_back(call);
            self.set_timer(Timer::StopAwaitingTrace, LONGEST_WAIT);
            return Ok(());
        }
        let Call { caller, params } = call;
        self.require_room_for_stream(caller.lease)?;
        let source = match self.sessions.target_of(&caller.session) {
            Some(_) => caller.session.clone(),
            None => self.root.hub().ok_or_else(CdpError::no_session)?,
        };
        self.wake(&caller.session);
        self.traces.running = Some(Trace {
            client: Some(caller.session.clone()),
            source: source.clone(),
            lease: caller.lease,
            invalidated: others_show,
            released: false,
            filter: is_filterable.then(EventFilter::default),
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
        if !trace.released && !trace.invalidated {
            trace.filter = None;
        }
        trace.released |= !trace.invalidated || trace.filter.is_some();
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
        match &mut self.traces.running {
            Some(trace) if trace.client.as_ref() == Some(&call.caller.session) => Ok(trace),
            _ => Err(CdpError::new(-32000, "Tracing is not started")),
        }
    }

    /// A `Tracing` event on a session in Chrome. Data goes on only if the client was promised it.
    pub(crate) fn on_trace_event(&mut self, source: &CdpSessionId, message: Message) {
        let Some(trace) = &mut self.traces.running else {
            return;
        };
        if trace.source != *source {
            return;
        }
        let may_see = trace.released || message.method() == "Tracing.bufferUsage";
        let client = if may_see { trace.client.clone() } else { None };
        match (message.method(), client, &mut trace.filter) {
            ("Tracing.tracingComplete", client, _) => {
                self.on_trace_complete(source, client, message)
            }
            ("Tracing.dataCollected", Some(client), Some(filter)) => {
                let mut events: Vec<Box<RawValue>> =
                    message.params().get("value").unwrap_or_default();
                events.retain(|event| filter.admits(event));
                self.emit(&client, message.method(), &object! {"value": events});
            }
            (_, Some(client), _) => self.pass_event(&client, message),
            (_, None, _) => {}
        }
    }

    fn on_trace_complete(
        &mut self,
        source: &CdpSessionId,
        client: Option<CdpSessionId>,
        message: Message,
    ) {
        let filter = self.traces.running.take().and_then(|trace| trace.filter);
        let handle: Option<String> = message.params().get("stream");
        match client {
            Some(client) if client == *source => {
                if let Some(filter) = filter
                    && let Some(handle) = handle
                    && let Some(page) = self.sessions.target_of(source).cloned()
                {
                    self.traces
                        .streams
                        .insert(page, handle, StreamFilter::new(filter));
                }
                self.pass_event(&client, message);
            }
            Some(client) => {
                let params = self.register_stream(&client, source, message.params());
                self.emit(&client, message.method(), &params);
            }
            None => {
                if let Some(handle) = handle {
                    self.call_and_forget(Some(source), "IO.close", object! {"handle": handle});
                }
            }
        }
        self.start_waiting_trace();
    }

    fn start_waiting_trace(&mut self) {
        while self.traces.running.is_none()
            && let Some(call) = self.traces.waiting.pop_front()
        {
            self.continue_call(call, Mux::start_trace);
        }
        if self.traces.waiting.is_empty() {
            self.timers.cancel(&Timer::StopAwaitingTrace);
        }
    }

    pub(crate) fn refuse_traces_that_waited_long(&mut self) {
        while let Some(oldest) = self.traces.waiting.front() {
            let due = oldest.caller.called_at + LONGEST_WAIT;
            if due > self.now {
                self.timers.set(Timer::StopAwaitingTrace, due);
                return;
            }
            let caller = oldest.caller.clone();
            self.traces.waiting.pop_front();
            let why = "another lease is recording a trace, and Chrome records one at a time. \
                Try again, or add --own to `tabmux run`, `up` or `mcp` for a Chrome of the lease's own";
            self.reply(&caller, Err(CdpError::refused(why)));
        }
    }

    /// `IO.read` and `IO.close` on a target's session.
    pub(crate) fn call_on_target_stream(&mut self, mut call: Call) -> Result<(), CdpError> {
        let handle: String = call.params.required("handle")?;
        let target = self.sessions.target_of(&call.caller.session).cloned();
        let Some(page) = target.filter(|page| self.traces.streams.get(page, &handle).is_some())
        else {
            return self.forward(call);
        };
        if call.method() == "IO.close" {
            self.traces.streams.remove(&page, &handle);
            call.params = object! {"handle": handle};
            return self.forward(call);
        }
        let params = object! {"handle": handle, "size": READ_BYTES};
        let session = call.caller.session.clone();
        self.call(Some(&session), "IO.read", params, move |mux, outcome| {
            let filtered = outcome.and_then(|piece| {
                let filter = mux.traces.streams.get_mut(&page, &handle);
                filter.ok_or_else(CdpError::no_target)?.pass(piece)
            });
            mux.reply(&call.caller, filtered);
        });
        Ok(())
    }

    /// Call when a lease is getting a tab.
    pub(crate) fn invalidate_trace_unless(&mut self, lease: LeaseId) {
        if let Some(trace) = &mut self.traces.running
            && lease != trace.lease
            && lease != SPARES
        {
            trace.invalidated = true;
        }
    }

    /// Call when it is known that a page is no lease's, and when any page has moved.
    pub(crate) fn invalidate_trace_if_others_show(&mut self) {
        let others_show = self
            .traces
            .running
            .as_ref()
            .is_some_and(|trace| self.shows_others(trace.lease));
        if others_show && let Some(trace) = &mut self.traces.running {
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
        if let Some(trace) = &mut self.traces.running
            && trace.client.as_ref() == Some(session)
        {
            trace.client = None;
            let hub = trace.source.clone();
            self.call_and_forget(Some(&hub), "Tracing.end", object! {});
        }
    }

    fn forget_trace_on(&mut self, source: &CdpSessionId) {
        if self
            .traces
            .running
            .as_ref()
            .is_some_and(|trace| trace.source == *source)
        {
            self.traces.running = None;
            self.start_waiting_trace();
        }
    }
}
