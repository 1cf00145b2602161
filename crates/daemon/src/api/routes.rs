//! The API's table of routes, and those for leases and tokens.

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::Response,
    routing::{delete, get, post},
};
use serde_json::{Value, json};
use tabmux_base::{
    name::Name,
    problem::{Code, Problem, Result},
};

use super::{
    Caller, InPath, Shared, VERSION_HEADER, Valid, Who, observing, sessions, to_the_end,
    types::{
        Cleanup, DownRequest, GcRequest, LeaseGrant, LeaseKind, LeaseRequest, LinkView, Listing,
        LoginsAdded, LoginsRequest, SignInPlan, Status, StopRequest, TokenView,
    },
    upgrades, viewing,
};
use crate::{
    daemon::{Daemon, Pass, Principal},
    gateway::Bases,
};

fn shared() -> Router<Arc<Daemon>> {
    Router::new()
        .route("/api/v1/status", get(status))
        .route("/api/v1/browsers", get(list))
        .route("/api/v1/browsers/{name}/log", get(sessions::log_of_any))
        .route("/api/v1/leases", post(take_lease))
        .route("/api/v1/leases/{id}", delete(end_lease))
        .route("/api/v1/leases/{id}/tabs", get(viewing::tabs))
        .route(
            "/api/v1/leases/{id}/tabs/{tab}/thumbnail",
            get(viewing::thumbnail),
        )
        .route("/api/v1/leases/{id}/view", get(viewing::view))
        .route("/api/v1/leases/{id}/ask", post(viewing::ask))
        .route(
            "/api/v1/leases/{id}/answer",
            get(viewing::await_answer).post(viewing::answer),
        )
        .route("/api/v1/progress", post(progress))
        .route("/api/v1/logins", post(add_logins))
        .route("/api/v1/down", post(down))
        .route("/api/v1/tokens", get(list_tokens).post(create_token))
        .route("/api/v1/tokens/{name}", delete(revoke_token))
        .route("/api/v1/dashboard", post(dashboard_link))
        .route("/api/v1/events", get(observing::events))
        .route("/api/v1/links", get(list_links))
        .route("/api/v1/link", get(upgrades::open_link))
        .route("/api/v1/pipe", get(upgrades::open_pipe))
        .route("/api/sessions", get(sessions::list).post(sessions::create))
        .route(
            "/api/sessions/{name}",
            get(sessions::show).delete(sessions::terminate),
        )
        .route("/api/sessions/{name}/log", get(sessions::log))
        .route("/api/health", get(observing::health))
        .route("/metrics", get(observing::metrics))
        .method_not_allowed_fallback(async || {
            Problem::new(
                Code::WrongMethod,
                "this route does not take that method",
                "/api/openapi.json describes each route.",
            )
        })
}

pub fn for_tokens(daemon: Arc<Daemon>) -> Router {
    let next = "/api/openapi.json lists the routes. `stop` and `gc` work only on the daemon's own machine.";
    shared()
        .fallback(async move || {
            Problem::new(
                Code::NotFound,
                "no such route is served to other machines",
                next,
            )
        })
        .with_state(daemon)
}

pub fn local(daemon: Arc<Daemon>) -> Router {
    let next = "It may be older than this program. `tabmux stop --keep-browsers` lets a new one take over.";
    let bases = Bases {
        ui: format!("http://{}", daemon.ui_address),
        ..daemon.bases(None)
    };
    shared()
        .route("/api/v1/extension", get(upgrades::greet_extension))
        .route("/api/v1/extension/reload", post(reload_extensions))
        .route("/api/v1/gc", post(gc))
        .route("/api/v1/sign-in", post(sign_in))
        .route("/api/v1/stop", post(stop))
        .fallback(async move || Problem::new(Code::NotFound, "the daemon has no such route", next))
        .layer(Extension(Caller {
            principal: Principal::Local,
            bases,
            secret: None,
        }))
        .layer(middleware::from_fn_with_state(
            daemon.clone(),
            yield_to_newer,
        ))
        .with_state(daemon)
}

async fn yield_to_newer(State(daemon): Shared, request: Request, next: Next) -> Result<Response> {
    let version = request
        .headers()
        .get(VERSION_HEADER)
        .and_then(|version| version.to_str().ok())
        .map(String::from);
    if let Some(version) = version.filter(|version| version != tabmux_base::VERSION)
        && to_the_end(async move { Ok(daemon.yield_to(&version).await) }).await?
    {
        return Err(Problem::new(
            Code::Stopping,
            "the daemon is leaving its browsers to a newer one",
            "Try again.",
        ));
    }
    Ok(next.run(request).await)
}

async fn status(State(daemon): Shared, who: Who) -> Json<Status> {
    let status = daemon.status(&who.principal);
    Json(if who.principal == Principal::Local {
        status
    } else {
        Status {
            url: Some(who.0.bases.cdp),
            ..status
        }
    })
}

async fn list(State(daemon): Shared, who: Who) -> Json<Listing> {
    Json(daemon.list(&who.principal))
}

async fn take_lease(
    State(daemon): Shared,
    Extension(who): Who,
    Valid(request): Valid<LeaseRequest>,
) -> Result<Json<LeaseGrant>> {
    if [LeaseKind::Connection, LeaseKind::Named].contains(&request.kind) {
        return Err(Problem::invalid(
            "that kind of lease is made by connecting to /cdp",
            "Leave out `kind`.",
        ));
    }
    let principal = who.principal.clone();
    let mut grant = to_the_end(async move { daemon.take_lease(principal, request).await }).await?;
    if who.principal != Principal::Local {
        grant.locate(&who.bases.cdp);
    }
    Ok(Json(grant))
}

async fn end_lease(State(daemon): Shared, who: Who, id: InPath<i64>) -> Result<Json<Cleanup>> {
    let id = id?.0;
    daemon.lease_for(&who.principal, id)?;
    down(
        State(daemon),
        who,
        Valid(DownRequest {
            id: Some(id),
            ..DownRequest::default()
        }),
    )
    .await
}

async fn progress(
    State(daemon): Shared,
    Valid(request): Valid<LeaseRequest>,
) -> Json<Option<String>> {
    Json(daemon.progress(&request))
}

async fn add_logins(
    State(daemon): Shared,
    who: Who,
    Valid(request): Valid<LoginsRequest>,
) -> Result<Json<LoginsAdded>> {
    to_the_end(async move { daemon.add_logins(&who.principal, request).await })
        .await
        .map(Json)
}

async fn down(
    State(daemon): Shared,
    who: Who,
    Valid(request): Valid<DownRequest>,
) -> Result<Json<Cleanup>> {
    to_the_end(async move { daemon.down(&who.principal, request).await })
        .await
        .map(Json)
}

async fn list_tokens(State(daemon): Shared, who: Who) -> Result<Json<Vec<TokenView>>> {
    who.principal
        .require_person()
        .map(|()| Json(daemon.tokens()))
}

async fn create_token(
    State(daemon): Shared,
    who: Who,
    Valid(wanted): Valid<TokenView>,
) -> Result<Json<TokenView>> {
    who.principal.require_person()?;
    daemon.create_token(wanted).map(Json)
}

async fn revoke_token(State(daemon): Shared, who: Who, name: InPath<Name>) -> Result<Json<Value>> {
    let name = name?.0;
    if name.is("admin") && who.principal != Principal::Local {
        return Err(Problem::forbidden(
            "the admin token is replaced only on the daemon's own machine",
            "Run `tabmux token revoke admin` there.",
        ));
    }
    who.principal.require_person()?;
    to_the_end(async move {
        daemon
            .revoke_token(&name)
            .await
            .map(|()| Json(json!({"revoked": name})))
    })
    .await
}

async fn dashboard_link(State(daemon): Shared, who: Who) -> Result<Json<Value>> {
    who.principal.require_person()?;
    Ok(Json(
        json!({"url": format!("{}/#code={}", who.bases.ui, daemon.issue_pass(Pass::Code, &Principal::Admin))}),
    ))
}

async fn list_links(State(daemon): Shared, who: Who) -> Json<Vec<LinkView>> {
    Json(daemon.links(&who.principal))
}

async fn reload_extensions(State(daemon): Shared, Valid(build): Valid<String>) -> Json<()> {
    daemon.reload_extensions(&build);
    Json(())
}

async fn gc(State(daemon): Shared, Valid(request): Valid<GcRequest>) -> Result<Json<Cleanup>> {
    let older_than = request.older_than_hours.map(|amount| amount.duration());
    to_the_end(async move { Ok(daemon.gc_now(older_than).await) })
        .await
        .map(Json)
}

async fn sign_in(
    State(daemon): Shared,
    Valid(request): Valid<LeaseRequest>,
) -> Result<Json<SignInPlan>> {
    to_the_end(async move { daemon.release_for_sign_in(&request).await })
        .await
        .map(Json)
}

async fn stop(State(daemon): Shared, Valid(request): Valid<StopRequest>) -> Result<Json<Cleanup>> {
    to_the_end(async move { Ok(daemon.stop(|_| request.keep_browsers, "stop").await) })
        .await
        .map(Json)
}
