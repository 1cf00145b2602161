//! Frames of a little-endian length and that many bytes, as on a link's streams, in native messaging and on Claude's socket.

use std::io;

use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const LARGEST: u32 = 4 << 20;

pub async fn read(source: &mut (impl AsyncRead + Unpin), limit: u32) -> io::Result<Vec<u8>> {
    let length = source.read_u32_le().await?;
    if length > limit {
        return Err(io::Error::other(format!(
            "a message of {length} bytes is over the limit of {limit}"
        )));
    }
    let mut frame = Vec::new();
    let read = source.take(length.into()).read_to_end(&mut frame).await?;
    if read == length as usize {
        Ok(frame)
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

pub async fn write(sink: &mut (impl AsyncWrite + Unpin), frame: &[u8]) -> io::Result<()> {
    let length = (frame.len() as u32).to_le_bytes();
    sink.write_all(&[&length, frame].concat()).await?;
    sink.flush().await
}

pub async fn read_json<T: DeserializeOwned>(
    source: &mut (impl AsyncRead + Unpin),
) -> io::Result<T> {
    Ok(serde_json::from_slice(&read(source, LARGEST).await?)?)
}

pub async fn write_json(
    sink: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    write(sink, &serde_json::to_vec(message)?).await
}

/// Tells the other side how something went, and gives that back.
pub async fn write_outcome<T: Serialize>(
    sink: &mut (impl AsyncWrite + Unpin),
    outcome: io::Result<T>,
) -> io::Result<T> {
    let message = outcome.as_ref().map_err(ToString::to_string);
    write_json(sink, &message).await?;
    outcome
}

pub async fn read_outcome<T: DeserializeOwned>(
    source: &mut (impl AsyncRead + Unpin),
) -> io::Result<T> {
    read_json::<Result<T, String>>(source)
        .await?
        .map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::{prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..Default::default() })]

        #[test]
        fn a_frame_is_read_whole_or_not_at_all(frame: Vec<u8>, cut in 0..120_usize, limit in 0..120_u32) {
            let mut wire = Vec::new();
            super::write(&mut wire, &frame).now_or_never().unwrap().unwrap();
            let read = super::read(&mut &wire[..cut.min(wire.len())], limit).now_or_never().unwrap().ok();
            prop_assert_eq!(read, (cut >= wire.len() && frame.len() <= limit as usize).then_some(frame));
        }
    }
}
