//! Drives one browser's multiplexer: gives it its inputs and the time, and carries out its actions.

mod clients;
mod pipe;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use tabmux_api::types::CommandLog;
use tabmux_mux::{Action, ConnectionId, LeaseId, Mux, Ticket};
use tokio::{
    sync::{Notify, mpsc, oneshot, watch},
    time::Instant,
};

use self::clients::Client;
pub use self::clients::{Line, LineState};
use super::{Daemon, command_log::Calls, lock};

pub struct Switchboard {
    pub(super) daemon: Arc<Daemon>,
    pub instance: String,
    pub(super) downloads_dir: Option<PathBuf>,
    epoch: Instant,
    inner: Mutex<Inner>,
    phase: watch::Sender<Phase>,
    /// The bytes in `to_chrome`.
    unsent: watch::Sender<usize>,
    timer_moved: Notify,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Starting,
    Open,
    Shut,
}

struct Inner {
    mux: Mux,
    to_chrome: Option<mpsc::UnboundedSender<Vec<u8>>>,
    /// How many pipes it has had.
    plugs: u64,
    silent_seconds: u32,
    calls: Calls,
    clients: HashMap<ConnectionId, Client>,
    clearing: HashMap<LeaseId, oneshot::Sender<()>>,
    asking: HashMap<Ticket, oneshot::Sender<Result<Vec<u8>, String>>>,
    /// When the timer task will next wake.
    armed: Option<Duration>,
}

impl Switchboard {
    /// It needs a pipe from [`Self::plug`].
    pub fn new(
        daemon: Arc<Daemon>,
        instance: &str,
        downloads_dir: Option<PathBuf>,
        mux: Mux,
    ) -> Arc<Self> {
        let (clients, clearing, asking) = Default::default();
        let calls = Calls::new(daemon.config.command_log_size);
        let board = Arc::new(Self {
            daemon,
            instance: instance.to_owned(),
            downloads_dir,
            epoch: Instant::now(),
            inner: Mutex::new(Inner {
                mux,
                to_chrome: None,
                plugs: 0,
                silent_seconds: 0,
                calls,
                clients,
                clearing,
                asking,
                armed: None,
            }),
            phase: watch::Sender::new(Phase::Starting),
            unsent: watch::Sender::new(0),
            timer_moved: Notify::new(),
        });
        board.spawn(board.clone().keep_time());
        board
    }

    /// Returns once the multiplexer has started, with `false` if the pipe closes first.
    pub async fn started(&self) -> bool {
        _ = self
            .phase
            .subscribe()
            .wait_for(|phase| *phase != Phase::Starting)
            .await;
        self.is_open()
    }

    /// Runs `work` until the board is shut. If it panics or gives a reason first, that shuts the board.
    fn spawn(self: &Arc<Self>, work: impl Future<Output = Option<&'static str>> + Send + 'static) {
        let (board, mut phase) = (self.clone(), self.phase.subscribe());
        tokio::spawn(async move {
            let mut task = tokio::spawn(work);
            let reason = tokio::select! {
                ended = &mut task => ended.unwrap_or(Some("tabmux failed; see daemon.log")),
                _ = phase.wait_for(|phase| *phase == Phase::Shut) => None,
            };
            task.abort();
            reason.inspect(|reason| board.shut(reason));
        });
    }

    async fn keep_time(self: Arc<Self>) -> Option<&'static str> {
        loop {
            let due = {
                let mut inner = lock(&self.inner);
                inner.armed = inner.mux.poll_timeout();
                inner.armed
            };
            match due {
                Some(due) => {
                    _ = tokio::time::timeout_at(self.epoch + due, self.timer_moved.notified()).await
                }
                None => self.timer_moved.notified().await,
            }
            self.with(|_| {});
        }
    }

    pub fn calls_since(&self, since: u64, shown: impl Fn(LeaseId) -> bool) -> CommandLog {
        lock(&self.inner).calls.since(since, shown)
    }

    pub fn is_open(&self) -> bool {
        *self.phase.borrow() == Phase::Open
    }

    /// Drops the pipe and every client.
    pub fn shut(self: &Arc<Self>, reason: &str) {
        // What made us give up may be a panic in there, and then the clients are cut off below.
        _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            self.with_inner(|inner| {
                inner.mux.abandon(reason);
                let last_words = std::iter::from_fn(|| inner.mux.poll_action())
                    .filter(|action| matches!(action, Action::ToClient(..) | Action::Close(..)));
                last_words
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|action| self.carry_out(inner, action));
            })
        }));
        self.phase.send_replace(Phase::Shut);
        self.unsent.send_modify(|_| {});
        let mut inner = lock(&self.inner);
        inner.clearing.clear();
        inner.asking.clear();
        for (_, client) in inner.clients.drain() {
            client
                .line
                .state
                .send_replace(LineState::Cut(reason.to_owned()));
        }
    }

    /// Gives the multiplexer an input, and does all that follows from it.
    pub fn with<T>(self: &Arc<Self>, input: impl FnOnce(&mut Mux) -> T) -> T {
        self.with_inner(|inner| input(&mut inner.mux))
    }

    fn with_inner<T>(self: &Arc<Self>, input: impl FnOnce(&mut Inner) -> T) -> T {
        let inner = &mut *lock(&self.inner);
        inner.mux.handle_time(self.epoch.elapsed());
        let output = input(inner);
        while let Some(action) = inner.mux.poll_action() {
            self.carry_out(inner, action);
        }
        if inner
            .mux
            .poll_timeout()
            .is_some_and(|due| inner.armed.is_none_or(|armed| due < armed))
        {
            self.timer_moved.notify_one();
        }
        output
    }

    fn carry_out(self: &Arc<Self>, inner: &mut Inner, action: Action) {
        match action {
            Action::ToChrome(message) => {
                self.unsent.send_modify(|unsent| *unsent += message.len());
                _ = inner.to_chrome.as_ref().map(|pipe| pipe.send(message));
            }
            Action::ToClient(id, message) => self.enqueue(inner, id, message),
            Action::Started => _ = self.phase.send_replace(Phase::Open),
            Action::Open(id) => {
                _ = inner
                    .clients
                    .get(&id)
                    .map(|client| client.line.state.send_replace(LineState::Open))
            }
            Action::Close(id, reason) => {
                inner
                    .clients
                    .remove(&id)
                    .map(|client| client.line.state.send_replace(LineState::Closing(reason)));
            }
            Action::Remember(holding) => self.daemon.store.save_holding(&self.instance, &holding),
            Action::Forget(id) => self.daemon.store.delete_holding(&id),
            Action::LeaseCleared(lease) => _ = inner.clearing.remove(&lease),
            Action::Answer(ticket, answer) => {
                _ = inner.asking.remove(&ticket).map(|asker| asker.send(answer))
            }
            Action::Blocked(lease, host) => self.daemon.log_block(lease, &host),
            Action::Dismissed => {
                let board = self.clone();
                tokio::spawn(async move { board.daemon.dismiss(&board.instance) });
            }
            Action::Called {
                lease,
                method,
                took,
                failed,
            } => inner.calls.add(lease, method, took, failed),
            Action::Ask {
                ticket,
                connection,
                lease,
                params,
            } => {
                let (board, line) = (
                    self.clone(),
                    inner
                        .clients
                        .get(&connection)
                        .map(|client| client.outbox.clone()),
                );
                tokio::spawn(async move {
                    let answer = tokio::select! {
                        answer = board.ask_person(connection, lease, &params) => answer,
                        () = async { if let Some(line) = line { line.closed().await } } => Err("the client has gone".to_owned()),
                    };
                    board.with(|mux| mux.handle_answer(ticket, answer));
                });
            }
            Action::Fetch {
                ticket,
                lease,
                paths,
            } => _ = tokio::spawn(self.clone().fetch(ticket, lease, paths)),
            Action::Deliver(file) => _ = tokio::spawn(self.clone().deliver(file)),
            Action::Discard { guid, source } => {
                _ = std::fs::remove_file(
                    source.unwrap_or(
                        self.daemon
                            .instance(&self.instance)
                            .staging_dir()
                            .join(guid),
                    ),
                );
            }
        }
    }

    /// Makes a call of the daemon's own, and gives its result as JSON.
    pub async fn ask(
        self: &Arc<Self>,
        call: impl FnOnce(&mut Mux) -> Ticket,
    ) -> Result<Vec<u8>, String> {
        let (asker, answer) = oneshot::channel();
        let asker = self.is_open().then_some(asker);
        self.with_inner(|inner| {
            inner
                .asking
                .extend(asker.map(|asker| (call(&mut inner.mux), asker)))
        });
        answer
            .await
            .unwrap_or_else(|_| Err("Chrome exited".to_owned()))
    }

    /// Ends the lease now. The receiver wakes when nothing of it is left, or Chrome is gone.
    pub fn end_lease(self: &Arc<Self>, lease: LeaseId) -> oneshot::Receiver<()> {
        let (done, cleared) = oneshot::channel();
        self.with_inner(|inner| {
            inner.clearing.insert(lease, done);
            inner.mux.end_lease(lease);
        });
        cleared
    }
}
