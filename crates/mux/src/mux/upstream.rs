//! Calls to Chrome, and waiting for their replies or for other jobs.

use std::time::Duration;

use bytes::BytesMut;

use super::{Mux, call::Caller};
use crate::{
    action::Action,
    bridge::Bridge,
    capabilities::Capabilities,
    ids::{CdpSessionId, JobId, LeaseId, TargetId},
    log::{self, Direction},
    tables::{jobs::Jobs, pending::PendingCalls},
    wire::{
        CdpError, Outcome,
        message::{self, Message},
        object::{Object, object},
    },
};

/// What is to be done with the result of some work, once there is one.
pub(crate) trait Then<T>: FnOnce(&mut Mux, T) + Send + 'static {}

impl<T, F: FnOnce(&mut Mux, T) + Send + 'static> Then<T> for F {}

type AfterJobs = Box<dyn FnOnce(&mut Mux) + Send>;

pub(crate) struct Upstream {
    /// It stands in for a browser session where the upstream has none.
    bridge: Option<Bridge>,
    pending: PendingCalls<Pending>,
    jobs: Jobs<AfterJobs>,
}

struct Pending {
    sent_at: Duration,
    waiter: Waiter,
}

enum Waiter {
    /// The reply goes to a client unread.
    Client(Caller),
    Mux(OwnCall),
}

struct OwnCall {
    method: &'static str,
    job: JobId,
    then: Box<dyn Then<Outcome>>,
}

impl Waiter {
    fn client(&self) -> Option<log::Client> {
        match self {
            Self::Client(caller) => Some(caller.client()),
            Self::Mux(_) => None,
        }
    }

    fn method(&self) -> &str {
        match self {
            Self::Client(caller) => &caller.method,
            Self::Mux(call) => call.method,
        }
    }
}

impl Upstream {
    pub(crate) fn new(run: u32, capabilities: Capabilities) -> Self {
        let bridge = if capabilities.has_browser_session {
            None
        } else {
            Some(Bridge::default())
        };
        Self {
            bridge,
            pending: PendingCalls::new(run),
            jobs: Jobs::new(),
        }
    }

    /// Gives the message, unless it cannot be read or the bridge takes it.
    pub(crate) fn receive(&mut self, bytes: BytesMut) -> Option<Message> {
        let message = parse(bytes)?;
        match &mut self.bridge {
            Some(bridge) => bridge.receive(message),
            None => Some(message),
        }
    }

    /// The next message that the bridge has made in Chrome's name.
    pub(crate) fn poll_bridged_message(&mut self) -> Option<Message> {
        let bridge = self.bridge.as_mut()?;
        while let Some(bytes) = bridge.poll_for_mux() {
            if let Some(message) = parse(bytes) {
                return Some(message);
            }
        }
        None
    }

    pub(crate) fn poll_bridged_command(&mut self) -> Option<Vec<u8>> {
        self.bridge.as_mut()?.poll_for_extension()
    }

    pub(crate) fn unplug(&mut self) {
        if let Some(bridge) = &mut self.bridge {
            bridge.unplug();
        }
    }

    pub(crate) fn reattach_if_lost(&mut self, page: &TargetId) {
        if let Some(bridge) = &mut self.bridge {
            bridge.reattach_if_lost(&page.as_str().into());
        }
    }

    pub(crate) fn awaits_chrome(&self) -> bool {
        self.pending.len() > 0
    }

    /// Whether a client waits for Chrome's answer on this session.
    pub(crate) fn has_client_call_on(&self, session: &CdpSessionId) -> bool {
        let calls = self.pending.ids_on(session);
        let mut calls = calls.into_iter().filter_map(|id| self.pending.get(id));
        calls.any(|call| call.waiter.client().is_some())
    }

    /// Gives the lease's clients that wait for Chrome, whose replies will then be dropped.
    pub(crate) fn take_calls_of(&mut self, lease: LeaseId) -> Vec<Caller> {
        let mut callers = Vec::new();
        for id in self.pending.ids() {
            if let Some(Pending {
                waiter: Waiter::Client(caller),
                ..
            }) = self.pending.get(id)
                && caller.lease == lease
            {
                callers.push(caller.clone());
                self.pending.remove(id);
            }
        }
        callers
    }

    pub(crate) fn len(&self) -> usize {
        self.pending.len() + self.jobs.len()
    }

    pub(crate) fn bridge_len(&self) -> usize {
        self.bridge.as_ref().map_or(0, Bridge::len)
    }
}

impl Mux {
    /// Calls a method on a session, or on the root. `then` runs exactly once, with an error if the session ends.
    pub(crate) fn call(
        &mut self,
        session: Option<&CdpSessionId>,
        method: &'static str,
        params: Object,
        then: impl Then<Outcome>,
    ) -> JobId {
        let job = self.begin_job();
        let call = OwnCall {
            method,
            job,
            then: Box::new(then),
        };
        self.send(session, method, &params.to_vec(), Waiter::Mux(call));
        job
    }

    /// Calls a method whose outcome changes nothing here. A failure is logged, as that of any call of our own is.
    pub(crate) fn call_and_forget(
        &mut self,
        session: Option<&CdpSessionId>,
        method: &'static str,
        params: Object,
    ) -> JobId {
        self.call(session, method, params, |_, _| {})
    }

    /// Calls a method for a client, which gets Chrome's reply as it is.
    pub(crate) fn relay(
        &mut self,
        caller: Caller,
        session: Option<&CdpSessionId>,
        method: &str,
        params: &[u8],
    ) {
        self.send(session, method, params, Waiter::Client(caller));
    }

    fn send(
        &mut self,
        session: Option<&CdpSessionId>,
        method: &str,
        params: &[u8],
        waiter: Waiter,
    ) {
        let client = waiter.client();
        let id = self.upstream.pending.add(
            session,
            Pending {
                sent_at: self.now,
                waiter,
            },
        );
        log::call(Direction::MuxToChrome, client, id, method);
        if let Some(bridge) = &mut self.upstream.bridge {
            bridge.command(id, session, method, params);
        } else {
            let command = message::command(id, method, params, session);
            self.actions.push_back(Action::ToChrome(command));
        }
    }

    /// Opens a session on a target, below the hub.
    pub(crate) fn attach(
        &mut self,
        target: &TargetId,
        then: impl Then<Result<CdpSessionId, CdpError>>,
    ) -> JobId {
        let hub = self.root.hub();
        let params = object! {"targetId": target, "flatten": true};
        self.call(
            hub.as_ref(),
            "Target.attachToTarget",
            params,
            |mux, outcome| {
                let session = outcome.and_then(|result| result.required("sessionId"));
                then(mux, session);
            },
        )
    }

    /// Ends a session that [`Self::attach`] opened.
    pub(crate) fn detach(&mut self, session: &CdpSessionId) -> JobId {
        let hub = self.root.hub();
        self.call_and_forget(
            hub.as_ref(),
            "Target.detachFromTarget",
            object! {"sessionId": session},
        )
    }

    pub(crate) fn on_reply(&mut self, id: i32, message: Message) {
        let Some(Pending { sent_at, waiter }) = self.upstream.pending.remove(id) else {
            // The call is an earlier run's, or has been failed already.
            log::unexpected_reply(id);
            return;
        };
        let took = self.now.saturating_sub(sent_at);
        log::reply(
            Direction::ChromeToMux,
            waiter.client(),
            id,
            waiter.method(),
            took,
            message.is_error(),
        );
        match waiter {
            Waiter::Client(caller) => self.pass_reply(&caller, message),
            Waiter::Mux(call) => self.finish_own_call(call, message.outcome()),
        }
    }

    fn finish_own_call(&mut self, call: OwnCall, outcome: Outcome) {
        if let Err(error) = &outcome {
            log::own_call_failed(call.method, error.code);
        }
        (call.then)(self, outcome);
        self.finish_job(call.job);
    }

    /// Fails the calls on a session that is gone. Chrome never answers those.
    pub(crate) fn fail_calls_on(&mut self, session: &CdpSessionId) {
        self.fail_calls_on_with(session, &CdpError::no_session());
    }

    pub(crate) fn fail_calls_on_with(&mut self, session: &CdpSessionId, error: &CdpError) {
        for id in self.upstream.pending.ids_on(session) {
            self.fail_call(id, error);
        }
    }

    pub(crate) fn fail_all_calls(&mut self, error: &CdpError) {
        for id in self.upstream.pending.ids() {
            self.fail_call(id, error);
        }
    }

    fn fail_call(&mut self, id: i32, error: &CdpError) {
        // The failure of an earlier call may have failed this one too.
        let Some(pending) = self.upstream.pending.remove(id) else {
            return;
        };
        match pending.waiter {
            Waiter::Client(caller) => self.reply(&caller, Err(error.clone())),
            Waiter::Mux(call) => self.finish_own_call(call, Err(error.clone())),
        }
    }

    pub(crate) fn begin_job(&mut self) -> JobId {
        self.upstream.jobs.begin()
    }

    pub(crate) fn finish_job(&mut self, job: JobId) {
        for then in self.upstream.jobs.finish(job) {
            then(self);
        }
    }

    /// Runs `then` when all of `jobs` have finished, which may be at once.
    pub(crate) fn after(
        &mut self,
        jobs: impl IntoIterator<Item = JobId>,
        then: impl FnOnce(&mut Mux) + Send + 'static,
    ) {
        if let Some(then) = self.upstream.jobs.wait_for(jobs, Box::new(then)) {
            then(self);
        }
    }
}

fn parse(bytes: BytesMut) -> Option<Message> {
    let length = bytes.len();
    // A new daemon spoils any command that the last one had half written. Chrome's complaint about that has no id.
    let is_complaint = bytes.starts_with(br#"{"error":{"code":-32700,"#);
    let message = Message::parse(bytes);
    if message.is_none() && !is_complaint {
        log::unreadable_message(length);
    }
    message
}
