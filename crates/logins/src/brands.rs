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

/// These are sources of logins, and are never taken for the main Chrome.
const OTHER_BRANDS: [Brand; 11] = [
    Brand {
        name: "chrome-beta",
        application: "chrome",
        keychain: "Chrome",
        folders: [
            "google-chrome-beta",
            "Google/Chrome Beta",
            "Google/Chrome Beta/User Data",
        ],
    },
    Brand {
        name: "chrome-dev",
        application: "chrome",
        keychain: "Chrome",
        folders: [
            "google-chrome-unstable",
            "Google/Chrome Dev",
            "Google/Chrome Dev/User Data",
        ],
    },
    Brand {
        name: "chrome-canary",
        application: "chrome",
        keychain: "Chrome",
        folders: [
            "google-chrome-canary",
            "Google/Chrome Canary",
            "Google/Chrome SxS/User Data",
        ],
    },
    Brand {
        name: "edge-beta",
        application: "chromium",
        keychain: "Microsoft Edge",
        folders: [
            "microsoft-edge-beta",
            "Microsoft Edge Beta",
            "Microsoft/Edge Beta/User Data",
        ],
    },
    Brand {
        name: "edge-dev",
        application: "chromium",
        keychain: "Microsoft Edge",
        folders: [
            "microsoft-edge-dev",
            "Microsoft Edge Dev",
            "Microsoft/Edge Dev/User Data",
        ],
    },
    Brand {
        name: "edge-canary",
        application: "chromium",
        keychain: "Microsoft Edge",
        folders: [
            "microsoft-edge-canary",
            "Microsoft Edge Canary",
            "Microsoft/Edge SxS/User Data",
        ],
    },
    Brand {
        name: "brave-beta",
        application: "brave",
        keychain: "Brave",
        folders: [
            "BraveSoftware/Brave-Browser-Beta",
            "BraveSoftware/Brave-Browser-Beta",
            "BraveSoftware/Brave-Browser-Beta/User Data",
        ],
    },
    Brand {
        name: "brave-nightly",
        application: "brave",
        keychain: "Brave",
        folders: [
            "BraveSoftware/Brave-Browser-Nightly",
            "BraveSoftware/Brave-Browser-Nightly",
            "BraveSoftware/Brave-Browser-Nightly/User Data",
        ],
    },
    Brand {
        name: "arc",
        application: "chromium",
        keychain: "Arc",
        folders: [
            "Arc/User Data",
            "Arc/User Data",
            "Packages/TheBrowserCompany.Arc_ttt1ap7aakyb4/LocalCache/Local/Arc/User Data",
        ],
    },
    Brand {
        name: "vivaldi",
        application: "chrome",
        keychain: "Vivaldi",
        folders: ["vivaldi", "Vivaldi", "Vivaldi/User Data"],
    },
    Brand {
        name: "opera",
        application: "chromium",
        keychain: "Opera",
        folders: [
            "opera",
            "com.operasoftware.Opera",
            "../Roaming/Opera Software/Opera Stable",
        ],
    },
];

/// Internal to tabmux. [`BRANDS`] come first.
#[doc(hidden)]
pub fn all_brands() -> impl Iterator<Item = &'static Brand> {
    BRANDS.iter().chain(&OTHER_BRANDS)
}

impl Brand {
    /// The brand whose user data folder this is. Internal to tabmux.
    #[doc(hidden)]
    pub fn of_folder(dir: &Path, os: Os) -> Option<&'static Self> {
        all_brands().find(|brand| dir.ends_with(brand.folder(os)))
    }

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
