//! Everything that differs between Linux, macOS and Windows, and all of tabmux's `unsafe`.
//!
//! `unix` and `windows` offer the same names. Logic that merely depends on the system takes an [`Os`] instead, and
//! lives in the crate that it belongs to, so that any system can test it.

#![allow(
    clippy::disallowed_methods,
    reason = "the daemon calls these in the background"
)]
#![allow(unsafe_code)]

mod data_protection;
mod keyring;
mod memory;
mod peer;
mod process;
mod programs;
mod registry;
#[cfg(unix)]
mod unix;
mod version;
#[cfg(windows)]
mod windows;

pub use data_protection::unprotect;
pub use keyring::{browser_password, has_keyring, store_password};
pub use memory::free_memory;
pub use peer::is_own_connection;
pub use process::{Process, ProcessInfo, ancestors, ancestors_of, processes_named};
pub use programs::{copy_program, is_copy_of, remove_program};
pub use registry::has_registry_value;
#[cfg(unix)]
use unix as system;
pub use version::system_version;
#[cfg(windows)]
use windows as system;

pub use self::system::{
    debug_pipe::{PipeReader, PipeWriter, reopen_debug_pipe, spawn_with_debug_pipe},
    files::{create_private_dir, make_executable, private_file, remove_short_alias, short_alias},
    local_socket::{LocalListener, LocalStream, check_socket_path, connect_local},
    mirror::{claim_socket_folder, is_listening, is_own_socket, is_private_socket},
    pipe_passing::{receive_pipe, send_pipe},
    process_group::{ProcessGroup, watch_over_group},
    spawning::{
        become_command, children_die_with_our_job, hide_console, leave_process_group,
        prepare_daemon_process, shell, spawn_detached, termination,
    },
    stand_in::{inherited_debug_pipe, into_async_pipe, link_path, write_stand_in},
    terminal::{host_name, is_root, shell_id, stdio, terminal_name, user_id, user_name},
    watched_reader::WatchedReader,
};

/// The variable in which the stand-in's script passes on the path that it was run by. Internal to tabmux.
#[doc(hidden)]
pub const STAND_IN_PATH: &str = "TABMUX_STAND_IN_PATH";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Os {
    /// This also stands for the other systems with X11 or Wayland.
    Linux,
    MacOs,
    Windows,
}

impl Os {
    pub const CURRENT: Self = if cfg!(windows) {
        Self::Windows
    } else if cfg!(target_os = "macos") {
        Self::MacOs
    } else {
        Self::Linux
    };
}
