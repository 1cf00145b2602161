//! Chrome's native messaging: each message is JSON after its length. Ours are strings, each a piece of one CDP message,
//! that start with `+` if more follows and with `.` if not. As strings, nothing in them can make Chrome close the port.

use std::io::{self, Read};

use futures_util::{FutureExt, io::AllowStdIo};
use tabmux_base::frames;
use tokio_util::compat::FuturesAsyncReadCompatExt;

/// Chrome closes the port at 1 MB, and escaping can make a piece six times as long.
const PIECE: usize = 160 * 1024;
const LARGEST_FRAME: u32 = 64 << 20;

pub fn encode(message: &str) -> Vec<u8> {
    let mut frames = Vec::new();
    let mut rest = message;
    loop {
        let (piece, after) = rest.split_at(rest.floor_char_boundary(PIECE));
        rest = after;
        let mark = if rest.is_empty() { '.' } else { '+' };
        let json = serde_json::Value::from(format!("{mark}{piece}")).to_string();
        frames.extend((json.len() as u32).to_le_bytes());
        frames.extend(json.as_bytes());
        if rest.is_empty() {
            return frames;
        }
    }
}

pub fn decode(source: &mut impl Read) -> io::Result<String> {
    let mut message = String::new();
    loop {
        let piece: String = serde_json::from_slice(&read_frame(source, LARGEST_FRAME)?)?;
        message += piece
            .strip_prefix(['+', '.'])
            .ok_or(io::ErrorKind::InvalidData)?;
        if piece.starts_with('.') {
            return Ok(message);
        }
    }
}

fn read_frame(source: &mut impl Read, limit: u32) -> io::Result<Vec<u8>> {
    frames::read(&mut AllowStdIo::new(source).compat(), limit)
        .now_or_never()
        .expect("a blocking read is never pending")
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(21), cases: 20, ..Default::default() })]

        #[test]
        fn any_message_arrives_in_pieces_that_chrome_takes(text in "[a\"\\x01é😀]{0,4}", times in 0..200_000usize) {
            let message = text.repeat(times);
            let mut count = 0;
            let frames = encode(&message);
            prop_assert!(decode(&mut &frames[..]).unwrap() == message);
            let mut rest = &frames[..];
            while !rest.is_empty() {
                count += read_frame(&mut rest, 1_000_000).unwrap().len();
            }
            prop_assert!(count > message.len());
        }
    }
}
