//! One client's connection to its lease, over any transport.

use std::{fmt::Display, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use serde_json::{Value, json};
use tabmux_api::types::LeaseRequest;
use tabmux_base::problem::{Code, Context, Problem, Result};
use tabmux_mux::{CloseReason, ConnectionId, Entry, Request};
use tokio::sync::mpsc;

use super::{
    Daemon, Lease, Principal,
    browser::lease_ended,
    fencing::require_fenceable,
    switchboard::{Line, LineState, Switchboard},
};

/// Chrome takes commands off the pipe at once and queues them in front of everybody else's. So a client with this
/// many new calls unanswered is not read from until some are, or until [`PATIENCE`] shows them to be slow ones.
const WINDOW: usize = 64;
const PATIENCE: Duration = Duration::from_millis(50);
/// Larger messages are checked on another thread.
const LARGEST_INLINE: usize = 256 * 1024;
/// How long a closing client gets to read what is queued for it.
const FAREWELL: Duration = Duration::from_secs(2);

/// Dropping it disconnects.
pub struct Connection {
    daemon: Arc<Daemon>,
    lease: Arc<Lease>,
    board: Arc<Switchboard>,
    id: ConnectionId,
    line: Arc<Line>,
    inbox: Option<mpsc::UnboundedReceiver<Bytes>>,
    /// Whether its lease was made for it, and ends with it.
    is_only: bool,
    is_viewer: bool,
}

impl Daemon {
    /// The switchboard of the lease's browser, starting Chrome if need be.
    async fn board_for(self: &Arc<Self>, lease: &Arc<Lease>) -> Result<Arc<Switchboard>> {
        lease.touch();
        let (daemon, browser) = (self.clone(), lease.browser.clone());
        let board = match browser.board() {
            Some(board) => board,
            // In a task of its own, since the client may hang up meanwhile.
            None => {
                self.replan(&browser, None)?;
                let lease = lease.clone();
                let start = tokio::spawn(async move { daemon.ensure_running(&lease, None).await });
                start
                    .await
                    .or_explain("starting Chrome failed", "See daemon.log in tabmux's home.")??
                    .0
            }
        };
        if lease.record().is_proxied() {
            require_fenceable(&lease.browser)?;
        }
        self.furnish(lease, &board).await?;
        self.require_live(lease).map(|()| board)
    }

    /// Chrome's reply to `Browser.getVersion`.
    pub async fn browser_version(self: &Arc<Self>, lease: &Arc<Lease>) -> Result<Value> {
        Ok(
            serde_json::from_slice(&self.board_for(lease).await?.with(|mux| mux.version()))
                .unwrap_or_default(),
        )
    }

    /// Takes a lease that ends with the connection. With `on_page`, that is to its first page.
    pub async fn connect_fresh(
        self: &Arc<Self>,
        principal: Principal,
        request: LeaseRequest,
        on_page: bool,
    ) -> Result<Connection> {
        let daemon = self.clone();
        let work = async move {
            let grant = daemon.take_lease(principal, request).await?;
            let lease = daemon
                .lease_by_secret(grant.secret())
                .ok_or_else(lease_ended)?;
            let connected = async {
                let mut connection = daemon.connect(&lease, Entry::Browser).await?;
                if on_page {
                    let reply = connection
                        .call("Target.getTargets", json!({"filter": [{"type": "page"}]}))
                        .await
                        .unwrap_or_default();
                    let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
                    let page = reply["result"]["targetInfos"][0]["targetId"]
                        .as_str()
                        .unwrap_or_default();
                    connection = daemon.connect(&lease, Entry::Page(page.to_owned())).await?;
                }
                connection.is_only = true;
                Ok(connection)
            };
            connected
                .await
                .inspect_err(|_| _ = daemon.end_lease(&lease, "refused"))
        };
        // In a task of its own, since the client may hang up meanwhile.
        tokio::spawn(work).await.or_explain(
            "taking the lease failed",
            "See daemon.log in tabmux's home.",
        )?
    }

    pub async fn connect(self: &Arc<Self>, lease: &Arc<Lease>, entry: Entry) -> Result<Connection> {
        let board = match entry {
            // Looking starts no Chrome, and keeps no lease alive.
            Entry::Viewer => lease.browser.board().ok_or_else(|| {
                Problem::conflict(
                    "the lease's browser is not running",
                    "It starts when a client connects.",
                )
            })?,
            _ => self.board_for(lease).await?,
        };
        let is_viewer = matches!(entry, Entry::Viewer);
        let (id, line, inbox) = board.connect(lease, entry);
        let connection = Connection {
            daemon: self.clone(),
            lease: lease.clone(),
            board,
            id,
            line,
            inbox: Some(inbox),
            is_only: false,
            is_viewer,
        };
        let next = "Connect again. If that fails too, `tabmux events` may say why.";
        match connection.state_after(LineState::Connecting).await {
            LineState::Closing(CloseReason::PageGone) => Err(Problem::new(
                Code::NotFound,
                "this lease has no such page",
                "/json/list names its pages.",
            )),
            LineState::Closing(CloseReason::LeaseEnded) => Err(lease_ended()),
            LineState::Closing(reason) => Err(Problem::new(Code::ChromeFailed, reason, next)),
            LineState::Cut(reason) => Err(Problem::new(Code::ChromeFailed, reason, next)),
            LineState::Connecting | LineState::Open => Ok(connection),
        }
    }
}

impl Connection {
    async fn state_after(&self, old: LineState) -> LineState {
        let mut state = self.line.state.subscribe();
        state
            .wait_for(|state| *state != old)
            .await
            .map_or(old, |state| state.clone())
    }

    /// Makes one call, for the HTTP routes. Gives the whole reply, or `None` if the connection ends first.
    pub async fn call(&mut self, method: &str, params: Value) -> Option<Bytes> {
        self.send(json!({"id": 1, "method": method, "params": params}))
            .await;
        self.next().await
    }

    pub async fn send(&self, call: Value) {
        self.submit(call.to_string().into()).await;
    }

    pub async fn next(&mut self) -> Option<Bytes> {
        let message = self.inbox.as_mut()?.recv().await?;
        self.line.dequeued(&message);
        Some(message)
    }

    /// Carries messages both ways until either side ends. Gives the reason, if it was ours.
    pub async fn serve<E: Display>(
        mut self,
        incoming: impl Stream<Item = Result<Bytes, E>>,
        outgoing: impl Sink<Bytes>,
    ) -> Option<String> {
        let mut writing = pin!(write(self.inbox.take()?, self.line.clone(), outgoing));
        let state = tokio::select! {
            biased;
            state = self.state_after(LineState::Open) => state,
            () = &mut writing => return None,
            error = self.read(incoming) => LineState::Cut(error?),
        };
        match state {
            LineState::Cut(reason) => {
                self.daemon
                    .events
                    .record("disconnect", self.lease.event(json!({"reason": reason})));
                Some(reason)
            }
            LineState::Closing(reason) => {
                if let CloseReason::Lost(reason) = &reason {
                    self.daemon
                        .events
                        .record("disconnect", self.lease.event(json!({"reason": reason})));
                }
                _ = tokio::time::timeout(FAREWELL, writing).await;
                if reason == CloseReason::Requested {
                    self.daemon.end_if_launch(&self.lease);
                }
                Some(reason.to_string())
            }
            LineState::Connecting | LineState::Open => None,
        }
    }

    /// Gives the transport's complaint, if it ends with one.
    async fn read<E: Display>(
        &self,
        incoming: impl Stream<Item = Result<Bytes, E>>,
    ) -> Option<String> {
        let mut incoming = pin!(incoming);
        let mut slow_calls = 0;
        loop {
            let message = match incoming.next().await? {
                Ok(message) => message,
                Err(error) => return Some(error.to_string()),
            };
            let mut unanswered = self.submit(message).await;
            while unanswered >= slow_calls + WINDOW {
                let stalled = tokio::time::timeout(PATIENCE, self.line.progress.notified())
                    .await
                    .is_err();
                unanswered = self.board.with(|mux| mux.unanswered(self.id));
                if stalled {
                    slow_calls = unanswered;
                }
            }
            slow_calls = slow_calls.min(unanswered);
            self.board.room_upstream().await;
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Gives the number of calls that are now unanswered.
    async fn submit(&self, message: Bytes) -> usize {
        if !self.is_viewer {
            self.lease.touch();
        }
        debug_assert!(&message[..] != b"panic", "a test asked for this");
        let request = if message.len() <= LARGEST_INLINE {
            Request::parse(&message)
        } else {
            let Ok(request) = tokio::task::spawn_blocking(move || Request::parse(&message)).await
            else {
                return 0;
            };
            request
        };
        self.board.with(|mux| {
            mux.handle_request(self.id, request);
            mux.unanswered(self.id)
        })
    }
}

async fn write(
    mut inbox: mpsc::UnboundedReceiver<Bytes>,
    line: Arc<Line>,
    outgoing: impl Sink<Bytes>,
) {
    let mut outgoing = pin!(outgoing);
    while let Some(message) = inbox.recv().await {
        line.dequeued(&message);
        if outgoing.feed(message).await.is_err()
            || inbox.is_empty() && outgoing.flush().await.is_err()
        {
            return;
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.board.disconnect(self.id);
        if !self.is_viewer {
            self.lease.touch();
        }
        if self.is_only {
            self.daemon.end_lease(&self.lease, "closed");
        }
    }
}
