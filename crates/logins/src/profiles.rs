//! Where the person's everyday browsers keep their profiles.

use std::{
    fs,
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
        if os == Os::MacOs { self.keychain } else { self.application }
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
    /// The profiles in a user data folder.
    pub fn all_in(dir: &Path, os: Os) -> Vec<Self> {
        let state = fs::read(dir.join("Local State")).unwrap_or_default();
        let state: serde_json::Value = serde_json::from_slice(&state).unwrap_or_default();
        let browser = BRANDS.iter().find(|brand| dir.ends_with(brand.folder(os))).map(|brand| brand.name);
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        let mut profiles: Vec<_> = entries
            .filter_map(|entry| {
                let (folder, path) = (entry.file_name().into_string().ok()?, entry.path());
                let is_profile = path.join("Preferences").exists() || crate::Store::of(&path).is_some();
                let name = state["profile"]["info_cache"][&folder]["name"].as_str().unwrap_or(&folder).to_owned();
                let internal = ["System Profile", "Guest Profile"].contains(&folder.as_str());
                (is_profile && !internal).then_some(Self { browser, folder, name, path })
            })
            .collect();
        profiles.sort_by(|a, b| a.folder.cmp(&b.folder));
        profiles
    }
}
