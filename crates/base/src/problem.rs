//! The one error that reaches a person or an agent, from the command line or over HTTP.

use std::fmt::Display;

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// What failed and why, and what to do next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Problem {
    pub code: Code,
    pub error: String,
    pub next: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Invalid,
    Unauthorized,
    Forbidden,
    NotFound,
    Conflict,
    WrongMethod,
    TooLarge,
    /// A limit is reached, for now.
    Busy,
    /// Nothing will change until a person has done something.
    NeedsPerson,
    ChromeFailed,
    /// The daemon is on its way out. Another will start.
    Stopping,
    #[serde(other)]
    Failed,
}

impl Problem {
    pub fn new(code: Code, error: impl Display, next: impl Display) -> Self {
        Self {
            code,
            error: error.to_string(),
            next: next.to_string(),
        }
    }

    pub fn invalid(error: impl Display, next: impl Display) -> Self {
        Self::new(Code::Invalid, error, next)
    }

    pub fn conflict(error: impl Display, next: impl Display) -> Self {
        Self::new(Code::Conflict, error, next)
    }

    pub fn forbidden(error: impl Display, next: impl Display) -> Self {
        Self::new(Code::Forbidden, error, next)
    }

    pub fn exit_code(&self) -> u8 {
        match self.code {
            Code::NeedsPerson => 2,
            Code::ChromeFailed => 3,
            _ => 1,
        }
    }
}

/// Turns a lower-level error into a [`Problem`] that names what was being done.
pub trait Context<T> {
    fn or_explain(self, what: impl Display, next: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn or_explain(self, what: impl Display, next: impl Display) -> Result<T> {
        self.map_err(|cause| Problem::new(Code::Failed, format!("{what}: {cause}"), next))
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut lines = self.error.lines().chain(self.next.lines());
        f.write_str(lines.next().unwrap_or_default())?;
        for line in lines {
            write!(f, "\n  {line}")?;
        }
        Ok(())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = match self.code {
            Code::Invalid => StatusCode::BAD_REQUEST,
            Code::Unauthorized => StatusCode::UNAUTHORIZED,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Conflict => StatusCode::CONFLICT,
            Code::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::Busy => StatusCode::TOO_MANY_REQUESTS,
            Code::NeedsPerson => StatusCode::FAILED_DEPENDENCY,
            Code::ChromeFailed => StatusCode::BAD_GATEWAY,
            Code::Stopping => StatusCode::SERVICE_UNAVAILABLE,
            Code::Failed => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, Json(self)).into_response()
    }
}
