//! Finding the browsers on this machine.

mod downloads;
mod installed;

use std::{
    io,
    path::{Path, PathBuf},
};

use tabmux_os::Os;

pub use self::downloads::PLAYWRIGHT_ORIGIN_FILE;
use crate::{Env, environment::variable};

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

/// One browser that a search found. Internal to tabmux.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub executable: PathBuf,
    pub origin: Origin,
}

/// How a browser came to this machine. The variants are in order of preference. Internal to tabmux.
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

/// The configured executable, or else the best one found. A bare name is looked up on `env`'s `PATH`. Blocks.
pub fn find(configured: Option<&Path>, env: &Env) -> Result<PathBuf, FindError> {
    if let Some(path) = configured {
        let executable = locate(&inside_bundle(path), env);
        return executable.ok_or_else(|| FindError::NotExecutable(path.to_owned()));
    }
    match search(Os::CURRENT, env).found.into_iter().next() {
        Some(best) => Ok(best.executable),
        None => Err(FindError::NoneInstalled),
    }
}

/// Every browser in the usual places, each once. Blocks. Internal to tabmux.
#[doc(hidden)]
pub fn search(os: Os, env: &Env) -> Search {
    let mut search = Search::default();
    add_installed(&mut search, os, env);
    downloads::add_to(&mut search, os, env);
    for place in installed::flatpak_places(os, env) {
        if let Some(executable) = locate(&place, env) {
            search.add(executable, Origin::Flatpak);
        }
    }
    search.found.sort_by_key(|found| found.origin);
    search
}

impl Search {
    fn add(&mut self, executable: PathBuf, origin: Origin) {
        self.found.push(Found { executable, origin });
    }
}

fn add_installed(search: &mut Search, os: Os, env: &Env) {
    let mut installations = Vec::new();
    for (product, place) in installed::places(os, env) {
        let Some(executable) = locate(place.as_ref(), env) else {
            continue;
        };
        // One installation has several names, such as a link on PATH and the script and program that it leads to.
        let folder = real_path(&executable).with_file_name("");
        let installation = (product, folder);
        if !installations.contains(&installation) {
            installations.push(installation);
            search.add(executable, Origin::Installed);
        }
    }
}

/// The executable file that a name or a path means, if there is one.
fn locate(name: &Path, env: &Env) -> Option<PathBuf> {
    let search_path = variable(Os::CURRENT, env, "PATH");
    which::which_in(name, search_path, "/").ok()
}

/// The path with its links resolved. One that cannot be resolved is given as it is.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// People know a macOS browser by its `.app` folder.
fn inside_bundle(path: &Path) -> PathBuf {
    match path.file_stem() {
        Some(name) if is_app(path) => path.join("Contents/MacOS").join(name),
        _ => path.to_owned(),
    }
}

fn is_app(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "app")
}

/// The macOS app that holds an executable. Internal to tabmux.
#[doc(hidden)]
pub fn app_of(executable: &Path) -> Option<&Path> {
    executable.ancestors().find(|folder| is_app(folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_app_bundle_means_its_executable() {
        assert_eq!(
            inside_bundle("/A/Brave Browser.app".as_ref()),
            Path::new("/A/Brave Browser.app/Contents/MacOS/Brave Browser")
        );
    }
}
