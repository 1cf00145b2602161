//! Health, metrics and events.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Extension, Json,
    extract::State,
    http::{HeaderMap, header},
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tabmux_base::problem::Result;

use super::{Shared, Who, types::Health};

pub async fn health(State(daemon): Shared, who: Who) -> Json<Health> {
    Json(daemon.health(&who.principal).await)
}

/// Counts tell of nobody in particular, so any token may read them.
pub async fn metrics(State(daemon): Shared, who: Who) -> Result<impl IntoResponse> {
    daemon.grant_of(&who.principal)?;
    Ok((
        [(
            header::CONTENT_TYPE,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        daemon.metrics(),
    ))
}

/// A stream ends if its reader falls 256 rows behind.
pub async fn events(State(daemon): Shared, Extension(who): Who, headers: HeaderMap) -> Response {
    let shown = move |row: &Arc<Value>| {
        who.principal.is_person() || row["principal"] == who.principal.to_string()
    };
    let (mut recent, live) = daemon.events.follow();
    recent.retain(&shown);
    if !headers
        .get(header::ACCEPT)
        .is_some_and(|accept| accept.as_bytes().starts_with(b"text/event-stream"))
    {
        return Json(Vec::from_iter(recent.iter().map(|row| &**row))).into_response();
    }
    let live = stream::unfold(live, |mut live| async move {
        Some((live.recv().await.ok()?, live))
    });
    let rows = stream::iter(recent).chain(live.filter(move |row| std::future::ready(shown(row))));
    let revoked = async move {
        let _watcher = daemon.watcher();
        daemon.revocation(who.secret).await;
    };
    let events = rows
        .take_until(revoked)
        .map(|row| Ok::<_, Infallible>(Event::default().data(row.to_string())));
    Sse::new(events)
        .keep_alive(KeepAlive::default())
        .into_response()
}
