//! Many streams over one connection, each with its own flow control.

use std::{future::poll_fn, io, task::Poll};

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

#[derive(Clone)]
pub struct Streams(mpsc::UnboundedSender<oneshot::Sender<Stream>>);

impl Streams {
    pub async fn open(&self, purpose: &impl Serialize) -> io::Result<Stream> {
        let (sender, opened) = oneshot::channel();
        _ = self.0.send(sender);
        let mut stream = opened
            .await
            .map_err(|_| io::Error::other("the link is down"))?;
        frames::say(&mut stream, purpose).await.map(|()| stream)
    }

    pub fn is_up(&self) -> bool {
        !self.0.is_closed()
    }

    pub fn is(&self, other: &Self) -> bool {
        self.0.same_channel(&other.0)
    }
}

/// The future carries the traffic until the connection ends, and passes on each stream that the other side opens.
pub fn multiplex(
    connection: impl AsyncRead + AsyncWrite + Unpin,
    mode: yamux::Mode,
    mut accept: impl FnMut(Stream, &Streams),
) -> (Streams, impl Future<Output = ()>) {
    let mut config = yamux::Config::default();
    // This leaves no room for a window to grow, so a download can have only 256 KB in front of a call.
    config
        .set_max_num_streams(MOST_STREAMS)
        .set_max_connection_receive_window(Some(MOST_STREAMS * yamux::DEFAULT_CREDIT as usize));
    let mut connection = yamux::Connection::new(
        BufStream::with_capacity(BUFFER, BUFFER, connection).compat(),
        config,
        mode,
    );
    let (sender, mut wanted) = mpsc::unbounded_channel();
    let (streams, mut waiting) = (Streams(sender), None::<oneshot::Sender<Stream>>);
    let own = streams.clone();
    let traffic = poll_fn(move |cx| {
        loop {
            if waiting.is_none()
                && let Poll::Ready(next) = wanted.poll_recv(cx)
            {
                waiting = next;
            }
            if waiting.is_some()
                && let Poll::Ready(opened) = connection.poll_new_outbound(cx)
            {
                let Ok(stream) = opened else {
                    return Poll::Ready(());
                };
                waiting.take().map(|asker| asker.send(stream.compat()));
                continue;
            }
            match std::task::ready!(connection.poll_next_inbound(cx)) {
                Some(Ok(stream)) => accept(stream.compat(), &own),
                _ => return Poll::Ready(()),
            }
        }
    });
    (streams, traffic)
}

pub async fn splice(
    mut one: impl AsyncRead + AsyncWrite + Unpin,
    mut other: impl AsyncRead + AsyncWrite + Unpin,
) -> io::Result<()> {
    tokio::io::copy_bidirectional_with_sizes(&mut one, &mut other, BUFFER / 2, BUFFER / 2)
        .await
        .map(drop)
}
