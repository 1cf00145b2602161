//! The driver's side towards Chrome: the pipe, how much waits for it, and noticing a hang.

use std::{io, sync::Arc, time::Duration};

use tabmux_base::sync::lock;
use tabmux_chrome::FrameReader;
use tabmux_mux::{Mux, Way};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter},
    sync::mpsc,
};

use super::{Inner, MuxDriver, Phase, Shutdown, Upstream};

/// While more than this waits to be written to Chrome, a client that has just added to it is not read from.
const MOST_UNSENT_BYTES: usize = 1 << 20;
/// How long clients stay connected while the extension is away.
const EXTENSION_GRACE: Duration = Duration::from_secs(15);
/// Chrome has hung if it says nothing for this many ticks while calls wait. Counting ticks instead of measuring time
/// keeps a suspended laptop from being taken for a hung Chrome.
const MOST_SILENT_TICKS: u32 = 15;
const TICK: Duration = Duration::from_secs(1);
/// How long Chrome gets to take the last messages of a daemon that leaves it running.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(2);

impl MuxDriver {
    /// Connects the driver to Chrome. The extension's worker comes and goes, so there one pipe may follow another.
    pub fn attach_pipe(
        &self,
        frames: FrameReader<impl AsyncRead + Unpin + Send + 'static>,
        writer: impl AsyncWrite + Unpin + Send + 'static,
    ) {
        let (to_chrome, queued) = mpsc::unbounded_channel();
        self.unsent.send_replace(0);
        let attached = self.with_inner(|inner| {
            if inner.to_chrome.replace(to_chrome).is_some() {
                inner.mux.handle_unplugged();
            }
            if inner.pipes > 0 {
                inner.mux.handle_plugged();
            }
            inner.pipes += 1;
            inner.pipes
        });
        let Some(pipe_number) = attached else {
            return;
        };
        let driver = self.shared();
        self.spawn(async move {
            // The writer goes first, so that a flood from Chrome cannot use up its turn.
            let ended = tokio::select! {
                biased;
                ended = driver.write_to_chrome(writer, queued) => ended,
                ended = driver.read_from_chrome(frames) => ended,
            };
            driver.after_pipe(pipe_number, ended).await
        });
    }

    /// Gives the reason to shut the driver, unless another pipe has taken this one's place.
    async fn after_pipe(&self, pipe_number: u64, ended: io::Result<()>) -> Option<Shutdown> {
        const ORDINARY_ENDS: [io::ErrorKind; 2] =
            [io::ErrorKind::BrokenPipe, io::ErrorKind::ConnectionReset];
        let mut reason = Shutdown::Exited;
        if let Err(error) = ended
            && !ORDINARY_ENDS.contains(&error.kind())
        {
            tracing::error!("the connection to Chrome failed: {error}");
            reason = Shutdown::PipeFailed;
        }
        let may_come_back = match self.upstream {
            Upstream::Mine(Way::Extension) => *self.phase.borrow() == Phase::Open,
            Upstream::Mine(Way::Inspect) | Upstream::Launched { .. } => false,
        };
        let is_replaced = || lock(&self.inner).pipes != pipe_number;
        if is_replaced() {
            return None;
        }
        if !may_come_back {
            return Some(reason);
        }
        self.with_inner(|inner| {
            inner.to_chrome = None;
            inner.mux.handle_unplugged();
        });
        // This stops the clients' readers until there is a pipe again.
        self.unsent.send_replace(MOST_UNSENT_BYTES + 1);
        tokio::time::sleep(EXTENSION_GRACE).await;
        if is_replaced() {
            None
        } else {
            Some(Shutdown::ExtensionGone)
        }
    }

    async fn read_from_chrome(
        &self,
        mut frames: FrameReader<impl AsyncRead + Unpin>,
    ) -> io::Result<()> {
        while let Some(message) = frames.next().await? {
            self.with_inner(|inner| {
                inner.silent_ticks = 0;
                inner.mux.handle_chrome(message);
            });
            // One read can hold thousands of messages, and the clients' writers need their turn.
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    async fn write_to_chrome(
        &self,
        writer: impl AsyncWrite + Unpin,
        mut queued: mpsc::UnboundedReceiver<Vec<u8>>,
    ) -> io::Result<()> {
        let mut writer = BufWriter::new(writer);
        while let Some(mut message) = queued.recv().await {
            let length = message.len();
            message.push(0);
            writer.write_all(&message).await?;
            if queued.is_empty() {
                writer.flush().await?;
            }
            self.unsent
                .send_modify(|unsent| *unsent = unsent.saturating_sub(length));
        }
        Ok(())
    }

    pub(super) fn send_to_chrome(&self, inner: &Inner, message: Vec<u8>) {
        self.unsent.send_modify(|unsent| *unsent += message.len());
        if let Some(pipe) = &inner.to_chrome {
            // If the pipe has just ended, its task is about to fail the calls that were on it.
            _ = pipe.send(message);
        }
    }

    /// From now on, the driver is shut if Chrome stops answering.
    pub fn watch_for_hangs(&self) {
        self.spawn(self.shared().until_hung());
    }

    async fn until_hung(self: Arc<Self>) -> Option<Shutdown> {
        loop {
            tokio::time::sleep(TICK).await;
            let silent_ticks = self.with_inner(|inner| {
                // Silence counts only while Chrome has something to answer, and a probe would be answered at once.
                if inner.silent_ticks == 0 || inner.mux.probe() {
                    inner.silent_ticks += 1;
                } else {
                    inner.silent_ticks = 0;
                }
                inner.silent_ticks
            });
            if silent_ticks.is_some_and(|ticks| ticks > MOST_SILENT_TICKS) {
                return Some(Shutdown::Hung);
            }
        }
    }

    pub fn has_pipe(&self) -> bool {
        lock(&self.inner).to_chrome.is_some()
    }

    /// Leaves Chrome running, with nothing in it that waits for this daemon.
    pub async fn let_go(&self) {
        self.with(Mux::let_go);
        if tokio::time::timeout(HANDOVER_PATIENCE, self.until_unsent_is_at_most(0))
            .await
            .is_err()
        {
            tracing::warn!(parent: &self.span, "Chrome did not take the daemon's last messages");
        }
        self.shut(Shutdown::DaemonStopped);
    }

    /// Waits until Chrome has taken most of what is queued for it.
    pub(super) async fn until_chrome_has_room(&self) {
        self.until_unsent_is_at_most(MOST_UNSENT_BYTES).await;
    }

    async fn until_unsent_is_at_most(&self, bytes: usize) {
        if *self.unsent.borrow() > bytes {
            let mut unsent = self.unsent.subscribe();
            unsent
                .wait_for(|unsent| *unsent <= bytes)
                .await
                .expect("the driver holds the sender");
        }
    }
}
