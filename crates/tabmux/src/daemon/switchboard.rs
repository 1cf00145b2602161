//! The I/O around one browser's multiplexer: Chrome's pipe, the clock, and a bounded queue for each client.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use tabmux_chrome::FrameReader;
use tabmux_mux::{Action, CloseReason, ConnectionId, Entry, LeaseId, Mux, Ticket};
use tabmux_os::Process;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter},
    sync::{Notify, mpsc, oneshot, watch},
    time::Instant,
};

use super::{Daemon, Lease, command_log::Calls, lock};
use crate::api::types::CommandLog;

/// Past this much unwritten input for Chrome, a client that has just added to it is not read from.
const MAX_UNSENT: usize = 1 << 20;
/// What a queued message costs beyond its bytes.
const OVERHEAD: usize = 64;
/// How long clients stay connected while the extension is away.
pub const GRACE: Duration = Duration::from_secs(15);

/// For how many seconds Chrome may say nothing while calls wait. They are counted, so that a sleep is none.
const HUNG_AFTER: u32 = 15;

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

struct Client {
    /// `None` for a viewer.
    lease: Option<LeaseId>,
    outbox: mpsc::UnboundedSender<Bytes>,
    line: Arc<Line>,
}

/// What the switchboard and one connection's task share.
pub struct Line {
    pub state: watch::Sender<LineState>,
    /// Wakes when something was queued for the client.
    pub progress: Notify,
    backlog: AtomicUsize,
}

#[derive(Clone, PartialEq, Eq)]
pub enum LineState {
    Connecting,
    Open,
    /// What is queued is still to be sent.
    Closing(CloseReason),
    /// The client is to be dropped at once, for this reason.
    Cut(String),
}

impl Line {
    /// The message has left the queue.
    pub fn dequeued(&self, message: &Bytes) {
        self.backlog.fetch_sub(message.len() + OVERHEAD, Relaxed);
    }
}

impl Switchboard {
    /// It needs a pipe from [`Self::plug`].
    pub fn new(daemon: Arc<Daemon>, instance: &str, downloads_dir: Option<PathBuf>, mux: Mux) -> Arc<Self> {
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
        _ = self.phase.subscribe().wait_for(|phase| *phase != Phase::Starting).await;
        self.is_open()
    }

    /// Connects it to Chrome. A pipe that `heals` is the extension's, and may be followed by another.
    pub fn plug(
        self: &Arc<Self>,
        frames: FrameReader<impl AsyncRead + Unpin + Send + 'static>,
        writer: impl AsyncWrite + Unpin + Send + 'static,
        heals: bool,
    ) {
        let (to_chrome, queued) = mpsc::unbounded_channel();
        self.unsent.send_replace(0);
        let turn = self.with_inner(|inner| {
            if inner.to_chrome.replace(to_chrome).is_some() {
                inner.mux.handle_unplugged();
            }
            if inner.plugs > 0 {
                inner.mux.handle_plugged();
            }
            inner.plugs += 1;
            inner.plugs
        });
        let board = self.clone();
        self.spawn(async move {
            // The writer goes first, so that a flood from Chrome cannot use up its turn.
            tokio::select! {
                biased;
                () = board.write_chrome(writer, queued) => {}
                () = board.read_chrome(frames) => {}
            }
            let is_latest = || lock(&board.inner).plugs == turn;
            if !heals || !board.is_open() {
                return Some("Chrome exited");
            }
            if is_latest() {
                board.with_inner(|inner| inner.to_chrome.take().map(|_| inner.mux.handle_unplugged()));
                // Stops the clients' readers.
                board.unsent.send_replace(MAX_UNSENT + 1);
                tokio::time::sleep(GRACE).await;
            }
            is_latest().then_some("the extension has been gone for 15 seconds; Chrome may have quit")
        });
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

    async fn read_chrome(self: &Arc<Self>, mut frames: FrameReader<impl AsyncRead + Unpin>) {
        while let Ok(Some(message)) = frames.next().await {
            self.with_inner(|inner| {
                inner.silent_seconds = 0;
                inner.mux.handle_chrome(message);
            });
            // One read can hold thousands of messages, and the clients' writers need their turn.
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn write_chrome(&self, writer: impl AsyncWrite + Unpin, mut queued: mpsc::UnboundedReceiver<Vec<u8>>) {
        let mut writer = BufWriter::new(writer);
        while let Some(mut message) = queued.recv().await {
            let length = message.len();
            message.push(0);
            if writer.write_all(&message).await.is_err() || queued.is_empty() && writer.flush().await.is_err() {
                return;
            }
            self.unsent.send_modify(|unsent| *unsent = unsent.saturating_sub(length));
        }
    }

    async fn keep_time(self: Arc<Self>) -> Option<&'static str> {
        loop {
            let due = {
                let mut inner = lock(&self.inner);
                inner.armed = inner.mux.poll_timeout();
                inner.armed
            };
            match due {
                Some(due) => _ = tokio::time::timeout_at(self.epoch + due, self.timer_moved.notified()).await,
                None => self.timer_moved.notified().await,
            }
            self.with(|_| {});
        }
    }

    /// Kills a Chrome that has stopped answering, so that the next client gets a new one.
    pub fn watch_for_hangs(self: &Arc<Self>, chrome: Option<Process>) {
        let board = self.clone();
        self.spawn(async move {
            let is_hung = |inner: &mut Inner| {
                inner.silent_seconds =
                    if inner.silent_seconds == 0 || inner.mux.probe() { inner.silent_seconds + 1 } else { 0 };
                inner.silent_seconds > HUNG_AFTER
            };
            while !board.with_inner(is_hung) {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            chrome.into_iter().for_each(Process::kill);
            Some("Chrome stopped answering, and was ended")
        });
    }

    pub fn calls_since(&self, since: u64, shown: impl Fn(LeaseId) -> bool) -> CommandLog {
        lock(&self.inner).calls.since(since, shown)
    }

    pub fn is_open(&self) -> bool {
        *self.phase.borrow() == Phase::Open
    }

    pub fn is_plugged(&self) -> bool {
        lock(&self.inner).to_chrome.is_some()
    }

    /// Drops the pipe and every client.
    pub fn shut(self: &Arc<Self>, reason: &str) {
        // What made us give up may be a panic in there, and then the clients are cut off below.
        _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            self.with_inner(|inner| {
                inner.mux.abandon(reason);
                let last_words = std::iter::from_fn(|| inner.mux.poll_action())
                    .filter(|action| matches!(action, Action::ToClient(..) | Action::Close(..)));
                last_words.collect::<Vec<_>>().into_iter().for_each(|action| self.carry_out(inner, action));
            })
        }));
        self.phase.send_replace(Phase::Shut);
        self.unsent.send_modify(|_| {});
        let mut inner = lock(&self.inner);
        inner.clearing.clear();
        inner.asking.clear();
        for (_, client) in inner.clients.drain() {
            client.line.state.send_replace(LineState::Cut(reason.to_owned()));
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
        if inner.mux.poll_timeout().is_some_and(|due| inner.armed.is_none_or(|armed| due < armed)) {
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
                _ = inner.clients.get(&id).map(|client| client.line.state.send_replace(LineState::Open))
            }
            Action::Close(id, reason) => {
                inner.clients.remove(&id).map(|client| client.line.state.send_replace(LineState::Closing(reason)));
            }
            Action::Remember(holding) => self.daemon.store.save_holding(&self.instance, &holding),
            Action::Forget(id) => self.daemon.store.delete_holding(&id),
            Action::LeaseCleared(lease) => _ = inner.clearing.remove(&lease),
            Action::Answer(ticket, answer) => _ = inner.asking.remove(&ticket).map(|asker| asker.send(answer)),
            Action::Blocked(lease, host) => self.daemon.log_block(lease, &host),
            Action::Dismissed => {
                let board = self.clone();
                tokio::spawn(async move { board.daemon.dismiss(&board.instance) });
            }
            Action::Called { lease, method, took, failed } => inner.calls.add(lease, method, took, failed),
            Action::Ask { ticket, connection, lease, params } => {
                let (board, line) = (self.clone(), inner.clients.get(&connection).map(|client| client.outbox.clone()));
                tokio::spawn(async move {
                    let answer = tokio::select! {
                        answer = board.ask_person(connection, lease, &params) => answer,
                        () = async { if let Some(line) = line { line.closed().await } } => Err("the client has gone".to_owned()),
                    };
                    board.with(|mux| mux.handle_answer(ticket, answer));
                });
            }
            Action::Fetch { ticket, lease, paths } => _ = tokio::spawn(self.clone().fetch(ticket, lease, paths)),
            Action::Deliver(file) => _ = tokio::spawn(self.clone().deliver(file)),
            Action::Discard { guid, source } => {
                _ = std::fs::remove_file(
                    source.unwrap_or(self.daemon.instance(&self.instance).staging_dir().join(guid)),
                );
            }
        }
    }

    /// One message of any size gets through; what is already waiting counts against the bound.
    fn enqueue(&self, inner: &mut Inner, id: ConnectionId, message: Bytes) {
        let Some(client) = inner.clients.get(&id) else { return };
        let limit = self.daemon.config.max_backlog_mb.megabytes();
        if client.line.backlog.fetch_add(message.len() + OVERHEAD, Relaxed) <= limit {
            _ = client.outbox.send(message);
            return client.line.progress.notify_waiters();
        }
        let reason = format!("its backlog of unread messages passed {} MB (max_backlog_mb)", limit >> 20);
        client.line.state.send_replace(LineState::Cut(reason));
        inner.clients.remove(&id);
        inner.mux.disconnect(id);
    }

    pub fn connect(
        self: &Arc<Self>,
        lease: &Lease,
        entry: Entry,
    ) -> (ConnectionId, Arc<Line>, mpsc::UnboundedReceiver<Bytes>) {
        let (outbox, inbox) = mpsc::unbounded_channel();
        let state = if self.is_open() { LineState::Connecting } else { LineState::Cut("Chrome exited".to_owned()) };
        let line = Arc::new(Line { state: watch::Sender::new(state), progress: Notify::new(), backlog: 0.into() });
        let is_agent = !matches!(entry, Entry::Viewer);
        let id = self.with_inner(|inner| {
            inner.mux.add_lease(lease.id, lease.terms());
            let id = inner.mux.connect(lease.id, entry);
            inner.clients.insert(id, Client { lease: is_agent.then_some(lease.id), outbox, line: line.clone() });
            id
        });
        (id, line, inbox)
    }

    pub fn disconnect(self: &Arc<Self>, id: ConnectionId) {
        self.with_inner(|inner| {
            inner.clients.remove(&id);
            inner.mux.disconnect(id);
        });
    }

    pub fn connection_count(&self, lease: LeaseId) -> usize {
        lock(&self.inner).clients.values().filter(|client| client.lease == Some(lease)).count()
    }

    /// Makes a call of the daemon's own, and gives its result as JSON.
    pub async fn ask(self: &Arc<Self>, call: impl FnOnce(&mut Mux) -> Ticket) -> Result<Vec<u8>, String> {
        let (asker, answer) = oneshot::channel();
        let asker = self.is_open().then_some(asker);
        self.with_inner(|inner| inner.asking.extend(asker.map(|asker| (call(&mut inner.mux), asker))));
        answer.await.unwrap_or_else(|_| Err("Chrome exited".to_owned()))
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

    /// Waits until Chrome has taken most of what is queued for it.
    pub async fn room_upstream(&self) {
        self.unsent_at_most(MAX_UNSENT).await;
    }

    pub async fn unsent_at_most(&self, bytes: usize) {
        if *self.unsent.borrow() > bytes {
            _ = self.unsent.subscribe().wait_for(|unsent| *unsent <= bytes || !self.is_open()).await;
        }
    }
}
