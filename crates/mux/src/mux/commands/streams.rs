//! `IO` on a browser session, which exists only here: each stream lives on the real session that made it.

use crate::{
    grouped::Grouped,
    ids::CdpSessionId,
    mux::{Mux, call::Call},
    wire::{
        CdpError,
        object::{Object, object},
    },
};

/// The streams that each browser session may read, by the handle that its client knows.
#[derive(Default)]
pub(crate) struct Streams(Grouped<CdpSessionId, String, Stream>);

#[derive(Clone)]
struct Stream {
    /// The session in Chrome: an interceptor, or the hub.
    source: CdpSessionId,
    handle: String,
}

impl Streams {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl Mux {
    /// `Fetch.takeResponseBodyAsStream`, on the interceptor that holds the request.
    pub(super) fn open_stream(&mut self, source: CdpSessionId, call: Call) -> Result<(), CdpError> {
        let Call { caller, params } = call;

        self.call(
            Some(&source.clone()),
            "Fetch.takeResponseBodyAsStream",
            params,
            move |mux, outcome| {
                let outcome =
                    outcome.map(|result| mux.register_stream(&caller.session, &source, result));
                mux.reply(&caller, outcome);
            },
        );
        Ok(())
    }

    /// Lets `client` read the `stream` that a result or event on `source` names, if it names one.
    pub(super) fn register_stream(
        &mut self,
        client: &CdpSessionId,
        source: &CdpSessionId,
        mut params: Object,
    ) -> Object {
        if self.sessions.contains(client)
            && let Some(handle) = params.get::<String>("stream")
        {
            let name = format!("{source}/{handle}");
            params.set("stream", &name);
            self.streams.0.insert(
                client.clone(),
                name,
                Stream {
                    source: source.clone(),
                    handle,
                },
            );
        }
        params
    }

    /// `IO.read` and `IO.close`.
    pub(crate) fn call_on_stream(&mut self, mut call: Call) -> Result<(), CdpError> {
        let name: String = call.params.required("handle")?;
        let client = &call.caller.session;
        let stream = if call.method() == "IO.close" {
            self.streams.0.remove(client, &name)
        } else {
            self.streams.0.get(client, &name).cloned()
        };
        match stream {
            Some(stream) if self.is_open(&stream) => {
                call.params.set("handle", &stream.handle);
                self.forward_to(Some(&stream.source), call)
            }
            _ => Err(CdpError::new(-32602, "Invalid stream handle")),
        }
    }

    /// A stream ends with its source.
    fn is_open(&self, stream: &Stream) -> bool {
        self.helpers.get(&stream.source).is_some()
            || self.root.hub().as_ref() == Some(&stream.source)
    }

    /// The client's interceptors end with it, but the hub stays.
    pub(crate) fn close_streams_of(&mut self, client: &CdpSessionId) {
        for stream in self.streams.0.remove_group(client).into_values() {
            if self.root.hub().as_ref() == Some(&stream.source) {
                self.call_and_forget(
                    Some(&stream.source),
                    "IO.close",
                    object! {"handle": stream.handle},
                );
            }
        }
    }
}
