//! Drives one browser's multiplexer: gives it its inputs and the time, and carries out its actions.
//!
//! The driver knows leases only by their ids and terms. What needs more than that, it passes on as a [`Notice`].

mod actions;
mod client;
mod command_log;
mod context;
mod holdings;
mod pipe;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures_util::FutureExt;
use tabmux_api::types::CommandLog;
use tabmux_base::sync::lock;
use tabmux_mux::{Action, ConnectionId, LeaseId, LeaseTerms, Mux, Ticket};
use tokio::{
    sync::{Notify, mpsc, oneshot, watch},
    task::AbortHandle,
    time::Instant,
};
use tracing::{Instrument, Span};

pub use self::{
    actions::{HostTask, Notice, Notices},
    client::{Client, ClientEnd, ConnectError},
    context::{DriverContext, Upstream},
    holdings::Holdings,
};
use self::{client::ClientQueue, command_log::Calls};

/// A multiplexer that fails this often within [`FAILURE_MEMORY`] is given up, and its Chrome with it.
const MOST_FAILURES: usize = 3;
const FAILURE_MEMORY: Duration = Duration::from_secs(60);

/// Why a driver has ended. The text is what its clients are told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Shutdown {
    #[error("Chrome exited")]
    Exited,
    #[error("the connection to Chrome failed; see daemon.log")]
    PipeFailed,
    #[error("Chrome stopped answering, and was ended")]
    Hung,
    #[error("the extension has been gone for 15 seconds; Chrome may have quit")]
    ExtensionGone,
    #[error("tabmux failed; see daemon.log")]
    Failed,
    #[error("the browser was closed")]
    Closed,
    #[error("the daemon stopped")]
    DaemonStopped,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Starting,
    Open,
    Shut(Shutdown),
}

pub struct MuxDriver {
    this: Weak<Self>,
    context: Arc<DriverContext>,
    upstream: Upstream,
    holdings: Arc<Holdings>,
    span: Span,
    epoch: Instant,
    inner: Mutex<Inner>,
    phase: watch::Sender<Phase>,
    /// How many bytes wait in `to_chrome`.
    unsent: watch::Sender<usize>,
    timer_moved: Notify,
}

struct Inner {
    mux: Mux,
    /// Counts the multiplexers that this driver has had. A new one gives out the same ids again, so an id is only
    /// used with the generation that it is from.
    generation: u64,
    failures: Vec<Instant>,
    /// The live leases that the multiplexer knows. A new one is built from these and from the holdings.
    leases: BTreeMap<LeaseId, LeaseTerms>,
    /// Those of the leases that are recorded.
    recorded: BTreeSet<LeaseId>,
    clients: HashMap<ConnectionId, ClientQueue>,
    /// Dropping a sender says that nothing of its lease is left.
    clearing: HashMap<LeaseId, oneshot::Sender<()>>,
    own_calls: HashMap<Ticket, oneshot::Sender<Result<Vec<u8>, String>>>,
    calls: Calls,
    notices: Option<mpsc::UnboundedSender<Notice>>,
    to_chrome: Option<mpsc::UnboundedSender<Vec<u8>>>,
    /// How many pipes the driver has had.
    pipes: u64,
    /// For how many ticks Chrome has said nothing.
    silent_ticks: u32,
    /// When the timer task will next wake.
    timer_due: Option<Duration>,
    tasks: Vec<AbortHandle>,
}

impl MuxDriver {
    /// The driver needs a pipe from [`Self::attach_pipe`]. It runs until it is shut.
    pub fn new(
        context: Arc<DriverContext>,
        upstream: Upstream,
        leases: BTreeMap<LeaseId, LeaseTerms>,
        holdings: Arc<Holdings>,
        span: Span,
    ) -> Arc<Self> {
        let (notices, notice_receiver) = mpsc::unbounded_channel();
        let inner = Inner {
            mux: context.build_mux(&upstream, &leases, &holdings),
            generation: 0,
            failures: Vec::new(),
            leases,
            recorded: BTreeSet::new(),
            clients: HashMap::new(),
            clearing: HashMap::new(),
            own_calls: HashMap::new(),
            calls: Calls::new(context.command_log_size),
            notices: Some(notices),
            to_chrome: None,
            pipes: 0,
            silent_ticks: 0,
            timer_due: None,
            tasks: Vec::new(),
        };
        let driver = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            context,
            upstream,
            holdings,
            span,
            epoch: Instant::now(),
            inner: Mutex::new(inner),
            phase: watch::Sender::new(Phase::Starting),
            unsent: watch::Sender::new(0),
            timer_moved: Notify::new(),
        });
        driver.spawn(driver.clone().run_timers());
        // Nobody receives once the daemon is exiting.
        _ = driver
            .context
            .new_drivers
            .send((driver.clone(), notice_receiver));
        driver
    }

    /// Names the Chrome by its folder, or the profile of the everyday Chrome by its id.
    pub fn upstream_id(&self) -> &str {
        self.holdings.upstream()
    }

    pub fn staging_dir(&self) -> Option<PathBuf> {
        match &self.upstream {
            Upstream::Launched { staging_dir, .. } => Some(staging_dir.clone()),
            Upstream::Mine(_) => None,
        }
    }

    pub fn downloads_dir(&self) -> Option<PathBuf> {
        match &self.upstream {
            Upstream::Launched { downloads_dir, .. } => downloads_dir.clone(),
            Upstream::Mine(_) => None,
        }
    }

    pub fn span(&self) -> &Span {
        &self.span
    }

    /// Returns once the multiplexer has started.
    pub async fn started(&self) -> Result<(), Shutdown> {
        match self.phase_when(|phase| phase != Phase::Starting).await {
            Phase::Shut(reason) => Err(reason),
            Phase::Starting | Phase::Open => Ok(()),
        }
    }

    pub async fn until_shut(&self) -> Shutdown {
        loop {
            if let Phase::Shut(reason) = self
                .phase_when(|phase| matches!(phase, Phase::Shut(_)))
                .await
            {
                return reason;
            }
        }
    }

    async fn phase_when(&self, is_wanted: impl Fn(Phase) -> bool) -> Phase {
        let mut phases = self.phase.subscribe();
        *phases
            .wait_for(|phase| is_wanted(*phase))
            .await
            .expect("the driver holds the sender")
    }

    pub fn is_shut(&self) -> bool {
        matches!(*self.phase.borrow(), Phase::Shut(_))
    }

    /// Fails the calls that wait for Chrome, and drops the pipe and every client.
    pub fn shut(&self, reason: Shutdown) {
        let inner = &mut *lock(&self.inner);
        if self.is_shut() {
            return;
        }
        let last_words = catch_unwind(AssertUnwindSafe(|| {
            inner.mux.abandon(&reason.to_string());
            // What the multiplexer would now forget or close must stay for the next daemon.
            while let Some(action) = inner.mux.poll_action() {
                if matches!(action, Action::ToClient(..) | Action::Close(..)) {
                    self.carry_out(inner, action);
                }
            }
        }));
        if last_words.is_err() {
            tracing::error!(parent: &self.span, "the multiplexer failed while it was shut");
        }
        self.finish(inner, reason);
    }

    fn finish(&self, inner: &mut Inner, reason: Shutdown) {
        tracing::debug!(parent: &self.span, "the multiplexer is shut: {reason}");
        self.phase.send_replace(Phase::Shut(reason));
        self.unsent.send_replace(0);
        inner.drop_all_waiting(reason);
        inner.notices = None;
        inner.to_chrome = None;
        for task in inner.tasks.drain(..) {
            task.abort();
        }
    }

    /// Gives the multiplexer an input, and does all that follows from it. Gives `None` if the driver is shut, or if the
    /// multiplexer failed.
    pub fn with<T>(&self, input: impl FnOnce(&mut Mux) -> T) -> Option<T> {
        self.with_inner(|inner| input(&mut inner.mux))
    }

    fn with_inner<T>(&self, input: impl FnOnce(&mut Inner) -> T) -> Option<T> {
        let inner = &mut *lock(&self.inner);
        // Only a driver that is shut has no channel for notices.
        inner.notices.as_ref()?;
        match catch_unwind(AssertUnwindSafe(|| self.step(inner, input))) {
            Ok(output) => Some(output),
            Err(_) => {
                self.replace_failed_mux(inner);
                None
            }
        }
    }

    /// Like [`Self::with_inner`], for an input that names an id of that generation's multiplexer.
    fn with_generation<T>(
        &self,
        generation: u64,
        input: impl FnOnce(&mut Inner) -> T,
    ) -> Option<T> {
        let output = self.with_inner(|inner| {
            if inner.generation == generation {
                Some(input(inner))
            } else {
                None
            }
        });
        output.flatten()
    }

    fn step<T>(&self, inner: &mut Inner, input: impl FnOnce(&mut Inner) -> T) -> T {
        inner.mux.handle_time(self.epoch.elapsed());
        let output = input(inner);
        // The beginning of a download must be passed on before its end, which is an action.
        inner.pass_on_notices();
        while let Some(action) = inner.mux.poll_action() {
            self.carry_out(inner, action);
        }
        inner.pass_on_notices();
        if let Some(due) = inner.mux.poll_timeout()
            && inner.timer_due.is_none_or(|armed| due < armed)
        {
            self.timer_moved.notify_one();
        }
        output
    }

    /// A panic may have left the tables half changed, and those keep leases apart. So that multiplexer is never called
    /// again. A new one takes charge just as after a restart of the daemon: clients are dropped, and leases stay.
    fn replace_failed_mux(&self, inner: &mut Inner) {
        inner.generation += 1;
        inner.drop_all_waiting(Shutdown::Failed);
        inner
            .failures
            .retain(|time| time.elapsed() < FAILURE_MEMORY);
        inner.failures.push(Instant::now());
        let can_take_over_pipe = match self.upstream {
            Upstream::Launched { .. } => true,
            // There, what the old multiplexer has attached is only released by the end of the connection.
            Upstream::Mine(_) => false,
        };
        if !can_take_over_pipe || inner.failures.len() > MOST_FAILURES {
            tracing::error!(parent: &self.span, "the multiplexer failed, and its connection to Chrome is closed");
            self.finish(inner, Shutdown::Failed);
            return;
        }
        tracing::error!(parent: &self.span, "the multiplexer failed, and a new one takes its place");
        self.phase.send_replace(Phase::Starting);
        self.context.begin_run().in_background();
        let rebuilt = catch_unwind(AssertUnwindSafe(|| {
            inner.mux = self
                .context
                .build_mux(&self.upstream, &inner.leases, &self.holdings);
            for lease in &inner.recorded {
                inner.mux.record(*lease);
            }
            self.step(inner, |inner| inner.notify(Notice::Rebuilt));
        }));
        if rebuilt.is_err() {
            self.finish(inner, Shutdown::Failed);
        }
    }

    /// Runs `work` until the driver is shut. If `work` gives a reason or panics first, that shuts the driver.
    fn spawn(&self, work: impl Future<Output = Option<Shutdown>> + Send + 'static) {
        let driver = self.shared();
        let supervised = async move {
            let ended = AssertUnwindSafe(work).catch_unwind().await;
            if let Some(reason) = ended.unwrap_or(Some(Shutdown::Failed)) {
                driver.shut(reason);
            }
        };
        let mut inner = lock(&self.inner);
        if !self.is_shut() {
            inner.tasks.retain(|task| !task.is_finished());
            inner
                .tasks
                .push(tokio::spawn(supervised.instrument(self.span.clone())).abort_handle());
        }
    }

    fn shared(&self) -> Arc<Self> {
        self.this
            .upgrade()
            .expect("a driver is only reached through its Arc")
    }

    async fn run_timers(self: Arc<Self>) -> Option<Shutdown> {
        loop {
            let due = self.with_inner(|inner| inner.mux.poll_timeout()).flatten();
            lock(&self.inner).timer_due = due;
            match due {
                // Both outcomes call for another look at the timers.
                Some(due) => {
                    _ = tokio::time::timeout_at(self.epoch + due, self.timer_moved.notified()).await
                }
                None => self.timer_moved.notified().await,
            }
        }
    }

    /// Makes a call of the daemon's own, and gives its result as JSON.
    pub async fn call(&self, call: impl FnOnce(&mut Mux) -> Ticket) -> Result<Vec<u8>, String> {
        self.started().await.map_err(|reason| reason.to_string())?;
        let (sender, answer) = oneshot::channel();
        self.with_inner(|inner| {
            let ticket = call(&mut inner.mux);
            inner.own_calls.insert(ticket, sender);
        });
        match answer.await {
            Ok(answer) => answer,
            Err(_) => Err(self.shutdown_or(Shutdown::Failed).to_string()),
        }
    }

    fn shutdown_or(&self, otherwise: Shutdown) -> Shutdown {
        match *self.phase.borrow() {
            Phase::Shut(reason) => reason,
            Phase::Starting | Phase::Open => otherwise,
        }
    }

    /// Makes the lease known, unless it is.
    pub fn add_lease(&self, lease: LeaseId, terms: LeaseTerms) {
        self.with_inner(|inner| {
            inner.leases.insert(lease, terms.clone());
            inner.mux.add_lease(lease, terms);
        });
    }

    /// Has the requests and pictures of a lease that has been added recorded, until it ends.
    pub fn record(&self, lease: LeaseId) {
        self.with_inner(|inner| {
            inner.recorded.insert(lease);
            inner.mux.record(lease);
        });
    }

    /// Ends the lease now. The future is ready when nothing of the lease is left in Chrome, or Chrome is gone.
    /// Its clients are told `why`, if that is given.
    pub fn end_lease(&self, lease: LeaseId, why: Option<&str>) -> impl Future<Output = ()> + use<> {
        let (sender, cleared) = oneshot::channel();
        // This comes first, so that no later multiplexer has the lease, whatever becomes of this one.
        lock(&self.inner).leases.remove(&lease);
        self.with_inner(|inner| {
            inner.recorded.remove(&lease);
            inner.clearing.insert(lease, sender);
            inner.mux.end_lease_saying(lease, why);
        });
        async {
            // The sender is only ever dropped.
            _ = cleared.await;
        }
    }

    /// The latest calls of the leases that `is_shown` picks.
    pub fn calls_since(&self, cursor: u64, is_shown: impl Fn(LeaseId) -> bool) -> CommandLog {
        lock(&self.inner).calls.since(cursor, is_shown)
    }
}

impl Inner {
    fn drop_all_waiting(&mut self, reason: Shutdown) {
        self.clearing.clear();
        self.own_calls.clear();
        for (_, client) in self.clients.drain() {
            client.end(ClientEnd::Cut(reason.to_string()));
        }
    }
}

#[cfg(test)]
mod tests;
