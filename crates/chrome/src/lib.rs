//! Finding, starting and stopping Chrome, and reading its debugging pipe. Nothing here knows of leases.

mod command_line;
mod find;
pub mod flags;
mod frames;
mod instance;
mod launch;
mod profile_lock;
mod remote_flags;

use std::collections::BTreeMap;

pub use command_line::{CommandLine, Unshareable};
pub use find::{FindError, find, has_display};
pub use frames::FrameReader;
pub use instance::{Instance, Pipe};
pub use launch::{Launch, PROFILE_FILES};
pub use profile_lock::profile_holder;
pub use remote_flags::vet_remote_flags;

/// Environment variables, by name.
pub type Env = BTreeMap<String, String>;

/// This process's environment, less what is not UTF-8.
pub fn own_env() -> Env {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
}
