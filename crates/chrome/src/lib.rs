//! Finding, starting and stopping Chrome, and reading its debugging pipe. Nothing here knows of leases.

mod cache;
mod command_line;
mod diagnosis;
mod exit;
mod find;
pub mod flags;
mod frames;
mod instance;
mod launch;
mod policy;
mod profile_lock;
mod remote_flags;

use std::collections::BTreeMap;

pub use cache::{outside_cache, remove_outside_cache};
pub use command_line::{CommandLine, Unshareable};
pub use diagnosis::{Cause, last_lines};
pub use exit::Exit;
pub use find::{
    FindError, Found, Origin, PLAYWRIGHT_ORIGIN_FILE, Search, app_of, find, has_display, search,
};
pub use frames::FrameReader;
pub use instance::{Instance, Pipe};
pub use launch::{Launch, PROFILE_FILES};
pub use policy::{bundle_id, has_policies_by_bundle_id};
pub use profile_lock::profile_holder;
pub use remote_flags::vet_remote_flags;

/// Environment variables, by name.
pub type Env = BTreeMap<String, String>;

/// This process's environment, less what is not UTF-8.
pub fn own_env() -> Env {
    std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .collect()
}
