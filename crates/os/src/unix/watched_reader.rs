//! Reads Chrome's FIFO without relying on the runtime to notice that it has data.
//!
//! tokio waits with kqueue on macOS, and kqueue misses two things on a FIFO. It hears of a write only when that write
//! returns, so a message larger than the 8 KB buffer would block Chrome for good. It never hears that the writer has
//! closed. `select` sees both, so a thread waits in `select` and nudges the reader.
//!
//! Reading only on that thread would add a hand-over to every call. So the runtime still delivers what it notices, and
//! the thread rests for as long as that keeps happening. Linux runs the same code.
//!
//! macOS can lose the writer's close if it races with a read, so callers also wait for Chrome's process to end.

use std::{
    io::{self, PipeReader as StopReader, PipeWriter as StopWriter},
    os::fd::{AsFd, AsRawFd, OwnedFd},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use rustix::{
    event::{FdSetElement, FdSetIter, fd_set_insert, fd_set_num_elements, select},
    io::Errno,
};
use tokio::{
    io::{AsyncRead, ReadBuf},
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
};

use super::debug_pipe::PipeReader;

/// How long the thread rests after the runtime has delivered a whole message. A message that the runtime misses just
/// then is late by at most twice this.
const REST: Duration = Duration::from_millis(5);

/// A reader of Chrome's pipe that misses no message. Internal to tabmux.
#[doc(hidden)]
pub struct WatchedReader {
    fifo: PipeReader,
    /// This is set when a read that the runtime prompted ends with a whole message. The thread clears it.
    runtime_delivered: Arc<AtomicBool>,
    /// The thread sends on this when it has seen data.
    nudges: UnboundedReceiver<()>,
    /// Whether the thread has seen data that we have not yet read to its end.
    is_nudged: bool,
    /// Whether nothing has been read yet.
    is_fresh: bool,
    /// Tells the thread that the FIFO is empty again, so that it can go back to waiting.
    drained: mpsc::Sender<()>,
    /// Dropping this wakes the thread, which then ends.
    _stop: StopWriter,
}

impl WatchedReader {
    pub fn new(fifo: PipeReader) -> io::Result<Self> {
        let (stop_reader, stop_writer) = io::pipe()?;
        let (nudge, nudges) = unbounded_channel();
        let (drained, wait_until_drained) = mpsc::channel();
        let runtime_delivered = Arc::new(AtomicBool::new(false));
        let watcher = Watcher {
            fifo: fifo.as_fd().try_clone_to_owned()?,
            stop: stop_reader,
            runtime_delivered: runtime_delivered.clone(),
            nudge,
            drained: wait_until_drained,
        };
        std::thread::Builder::new()
            .name("pipe-watcher".to_owned())
            .spawn(move || watcher.run())?;
        Ok(Self {
            fifo,
            runtime_delivered,
            nudges,
            is_nudged: false,
            is_fresh: true,
            drained,
            _stop: stop_writer,
        })
    }

    /// Reads even if the runtime has seen no data. Gives `false` if the FIFO is empty and still has a writer.
    fn read_directly(&self, buffer: &mut ReadBuf<'_>) -> io::Result<bool> {
        // SAFETY: `read` only writes to the slice, so no byte becomes uninitialised.
        let unfilled = unsafe { buffer.unfilled_mut() };
        let count = match rustix::io::read(&self.fifo, unfilled) {
            Ok((filled, _)) => filled.len(),
            Err(Errno::AGAIN | Errno::INTR) => return Ok(false),
            Err(error) => return Err(error.into()),
        };
        // SAFETY: `read` has initialised that many bytes.
        unsafe { buffer.assume_init(count) };
        buffer.advance(count);
        Ok(true)
    }
}

impl AsyncRead for WatchedReader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // If the last writer had gone before the FIFO was opened, no event ever tells of that. Only a read does.
        if std::mem::take(&mut self.is_fresh) && self.read_directly(buffer)? {
            return Poll::Ready(Ok(()));
        }
        loop {
            if self.is_nudged {
                let budget = ready!(tokio::task::coop::poll_proceed(cx));
                if self.read_directly(buffer)? {
                    budget.made_progress();
                    return Poll::Ready(Ok(()));
                }
                self.is_nudged = false;
                // If the thread has ended, the closed channel of nudges reports that below.
                _ = self.drained.send(());
            }
            if let Poll::Ready(outcome) = Pin::new(&mut self.fifo).poll_read(cx, buffer) {
                if buffer.filled().last() == Some(&0) {
                    self.runtime_delivered.store(true, Ordering::Relaxed);
                }
                return Poll::Ready(outcome);
            }
            match ready!(self.nudges.poll_recv(cx)) {
                Some(()) => self.is_nudged = true,
                None => return Poll::Ready(Err(io::Error::other("cannot wait for Chrome's pipe"))),
            }
        }
    }
}

struct Watcher {
    fifo: OwnedFd,
    stop: StopReader,
    runtime_delivered: Arc<AtomicBool>,
    nudge: UnboundedSender<()>,
    drained: mpsc::Receiver<()>,
}

impl Watcher {
    fn run(self) {
        while self.wait_until_readable() {
            if self.runtime_delivered.load(Ordering::Relaxed) {
                while self.runtime_delivered.swap(false, Ordering::Relaxed) {
                    std::thread::sleep(REST);
                }
                continue;
            }
            // Either channel closes when the reader is dropped.
            if self.nudge.send(()).is_err() {
                return;
            }
            if self.drained.recv().is_err() {
                return;
            }
        }
    }

    /// Gives `false` if the reader was dropped, or the system cannot wait.
    fn wait_until_readable(&self) -> bool {
        let watched = [self.fifo.as_raw_fd(), self.stop.as_raw_fd()];
        let bound = watched[0].max(watched[1]) + 1;
        loop {
            let mut set = vec![FdSetElement::default(); fd_set_num_elements(watched.len(), bound)];
            for fd in watched {
                fd_set_insert(&mut set, fd);
            }
            // SAFETY: both descriptors are open for as long as `self` lives.
            match unsafe { select(bound, Some(&mut set), None, None, None) } {
                Ok(_) => return FdSetIter::new(&set).all(|fd| fd != self.stop.as_raw_fd()),
                Err(Errno::INTR) => {}
                // The thread then ends, which the reader reports as an error.
                Err(_) => return false,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tokio::{
        io::AsyncReadExt,
        runtime::{Builder, Runtime},
        time::timeout,
    };

    use super::*;

    const TEST_TIMEOUT: Duration = Duration::from_secs(60);

    /// A reader whose pipe is registered with a runtime that nobody drives, so that no event about it ever arrives.
    fn reader_without_events() -> (WatchedReader, StopWriter, Runtime) {
        let idle_runtime = Builder::new_current_thread().enable_io().build().unwrap();
        let (read_end, write_end) = io::pipe().unwrap();
        #[cfg(target_os = "linux")]
        rustix::pipe::fcntl_setpipe_size(&read_end, 4096).unwrap();
        let entered = idle_runtime.enter();
        let pipe = PipeReader::from_owned_fd(read_end.into()).unwrap();
        let reader = WatchedReader::new(pipe).unwrap();
        drop(entered);
        (reader, write_end, idle_runtime)
    }

    #[tokio::test]
    async fn ten_megabytes_and_the_end_arrive_through_a_small_buffer_with_no_event() {
        let (mut reader, mut writer, idle_runtime) = reader_without_events();
        let sent: Vec<u8> = (0..10_000_000_u32)
            .map(|index| (index % 251) as u8)
            .collect();
        let copy = sent.clone();
        std::thread::spawn(move || writer.write_all(&copy));

        let mut received = Vec::new();
        let reading = timeout(TEST_TIMEOUT, reader.read_to_end(&mut received));
        reading.await.unwrap().unwrap();
        assert!(received == sent);
        idle_runtime.shutdown_background();
    }

    #[tokio::test]
    async fn a_fifo_that_had_no_writer_when_it_was_opened_is_at_its_end() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("fifo");
        let made = std::process::Command::new("mkfifo").arg(&path).status();
        assert!(made.unwrap().success());
        let fifo = tokio::net::unix::pipe::OpenOptions::new().open_receiver(&path);
        let mut reader = WatchedReader::new(fifo.unwrap()).unwrap();
        let count = timeout(TEST_TIMEOUT, reader.read(&mut [0])).await;
        assert_eq!(count.unwrap().unwrap(), 0);
    }

    #[tokio::test]
    async fn dropping_the_reader_closes_the_threads_copy_of_the_pipe() {
        let (reader, mut writer, idle_runtime) = reader_without_events();
        drop(reader);
        let writing =
            tokio::task::spawn_blocking(move || io::copy(&mut io::repeat(1), &mut writer));
        let outcome = timeout(TEST_TIMEOUT, writing).await.unwrap().unwrap();
        assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
        idle_runtime.shutdown_background();
    }
}
