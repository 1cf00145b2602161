//! The routes that have no lease yet: `/cdp`, and Chrome's own, whose URLs give each connection a fresh lease.
//!
//! These serve other tools' clients, so a query parameter that means nothing here is ignored.

use axum::{
    Extension, Json, Router,
    extract::{Request, State},
    response::Response,
    routing::any,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tabmux_api::types::ProfileState;
use tabmux_base::{
    VERSION,
    name::Name,
    problem::{Code, Problem, Result},
};
use tabmux_mux::Way;

use super::{Routes, Shared, extract::InQuery, lease_routes, upgrades};
use crate::{
    addresses::websocket_url,
    service::{Caller, Service},
};

const NEW_BROWSER: &str = "/devtools/browser/new";
const NEW_PAGE: &str = "/devtools/page/new";

#[derive(Deserialize)]
struct Dial {
    /// A kept browser.
    session: Option<Name>,
    /// The browser for a fresh lease.
    browser: Option<Name>,
    /// Connections to a kept browser that have the same `agent` share a lease.
    agent: Option<Name>,
    who: Option<String>,
}

/// Each request must have a [`Caller`] among its extensions.
pub fn routes() -> Routes {
    let no_such_target = async || {
        Problem::new(
            Code::NotFound,
            "no such route or target",
            "Here a tab closes with the connection that made it.",
        )
    };
    Router::new()
        .route("/cdp", any(cdp))
        .route("/devtools/browser", any(fresh_lease))
        .route(NEW_BROWSER, any(fresh_lease))
        .route(NEW_PAGE, any(fresh_lease))
        .route("/status", any(status))
        .route("/json", any(list))
        .route("/json/list", any(list))
        .route("/json/new", any(new_page))
        .route("/json/version", any(version))
        .route("/json/protocol", any(lease_routes::protocol))
        .route("/json/{*rest}", any(no_such_target))
}

async fn cdp(
    State(service): Shared,
    Extension(caller): Extension<Caller>,
    InQuery(dial): InQuery<Dial>,
    request: Request,
) -> Result<Response> {
    match (dial.session, dial.browser) {
        (Some(name), None) => {
            service.check_named(&caller.principal, &name).await?;
            upgrades::to_websocket(
                request,
                service.connect_named(caller.principal, name, dial.who, dial.agent),
            )
            .await
        }
        (None, Some(browser)) => {
            upgrades::to_websocket(
                request,
                service.connect_fresh(caller.principal, Some(browser), dial.who, false),
            )
            .await
        }
        (None, None) | (Some(_), Some(_)) => Err(neither_or_both()),
    }
}

async fn fresh_lease(
    State(service): Shared,
    Extension(caller): Extension<Caller>,
    InQuery(dial): InQuery<Dial>,
    request: Request,
) -> Result<Response> {
    if dial.session.is_some() {
        return Err(neither_or_both());
    }
    let to_page = request.uri().path() == NEW_PAGE;
    upgrades::to_websocket(
        request,
        service.connect_fresh(caller.principal, dial.browser, dial.who, to_page),
    )
    .await
}

fn neither_or_both() -> Problem {
    Problem::invalid(
        "name either a session or a browser",
        "Use /cdp?session=NAME for a kept browser, or /cdp?browser=NAME for a fresh lease.",
    )
}

async fn status(State(service): Shared, Extension(caller): Extension<Caller>) -> Json<Value> {
    let profiles = service.status(&caller).mine;
    let is_connected = profiles
        .iter()
        .any(|profile| profile.way == Way::Extension && profile.state == ProfileState::Connected);
    Json(json!({"extensionConnected": is_connected, "version": VERSION}))
}

async fn version(
    State(service): Shared,
    Extension(caller): Extension<Caller>,
    InQuery(dial): InQuery<Dial>,
) -> Json<Value> {
    Json(json!({
        "Browser": format!("tabmux/{VERSION}"),
        "Protocol-Version": "1.3",
        "webSocketDebuggerUrl": socket_url(&service, &caller, &dial, NEW_BROWSER),
    }))
}

async fn list(service: Shared, caller: Extension<Caller>, dial: InQuery<Dial>) -> Json<[Value; 1]> {
    let Json(page) = new_page(service, caller, dial).await;
    Json([page])
}

async fn new_page(
    State(service): Shared,
    Extension(caller): Extension<Caller>,
    InQuery(dial): InQuery<Dial>,
) -> Json<Value> {
    Json(json!({
        "id": "new",
        "type": "page",
        "title": "A new tab for each connection",
        "url": "about:blank",
        "description": "",
        "webSocketDebuggerUrl": socket_url(&service, &caller, &dial, NEW_PAGE),
    }))
}

/// Clients log such URLs, so the caller's token is replaced by a pass that can only connect.
fn socket_url(service: &Service, caller: &Caller, dial: &Dial, route: &str) -> String {
    let mut query = Vec::new();
    if let Some(browser) = &dial.browser {
        query.push(format!("browser={browser}"));
    }
    if caller.secret.is_some() {
        query.push(format!("token={}", service.dial_pass(&caller.principal)));
    }
    let url = format!("{}{route}", websocket_url(&caller.urls.cdp));
    if query.is_empty() {
        url
    } else {
        format!("{url}?{}", query.join("&"))
    }
}
