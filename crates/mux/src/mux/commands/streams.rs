//! `IO` on a browser session, which exists only here: each stream lives on the real session that made it.

use super::Call;
use crate::{
    Mux,
    ids::CdpSessionId,
    wire::{CdpError, object::Object},
};

impl Mux {
    /// Lets `client` read the `stream` that a result or event on `source` names, if it names one.
    pub(crate) fn register_stream(
        &mut self,
        client: &CdpSessionId,
        source: &CdpSessionId,
        params: Object,
    ) -> Object {
        let (Some(handle), Some(session)) = (
            params.get::<String>("stream"),
            self.sessions.get_mut(client),
        ) else {
            return params;
        };
        let name = format!("{source}/{handle}");
        session
            .streams
            .insert(name.clone(), (source.clone(), handle));
        params.with("stream", &name)
    }

    /// `IO.read` and `IO.close`.
    pub(crate) fn call_on_stream(&mut self, call: Call) -> Result<(), CdpError> {
        let name: String = call.params.required("handle")?;
        let streams = &mut self
            .sessions
            .get_mut(&call.caller.session)
            .ok_or_else(CdpError::no_session)?
            .streams;
        let stream = if call.method == "IO.close" {
            streams.remove(&name)
        } else {
            streams.get(&name).cloned()
        };
        let live = |source: &CdpSessionId| {
            self.helpers.contains_key(source) || self.root.hub.as_ref() == Some(source)
        };
        let (source, handle) = stream
            .filter(|(source, _)| live(source))
            .ok_or_else(|| CdpError::new(-32602, "Invalid stream handle"))?;
        self.relay(
            call.caller,
            Some(&source),
            &call.method,
            &call.params.with("handle", &handle).to_vec(),
        );
        Ok(())
    }
}
