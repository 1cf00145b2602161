//! Keeping a session from taking leases.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tabmux_base::name::Name;

use super::EndedLease;
use crate::schemas;

/// How each message to an agent that the person has stopped begins.
pub const STOPPED_BY_PERSON: &str = "a person stopped";

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct BlockRequest {
    /// A session, the start of one's name, or the id of one of its leases.
    pub session: Name,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Block")]
pub struct BlockView {
    pub session: Name,
    #[schemars(with = "schemas::Timestamp")]
    pub since: Timestamp,
}

/// What `block` did.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Blocked {
    #[serde(flatten)]
    pub block: BlockView,
    pub ended: Vec<EndedLease>,
    /// Says so if the block reaches further than the session, or may stop nobody.
    pub notice: Option<String>,
}

/// What `unblock` did.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Unblocked {
    pub session: Name,
    pub was_blocked: bool,
}
