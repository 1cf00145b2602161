//! Where Chrome, Chromium, Edge and Brave are usually installed.

use std::path::{Path, PathBuf};

use tabmux_os::Os;

use crate::Env;

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error("no Chrome, Chromium, Edge or Brave was found on PATH or in the usual places")]
    NoneInstalled,
    #[error("{} is not an executable file", .0.display())]
    NotExecutable(PathBuf),
}

/// The configured executable, or else the first one installed. A bare name is looked up on `env`'s `PATH`.
pub fn find(configured: Option<&Path>, env: &Env) -> Result<PathBuf, FindError> {
    let locate = |name: &Path| which::which_in(name, env.get("PATH").or(env.get("Path")), "/").ok();
    match configured {
        Some(path) => locate(&inside_bundle(path)).ok_or_else(|| FindError::NotExecutable(path.to_owned())),
        None => {
            candidates(Os::CURRENT, env).iter().find_map(|name| locate(name.as_ref())).ok_or(FindError::NoneInstalled)
        }
    }
}

/// People know a macOS browser by its `.app` folder.
fn inside_bundle(path: &Path) -> PathBuf {
    match (path.extension(), path.file_stem()) {
        (Some(extension), Some(name)) if extension == "app" => path.join("Contents/MacOS").join(name),
        _ => path.to_owned(),
    }
}

/// Best first: Chrome, Chromium, Edge, Brave.
fn candidates(os: Os, env: &Env) -> Vec<String> {
    match os {
        Os::Linux => [
            "google-chrome-stable",
            "google-chrome",
            "/opt/google/chrome/chrome",
            "chromium",
            "chromium-browser",
            "/usr/bin/chromium",
            "/usr/bin/chromium-browser",
            "microsoft-edge-stable",
            "microsoft-edge",
            "/opt/microsoft/msedge/msedge",
            "brave-browser",
            "brave",
            "/opt/brave.com/brave/brave",
        ]
        .map(String::from)
        .into(),
        Os::MacOs => {
            let roots = [Some(""), env.get("HOME").map(String::as_str)];
            let apps = ["Google Chrome", "Chromium", "Microsoft Edge", "Brave Browser"].into_iter();
            let places = |app| {
                roots.iter().flatten().map(move |root| format!("{root}/Applications/{app}.app/Contents/MacOS/{app}"))
            };
            apps.flat_map(places).collect()
        }
        Os::Windows => {
            let roots = ["ProgramFiles", "ProgramFiles(x86)", "LOCALAPPDATA"].map(|name| env.get(name));
            let apps = [
                r"Google\Chrome\Application\chrome.exe",
                r"Chromium\Application\chrome.exe",
                r"Microsoft\Edge\Application\msedge.exe",
                r"BraveSoftware\Brave-Browser\Application\brave.exe",
            ];
            apps.iter().flat_map(|app| roots.iter().flatten().map(move |root| format!(r"{root}\{app}"))).collect()
        }
    }
}

/// Whether a process with this environment can show a window.
pub fn has_display(os: Os, env: &Env) -> bool {
    let set = |name: &str| env.get(name).is_some_and(|value| !value.is_empty());
    match os {
        Os::Linux => set("DISPLAY") || set("WAYLAND_DISPLAY"),
        Os::MacOs | Os::Windows => !set("SSH_CONNECTION"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn env(pairs: &[(&str, &str)]) -> Env {
        pairs.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect()
    }

    #[test]
    fn chrome_anywhere_comes_before_other_browsers() {
        let mac = candidates(Os::MacOs, &env(&[("HOME", "/Users/a")]));
        assert_eq!(mac[1], "/Users/a/Applications/Google Chrome.app/Contents/MacOS/Google Chrome");
        assert_eq!(mac[2], "/Applications/Chromium.app/Contents/MacOS/Chromium");

        let windows = candidates(Os::Windows, &env(&[("ProgramFiles", r"C:\P"), ("LOCALAPPDATA", r"C:\L")]));
        assert_eq!(windows[1], r"C:\L\Google\Chrome\Application\chrome.exe");
        assert_eq!(windows[4], r"C:\P\Microsoft\Edge\Application\msedge.exe");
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
        assert!(has_display(Os::Linux, &env(&[("WAYLAND_DISPLAY", "wayland-0")])));
        assert!(!has_display(Os::Linux, &env(&[("DISPLAY", "")])));
        assert!(has_display(Os::MacOs, &env(&[])));
        assert!(!has_display(Os::Windows, &env(&[("SSH_CONNECTION", "a 1 b 22")])));
    }
}
