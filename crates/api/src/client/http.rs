//! One HTTP exchange with a daemon, on a connection of its own.

use axum::{
    BoxError,
    http::{HeaderMap, Response, header, request::Builder},
};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, upgrade::Upgraded};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tabmux_base::{
    net::Duplex,
    problem::{Context, Problem, Result},
};

use crate::{headers, remote::Dialled};

pub(super) async fn send(dialled: Dialled, body: Bytes) -> Result<Response<Incoming>, BoxError> {
    send_on(dialled.stream, dialled.request, body).await
}

async fn send_on(
    stream: impl Duplex + 'static,
    request: Builder,
    body: Bytes,
) -> Result<Response<Incoming>, BoxError> {
    let request = request.body(Full::new(body))?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender.send_request(request).await?)
}

/// The body of a success, or else the problem that the reply tells of.
pub(super) async fn read_json<T: DeserializeOwned>(response: Response<Incoming>) -> Result<T> {
    let status = response.status();
    let body = response.into_body().collect().await;
    let body = body
        .or_explain("cannot read the daemon's reply", "Try again.")?
        .to_bytes();
    let what = format!("cannot read the daemon's reply ({status})");
    let next = "If it is another version, `tabmux stop --keep-browsers` lets this one take over.";
    if status.is_success() {
        return serde_json::from_slice(&body).or_explain(what, next);
    }
    let problem: Problem = serde_json::from_slice(&body).or_explain(what, next)?;
    Err(problem)
}

/// Turns the connection into a plain stream of bytes.
pub async fn upgrade(dialled: Dialled, (name, value): (&str, &str)) -> Result<TokioIo<Upgraded>> {
    let request = dialled.request.header(name, value);
    let (_, upgraded) = upgrade_on(dialled.stream, request).await?;
    Ok(TokioIo::new(upgraded))
}

/// Also gives the headers of the reply.
pub(super) async fn upgrade_on(
    stream: impl Duplex + 'static,
    request: Builder,
) -> Result<(HeaderMap, Upgraded)> {
    const WHAT: &str = "cannot connect to the daemon";
    const NEXT: &str = "Try again.";
    let request = request
        .header(header::CONNECTION, "Upgrade")
        .header(header::UPGRADE, headers::PIPE_PROTOCOL);
    let response = send_on(stream, request, Bytes::new())
        .await
        .or_explain(WHAT, NEXT)?;
    if !response.status().is_informational() {
        let problem: Problem = read_json(response).await?;
        return Err(problem);
    }
    let headers = response.headers().clone();
    let upgraded = hyper::upgrade::on(response).await.or_explain(WHAT, NEXT)?;
    Ok((headers, upgraded))
}
