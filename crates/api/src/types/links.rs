//! Links, as they are listed.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Grant;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Link")]
pub struct LinkView {
    pub name: String,
    /// This is false during a break.
    pub up: bool,
    pub host: String,
    pub user: String,
    pub leases: usize,
    pub grant: Grant,
    pub sockets: Vec<MirrorView>,
}

/// A socket of the desktop's that is mirrored on the far side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Mirror")]
pub struct MirrorView {
    pub host_path: PathBuf,
    pub far_path: PathBuf,
    /// Why the mirror could not be made.
    pub error: Option<String>,
}
