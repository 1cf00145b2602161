//! The fence's proxy: no request line gets a host through that is outside the fence.
#![no_main]

use std::sync::LazyLock;

use tabmux_daemon::fence::{Detour, Proxy, Route, Surroundings};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    runtime::{Builder, Runtime},
};

/// With no route, the proxy answers 502 to whatever it would let through.
struct NoRoute;

impl Surroundings for NoRoute {
    fn route(&self) -> Result<Route, String> {
        Err(String::new())
    }

    fn detour(&self, _port: u16) -> Option<Detour> {
        None
    }

    fn blocked(&self, _host: &str) {}
}

static FENCE: LazyLock<(Runtime, Proxy)> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let sites = vec!["ok.test".parse().unwrap()];
    let proxy = runtime.block_on(async { Proxy::open(0, sites, NoRoute) });
    (runtime, proxy.unwrap())
});

libfuzzer_sys::fuzz_target!(|input: (bool, &str, &str)| {
    let (is_tunnel, before, after) = input;
    let target = format!("{before}ok.test{after}");
    let line = if is_tunnel {
        format!("CONNECT {target} HTTP/1.1\r\n\r\n")
    } else {
        format!("GET http://{target} HTTP/1.1\r\n\r\n")
    };
    let (runtime, proxy) = &*FENCE;
    let status = runtime.block_on(status_line(proxy.port, &line));
    if status.contains(" 502 ") {
        let host = format!(".{}", host_of(&target, is_tunnel));
        assert!(
            host.trim_end_matches('.').ends_with(".ok.test"),
            "{target:?}"
        );
    }
});

async fn status_line(port: u16, request: &str) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    stream.set_zero_linger().unwrap();
    // The proxy may hang up on a bad request before it has read all of it.
    _ = stream.write_all(request.as_bytes()).await;
    let line = BufReader::new(stream).lines().next_line().await;
    line.ok().flatten().unwrap_or_default()
}

fn host_of(mut target: &str, is_tunnel: bool) -> String {
    if is_tunnel && let Some((_scheme, rest)) = target.split_once("://") {
        target = rest;
    }
    let authority = target.split(['/', '?', '#', ' ']).next().unwrap();
    let host_and_port = authority.rsplit('@').next().unwrap();
    host_and_port.split(':').next().unwrap().to_lowercase()
}
