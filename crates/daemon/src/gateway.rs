//! The TCP side: finds the lease or the principal that a request is for, and passes it on.
//!
//! A lease's URL has its secret in the path. A port that a lease opened for itself needs none. All else needs a token.

mod bases;
mod callers;
mod dashboard;
mod fresh;
mod json_routes;
mod listener;
pub mod websocket;

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::Request,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tabmux_base::{
    net::{Duplex, bind},
    problem::{Code, Context, Problem, Result},
};
use tabmux_mux::Entry;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

pub use self::bases::Bases;
use self::{bases::Seen, listener::Peer};
use crate::{
    api,
    api::Caller,
    daemon::{Daemon, Lease, Principal},
};

const BROWSER_ROUTE: &str = "/devtools/browser";
const PAGE_ROUTE: &str = "/devtools/page/";
const LARGEST_BODY: usize = 256 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// A request that has been matched to its lease.
struct Visit {
    daemon: Arc<Daemon>,
    lease: Arc<Lease>,
    /// The WebSocket URL of the port as the client reached it, and the prefix that its further requests need.
    base: String,
    prefix: String,
}

/// A loopback port that leads to one lease. Dropping it closes the port.
pub struct OwnPort {
    pub port: u16,
    _task: AbortOnDropHandle<()>,
}

impl OwnPort {
    pub fn open(daemon: Arc<Daemon>, lease: Arc<Lease>, port: u16) -> Result<Self> {
        let next = "Choose another port, or give --port no number to have a free one picked.";
        let (listener, address) = bind((Ipv4Addr::LOCALHOST, port).into())
            .or_explain(format!("cannot listen on port {port}"), next)?;
        Ok(Self::held_by(
            address.port(),
            listener::accept(listener, None, daemon, Port::Own(lease)),
        ))
    }

    pub fn held_by(port: u16, task: impl Future<Output = ()> + Send + 'static) -> Self {
        Self {
            port,
            _task: AbortOnDropHandle::new(tokio::spawn(task)),
        }
    }
}

/// Serves `listen`, and `ui_listen` and `open_port` if those are set.
pub fn serve(
    listener: TcpListener,
    ui: Option<TcpListener>,
    tls: Option<TlsAcceptor>,
    daemon: &Arc<Daemon>,
) -> Result<()> {
    if let Some(port) = daemon
        .config
        .open_port
        .filter(|port| *port != daemon.address.port())
    {
        let next = "Free that port, or change `open_port` in the config.";
        let (listener, _) = bind((Ipv4Addr::LOCALHOST, port).into())
            .or_explain(format!("cannot listen on open_port {port}"), next)?;
        tokio::spawn(listener::accept(listener, None, daemon.clone(), Port::Open));
    }
    let api = api::routes::for_tokens(daemon.clone());
    let main = Port::Shared {
        cdp: true,
        api: ui.is_none().then(|| api.clone()),
    };
    for (listener, port) in [(listener, main)].into_iter().chain(ui.map(|ui| {
        (
            ui,
            Port::Shared {
                cdp: false,
                api: Some(api),
            },
        )
    })) {
        tokio::spawn(listener::accept(
            listener,
            tls.clone(),
            daemon.clone(),
            port,
        ));
    }
    Ok(())
}

/// Serves a connection to the far side's port: the shared one, or a lease's own.
pub async fn serve_far(
    daemon: Arc<Daemon>,
    lease: Option<Arc<Lease>>,
    stream: impl Duplex + 'static,
) {
    let (port, peer) = (
        lease.map_or(Port::Far, Port::Own),
        Arc::new(Peer::default()),
    );
    listener::serve_http(stream, move |request| {
        handle(daemon.clone(), port.clone(), peer.clone(), request)
    })
    .await;
}

/// Serves a connection to the far side's local socket.
pub async fn serve_api(daemon: Arc<Daemon>, caller: Caller, stream: impl Duplex + 'static) {
    let api = api::routes::for_tokens(daemon.clone());
    listener::serve_http(stream, move |request| {
        call_api(daemon.clone(), api.clone(), caller.clone(), request)
    })
    .await;
}

#[derive(Clone)]
enum Port {
    Shared { cdp: bool, api: Option<Router> },
    Open,
    Own(Arc<Lease>),
    Far,
}

async fn handle(
    daemon: Arc<Daemon>,
    port: Port,
    peer: Arc<Peer>,
    mut request: Request,
) -> Result<Response> {
    let seen = Seen::of(&request, &peer)?;
    let node = bases::strip_node(&daemon, &mut request)?;
    let path = request.uri().path().trim_end_matches('/').to_owned();
    let (cdp, api) = match &port {
        Port::Own(lease) => {
            callers::refuse_pages(&request)?;
            callers::refuse_rebinding(&seen, None)?;
            peer.trust();
            return visit(
                Visit {
                    daemon,
                    lease: lease.clone(),
                    base: seen.socket_base(""),
                    prefix: String::new(),
                },
                &path,
                request,
            )
            .await;
        }
        Port::Shared { cdp, api } => (*cdp, api.clone()),
        Port::Open | Port::Far => (true, None),
    };
    if path == "/healthz" {
        return Ok(if daemon.is_draining() {
            (StatusCode::SERVICE_UNAVAILABLE, "draining\n")
        } else {
            (StatusCode::OK, "ok\n")
        }
        .into_response());
    }
    let is_cdp = fresh::serves(&path)
        || path.starts_with("/l/")
        || path.starts_with("/devtools")
        || path.is_empty() && request.headers().contains_key(header::UPGRADE);
    let Some(api) = api.filter(|_| !is_cdp) else {
        if !cdp || !is_cdp {
            let next = "With two listeners, CDP is on the first, and the API and the dashboard are on the second.";
            return Err(Problem::new(
                Code::NotFound,
                "this port has no such route",
                next,
            ));
        }
        callers::refuse_pages(&request)?;
        if fresh::serves(&path) && !matches!(port, Port::Far) {
            let on_shared = daemon.config.open_port == Some(daemon.address.port())
                && peer.is_loopback
                && !seen.is_proxied;
            let caller = if (matches!(port, Port::Open) || on_shared)
                && path != "/cdp"
                && callers::secret(&request).is_none()
            {
                callers::refuse_rebinding(&seen, None)?;
                Caller {
                    principal: Principal::Local,
                    bases: seen.own_bases(),
                    secret: None,
                }
            } else {
                callers::identify(&daemon, &request, &seen, true)?
            };
            peer.trust();
            daemon.charge(Some(&caller.principal))?;
            return fresh::answer(daemon, caller, &path, request).await;
        }
        let (secret, route) = split_secret(&path);
        let Some(lease) = daemon.lease_by_secret(secret) else {
            let next = "Use the whole URL that `tabmux up` prints. For a client that takes only a port, add --port.";
            return daemon.charge(None).and(Err(Problem::new(
                Code::Unauthorized,
                "the URL holds no secret of a live lease",
                next,
            )));
        };
        peer.trust();
        return visit(
            Visit {
                daemon,
                lease,
                base: seen.socket_base(&node),
                prefix: format!("/l/{secret}"),
            },
            route,
            request,
        )
        .await;
    };
    if let Some(page) = dashboard::asset(&request) {
        return Ok(page);
    }
    callers::refuse_other_origins(&daemon, &request, &seen)?;
    if path == dashboard::SIGN_IN {
        return dashboard::sign_in(&daemon, gather(request).await?).await;
    }
    let caller = callers::identify(&daemon, &request, &seen, false)?;
    peer.trust();
    call_api(daemon, api, caller, request).await
}

async fn call_api(
    daemon: Arc<Daemon>,
    api: Router,
    caller: Caller,
    request: Request,
) -> Result<Response> {
    if !caller.principal.is_person() {
        daemon.charge(Some(&caller.principal))?;
    }
    let mut request = gather(request).await?;
    request.extensions_mut().insert(caller);
    let Ok(response) = TowerToHyperService::new(api).call(request).await;
    Ok(response)
}

/// Reads the body, within its limits.
async fn gather(request: Request) -> Result<Request> {
    let (head, body) = request.into_parts();
    let read = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, LARGEST_BODY)).await;
    let read = read.map_err(|_| {
        Problem::invalid(
            "the body did not arrive within 10 seconds",
            "Send it with the request.",
        )
    })?;
    let body = read.map_err(|_| {
        Problem::new(
            Code::TooLarge,
            "the body is over 256 KB, or was cut off",
            "Send a smaller one.",
        )
    })?;
    Ok(Request::from_parts(head, Body::from(body)))
}

async fn visit(visit: Visit, route: &str, request: Request) -> Result<Response> {
    let entry = if route.starts_with(BROWSER_ROUTE)
        || route.is_empty() && request.headers().contains_key(header::UPGRADE)
    {
        Entry::Browser
    } else if let Some(page) = route.strip_prefix(PAGE_ROUTE) {
        Entry::Page(page.to_owned())
    } else {
        return json_routes::answer(visit, route, &request.into_parts().0).await;
    };
    websocket::upgrade(
        visit.daemon.connect(&visit.lease, entry),
        request,
        std::future::pending(),
    )
    .await
}

/// The secret in a path on the shared port, and the route as Chrome would have it.
fn split_secret(path: &str) -> (&str, &str) {
    if let Some(rest) = path.strip_prefix("/l/") {
        return rest.split_at(rest.find('/').unwrap_or(rest.len()));
    }
    let secret = path
        .strip_prefix(BROWSER_ROUTE)
        .and_then(|rest| rest.strip_prefix('/'));
    (secret.unwrap_or_default(), BROWSER_ROUTE)
}

impl Visit {
    /// A lease's own port never tells the secret.
    fn browser_url(&self) -> String {
        let name = if self.prefix.is_empty() {
            "tabmux".to_owned()
        } else {
            self.lease.secret()
        };
        format!("{}{BROWSER_ROUTE}/{name}", self.base)
    }

    fn page_url(&self, id: &str) -> String {
        format!("{}{}{PAGE_ROUTE}{id}", self.base, self.prefix)
    }
}
