//! Widening a lease's fence.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tabmux_base::name::Name;
use tabmux_logins::Endpoint;

use super::is_default;
use crate::schemas;

/// Adds hosts to the fence of the lease that has this session, label and browser.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AllowRequest {
    pub session: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub browser: Option<Name>,
    /// With none, nothing changes, and the reply tells of the fence as it is.
    #[serde(default)]
    #[schemars(with = "Vec<schemas::Endpoint>")]
    pub hosts: Vec<Endpoint>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Fence")]
pub struct FenceView {
    /// All that the lease's tabs may reach now.
    #[schemars(with = "Vec<schemas::Endpoint>")]
    pub only: Vec<Endpoint>,
    /// The hosts that its pages have tried, and still may not reach.
    pub blocked: Vec<String>,
}
