//! Looking at a lease's tabs, and asking the person to.

use std::time::Duration;

use axum::{
    Extension, Json,
    extract::{RawQuery, Request, State},
    http::header,
    response::{IntoResponse, Response},
};
use base64::Engine;
use serde_json::{Value, json};
use tabmux_base::problem::{Code, Problem, Result};
use tabmux_mux::Entry;

use super::{
    InPath, Shared, Valid, Who,
    types::{Answer, AskRequest, AskView, Outcome},
};
use crate::{
    daemon::{Connection, Principal},
    gateway::websocket,
};

const PATIENCE: Duration = Duration::from_secs(4);

fn no_answer() -> Problem {
    Problem::new(
        Code::NotFound,
        "the lease has no such tab, or it shows nothing now",
        "Try again.",
    )
}

/// Chrome's list, as it is: a title may hold what no Rust string can.
pub async fn tabs(State(daemon): Shared, who: Who, id: InPath<i64>) -> Result<Response> {
    #[derive(serde::Deserialize)]
    struct Reply {
        result: Box<serde_json::value::RawValue>,
    }
    let mut viewer = daemon
        .connect(&daemon.lease_for(&who.principal, id?.0)?, Entry::Viewer)
        .await?;
    let reply = tokio::time::timeout(
        PATIENCE,
        viewer.call("Target.getTargets", json!({"filter": [{"type": "page"}]})),
    )
    .await;
    let reply: Reply = reply
        .ok()
        .flatten()
        .and_then(|reply| serde_json::from_slice(&reply).ok())
        .ok_or_else(no_answer)?;
    Ok(Json(reply.result).into_response())
}

pub async fn thumbnail(
    State(daemon): Shared,
    who: Who,
    path: InPath<(i64, String)>,
) -> Result<impl IntoResponse> {
    let (id, tab) = path?.0;
    let mut viewer = daemon
        .connect(&daemon.lease_for(&who.principal, id)?, Entry::Viewer)
        .await?;
    let image = tokio::time::timeout(PATIENCE, first_frame(&mut viewer, &tab))
        .await
        .ok()
        .flatten()
        .ok_or_else(no_answer)?;
    Ok((
        [
            (header::CONTENT_TYPE, "image/jpeg"),
            (header::CACHE_CONTROL, "no-store"),
        ],
        image,
    ))
}

/// A scaled screenshot would resize the page under its agent. A screencast does not.
async fn first_frame(viewer: &mut Connection, tab: &str) -> Option<Vec<u8>> {
    viewer
        .send(json!({"id": 1, "method": "Target.attachToTarget", "params": {"targetId": tab, "flatten": true}}))
        .await;
    loop {
        let message: Value = serde_json::from_slice(&viewer.next().await?).unwrap_or_default();
        if message["id"] == 1 {
            let params =
                json!({"format": "jpeg", "quality": 60, "maxWidth": 480, "maxHeight": 480});
            viewer.send(json!({"id": 2, "method": "Page.startScreencast", "params": params, "sessionId": message["result"]["sessionId"].as_str()?})).await;
        } else if message["method"] == "Page.screencastFrame" {
            viewer.send(json!({"id": 3, "method": "Page.stopScreencast", "sessionId": message["sessionId"]})).await;
            return base64::engine::general_purpose::STANDARD
                .decode(message["params"]["data"].as_str()?)
                .ok();
        }
    }
}

pub async fn view(
    State(daemon): Shared,
    Extension(who): Who,
    id: InPath<i64>,
    request: Request,
) -> Result<Response> {
    let (lease, watcher) = (daemon.lease_for(&who.principal, id?.0)?, daemon.clone());
    websocket::upgrade(daemon.connect(&lease, Entry::Viewer), request, async move {
        watcher.revocation(who.secret).await
    })
    .await
}

pub async fn ask(
    State(daemon): Shared,
    who: Who,
    id: InPath<i64>,
    Valid(request): Valid<AskRequest>,
) -> Result<Json<AskView>> {
    daemon.grant_of(&who.principal)?;
    daemon
        .ask(&daemon.lease_for(&who.principal, id?.0)?, request)
        .map(Json)
}

pub async fn await_answer(
    State(daemon): Shared,
    who: Who,
    id: InPath<i64>,
    RawQuery(query): RawQuery,
) -> Result<Json<Answer>> {
    let lease = daemon.lease_for(&who.principal, id?.0)?;
    if lease.ask_view().is_some()
        && !query.is_some_and(|query| query.split(['&', '=']).any(|word| word == "wait"))
    {
        return Err(Problem::conflict(
            "there is no answer yet",
            "Add ?wait to wait for it.",
        ));
    }
    lease.await_answer().await.map(Json)
}

pub async fn answer(
    State(daemon): Shared,
    who: Who,
    id: InPath<i64>,
    Valid(answer): Valid<Answer>,
) -> Result<Json<Answer>> {
    if !matches!(who.principal, Principal::Helper(_)) {
        who.principal.require_person()?;
    }
    if ![Outcome::Done, Outcome::Declined].contains(&answer.outcome) {
        return Err(Problem::invalid(
            "a person's answer is done or declined",
            "Give one of those.",
        ));
    }
    daemon
        .lease_for(&who.principal, id?.0)?
        .answer(answer.clone())
        .map(|()| Json(answer))
}
