//! Accepting connections, and the limits on those that have shown no secret.

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    body::Body,
    extract::Request,
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tabmux_base::{
    net::Duplex,
    problem::{Problem, Result},
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::AbortHandle,
};
use tokio_rustls::TlsAcceptor;

use super::{Port, handle};
use crate::daemon::Daemon;

/// A further one closes the oldest, so that strangers cannot keep anybody out.
const MOST_STRANGERS: usize = 256;
const STRANGERS_TIME: Duration = Duration::from_secs(30);
const HEAD_TIMEOUT: Duration = Duration::from_secs(15);
const LARGEST_HEAD: usize = 64 * 1024;
const TLS_HANDSHAKE: u8 = 0x16;

#[derive(Default)]
pub struct Peer {
    pub is_loopback: bool,
    /// The port of ours that it reached.
    pub port: u16,
    pub is_secure: AtomicBool,
    is_trusted: AtomicBool,
}

impl Peer {
    pub fn trust(&self) {
        self.is_trusted.store(true, Relaxed);
    }
}

pub(super) async fn accept(
    mut listener: TcpListener,
    tls: Option<TlsAcceptor>,
    daemon: Arc<Daemon>,
    port: Port,
) {
    let own_port = listener.local_addr().map_or(0, |address| address.port());
    let mut strangers = VecDeque::<(Arc<Peer>, AbortHandle)>::new();
    loop {
        // This accept retries by itself.
        let (stream, address) = axum::serve::Listener::accept(&mut listener).await;
        let peer = Arc::new(Peer {
            is_loopback: address.ip().to_canonical().is_loopback(),
            port: own_port,
            ..Peer::default()
        });
        strangers.retain(|(peer, task)| !task.is_finished() && !peer.is_trusted.load(Relaxed));
        if strangers.len() >= MOST_STRANGERS {
            strangers.pop_front().inspect(|(_, task)| task.abort());
        }
        let (serving, known) = (
            serve(
                stream,
                tls.clone(),
                daemon.clone(),
                port.clone(),
                peer.clone(),
            ),
            peer.clone(),
        );
        let task = tokio::spawn(async move {
            let mut serving = std::pin::pin!(serving);
            if tokio::time::timeout(STRANGERS_TIME, &mut serving)
                .await
                .is_err()
                && known.is_trusted.load(Relaxed)
            {
                serving.await;
            }
        });
        strangers.push_back((peer, task.abort_handle()));
    }
}

/// With a certificate, plain HTTP is for this machine alone, whose leases' URLs do not depend on it.
async fn serve(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    daemon: Arc<Daemon>,
    port: Port,
    peer: Arc<Peer>,
) -> Option<()> {
    _ = stream.set_nodelay(true);
    let (mut first, refuses_plain) = ([0], tls.is_some() && !peer.is_loopback);
    if tls.is_some() {
        stream.peek(&mut first).await.ok()?;
    }
    let tls = tls.filter(|_| first == [TLS_HANDSHAKE]);
    peer.is_secure.store(tls.is_some(), Relaxed);
    let answer = move |request| handle(daemon.clone(), port.clone(), peer.clone(), request);
    match tls {
        Some(tls) => serve_http(tls.accept(stream).await.ok()?, answer).await,
        None if refuses_plain => {
            serve_http(stream, |_| async {
                Err(Problem::invalid(
                    "this port takes TLS",
                    "Use https:// or wss://.",
                ))
            })
            .await
        }
        None => serve_http(stream, answer).await,
    }
    Some(())
}

pub(super) async fn serve_http<F: Future<Output = Result<Response>> + Send + 'static>(
    stream: impl Duplex + 'static,
    answer: impl Fn(Request) -> F,
) {
    let service = service_fn(move |request: Request<Incoming>| {
        answer(request.map(Body::new)).map(|answer| Ok::<_, Infallible>(answer.into_response()))
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    server
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(LARGEST_HEAD);
    _ = server
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades()
        .await;
}
