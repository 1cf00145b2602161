//! The browsers whose logins can be read, and where each keeps its data and its password.

use std::path::Path;

use tabmux_os::Os;

#[derive(Debug, PartialEq, Eq)]
pub struct Brand {
    pub name: &'static str,
    /// Its user data folder on each system, in the order of [`Os`]. The path starts at the user's config folder, or on
    /// Windows at their local data folder.
    folders: [&'static str; 3],
    /// The `application` of its item in the Secret Service. Edge uses Chromium's.
    application: &'static str,
    /// The account of its Keychain item.
    keychain: &'static str,
}

pub const BRANDS: [Brand; 4] = [
    Brand {
        name: "chrome",
        application: "chrome",
        keychain: "Chrome",
        folders: ["google-chrome", "Google/Chrome", "Google/Chrome/User Data"],
    },
    Brand {
        name: "chromium",
        application: "chromium",
        keychain: "Chromium",
        folders: ["chromium", "Chromium", "Chromium/User Data"],
    },
    Brand {
        name: "edge",
        application: "chromium",
        keychain: "Microsoft Edge",
        folders: [
            "microsoft-edge",
            "Microsoft Edge",
            "Microsoft/Edge/User Data",
        ],
    },
    Brand {
        name: "brave",
        application: "brave",
        keychain: "Brave",
        folders: [
            "BraveSoftware/Brave-Browser",
            "BraveSoftware/Brave-Browser",
            "BraveSoftware/Brave-Browser/User Data",
        ],
    },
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
