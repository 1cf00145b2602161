//! What the `sign-in` command and the daemon share: who has a kept browser, and how its session cookies last.

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::json;
use tabmux_chrome::Launch;
use tabmux_logins::Site;
use tabmux_os::Os;

use crate::{
    files,
    home::Home,
    name::Name,
    preferences,
    problem::{Context, Problem, Result},
};

/// Marks a kept profile into whose shared jar a login has been copied, or in which the person has signed in.
pub const HAS_LOGINS: &str = "tabmux-has-logins";
/// Marks a kept profile in which the person has signed in.
const SIGNED_IN: &str = "tabmux-signed-in";

/// Keeps new leases off the browser for as long as the file is open, and so never past the command's death. Blocks.
pub async fn reserve(home: &Home, browser: &Name) -> Result<File> {
    let path = lock_file(home, browser);
    let what = format!("cannot lock {}", path.display());
    let next = "Set TABMUX_HOME to a folder you can write.";
    tabmux_os::create_private_dir(&path.with_file_name("")).or_explain(&what, next)?;
    let file = File::create(&path).or_explain(&what, next)?;
    // The daemon holds the lock for an instant whenever it looks.
    for _ in 0..10 {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(20)).await,
            Err(TryLockError::Error(error)) => return Err(error).or_explain(what, next),
        }
    }
    Err(Problem::conflict(
        format!("browser {browser} is already open for signing in"),
        "Use that window, or close it first.",
    ))
}

/// Blocks.
pub fn is_under_way(home: &Home, browser: &Name) -> bool {
    File::open(lock_file(home, browser))
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// From now on the profile keeps its session cookies. Blocks.
pub fn mark(profile: &Path) -> io::Result<()> {
    files::write_whole(&profile.join(SIGNED_IN), "")
}

/// Has a marked profile start with the session cookies that it had, and none of its tabs.
///
/// Chrome keeps those cookies only when it is to continue where it left off, which would also reopen the tabs. Blocks.
pub fn keep_session_cookies(launch: &mut Launch, profile: &Path) -> io::Result<()> {
    if !fs::exists(profile.join(SIGNED_IN))? {
        return Ok(());
    }
    launch.flags.push("--restore-last-session".to_owned());
    // With the flag alone, closing the last window deletes the cookies, though quitting does not. The setting cures
    // that, but elsewhere Chrome signs it, and would undo a change and warn of tampering.
    if Os::CURRENT == Os::Linux {
        preferences::change(
            launch,
            profile,
            "Default/Preferences",
            json!({"session": {"restore_on_startup": 1}}),
        );
    }
    files::remove_tree(&profile.join("Default/Sessions"))
}

fn lock_file(home: &Home, browser: &Name) -> PathBuf {
    home.dir
        .join("sign-in")
        .join(browser.folded())
        .with_added_extension("lock")
}

/// Marks the profile as one with logins, and writes down the sites of those that were copied, one a line. Blocks.
pub fn note_copied_sites(profile: &Path, sites: &BTreeSet<Site>) -> io::Result<()> {
    let lines: Vec<_> = sites.iter().map(Site::as_str).collect();
    files::write_whole(&profile.join(HAS_LOGINS), lines.join("\n"))
}

/// Blocks.
pub fn copied_sites(profile: &Path) -> BTreeSet<Site> {
    // A profile that has never had one lacks the file.
    let text = fs::read_to_string(profile.join(HAS_LOGINS)).unwrap_or_default();
    text.lines().filter_map(|line| line.parse().ok()).collect()
}
