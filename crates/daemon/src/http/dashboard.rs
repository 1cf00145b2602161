//! What needs no token: the dashboard's files, the API's description, and signing in.

mod files;

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    extract::{Request, State},
    http::header,
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use bytes::Bytes;
use serde_json::{Value, json};
use tabmux_api::{
    fields::{self, KnownFields},
    openapi,
    operations::describe,
    types::DashboardSignIn,
};
use tabmux_base::problem::{Problem, Result};

use super::{Routes, Shared, callers, extract::parse_json};
use crate::{addresses::Destination, service::Service};

const POLICY: &str = "default-src 'self'; img-src 'self' blob: data:; connect-src 'self' ws: wss:; worker-src 'none'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub fn routes(service: &Arc<Service>) -> Routes {
    let mut routes = Router::new().route("/api/openapi.json", get(description));
    for &(path, media_type, text) in files::ALL {
        routes = routes.route(
            path,
            get(async move || ([(header::CONTENT_TYPE, media_type)], text)),
        );
    }
    routes
        .route_layer(from_fn_with_state(service.clone(), protect_file))
        .route(
            "/api/v1/sign-in",
            post(sign_in).route_layer(from_fn_with_state(service.clone(), limit_sign_in)),
        )
}

async fn description() -> impl IntoResponse {
    // Anybody may ask for this, so it is made only once.
    static TEXT: std::sync::LazyLock<String> =
        std::sync::LazyLock::new(|| openapi::document().to_string());
    ([(header::CONTENT_TYPE, "application/json")], TEXT.as_str())
}

async fn protect_file(State(service): Shared, request: Request, next: Next) -> Result<Response> {
    // This is a CDP client that was given the daemon's address, and no lease's URL.
    if request.headers().contains_key(header::UPGRADE) {
        return Err(callers::no_lease_secret(&service, &request));
    }
    // A service worker would see the credential of every later visit.
    if request.headers().contains_key("service-worker") {
        return Err(Problem::forbidden(
            "no file of the dashboard's may be a service worker",
            "Load it as a page.",
        ));
    }
    let headers = [
        ("content-security-policy", POLICY),
        ("cache-control", "no-store"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-opener-policy", "same-origin"),
    ];
    Ok((headers, next.run(request).await).into_response())
}

async fn limit_sign_in(
    State(service): Shared,
    Extension(destination): Extension<Destination>,
    request: Request,
    next: Next,
) -> Result<Response> {
    callers::refuse_other_origins(&service, &request, &destination)?;
    // Each attempt is a guess at a code.
    service.charge(None)?;
    fields::check_query(request.uri().query().unwrap_or_default(), &[])?;
    Ok(next.run(callers::read_body(request).await?).await)
}

async fn sign_in(State(service): Shared, body: Bytes) -> Result<Json<Value>> {
    KnownFields::of(describe::<DashboardSignIn>).check(&parse_json(&body)?)?;
    let DashboardSignIn { code } = parse_json(&body)?;
    Ok(Json(json!({"credential": service.redeem_code(&code)?})))
}
