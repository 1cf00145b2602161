//! The operations on tokens.

use axum::{Json, extract::State};
use tabmux_api::types::{DashboardLink, TokenRevoked, TokenView};
use tabmux_base::{name::Name, problem::Result};

use super::Who;
use crate::http::{
    Shared,
    extract::{InBody, InPath},
};

pub async fn list(State(service): Shared, caller: Who) -> Result<Json<Vec<TokenView>>> {
    Ok(Json(service.tokens(&caller.principal)?))
}

pub async fn create(
    State(service): Shared,
    caller: Who,
    InBody(wanted): InBody<TokenView>,
) -> Result<Json<TokenView>> {
    Ok(Json(
        service
            .create_token(&caller.principal, wanted.name, wanted.grant)
            .await?,
    ))
}

pub async fn revoke(
    State(service): Shared,
    caller: Who,
    InPath(name): InPath<Name>,
) -> Result<Json<TokenRevoked>> {
    service
        .revoke_token(&caller.principal, name.clone())
        .await?;
    Ok(Json(TokenRevoked { revoked: name }))
}

pub async fn dashboard_link(State(service): Shared, caller: Who) -> Result<Json<DashboardLink>> {
    Ok(Json(DashboardLink {
        url: service.dashboard_link(&caller)?,
    }))
}
