//! Why a browser does not start: what can be known beforehand, and what its stderr tells afterwards.

use std::{
    fs,
    path::{Component, Path},
};

use tabmux_os::Os;

use crate::policy;

pub(crate) const DEBUGGING_REFUSED: &str = "remote debugging is disallowed by the system admin";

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
    /// A Chrome that may not use the profile that it is given opens the person's own instead, so trying is not harmless.
    pub fn before_start(
        os: Os,
        executable: &Path,
        folder: &Path,
        user_home: Option<&Path>,
    ) -> Option<Self> {
        if os == Os::Linux && is_snap(executable) && !snap_may_use(folder, user_home) {
            return Some(Self::Snap);
        }
        if os == Os::Linux
            && executable
                .extension()
                .is_some_and(|ending| ending.eq_ignore_ascii_case("exe"))
        {
            return Some(Self::WindowsProgram);
        }
        policy::forced_profile(os, executable).map(Self::ForcedProfile)
    }

    /// The cause that a browser's stderr names. Blocks.
    pub fn after_start(executable: &Path, stderr: &str) -> Option<Self> {
        let says = |texts: &[&str]| texts.iter().any(|text| stderr.contains(text));
        if let Some(library) = missing_library(stderr) {
            Some(Self::MissingLibrary(library.to_owned()))
        } else if says(&[DEBUGGING_REFUSED]) {
            Some(Self::DebuggingForbidden)
        } else if says(&["Headless mode is disallowed by the system admin"]) {
            Some(Self::HeadlessForbidden)
        } else if says(&[
            "No usable sandbox",
            "SUID sandbox helper binary",
            "Failed to move to new namespace",
        ]) {
            Some(Self::NoSandbox)
        } else if says(&[
            "Missing X server or $DISPLAY",
            "Failed to connect to Wayland display",
        ]) {
            Some(Self::NoDisplay)
        } else if says(&["snap to be installed"]) {
            Some(Self::SnapMissing)
        } else if is_snap(executable) || says(&["snap-confine", "SingletonLock: Permission denied"])
        {
            Some(Self::Snap)
        } else {
            None
        }
    }
}

/// The end of a browser's stderr, made short enough and safe for a terminal. Internal to tabmux.
#[doc(hidden)]
pub fn last_lines(stderr: &str) -> Vec<String> {
    const MOST_LINES: usize = 8;
    const LONGEST_LINE: usize = 300;
    let mut lines = Vec::new();
    for line in stderr.lines().map(str::trim_end) {
        // A crash ends with a stack trace and registers, which would push out the line that says why.
        if line.starts_with("Received signal ") || line.starts_with("#0 0x") {
            break;
        }
        if !line.is_empty() {
            lines.push(
                line.chars()
                    .filter(|c| !c.is_control())
                    .take(LONGEST_LINE)
                    .collect(),
            );
        }
    }
    lines.split_off(lines.len().saturating_sub(MOST_LINES))
}

fn missing_library(stderr: &str) -> Option<&str> {
    let (_, rest) = stderr.split_once("error while loading shared libraries: ")?;
    rest.split([':', '\n']).next()
}

/// Whether it is a snap's command, or a script that starts one, as Ubuntu's `chromium-browser` is.
fn is_snap(executable: &Path) -> bool {
    const LARGEST_SCRIPT: u64 = 16 * 1024;
    let real = executable
        .canonicalize()
        .unwrap_or_else(|_| executable.to_owned());
    if executable
        .parent()
        .is_some_and(|folder| folder.ends_with("snap/bin"))
        || real.ends_with("bin/snap")
    {
        return true;
    }
    let is_small = real
        .metadata()
        .is_ok_and(|file| file.len() <= LARGEST_SCRIPT);
    is_small && fs::read_to_string(real).is_ok_and(|script| script.contains("exec /snap/bin/"))
}

/// A snap reaches the user's home, but not the hidden folders at its top.
fn snap_may_use(folder: &Path, user_home: Option<&Path>) -> bool {
    let Some(inside) = user_home.and_then(|home| folder.strip_prefix(home).ok()) else {
        return false;
    };
    matches!(inside.components().next(), Some(Component::Normal(top)) if !top.to_string_lossy().starts_with('.'))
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
        fn a_missing_library_is_named_whatever_is_around_it(before in "\\PC*", name in "lib[a-z0-9.+-]{1,20}", after in "\\PC*") {
            let stderr = format!("{before}\nx: error while loading shared libraries: {name}: {after}");
            prop_assert_eq!(missing_library(&stderr), Some(name.as_str()));
        }
    }
}
