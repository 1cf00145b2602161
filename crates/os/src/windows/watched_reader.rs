//! Windows reports every write to a pipe and its end, so there is nothing to watch.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::io::{AsyncRead, ReadBuf};

use super::debug_pipe::PipeReader;

/// Internal to tabmux.
#[doc(hidden)]
pub struct WatchedReader(PipeReader);

impl WatchedReader {
    pub fn new(pipe: PipeReader) -> io::Result<Self> {
        Ok(Self(pipe))
    }
}

impl AsyncRead for WatchedReader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}
