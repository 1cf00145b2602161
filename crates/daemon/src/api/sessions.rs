//! The control API for kept browsers, which it calls sessions.

use axum::{Extension, Json, extract::State};
use serde::Deserialize;
use serde_json::{Value, json};
use tabmux_base::{
    name::Name,
    problem::{Problem, Result},
};

use super::{
    InPath, InQuery, Shared, Valid, Who, to_the_end,
    types::{CommandLog, SessionView},
};

#[derive(Deserialize)]
pub struct Create {
    name: Name,
    who: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terminate {
    keep_profile: Option<String>,
}

#[derive(Deserialize)]
pub struct Since {
    since: Option<u64>,
}

pub async fn list(State(daemon): Shared, who: Who) -> Json<Vec<SessionView>> {
    Json(daemon.named_browsers(&who.principal, &who.bases.cdp))
}

pub async fn create(
    State(daemon): Shared,
    Extension(caller): Who,
    Valid(Create { name, who }): Valid<Create>,
) -> Result<Json<SessionView>> {
    to_the_end(async move {
        daemon
            .open_named(caller.principal.clone(), name.clone(), who, None)
            .await?;
        daemon
            .named_browser(&caller.principal, &name, &caller.bases.cdp)
            .map(Json)
    })
    .await
}

pub async fn show(
    State(daemon): Shared,
    who: Who,
    name: InPath<Name>,
) -> Result<Json<SessionView>> {
    let view = daemon.named_browser(&who.principal, &name?.0, &who.bases.cdp)?;
    Ok(Json(SessionView {
        log: Some(daemon.command_log(&who.principal, &view.name, 0).entries),
        ..view
    }))
}

pub async fn terminate(
    State(daemon): Shared,
    who: Who,
    name: InPath<Name>,
    query: InQuery<Terminate>,
) -> Result<Json<Value>> {
    let keep = match query?
        .0
        .keep_profile
        .map(|text| text.trim().to_lowercase())
        .as_deref()
    {
        None | Some("true" | "1") => true,
        Some("false" | "0") => false,
        Some(_) => {
            return Err(Problem::invalid(
                "keepProfile is neither true nor false",
                "Give one of those.",
            ));
        }
    };
    let name = name?.0;
    to_the_end(async move {
        daemon
            .terminate(&who.principal, &name, keep)
            .await
            .map(|()| Json(json!({"name": name, "profile_kept": keep})))
    })
    .await
}

pub async fn log(
    State(daemon): Shared,
    who: Who,
    name: InPath<Name>,
    query: InQuery<Since>,
) -> Result<Json<CommandLog>> {
    let name = daemon.named_browser(&who.principal, &name?.0, "")?.name;
    Ok(Json(daemon.command_log(
        &who.principal,
        &name,
        query?.since.unwrap_or(0),
    )))
}

pub async fn log_of_any(
    State(daemon): Shared,
    who: Who,
    name: InPath<Name>,
    query: InQuery<Since>,
) -> Result<Json<CommandLog>> {
    let name = name?.0;
    if daemon
        .list(&who.principal)
        .browsers
        .iter()
        .all(|browser| browser.name != name)
    {
        daemon.named_browser(&who.principal, &name, "")?;
    }
    Ok(Json(daemon.command_log(
        &who.principal,
        &name,
        query?.since.unwrap_or(0),
    )))
}
