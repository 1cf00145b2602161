//! The driver's side towards one client, over any transport: a bounded queue out, and a window of calls in.

use std::{
    fmt::Display,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use tabmux_base::{
    cdp::{CdpError, Transport},
    sync::{in_background, lock},
};
use tabmux_mux::{CloseReason, ConnectionId, Entry, LeaseId, Request};
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::{Inner, MuxDriver, Shutdown};

/// This is twice the usual limit on tabs, for clients that connect to each tab. Live views have a count of their own.
pub(super) const MOST_CONNECTIONS_PER_LEASE: usize = 256;
/// Chrome takes commands off the pipe at once, and queues them in front of everybody else's. So a client with this
/// many new calls unanswered is not read from until some are answered, or until [`PATIENCE`] shows them to be slow ones.
const WINDOW: usize = 64;
const PATIENCE: Duration = Duration::from_millis(50);
/// Larger messages are checked on another thread.
const LARGEST_INLINE: usize = 256 * 1024;
/// How long a client whose connection is being closed gets to read what is queued for it.
const FAREWELL: Duration = Duration::from_secs(2);
/// What a queued message costs beyond its bytes.
const MESSAGE_OVERHEAD: usize = 64;

/// Why the daemon ended a connection.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClientEnd {
    /// What is queued is still sent.
    #[error("{0}")]
    Closed(CloseReason),
    /// The client is dropped at once.
    #[error("{0}")]
    Cut(String),
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("this lease has {MOST_CONNECTIONS_PER_LEASE} connections, which is the limit")]
    TooMany,
    #[error("{0}")]
    Ended(ClientEnd),
}

impl From<Shutdown> for ConnectError {
    fn from(reason: Shutdown) -> Self {
        Self::Ended(ClientEnd::Cut(reason.to_string()))
    }
}

#[derive(Clone, PartialEq, Eq)]
enum State {
    Connecting,
    Open,
    Ended(ClientEnd),
}

/// What the driver and one connection's task share.
struct Shared {
    state: watch::Sender<State>,
    /// Wakes when something has been queued for the client.
    progress: Notify,
    backlog_bytes: AtomicUsize,
    gone: CancellationToken,
}

/// The driver's end of a connection.
pub(super) struct ClientQueue {
    lease: LeaseId,
    is_viewer: bool,
    outbox: mpsc::UnboundedSender<Bytes>,
    shared: Arc<Shared>,
}

/// The client's end of a connection. Dropping it disconnects.
pub struct Client {
    sender: ClientSender,
    inbox: mpsc::UnboundedReceiver<Bytes>,
}

struct ClientSender {
    driver: Arc<MuxDriver>,
    generation: u64,
    id: ConnectionId,
    shared: Arc<Shared>,
}

impl ClientQueue {
    pub(super) fn open(&self) {
        self.shared.state.send_replace(State::Open);
    }

    pub(super) fn end(self, end: ClientEnd) {
        self.shared.state.send_replace(State::Ended(end));
    }

    /// A token that is cancelled when the client has gone.
    pub(super) fn gone(&self) -> CancellationToken {
        self.shared.gone.clone()
    }
}

impl MuxDriver {
    /// Opens a connection to a lease that has been added.
    pub async fn connect(&self, lease: LeaseId, entry: Entry) -> Result<Client, ConnectError> {
        self.started().await?;
        let is_viewer = matches!(entry, Entry::Viewer);
        if self.count_clients(lease, is_viewer) >= MOST_CONNECTIONS_PER_LEASE {
            return Err(ConnectError::TooMany);
        }
        let (outbox, inbox) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared {
            state: watch::Sender::new(State::Connecting),
            progress: Notify::new(),
            backlog_bytes: AtomicUsize::new(0),
            gone: CancellationToken::new(),
        });
        let queue = ClientQueue {
            lease,
            is_viewer,
            outbox,
            shared: shared.clone(),
        };
        let connected = self.with_inner(|inner| {
            let id = inner.mux.connect(lease, entry);
            inner.clients.insert(id, queue);
            (inner.generation, id)
        });
        let Some((generation, id)) = connected else {
            return Err(self.shutdown_or(Shutdown::Failed).into());
        };
        let sender = ClientSender {
            driver: self.shared(),
            generation,
            id,
            shared,
        };
        match sender.shared.state_after(State::Connecting).await {
            State::Ended(end) => Err(ConnectError::Ended(end)),
            State::Connecting | State::Open => Ok(Client { sender, inbox }),
        }
    }

    /// How many clients the lease has, not counting live views.
    pub fn connection_count(&self, lease: LeaseId) -> usize {
        self.count_clients(lease, false)
    }

    fn count_clients(&self, lease: LeaseId, viewers: bool) -> usize {
        let inner = lock(&self.inner);
        inner
            .clients
            .values()
            .filter(|client| client.lease == lease && client.is_viewer == viewers)
            .count()
    }

    /// One message of any size gets through. What is already waiting counts against the bound.
    pub(super) fn send_to_client(&self, inner: &mut Inner, id: ConnectionId, message: Bytes) {
        let Some(client) = inner.clients.get(&id) else {
            return;
        };
        let limit = self.context.max_backlog_bytes;
        let waiting = client
            .shared
            .backlog_bytes
            .fetch_add(message.len() + MESSAGE_OVERHEAD, Relaxed);
        if waiting <= limit {
            // If the client's end is being dropped, that disconnects it.
            _ = client.outbox.send(message);
            client.shared.progress.notify_waiters();
            return;
        }
        if let Some(client) = inner.clients.remove(&id) {
            let reason = format!(
                "its backlog of unread messages passed {} MB (max_backlog_mb)",
                limit >> 20
            );
            client.end(ClientEnd::Cut(reason));
        }
        inner.mux.disconnect(id);
    }
}

impl Shared {
    async fn state_after(&self, old: State) -> State {
        let mut states = self.state.subscribe();
        let state = states.wait_for(|state| *state != old).await;
        state.expect("this holds the sender").clone()
    }

    fn dequeued(&self, message: &Bytes) {
        self.backlog_bytes
            .fetch_sub(message.len() + MESSAGE_OVERHEAD, Relaxed);
    }
}

impl Client {
    pub fn id(&self) -> ConnectionId {
        self.sender.id
    }

    /// Returns when the daemon has ended the connection.
    pub async fn until_ended(&self) {
        self.sender.shared.state_after(State::Open).await;
    }

    /// Carries messages both ways until either side ends. Gives the reason, unless the client just hung up.
    /// `on_message` is called for each message from the client.
    pub async fn serve<E: Display>(
        &mut self,
        incoming: impl Stream<Item = Result<Bytes, E>>,
        outgoing: impl Sink<Bytes>,
        on_message: impl Fn(),
    ) -> Option<ClientEnd> {
        let shared = &self.sender.shared;
        let mut writing = pin!(write(&mut self.inbox, shared, outgoing));
        let state = tokio::select! {
            biased;
            state = shared.state_after(State::Open) => state,
            () = &mut writing => return None,
            complaint = self.sender.read(incoming, on_message) => return complaint.map(ClientEnd::Cut),
        };
        let State::Ended(end) = state else {
            return None;
        };
        if matches!(end, ClientEnd::Closed(_))
            && tokio::time::timeout(FAREWELL, writing).await.is_err()
        {
            tracing::debug!("the client did not read its last messages");
        }
        Some(end)
    }
}

impl Transport for Client {
    async fn send(&mut self, message: String) -> Result<(), CdpError> {
        self.sender.submit(message.into()).await;
        Ok(())
    }

    async fn receive(&mut self) -> Result<Vec<u8>, CdpError> {
        let message = self.inbox.recv().await.ok_or(CdpError::Closed)?;
        self.sender.shared.dequeued(&message);
        Ok(message.into())
    }
}

impl ClientSender {
    /// Gives the transport's complaint, if it ends with one.
    async fn read<E: Display>(
        &self,
        incoming: impl Stream<Item = Result<Bytes, E>>,
        on_message: impl Fn(),
    ) -> Option<String> {
        let mut incoming = pin!(incoming);
        let mut slow_calls = 0;
        loop {
            let message = match incoming.next().await? {
                Ok(message) => message,
                Err(error) => return Some(error.to_string()),
            };
            on_message();
            let mut unanswered = self.submit(message).await;
            while unanswered >= slow_calls + WINDOW {
                let stalled = tokio::time::timeout(PATIENCE, self.shared.progress.notified())
                    .await
                    .is_err();
                unanswered = self.unanswered();
                if stalled {
                    slow_calls = unanswered;
                }
            }
            slow_calls = slow_calls.min(unanswered);
            self.driver.until_chrome_has_room().await;
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Gives the number of calls that are now unanswered.
    async fn submit(&self, message: Bytes) -> usize {
        // The end-to-end tests need a way to make a real daemon's multiplexer fail. A release build has none.
        let must_fail = cfg!(debug_assertions) && message == "panic";
        let request = if message.len() <= LARGEST_INLINE {
            Request::parse(&message)
        } else {
            in_background(move || Request::parse(&message)).await
        };
        let unanswered = self.driver.with_generation(self.generation, |inner| {
            inner.mux.handle_request(self.id, request);
            assert!(!must_fail, "a test asked for this");
            inner.mux.unanswered(self.id)
        });
        unanswered.unwrap_or(0)
    }

    fn unanswered(&self) -> usize {
        let unanswered = self
            .driver
            .with_generation(self.generation, |inner| inner.mux.unanswered(self.id));
        unanswered.unwrap_or(0)
    }
}

impl Drop for ClientSender {
    fn drop(&mut self) {
        self.shared.gone.cancel();
        self.driver.with_generation(self.generation, |inner| {
            inner.clients.remove(&self.id);
            inner.mux.disconnect(self.id);
        });
    }
}

/// Returns when the queue has ended, or the client has hung up.
async fn write(
    inbox: &mut mpsc::UnboundedReceiver<Bytes>,
    shared: &Shared,
    outgoing: impl Sink<Bytes>,
) {
    let mut outgoing = pin!(outgoing);
    while let Some(message) = inbox.recv().await {
        shared.dequeued(&message);
        if outgoing.feed(message).await.is_err() {
            return;
        }
        if inbox.is_empty() && outgoing.flush().await.is_err() {
            return;
        }
    }
}
