//! On macOS, a copy of the person's browser under a bundle id of its own, for throwaways.
//!
//! macOS sends links, Dock clicks and AppleScript to an app by its bundle id. A second instance of the person's Chrome
//! would get some of them, and a headless one would swallow them. The copy claims no links and shares its blocks with
//! the original. Its signature is made here, so the Keychain does not trust it: only a throwaway, which uses no
//! Keychain, can run on it.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use tabmux_base::{files, home::subfolders};
use tabmux_os::Process;

const BUNDLE_ID: &str = "tabmux.agents";
const NAME: &str = "Chrome for agents";
/// Chrome for Testing is never the person's default browser.
const TESTING_ID: &str = "com.google.chrome.for.testing";
/// The keys by which an app claims links and files, and by which Google's updater would adopt it.
const CLAIMS: [&str; 5] = [
    "CFBundleURLTypes",
    "CFBundleDocumentTypes",
    "NSUserActivityTypes",
    "KSProductID",
    "KSUpdateURL",
];
/// Marks a copy that did not start although its original did.
const UNUSABLE: &str = "unusable";

pub struct AgentsApp {
    /// Holds one folder for each version of each browser.
    folder: PathBuf,
    xattr: PathBuf,
    codesign: PathBuf,
}

impl AgentsApp {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            xattr: "/usr/bin/xattr".into(),
            codesign: "/usr/bin/codesign".into(),
        }
    }

    /// The executable to start in place of `chrome`, made if need be. `None` if `chrome` needs no copy. Blocks.
    pub fn prepare(&self, chrome: &Path) -> io::Result<Option<PathBuf>> {
        let Some(app) = tabmux_chrome::app_of(chrome) else {
            return Ok(None);
        };
        if tabmux_chrome::bundle_id(app).is_some_and(|id| id == TESTING_ID) {
            return Ok(None);
        }
        if tabmux_chrome::has_policies_by_bundle_id(chrome) {
            return Err(io::Error::other(
                "a copy would not follow your administrator's policies",
            ));
        }
        // The path and the version name the copy, so an update gets a new one while the old may still be running.
        let mut identity = fs::read(app.join("Contents/Info.plist"))?;
        identity.extend(app.as_os_str().as_encoded_bytes());
        let place = self
            .folder
            .join(&sha1_smol::Sha1::from(identity).digest().to_string()[..12]);
        if place.join(UNUSABLE).exists() {
            return Err(io::Error::other("the copy did not start"));
        }

        tabmux_os::create_private_dir(&self.folder)?;
        let lock = fs::File::create(self.folder.join("lock"))?;
        lock.lock()?;
        let copy = place.join(NAME).with_added_extension("app");
        if !copy.exists() {
            self.remove_unused()?;
            self.build(app, &place, &copy)?;
        }
        Ok(Some(
            copy.join(chrome.strip_prefix(app).map_err(io::Error::other)?),
        ))
    }

    fn build(&self, app: &Path, place: &Path, copy: &Path) -> io::Result<()> {
        let draft = place.join("draft.app");
        files::clone_tree(app, &draft, &|_| false)?;

        let info_file = draft.join("Contents/Info.plist");
        let mut info: plist::Dictionary = plist::from_file(&info_file).map_err(io::Error::other)?;
        for key in CLAIMS {
            info.remove(key);
        }
        for (key, value) in [
            ("CFBundleIdentifier", BUNDLE_ID),
            ("CFBundleName", NAME),
            ("CFBundleDisplayName", NAME),
        ] {
            info.insert(key.to_owned(), value.into());
        }
        plist::to_file_xml(&info_file, &info).map_err(io::Error::other)?;

        // codesign refuses a bundle with Finder attributes. The helpers inside keep their maker's signatures.
        run(Command::new(&self.xattr).arg("-cr").arg(&draft))?;
        run(Command::new(&self.codesign)
            .args(["--force", "--sign", "-"])
            .arg(&draft))?;
        fs::rename(draft, copy)
    }

    fn remove_unused(&self) -> io::Result<()> {
        for name in subfolders(&self.folder) {
            let place = self.folder.join(name);
            if Process::all_mentioning(&place.to_string_lossy()).is_empty() {
                files::remove_tree(&place)?;
            }
        }
        Ok(())
    }

    /// Keeps the copy that holds this executable from being tried again, until the browser is updated. Blocks.
    pub fn give_up_on(executable: &Path) -> io::Result<()> {
        match tabmux_chrome::app_of(executable) {
            Some(copy) => fs::write(copy.with_file_name(UNUSABLE), ""),
            None => Ok(()),
        }
    }
}

fn run(command: &mut Command) -> io::Result<()> {
    let output = command.output()?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(format!(
        "{} failed: {}",
        command.get_program().display(),
        complaint.trim()
    )))
}

/// `true` and `false` stand in for xattr and codesign.
#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn install(root: &Path, id: &str, version: &str) -> PathBuf {
        let contents = root.join("Google Chrome.app/Contents");
        let chrome = contents.join("MacOS/Google Chrome");
        files::write_whole(&chrome, version).unwrap();
        let info = [
            ("CFBundleIdentifier", id),
            ("CFBundleVersion", version),
            ("CFBundleURLTypes", "http"),
        ];
        plist::to_file_binary(
            contents.join("Info.plist"),
            &plist::Dictionary::from_iter(info),
        )
        .unwrap();
        chrome
    }

    fn signing_with(root: &Path, codesign: &str) -> AgentsApp {
        AgentsApp {
            folder: root.join("apps"),
            xattr: "true".into(),
            codesign: codesign.into(),
        }
    }

    #[test]
    fn the_copy_has_its_own_id_claims_no_links_and_follows_updates() {
        let root = tempfile::tempdir().unwrap();
        let chrome = install(root.path(), "com.google.Chrome", "1");
        let first = signing_with(root.path(), "true")
            .prepare(&chrome)
            .unwrap()
            .unwrap();
        let info: plist::Dictionary =
            plist::from_file(first.parent().unwrap().with_file_name("Info.plist")).unwrap();
        assert_eq!(info["CFBundleIdentifier"].as_string(), Some(BUNDLE_ID));
        assert!(!info.contains_key("CFBundleURLTypes"));
        assert_eq!(
            tabmux_chrome::bundle_id(tabmux_chrome::app_of(&chrome).unwrap()).unwrap(),
            "com.google.Chrome"
        );
        assert_eq!(
            signing_with(root.path(), "false")
                .prepare(&chrome)
                .unwrap()
                .as_ref(),
            Some(&first)
        );

        install(root.path(), "com.google.Chrome", "2");
        assert!(signing_with(root.path(), "false").prepare(&chrome).is_err());
        let second = signing_with(root.path(), "true")
            .prepare(&chrome)
            .unwrap()
            .unwrap();
        assert_eq!(fs::read_to_string(&second).unwrap(), "2");
        assert!(!first.exists());

        AgentsApp::give_up_on(&second).unwrap();
        assert!(signing_with(root.path(), "true").prepare(&chrome).is_err());
    }

    #[test]
    fn chrome_for_testing_and_the_headless_shell_need_no_copy() {
        let root = tempfile::tempdir().unwrap();
        for chrome in [
            install(root.path(), TESTING_ID, "1"),
            root.path().join("chrome-headless-shell"),
        ] {
            assert_eq!(
                signing_with(root.path(), "false").prepare(&chrome).unwrap(),
                None
            );
        }
    }
}
