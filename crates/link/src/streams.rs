//! Many streams over one connection, each with its own flow control.

use std::{
    future::poll_fn,
    io,
    task::{Poll, ready},
};

use serde::Serialize;
use tabmux_base::frames;
use tokio::{
    io::{AsyncRead, AsyncWrite, BufStream},
    sync::{mpsc, oneshot},
};
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};

pub const MOST_STREAMS: usize = 2048;
const BUFFER: usize = 64 * 1024;

pub type Stream = Compat<yamux::Stream>;

/// Opens streams to the other side.
#[derive(Clone)]
pub struct Streams(mpsc::UnboundedSender<oneshot::Sender<Stream>>);

impl Streams {
    /// `purpose` becomes the stream's first frame.
    pub async fn open(&self, purpose: &impl Serialize) -> io::Result<Stream> {
        let (sender, opened) = oneshot::channel();
        self.0.send(sender).map_err(|_| link_is_down())?;
        let mut stream = opened.await.map_err(|_| link_is_down())?;
        frames::write_json(&mut stream, purpose).await?;
        Ok(stream)
    }

    pub fn is_up(&self) -> bool {
        !self.0.is_closed()
    }

    /// Whether both belong to the same connection.
    pub fn is(&self, other: &Self) -> bool {
        self.0.same_channel(&other.0)
    }
}

pub fn link_is_down() -> io::Error {
    io::Error::other("the link is down")
}

/// Gives the way to open streams, the streams that the other side opens, and a future that carries the traffic until
/// the connection ends. [`MOST_STREAMS`] bounds the queue of streams.
pub fn multiplex(
    connection: impl AsyncRead + AsyncWrite + Unpin,
    mode: yamux::Mode,
) -> (
    Streams,
    mpsc::UnboundedReceiver<Stream>,
    impl Future<Output = ()>,
) {
    let mut config = yamux::Config::default();
    config.set_max_num_streams(MOST_STREAMS);
    // This leaves no room for a window to grow, so a download can have only 256 KB in front of a call.
    config.set_max_connection_receive_window(Some(MOST_STREAMS * yamux::DEFAULT_CREDIT as usize));
    let buffered = BufStream::with_capacity(BUFFER, BUFFER, connection);
    let mut connection = yamux::Connection::new(buffered.compat(), config, mode);

    let (request_sender, mut requests) = mpsc::unbounded_channel();
    let (inbound_sender, inbound) = mpsc::unbounded_channel();
    let mut waiting: Option<oneshot::Sender<Stream>> = None;
    let traffic = poll_fn(move |cx| {
        loop {
            if waiting.is_none()
                && let Poll::Ready(next) = requests.poll_recv(cx)
            {
                waiting = next;
            }
            if waiting.is_some()
                && let Poll::Ready(opened) = connection.poll_new_outbound(cx)
            {
                let (Ok(stream), Some(asker)) = (opened, waiting.take()) else {
                    tracing::debug!("a link ended as a stream was opened");
                    return Poll::Ready(());
                };
                // If the asker has given up, this closes the stream.
                _ = asker.send(stream.compat());
                continue;
            }
            match ready!(connection.poll_next_inbound(cx)) {
                // If nobody takes streams any more, this closes the stream.
                Some(Ok(stream)) => _ = inbound_sender.send(stream.compat()),
                Some(Err(error)) => {
                    tracing::debug!("a link ended: {error}");
                    return Poll::Ready(());
                }
                None => return Poll::Ready(()),
            }
        }
    });
    (Streams(request_sender), inbound, traffic)
}

/// Copies both ways until both have ended.
pub async fn splice(
    mut one: impl AsyncRead + AsyncWrite + Unpin,
    mut other: impl AsyncRead + AsyncWrite + Unpin,
) -> io::Result<()> {
    tokio::io::copy_bidirectional_with_sizes(&mut one, &mut other, BUFFER / 2, BUFFER / 2).await?;
    Ok(())
}
