//! The operations that take, list and end leases.

use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue},
    response::Response,
};
use tabmux_api::{
    headers,
    types::{
        AllowRequest, Cleanup, DownRequest, FenceView, LeaseGrant, LeaseRequest, Listing,
        LoginSaved, LoginsAdded, LoginsRequest, SaveLoginRequest, SignInPlan,
    },
};
use tabmux_base::problem::{Problem, Result};

use super::Who;
use crate::http::{
    Shared,
    extract::{InBody, InPath},
    upgrades,
};
use crate::principal::Principal;

const LONGEST_KEY: usize = 128;

pub async fn list(State(service): Shared, caller: Who) -> Json<Listing> {
    Json(service.list(&caller.principal).await)
}

pub async fn take(
    State(service): Shared,
    caller: Who,
    headers: HeaderMap,
    InBody(request): InBody<LeaseRequest>,
) -> Result<Json<LeaseGrant>> {
    let key = header_text(&headers, headers::IDEMPOTENCY_KEY);
    if key.as_ref().is_some_and(|key| key.len() > LONGEST_KEY) {
        return Err(Problem::invalid(
            format!("Idempotency-Key is over {LONGEST_KEY} bytes long"),
            "Shorten it.",
        ));
    }
    Ok(Json(service.take_lease(&caller, request, key).await?))
}

pub async fn progress(
    State(service): Shared,
    caller: Who,
    InBody(request): InBody<LeaseRequest>,
) -> Result<Json<Option<String>>> {
    Ok(Json(service.progress(&caller.principal, &request).await?))
}

pub async fn open_pipe(State(service): Shared, caller: Who, request: Request) -> Result<Response> {
    let secret = header_text(request.headers(), headers::LEASE).unwrap_or_default();
    let connection = service.connect_pipe(&secret).await?;
    let is_offered = request.headers().contains_key(headers::DESCRIPTORS);
    if !is_offered || caller.principal != Principal::Local {
        return Ok(upgrades::to_stream(request, |stream| {
            upgrades::serve_relayed_pipe(connection, stream)
        }));
    }
    let mut response = upgrades::to_stream(request, async |stream| {
        if let Err(error) = upgrades::serve_launchers_pipe(connection, stream).await {
            tracing::warn!("cannot take a launcher's pipe: {error}");
        }
    });
    let wanted = HeaderValue::from_static("wanted");
    response.headers_mut().insert(headers::DESCRIPTORS, wanted);
    Ok(response)
}

pub async fn add_logins(
    State(service): Shared,
    caller: Who,
    InBody(request): InBody<LoginsRequest>,
) -> Result<Json<LoginsAdded>> {
    Ok(Json(service.add_logins(&caller.principal, request).await?))
}

pub async fn save_login(
    State(service): Shared,
    caller: Who,
    InBody(request): InBody<SaveLoginRequest>,
) -> Result<Json<LoginSaved>> {
    Ok(Json(service.save_login(&caller.principal, request).await?))
}

pub async fn allow(
    State(service): Shared,
    caller: Who,
    InBody(request): InBody<AllowRequest>,
) -> Result<Json<FenceView>> {
    Ok(Json(service.allow(&caller.principal, request).await?))
}

pub async fn end(
    State(service): Shared,
    caller: Who,
    InPath(id): InPath<i64>,
) -> Result<Json<Cleanup>> {
    Ok(Json(service.down_one(&caller.principal, id).await?))
}

pub async fn await_end(
    State(service): Shared,
    caller: Who,
    InPath(id): InPath<i64>,
) -> Result<Json<()>> {
    Ok(Json(service.until_ended(&caller.principal, id).await?))
}

pub async fn down(
    State(service): Shared,
    caller: Who,
    InBody(request): InBody<DownRequest>,
) -> Result<Json<Cleanup>> {
    Ok(Json(service.down(&caller.principal, request).await?))
}

pub async fn release_for_sign_in(
    State(service): Shared,
    InBody(request): InBody<LeaseRequest>,
) -> Result<Json<SignInPlan>> {
    Ok(Json(service.release_for_sign_in(request).await?))
}

fn header_text(headers: &HeaderMap, name: &str) -> Option<String> {
    let value = headers.get(name)?;
    Some(String::from_utf8_lossy(value.as_bytes()).into_owned())
}
