//! The browsers that Playwright, Puppeteer and agent-browser download for themselves.

use std::{
    cmp::Reverse,
    fs, io,
    path::{Path, PathBuf},
};

use tabmux_os::Os;

use super::{Found, Origin, Search, variable};
use crate::Env;

/// Under `tabmux run`, Playwright's variable names a folder of links to the stand-in. This file in that folder holds the
/// path of the real one. Internal to tabmux.
#[doc(hidden)]
pub const PLAYWRIGHT_ORIGIN_FILE: &str = ".tabmux-origin";

/// A folder with one subfolder for each version, whose name starts with `prefix`.
struct Collection {
    folder: PathBuf,
    prefix: &'static str,
    origin: Origin,
}

pub(super) fn add_to(search: &mut Search, os: Os, env: &Env) {
    for collection in collections(os, env) {
        let versions = match newest_first(&collection.folder, collection.prefix) {
            Ok(versions) => versions,
            Err(error) => {
                let is_listed = search
                    .refused
                    .iter()
                    .any(|(folder, _)| *folder == collection.folder);
                if error.kind() == io::ErrorKind::PermissionDenied && !is_listed {
                    search.refused.push((collection.folder, error));
                }
                continue;
            }
        };
        for version in versions {
            if let Some(executable) = executable_in(&version, os, collection.origin) {
                search.found.push(Found {
                    executable,
                    origin: collection.origin,
                });
            }
        }
    }
}

fn collections(os: Os, env: &Env) -> Vec<Collection> {
    let named = |name| variable(os, env, name).map(PathBuf::from);
    let home = named(if os == Os::Windows {
        "USERPROFILE"
    } else {
        "HOME"
    });
    let in_home = |path: &str| home.as_ref().map(|home| home.join(path));
    let cache = match os {
        Os::Linux => named("XDG_CACHE_HOME").or(in_home(".cache")),
        Os::MacOs => in_home("Library/Caches"),
        Os::Windows => named("LOCALAPPDATA"),
    };

    // The value 0 means "inside each project's node_modules", which is no one place.
    let chosen = named("PLAYWRIGHT_BROWSERS_PATH")
        .filter(|folder| folder.is_absolute())
        .map(real_playwright_folder);
    let mut playwright = Vec::from_iter(
        chosen
            .into_iter()
            .chain(cache.map(|cache| cache.join("ms-playwright"))),
    );
    playwright.dedup();
    let mut puppeteer = Vec::from_iter(
        named("PUPPETEER_CACHE_DIR")
            .into_iter()
            .chain(in_home(".cache/puppeteer")),
    );
    puppeteer.dedup();

    let mut all = Vec::new();
    let mut add = |folder, prefix, origin| {
        all.push(Collection {
            folder,
            prefix,
            origin,
        })
    };
    for folder in playwright {
        add(folder.clone(), "chromium-", Origin::Downloaded);
        add(folder, "chromium_headless_shell-", Origin::HeadlessShell);
    }
    for folder in puppeteer {
        add(folder.join("chrome"), "", Origin::Downloaded);
        add(
            folder.join("chrome-headless-shell"),
            "",
            Origin::HeadlessShell,
        );
    }
    if let Some(folder) = in_home(".agent-browser/browsers") {
        add(folder, "chrome-", Origin::Downloaded);
    }
    all
}

fn real_playwright_folder(folder: PathBuf) -> PathBuf {
    match fs::read_to_string(folder.join(PLAYWRIGHT_ORIGIN_FILE)) {
        Ok(origin) => origin.into(),
        Err(_) => folder,
    }
}

fn newest_first(folder: &Path, prefix: &str) -> io::Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.starts_with(prefix) {
            names.push(name);
        }
    }
    names.sort_by_key(|name| Reverse(version_of(name)));
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}

/// The numbers in a name such as `chromium-1260` or `win64-156.0.8078.4`.
fn version_of(name: &str) -> Vec<u64> {
    let version = name.rsplit('-').next().unwrap_or(name);
    version
        .split('.')
        .map_while(|number| number.parse().ok())
        .collect()
}

/// The browser is in the version's folder, or in a subfolder whose name depends on the platform and the release.
fn executable_in(version: &Path, os: Os, origin: Origin) -> Option<PathBuf> {
    let names: &[&str] = match (os, origin) {
        (Os::Windows, Origin::HeadlessShell) => {
            &["chrome-headless-shell.exe", "headless_shell.exe"]
        }
        (_, Origin::HeadlessShell) => &["chrome-headless-shell", "headless_shell"],
        (Os::Linux, _) => &["chrome"],
        (Os::Windows, _) => &["chrome.exe"],
        (Os::MacOs, _) => &[
            "Google Chrome for Testing.app/Contents/MacOS/Google Chrome for Testing",
            "Chromium.app/Contents/MacOS/Chromium",
        ],
    };
    let mut folders = newest_first(version, "chrome-").ok()?;
    folders.push(version.to_owned());
    for folder in folders {
        if let Some(executable) = names
            .iter()
            .map(|name| folder.join(name))
            .find(|path| path.is_file())
        {
            return Some(executable);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::find::tests::env;

    /// Makes the files in a new home, and gives those that are found, in order. `~` in a value is that home.
    fn found(os: Os, variables: &[(&str, &str)], files: &[&str]) -> Vec<String> {
        let scratch = tempfile::tempdir().unwrap();
        let home = scratch.path().to_str().unwrap();
        for file in files {
            let (name, text) = file.split_once('=').unwrap_or((file, ""));
            let path = scratch.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text.replace('~', home)).unwrap();
        }
        let mut env = env(variables);
        for value in env.values_mut() {
            *value = value.replace('~', home);
        }
        let mut search = Search::default();
        add_to(&mut search, os, &env);
        let relative =
            |found: &Found| found.executable.to_str().unwrap()[home.len() + 1..].replace('\\', "/");
        search.found.iter().map(relative).collect()
    }

    #[test]
    fn each_tools_download_is_found_on_each_system_newest_first() {
        let linux = [
            ".cache/ms-playwright/chromium-1260/chrome-linux64/chrome",
            ".cache/ms-playwright/chromium-999/chrome-linux/chrome",
            ".cache/ms-playwright/chromium_headless_shell-1260/chrome-headless-shell-linux64/chrome-headless-shell",
            ".cache/puppeteer/chrome/linux-156.0.8078.10/chrome-linux64/chrome",
            ".cache/puppeteer/chrome/linux-156.0.8078.9/chrome-linux64/chrome",
            ".agent-browser/browsers/chrome-156.0.1.2/chrome",
        ];
        assert_eq!(found(Os::Linux, &[("HOME", "~")], &linux), linux);

        let mac = [
            "Library/Caches/ms-playwright/chromium-1260/chrome-mac-arm64/Google Chrome for Testing.app/Contents/MacOS/Google Chrome for Testing",
            "Library/Caches/ms-playwright/chromium-1140/chrome-mac/Chromium.app/Contents/MacOS/Chromium",
            ".cache/puppeteer/chrome-headless-shell/mac_arm-156.0.1.2/chrome-headless-shell-mac-arm64/chrome-headless-shell",
        ];
        assert_eq!(found(Os::MacOs, &[("HOME", "~")], &mac), mac);

        let windows = [
            "Local/ms-playwright/chromium-1260/chrome-win64/chrome.exe",
            ".cache/puppeteer/chrome/win64-156.0.1.2/chrome-win64/chrome.exe",
        ];
        assert_eq!(
            found(
                Os::Windows,
                &[("UserProfile", "~"), ("localappdata", "~/Local")],
                &windows
            ),
            windows
        );
    }

    #[test]
    fn other_browsers_and_unfinished_downloads_are_left_out() {
        let files = [
            ".cache/ms-playwright/firefox-1500/chrome",
            ".cache/ms-playwright/chromium-1260/chrome-linux64/x",
        ];
        assert_eq!(found(Os::Linux, &[("HOME", "~")], &files), [""; 0]);
    }

    #[test]
    fn the_links_of_tabmux_run_lead_back_to_the_real_downloads() {
        let files = [
            "real/chromium-1260/chrome-linux64/chrome",
            "links/chromium-1499/chrome-linux64/chrome",
            "links/.tabmux-origin=~/real",
        ];
        assert_eq!(
            found(
                Os::Linux,
                &[("PLAYWRIGHT_BROWSERS_PATH", "~/links")],
                &files
            ),
            files[..1]
        );
    }
}
