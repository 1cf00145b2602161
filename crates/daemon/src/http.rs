//! The daemon's edge. It finds out who is calling, and turns each request into a call of the service. It decides
//! nothing else, and knows no owner.
//!
//! This file says which routes each kind of port serves:
//!
//! | Port | Routes | What a request must show |
//! |---|---|---|
//! | The local socket | The whole API | Nothing; only the user can open it |
//! | `listen` | Leases' URLs, dialling, the API and the dashboard | A lease's secret, or a token |
//! | `ui_listen` | The API and the dashboard, which `listen` then lacks | A token |
//! | `open_port` | Leases' URLs and dialling | Nothing, for the everyday Chrome |
//! | A lease's own port | That lease | Nothing |
//! | A far side's port and socket | Leases' URLs; the API | A lease's secret; nothing, as that link |

mod api;
mod callers;
mod dashboard;
mod dialling;
mod extract;
mod lease_routes;
mod listener;
mod upgrades;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::{
    Extension, Router,
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::{Next, from_fn, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::any,
};
use tabmux_api::headers;
use tabmux_base::{
    VERSION, net,
    problem::{Code, Problem, Result},
};
use tabmux_os::LocalListener;
use tokio::{
    net::TcpListener,
    sync::mpsc,
    task::{JoinHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;

use self::{
    callers::OpenPort,
    listener::{Entrance, Peer},
};
use crate::{
    principal::Principal,
    service::{Caller, Inbound, Service},
};

/// How long the reply to `stop` gets to leave.
const LAST_REPLIES: Duration = Duration::from_secs(1);

type Routes = Router<Arc<Service>>;
type Shared = State<Arc<Service>>;

pub struct Listeners {
    pub cdp: TcpListener,
    pub ui: Option<TcpListener>,
    pub open: Option<TcpListener>,
    pub tls: Option<TlsAcceptor>,
}

pub struct Servers {
    local: JoinHandle<std::io::Result<()>>,
    ports: JoinSet<()>,
}

/// Starts to serve all listeners, and whatever the service sends to `inbound`.
pub fn serve(
    service: &Arc<Service>,
    local: LocalListener,
    listeners: Listeners,
    inbound: mpsc::UnboundedReceiver<Inbound>,
) -> Servers {
    let Listeners { cdp, ui, open, tls } = listeners;
    let entrance = |routes: Routes| Entrance::new(service, routes);
    let mut ports = JoinSet::new();
    match ui {
        None => {
            let routes = cdp_routes(service, OpenPort::IfConfigured).merge(ui_routes(service));
            ports.spawn(listener::accept(cdp, tls, entrance(routes)));
        }
        Some(ui) => {
            let routes = without_api(cdp_routes(service, OpenPort::IfConfigured));
            ports.spawn(listener::accept(cdp, tls.clone(), entrance(routes)));
            let elsewhere = lease_routes::with_secret_in_url(service).merge(dialling::routes());
            let routes = ui_routes(service).merge(elsewhere.route_layer(from_fn(not_on_this_port)));
            ports.spawn(listener::accept(
                ui,
                tls,
                entrance(routes.route("/healthz", any(healthz))),
            ));
        }
    }
    if let Some(open) = open {
        let routes = without_api(cdp_routes(service, OpenPort::Yes));
        ports.spawn(listener::accept(open, None, entrance(routes)));
    }
    ports.spawn(serve_inbound(service.clone(), inbound));

    let stopping = service.clone();
    let server = axum::serve(
        net::Listener(local),
        local_routes(service).with_state(service.clone()),
    );
    let server = server.with_graceful_shutdown(async move { stopping.until_stopped().await });
    Servers {
        local: tokio::spawn(server.into_future()),
        ports,
    }
}

impl Servers {
    /// Frees the TCP ports for another daemon. Connections that are open stay.
    pub fn close_ports(&mut self) {
        self.ports.abort_all();
    }

    /// Call when the service has stopped.
    pub async fn finish(self) {
        // A connection that is still open then, such as an event stream, is cut by the exit.
        _ = tokio::time::timeout(LAST_REPLIES, self.local).await;
    }
}

fn local_routes(service: &Arc<Service>) -> Routes {
    let mut urls = service.addresses().base_urls(None);
    urls.ui = format!("http://{}", service.addresses().ui);
    let next = "It may be older than this program. `tabmux stop --keep-browsers` lets a new one take over.";
    api::local_routes()
        .fallback(async move || Problem::new(Code::NotFound, "the daemon has no such route", next))
        .layer(Extension(Caller {
            principal: Principal::Local,
            urls,
            secret: None,
        }))
        .layer(from_fn_with_state(service.clone(), yield_to_newer))
}

fn cdp_routes(service: &Arc<Service>, open_port: OpenPort) -> Routes {
    let dialling = dialling::routes().route_layer(from_fn_with_state(
        (service.clone(), open_port),
        callers::identify_dialler,
    ));
    lease_routes::with_secret_in_url(service)
        .merge(dialling)
        .route("/healthz", any(healthz))
}

fn ui_routes(service: &Arc<Service>) -> Routes {
    let api = remote_api(service).layer(from_fn_with_state(
        service.clone(),
        callers::identify_by_token,
    ));
    api.merge(dashboard::routes(service))
}

/// The API for a caller that an outer layer has identified.
fn remote_api(service: &Arc<Service>) -> Routes {
    let next = "/api/openapi.json lists the routes. `stop` and `gc` work only on the daemon's own machine.";
    api::remote_routes()
        .fallback(async move || {
            Problem::new(
                Code::NotFound,
                "no such route is served to other machines",
                next,
            )
        })
        .layer(from_fn_with_state(
            service.clone(),
            callers::limit_remote_request,
        ))
}

fn without_api(routes: Routes) -> Routes {
    let root = async |State(service): Shared, request: Request| {
        if request.headers().contains_key(header::UPGRADE) {
            return callers::no_lease_secret(&service, &request);
        }
        no_such_route()
    };
    routes
        .route("/", any(root))
        .fallback(async || no_such_route())
}

async fn serve_inbound(service: Arc<Service>, mut inbound: mpsc::UnboundedReceiver<Inbound>) {
    // Most daemons need none of these routers, so each is made when it is first needed.
    let own_port = OnceLock::new();
    let far_lease_urls = OnceLock::new();
    let far_api = OnceLock::new();
    let own_port = |secret| {
        let entrance =
            own_port.get_or_init(|| Entrance::new(&service, lease_routes::on_own_port(&service)));
        entrance.clone().with(lease_routes::OwnLease { secret })
    };
    while let Some(arrived) = inbound.recv().await {
        let (entrance, stream) = match arrived {
            Inbound::OwnPort {
                listener,
                secret,
                closing,
            } => {
                tokio::spawn(closing.run_until_cancelled_owned(listener::accept(
                    listener,
                    None,
                    own_port(secret),
                )));
                continue;
            }
            Inbound::FarOwnPort { stream, secret } => (own_port(secret), stream),
            Inbound::FarLeaseUrls { stream } => {
                let entrance = far_lease_urls
                    .get_or_init(|| Entrance::new(&service, far_port_routes(&service)));
                (entrance.clone(), stream)
            }
            Inbound::FarApi { stream, caller } => {
                let entrance =
                    far_api.get_or_init(|| Entrance::new(&service, remote_api(&service)));
                (entrance.clone().with(caller), stream)
            }
        };
        tokio::spawn(listener::serve_connection(
            stream,
            entrance,
            Arc::new(Peer::default()),
        ));
    }
}

/// A far side's port serves leases' URLs alone. Dialling there needs a lease first.
fn far_port_routes(service: &Arc<Service>) -> Routes {
    let refuse = async |State(service): Shared, request: Request, _: Next| {
        callers::no_lease_secret(&service, &request)
    };
    let dialling = dialling::routes().route_layer(from_fn_with_state(service.clone(), refuse));
    without_api(
        lease_routes::with_secret_in_url(service)
            .merge(dialling)
            .route("/healthz", any(healthz)),
    )
}

async fn healthz(State(service): Shared) -> Response {
    if service.is_serving() {
        "ok\n".into_response()
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "draining\n").into_response()
    }
}

async fn not_on_this_port(_: Request, _: Next) -> Problem {
    no_such_route()
}

fn no_such_route() -> Problem {
    Problem::new(
        Code::NotFound,
        "this port has no such route",
        "With two listeners, CDP is on the first, and the API and the dashboard are on the second.",
    )
}

async fn yield_to_newer(State(service): Shared, request: Request, next: Next) -> Result<Response> {
    let version = request
        .headers()
        .get(headers::VERSION)
        .and_then(|version| version.to_str().ok());
    if let Some(version) = version
        && version != VERSION
        && service.yield_to(version).await?
    {
        return Err(Problem::new(
            Code::Stopping,
            "the daemon is leaving its browsers to a newer one",
            "Try again.",
        ));
    }
    Ok(next.run(request).await)
}
