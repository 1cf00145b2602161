//! The API's router, made from the table of operations. Each request must have a [`Caller`] among its extensions.

mod daemon;
mod leases;
mod sessions;
mod supervising;
mod tokens;
mod viewing;

use std::sync::{Arc, OnceLock};

use axum::{
    Extension, Router,
    body::Body,
    extract::{FromRequest, Request, State},
    http::header,
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::{MethodFilter, MethodRouter, on},
};
use bytes::Bytes;
use serde_json::Value;
use tabmux_api::{
    fields::{self, KnownFields},
    operations::{self, Audience, Operation, OperationId, describe},
    schemas::Nothing,
};
use tabmux_base::problem::{Code, Problem, Result};

use super::{
    Routes,
    extract::{malformed, parse_json},
};
use crate::service::{Caller, Service};

type Who = Extension<Caller>;

pub fn local_routes() -> Routes {
    routes_for(operations::all())
}

pub fn remote_routes() -> Routes {
    let mut served = operations::all();
    served.retain(|operation| operation.audience != Audience::Local);
    routes_for(served)
}

fn routes_for(served: Vec<Operation>) -> Routes {
    let mut routes = Router::new();
    for operation in served {
        let path = operation.path;
        let mut handler = handler_of(&operation);
        if operation.is_strict() {
            let strict = Arc::new(Strict {
                operation,
                body_fields: OnceLock::new(),
            });
            handler = handler.route_layer(from_fn_with_state(strict, refuse_unknown_fields));
        }
        routes = routes.route(path, handler);
    }
    routes.method_not_allowed_fallback(async || {
        Problem::new(
            Code::WrongMethod,
            "this route does not take that method",
            "/api/openapi.json describes each route.",
        )
    })
}

fn handler_of(operation: &Operation) -> MethodRouter<Arc<Service>> {
    let method = MethodFilter::try_from(operation.method.clone())
        .expect("the table has only ordinary methods");
    match operation.id {
        OperationId::Status => on(method, daemon::status),
        OperationId::Health => on(method, daemon::health),
        OperationId::Metrics => on(method, daemon::metrics),
        OperationId::Events => on(method, daemon::events),
        OperationId::Gc => on(method, daemon::gc),
        OperationId::Stop => on(method, daemon::stop),
        OperationId::ListLinks => on(method, daemon::list_links),
        OperationId::OpenLink => on(method, daemon::open_link),
        OperationId::OpenExtension => on(method, daemon::open_extension),
        OperationId::ReloadExtensions => on(method, daemon::reload_extensions),

        OperationId::ListBrowsers => on(method, leases::list),
        OperationId::TakeLease => on(method, leases::take),
        OperationId::Progress => on(method, leases::progress),
        OperationId::OpenPipe => on(method, leases::open_pipe),
        OperationId::AddLogins => on(method, leases::add_logins),
        OperationId::SaveLogin => on(method, leases::save_login),
        OperationId::Allow => on(method, leases::allow),
        OperationId::EndLease => on(method, leases::end),
        OperationId::AwaitEnd => on(method, leases::await_end),
        OperationId::Down => on(method, leases::down),
        OperationId::ReleaseForSignIn => on(method, leases::release_for_sign_in),

        OperationId::ListTabs => on(method, viewing::tabs),
        OperationId::Thumbnail => on(method, viewing::thumbnail),
        OperationId::View => on(method, viewing::view),
        OperationId::Ask => on(method, viewing::ask),
        OperationId::AwaitAnswer => on(method, viewing::await_answer),
        OperationId::Answer => on(method, viewing::answer),

        OperationId::History => on(method, supervising::history),
        OperationId::HistorySessions => on(method, supervising::sessions),
        OperationId::Picture => on(method, supervising::picture),
        OperationId::Block => on(method, supervising::block),
        OperationId::Unblock => on(method, supervising::unblock),

        OperationId::ListTokens => on(method, tokens::list),
        OperationId::CreateToken => on(method, tokens::create),
        OperationId::RevokeToken => on(method, tokens::revoke),
        OperationId::DashboardLink => on(method, tokens::dashboard_link),

        OperationId::ListSessions => on(method, sessions::list),
        OperationId::CreateSession => on(method, sessions::create),
        OperationId::ShowSession => on(method, sessions::show),
        OperationId::TerminateSession => on(method, sessions::terminate),
        OperationId::SessionLog => on(method, sessions::log),
        OperationId::BrowserLog => on(method, sessions::log_of_any_browser),
    }
}

fn jpeg(image: Vec<u8>) -> impl IntoResponse {
    (
        [
            (header::CONTENT_TYPE, "image/jpeg"),
            (header::CACHE_CONTROL, "no-store"),
        ],
        image,
    )
}

/// An operation that refuses what it does not know.
struct Strict {
    operation: Operation,
    body_fields: OnceLock<KnownFields>,
}

async fn refuse_unknown_fields(
    State(strict): State<Arc<Strict>>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let operation = &strict.operation;
    let mut parameters = vec!["token"];
    parameters.extend(operation.query.iter().map(|(name, _)| name));
    fields::check_query(request.uri().query().unwrap_or_default(), &parameters)?;

    let (head, body) = request.into_parts();
    let body = Bytes::from_request(Request::new(body), &())
        .await
        .map_err(malformed)?;
    if !body.trim_ascii().is_empty() {
        let given: Value = parse_json(&body)?;
        let known = strict
            .body_fields
            .get_or_init(|| KnownFields::of(operation.body.unwrap_or(describe::<Nothing>)));
        known.check(&given)?;
    }
    Ok(next.run(Request::from_parts(head, Body::from(body))).await)
}
