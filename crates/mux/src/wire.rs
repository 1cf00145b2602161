//! CDP's JSON, as clients write it and as Chrome writes it.

pub(crate) mod filter;
pub(crate) mod input;
pub(crate) mod message;
pub(crate) mod object;
pub(crate) mod request;
pub(crate) mod target_info;

use serde::{Deserialize, Serialize};

use self::object::Object;

/// The `result` or the `error` of a reply.
pub(crate) type Outcome = Result<Object, CdpError>;

/// The `error` member of a reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CdpError {
    pub code: i32,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<String>,
}

impl CdpError {
    pub(crate) fn new(code: i32, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            data: None,
        }
    }

    /// Something that Chrome would do and tabmux will not.
    pub(crate) fn refused(why: impl std::fmt::Display) -> Self {
        Self::new(-32000, format!("tabmux: {why}"))
    }

    /// "Method not found" is the code on which clients fall back to something else.
    pub(crate) fn refused_method(method: &str, why: &str) -> Self {
        Self::new(-32601, format!("tabmux: '{method}' is refused: {why}"))
    }

    /// The reason, if this is an error of tabmux's own.
    pub(crate) fn refusal(&self) -> Option<&str> {
        self.message.strip_prefix("tabmux: ")
    }

    pub(crate) fn invalid_params(why: impl std::fmt::Display) -> Self {
        Self::new(-32602, format!("Invalid parameters: {why}"))
    }

    // The next three begin with Chrome's words, which clients match on. Another lease's id and an id that never
    // existed get the same answer, so that an error reveals nothing.

    pub(crate) fn no_session() -> Self {
        Self::new(-32001, "Session with given id not found.")
    }

    pub(crate) fn no_target() -> Self {
        Self::new(
            -32602,
            "No target with given id found in this tabmux lease; Target.getTargets lists its targets",
        )
    }

    pub(crate) fn no_context() -> Self {
        Self::new(
            -32602,
            "Failed to find browser context in this tabmux lease; Target.getBrowserContexts lists its contexts",
        )
    }
}
