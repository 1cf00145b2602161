//! What needs no token: the dashboard's files, the API's description, and signing in.

use axum::{
    Json,
    extract::{FromRequest, Request},
    http::{Method, header},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::json;
use tabmux_base::problem::Result;

use crate::{api::Valid, daemon::Daemon};

pub(super) const SIGN_IN: &str = "/api/v1/sign-in";

macro_rules! embedded {
    ($($name:literal),*) => { &[$((concat!("/dashboard/", $name), include_str!(concat!("../../assets/dashboard/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embedded!(
    "style.css",
    "icon.svg",
    "main.js",
    "api.js",
    "dom.js",
    "overview.js",
    "tabs.js",
    "live.js",
    "input.js"
);
const POLICY: &str = "default-src 'self'; img-src 'self' blob: data:; connect-src 'self' ws: wss:; worker-src 'none'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub(super) fn asset(request: &Request) -> Option<Response> {
    // A service worker would see every later visit's credential.
    if request.method() != Method::GET || request.headers().contains_key("service-worker") {
        return None;
    }
    let (name, text) = match request.uri().path() {
        "/" => (".html", include_str!("../../assets/dashboard/index.html")),
        "/api/openapi.json" => (".json", include_str!("../../assets/openapi.json")),
        path => *FILES.iter().find(|(name, _)| *name == path)?,
    };
    let kind = match name.rsplit('.').next()? {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css",
        "svg" => "image/svg+xml",
        "json" => "application/json",
        _ => "text/javascript",
    };
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Some(
        (
            headers,
            [("cross-origin-opener-policy", "same-origin")],
            text,
        )
            .into_response(),
    )
}

pub(super) async fn sign_in(daemon: &Daemon, request: Request) -> Result<Response> {
    #[derive(Deserialize)]
    struct SignIn {
        code: String,
    }
    daemon.charge(None)?;
    let Valid(SignIn { code }) = Valid::from_request(request, &()).await?;
    Ok(Json(json!({"credential": daemon.redeem(&code)?})).into_response())
}
