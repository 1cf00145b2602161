//! The switchboard's side towards the clients: a bounded queue for each.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;
use tabmux_mux::{CloseReason, ConnectionId, Entry, LeaseId};
use tokio::sync::{Notify, mpsc, watch};

use super::{Inner, Switchboard, lock};
use crate::daemon::Lease;

/// What a queued message costs beyond its bytes.
const OVERHEAD: usize = 64;

pub(super) struct Client {
    /// `None` for a viewer.
    lease: Option<LeaseId>,
    pub outbox: mpsc::UnboundedSender<Bytes>,
    pub line: Arc<Line>,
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
    /// One message of any size gets through; what is already waiting counts against the bound.
    pub(super) fn enqueue(&self, inner: &mut Inner, id: ConnectionId, message: Bytes) {
        let Some(client) = inner.clients.get(&id) else {
            return;
        };
        let limit = self.daemon.config.max_backlog_mb.bytes();
        if client
            .line
            .backlog
            .fetch_add(message.len() + OVERHEAD, Relaxed)
            <= limit
        {
            _ = client.outbox.send(message);
            return client.line.progress.notify_waiters();
        }
        let reason = format!(
            "its backlog of unread messages passed {} MB (max_backlog_mb)",
            limit >> 20
        );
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
        let state = if self.is_open() {
            LineState::Connecting
        } else {
            LineState::Cut("Chrome exited".to_owned())
        };
        let line = Arc::new(Line {
            state: watch::Sender::new(state),
            progress: Notify::new(),
            backlog: 0.into(),
        });
        let is_agent = !matches!(entry, Entry::Viewer);
        let id = self.with_inner(|inner| {
            inner.mux.add_lease(lease.id, lease.terms());
            let id = inner.mux.connect(lease.id, entry);
            inner.clients.insert(
                id,
                Client {
                    lease: is_agent.then_some(lease.id),
                    outbox,
                    line: line.clone(),
                },
            );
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
        lock(&self.inner)
            .clients
            .values()
            .filter(|client| client.lease == Some(lease))
            .count()
    }
}
