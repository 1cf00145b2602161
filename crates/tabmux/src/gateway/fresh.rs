//! Chrome's routes with no lease yet. Each connection to a URL that they give gets a fresh one.

use std::sync::Arc;

use axum::{
    Json,
    extract::Request,
    http::{header, uri::Authority},
    response::{IntoResponse, Response},
};
use serde_json::json;
use tabmux_mux::Way;

use super::{json_routes::PROTOCOL, websocket};
use crate::{
    api::types::{LeaseKind, LeaseRequest, ProfileState},
    daemon::{Daemon, Principal, VERSION, random_hex},
    name::MINE,
    problem::{Code, Problem, Result},
};

const BROWSER: &str = "/devtools/browser/new";
const PAGE: &str = "/devtools/page/new";

pub(super) fn serves(path: &str) -> bool {
    ["/status", "/json", "/devtools/browser", BROWSER, PAGE].contains(&path) || path.starts_with("/json/")
}

pub(super) async fn answer(daemon: Arc<Daemon>, host: &Authority, path: &str, request: Request) -> Result<Response> {
    let page = json!({
        "id": "new", "type": "page", "title": "A new tab for each connection", "url": "about:blank", "description": "",
        "webSocketDebuggerUrl": format!("ws://{host}{PAGE}"),
    });
    Ok(match path {
        "/status" => {
            let mine = daemon.status().mine;
            let connected = mine.iter().any(|profile| (profile.way, profile.state) == (Way::Extension, ProfileState::Connected));
            Json(json!({"extensionConnected": connected, "version": VERSION})).into_response()
        }
        "/json/version" => {
            let url = format!("ws://{host}{BROWSER}");
            Json(json!({"Browser": format!("tabmux/{VERSION}"), "Protocol-Version": "1.3", "webSocketDebuggerUrl": url})).into_response()
        }
        "/json" | "/json/list" => Json([page]).into_response(),
        "/json/new" => Json(page).into_response(),
        "/json/protocol" => ([(header::CONTENT_TYPE, "application/json")], PROTOCOL).into_response(),
        _ if path.starts_with("/json/") => {
            return Err(Problem::new(Code::NotFound, "no such route or target", "Here a tab closes with the connection that made it."));
        }
        _ => {
            let session = format!("port-{}", random_hex::<3>()).parse().expect("a valid name");
            let lease = LeaseRequest {
                browser: MINE.parse().ok(),
                purpose: Some("Agent".to_owned()),
                origin: Some("open_port".to_owned()),
                claim: daemon.standing_claim(),
                ..LeaseRequest::new(LeaseKind::Connection, session)
            };
            websocket::upgrade(daemon.connect_fresh(Principal::Local, lease, path == PAGE), request).await?
        }
    })
}
