//! The TCP side: finds the lease that a request is for, and serves it Chrome's own routes.
//!
//! On the shared port the lease's secret is in the path. A port that a lease opened for itself needs none.

mod fresh;
mod json_routes;
mod websocket;

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
};

use axum::{
    Router,
    extract::{ConnectInfo, Request},
    http::{header, uri::Authority},
    response::Response,
    serve::ListenerExt,
};
use tabmux_mux::Entry;
use tokio::net::{TcpListener, TcpSocket};

use crate::{
    daemon::{Daemon, Lease},
    problem::{Code, Context, Problem, Result},
};

const BROWSER_ROUTE: &str = "/devtools/browser";
const PAGE_ROUTE: &str = "/devtools/page/";

/// A request that has been matched to its lease.
struct Visit {
    daemon: Arc<Daemon>,
    lease: Arc<Lease>,
    /// The host that the client used, and the prefix that its further requests need.
    host: Authority,
    prefix: String,
}

/// A loopback port that leads to one lease. Dropping it closes the port.
pub struct OwnPort {
    pub port: u16,
    task: tokio::task::AbortHandle,
}

impl OwnPort {
    pub fn open(daemon: Arc<Daemon>, lease: Arc<Lease>, port: u16) -> Result<Self> {
        let next = "Choose another port, or give --port no number to have a free one picked.";
        let (listener, address) =
            bind((Ipv4Addr::LOCALHOST, port).into()).or_explain(format!("cannot listen on port {port}"), next)?;
        Ok(Self { port: address.port(), task: tokio::spawn(accept(listener, daemon, Port::Own(lease))).abort_handle() })
    }
}

impl Drop for OwnPort {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub fn bind(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Unix this lets a new daemon have the port at once. On Windows it would let us steal one that is in use.
    socket.set_reuseaddr(tabmux_os::Os::CURRENT != tabmux_os::Os::Windows)?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(1024)?, address))
}

/// Serves `listen`, and `open_port` if that is set.
pub fn serve(listener: TcpListener, daemon: &Arc<Daemon>) -> Result<()> {
    let shared = daemon.address.port();
    if let Some(port) = daemon.config.open_port.filter(|port| *port != shared) {
        let next = "Free that port, or change `open_port` in the config.";
        let (listener, _) = bind((Ipv4Addr::LOCALHOST, port).into()).or_explain(format!("cannot listen on open_port {port}"), next)?;
        tokio::spawn(accept(listener, daemon.clone(), Port::Open));
    }
    tokio::spawn(accept(listener, daemon.clone(), Port::Shared));
    Ok(())
}

#[derive(Clone)]
enum Port {
    Shared,
    Open,
    Own(Arc<Lease>),
}

async fn accept(listener: TcpListener, daemon: Arc<Daemon>, port: Port) {
    let router = Router::new().fallback(move |ConnectInfo(peer), request| handle(daemon, port, peer, request));
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    // axum's accept loop retries by itself, and never returns.
    _ = axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>()).await;
}

async fn handle(daemon: Arc<Daemon>, port: Port, peer: SocketAddr, request: Request) -> Result<Response> {
    let path = request.uri().path().trim_end_matches('/').to_owned();
    let is_open = matches!(port, Port::Open) || daemon.config.open_port == Some(daemon.address.port()) && peer.ip().is_loopback();
    if !matches!(port, Port::Own(_)) && fresh::serves(&path) {
        let host = check_caller(&request, true)?;
        if !is_open {
            let next = "Use the whole URL that `tabmux up` prints, or add --port there. To open this port to your everyday \
                        Chrome with no secret, set `open_port` to it in the config.";
            return Err(Problem::new(Code::Unauthorized, "this port needs a secret", next));
        }
        return fresh::answer(daemon, &host, &path, request).await;
    }
    let host = check_caller(&request, !matches!(port, Port::Shared))?;
    let (lease, prefix, route) = match port {
        Port::Own(lease) => (lease, String::new(), path.as_str()),
        Port::Shared | Port::Open => {
            let (secret, route) = split_secret(&path);
            let lease = daemon.lease_by_secret(secret).ok_or_else(|| {
                let next =
                    "Use the whole URL that `tabmux up` prints. For a client that takes only a port, add --port.";
                Problem::new(Code::Unauthorized, "the URL holds no secret of a live lease", next)
            })?;
            (lease, format!("/l/{secret}"), route)
        }
    };
    let visit = Visit { daemon, lease, host, prefix };
    if route.starts_with(BROWSER_ROUTE) || route.is_empty() && request.headers().contains_key(header::UPGRADE) {
        websocket::upgrade(visit.daemon.connect(&visit.lease, Entry::Browser), request).await
    } else if let Some(page) = route.strip_prefix(PAGE_ROUTE) {
        websocket::upgrade(visit.daemon.connect(&visit.lease, Entry::Page(page.to_owned())), request).await
    } else {
        let (head, _) = request.into_parts();
        json_routes::answer(visit, route, &head).await
    }
}

/// The secret in a path on the shared port, and the route as Chrome would have it.
fn split_secret(path: &str) -> (&str, &str) {
    if let Some(rest) = path.strip_prefix("/l/") {
        return rest.split_at(rest.find('/').unwrap_or(rest.len()));
    }
    let secret = path.strip_prefix(BROWSER_ROUTE).and_then(|rest| rest.strip_prefix('/'));
    (secret.unwrap_or_default(), BROWSER_ROUTE)
}

/// Turns away web pages. A page can make a browser send a request to any port, but not without these headers, and
/// a name that it has rebound to loopback shows in `Host`.
fn check_caller(request: &Request, needs_no_secret: bool) -> Result<Authority> {
    let headers = request.headers();
    // chromedriver uses Chrome's network code, which marks a request that no page or tab made in this way.
    let pageless = [("sec-fetch-site", "none"), ("sec-fetch-mode", "no-cors"), ("sec-fetch-dest", "empty")];
    let pageless = pageless.iter().all(|(name, value)| headers.get(*name).is_some_and(|sent| sent == value));
    if headers.contains_key(header::ORIGIN) || headers.contains_key("sec-fetch-site") && !pageless {
        let next = "Connect from a CDP client, and have it send no Origin header.";
        return Err(Problem::new(Code::Forbidden, "requests from web pages are refused", next));
    }
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let host = host.ok_or_else(|| Problem::invalid("the request has no valid Host header", "Send one."))?;
    let name = host.host().trim_matches(['[', ']']);
    if needs_no_secret && !name.eq_ignore_ascii_case("localhost") && name.parse::<IpAddr>().is_err() {
        return Err(Problem::new(Code::Forbidden, "this port is not served under that host name", "Use 127.0.0.1."));
    }
    Ok(host)
}

impl Visit {
    /// A lease's own port never tells the secret.
    fn browser_url(&self) -> String {
        let name = if self.prefix.is_empty() { "tabmux".to_owned() } else { self.lease.secret() };
        format!("ws://{}{BROWSER_ROUTE}/{name}", self.host)
    }

    fn page_url(&self, id: &str) -> String {
        format!("ws://{}{}{PAGE_ROUTE}{id}", self.host, self.prefix)
    }
}
