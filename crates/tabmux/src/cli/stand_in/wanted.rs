//! Finds the browser that the launcher would have started without tabmux.

use std::{
    fs,
    path::{Path, PathBuf},
};

use tabmux_base::chrome_choice::is_stand_in;
use tabmux_chrome::{CommandLine, Origin, PLAYWRIGHT_ORIGIN_FILE};
use tabmux_os::Os;

/// Beside a stand-in that has taken one browser's place, this file holds the path of that browser.
pub const WANTED_FILE: &str = ".tabmux-wanted";

/// Where Puppeteer's releases say which builds they download.
const PUPPETEER_REVISIONS: [&str; 2] = [
    "puppeteer-core/lib/puppeteer/revisions.js",
    "puppeteer-core/lib/cjs/puppeteer/revisions.js",
];
const PLAYWRIGHT_REVISIONS: &str = "playwright-core/browsers.json";

/// The browser that this stand-in has been put in the place of, if it has been.
pub fn displaced() -> Option<PathBuf> {
    let own = match std::env::var_os(tabmux_os::STAND_IN_PATH) {
        Some(script) => PathBuf::from(script),
        None => std::env::current_exe().ok()?,
    };
    if let Ok(browser) = fs::read_to_string(own.with_file_name(WANTED_FILE)) {
        return Some(browser.into());
    }
    for folder in own.ancestors().skip(1) {
        if let Ok(origin) = fs::read_to_string(folder.join(PLAYWRIGHT_ORIGIN_FILE)) {
            return in_playwrights_folder(origin.as_ref(), own.strip_prefix(folder).ok()?);
        }
    }
    None
}

/// `place` starts with a revision's folder, such as `chromium-1260`. If that revision is not installed, the newest of
/// the same product stands for it: browser-use takes the last that it sees, and under `run` it sees them all.
fn in_playwrights_folder(installed: &Path, place: &Path) -> Option<PathBuf> {
    let is_browser = |path: &PathBuf| path.is_file() && !is_stand_in(path);
    let exact = installed.join(place);
    if is_browser(&exact) {
        return Some(exact);
    }
    let (product, _) = place.iter().next()?.to_str()?.rsplit_once('-')?;
    let prefix = format!("{product}-");
    for found in tabmux_chrome::search(Os::CURRENT, &tabmux_chrome::own_env()).found {
        if let Ok(rest) = found.executable.strip_prefix(installed)
            && rest.to_string_lossy().starts_with(&prefix)
            && is_browser(&found.executable)
        {
            return Some(found.executable);
        }
    }
    None
}

/// The build that the launcher's package has downloaded for itself. `script` is the file that the launcher runs.
pub fn downloaded(line: &CommandLine, script: Option<&Path>) -> Option<PathBuf> {
    let profile = line.profile.as_ref()?.file_name()?.to_str()?;
    // Both tools give their headless shell this flag, and a full browser `--headless=new` or none.
    let wants_shell = line.flags.iter().any(|flag| flag == "--headless");
    let version = if profile.starts_with("puppeteer_") {
        let mut files = PUPPETEER_REVISIONS.into_iter();
        let text = files.find_map(|file| read_package_file(file, script))?;
        text_between(&text, "chrome: '", "'")?
    } else if profile.starts_with("playwright_") {
        // Chromium comes first in that file.
        let text = read_package_file(PLAYWRIGHT_REVISIONS, script)?;
        text_between(&text, "\"revision\": \"", "\"")?
    } else {
        return None;
    };

    let origin = if wants_shell {
        Origin::HeadlessShell
    } else {
        Origin::Downloaded
    };
    let ending = format!("-{version}");
    for found in tabmux_chrome::search(Os::CURRENT, &tabmux_chrome::own_env()).found {
        let mut folders = found.executable.iter();
        if found.origin == origin && folders.any(|name| name.to_string_lossy().ends_with(&ending)) {
            return Some(found.executable);
        }
    }
    None
}

/// Looks in `node_modules` above the script, and then above the current folder.
fn read_package_file(file: &str, script: Option<&Path>) -> Option<String> {
    for start in script.into_iter().chain([Path::new(".")]) {
        let Ok(start) = start.canonicalize() else {
            continue;
        };
        for folder in start.ancestors() {
            // pnpm keeps there the packages that a project has not named itself.
            for modules in ["node_modules", "node_modules/.pnpm/node_modules"] {
                if let Ok(text) = fs::read_to_string(folder.join(modules).join(file)) {
                    return Some(text);
                }
            }
        }
    }
    None
}

fn text_between(text: &str, before: &str, after: &str) -> Option<String> {
    let (_, rest) = text.split_once(before)?;
    let (found, _) = rest.split_once(after)?;
    Some(found.to_owned())
}
