//! The lock that Chrome keeps in a profile on Linux and macOS.

use std::{fs, path::Path};

use tabmux_os::Process;

/// The Chrome that is using the profile. A lock that nobody here holds is removed: Chrome would honour one that bears
/// another host's name, as after a container's restart.
pub fn profile_holder(profile: &Path) -> Option<Process> {
    let lock = fs::read_link(profile.join("SingletonLock")).ok()?;
    let pid = lock
        .to_string_lossy()
        .rsplit('-')
        .next()
        .and_then(|pid| pid.parse::<u32>().ok());
    // A Chrome binds this socket for as long as it has the profile. Its pid may have been reused.
    let socket = fs::read_link(profile.join("SingletonSocket"))
        .is_ok_and(|socket| tabmux_os::is_listening(&socket));
    let holder = pid
        .and_then(Process::of)
        .filter(|process| socket || process.mentions(&profile.to_string_lossy()));
    if holder.is_none() && !socket {
        ["SingletonLock", "SingletonSocket", "SingletonCookie"]
            .iter()
            .for_each(|name| _ = fs::remove_file(profile.join(name)));
    }
    holder
}
