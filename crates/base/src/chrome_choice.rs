//! Which browser to start, and what to tell the person about one that does not.
//!
//! A browser that tabmux found and that cannot start is passed over for the next. One that the config names is the
//! only candidate, and so is the one that a kept profile was made with: another could not decrypt its logins.

mod failure;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use tabmux_chrome::{Cause, Env, FindError, Origin};
use tabmux_os::Os;

pub use self::failure::{Failure, Symptom};
use crate::{
    config::Config,
    files,
    home::{Home, STAND_IN_NAME},
    name::Name,
    problem::{Code, Problem, Result},
    refusal,
};

/// The caller's variables that say where browsers are. They steer the search, and are not passed on to Chrome.
pub const SEARCH_VARIABLES: [&str; 6] = [
    "PATH",
    "PLAYWRIGHT_BROWSERS_PATH",
    "PUPPETEER_CACHE_DIR",
    "XDG_CACHE_HOME",
    "XDG_DATA_HOME",
    "WSL_DISTRO_NAME",
];

/// The file in a kept profile that holds the path of the browser that last opened it.
const OPENED_WITH: &str = "tabmux-opened-with";
const DOWNLOAD_ONE: &str = "`npx playwright install chromium`";
const FROM_WSL: &str = "In WSL2, use the Chrome on Windows: there, run `tabmux link exec -- wsl -e tabmux link stdio`.";

/// What a browser is wanted for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// A profile that lives for one run and shows no window. A headless shell will do.
    HeadlessThrowaway,
    /// A window, or extensions.
    FullBrowser,
    /// This kept profile, which may not exist yet.
    Kept(&'a Path),
    /// The Chrome that the person uses, which is no tool's download.
    Everyday,
}

impl Config {
    /// The best browser for the purpose that is not known to fail. Blocks.
    pub fn find_chrome(&self, env: &Env, home: &Home, purpose: Purpose<'_>) -> Result<PathBuf> {
        let mut candidates = Chooser {
            config: self,
            config_file: &home.config_file,
            env,
        }
        .candidates(purpose)?;
        // The person's own Chrome runs on its own profile, so nothing about tabmux's folder stands in its way.
        let is_usable = |chrome: &PathBuf| {
            matches!(purpose, Purpose::Everyday) || Failure::foreseen(chrome, &home.dir).is_none()
        };
        let best = candidates.iter().position(is_usable).unwrap_or(0);
        Ok(candidates.swap_remove(best))
    }
}

/// The config, and where it came from.
#[derive(Clone, Copy)]
pub struct Chooser<'a> {
    pub config: &'a Config,
    pub config_file: &'a Path,
    pub env: &'a Env,
}

impl Chooser<'_> {
    /// The browsers to try, best first. There is at least one. Blocks.
    pub fn candidates(self, purpose: Purpose<'_>) -> Result<Vec<PathBuf>> {
        if let Some(configured) = &self.config.chrome {
            return Ok(vec![self.configured(configured)?]);
        }
        let search = tabmux_chrome::search(Os::CURRENT, self.env);
        let has_only_shells = !search.found.is_empty()
            && search
                .found
                .iter()
                .all(|found| found.origin == Origin::HeadlessShell);
        let mut candidates = Vec::new();
        for found in search.found {
            let is_suitable = match found.origin {
                Origin::HeadlessShell => matches!(purpose, Purpose::HeadlessThrowaway),
                Origin::Downloaded => !matches!(purpose, Purpose::Everyday),
                Origin::Installed | Origin::Flatpak => true,
            };
            if is_suitable && !is_stand_in(&found.executable) {
                candidates.push(found.executable);
            }
        }
        if candidates.is_empty() {
            return Err(match search.refused.first() {
                Some((folder, _)) => refusal::of_folder(folder),
                None => self.none_found(has_only_shells),
            });
        }
        if let Purpose::Kept(profile) = purpose {
            keep_to_its_own(&mut candidates, profile);
        }
        Ok(candidates)
    }

    fn configured(self, configured: &Path) -> Result<PathBuf> {
        let next = format!("Find your browser and {}", self.set_chrome());
        match tabmux_chrome::find(Some(configured), self.env) {
            Ok(found) if is_stand_in(&found) => {
                let error = format!(
                    "{} is tabmux's stand-in, which needs a real browser behind it",
                    found.display()
                );
                Err(Problem::invalid(error, next))
            }
            Ok(found) => Ok(found),
            Err(error) => Err(Problem::invalid(
                format!("bad `chrome` in the config: {error}"),
                next,
            )),
        }
    }

    fn none_found(self, has_only_shells: bool) -> Problem {
        let error = if has_only_shells {
            "the only browser found is a headless shell, which can show no window and keep no profile".to_owned()
        } else {
            FindError::NoneInstalled.to_string()
        };
        let mut next = format!(
            "Install one ({DOWNLOAD_ONE} needs no root), or {}",
            self.set_chrome()
        );
        if self.is_wsl() {
            next = format!("{FROM_WSL}\n{next}");
        }
        Problem::invalid(error, next)
    }

    /// The error for when every candidate has failed. Blocks.
    pub fn none_started(self, failures: &[Failure]) -> Problem {
        let mut errors = Vec::new();
        let mut remedies = Vec::new();
        for failure in failures {
            errors.push(failure.in_full());
            let remedy = self.remedy(failure);
            if !remedies.contains(&remedy) {
                remedies.push(remedy);
            }
        }
        if self.is_wsl() && !remedies.iter().any(|remedy| remedy == FROM_WSL) {
            remedies.push(FROM_WSL.to_owned());
        }
        Problem::new(Code::ChromeFailed, errors.join("\n"), remedies.join("\n"))
    }

    /// What to say of a candidate that failed, once `chosen` has started in its place.
    pub fn notice(self, failure: &Failure, chosen: &Path) -> String {
        format!(
            "passed over {}, which {}. Using {} instead; to choose for yourself, {}",
            failure.executable.display(),
            failure.reason(),
            chosen.display(),
            self.set_chrome()
        )
    }

    pub fn remedy(self, failure: &Failure) -> String {
        let file = self.config_file.display();
        let executable = failure.executable.display();
        match &failure.cause {
            Some(Cause::Snap | Cause::SnapMissing) => format!(
                "Install a browser that is no snap: Google Chrome's .deb, or with no root {DOWNLOAD_ONE}. tabmux finds either."
            ),
            Some(Cause::NoSandbox) => format!(
                "Ubuntu 23.10 and later, and most containers, limit the user namespaces that Chrome's sandbox needs. \
                 Install Google Chrome's .deb, which AppArmor allows them, or have an administrator give {executable} \
                 an AppArmor profile with `userns`.\n\
                 If agents open only pages that you trust, chrome_args = [\"--no-sandbox\"] in {file} does without the sandbox."
            ),
            Some(Cause::MissingLibrary(library)) => format!(
                "Install the package that has {library}. `sudo npx playwright install-deps chromium` installs all that Chrome needs."
            ),
            Some(Cause::DebuggingForbidden) => format!(
                "Ask your administrator about the policy RemoteDebuggingAllowed (see chrome://policy), or which browser \
                 agents may use; then {}",
                self.set_chrome()
            ),
            Some(Cause::HeadlessForbidden) => {
                "Use --headed, or ask your administrator about the policy HeadlessMode (see chrome://policy)."
                    .to_owned()
            }
            Some(Cause::ForcedProfile(_)) => format!(
                "Work in that profile on purpose with `--browser mine`, or ask your administrator which browser agents \
                 may use; then {}",
                self.set_chrome()
            ),
            Some(Cause::NoDisplay) => "Check DISPLAY or WAYLAND_DISPLAY, or use --headless.".to_owned(),
            Some(Cause::WindowsProgram) => FROM_WSL.to_owned(),
            None => "Check `chrome` and `chrome_args` with `tabmux config`.".to_owned(),
        }
    }

    fn set_chrome(self) -> String {
        format!(
            "set `chrome` in {} to its executable.",
            self.config_file.display()
        )
    }

    fn is_wsl(self) -> bool {
        if Os::CURRENT != Os::Linux {
            return false;
        }
        // An MCP host may strip the variable, but the kernel's name still tells.
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        self.env.contains_key("WSL_DISTRO_NAME") || kernel.contains("-WSL2")
    }
}

/// Refuses a kept profile that another Chrome has open. `next` is the advice. Blocks.
pub fn require_unopened(profile: &Path, browser: &Name, next: &str) -> Result<()> {
    let Some(holder) = tabmux_chrome::profile_holder(profile) else {
        return Ok(());
    };
    let error = format!(
        "the profile of browser {browser} is in use by another Chrome (pid {})",
        holder.pid
    );
    Err(Problem::conflict(error, next))
}

/// Records which browser a kept profile belongs to. Blocks.
pub fn remember(profile: &Path, executable: &Path) -> io::Result<()> {
    files::write_whole(
        &profile.join(OPENED_WITH),
        executable.to_string_lossy().as_bytes(),
    )
}

/// Whether the path leads to tabmux's stand-in. Blocks.
pub fn is_stand_in(executable: &Path) -> bool {
    executable
        .canonicalize()
        .is_ok_and(|real| real.file_stem() == Some(STAND_IN_NAME.as_ref()))
}

/// Narrows the candidates for a profile that has been opened before.
fn keep_to_its_own(candidates: &mut Vec<PathBuf>, profile: &Path) {
    match fs::read_to_string(profile.join(OPENED_WITH)) {
        Ok(own) => {
            // If that browser is gone, as after a new download has replaced it, any may take over.
            if candidates.contains(&PathBuf::from(&own)) {
                *candidates = vec![own.into()];
            }
        }
        // A profile with no such record was made by the best browser found.
        Err(_) if profile.join("Last Version").exists() => candidates.truncate(1),
        Err(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kept_profile_stays_with_the_browser_that_opened_it() {
        let profile = tempfile::tempdir().unwrap();
        let narrowed = |names: &[&str]| {
            let mut candidates = Vec::from_iter(names.iter().map(PathBuf::from));
            keep_to_its_own(&mut candidates, profile.path());
            Vec::from_iter(candidates.iter().map(|path| path.display().to_string()))
        };
        assert_eq!(narrowed(&["chrome", "edge"]), ["chrome", "edge"]);
        fs::write(profile.path().join("Last Version"), "{}").unwrap();
        assert_eq!(narrowed(&["chrome", "edge"]), ["chrome"]);
        remember(profile.path(), "edge".as_ref()).unwrap();
        assert_eq!(narrowed(&["chrome", "edge"]), ["edge"]);
        assert_eq!(narrowed(&["chrome", "brave"]), ["chrome", "brave"]);
    }
}
