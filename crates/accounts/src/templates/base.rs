//! The base: the profile that every account's browser is a copy of.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Serialize;
use tabmux_api::events::Event;
use tabmux_base::{
    config::ExtensionId,
    files,
    home::subfolders,
    problem::{Code, Context, Problem, Result},
    refusal,
};
use tabmux_logins::{Cookie, Store};

use super::{Templates, WRITABLE, identity::SESSION_COOKIE, is_open, read_json, window::Window};
use crate::sources;

/// Installing an extension leaves cookies of the store, its consent page and its captcha.
const STORE_HOSTS: [&str; 5] = [
    "google",
    "gstatic",
    "googleusercontent",
    "recaptcha",
    "hcaptcha",
];
const GOOGLE_LOGINS: [&str; 4] = ["SID", "LSID", "__Secure-1PSID", "__Secure-3PSID"];

/// The starts of the names that no copy takes along: a running Chrome's locks, logins, history and caches.
#[rustfmt::skip]
const NOT_COPIED: [&str; 15] = [
    "Singleton", "lockfile", "DevToolsActivePort", "RunningChromeVersion", "NativeMessagingHosts", "Crashpad",
    "Sessions", "Cookies", "Login Data", "History", "Cache", "Code Cache", "GPUCache", "GrShaderCache", "ShaderCache",
];

#[derive(Serialize)]
pub struct BaseReport {
    pub path: PathBuf,
    pub exists: bool,
    pub ready: bool,
    pub extensions: BTreeSet<String>,
    /// Why it is not ready.
    pub faults: Vec<String>,
}

impl Templates {
    pub(super) fn base_dir(&self) -> PathBuf {
        self.dir().join("_base")
    }

    /// Blocks.
    pub fn base_report(&self) -> Result<BaseReport> {
        let path = self.base_dir();
        if !path.exists() && self.dir().exists() {
            let _lock = self.lock_contents()?;
            files::recover(&path).or_explain("cannot restore the base", WRITABLE)?;
        }
        let exists = path.exists();
        let mut faults = if exists {
            self.faults(&path, &[], false)
        } else {
            vec!["there is none yet".to_owned()]
        };
        if is_open(&path) {
            faults.push("a Chrome has it open".to_owned());
        }
        Ok(BaseReport {
            exists,
            ready: faults.is_empty(),
            extensions: extensions_in(&path),
            faults,
            path,
        })
    }

    /// What keeps a profile from being the base. A `draft` may still hold claude.ai's anonymous cookies.
    fn faults(&self, dir: &Path, also_needed: &[ExtensionId], draft: bool) -> Vec<String> {
        let mut faults = Vec::new();
        let installed = extensions_in(dir);
        for id in also_needed.iter().chain([&self.config.extension_id]) {
            if !installed.contains(id.as_str()) {
                faults.push(format!("the extension {} is not installed", id.as_str()));
            }
        }
        match self.device_id_in(&self.storage_in(dir)) {
            Ok(None) => {}
            Ok(Some(_)) => faults.push("it holds a pairing".to_owned()),
            Err(problem) => faults.push(problem.error),
        }
        let mut strays = BTreeSet::new();
        match sources::peek(&dir.join("Default"), |_| true) {
            Ok(cookies) => {
                for sealed in cookies {
                    if self.is_stray(&sealed.cookie, draft) {
                        strays.insert(sealed.cookie.domain.trim_start_matches('.').to_owned());
                    }
                }
            }
            Err(problem) => faults.push(problem.error),
        }
        if !strays.is_empty() {
            faults.push(format!(
                "it holds a login or cookies for {}",
                Vec::from_iter(strays).join(", ")
            ));
        }
        faults
    }

    /// Whether a cookie is more than installing an extension leaves behind.
    fn is_stray(&self, cookie: &Cookie, draft: bool) -> bool {
        if self.config.is_claudes(&cookie.domain) {
            return !draft || cookie.name == SESSION_COOKIE;
        }
        let mut labels = cookie.domain.split('.');
        if labels.any(|label| STORE_HOSTS.contains(&label)) {
            return GOOGLE_LOGINS.contains(&cookie.name.as_str());
        }
        true
    }

    /// Blocks.
    pub fn require_base(&self) -> Result<()> {
        let BaseReport { exists, faults, .. } = self.base_report()?;
        if faults.is_empty() {
            return Ok(());
        }
        let next = format!(
            "A person must run `tabmux template init{}`.",
            if exists { " --rebuild" } else { "" }
        );
        Err(Problem::new(
            Code::NeedsPerson,
            format!("the base profile is not ready: {}", faults.join("; ")),
            next,
        ))
    }

    /// Copies the base to `to`. Blocks.
    pub(super) fn clone_base(&self, to: &Path) -> Result<()> {
        let _lock = self.lock_contents()?;
        clone_profile(&self.base_dir(), to).or_explain("cannot copy the base profile", WRITABLE)?;
        // Chrome looks for native hosts in the profile folder that it is given.
        let hosts = self
            .config
            .native_messaging_hosts
            .clone()
            .unwrap_or_else(|| self.config.main_chrome_dir().join("NativeMessagingHosts"));
        // Chrome reads the folder itself and may be allowed where tabmux is not, so a refusal is no reason to leave it out.
        if refusal::may_exist(&hosts) {
            tabmux_os::link_path(&hosts, &to.join("NativeMessagingHosts"))
                .or_explain("cannot link the native hosts", WRITABLE)?;
        }
        Ok(())
    }

    /// Has the person install extensions in an empty profile, or with `extend` in a copy of the base, and makes that
    /// the base if it passes. Blocks.
    pub async fn build_base(
        &self,
        extensions: &[ExtensionId],
        extend: bool,
        limit: Duration,
    ) -> Result<()> {
        let _claim = self.claim("base", "the base profile")?;
        let scratch = self.scratch()?;
        let draft = scratch.dir.path().join("base");
        if extend {
            self.require_base()?;
            self.clone_base(&draft)?;
        }
        let mut urls = Vec::new();
        if !extend {
            urls.push(self.store_page(&self.config.extension_id));
        }
        urls.extend(extensions.iter().map(|id| self.store_page(id)));
        let task = "On each of its tabs click \"Add to Chrome\", and set the extension up if it needs that. Sign in to no site. Then quit that Chrome.";
        let badge = "base".parse().expect("a valid name");
        let window = Window::open(self, &badge, &draft, &urls, task)?;
        window.wait(limit, || false).await?;
        self.install_base(&draft, extensions)
    }

    fn store_page(&self, id: &ExtensionId) -> String {
        let store = self.config.web_store_url.trim_end_matches('/');
        format!("{store}/detail/{}", id.as_str())
    }

    pub(super) fn install_base(&self, draft: &Path, extensions: &[ExtensionId]) -> Result<()> {
        let faults = self.faults(draft, extensions, true);
        if !faults.is_empty() {
            let error = format!(
                "the new base profile is discarded, and nothing has changed: {}",
                faults.join("; ")
            );
            return Err(Problem::new(
                Code::NeedsPerson,
                error,
                "Build it again, adding the extensions and signing in to nothing.",
            ));
        }
        if let Some(store) = Store::of(&draft.join("Default")) {
            fs::remove_file(store.file()).or_explain("cannot clear its cookies", WRITABLE)?;
        }
        self.replace(draft, &self.base_dir())?;
        self.record(Event::BaseBuild {
            extensions: extensions_in(&self.base_dir()),
        });
        Ok(())
    }
}

/// Copies a closed profile. Only its top two levels are sifted, since an extension may name its files anything.
pub(super) fn clone_profile(from: &Path, to: &Path) -> std::io::Result<()> {
    files::clone_tree(from, to, &|path| {
        let inner = path.strip_prefix(from).unwrap_or(path);
        let inner = inner
            .strip_prefix("Default/Network")
            .or(inner.strip_prefix("Default"))
            .unwrap_or(inner);
        NOT_COPIED
            .iter()
            .any(|start| inner.to_string_lossy().starts_with(start))
    })
}

/// The ids of the extensions that somebody installed in a profile.
fn extensions_in(dir: &Path) -> BTreeSet<String> {
    // Chrome gives these locations to the extensions that are part of it.
    const BUILT_IN: [u64; 2] = [5, 10];
    let mut ids: BTreeSet<_> = subfolders(&dir.join("Default/Extensions"))
        .into_iter()
        .collect();
    for file in ["Default/Preferences", "Default/Secure Preferences"] {
        // A file that is missing or damaged names no extension.
        let preferences = read_json(&dir.join(file)).unwrap_or_default();
        let Some(settings) = preferences["extensions"]["settings"].as_object() else {
            continue;
        };
        for (id, entry) in settings {
            if let Some(location) = entry["location"].as_u64()
                && !BUILT_IN.contains(&location)
            {
                ids.insert(id.clone());
            }
        }
    }
    ids.retain(|id| id.parse::<ExtensionId>().is_ok());
    ids
}
