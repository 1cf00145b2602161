//! What Chrome serves on its debug port, for one lease: the WebSockets and the `/json` routes. Each of the latter is a
//! CDP call on a connection of its own, under the same policy as any other.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Extension, Json, Router,
    extract::{RawQuery, Request, State},
    http::{Method, header},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::any,
};
use serde::Deserialize;
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};
use tabmux_base::{
    cdp::{Cdp, CdpError},
    problem::{Code, Problem, Result},
};
use tabmux_mux::Entry;

use super::{
    Routes, Shared, callers,
    extract::InPath,
    listener::{NodePrefix, Peer},
    upgrades,
};
use crate::{
    addresses::Destination,
    service::{Connection, Service},
};

/// Chrome serves its description only on a debug port. `scripts/update-protocol` writes this one.
const PROTOCOL: &str = include_str!("../../assets/protocol.json");
/// Chrome's code for bad parameters, which is what an unknown target id is.
const INVALID_PARAMS: i32 = -32602;

/// A target's description. Its values stay raw, because a title may hold what no Rust string can.
type TargetInfo = BTreeMap<String, Box<RawValue>>;

/// Says which lease a port is the own port of.
#[derive(Clone)]
pub struct OwnLease {
    pub secret: String,
}

/// A request that has been matched to its lease.
#[derive(Clone)]
struct Visit {
    secret: String,
    /// The URLs of the lease's WebSockets, as this client can reach them. A page's id follows the second.
    browser_url: String,
    page_url_start: String,
}

#[derive(Deserialize)]
struct Secret {
    secret: String,
}

#[derive(Deserialize)]
struct Target {
    id: String,
}

/// For a port that serves all leases.
pub fn with_secret_in_url(service: &Arc<Service>) -> Routes {
    let refuse = async |State(service): Shared, request: Request| {
        callers::no_lease_secret(&service, &request)
    };
    Router::new()
        .nest("/l/{secret}", routes())
        .route("/devtools/browser/{secret}", any(browser_socket))
        .route_layer(from_fn_with_state(service.clone(), find_lease_in_url))
        .route("/devtools/{*rest}", any(refuse))
}

/// For a lease's own port. Each request must have an [`OwnLease`] among its extensions.
pub fn on_own_port(service: &Arc<Service>) -> Routes {
    routes().layer(from_fn_with_state(service.clone(), find_own_lease))
}

fn routes() -> Routes {
    Router::new()
        .route("/", any(root))
        .route("/devtools/browser", any(browser_socket))
        .route("/devtools/browser/{*name}", any(browser_socket))
        .route("/devtools/page/{id}", any(page_socket))
        .route("/json", any(list))
        .route("/json/list", any(list))
        .route("/json/version", any(version))
        .route("/json/protocol", any(protocol))
        .route("/json/new", any(open_tab))
        .route("/json/activate/{id}", any(activate))
        .route("/json/close/{id}", any(close))
        .route("/{*rest}", any(async || no_such_route()))
}

async fn find_lease_in_url(
    State(service): Shared,
    Extension(peer): Extension<Arc<Peer>>,
    Extension(destination): Extension<Destination>,
    Extension(NodePrefix(node)): Extension<NodePrefix>,
    InPath(Secret { secret }): InPath<Secret>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    refuse_pages_but_allowed(&service, &request, &secret, false)?;
    if !service.is_lease_secret(&secret) {
        let stopped = service.refusal_if_stopped(&secret);
        return Err(stopped.unwrap_or_else(|| callers::no_lease_secret(&service, &request)));
    }
    peer.trust();
    let base = format!("{}{node}", socket_base(&destination));
    request.extensions_mut().insert(Visit {
        browser_url: format!("{base}/devtools/browser/{secret}"),
        page_url_start: format!("{base}/l/{secret}/devtools/page/"),
        secret,
    });
    Ok(next.run(request).await)
}

async fn find_own_lease(
    State(service): Shared,
    Extension(peer): Extension<Arc<Peer>>,
    Extension(destination): Extension<Destination>,
    Extension(OwnLease { secret }): Extension<OwnLease>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    refuse_pages_but_allowed(&service, &request, &secret, true)?;
    callers::refuse_rebinding(&destination)?;
    peer.trust();
    // A lease's own port never tells the secret.
    let base = socket_base(&destination);
    request.extensions_mut().insert(Visit {
        browser_url: format!("{base}/devtools/browser/tabmux"),
        page_url_start: format!("{base}/devtools/page/"),
        secret,
    });
    Ok(next.run(request).await)
}

fn refuse_pages_but_allowed(
    service: &Service,
    request: &Request,
    secret: &str,
    is_own_port: bool,
) -> Result<()> {
    if let Some(origin) = request.headers().get(header::ORIGIN)
        && let Ok(origin) = origin.to_str()
        && service.allows_origin(secret, origin, is_own_port)
    {
        return Ok(());
    }
    callers::refuse_pages(request)
}

fn socket_base(destination: &Destination) -> String {
    let scheme = if destination.is_secure { "wss" } else { "ws" };
    format!("{scheme}://{}", destination.public)
}

async fn root(service: Shared, visit: Extension<Visit>, request: Request) -> Result<Response> {
    if !request.headers().contains_key(header::UPGRADE) {
        return Err(no_such_route());
    }
    browser_socket(service, visit, request).await
}

async fn browser_socket(
    State(service): Shared,
    Extension(visit): Extension<Visit>,
    request: Request,
) -> Result<Response> {
    upgrades::to_websocket(request, service.connect(&visit.secret, Entry::Browser)).await
}

async fn page_socket(
    State(service): Shared,
    Extension(visit): Extension<Visit>,
    InPath(Target { id }): InPath<Target>,
    request: Request,
) -> Result<Response> {
    upgrades::to_websocket(request, service.connect(&visit.secret, Entry::Page(id))).await
}

pub async fn protocol() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], PROTOCOL)
}

async fn version(
    State(service): Shared,
    Extension(visit): Extension<Visit>,
) -> Result<Json<Value>> {
    let chrome = service.browser_version(&visit.secret).await?;
    let revision = chrome["revision"].as_str().unwrap_or_default();
    Ok(Json(json!({
        "Browser": chrome["product"],
        "Protocol-Version": chrome["protocolVersion"],
        "User-Agent": chrome["userAgent"],
        "V8-Version": chrome["jsVersion"],
        "WebKit-Version": format!("537.36 ({revision})"),
        "webSocketDebuggerUrl": visit.browser_url,
    })))
}

async fn list(
    State(service): Shared,
    Extension(visit): Extension<Visit>,
) -> Result<Json<Vec<TargetInfo>>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Targets {
        target_infos: Vec<TargetInfo>,
    }
    let mut cdp = visit.connect(&service).await?;
    let targets: Targets = cdp
        .call("Target.getTargets", json!({}))
        .await
        .map_err(failed)?;
    // Chrome puts the newest first.
    let newest_first = targets.target_infos.into_iter().rev();
    Ok(Json(
        newest_first.map(|info| visit.describe(info)).collect(),
    ))
}

async fn open_tab(
    State(service): Shared,
    Extension(visit): Extension<Visit>,
    method: Method,
    RawQuery(query): RawQuery,
) -> Result<Json<TargetInfo>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Found {
        target_info: TargetInfo,
    }
    if method != Method::PUT {
        return Err(Problem::invalid(
            "/json/new takes only PUT, as in Chrome",
            "Send it with PUT.",
        ));
    }
    // As in Chrome, the address is the query up to its first `&`.
    let query = query.unwrap_or_default();
    let encoded = query.split('&').next().unwrap_or_default();
    let url = percent_encoding::percent_decode_str(encoded).decode_utf8_lossy();
    let mut cdp = visit.connect(&service).await?;
    let id = cdp.open_tab(&url).await.map_err(failed)?;
    let found: Found = cdp
        .call("Target.getTargetInfo", json!({"targetId": id}))
        .await
        .map_err(failed)?;
    Ok(Json(visit.describe(found.target_info)))
}

async fn activate(
    State(service): Shared,
    Extension(visit): Extension<Visit>,
    InPath(target): InPath<Target>,
) -> Result<&'static str> {
    visit
        .act_on(&service, "Target.activateTarget", target)
        .await?;
    Ok("Target activated")
}

async fn close(
    State(service): Shared,
    Extension(visit): Extension<Visit>,
    InPath(target): InPath<Target>,
) -> Result<&'static str> {
    visit.act_on(&service, "Target.closeTarget", target).await?;
    Ok("Target is closing")
}

impl Visit {
    async fn connect(&self, service: &Arc<Service>) -> Result<Cdp<Connection>> {
        Ok(Cdp::new(
            service.connect(&self.secret, Entry::Browser).await?,
        ))
    }

    async fn act_on(&self, service: &Arc<Service>, method: &str, target: Target) -> Result<Value> {
        let mut cdp = self.connect(service).await?;
        cdp.call(method, json!({"targetId": target.id}))
            .await
            .map_err(failed)
    }

    /// Turns CDP's description of a target into that of the `/json` routes.
    fn describe(&self, mut info: TargetInfo) -> TargetInfo {
        let id = info
            .get("targetId")
            .and_then(|id| serde_json::from_str::<String>(id.get()).ok());
        let id = id.unwrap_or_default();
        info.retain(|key, _| ["type", "title", "url", "parentId"].contains(&key.as_str()));
        let socket_url = format!("{}{id}", self.page_url_start);
        for (key, text) in [
            ("id", id),
            ("description", String::new()),
            ("webSocketDebuggerUrl", socket_url),
        ] {
            info.insert(
                key.to_owned(),
                to_raw_value(&text).expect("a string is valid JSON"),
            );
        }
        info
    }
}

fn failed(error: CdpError) -> Problem {
    let next = "/json/list names the lease's targets.";
    match error {
        CdpError::Refused(refusal) if refusal.code == INVALID_PARAMS => {
            Problem::new(Code::NotFound, refusal.message, next)
        }
        CdpError::Refused(refusal) => Problem::invalid(refusal.message, next),
        CdpError::Closed | CdpError::UnknownForm => {
            Problem::new(Code::ChromeFailed, "Chrome did not answer", "Try again.")
        }
    }
}

fn no_such_route() -> Problem {
    Problem::new(
        Code::NotFound,
        "no such route",
        "A lease has /json/version, /json/list, /json/new, /json/activate/ID, /json/close/ID and /json/protocol.",
    )
}
