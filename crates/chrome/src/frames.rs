//! Splits a debugging pipe into its NUL-terminated messages.

use std::io;

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

const READ_SIZE: usize = 64 * 1024;

pub struct FrameReader<R> {
    source: R,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no NUL.
    scanned: usize,
    limit: usize,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    /// A message longer than `limit` is an error.
    pub fn new(source: R, limit: usize) -> Self {
        Self {
            source,
            buffer: BytesMut::new(),
            scanned: 0,
            limit,
        }
    }

    /// The next message without its NUL, or `None` at the end of the stream. Cancel safe.
    pub async fn next(&mut self) -> io::Result<Option<BytesMut>> {
        loop {
            let terminator = memchr::memchr(0, &self.buffer[self.scanned..]);
            match terminator {
                Some(distance) => self.scanned += distance,
                None => self.scanned = self.buffer.len(),
            }
            if self.scanned > self.limit {
                let mebibytes = self.limit.div_ceil(1 << 20);
                let reason = format!("a message is over the limit of {mebibytes} MiB");
                return Err(io::Error::new(io::ErrorKind::InvalidData, reason));
            }
            if terminator.is_some() {
                return Ok(Some(self.take_message()));
            }
            self.buffer.reserve(READ_SIZE);
            if self.source.read_buf(&mut self.buffer).await? == 0 {
                return Ok(None);
            }
        }
    }

    /// A message never shares memory with the buffer, or a small one queued for a slow client would pin a large
    /// allocation. So small ones are copied out, and a large one takes the allocation with it.
    fn take_message(&mut self) -> BytesMut {
        let end = std::mem::take(&mut self.scanned);
        let is_small = end < self.buffer.len() / 2 || end < READ_SIZE;
        if is_small {
            let message = BytesMut::from(&self.buffer[..end]);
            self.buffer.advance(end + 1);
            return message;
        }
        let rest = BytesMut::from(&self.buffer[end + 1..]);
        let mut message = std::mem::replace(&mut self.buffer, rest);
        message.truncate(end);
        message
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use tokio::io::AsyncWriteExt;

    use super::*;

    fn read_all(stream: Vec<u8>, chunk: usize, limit: usize) -> io::Result<Vec<Vec<u8>>> {
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        runtime.block_on(async {
            let (mut writer, reader) = tokio::io::duplex(chunk);
            tokio::spawn(async move { writer.write_all(&stream).await });
            let mut frames = FrameReader::new(reader, limit);
            let mut messages = Vec::new();
            while let Some(message) = frames.next().await? {
                messages.push(message.to_vec());
            }
            Ok(messages)
        })
    }

    #[test]
    fn the_limit_holds_with_or_without_an_end() {
        assert!(read_all(b"1234\0".to_vec(), 2, 4).is_ok());
        assert!(read_all(b"12345\0".to_vec(), 64, 4).is_err());
        assert!(read_all(b"12345".to_vec(), 2, 4).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(3),
            cases: 64,
            ..Default::default()
        })]

        #[test]
        fn messages_come_out_whole_however_the_stream_is_cut(
            sizes in prop::collection::vec(prop_oneof![0..40usize, 60_000..200_000usize], 0..8),
            chunk in 100..300_000usize,
        ) {
            let mut messages = Vec::new();
            let mut stream = Vec::new();
            for (size, byte) in sizes.into_iter().zip(1_u8..) {
                let message = vec![byte; size];
                stream.extend_from_slice(&message);
                stream.push(0);
                messages.push(message);
            }
            prop_assert!(read_all(stream, chunk, usize::MAX).unwrap() == messages);
        }
    }
}
