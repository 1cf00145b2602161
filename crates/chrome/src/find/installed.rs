//! Where installers and package managers put browsers.

use std::path::PathBuf;

use tabmux_os::Os;

use crate::{Env, environment::variable};

struct Product {
    /// This is also the name of its macOS app.
    name: &'static str,
    /// Its names on `PATH`, and full paths for when `PATH` lacks them.
    linux: &'static [&'static str],
    /// Its path below one of the folders for programs.
    windows: &'static str,
}

/// Best first: the stable browsers, and then the builds that change more often.
const PRODUCTS: [Product; 11] = [
    Product {
        name: "Google Chrome",
        linux: &[
            "google-chrome-stable",
            "google-chrome",
            "/opt/google/chrome/chrome",
        ],
        windows: r"Google\Chrome\Application\chrome.exe",
    },
    Product {
        name: "Chromium",
        linux: &[
            "chromium",
            "chromium-browser",
            "/usr/bin/chromium",
            "/usr/bin/chromium-browser",
            "/snap/bin/chromium",
        ],
        windows: r"Chromium\Application\chrome.exe",
    },
    Product {
        name: "Microsoft Edge",
        linux: &[
            "microsoft-edge-stable",
            "microsoft-edge",
            "/opt/microsoft/msedge/msedge",
        ],
        windows: r"Microsoft\Edge\Application\msedge.exe",
    },
    Product {
        name: "Brave Browser",
        linux: &[
            "brave-browser",
            "brave",
            "/opt/brave.com/brave/brave",
            "/snap/bin/brave",
        ],
        windows: r"BraveSoftware\Brave-Browser\Application\brave.exe",
    },
    Product {
        name: "Google Chrome for Testing",
        linux: &["google-chrome-for-testing", "chrome-for-testing", "chrome"],
        windows: r"Google\Chrome for Testing\Application\chrome.exe",
    },
    Product {
        name: "Google Chrome Beta",
        linux: &["google-chrome-beta", "/opt/google/chrome-beta/chrome"],
        windows: r"Google\Chrome Beta\Application\chrome.exe",
    },
    Product {
        name: "Google Chrome Dev",
        linux: &[
            "google-chrome-unstable",
            "/opt/google/chrome-unstable/chrome",
        ],
        windows: r"Google\Chrome Dev\Application\chrome.exe",
    },
    Product {
        name: "Google Chrome Canary",
        linux: &["google-chrome-canary", "/opt/google/chrome-canary/chrome"],
        windows: r"Google\Chrome SxS\Application\chrome.exe",
    },
    Product {
        name: "Microsoft Edge Beta",
        linux: &["microsoft-edge-beta", "/opt/microsoft/msedge-beta/msedge"],
        windows: r"Microsoft\Edge Beta\Application\msedge.exe",
    },
    Product {
        name: "Microsoft Edge Dev",
        linux: &["microsoft-edge-dev", "/opt/microsoft/msedge-dev/msedge"],
        windows: r"Microsoft\Edge Dev\Application\msedge.exe",
    },
    Product {
        name: "Microsoft Edge Canary",
        linux: &[],
        windows: r"Microsoft\Edge SxS\Application\msedge.exe",
    },
];

const FLATPAK_IDS: [&str; 6] = [
    "com.google.Chrome",
    "org.chromium.Chromium",
    "io.github.ungoogled_software.ungoogled_chromium",
    "com.microsoft.Edge",
    "com.brave.Browser",
    "com.google.ChromeDev",
];

/// Each product's name with each place where it may be, best first.
pub(super) fn places(os: Os, env: &Env) -> Vec<(&'static str, String)> {
    let mut places = Vec::new();
    for product in &PRODUCTS {
        for place in product.places(os, env) {
            places.push((product.name, place));
        }
    }
    places
}

impl Product {
    fn places(&self, os: Os, env: &Env) -> Vec<String> {
        let mut places = Vec::new();
        match os {
            Os::Linux => {
                for place in self.linux {
                    places.push((*place).to_owned());
                }
            }
            Os::MacOs => {
                let executable = format!("Applications/{0}.app/Contents/MacOS/{0}", self.name);
                places.push(format!("/{executable}"));
                if let Some(home) = variable(os, env, "HOME") {
                    places.push(format!("{home}/{executable}"));
                }
            }
            Os::Windows => {
                for folder in program_folders(env) {
                    places.push(format!(r"{folder}\{}", self.windows));
                }
            }
        }
        places
    }
}

/// An MCP host passes on only a few variables, so each folder of the system's has its usual place as a default.
fn program_folders(env: &Env) -> Vec<String> {
    let value_of = |name| variable(Os::Windows, env, name);
    let drive = value_of("SystemDrive").unwrap_or("C:");
    let native = match value_of("ProgramW6432").or(value_of("ProgramFiles")) {
        Some(folder) => folder.to_owned(),
        None => format!(r"{drive}\Program Files"),
    };
    let x86 = match value_of("ProgramFiles(x86)") {
        Some(folder) => folder.to_owned(),
        None => format!(r"{drive}\Program Files (x86)"),
    };
    let mut folders = vec![native, x86];
    if let Some(per_user) = value_of("LOCALAPPDATA") {
        folders.push(per_user.to_owned());
    }
    folders
}

/// The commands that Flatpak exports for the user and for the system.
pub(super) fn flatpak_places(os: Os, env: &Env) -> Vec<PathBuf> {
    if os != Os::Linux {
        return Vec::new();
    }
    let mut roots = Vec::new();
    if let Some(data) = variable(os, env, "XDG_DATA_HOME") {
        roots.push(PathBuf::from(data));
    } else if let Some(home) = variable(os, env, "HOME") {
        roots.push(PathBuf::from(home).join(".local/share"));
    }
    roots.push("/var/lib".into());

    let mut places = Vec::new();
    for id in FLATPAK_IDS {
        for root in &roots {
            places.push(root.join("flatpak/exports/bin").join(id));
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::environment::tests::env;

    fn paths(os: Os, pairs: &[(&str, &str)]) -> Vec<String> {
        places(os, &env(pairs))
            .into_iter()
            .map(|(_, place)| place)
            .collect()
    }

    #[test]
    fn chrome_anywhere_comes_before_other_browsers_and_channels() {
        let mac = paths(Os::MacOs, &[("HOME", "/Users/a")]);
        assert_eq!(
            mac[1],
            "/Users/a/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
        );
        assert_eq!(mac[2], "/Applications/Chromium.app/Contents/MacOS/Chromium");
        let canary = "/Applications/Google Chrome Canary.app/Contents/MacOS/Google Chrome Canary";
        assert!(mac.contains(&canary.to_owned()));

        let windows = paths(
            Os::Windows,
            &[("ProgramFiles", r"C:\P"), ("LOCALAPPDATA", r"C:\L")],
        );
        assert_eq!(windows[2], r"C:\L\Google\Chrome\Application\chrome.exe");
        assert_eq!(windows[6], r"C:\P\Microsoft\Edge\Application\msedge.exe");
    }

    #[test]
    fn windows_variables_count_in_any_case_and_may_be_missing() {
        let usual = [
            ("ProgramFiles", r"D:\P"),
            ("ProgramFiles(x86)", r"D:\X"),
            ("LOCALAPPDATA", r"D:\L"),
        ];
        let other = [
            ("PROGRAMFILES", r"D:\P"),
            ("PROGRAMFILES(X86)", r"D:\X"),
            ("LocalAppData", r"D:\L"),
        ];
        assert_eq!(paths(Os::Windows, &usual), paths(Os::Windows, &other));
        assert_eq!(
            paths(Os::Windows, &[("SYSTEMDRIVE", "E:")])[..2],
            [
                r"E:\Program Files\Google\Chrome\Application\chrome.exe",
                r"E:\Program Files (x86)\Google\Chrome\Application\chrome.exe"
            ]
        );
    }
}
