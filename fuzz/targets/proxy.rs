//! The fence's proxy: no request line gets a host through that is outside the fence.
#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../../crates/daemon/src"]
mod tabmux {
    pub mod fence;
}

mod gateway {
    pub fn bind(
        address: std::net::SocketAddr,
    ) -> std::io::Result<(tokio::net::TcpListener, std::net::SocketAddr)> {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        Ok((listener.try_into()?, address))
    }
}

use std::sync::LazyLock;

use tabmux::fence::Proxy;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    runtime::{Builder, Runtime},
};

/// It has no route, so it answers 502 to whatever it would let through.
static FENCE: LazyLock<(Runtime, Proxy)> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let open = async {
        Proxy::open(
            0,
            vec!["ok.test".parse().unwrap()],
            || Err(String::new()),
            |_| None,
            |_| {},
        )
    };
    let proxy = runtime.block_on(open).unwrap();
    (runtime, proxy)
});

libfuzzer_sys::fuzz_target!(|input: (bool, &str, &str)| {
    let (tunnel, before, after) = input;
    let (method, scheme) = if tunnel {
        ("CONNECT", "")
    } else {
        ("GET", "http://")
    };
    let target = format!("{before}ok.test{after}");
    let status = FENCE.0.block_on(async {
        let mut stream = TcpStream::connect(("127.0.0.1", FENCE.1.port))
            .await
            .unwrap();
        stream.set_zero_linger().unwrap();
        _ = stream
            .write_all(format!("{method} {scheme}{target} HTTP/1.1\r\n\r\n").as_bytes())
            .await;
        BufReader::new(stream)
            .lines()
            .next_line()
            .await
            .ok()
            .flatten()
            .unwrap_or_default()
    });
    if status.contains(" 502 ") {
        let target = target
            .split_once("://")
            .filter(|_| tunnel)
            .map_or(&target[..], |(_, rest)| rest);
        let authority = target.split(['/', '?', '#', ' ']).next().unwrap();
        let host = authority
            .rsplit('@')
            .next()
            .unwrap()
            .split(':')
            .next()
            .unwrap()
            .to_lowercase();
        assert!(
            format!(".{host}")
                .trim_end_matches('.')
                .ends_with(".ok.test"),
            "{target:?}"
        );
    }
});
