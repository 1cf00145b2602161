//! A client's call, on its way through the multiplexer.

use std::{sync::Arc, time::Duration};

use crate::{
    ids::{CdpSessionId, ConnectionId, LeaseId},
    log,
    wire::object::Object,
};

/// Who made a call, and so where its reply goes.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub connection: ConnectionId,
    pub lease: LeaseId,
    pub session: CdpSessionId,
    /// The client's own id for the call.
    pub id: i32,
    pub method: Arc<str>,
    pub called_at: Duration,
}

impl Caller {
    pub(crate) fn client(&self) -> log::Client {
        log::Client {
            lease: self.lease,
            connection: self.connection,
        }
    }
}

/// A call whose params have been read, for a handler.
pub(crate) struct Call {
    pub caller: Caller,
    pub params: Object,
}

impl Call {
    pub(crate) fn method(&self) -> &str {
        &self.caller.method
    }
}
