//! An administrator's policy that makes a browser ignore the profile that it is given.
//!
//! On macOS and Windows, `UserDataDir` overrides `--user-data-dir`. Agents would get the person's real profile, and a
//! throwaway's flags would damage its cookies. So the policy is read before the browser starts. Linux has no such
//! policy.

use std::{
    io,
    path::{Path, PathBuf},
};

use tabmux_os::Os;

use crate::{app_of, find::real_path};

const POLICY: &str = "UserDataDir";
const MANAGED_PREFERENCES: &str = "/Library/Managed Preferences";
/// Every channel of Google's Chrome reads this domain, whatever its own bundle id.
const GOOGLE_DOMAIN: &str = "com.google.Chrome";

/// The domains that a script may read, since it could start any browser.
const ALL_DOMAINS: [&str; 4] = [
    GOOGLE_DOMAIN,
    "org.chromium.Chromium",
    "com.microsoft.Edge",
    "com.brave.Browser",
];

/// Says where the policy is set, if it is or may be. Blocks.
pub(crate) fn forced_profile(os: Os, executable: &Path) -> Option<String> {
    match os {
        Os::Linux => None,
        Os::MacOs => {
            let user = tabmux_os::user_name().unwrap_or_default();
            forced_on_macos(Path::new(MANAGED_PREFERENCES), &user, executable)
        }
        Os::Windows => forced_on_windows(executable),
    }
}

fn forced_on_windows(executable: &Path) -> Option<String> {
    let key = format!(r"SOFTWARE\Policies\{}", registry_key(executable));
    match tabmux_os::has_registry_value(&key, POLICY) {
        Ok(false) => None,
        Ok(true) => Some(format!(
            "the policy {POLICY} is set in the registry, at {key}"
        )),
        Err(error) => Some(format!(
            "the policy {POLICY} may be set, and {key} cannot be read ({error})"
        )),
    }
}

fn forced_on_macos(managed: &Path, user: &str, executable: &Path) -> Option<String> {
    for file in policy_files(managed, user, executable) {
        let name = file.display();
        match sets_policy(&file) {
            Ok(false) => {}
            Ok(true) => return Some(format!("the policy {POLICY} is set in {name}")),
            Err(error) => {
                return Some(format!(
                    "the policy {POLICY} may be set, and {name} cannot be read ({error})"
                ));
            }
        }
    }
    None
}

/// Whether the property list exists and has the policy.
fn sets_policy(file: &Path) -> Result<bool, plist::Error> {
    match plist::Value::from_file(file) {
        Ok(plist::Value::Dictionary(policies)) => Ok(policies.contains_key(POLICY)),
        Ok(_) => Ok(false),
        Err(error) if error.as_io().map(io::Error::kind) == Some(io::ErrorKind::NotFound) => {
            Ok(false)
        }
        Err(error) => Err(error),
    }
}

/// Whether a copy of this macOS app under another bundle id would escape an administrator's policies. Blocks.
/// Internal to tabmux.
#[doc(hidden)]
pub fn has_policies_by_bundle_id(executable: &Path) -> bool {
    if domains(executable)
        .iter()
        .any(|domain| domain == GOOGLE_DOMAIN)
    {
        return false;
    }
    let user = tabmux_os::user_name().unwrap_or_default();
    let files = policy_files(Path::new(MANAGED_PREFERENCES), &user, executable);
    files.iter().any(|file| file.exists())
}

/// The files that may hold the browser's policies, for this user and for the whole machine.
fn policy_files(managed: &Path, user: &str, executable: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for domain in domains(executable) {
        let name = format!("{domain}.plist");
        files.push(managed.join(user).join(&name));
        files.push(managed.join(name));
    }
    files
}

/// The preference domains in which a macOS browser looks for policies.
fn domains(executable: &Path) -> Vec<String> {
    let real = real_path(executable);
    let Some(id) = app_of(&real).and_then(bundle_id) else {
        // The headless shell reads no policy. Anything else that is no app is a script.
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        if name.contains("headless") {
            return Vec::new();
        }
        return ALL_DOMAINS.map(String::from).into();
    };
    if id == "com.google.chrome.for.testing" {
        vec![id, "com.google.ChromeForTesting".to_owned()]
    } else if id.starts_with(GOOGLE_DOMAIN) {
        vec![GOOGLE_DOMAIN.to_owned()]
    } else if id.starts_with("com.microsoft.edgemac") {
        vec![id, "com.microsoft.Edge".to_owned()]
    } else {
        vec![id]
    }
}

/// The bundle id of a macOS app, or `None` if its `Info.plist` cannot be read or has none. Blocks. Internal to tabmux.
#[doc(hidden)]
pub fn bundle_id(app: &Path) -> Option<String> {
    let info = plist::Value::from_file(app.join("Contents/Info.plist")).ok()?;
    let id = info.as_dictionary()?.get("CFBundleIdentifier")?;
    id.as_string().map(String::from)
}

/// The key below `SOFTWARE\Policies` that a Windows browser reads. All channels of a browser share one.
fn registry_key(executable: &Path) -> &'static str {
    let path = executable
        .to_string_lossy()
        .to_lowercase()
        .replace('/', r"\");
    if path.ends_with("msedge.exe") {
        r"Microsoft\Edge"
    } else if path.ends_with("brave.exe") {
        r"BraveSoftware\Brave"
    } else if path.contains("chrome for testing")
        || path.contains("-win64")
        || path.contains(".agent-browser")
    {
        r"Google\Chrome for Testing"
    } else if path.contains("chromium") && !path.contains(r"\google\chrome") {
        "Chromium"
    } else {
        r"Google\Chrome"
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn write_plist(file: &Path, key: &str, value: &str) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        let entries = plist::Dictionary::from_iter([(key, value)]);
        plist::Value::from(entries).to_file_binary(file).unwrap();
    }

    #[test]
    fn on_macos_only_a_browsers_own_policy_counts() {
        for (id, file, key, is_forced) in [
            ("com.google.Chrome", "com.google.Chrome.plist", POLICY, true),
            (
                "com.google.Chrome.canary",
                "ann/com.google.Chrome.plist",
                POLICY,
                true,
            ),
            (
                "com.microsoft.edgemac.Beta",
                "com.microsoft.Edge.plist",
                POLICY,
                true,
            ),
            ("com.brave.Browser", "com.brave.Browser.plist", POLICY, true),
            (
                "com.google.Chrome",
                "bob/com.google.Chrome.plist",
                POLICY,
                false,
            ),
            (
                "com.google.Chrome",
                "com.google.Chrome.plist",
                "HomepageLocation",
                false,
            ),
            (
                "com.google.chrome.for.testing",
                "com.google.Chrome.plist",
                POLICY,
                false,
            ),
        ] {
            let scratch = tempfile::tempdir().unwrap();
            let contents = scratch.path().join("Browser.app/Contents");
            write_plist(&contents.join("Info.plist"), "CFBundleIdentifier", id);
            write_plist(&scratch.path().join(file), key, "${user_home}/Work");
            let forced = forced_on_macos(scratch.path(), "ann", &contents.join("MacOS/Browser"));
            assert_eq!(forced.is_some(), is_forced, "{id} with {key} in {file}");
        }
    }

    #[test]
    fn a_policy_that_cannot_be_read_counts_as_set() {
        let scratch = tempfile::tempdir().unwrap();
        let file = scratch.path().join("com.google.Chrome.plist");
        fs::write(file, "bplist00 cut short").unwrap();
        let forced = forced_on_macos(scratch.path(), "ann", "/usr/local/bin/my-chrome".as_ref());
        assert!(forced.unwrap().contains("cannot be read"));
    }

    #[test]
    fn on_windows_the_path_tells_whose_policies_apply() {
        for (path, key) in [
            (
                r"C:\Program Files\Google\Chrome Beta\Application\chrome.exe",
                r"Google\Chrome",
            ),
            (r"D:\portable\chrome.exe", r"Google\Chrome"),
            (
                r"C:\Program Files (x86)\Microsoft\Edge\Application\MSEDGE.EXE",
                r"Microsoft\Edge",
            ),
            (r"C:\L\Chromium\Application\chrome.exe", "Chromium"),
            (
                r"C:\L\ms-playwright\chromium-1260\chrome-win64\chrome.exe",
                r"Google\Chrome for Testing",
            ),
        ] {
            assert_eq!(registry_key(path.as_ref()), key, "{path}");
        }
    }
}
