//! The operations that look at a lease's tabs, and that ask the person to.

use std::time::Duration;

use axum::{
    BoxError, Extension, Json,
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use base64::Engine;
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use tabmux_api::types::{Answer, AskRequest, AskView};
use tabmux_base::{
    cdp::Cdp,
    problem::{Code, Problem, Result},
};

use super::{Who, jpeg};
use crate::{
    http::{
        Shared,
        extract::{InBody, InPath, InQuery},
        upgrades,
    },
    service::Connection,
};

const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Deserialize)]
pub struct Waiting {
    /// Only whether this is there counts.
    wait: Option<String>,
}

fn shows_nothing() -> Problem {
    Problem::new(
        Code::NotFound,
        "the lease has no such tab, or it shows nothing now",
        "Try again.",
    )
}

/// This is Chrome's list as it is, since a title may hold what no Rust string can.
pub async fn tabs(
    State(service): Shared,
    caller: Who,
    InPath(id): InPath<i64>,
) -> Result<Json<Box<RawValue>>> {
    let mut viewer = Cdp::new(service.connect_viewer(&caller.principal, id).await?);
    let listing = viewer.call("Target.getTargets", json!({"filter": [{"type": "page"}]}));
    match tokio::time::timeout(PATIENCE, listing).await {
        Ok(Ok(tabs)) => Ok(Json(tabs)),
        Ok(Err(_)) | Err(_) => Err(shows_nothing()),
    }
}

pub async fn thumbnail(
    State(service): Shared,
    caller: Who,
    InPath((id, tab)): InPath<(i64, String)>,
) -> Result<impl IntoResponse> {
    let mut viewer = Cdp::new(service.connect_viewer(&caller.principal, id).await?);
    let Ok(Ok(image)) = tokio::time::timeout(PATIENCE, first_frame(&mut viewer, &tab)).await else {
        return Err(shows_nothing());
    };
    Ok(jpeg(image))
}

/// A scaled screenshot would resize the page under its agent. A screencast does not.
async fn first_frame(viewer: &mut Cdp<Connection>, tab: &str) -> Result<Vec<u8>, BoxError> {
    #[derive(Deserialize)]
    struct Frame {
        data: String,
    }
    let session = viewer.attach(tab).await?;
    let params = json!({"format": "jpeg", "quality": 60, "maxWidth": 480, "maxHeight": 480});
    viewer
        .send(Some(&session), "Page.startScreencast", params)
        .await?;
    let frame: Frame = viewer.event("Page.screencastFrame").await?;
    viewer
        .send(Some(&session), "Page.stopScreencast", json!({}))
        .await?;
    Ok(base64::engine::general_purpose::STANDARD.decode(frame.data)?)
}

pub async fn view(
    State(service): Shared,
    Extension(caller): Who,
    InPath(id): InPath<i64>,
    request: Request,
) -> Result<Response> {
    let connection = service.connect_viewer(&caller.principal, id).await?;
    let revoked = async move { service.until_revoked(&caller).await };
    upgrades::to_websocket_until(request, std::future::ready(Ok(connection)), revoked).await
}

pub async fn ask(
    State(service): Shared,
    caller: Who,
    InPath(id): InPath<i64>,
    InBody(request): InBody<AskRequest>,
) -> Result<Json<AskView>> {
    Ok(Json(service.ask(&caller.principal, id, request).await?))
}

pub async fn await_answer(
    State(service): Shared,
    caller: Who,
    InPath(id): InPath<i64>,
    InQuery(query): InQuery<Waiting>,
) -> Result<Json<Answer>> {
    Ok(Json(
        service
            .answer_to_ask(&caller.principal, id, query.wait.is_some())
            .await?,
    ))
}

pub async fn answer(
    State(service): Shared,
    caller: Who,
    InPath(id): InPath<i64>,
    InBody(answer): InBody<Answer>,
) -> Result<Json<Answer>> {
    Ok(Json(service.answer(&caller.principal, id, answer).await?))
}
