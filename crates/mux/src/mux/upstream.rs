//! Calls to Chrome, and the three ways to wait: for a reply, for other jobs, and for a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    Action, Mux,
    ids::{CdpSessionId, JobId, TargetId},
    mux::connections::Caller,
    wire::{
        CdpError,
        message::{self, Message},
        object::{Object, object},
    },
};

/// Our request ids all have ten digits, so that nearly any client's id fits in their place in a reply.
const FIRST_ID: i32 = 1_000_000_000;
const IDS_PER_RUN: i32 = 1 << 24;
const RUNS_BEFORE_REUSE: u32 = 64;

pub(crate) use crate::wire::Outcome;
pub(crate) type Then<T> = Box<dyn FnOnce(&mut Mux, T) + Send>;

pub(crate) struct Upstream {
    first_id: i32,
    next_id: i32,
    pending: BTreeMap<i32, Pending>,
    jobs: BTreeSet<JobId>,
    waiters: Vec<(BTreeSet<JobId>, Then<()>)>,
    timers: BTreeMap<(Duration, u64), Then<()>>,
}

struct Pending {
    session: Option<CdpSessionId>,
    waiter: Waiter,
}

enum Waiter {
    /// The reply goes to a client unread.
    Client(Caller),
    Mux(JobId, Then<Outcome>),
}

impl Upstream {
    pub(crate) fn new(run: u32) -> Self {
        Self {
            first_id: FIRST_ID + (run % RUNS_BEFORE_REUSE) as i32 * IDS_PER_RUN,
            next_id: 0,
            pending: BTreeMap::new(),
            jobs: BTreeSet::new(),
            waiters: Vec::new(),
            timers: BTreeMap::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.pending.len() + self.jobs.len() + self.waiters.len() + self.timers.len()
    }

    pub(crate) fn awaits_chrome(&self) -> bool {
        !self.pending.is_empty()
    }

    /// The sessions on which a client waits for Chrome's answer.
    pub(crate) fn busy_sessions(&self) -> impl Iterator<Item = &CdpSessionId> {
        self.pending
            .values()
            .filter(|call| matches!(call.waiter, Waiter::Client(_)))
            .flat_map(|call| &call.session)
    }

    fn unused_id(&mut self) -> i32 {
        loop {
            self.next_id = (self.next_id + 1) % IDS_PER_RUN;
            let id = self.first_id + self.next_id;
            if !self.pending.contains_key(&id) {
                return id;
            }
        }
    }
}

impl Mux {
    /// When [`Self::handle_time`] next has something to do.
    pub fn poll_timeout(&self) -> Option<Duration> {
        self.upstream
            .timers
            .first_key_value()
            .map(|((due, _), _)| *due)
    }

    /// Calls a method on a session, or on the root. `then` runs exactly once, with an error if the session ends.
    pub(crate) fn call(
        &mut self,
        session: Option<&CdpSessionId>,
        method: &str,
        params: Object,
        then: impl FnOnce(&mut Mux, Outcome) + Send + 'static,
    ) -> JobId {
        let job = self.begin_job();
        self.send(
            session,
            method,
            &params.to_vec(),
            Waiter::Mux(job, Box::new(then)),
        );
        job
    }

    /// Calls a method whose outcome changes nothing here.
    pub(crate) fn call_and_forget(
        &mut self,
        session: Option<&CdpSessionId>,
        method: &str,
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
        let id = self.upstream.unused_id();
        self.upstream.pending.insert(
            id,
            Pending {
                session: session.cloned(),
                waiter,
            },
        );
        match &mut self.bridge {
            Some(bridge) => bridge.command(id, session, method, params),
            None => self.actions.push_back(Action::ToChrome(message::command(
                id, method, params, session,
            ))),
        }
    }

    /// Opens a session on a target, below the hub.
    pub(crate) fn attach(
        &mut self,
        target: &TargetId,
        then: impl FnOnce(&mut Mux, Result<CdpSessionId, CdpError>) + Send + 'static,
    ) -> JobId {
        let params = object! {"targetId": target, "flatten": true};
        self.call(
            self.root.hub.clone().as_ref(),
            "Target.attachToTarget",
            params,
            |mux, outcome| {
                then(mux, outcome.and_then(|result| result.required("sessionId")));
            },
        )
    }

    /// Ends a session that [`Self::attach`] opened.
    pub(crate) fn detach(&mut self, session: &CdpSessionId) -> JobId {
        self.call_and_forget(
            self.root.hub.clone().as_ref(),
            "Target.detachFromTarget",
            object! {"sessionId": session},
        )
    }

    pub(crate) fn on_reply(&mut self, id: i32, message: Message) {
        match self.upstream.pending.remove(&id).map(|call| call.waiter) {
            Some(Waiter::Client(caller)) => self.pass_reply(&caller, message),
            Some(Waiter::Mux(job, then)) => {
                then(self, message.outcome());
                self.finish_job(job);
            }
            None => {}
        }
    }

    /// Fails the calls on a session that is gone. Chrome never answers those.
    pub(crate) fn fail_calls_on(&mut self, session: &CdpSessionId) {
        self.fail_calls(|its| its == Some(session), &CdpError::no_session());
    }

    pub(crate) fn fail_calls(
        &mut self,
        on: impl Fn(Option<&CdpSessionId>) -> bool,
        error: &CdpError,
    ) {
        let calls = self
            .upstream
            .pending
            .extract_if(.., |_, call| on(call.session.as_ref()));
        for (_, call) in calls.collect::<Vec<_>>() {
            match call.waiter {
                Waiter::Client(caller) => self.reply(&caller, Err(error.clone())),
                Waiter::Mux(job, then) => {
                    then(self, Err(error.clone()));
                    self.finish_job(job);
                }
            }
        }
    }

    pub(crate) fn begin_job(&mut self) -> JobId {
        let job = JobId(self.next_serial());
        self.upstream.jobs.insert(job);
        job
    }

    pub(crate) fn is_running(&self, job: JobId) -> bool {
        self.upstream.jobs.contains(&job)
    }

    pub(crate) fn finish_job(&mut self, job: JobId) {
        self.upstream.jobs.remove(&job);
        let ready = self
            .upstream
            .waiters
            .extract_if(.., |(jobs, _)| jobs.remove(&job) && jobs.is_empty());
        for (_, then) in ready.collect::<Vec<_>>() {
            then(self, ());
        }
    }

    /// Runs `then` when all of `jobs` have finished, which may be at once.
    pub(crate) fn after(
        &mut self,
        jobs: impl IntoIterator<Item = JobId>,
        then: impl FnOnce(&mut Mux) + Send + 'static,
    ) {
        let jobs: BTreeSet<_> = jobs
            .into_iter()
            .filter(|job| self.is_running(*job))
            .collect();
        if jobs.is_empty() {
            then(self);
        } else {
            self.upstream
                .waiters
                .push((jobs, Box::new(|mux, ()| then(mux))));
        }
    }

    /// Timers are never cancelled, so `then` must check that it is still wanted.
    pub(crate) fn later(&mut self, delay: Duration, then: impl FnOnce(&mut Mux) + Send + 'static) {
        let key = (self.now + delay, self.next_serial());
        self.upstream
            .timers
            .insert(key, Box::new(|mux, ()| then(mux)));
    }

    pub(crate) fn run_timers(&mut self) {
        while let Some(timer) = self
            .upstream
            .timers
            .first_entry()
            .filter(|timer| timer.key().0 <= self.now)
        {
            timer.remove()(self, ());
        }
    }
}
