//! One HTTP exchange with a daemon, on a connection of its own.

use axum::{
    BoxError,
    http::{Response, header},
};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, upgrade::Upgraded};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tabmux_base::problem::{Context, Problem, Result};

use crate::{headers, remote::Dialled};

pub(super) async fn send(dialled: Dialled, body: Bytes) -> Result<Response<Incoming>, BoxError> {
    let request = dialled.request.body(Full::new(body))?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(dialled.stream)).await?;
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
pub async fn upgrade(
    mut dialled: Dialled,
    (name, value): (&str, &str),
) -> Result<TokioIo<Upgraded>> {
    const WHAT: &str = "cannot connect to the daemon";
    const NEXT: &str = "Try again.";
    dialled.request = dialled
        .request
        .header(name, value)
        .header(header::CONNECTION, "Upgrade")
        .header(header::UPGRADE, headers::PIPE_PROTOCOL);
    let response = send(dialled, Bytes::new()).await.or_explain(WHAT, NEXT)?;
    if !response.status().is_informational() {
        let problem: Problem = read_json(response).await?;
        return Err(problem);
    }
    let stream = hyper::upgrade::on(response).await.or_explain(WHAT, NEXT)?;
    Ok(TokioIo::new(stream))
}
