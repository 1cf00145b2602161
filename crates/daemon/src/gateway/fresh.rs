//! The routes that have no lease yet: `/cdp`, and Chrome's own, whose URLs give each connection a fresh one.

use std::{future::pending, sync::Arc};

use axum::{
    Json,
    extract::{Query, Request},
    http::header,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::json;
use tabmux_api::types::{LeaseKind, LeaseRequest, ProfileState};
use tabmux_base::{
    VERSION,
    name::{MINE, Name},
    problem::{Code, Problem, Result},
    random::random_hex,
};
use tabmux_mux::{Entry, Way};

use super::{json_routes::PROTOCOL, websocket};
use crate::{
    api::{Caller, to_the_end},
    daemon::{Daemon, Pass, Principal},
};

const BROWSER: &str = "/devtools/browser/new";
const PAGE: &str = "/devtools/page/new";

#[derive(Deserialize)]
struct Dial {
    session: Option<Name>,
    browser: Option<Name>,
    agent: Option<Name>,
    who: Option<String>,
}

pub(super) fn serves(path: &str) -> bool {
    [
        "/cdp",
        "/status",
        "/json",
        "/devtools/browser",
        BROWSER,
        PAGE,
    ]
    .contains(&path)
        || path.starts_with("/json/")
}

pub(super) async fn answer(
    daemon: Arc<Daemon>,
    Caller {
        principal,
        bases,
        secret,
    }: Caller,
    path: &str,
    request: Request,
) -> Result<Response> {
    let Query(dial): Query<Dial> = Query::try_from_uri(request.uri())?;
    let url = |route: &str| {
        let pass = secret
            .as_ref()
            .map(|_| format!("token={}", daemon.issue_pass(Pass::Dial, &principal)));
        let query: Vec<_> = dial
            .browser
            .iter()
            .map(|name| format!("browser={name}"))
            .chain(pass)
            .collect();
        format!(
            "ws{}{route}?{}",
            bases.cdp.trim_start_matches("http"),
            query.join("&")
        )
        .trim_end_matches('?')
        .to_owned()
    };
    let page = || {
        json!({
            "id": "new", "type": "page", "title": "A new tab for each connection", "url": "about:blank", "description": "",
            "webSocketDebuggerUrl": url(PAGE),
        })
    };
    Ok(match (path, dial.session.clone(), &dial.browser) {
        ("/status", ..) => {
            let connected = daemon.status(&principal).mine.iter().any(|it| (it.way, it.state) == (Way::Extension, ProfileState::Connected));
            Json(json!({"extensionConnected": connected, "version": VERSION})).into_response()
        }
        ("/json/version", ..) => Json(json!({"Browser": format!("tabmux/{VERSION}"), "Protocol-Version": "1.3", "webSocketDebuggerUrl": url(BROWSER)})).into_response(),
        ("/json" | "/json/list", ..) => Json([page()]).into_response(),
        ("/json/new", ..) => Json(page()).into_response(),
        ("/json/protocol", ..) => ([(header::CONTENT_TYPE, "application/json")], PROTOCOL).into_response(),
        _ if path.starts_with("/json/") => {
            return Err(Problem::new(Code::NotFound, "no such route or target", "Here a tab closes with the connection that made it."));
        }
        ("/cdp", Some(name), None) => {
            daemon.require_keepable(&principal, &name)?;
            let connecting = to_the_end(async move {
                let lease = daemon.open_named(principal, name, dial.who, dial.agent).await?;
                daemon.connect(&lease, Entry::Browser).await
            });
            websocket::upgrade(connecting, request, pending()).await?
        }
        ("/cdp", None, None) | (_, Some(_), _) => {
            return Err(Problem::invalid("name either a session or a browser", "Use /cdp?session=NAME for a kept browser, or /cdp?browser=NAME for a fresh lease."));
        }
        _ => {
            let lease = fresh_lease(&daemon, &principal, dial);
            websocket::upgrade(daemon.connect_fresh(principal, lease, path == PAGE), request, pending()).await?
        }
    })
}

fn fresh_lease(daemon: &Daemon, principal: &Principal, dial: Dial) -> LeaseRequest {
    let lease = LeaseRequest::new(
        LeaseKind::Connection,
        format!("port-{}", random_hex::<3>())
            .parse()
            .expect("a valid name"),
    );
    if *principal != Principal::Local {
        let usual = (*principal == Principal::Open)
            .then(|| "network".parse().ok())
            .flatten();
        return LeaseRequest {
            browser: dial.browser.or(usual),
            origin: dial.who,
            ..lease
        };
    }
    let browser = dial
        .browser
        .filter(|name| name.profile_of_mine().is_some())
        .or(MINE.parse().ok());
    LeaseRequest {
        browser,
        purpose: Some("Agent".to_owned()),
        origin: Some("open_port".to_owned()),
        claim: daemon.standing_claim(),
        ..lease
    }
}
