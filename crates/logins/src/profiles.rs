//! Finds the profiles in a browser's user data folder.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::Serialize;
use serde_json::Value;
use tabmux_os::Os;

use crate::{Brand, Store};

/// Chrome makes these for its own use. Nobody signs in there.
const BUILT_IN_PROFILES: [&str; 2] = ["System Profile", "Guest Profile"];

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
    /// The profiles in a user data folder. One that may not be read is left out. Blocks.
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
    /// The folder of the profile that the person used last, if the browser has noted that.
    pub last_used: Option<String>,
}

impl Scan {
    /// Looks into a user data folder. Blocks.
    pub fn of(dir: &Path, os: Os) -> Self {
        let mut scan = Self::default();
        let entries = match fs::read_dir(dir) {
            Ok(entries) => entries,
            Err(error) => {
                scan.note_error(dir, &error);
                return scan;
            }
        };
        let local_state = scan.read_local_state(dir);
        let brand = Brand::of_folder(dir, os);
        let state = &local_state["profile"];
        let last_used = state["last_used"].as_str();
        scan.last_used = last_used
            .or(state["last_active_profiles"][0].as_str())
            .map(String::from);

        // An entry that cannot be listed, or whose name is not UTF-8, is none that Chrome made.
        for entry in entries.flatten() {
            let Ok(folder) = entry.file_name().into_string() else {
                continue;
            };
            let path = entry.path();
            if BUILT_IN_PROFILES.contains(&folder.as_str()) || !scan.is_profile(&path) {
                continue;
            }
            let given_name = local_state["profile"]["info_cache"][&folder]["name"].as_str();
            let name = given_name.unwrap_or(&folder).to_owned();
            scan.profiles.push(Profile {
                browser: brand.map(|brand| brand.name),
                folder,
                name,
                path,
            });
        }
        // Opera has long kept its one profile in the user data folder itself.
        if scan.profiles.is_empty() && Store::of(dir).is_some() {
            scan.profiles.push(Profile {
                browser: brand.map(|brand| brand.name),
                folder: "Default".to_owned(),
                name: "Default".to_owned(),
                path: dir.to_owned(),
            });
        }
        scan.profiles.sort_by(|a, b| a.folder.cmp(&b.folder));
        scan
    }

    /// `Local State` only gives the profiles their names. If it is missing or damaged, each goes by its folder.
    fn read_local_state(&mut self, dir: &Path) -> Value {
        let file = dir.join("Local State");
        match fs::read(&file) {
            Ok(bytes) => serde_json::from_slice(&bytes).unwrap_or_default(),
            Err(error) => {
                self.note_error(&file, &error);
                Value::Null
            }
        }
    }

    fn is_profile(&mut self, folder: &Path) -> bool {
        match folder.join("Preferences").try_exists() {
            Ok(true) => true,
            Ok(false) => Store::of(folder).is_some(),
            Err(error) => {
                self.note_error(folder, &error);
                false
            }
        }
    }

    /// Notes a refusal. Any other error means that nothing is there.
    fn note_error(&mut self, path: &Path, error: &io::Error) {
        if error.kind() == io::ErrorKind::PermissionDenied {
            self.refused.push(path.to_owned());
        }
    }
}
