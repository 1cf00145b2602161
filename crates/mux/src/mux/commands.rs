//! The calls that the policy does not simply forward or refuse.
//!
//! A handler either returns an error or sees to it that the call gets exactly one reply.

mod attaching;
pub(crate) mod contexts;
pub(crate) mod discovery;
mod interception;
mod jar;
mod pages;
mod streams;
pub(crate) mod traces;
mod uploads;
pub(crate) mod windows;

use crate::{
    CloseReason, Mux,
    mux::connections::Caller,
    wire::{
        CdpError,
        object::{Object, object},
    },
};

pub(crate) struct Call {
    pub caller: Caller,
    pub method: String,
    pub params: Object,
}

impl Mux {
    /// Sends a call on to the session that it came on.
    pub(crate) fn forward_raw(&mut self, caller: Caller, method: &str, params: &[u8]) {
        let session = caller.session.clone();
        if let Err(error) = self.require_renderer(&session, method) {
            return self.reply(&caller, Err(error));
        }
        self.poll_active_tabs();
        self.wake(&session);
        self.relay(caller, Some(&session), method, params);
    }

    /// Sends on the params as we read them, so that Chrome cannot read them otherwise.
    pub(crate) fn forward(&mut self, call: Call) -> Result<(), CdpError> {
        self.forward_raw(call.caller, &call.method, &call.params.to_vec());
        Ok(())
    }

    pub(crate) fn answer(&mut self, call: &Call, result: Object) -> Result<(), CdpError> {
        self.reply(&call.caller, Ok(result));
        Ok(())
    }

    pub(crate) fn get_version(&mut self, call: Call) -> Result<(), CdpError> {
        self.answer(&call, self.root.version.clone())
    }

    pub(crate) fn close_own_connection(&mut self, call: Call) -> Result<(), CdpError> {
        self.answer(&call, object! {})?;
        self.close(call.caller.connection, CloseReason::Requested);
        Ok(())
    }
}
