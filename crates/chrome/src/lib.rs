//! Finding, starting and stopping Chrome, and reading its debugging pipe. Nothing here knows of leases.

#![allow(
    clippy::disallowed_methods,
    reason = "the daemon calls these in the background"
)]

mod cache;
mod command_line;
mod diagnosis;
mod environment;
mod exit;
mod find;
pub mod flags;
mod frames;
mod instance;
mod launch;
mod policy;
mod profile_lock;
mod remote_flags;
mod stderr;

pub use cache::{outside_cache, remove_outside_cache};
pub use command_line::{CommandLine, Unshareable};
pub use diagnosis::Cause;
pub use environment::{Env, has_display, own_env};
pub use exit::Exit;
pub use find::{FindError, Found, Origin, PLAYWRIGHT_ORIGIN_FILE, Search, app_of, find, search};
pub use frames::FrameReader;
pub use instance::{Instance, Pipe};
pub use launch::{Launch, PROFILE_FILES};
pub use policy::{bundle_id, has_policies_by_bundle_id};
#[doc(hidden)]
pub use profile_lock::process_in_lock;
pub use profile_lock::profile_holder;
pub use remote_flags::vet_remote_flags;
pub use stderr::last_lines;
