//! The routes that turn their connection into a plain stream of bytes.

use axum::{
    Extension,
    extract::{Request, State},
    http::{StatusCode, header},
    response::IntoResponse,
};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tabmux_base::problem::{Problem, Result};
use tabmux_link::{LinkRequest, MARK};
use tabmux_mux::Entry;

use super::{LEASE_HEADER, Shared, Who, types::PIPE_PROTOCOL};
use crate::daemon::lease_ended;

fn switch<F: Future<Output: Send> + Send>(
    request: Request,
    serve: impl FnOnce(TokioIo<Upgraded>) -> F + Send + 'static,
) -> impl IntoResponse {
    tokio::spawn(async move {
        if let Ok(stream) = hyper::upgrade::on(request).await {
            serve(TokioIo::new(stream)).await;
        }
    });
    (
        StatusCode::SWITCHING_PROTOCOLS,
        [
            (header::CONNECTION, "Upgrade"),
            (header::UPGRADE, PIPE_PROTOCOL),
        ],
    )
}

/// NUL-separated CDP for a lease.
pub async fn open_pipe(State(daemon): Shared, request: Request) -> Result<impl IntoResponse> {
    let lease = request
        .headers()
        .get(LEASE_HEADER)
        .and_then(|secret| daemon.lease_by_secret(secret.to_str().ok()?))
        .ok_or_else(lease_ended)?;
    let connection = daemon.connect(&lease, Entry::Browser).await?;
    Ok(switch(request, async move |pipe| {
        daemon.serve_pipe(&lease, connection, pipe).await
    }))
}

pub async fn greet_extension(State(daemon): Shared, request: Request) -> impl IntoResponse {
    switch(request, |stream| daemon.serve_extension(stream))
}

pub async fn open_link(
    State(daemon): Shared,
    Extension(who): Who,
    request: Request,
) -> Result<impl IntoResponse> {
    let wanted = request
        .headers()
        .get(MARK)
        .and_then(|text| serde_json::from_slice(&hex::decode(text).ok()?).ok());
    let wanted: LinkRequest = wanted.ok_or_else(|| {
        Problem::invalid("this route is for links", "Use `tabmux link connect URL`.")
    })?;
    let terms = daemon.admit_link(&who.principal, &wanted)?;
    Ok(switch(request, |stream| {
        daemon.serve_link(terms, wanted.hello, who.secret, stream)
    }))
}
