//! The fence's proxy: no request line gets a host through that is outside the fence.
#![no_main]

use std::sync::{
    LazyLock,
    atomic::{AtomicBool, Ordering},
};

use tabmux_daemon::fence::{Detour, FenceRules, Proxy, Route, Surroundings};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    runtime::{Builder, Runtime},
};

/// The proxy asks for a route only for what it lets through.
static WAS_LET_THROUGH: AtomicBool = AtomicBool::new(false);

struct NoRoute;

impl Surroundings for NoRoute {
    fn route(&self) -> Result<Route, String> {
        WAS_LET_THROUGH.store(true, Ordering::Relaxed);
        Err(String::new())
    }

    fn detour(&self, _host: &str, _port: u16) -> Option<Detour> {
        None
    }

    fn objection(&self, host: &str, port: u16) -> Option<String> {
        let rules = FenceRules {
            only: vec!["ok.test".parse().unwrap()],
            ..FenceRules::default()
        };
        rules.objection(host, port)
    }

    fn proxy_failed(&self, _why: &str) {}
}

static FENCE: LazyLock<(Runtime, Proxy)> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let proxy = runtime.block_on(async { Proxy::open(0, NoRoute) });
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
    runtime.block_on(send(proxy.port, &line));
    if WAS_LET_THROUGH.swap(false, Ordering::Relaxed) {
        let host = format!(".{}", host_of(&target, is_tunnel));
        assert!(
            host.trim_end_matches('.').ends_with(".ok.test"),
            "{target:?}"
        );
    }
});

/// Returns once the proxy has answered or hung up.
async fn send(port: u16, request: &str) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    stream.set_zero_linger().unwrap();
    // The proxy may hang up on a bad request before it has read all of it.
    _ = stream.write_all(request.as_bytes()).await;
    _ = BufReader::new(stream).lines().next_line().await;
}

fn host_of(mut target: &str, is_tunnel: bool) -> String {
    if is_tunnel && let Some((_scheme, rest)) = target.split_once("://") {
        target = rest;
    }
    let authority = target.split(['/', '?', '#', ' ']).next().unwrap();
    let host_and_port = authority.rsplit('@').next().unwrap();
    host_and_port.split(':').next().unwrap().to_lowercase()
}
