//! The server side of the API.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Request, State, rejection::JsonRejection},
    http::{StatusCode, header},
    response::IntoResponse,
    routing::{get, post},
};
use hyper_util::rt::TokioIo;
use tabmux_mux::Entry;
use tabmux_os::{LocalListener, LocalStream};

use super::types::{
    Cleanup, DownRequest, GcRequest, LeaseGrant, LeaseRequest, Listing, LoginsAdded, LoginsRequest, PIPE_PROTOCOL,
    Status, StopRequest,
};
use crate::{
    daemon::{Daemon, Principal, lease_ended},
    problem::{Code, Context, Problem, Result},
};

type Body<T> = Result<Json<T>, JsonRejection>;
type Shared = State<Arc<Daemon>>;

pub fn router(daemon: Arc<Daemon>) -> Router {
    Router::new()
        .route("/api/v1/status", get(status))
        .route("/api/v1/browsers", get(list))
        .route("/api/v1/leases", post(take_lease))
        .route("/api/v1/pipe", get(open_pipe))
        .route("/api/v1/progress", post(progress))
        .route("/api/v1/extension", get(greet_extension))
        .route("/api/v1/extension/reload", post(reload_extensions))
        .route("/api/v1/logins", post(add_logins))
        .route("/api/v1/down", post(down))
        .route("/api/v1/gc", post(gc))
        .route("/api/v1/stop", post(stop))
        .fallback(async || {
            let next = "It may be older than this program. `tabmux stop --keep-browsers` lets a new one take over.";
            Problem::new(Code::NotFound, "the daemon has no such route", next)
        })
        .with_state(daemon)
}

async fn status(State(daemon): Shared) -> Json<Status> {
    Json(daemon.status())
}

async fn list(State(daemon): Shared) -> Json<Listing> {
    Json(daemon.list(&Principal::Local))
}

async fn take_lease(State(daemon): Shared, body: Body<LeaseRequest>) -> Result<Json<LeaseGrant>> {
    let request = read(body)?;
    to_the_end(async move { daemon.take_lease(Principal::Local, request).await }).await
}

/// Upgrades to NUL-separated CDP for the lease whose secret is the bearer token.
async fn open_pipe(State(daemon): Shared, request: Request) -> Result<impl IntoResponse> {
    let secret =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let lease = secret.and_then(|secret| daemon.lease_by_secret(secret)).ok_or_else(lease_ended)?;
    let connection = daemon.connect(&lease, Entry::Browser).await?;
    tokio::spawn(async move {
        if let Ok(pipe) = hyper::upgrade::on(request).await {
            daemon.serve_pipe(&lease, connection, TokioIo::new(pipe)).await;
        }
    });
    Ok(switching_to_pipe())
}

fn switching_to_pipe() -> impl IntoResponse {
    (StatusCode::SWITCHING_PROTOCOLS, [(header::CONNECTION, "Upgrade"), (header::UPGRADE, PIPE_PROTOCOL)])
}

async fn greet_extension(State(daemon): Shared, request: Request) -> impl IntoResponse {
    tokio::spawn(async move { daemon.serve_extension(TokioIo::new(hyper::upgrade::on(request).await.ok()?)).await });
    switching_to_pipe()
}

async fn reload_extensions(State(daemon): Shared, build: Body<String>) -> Result<Json<()>> {
    daemon.reload_extensions(&read(build)?);
    Ok(Json(()))
}

async fn progress(State(daemon): Shared, body: Body<LeaseRequest>) -> Result<Json<Option<String>>> {
    Ok(Json(daemon.progress(&read(body)?)))
}

async fn add_logins(State(daemon): Shared, body: Body<LoginsRequest>) -> Result<Json<LoginsAdded>> {
    let request = read(body)?;
    to_the_end(async move { daemon.add_logins(&Principal::Local, request).await }).await
}

async fn down(State(daemon): Shared, body: Body<DownRequest>) -> Result<Json<Cleanup>> {
    let request = read(body)?;
    to_the_end(async move { daemon.down(&Principal::Local, request).await }).await
}

async fn gc(State(daemon): Shared, body: Body<GcRequest>) -> Result<Json<Cleanup>> {
    let older_than = read(body)?.older_than_hours.map(|amount| amount.hours());
    to_the_end(async move { Ok(daemon.gc_now(older_than).await) }).await
}

async fn stop(State(daemon): Shared, body: Body<StopRequest>) -> Result<Json<Cleanup>> {
    let keep_browsers = read(body)?.keep_browsers;
    to_the_end(async move { Ok(daemon.stop(keep_browsers, "stop").await) }).await
}

fn read<T>(body: Body<T>) -> Result<T> {
    let next = "If the daemon is older than this program, `tabmux stop --keep-browsers` lets a new one take over.";
    body.map(|Json(request)| request).map_err(|rejection| Problem::invalid(rejection.body_text(), next))
}

/// A handler is dropped when its client hangs up, which must not leave a browser half started or half removed.
async fn to_the_end<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<Json<T>> {
    tokio::spawn(work).await.or_explain("the daemon failed", "Its log is daemon.log in tabmux's home.")?.map(Json)
}

pub struct Listener(pub LocalListener);

impl axum::serve::Listener for Listener {
    type Io = LocalStream;
    type Addr = ();

    async fn accept(&mut self) -> (LocalStream, ()) {
        loop {
            match self.0.accept().await {
                Ok(stream) => return (stream, ()),
                Err(error) => {
                    tracing::error!("cannot accept on the local socket: {error}");
                    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                }
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<()> {
        Ok(())
    }
}
