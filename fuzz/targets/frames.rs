//! The frames of links, of native messaging, and of the debugging pipe.
#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../../crates/tabmux/src/native.rs"]
mod native;

use futures_util::FutureExt;
use tabmux_base::frames;

const FRAME_LIMIT: u32 = 1000;

// A slice is always ready, so each future here completes at its first poll.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_link_frames(bytes);
    check_native_messages(bytes);
    check_debugging_pipe(bytes);
});

fn check_link_frames(bytes: &[u8]) {
    if let Ok(frame) = frames::read(&mut &bytes[..], FRAME_LIMIT)
        .now_or_never()
        .unwrap()
    {
        assert!(frame.len() <= FRAME_LIMIT as usize);
        let mut written = Vec::new();
        let outcome = frames::write(&mut written, &frame).now_or_never().unwrap();
        outcome.unwrap();
        assert!(bytes.starts_with(&written));
    }
    // Most inputs are refused. None may cause a panic.
    _ = frames::read_outcome::<serde_json::Value>(&mut &bytes[..]).now_or_never();
}

fn check_native_messages(bytes: &[u8]) {
    // Most inputs are refused. None may cause a panic.
    _ = native::decode(&mut &bytes[..]);

    let text = String::from_utf8_lossy(bytes);
    let encoded = native::encode(&text);
    assert_eq!(native::decode(&mut &encoded[..]).unwrap(), text);
}

fn check_debugging_pipe(bytes: &[u8]) {
    let mut pipe = tabmux_chrome::FrameReader::new(bytes, usize::MAX);
    let mut messages = Vec::new();
    while let Some(message) = pipe.next().now_or_never().unwrap().unwrap() {
        messages.push(message);
    }
    let mut expected: Vec<_> = bytes.split(|byte| *byte == 0).collect();
    // What follows the last NUL is no whole message.
    expected.pop();
    assert_eq!(messages, expected);
}
