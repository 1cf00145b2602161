//! The browsers that Playwright, Puppeteer and agent-browser download for themselves.

use std::{
    cmp::Reverse,
    fs, io,
    path::{Path, PathBuf},
};

use tabmux_os::Os;

use super::{Origin, Search};
use crate::{Env, environment::variable};

/// Under `tabmux run`, Playwright's variable names a folder of links to the stand-in. This file in that folder holds
/// the path of the real one. Internal to tabmux.
#[doc(hidden)]
pub const PLAYWRIGHT_ORIGIN_FILE: &str = ".tabmux-origin";

/// A folder with one subfolder for each version, whose name starts with `prefix`.
struct Collection {
    folder: PathBuf,
    prefix: &'static str,
    origin: Origin,
}

impl Collection {
    fn of_browsers(folder: PathBuf, prefix: &'static str) -> Self {
        Self {
            folder,
            prefix,
            origin: Origin::Downloaded,
        }
    }

    fn of_headless_shells(folder: PathBuf, prefix: &'static str) -> Self {
        Self {
            folder,
            prefix,
            origin: Origin::HeadlessShell,
        }
    }
}

pub(super) fn add_to(search: &mut Search, os: Os, env: &Env) {
    for collection in collections(os, env) {
        let versions = match newest_first(&collection.folder, collection.prefix) {
            Ok(versions) => versions,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                add_refusal(search, collection.folder, error);
                continue;
            }
            // Any other error means that this tool has downloaded nothing.
            Err(_) => continue,
        };
        for version in versions {
            if let Some(executable) = executable_in(&version, os, collection.origin) {
                search.add(executable, collection.origin);
            }
        }
    }
}

/// Two collections may be in one folder, which is then named only once.
fn add_refusal(search: &mut Search, folder: PathBuf, error: io::Error) {
    let is_listed = search.refused.iter().any(|(listed, _)| *listed == folder);
    if !is_listed {
        search.refused.push((folder, error));
    }
}

fn collections(os: Os, env: &Env) -> Vec<Collection> {
    let mut all = Vec::new();
    for folder in playwright_folders(os, env) {
        all.push(Collection::of_browsers(folder.clone(), "chromium-"));
        all.push(Collection::of_headless_shells(
            folder,
            "chromium_headless_shell-",
        ));
    }
    for folder in puppeteer_folders(os, env) {
        all.push(Collection::of_browsers(folder.join("chrome"), ""));
        all.push(Collection::of_headless_shells(
            folder.join("chrome-headless-shell"),
            "",
        ));
    }
    if let Some(folder) = in_home(os, env, ".agent-browser/browsers") {
        all.push(Collection::of_browsers(folder, "chrome-"));
    }
    all
}

fn playwright_folders(os: Os, env: &Env) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    // The value 0 means "inside each project's node_modules", which is no one place.
    if let Some(chosen) = path_variable(os, env, "PLAYWRIGHT_BROWSERS_PATH")
        && chosen.is_absolute()
    {
        folders.push(real_playwright_folder(chosen));
    }
    if let Some(cache) = cache_folder(os, env) {
        folders.push(cache.join("ms-playwright"));
    }
    folders.dedup();
    folders
}

fn real_playwright_folder(folder: PathBuf) -> PathBuf {
    match fs::read_to_string(folder.join(PLAYWRIGHT_ORIGIN_FILE)) {
        Ok(origin) => origin.into(),
        // Only a folder that `tabmux run` made has that file.
        Err(_) => folder,
    }
}

fn puppeteer_folders(os: Os, env: &Env) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    if let Some(chosen) = path_variable(os, env, "PUPPETEER_CACHE_DIR") {
        folders.push(chosen);
    }
    if let Some(usual) = in_home(os, env, ".cache/puppeteer") {
        folders.push(usual);
    }
    folders.dedup();
    folders
}

fn cache_folder(os: Os, env: &Env) -> Option<PathBuf> {
    match os {
        Os::Linux => {
            path_variable(os, env, "XDG_CACHE_HOME").or_else(|| in_home(os, env, ".cache"))
        }
        Os::MacOs => in_home(os, env, "Library/Caches"),
        Os::Windows => path_variable(os, env, "LOCALAPPDATA"),
    }
}

fn in_home(os: Os, env: &Env, relative: &str) -> Option<PathBuf> {
    let name = match os {
        Os::Windows => "USERPROFILE",
        Os::Linux | Os::MacOs => "HOME",
    };
    let home = path_variable(os, env, name)?;
    Some(home.join(relative))
}

fn path_variable(os: Os, env: &Env, name: &str) -> Option<PathBuf> {
    variable(os, env, name).map(PathBuf::from)
}

/// The entries of `folder` whose names start with `prefix`, by the version in those names.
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
    // A version that cannot be listed is a stray file or a broken download.
    let mut folders = newest_first(version, "chrome-").ok()?;
    folders.push(version.to_owned());
    for folder in folders {
        for name in names {
            let executable = folder.join(name);
            if executable.is_file() {
                return Some(executable);
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::environment::tests::env;

    /// Makes the files in a new home, and gives those that are found, in order. A file may be given as
    /// `name=text`. `~` in a variable or in such a text is that home.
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
        let mut relative_paths = Vec::new();
        for found in search.found {
            let relative = found.executable.strip_prefix(home).unwrap();
            relative_paths.push(relative.to_str().unwrap().replace('\\', "/"));
        }
        relative_paths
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
        let variables = [("UserProfile", "~"), ("localappdata", "~/Local")];
        assert_eq!(found(Os::Windows, &variables, &windows), windows);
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
        let variables = [("PLAYWRIGHT_BROWSERS_PATH", "~/links")];
        assert_eq!(found(Os::Linux, &variables, &files), files[..1]);
    }
}
