//! Why a browser does not start: what can be known beforehand, and what its stderr tells afterwards.

use std::{
    fs,
    path::{Component, Path},
};

use tabmux_os::Os;

use crate::{find::real_path, policy};

pub(crate) const DEBUGGING_REFUSED: &str = "remote debugging is disallowed by the system admin";

/// What a browser prints for each cause. The first that is found counts.
const MESSAGES: [(&str, Cause); 10] = [
    (DEBUGGING_REFUSED, Cause::DebuggingForbidden),
    (
        "Headless mode is disallowed by the system admin",
        Cause::HeadlessForbidden,
    ),
    ("No usable sandbox", Cause::NoSandbox),
    ("SUID sandbox helper binary", Cause::NoSandbox),
    ("Failed to move to new namespace", Cause::NoSandbox),
    ("Missing X server or $DISPLAY", Cause::NoDisplay),
    ("Failed to connect to Wayland display", Cause::NoDisplay),
    ("snap to be installed", Cause::SnapMissing),
    ("snap-confine", Cause::Snap),
    ("SingletonLock: Permission denied", Cause::Snap),
];

/// A known cause of a failed start. Internal to tabmux.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A snap may not use tabmux's folder.
    Snap,
    /// Ubuntu's `chromium-browser` only starts a snap, which is not installed.
    SnapMissing,
    /// The system does not let Chrome make its sandbox, as Ubuntu 23.10 and later and most containers do not.
    NoSandbox,
    /// Holds the library's name.
    MissingLibrary(String),
    DebuggingForbidden,
    HeadlessForbidden,
    /// Holds where the policy is set.
    ForcedProfile(String),
    NoDisplay,
    /// A Windows program, seen from WSL. The debugging pipe does not cross that border.
    WindowsProgram,
}

impl Cause {
    /// What keeps this browser from being tried at all, with its profile in `folder`. Blocks.
    ///
    /// A Chrome that may not use the profile that it is given opens the person's own instead, so trying is not
    /// harmless.
    pub fn before_start(
        os: Os,
        executable: &Path,
        folder: &Path,
        user_home: Option<&Path>,
    ) -> Option<Self> {
        if os == Os::Linux {
            if is_snap(executable) && !snap_may_use(folder, user_home) {
                return Some(Self::Snap);
            }
            let extension = executable.extension().unwrap_or_default();
            if extension.eq_ignore_ascii_case("exe") {
                return Some(Self::WindowsProgram);
            }
        }
        policy::forced_profile(os, executable).map(Self::ForcedProfile)
    }

    /// The cause that a browser's stderr names. Blocks.
    pub fn after_start(executable: &Path, stderr: &str) -> Option<Self> {
        if let Some(library) = missing_library(stderr) {
            return Some(Self::MissingLibrary(library.to_owned()));
        }
        for (message, cause) in MESSAGES {
            if stderr.contains(message) {
                return Some(cause);
            }
        }
        // A snap that fails without a known message is most likely confined.
        if is_snap(executable) {
            return Some(Self::Snap);
        }
        None
    }
}

fn missing_library(stderr: &str) -> Option<&str> {
    let (_, rest) = stderr.split_once("error while loading shared libraries: ")?;
    rest.split([':', '\n']).next()
}

/// Whether it is a snap's command, or a script that starts one, as Ubuntu's `chromium-browser` is.
fn is_snap(executable: &Path) -> bool {
    const MAX_SCRIPT_BYTES: u64 = 16 * 1024;
    if let Some(folder) = executable.parent()
        && folder.ends_with("snap/bin")
    {
        return true;
    }
    let real = real_path(executable);
    if real.ends_with("bin/snap") {
        return true;
    }
    let is_small = real
        .metadata()
        .is_ok_and(|file| file.len() <= MAX_SCRIPT_BYTES);
    if !is_small {
        return false;
    }
    // A file that cannot be read as text is no such script.
    fs::read_to_string(real).is_ok_and(|script| script.contains("exec /snap/bin/"))
}

/// A snap reaches the user's home, but not the hidden folders at its top.
fn snap_may_use(folder: &Path, user_home: Option<&Path>) -> bool {
    let Some(home) = user_home else {
        return false;
    };
    let Ok(inside) = folder.strip_prefix(home) else {
        return false;
    };
    match inside.components().next() {
        Some(Component::Normal(top)) => !top.to_string_lossy().starts_with('.'),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn stderr_names_the_cause() {
        for (stderr, cause) in [
            (
                "chrome: error while loading shared libraries: libnss3.so: cannot open shared object file",
                Some(Cause::MissingLibrary("libnss3.so".to_owned())),
            ),
            (
                "[1:1:FATAL:zygote_host_impl_linux.cc(128)] No usable sandbox! If you\n#0 0x55",
                Some(Cause::NoSandbox),
            ),
            (
                "The SUID sandbox helper binary was found, but is not configured correctly.",
                Some(Cause::NoSandbox),
            ),
            (
                "\nDevTools remote debugging is disallowed by the system admin.\n",
                Some(Cause::DebuggingForbidden),
            ),
            (
                "[ERROR] Headless mode is disallowed by the system admin.",
                Some(Cause::HeadlessForbidden),
            ),
            (
                "[ERROR:ozone_platform_x11.cc] Missing X server or $DISPLAY",
                Some(Cause::NoDisplay),
            ),
            (
                "Command '/usr/bin/chromium-browser' requires the chromium snap to be installed.",
                Some(Cause::SnapMissing),
            ),
            (
                "Failed to create /home/a/p/SingletonLock: Permission denied (13)",
                Some(Cause::Snap),
            ),
            ("Segmentation fault", None),
        ] {
            assert_eq!(
                Cause::after_start("/no/chrome".as_ref(), stderr),
                cause,
                "{stderr}"
            );
        }
    }

    #[test]
    fn a_snap_is_tried_only_with_a_folder_that_it_may_use() {
        for (executable, folder, cause) in [
            (
                "/snap/bin/chromium",
                "/home/a/.local/state/tabmux",
                Some(Cause::Snap),
            ),
            (
                "/var/lib/snapd/snap/bin/brave",
                "/srv/tabmux",
                Some(Cause::Snap),
            ),
            (
                "/snap/bin/chromium",
                "/home/a/snap/chromium/common/tabmux",
                None,
            ),
            ("/no/chromium", "/home/a/.local/state/tabmux", None),
            (
                "/mnt/c/Program Files/Google/Chrome/Application/chrome.exe",
                "/home/a/x",
                Some(Cause::WindowsProgram),
            ),
        ] {
            let known = Cause::before_start(
                Os::Linux,
                executable.as_ref(),
                folder.as_ref(),
                Some("/home/a".as_ref()),
            );
            assert_eq!(known, cause, "{executable} in {folder}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(13), ..Default::default() })]

        #[test]
        fn a_missing_library_is_named_whatever_is_around_it(
            before in "\\PC*",
            name in "lib[a-z0-9.+-]{1,20}",
            after in "\\PC*",
        ) {
            let stderr = format!("{before}\nx: error while loading shared libraries: {name}: {after}");
            prop_assert_eq!(missing_library(&stderr), Some(name.as_str()));
        }
    }
}
