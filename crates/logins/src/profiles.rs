//! Where the person's everyday browsers keep their profiles.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::Serialize;
use tabmux_os::Os;

#[derive(Debug, PartialEq, Eq)]
pub struct Brand {
    pub name: &'static str,
    /// Below the user's config folder, or on Windows their local data folder. By [`Os`].
    folders: [&'static str; 3],
    /// The `application` of its item in the Secret Service. Edge uses Chromium's.
    application: &'static str,
    /// The account of its Keychain item.
    keychain: &'static str,
}

#[rustfmt::skip]
pub const BRANDS: [Brand; 4] = [
    Brand { name: "chrome", application: "chrome", keychain: "Chrome",
            folders: ["google-chrome", "Google/Chrome", "Google/Chrome/User Data"] },
    Brand { name: "chromium", application: "chromium", keychain: "Chromium",
            folders: ["chromium", "Chromium", "Chromium/User Data"] },
    Brand { name: "edge", application: "chromium", keychain: "Microsoft Edge",
            folders: ["microsoft-edge", "Microsoft Edge", "Microsoft/Edge/User Data"] },
    Brand { name: "brave", application: "brave", keychain: "Brave",
            folders: ["BraveSoftware/Brave-Browser", "BraveSoftware/Brave-Browser", "BraveSoftware/Brave-Browser/User Data"] },
];

impl Brand {
    pub fn folder(&self, os: Os) -> &'static Path {
        self.folders[os as usize].as_ref()
    }

    /// The name under which the system's keyring has its password.
    pub fn keyring_name(&self, os: Os) -> &'static str {
        if os == Os::MacOs {
            self.keychain
        } else {
            self.application
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Profile {
    /// Its brand, where the folder tells.
    pub browser: Option<&'static str>,
    pub folder: String,
    /// What the person calls it.
    pub name: String,
    pub path: PathBuf,
}

impl Profile {
    /// The profiles in a user data folder. One that may not be read is left out.
    pub fn all_in(dir: &Path, os: Os) -> Vec<Self> {
        Scan::of(dir, os).profiles
    }
}

/// What a look into a user data folder found. Internal to tabmux.
#[doc(hidden)]
#[derive(Default)]
pub struct Scan {
    pub profiles: Vec<Profile>,
    /// The files and folders that the system did not let us read. Each may hide a profile, or its name.
    pub refused: Vec<PathBuf>,
}

impl Scan {
    pub fn of(dir: &Path, os: Os) -> Self {
        let mut scan = Self::default();
        let Some(entries) = scan.unless_refused(dir, fs::read_dir(dir)) else {
            return scan;
        };
        let state_file = dir.join("Local State");
        let state = scan
            .unless_refused(&state_file, fs::read(&state_file))
            .unwrap_or_default();
        let state: serde_json::Value = serde_json::from_slice(&state).unwrap_or_default();
        let browser = BRANDS
            .iter()
            .find(|brand| dir.ends_with(brand.folder(os)))
            .map(|brand| brand.name);

        for entry in entries.flatten() {
            let path = entry.path();
            let Ok(folder) = entry.file_name().into_string() else {
                continue;
            };
            if ["System Profile", "Guest Profile"].contains(&folder.as_str()) {
                continue;
            }
            let Some(has_preferences) =
                scan.unless_refused(&path, path.join("Preferences").try_exists())
            else {
                continue;
            };
            if has_preferences || crate::Store::of(&path).is_some() {
                let name = state["profile"]["info_cache"][&folder]["name"]
                    .as_str()
                    .unwrap_or(&folder)
                    .to_owned();
                scan.profiles.push(Profile {
                    browser,
                    folder,
                    name,
                    path,
                });
            }
        }
        scan.profiles.sort_by(|a, b| a.folder.cmp(&b.folder));
        scan
    }

    /// Notes a refusal. Any other error means that nothing is there.
    fn unless_refused<T>(&mut self, path: &Path, outcome: io::Result<T>) -> Option<T> {
        if outcome
            .as_ref()
            .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
        {
            self.refused.push(path.to_owned());
        }
        outcome.ok()
    }
}
