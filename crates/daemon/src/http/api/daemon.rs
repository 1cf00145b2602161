//! The operations on the daemon as a whole, its links and its extension.

use std::convert::Infallible;

use axum::{
    Extension, Json,
    extract::{Request, State},
    http::{HeaderMap, header},
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures_util::StreamExt;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use tabmux_api::{
    fields::KnownFields,
    operations::describe,
    types::{Cleanup, GcRequest, Grant, Health, LinkView, Status, StopRequest},
};
use tabmux_base::{
    problem::{Problem, Result},
    units::Hours,
};
use tabmux_link::protocol::{LinkRequest, MARK};

use super::Who;
use crate::http::{
    Shared,
    extract::{InBody, InQuery, parse_json},
    upgrades,
};

#[derive(Deserialize)]
pub struct EventsQuery {
    since: Option<Timestamp>,
}

pub async fn status(State(service): Shared, Extension(caller): Who) -> Json<Status> {
    Json(service.status(&caller))
}

pub async fn health(State(service): Shared, caller: Who) -> Json<Health> {
    Json(service.health(&caller.principal).await)
}

pub async fn metrics(State(service): Shared, caller: Who) -> Result<impl IntoResponse> {
    let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok((
        [(header::CONTENT_TYPE, media_type)],
        service.metrics(&caller.principal).await?,
    ))
}

pub async fn events(
    State(service): Shared,
    Extension(caller): Who,
    InQuery(query): InQuery<EventsQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let accept = headers.get(header::ACCEPT);
    if !accept.is_some_and(|accept| accept.as_bytes().starts_with(b"text/event-stream")) {
        let recent = service.recent_events(&caller.principal, query.since).await;
        let rows: Vec<&Value> = recent.iter().map(AsRef::as_ref).collect();
        return Ok(Json(rows).into_response());
    }
    let rows = service.follow_events(caller)?;
    let events = rows.map(|row| Ok::<_, Infallible>(Event::default().data(row.to_string())));
    Ok(Sse::new(events)
        .keep_alive(KeepAlive::default())
        .into_response())
}

pub async fn gc(
    State(service): Shared,
    InBody(request): InBody<GcRequest>,
) -> Result<Json<Cleanup>> {
    let older_than = request.older_than_hours.map(Hours::duration);
    Ok(Json(service.gc(older_than).await?))
}

pub async fn stop(
    State(service): Shared,
    InBody(request): InBody<StopRequest>,
) -> Result<Json<Cleanup>> {
    Ok(Json(service.stop(request.keep_browsers).await?))
}

pub async fn list_links(State(service): Shared, caller: Who) -> Json<Vec<LinkView>> {
    Json(service.link_views(&caller.principal))
}

pub async fn open_link(
    State(service): Shared,
    Extension(caller): Who,
    request: Request,
) -> Result<Response> {
    let link = service.admit_link(&caller.principal, link_request(request.headers())?)?;
    Ok(upgrades::to_stream(request, |stream| {
        service.serve_link(link, caller, stream)
    }))
}

/// An upgrade has no body, so the request is in a header, as JSON in hex.
fn link_request(headers: &HeaderMap) -> Result<LinkRequest> {
    let Some(Ok(json)) = headers.get(MARK).map(hex::decode) else {
        return Err(Problem::invalid(
            "this route is for links",
            "Use `tabmux link connect URL`.",
        ));
    };
    // A far side of another version is told so by its greeting, which may therefore have any fields. The grant may not.
    let given: Value = parse_json(&json)?;
    KnownFields::of(describe::<Grant>).check(&given["terms"][1])?;
    parse_json(&json)
}

pub async fn open_extension(State(service): Shared, request: Request) -> Response {
    upgrades::to_stream(request, async move |stream| {
        service.serve_extension(stream).await
    })
}

pub async fn reload_extensions(State(service): Shared, InBody(build): InBody<String>) -> Json<()> {
    service.reload_extensions(&build);
    Json(())
}
