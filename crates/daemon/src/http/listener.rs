//! Accepting connections, the limits on those that have shown no secret, and what is done to every request before it
//! is routed.

use std::{
    collections::VecDeque,
    convert::Infallible,
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    extract::Request,
    http::{Extensions, HeaderMap, header, uri::Authority},
    response::{IntoResponse, Response},
};
use hyper::{
    body::Incoming,
    service::{Service as _, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tabmux_base::{
    name::Name,
    net::{self, Duplex},
    problem::{Code, Problem, Result},
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::AbortHandle,
};
use tokio_rustls::TlsAcceptor;

use super::Routes;
use crate::{addresses::Destination, service::Service};

/// One more stranger closes the connection of the oldest, so that strangers cannot keep anybody out.
const MOST_STRANGERS: usize = 256;
/// How long a connection may stay without showing a secret.
const STRANGERS_TIME: Duration = Duration::from_secs(30);
const HEAD_TIMEOUT: Duration = Duration::from_secs(15);
const LARGEST_HEAD: usize = 64 * 1024;
/// The first byte that a TLS client sends.
const TLS_HANDSHAKE: u8 = 0x16;

/// The routes of one port, and what is known of every request that arrives there.
#[derive(Clone)]
pub struct Entrance {
    router: Router,
    known: Extensions,
    /// This host's name in a fleet.
    node: Option<Name>,
}

/// The other end of one connection. Each request has this among its extensions.
#[derive(Default)]
pub struct Peer {
    pub is_loopback: bool,
    /// The port of ours that it reached.
    port: u16,
    is_secure: AtomicBool,
    /// Whether it should have used TLS and has not.
    lacks_tls: AtomicBool,
    is_trusted: AtomicBool,
}

/// The part of a URL by which a fleet's balancer has found this host. It is empty if the URL had none.
#[derive(Clone)]
pub struct NodePrefix(pub String);

impl Peer {
    /// Call when it has shown a secret, or needs none.
    pub fn trust(&self) {
        self.is_trusted.store(true, Relaxed);
    }
}

impl Entrance {
    pub fn new(service: &Arc<Service>, routes: Routes) -> Self {
        Self {
            router: routes.with_state(service.clone()),
            known: Extensions::new(),
            node: service.config().node.clone(),
        }
    }

    /// Adds something to the extensions of every request.
    pub fn with(mut self, known: impl Clone + Send + Sync + 'static) -> Self {
        self.known.insert(known);
        self
    }

    async fn answer(self, peer: Arc<Peer>, mut request: Request) -> Result<Response> {
        if peer.lacks_tls.load(Relaxed) {
            return Err(Problem::invalid(
                "this port takes TLS",
                "Use https:// or wss://.",
            ));
        }
        let destination = destination_of(request.headers(), &peer)?;
        let node_prefix = self.normalise_path(&mut request)?;
        let extensions = request.extensions_mut();
        extensions.extend(self.known);
        extensions.insert(destination);
        extensions.insert(node_prefix);
        extensions.insert(peer);
        let Ok(response) = TowerToHyperService::new(self.router).call(request).await;
        Ok(response)
    }

    /// Takes a fleet's prefix off the path, and the slash that some clients put at its end.
    fn normalise_path(&self, request: &mut Request) -> Result<NodePrefix> {
        let mut path = request.uri().path();
        let mut prefix = String::new();
        if let Some((node, _)) = path
            .strip_prefix("/n/")
            .and_then(|rest| rest.split_once('/'))
        {
            let Some(own) = self.node.as_ref().filter(|own| own.is(node)) else {
                return Err(Problem::new(
                    Code::NotFound,
                    "this URL is for another host of the fleet",
                    "Check the balancer's routes.",
                ));
            };
            prefix = format!("/n/{own}");
            path = &path[prefix.len()..];
        }
        let mut target = path.trim_end_matches('/').to_owned();
        if target.is_empty() {
            target.push('/');
        }
        if let Some(query) = request.uri().query() {
            target = format!("{target}?{query}");
        }
        *request.uri_mut() = target
            .parse()
            .map_err(|_| Problem::invalid("the request has no valid path", "Send one."))?;
        Ok(NodePrefix(prefix))
    }
}

/// Never returns. Dropping the future closes the port.
pub async fn accept(mut listener: TcpListener, tls: Option<TlsAcceptor>, entrance: Entrance) {
    let port = listener.local_addr().map_or(0, |address| address.port());
    let mut strangers: VecDeque<(Arc<Peer>, AbortHandle)> = VecDeque::new();
    loop {
        // This accept retries by itself.
        let (stream, address) = axum::serve::Listener::accept(&mut listener).await;
        strangers.retain(|(peer, task)| !task.is_finished() && !peer.is_trusted.load(Relaxed));
        if strangers.len() >= MOST_STRANGERS
            && let Some((_, oldest)) = strangers.pop_front()
        {
            oldest.abort();
        }
        let is_loopback = address.ip().to_canonical().is_loopback();
        let peer = Arc::new(Peer {
            is_loopback,
            port,
            ..Peer::default()
        });
        let task = tokio::spawn(serve_stranger(
            stream,
            tls.clone(),
            entrance.clone(),
            peer.clone(),
        ));
        strangers.push_back((peer, task.abort_handle()));
    }
}

async fn serve_stranger(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    entrance: Entrance,
    peer: Arc<Peer>,
) {
    let mut serving = pin!(async {
        match secure(stream, tls, &peer).await {
            Ok(stream) => serve_connection(stream, entrance, peer.clone()).await,
            Err(error) => tracing::debug!("a TLS handshake failed: {error}"),
        }
    });
    let is_still_open = tokio::time::timeout(STRANGERS_TIME, &mut serving)
        .await
        .is_err();
    if is_still_open && peer.is_trusted.load(Relaxed) {
        serving.await;
    }
}

/// With a certificate, plain HTTP is for this machine alone, whose leases' URLs do not depend on it.
async fn secure(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    peer: &Peer,
) -> io::Result<Box<dyn Duplex>> {
    net::send_without_delay(&stream);
    let Some(tls) = tls else {
        return Ok(Box::new(stream));
    };
    let mut first = [0];
    stream.peek(&mut first).await?;
    if first != [TLS_HANDSHAKE] {
        peer.lacks_tls.store(!peer.is_loopback, Relaxed);
        return Ok(Box::new(stream));
    }
    peer.is_secure.store(true, Relaxed);
    Ok(Box::new(tls.accept(stream).await?))
}

pub async fn serve_connection(stream: Box<dyn Duplex>, entrance: Entrance, peer: Arc<Peer>) {
    let service = service_fn(move |request: Request<Incoming>| {
        let answering = entrance
            .clone()
            .answer(peer.clone(), request.map(Body::new));
        async move { Ok::<_, Infallible>(answering.await.into_response()) }
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    server
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(LARGEST_HEAD);
    if let Err(error) = server
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades()
        .await
    {
        tracing::debug!("an HTTP connection ended: {error}");
    }
}

fn destination_of(headers: &HeaderMap, peer: &Peer) -> Result<Destination> {
    let host =
        first_value(headers, header::HOST.as_str()).and_then(|host| host.parse::<Authority>().ok());
    let Some(host) = host else {
        return Err(Problem::invalid(
            "the request has no valid Host header",
            "Send one.",
        ));
    };
    let public = forwarded(headers, "host").and_then(|public| public.parse().ok());
    let is_secure = match forwarded(headers, "proto") {
        Some(scheme) => scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("wss"),
        None => peer.is_secure.load(Relaxed),
    };
    Ok(Destination {
        public: public.unwrap_or(host.clone()),
        host,
        is_secure,
        is_proxied: ["proto", "host", "for"]
            .iter()
            .any(|name| forwarded(headers, name).is_some()),
        port: peer.port,
    })
}

/// What a proxy says of the original request, in `X-Forwarded-NAME` or in the standard `Forwarded`.
fn forwarded<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    if let Some(value) = first_value(headers, &format!("x-forwarded-{name}")) {
        return Some(value);
    }
    for pair in first_value(headers, "forwarded")?.split(';') {
        if let Some((key, value)) = pair.trim().split_once('=')
            && key == name
        {
            return Some(value.trim_matches('"'));
        }
    }
    None
}

/// Each proxy on the way appends to such a header, so the first value is the original one.
fn first_value<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let list = headers.get(name)?.to_str().ok()?;
    list.split(',').next().map(str::trim)
}
