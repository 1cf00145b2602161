//! Where Firefox keeps its profiles.

use std::{
    cmp::Reverse,
    fs,
    path::{Path, PathBuf},
};

use ini::Ini;
use tabmux_base::refusal;
use tabmux_logins::Profile;
use tabmux_os::Os;

use crate::sources::FIREFOX;

const LIST_FILE: &str = "profiles.ini";

/// The folders that may have a list of profiles.
fn roots() -> Vec<PathBuf> {
    let config = dirs::config_dir().unwrap_or_default();
    let home = dirs::home_dir().unwrap_or_default();
    match Os::CURRENT {
        Os::MacOs => vec![config.join("Firefox")],
        Os::Windows => vec![config.join("Mozilla/Firefox")],
        Os::Linux => vec![
            home.join(".mozilla/firefox"),
            config.join("mozilla/firefox"),
            home.join("snap/firefox/common/.mozilla/firefox"),
            home.join(".var/app/org.mozilla.firefox/.mozilla/firefox"),
            home.join(".var/app/org.mozilla.firefox/config/mozilla/firefox"),
        ],
    }
}

pub(in crate::sources) fn is_in_usual_place(profile: &Path) -> bool {
    roots().iter().any(|root| profile.starts_with(root))
}

/// The one that was used last comes first.
pub(in crate::sources) fn all() -> Vec<Profile> {
    let mut profiles: Vec<_> = roots().iter().flat_map(|root| listed_in(root)).collect();
    sort_by_use(&mut profiles);
    profiles
}

/// The lists that tabmux may not read.
pub(in crate::sources) fn refused() -> Vec<PathBuf> {
    let mut files: Vec<_> = roots().iter().map(|root| root.join(LIST_FILE)).collect();
    files.retain(|file| fs::File::open(file).is_err_and(|error| refusal::is_refusal(&error)));
    files
}

/// The folder itself if it is a profile of Firefox, or the last-used of the profiles that it lists.
pub(in crate::sources) fn in_folder(folder: &Path) -> Option<PathBuf> {
    if is_profile(folder) {
        return Some(folder.to_owned());
    }
    let mut profiles = listed_in(folder);
    sort_by_use(&mut profiles);
    Some(profiles.first()?.path.clone())
}

/// Firefox lists a profile from its first start, and may never use it.
fn is_profile(folder: &Path) -> bool {
    folder.join("cookies.sqlite").exists() || folder.join("prefs.js").exists()
}

fn sort_by_use(profiles: &mut [Profile]) {
    profiles.sort_by_cached_key(|profile| {
        let files = ["prefs.js", "cookies.sqlite", "cookies.sqlite-wal"];
        let modified = |name| profile.path.join(name).metadata().ok()?.modified().ok();
        Reverse(files.into_iter().filter_map(modified).max())
    });
}

fn listed_in(root: &Path) -> Vec<Profile> {
    // A path on Windows has backslashes, which are no escapes.
    let list = Ini::load_from_file_noescape(root.join(LIST_FILE)).unwrap_or_default();
    let mut paths = Vec::new();
    for (_, section) in &list {
        if let Some(path) = section.get("Path") {
            paths.push((root.join(path), section.get("Name")));
        }
    }
    // The profiles that are made in Firefox's own menu are in no list but a database's.
    for parent in [root.to_owned(), root.join("Profiles")] {
        for name in tabmux_base::home::subfolders(&parent) {
            let path = parent.join(name);
            if !paths.is_empty() && paths.iter().all(|(listed, _)| *listed != path) {
                paths.push((path, None));
            }
        }
    }
    let mut profiles = Vec::new();
    for (path, name) in paths {
        if is_profile(&path) {
            let folder = path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            // A folder's name is a random word, a dot, and the profile's first name.
            let first_name = folder
                .split_once('.')
                .map_or(folder.as_str(), |(_, name)| name);
            profiles.push(Profile {
                browser: Some(FIREFOX),
                name: name.unwrap_or(first_name).to_owned(),
                folder,
                path,
            });
        }
    }
    profiles
}
