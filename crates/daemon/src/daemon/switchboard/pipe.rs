//! The switchboard's side towards Chrome: the pipe, how much waits for it, and noticing a hang.

use std::{sync::Arc, time::Duration};

use tabmux_chrome::{Exit, FrameReader};
use tabmux_os::Process;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter},
    sync::mpsc,
};

use super::{Inner, Switchboard, lock};

/// Past this much unwritten input for Chrome, a client that has just added to it is not read from.
const MAX_UNSENT: usize = 1 << 20;
/// How long clients stay connected while the extension is away.
const GRACE: Duration = Duration::from_secs(15);
/// For how many seconds Chrome may say nothing while calls wait. They are counted, so that a sleep is none.
const HUNG_AFTER: u32 = 15;
/// How long the reader gets to pass on what Chrome wrote just before it exited.
const LAST_MESSAGES: Duration = Duration::from_millis(50);

impl Switchboard {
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
                board.with_inner(|inner| {
                    inner.to_chrome.take().map(|_| inner.mux.handle_unplugged())
                });
                // Stops the clients' readers.
                board.unsent.send_replace(MAX_UNSENT + 1);
                tokio::time::sleep(GRACE).await;
            }
            is_latest()
                .then_some("the extension has been gone for 15 seconds; Chrome may have quit")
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

    async fn write_chrome(
        &self,
        writer: impl AsyncWrite + Unpin,
        mut queued: mpsc::UnboundedReceiver<Vec<u8>>,
    ) {
        let mut writer = BufWriter::new(writer);
        while let Some(mut message) = queued.recv().await {
            let length = message.len();
            message.push(0);
            if writer.write_all(&message).await.is_err()
                || queued.is_empty() && writer.flush().await.is_err()
            {
                return;
            }
            self.unsent
                .send_modify(|unsent| *unsent = unsent.saturating_sub(length));
        }
    }

    /// The pipe alone does not show the exit, since a process that Chrome started may still hold it open.
    pub fn shut_on_exit(self: &Arc<Self>, exit: Exit) {
        self.spawn(async move {
            exit.wait().await;
            tokio::time::sleep(LAST_MESSAGES).await;
            Some("Chrome exited")
        });
    }

    /// Kills a Chrome that has stopped answering, so that the next client gets a new one.
    pub fn watch_for_hangs(self: &Arc<Self>, chrome: Option<Process>) {
        let board = self.clone();
        self.spawn(async move {
            let is_hung = |inner: &mut Inner| {
                inner.silent_seconds = if inner.silent_seconds == 0 || inner.mux.probe() {
                    inner.silent_seconds + 1
                } else {
                    0
                };
                inner.silent_seconds > HUNG_AFTER
            };
            while !board.with_inner(is_hung) {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            chrome.into_iter().for_each(Process::kill);
            Some("Chrome stopped answering, and was ended")
        });
    }

    pub fn is_plugged(&self) -> bool {
        lock(&self.inner).to_chrome.is_some()
    }

    /// Waits until Chrome has taken most of what is queued for it.
    pub async fn room_upstream(&self) {
        self.unsent_at_most(MAX_UNSENT).await;
    }

    pub async fn unsent_at_most(&self, bytes: usize) {
        if *self.unsent.borrow() > bytes {
            _ = self
                .unsent
                .subscribe()
                .wait_for(|unsent| *unsent <= bytes || !self.is_open())
                .await;
        }
    }
}
