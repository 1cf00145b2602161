//! Finding the browsers on this machine.

mod downloads;
mod installed;

use std::{
    io,
    path::{Path, PathBuf},
};

use tabmux_os::Os;

pub use self::downloads::PLAYWRIGHT_ORIGIN_FILE;
use crate::Env;

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error("no Chrome, Chromium, Edge or Brave was found on PATH or in the usual places")]
    NoneInstalled,
    #[error("{} is not an executable file", .0.display())]
    NotExecutable(PathBuf),
}

/// What a search for browsers found. Internal to tabmux.
#[doc(hidden)]
#[derive(Default)]
pub struct Search {
    /// Best first: installed browsers, then those that a tool downloaded, Flatpaks, and last the headless shells.
    pub found: Vec<Found>,
    /// The folders of downloads that may hold a browser, but could not be read.
    pub refused: Vec<(PathBuf, io::Error)>,
}

/// Internal to tabmux.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub executable: PathBuf,
    pub origin: Origin,
}

/// Internal to tabmux.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Installed,
    /// Playwright, Puppeteer or agent-browser downloaded it.
    Downloaded,
    Flatpak,
    /// A downloaded build that cannot show a window.
    HeadlessShell,
}

/// The configured executable, or else the best one found. A bare name is looked up on `env`'s `PATH`.
pub fn find(configured: Option<&Path>, env: &Env) -> Result<PathBuf, FindError> {
    if let Some(path) = configured {
        return locate(&inside_bundle(path), env)
            .ok_or_else(|| FindError::NotExecutable(path.to_owned()));
    }
    match search(Os::CURRENT, env).found.into_iter().next() {
        Some(best) => Ok(best.executable),
        None => Err(FindError::NoneInstalled),
    }
}

/// Every browser in the usual places, each once. Internal to tabmux.
#[doc(hidden)]
pub fn search(os: Os, env: &Env) -> Search {
    let mut search = Search::default();
    let mut installations = Vec::new();
    for (product, place) in installed::places(os, env) {
        let Some(executable) = locate(place.as_ref(), env) else {
            continue;
        };
        // One installation has several names, such as a link on PATH and the script and program that it leads to.
        let real = executable
            .canonicalize()
            .unwrap_or_else(|_| executable.clone());
        let installation = (product, real.with_file_name(""));
        if !installations.contains(&installation) {
            installations.push(installation);
            search.found.push(Found {
                executable,
                origin: Origin::Installed,
            });
        }
    }
    downloads::add_to(&mut search, os, env);
    for place in installed::flatpak_places(os, env) {
        if let Some(executable) = locate(&place, env) {
            search.found.push(Found {
                executable,
                origin: Origin::Flatpak,
            });
        }
    }
    search.found.sort_by_key(|found| found.origin);
    search
}

fn locate(name: &Path, env: &Env) -> Option<PathBuf> {
    which::which_in(name, variable(Os::CURRENT, env, "PATH"), "/").ok()
}

/// A variable that is set and not empty. Windows ignores the case of names, and Git Bash does change it.
pub(crate) fn variable<'a>(os: Os, env: &'a Env, name: &str) -> Option<&'a str> {
    let mut value = env.get(name);
    if value.is_none() && os == Os::Windows {
        value = env
            .iter()
            .find(|(other, _)| other.eq_ignore_ascii_case(name))
            .map(|(_, value)| value);
    }
    value
        .map(|value| value.trim())
        .filter(|value| !value.is_empty())
}

/// People know a macOS browser by its `.app` folder.
fn inside_bundle(path: &Path) -> PathBuf {
    match (path.extension(), path.file_stem()) {
        (Some(extension), Some(name)) if extension == "app" => {
            path.join("Contents/MacOS").join(name)
        }
        _ => path.to_owned(),
    }
}

/// The macOS app that holds an executable. Internal to tabmux.
#[doc(hidden)]
pub fn app_of(executable: &Path) -> Option<&Path> {
    executable
        .ancestors()
        .find(|folder| folder.extension().is_some_and(|ending| ending == "app"))
}

/// Whether a process with this environment can show a window.
pub fn has_display(os: Os, env: &Env) -> bool {
    let set = |name: &str| variable(os, env, name).is_some();
    match os {
        Os::Linux => set("DISPLAY") || set("WAYLAND_DISPLAY"),
        Os::MacOs | Os::Windows => !set("SSH_CONNECTION"),
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn env(pairs: &[(&str, &str)]) -> Env {
        pairs
            .iter()
            .map(|(name, value)| ((*name).to_owned(), (*value).to_owned()))
            .collect()
    }

    #[test]
    fn an_app_bundle_means_its_executable() {
        assert_eq!(
            inside_bundle("/A/Brave Browser.app".as_ref()),
            Path::new("/A/Brave Browser.app/Contents/MacOS/Brave Browser")
        );
    }

    #[test]
    fn displays() {
        assert!(has_display(
            Os::Linux,
            &env(&[("WAYLAND_DISPLAY", "wayland-0")])
        ));
        assert!(!has_display(Os::Linux, &env(&[("DISPLAY", "")])));
        assert!(has_display(Os::MacOs, &env(&[])));
        assert!(!has_display(
            Os::Windows,
            &env(&[("SSH_CONNECTION", "a 1 b 22")])
        ));
    }
}
