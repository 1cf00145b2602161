//! The lock that Chrome keeps in a profile on Linux and macOS.

use std::{fs, path::Path};

use tabmux_os::Process;

const LOCK_FILES: [&str; 3] = ["SingletonLock", "SingletonSocket", "SingletonCookie"];

/// The Chrome that is using the profile. Blocks.
///
/// A lock that nobody here holds is removed: Chrome would honour one that bears another host's name, as after a
/// container's restart.
pub fn profile_holder(profile: &Path) -> Option<Process> {
    // A profile that is not in use has no such link.
    if !profile.join("SingletonLock").is_symlink() {
        return None;
    }
    let process = process_in_lock(profile);

    // A Chrome binds this socket for as long as it has the profile.
    if let Ok(socket) = fs::read_link(profile.join("SingletonSocket"))
        && tabmux_os::is_listening(&socket)
    {
        return process;
    }
    // The pid alone proves nothing, since it may have been reused.
    if let Some(process) = process
        && process.mentions(&profile.to_string_lossy())
    {
        return Some(process);
    }
    for name in LOCK_FILES {
        // Some may be missing. If one cannot be removed, Chrome says so when it starts.
        _ = fs::remove_file(profile.join(name));
    }
    None
}

/// Internal to tabmux. The live process that the profile's lock names, which is a link to `HOST-PID`. Blocks.
#[doc(hidden)]
pub fn process_in_lock(profile: &Path) -> Option<Process> {
    let lock = fs::read_link(profile.join("SingletonLock")).ok()?;
    let text = lock.to_string_lossy();
    let pid = text.rsplit('-').next()?.parse().ok()?;
    Process::of(pid)
}
