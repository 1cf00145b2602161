//! The frames of links, of native messaging, and of the debugging pipe.
#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../../crates/base/src/frames.rs"]
mod frames;
#[path = "../../crates/tabmux/src/native.rs"]
mod native;

use futures_util::FutureExt;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(frame) = frames::read(&mut &bytes[..], 1000).now_or_never().unwrap() {
        let mut written = Vec::new();
        frames::write(&mut written, &frame)
            .now_or_never()
            .unwrap()
            .unwrap();
        assert!(frame.len() <= 1000 && bytes.starts_with(&written));
    }
    _ = frames::hear_report::<serde_json::Value>(&mut &bytes[..]).now_or_never();

    _ = native::decode(&mut &bytes[..]);
    let text = String::from_utf8_lossy(bytes);
    assert_eq!(
        native::decode(&mut &native::encode(&text)[..]).unwrap(),
        text
    );

    let mut pipe = tabmux_chrome::FrameReader::new(bytes, usize::MAX);
    let read: Vec<_> = std::iter::from_fn(|| pipe.next().now_or_never()?.unwrap()).collect();
    let expected: Vec<_> = bytes.split(|byte| *byte == 0).collect();
    assert_eq!(read, expected[..expected.len() - 1]);
});
