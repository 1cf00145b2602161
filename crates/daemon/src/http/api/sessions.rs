//! The operations on kept browsers, which `/api/sessions` calls sessions.

use axum::{Extension, Json, extract::State};
use serde::Deserialize;
use tabmux_api::types::{CommandLog, SessionRequest, SessionTerminated, SessionView};
use tabmux_base::{
    name::Name,
    problem::{Problem, Result},
};

use super::Who;
use crate::http::{
    Shared,
    extract::{InBody, InPath, InQuery},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terminate {
    keep_profile: Option<String>,
}

#[derive(Deserialize)]
pub struct Cursor {
    #[serde(default)]
    since: u64,
}

pub async fn list(State(service): Shared, caller: Who) -> Json<Vec<SessionView>> {
    Json(service.named_browsers(&caller).await)
}

pub async fn create(
    State(service): Shared,
    caller: Who,
    InBody(request): InBody<SessionRequest>,
) -> Result<Json<SessionView>> {
    Ok(Json(
        service
            .create_named(&caller, request.name, request.who)
            .await?,
    ))
}

pub async fn show(
    State(service): Shared,
    caller: Who,
    InPath(name): InPath<Name>,
) -> Result<Json<SessionView>> {
    let mut view = service.named_browser(&caller, &name).await?;
    view.log = Some(
        service
            .named_log(&caller.principal, &name, 0)
            .await?
            .entries,
    );
    Ok(Json(view))
}

pub async fn terminate(
    State(service): Shared,
    Extension(caller): Who,
    InPath(name): InPath<Name>,
    InQuery(query): InQuery<Terminate>,
) -> Result<Json<SessionTerminated>> {
    let keep_profile = query.keep_profile.unwrap_or("true".to_owned());
    let profile_kept = match keep_profile.trim().to_lowercase().as_str() {
        "true" | "1" => true,
        "false" | "0" => false,
        _ => {
            return Err(Problem::invalid(
                "keepProfile is neither true nor false",
                "Give one of those.",
            ));
        }
    };
    service
        .terminate(caller.principal, name.clone(), profile_kept)
        .await?;
    Ok(Json(SessionTerminated { name, profile_kept }))
}

pub async fn log(
    State(service): Shared,
    caller: Who,
    InPath(name): InPath<Name>,
    InQuery(cursor): InQuery<Cursor>,
) -> Result<Json<CommandLog>> {
    Ok(Json(
        service
            .named_log(&caller.principal, &name, cursor.since)
            .await?,
    ))
}

pub async fn log_of_any_browser(
    State(service): Shared,
    caller: Who,
    InPath(name): InPath<Name>,
    InQuery(cursor): InQuery<Cursor>,
) -> Result<Json<CommandLog>> {
    Ok(Json(
        service
            .browser_log(&caller.principal, &name, cursor.since)
            .await?,
    ))
}
