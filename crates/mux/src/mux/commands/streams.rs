//! `IO` on a browser session, which exists only here: each stream lives on the real session that made it.

use crate::{
    grouped::Grouped,
    ids::{CdpSessionId, JobId, LeaseId},
    limits,
    mux::{Mux, call::Call},
    wire::{
        CdpError,
        object::{Object, object},
    },
};

#[derive(Default)]
pub(crate) struct Streams {
    /// By the handle that the client knows.
    open: Grouped<LeaseId, String, Stream>,
    /// The calls in flight that will give a stream.
    opening: Grouped<LeaseId, JobId>,
}

#[derive(Clone)]
struct Stream {
    /// The browser session that may read it.
    client: CdpSessionId,
    /// The session in Chrome: an interceptor, or the hub.
    source: CdpSessionId,
    handle: String,
}

impl Streams {
    pub(crate) fn len(&self) -> usize {
        self.open.len() + self.opening.len()
    }

    /// The names of the lease's streams that `wanted` picks.
    fn select(&self, lease: LeaseId, wanted: impl Fn(&Stream) -> bool) -> Vec<String> {
        let picked = self.open.iter(&lease).filter(|(_, stream)| wanted(stream));
        picked.map(|(name, _)| name.clone()).collect()
    }
}

impl Mux {
    pub(super) fn require_room_for_stream(&mut self, lease: LeaseId) -> Result<(), CdpError> {
        for name in self.streams.select(lease, |stream| !self.is_open(stream)) {
            self.streams.open.remove(&lease, &name);
        }
        limits::STREAMS
            .check(self.streams.open.count(&lease) + self.streams.opening.count(&lease) + 1)
    }

    /// `Fetch.takeResponseBodyAsStream`, on the interceptor that holds the request.
    pub(super) fn open_stream(&mut self, source: CdpSessionId, call: Call) -> Result<(), CdpError> {
        let Call { caller, params } = call;
        let lease = caller.lease;
        self.require_room_for_stream(lease)?;
        let job = self.call(
            Some(&source.clone()),
            "Fetch.takeResponseBodyAsStream",
            params,
            move |mux, outcome| {
                let outcome =
                    outcome.map(|result| mux.register_stream(&caller.session, &source, result));
                mux.reply(&caller, outcome);
            },
        );
        self.streams.opening.insert(lease, job, ());
        self.after([job], move |mux| {
            mux.streams.opening.remove(&lease, &job);
        });
        Ok(())
    }

    /// Lets `client` read the `stream` that a result or event on `source` names, if it names one.
    pub(super) fn register_stream(
        &mut self,
        client: &CdpSessionId,
        source: &CdpSessionId,
        mut params: Object,
    ) -> Object {
        if let Some(session) = self.sessions.get(client)
            && let Some(handle) = params.get::<String>("stream")
        {
            let name = format!("{source}/{handle}");
            params.set("stream", &name);
            let stream = Stream {
                client: client.clone(),
                source: source.clone(),
                handle,
            };
            self.streams.open.insert(session.lease, name, stream);
        }
        params
    }

    /// `IO.read` and `IO.close`.
    pub(crate) fn call_on_stream(&mut self, mut call: Call) -> Result<(), CdpError> {
        let name: String = call.params.required("handle")?;
        let stream = match self.streams.open.get(&call.caller.lease, &name) {
            Some(stream) if stream.client == call.caller.session && self.is_open(stream) => {
                stream.clone()
            }
            _ => return Err(CdpError::new(-32602, "Invalid stream handle")),
        };
        if call.method() == "IO.close" {
            self.streams.open.remove(&call.caller.lease, &name);
        }
        call.params.set("handle", &stream.handle);
        self.forward_to(Some(&stream.source), call)
    }

    /// A stream ends with its source.
    fn is_open(&self, stream: &Stream) -> bool {
        self.helpers.get(&stream.source).is_some()
            || self.root.hub().as_ref() == Some(&stream.source)
    }

    /// The client's interceptors end with it, but the hub stays.
    pub(crate) fn close_streams_of(&mut self, lease: LeaseId, client: &CdpSessionId) {
        for name in self
            .streams
            .select(lease, |stream| stream.client == *client)
        {
            if let Some(stream) = self.streams.open.remove(&lease, &name)
                && self.root.hub().as_ref() == Some(&stream.source)
            {
                self.call_and_forget(
                    Some(&stream.source),
                    "IO.close",
                    object! {"handle": stream.handle},
                );
            }
        }
    }
}
