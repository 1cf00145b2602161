//! Chrome's `/json/*` routes, for one lease. Each is a CDP call on a connection of its own, under the same policy.

use std::collections::BTreeMap;

use axum::{
    Json,
    http::{Method, header, request::Parts},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};
use tabmux_base::problem::{Code, Problem, Result};
use tabmux_mux::Entry;

use super::Visit;
use crate::daemon::Connection;

/// Chrome serves its description only on a debug port. `scripts/update-protocol` writes this one.
pub(super) const PROTOCOL: &str = include_str!("../../assets/protocol.json");

/// Raw, because a title may hold what no Rust string can.
type Members = BTreeMap<String, Box<RawValue>>;

pub(super) async fn answer(visit: Visit, route: &str, request: &Parts) -> Result<Response> {
    let (action, id) = route.rsplit_once('/').unwrap_or_default();
    Ok(match (route, action) {
        ("/json/protocol", _) => {
            ([(header::CONTENT_TYPE, "application/json")], PROTOCOL).into_response()
        }
        ("/json/version", _) => Json(version(&visit).await?).into_response(),
        ("/json" | "/json/list", _) => {
            let found: BTreeMap<String, Vec<Members>> =
                call(&mut connect(&visit).await?, "Target.getTargets", json!({})).await?;
            // Chrome puts the newest first.
            let targets = found
                .into_values()
                .flatten()
                .rev()
                .map(|info| describe(&visit, info));
            Json(targets.collect::<Vec<_>>()).into_response()
        }
        ("/json/new", _) if request.method != Method::PUT => {
            return Err(Problem::invalid(
                "/json/new takes only PUT, as in Chrome",
                "Send it with PUT.",
            ));
        }
        ("/json/new", _) => {
            Json(open_tab(&visit, request.uri.query().unwrap_or_default()).await?).into_response()
        }
        (_, "/json/activate") => {
            act_on(&visit, "Target.activateTarget", id, "Target activated").await?
        }
        (_, "/json/close") => act_on(&visit, "Target.closeTarget", id, "Target is closing").await?,
        _ => {
            let next = "A lease has /json/version, /json/list, /json/new, /json/activate/ID, /json/close/ID and /json/protocol.";
            return Err(Problem::new(Code::NotFound, "no such route", next));
        }
    })
}

async fn version(visit: &Visit) -> Result<Value> {
    let chrome = visit.daemon.browser_version(&visit.lease).await?;
    Ok(json!({
        "Browser": chrome["product"],
        "Protocol-Version": chrome["protocolVersion"],
        "User-Agent": chrome["userAgent"],
        "V8-Version": chrome["jsVersion"],
        "WebKit-Version": format!("537.36 ({})", chrome["revision"].as_str().unwrap_or_default()),
        "webSocketDebuggerUrl": visit.browser_url(),
    }))
}

async fn open_tab(visit: &Visit, query: &str) -> Result<Members> {
    // As in Chrome, the address is the query up to its first `&`.
    let url = percent_encoding::percent_decode_str(query.split('&').next().unwrap_or_default())
        .decode_utf8_lossy();
    let mut connection = connect(visit).await?;
    let made: Value = call(&mut connection, "Target.createTarget", json!({"url": url})).await?;
    let found: BTreeMap<String, Members> =
        call(&mut connection, "Target.getTargetInfo", made).await?;
    Ok(describe(
        visit,
        found.into_values().next().unwrap_or_default(),
    ))
}

async fn act_on(visit: &Visit, method: &str, id: &str, done: &'static str) -> Result<Response> {
    call::<Value>(&mut connect(visit).await?, method, json!({"targetId": id})).await?;
    Ok(done.into_response())
}

async fn connect(visit: &Visit) -> Result<Connection> {
    visit.daemon.connect(&visit.lease, Entry::Browser).await
}

async fn call<T: DeserializeOwned>(
    connection: &mut Connection,
    method: &str,
    params: Value,
) -> Result<T> {
    #[derive(Deserialize)]
    struct Reply<T> {
        result: Option<T>,
        #[serde(default)]
        error: Value,
    }
    let next = "/json/list names the lease's targets.";
    let reply = connection
        .call(method, params)
        .await
        .and_then(|reply| serde_json::from_slice(&reply).ok());
    let Reply { result, error } = reply
        .ok_or_else(|| Problem::new(Code::ChromeFailed, "Chrome did not answer", "Try again."))?;
    let code = if error["code"] == -32602 {
        Code::NotFound
    } else {
        Code::Invalid
    };
    result.ok_or_else(|| Problem::new(code, error["message"].as_str().unwrap_or_default(), next))
}

fn describe(visit: &Visit, mut info: Members) -> Members {
    let id: String = info
        .get("targetId")
        .and_then(|id| serde_json::from_str(id.get()).ok())
        .unwrap_or_default();
    info.retain(|key, _| ["type", "title", "url", "parentId"].contains(&key.as_str()));
    for (key, value) in [
        ("webSocketDebuggerUrl", visit.page_url(&id)),
        ("description", String::new()),
        ("id", id),
    ] {
        info.extend(to_raw_value(&value).map(|value| (key.to_owned(), value)));
    }
    info
}
