//! Leads Playwright's `chromium.launch()` to the stand-in.
//!
//! Playwright has no variable for its executable, only one for the folder of all its browsers. So it gets a folder of
//! links: each revision of Chromium is the stand-in, and everything else is what the user has installed.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use tabmux_base::{
    files,
    home::{Home, variable},
    refusal,
};

pub const VARIABLE: &str = "PLAYWRIGHT_BROWSERS_PATH";

/// Each release wants one revision. Playwright 1.42 has 1105, 1.66 has 1260, and a year adds about fifty.
const REVISIONS: std::ops::Range<u32> = 1100..1500;
const PRODUCTS: [&str; 2] = ["chromium-", "chromium_headless_shell-"];

/// Where Playwright's releases look in a revision's folder.
const EXECUTABLES: [&str; 17] = [
    "chrome-linux/chrome",
    "chrome-linux/headless_shell",
    "chrome-linux64/chrome",
    "chrome-linux-arm64/chrome",
    "chrome-headless-shell-linux64/chrome-headless-shell",
    "chrome-headless-shell-linux-arm64/chrome-headless-shell",
    "chrome-mac/Chromium.app/Contents/MacOS/Chromium",
    "chrome-mac/headless_shell",
    "chrome-mac-x64/Google Chrome for Testing.app/Contents/MacOS/Google Chrome for Testing",
    "chrome-mac-arm64/Google Chrome for Testing.app/Contents/MacOS/Google Chrome for Testing",
    "chrome-headless-shell-mac-x64/chrome-headless-shell",
    "chrome-headless-shell-mac-arm64/chrome-headless-shell",
    "chrome-win/chrome.exe",
    "chrome-win/headless_shell.exe",
    "chrome-win64/chrome.exe",
    "chrome-headless-shell-win64/chrome-headless-shell.exe",
    // Not a program, but `playwright install` leaves alone a folder that has it.
    "INSTALLATION_COMPLETE",
];

/// Brings the folder of links up to date, and gives it.
pub fn browsers_folder(home: &Home, stand_in: &Path) -> io::Result<PathBuf> {
    let installed = match variable(VARIABLE).as_deref() {
        Some("0") => {
            return Err(io::Error::other(format!(
                "{VARIABLE}=0 hides where its other browsers are"
            )));
        }
        Some(path) => std::path::absolute(path)?,
        None => dirs::cache_dir().unwrap_or_default().join("ms-playwright"),
    };
    if let Err(problem) = refusal::is_readable_folder(&installed) {
        return Err(io::Error::other(problem.error));
    }
    let ours = home.playwright_dir();
    if installed.starts_with(&ours) {
        return Ok(installed);
    }
    let digest = sha1_smol::Sha1::from(installed.as_os_str().as_encoded_bytes())
        .digest()
        .to_string();
    let folder = ours.join(&digest[..8]);
    let chromium = ours.join("chromium");
    tabmux_os::create_private_dir(&folder)?;

    // The search for browsers follows this back to the real downloads.
    let origin = folder.join(tabmux_chrome::PLAYWRIGHT_ORIGIN_FILE);
    if !origin.exists() {
        files::write_whole(&origin, installed.to_string_lossy().as_bytes())?;
    }

    link_executables(stand_in, &chromium)?;
    link_revisions(&chromium, &folder)?;
    for name in names_in(&installed) {
        // `.links` is how `playwright install` decides what to delete, which it must not do on our word.
        if !name.starts_with(['.', '_']) {
            link(&installed.join(&name), &folder.join(name))?;
        }
    }
    Ok(folder)
}

/// Makes `chromium` look like a download of Playwright's in which every executable is the stand-in.
fn link_executables(stand_in: &Path, chromium: &Path) -> io::Result<()> {
    for executable in EXECUTABLES {
        let path = chromium.join(executable);
        if tabmux_os::is_copy_of(&path, stand_in) {
            continue;
        }
        tabmux_os::create_private_dir(path.parent().unwrap_or(chromium))?;
        // On Windows these are hard links, which still lead to the stand-in from before an upgrade.
        if path.symlink_metadata().is_ok() {
            tabmux_os::remove_program(&path)?;
        }
        link(stand_in, &path)?;
    }
    Ok(())
}

fn link_revisions(chromium: &Path, folder: &Path) -> io::Result<()> {
    let present = names_in(folder);
    for revision in REVISIONS {
        for product in PRODUCTS {
            let name = format!("{product}{revision}");
            if !present.contains(&name) {
                link(chromium, &folder.join(name))?;
            }
        }
    }
    Ok(())
}

/// A folder that is not there has none.
fn names_in(folder: &Path) -> BTreeSet<String> {
    let Ok(entries) = fs::read_dir(folder) else {
        return BTreeSet::new();
    };
    entries
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect()
}

/// What is there already stays, as when two runs start at once.
fn link(original: &Path, path: &Path) -> io::Result<()> {
    match tabmux_os::link_path(original, path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        linked => linked,
    }
}
