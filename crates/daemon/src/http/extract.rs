//! Taking values out of a request, with errors in tabmux's own form.

use std::fmt::Display;

use axum::{
    extract::{FromRequest, FromRequestParts, Path, Query, Request},
    http::request::Parts,
};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use tabmux_base::problem::{Problem, Result};

/// A JSON body, whatever its content type is said to be: `curl -d` gives another.
pub struct InBody<T>(pub T);
pub struct InPath<T>(pub T);
pub struct InQuery<T>(pub T);

pub fn malformed(why: impl Display) -> Problem {
    Problem::invalid(why, "/api/openapi.json describes each route.")
}

pub fn parse_json<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    serde_json::from_slice(json).map_err(|error| malformed(format!("bad body: {error}")))
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for InBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let body = Bytes::from_request(request, state)
            .await
            .map_err(malformed)?;
        Ok(Self(parse_json(&body)?))
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for InPath<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Path(value) = Path::from_request_parts(parts, state)
            .await
            .map_err(malformed)?;
        Ok(Self(value))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for InQuery<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let Query(value) = Query::try_from_uri(&parts.uri).map_err(malformed)?;
        Ok(Self(value))
    }
}
