//! The calls that the policy does not simply forward or refuse.
//!
//! A handler either returns an error or sees to it that the call gets exactly one reply.

mod attaching;
pub(crate) mod auto_attach;
pub(crate) mod certificates;
mod contexts;
pub(crate) mod discovery;
pub(crate) mod interception;
mod jar;
mod pages;
pub(crate) mod streams;
mod trace_filter;
pub(crate) mod traces;
mod uploads;
pub(crate) mod windows;

use super::{
    Mux,
    call::{Call, Caller},
};
use crate::{
    action::CloseReason,
    ids::{CdpSessionId, ContextId, JobId},
    wire::{
        CdpError,
        object::{Object, object},
    },
};

impl Mux {
    /// Sends a call on to the session that it came on.
    pub(crate) fn forward_raw(&mut self, caller: Caller, method: &str, params: &[u8]) {
        let session = caller.session.clone();
        if let Err(error) = self.require_renderer(&session, method) {
            self.reply(&caller, Err(error));
            return;
        }
        self.note_if_acting(&caller, method);
        self.poll_active_tabs();
        self.wake(&session);
        self.relay(caller, Some(&session), method, params);
    }

    /// Sends on the params as we read them, so that Chrome cannot read them otherwise.
    pub(crate) fn forward(&mut self, call: Call) -> Result<(), CdpError> {
        let method = call.caller.method.clone();
        self.forward_raw(call.caller, &method, &call.params.to_vec());
        Ok(())
    }

    /// Like [`Self::forward`], to another session or to the root.
    pub(crate) fn forward_to(
        &mut self,
        session: Option<&CdpSessionId>,
        call: Call,
    ) -> Result<(), CdpError> {
        let method = call.caller.method.clone();
        self.relay(call.caller, session, &method, &call.params.to_vec());
        Ok(())
    }

    pub(crate) fn answer(&mut self, call: &Call, result: Object) -> Result<(), CdpError> {
        self.reply(&call.caller, Ok(result));
        Ok(())
    }

    /// Answers with an empty success once the jobs have finished.
    pub(crate) fn answer_after(
        &mut self,
        jobs: impl IntoIterator<Item = JobId>,
        call: Call,
    ) -> Result<(), CdpError> {
        self.after(jobs, move |mux| mux.reply(&call.caller, Ok(object! {})));
        Ok(())
    }

    /// Runs the rest of a handler once the context that the call means exists, unless the session has ended by then.
    /// Only the shared jar is `None` for `handler`.
    pub(crate) fn in_named_context(
        &mut self,
        call: Call,
        handler: impl FnOnce(&mut Mux, Call, Option<ContextId>) -> Result<(), CdpError> + Send + 'static,
    ) -> Result<(), CdpError> {
        let context = self.context_named_in(&call)?;
        self.in_context(call.caller.lease, context, move |mux, context| {
            mux.continue_call(call, |mux, call| handler(mux, call, context?));
        });
        Ok(())
    }

    /// Runs the rest of a handler that has had to wait, unless the session has ended meanwhile.
    pub(crate) fn continue_call(
        &mut self,
        call: Call,
        handler: impl FnOnce(&mut Mux, Call) -> Result<(), CdpError>,
    ) {
        let caller = call.caller.clone();
        let served = if self.sessions.contains(&caller.session) {
            handler(self, call)
        } else {
            Err(CdpError::no_session())
        };
        if let Err(error) = served {
            self.reply(&caller, Err(error));
        }
    }

    pub(crate) fn get_version(&mut self, call: Call) -> Result<(), CdpError> {
        self.answer(&call, self.root.version().clone())
    }

    pub(crate) fn close_own_connection(&mut self, call: Call) -> Result<(), CdpError> {
        self.reply(&call.caller, Ok(object! {}));
        self.close(call.caller.connection, CloseReason::Requested);
        Ok(())
    }
}
