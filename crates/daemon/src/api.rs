//! The daemon's HTTP API. The command line, the dashboard and other machines all use it.

mod observing;
pub mod routes;
mod sessions;
mod upgrades;
mod viewing;

use std::sync::Arc;

use axum::extract::{
    FromRequest, Request, State,
    rejection::{PathRejection, QueryRejection},
};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use tabmux_api::{LEASE_HEADER, VERSION_HEADER, types};
use tabmux_base::problem::{Context, Problem, Result, malformed};

use crate::{
    daemon::{Daemon, Principal},
    gateway::Bases,
};

/// Whoever accepted the connection puts this into each request.
#[derive(Clone)]
pub struct Caller {
    pub principal: Principal,
    pub bases: Bases,
    pub secret: Option<String>,
}

type Shared = State<Arc<Daemon>>;
type Who = axum::Extension<Caller>;
type InPath<T> = Result<axum::extract::Path<T>, PathRejection>;
type InQuery<T> = Result<axum::extract::Query<T>, QueryRejection>;

/// A JSON body, whatever its content type: `curl -d` sends another.
pub struct Valid<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Valid<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let body = Bytes::from_request(request, state)
            .await
            .map_err(malformed)?;
        serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body))
            .map(Self)
            .map_err(|error| malformed(format!("bad body: {error}")))
    }
}

/// A handler is dropped when its client hangs up, which must not leave a browser half started or half removed.
pub async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.or_explain(
        "the daemon failed",
        "Its log is daemon.log in tabmux's home.",
    )?
}
