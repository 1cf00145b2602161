//! The operations that show what sessions have done, and that block them.

use axum::{Json, extract::State, response::IntoResponse};
use tabmux_api::types::{
    BlockRequest, Blocked, HistoryEntry, HistoryQuery, HistorySession, Unblocked,
};
use tabmux_base::{name::Name, problem::Result};

use super::{Who, jpeg};
use crate::http::{
    Shared,
    extract::{InBody, InPath, InQuery},
};

pub async fn history(
    State(service): Shared,
    caller: Who,
    InQuery(query): InQuery<HistoryQuery>,
) -> Result<Json<Vec<HistoryEntry>>> {
    Ok(Json(service.history(&caller.principal, query).await?))
}

pub async fn sessions(State(service): Shared, caller: Who) -> Result<Json<Vec<HistorySession>>> {
    Ok(Json(service.history_sessions(&caller.principal).await?))
}

pub async fn picture(
    State(service): Shared,
    caller: Who,
    InPath(id): InPath<i64>,
) -> Result<impl IntoResponse> {
    Ok(jpeg(service.picture(&caller.principal, id).await?))
}

pub async fn block(
    State(service): Shared,
    caller: Who,
    InBody(request): InBody<BlockRequest>,
) -> Result<Json<Blocked>> {
    Ok(Json(
        service.block(&caller.principal, request.session).await?,
    ))
}

pub async fn unblock(
    State(service): Shared,
    caller: Who,
    InPath(name): InPath<Name>,
) -> Result<Json<Unblocked>> {
    Ok(Json(service.unblock(&caller.principal, name).await?))
}
