//! Where logins come from: naming a source, and reading the cookies of some sites out of it.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tabmux_base::{
    config::Config,
    home::{Home, expand_tilde},
    name::Name,
    problem::{Code, Problem, Result},
    refusal,
    sync::in_background,
};
use tabmux_chrome::Env;
use tabmux_logins::{BRANDS, Cookie, Keys, Profile, Scan, Sealed, Skip, Store, StoreError};
use tabmux_os::Os;

use crate::keyring::Keyring;

pub const SIGN_IN_THERE: &str = "copy from your running Chrome with --from mine, or sign in once in a kept browser (`tabmux sign-in URL --browser NAME`) and use that, or copy from it with --from browser:NAME";

/// In a `--from`, this stands before a kept browser's name as a brand stands before a profile's.
const KEPT_BRAND: &str = "browser";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// The folder of one profile.
    Profile(PathBuf),
    /// A kept browser, or `mine`.
    Browser(Name),
}

/// A source, with the names that `--from` knows it by.
#[derive(Serialize)]
pub struct Listed {
    /// The shortest `--from` that means it.
    pub from: String,
    #[serde(flatten)]
    pub profile: Profile,
    #[serde(skip)]
    pub source: Source,
}

/// Cookies that were read, and for each that was not, its domain and why.
#[derive(Default)]
pub struct CopiedCookies {
    pub cookies: Vec<Cookie>,
    pub skipped: Vec<(String, Skip)>,
    /// Why the keyring gave no password, if one was needed.
    pub keyring_trouble: Option<String>,
}

/// What tabmux may not read in those folders, and so leaves out of [`list`]. Blocks.
pub fn refused(config: &Config) -> Vec<PathBuf> {
    data_dirs(config)
        .iter()
        .flat_map(|dir| Scan::of(dir, Os::CURRENT).refused)
        .collect()
}

/// Every source, the main Chrome's profiles first. Blocks.
pub fn list(home: &Home, config: &Config) -> Vec<Listed> {
    let main = config.main_chrome_dir();
    let mut listed = Vec::new();
    for dir in data_dirs(config) {
        for profile in Profile::all_in(&dir, Os::CURRENT) {
            let from = match profile.browser {
                Some(brand) if dir != main => format!("{brand}:{}", profile.folder),
                _ => profile.folder.clone(),
            };
            let source = Source::Profile(profile.path.clone());
            listed.push(Listed {
                from,
                profile,
                source,
            });
        }
    }
    for name in home.kept_browsers() {
        let profile = Profile {
            browser: Some(KEPT_BRAND),
            folder: name.to_string(),
            name: name.to_string(),
            path: home.kept_profile(&name).join("Default"),
        };
        listed.push(Listed {
            from: format!("{KEPT_BRAND}:{name}"),
            profile,
            source: Source::Browser(name),
        });
    }
    listed
}

impl Source {
    /// Takes a profile's folder or display name, either after `BRAND:` or alone; `browser:NAME`; or a path. Blocks.
    pub fn find(text: &str, home: &Home, config: &Config) -> Result<Self> {
        let text = text.trim();
        if let Ok(name) = text.parse::<Name>()
            && name.profile_of_mine().is_some()
        {
            return Ok(Self::Browser(name));
        }
        let path = expand_tilde(text);
        if path.is_absolute() {
            for folder in [path.join("Default"), path] {
                if refusal::is_readable_folder(&folder).map_err(|_| refusal::of_profile(&folder))? {
                    return Ok(Self::Profile(folder));
                }
            }
        }
        find_by_name(text, &list(home, config), config)
    }

    /// Blocks.
    pub fn profile(&self, home: &Home) -> PathBuf {
        match self {
            Self::Profile(path) => path.clone(),
            Self::Browser(name) if name.profile_of_mine().is_some() => name.to_string().into(),
            Self::Browser(name) => home.kept_profile(name).join("Default"),
        }
    }
}

fn find_by_name(text: &str, all: &[Listed], config: &Config) -> Result<Source> {
    if let Some(exact) = all.iter().find(|listed| same(&listed.from, text)) {
        return Ok(exact.source.clone());
    }
    let (brand, wanted) = split_brand(text, all);
    let found: Vec<_> = all
        .iter()
        .filter(|listed| is_named(&listed.profile, brand, wanted))
        .collect();
    let wants_kept_browser = brand.is_some_and(|brand| same(KEPT_BRAND, brand));
    if !wants_kept_browser {
        // The profile that is meant may be the unreadable one, so a namesake in another browser must not do.
        let main = config.main_chrome_dir();
        for path in refused(config) {
            if found.is_empty() || brand.is_none() && path.starts_with(&main) {
                return Err(refusal::of_profile(&path));
            }
        }
    }
    match found[..] {
        [one] => Ok(one.source.clone()),
        [] if wants_kept_browser => Err(Problem::invalid(
            format!("there is no kept browser {wanted:?} to copy logins from"),
            "`tabmux logins sources` lists those that --from takes.",
        )),
        [] => Err(no_such_profile(text, all, config)),
        _ => {
            let names: Vec<_> = found
                .iter()
                .map(|listed| format!("--from {:?}", listed.from))
                .collect();
            Err(Problem::invalid(
                format!("{text:?} names several profiles"),
                format!("Say which: {}.", names.join(" or ")),
            ))
        }
    }
}

/// Gives the brand, if the text names one, and the profile. A brand alone means its default profile.
fn split_brand<'a>(text: &'a str, all: &[Listed]) -> (Option<&'a str>, &'a str) {
    if let Some((brand, profile)) = text.split_once(':')
        && is_brand(brand)
    {
        return (Some(brand), profile);
    }
    let names_a_profile = all.iter().any(|listed| same(&listed.profile.name, text));
    if is_brand(text) && !names_a_profile {
        return (Some(text), "Default");
    }
    (None, text)
}

fn is_brand(word: &str) -> bool {
    BRANDS.iter().any(|brand| same(brand.name, word)) || same(KEPT_BRAND, word)
}

fn is_named(profile: &Profile, brand: Option<&str>, name: &str) -> bool {
    if let Some(brand) = brand
        && !profile.browser.is_some_and(|own| same(own, brand))
    {
        return false;
    }
    same(&profile.folder, name) || same(&profile.name, name)
}

fn no_such_profile(text: &str, all: &[Listed], config: &Config) -> Problem {
    // With no profile at all, nobody has signed in anywhere.
    let code = if all.is_empty() && text == "Default" {
        Code::NeedsPerson
    } else {
        Code::Invalid
    };
    let error = format!(
        "there is no profile {text:?} to copy logins from (the main Chrome is {})",
        config.main_chrome_dir().display()
    );
    let next = format!(
        "`tabmux logins sources` lists those that --from takes. With none, {SIGN_IN_THERE}."
    );
    Problem::new(code, error, next)
}

/// The user data folders of the person's browsers, the main Chrome's first.
fn data_dirs(config: &Config) -> Vec<PathBuf> {
    let main = config.main_chrome_dir();
    let mut dirs = vec![main.clone()];
    dirs.extend(Config::usual_chrome_dirs().filter(|dir| *dir != main));
    dirs
}

fn same(a: &str, b: &str) -> bool {
    a.trim().to_lowercase() == b.trim().to_lowercase()
}

/// The cookies in a profile whose domain `wanted` picks, with their values unread. Blocks.
pub fn peek(profile: &Path, wanted: impl Fn(&str) -> bool) -> Result<Vec<Sealed>> {
    let Some(store) = Store::of(profile) else {
        return Ok(Vec::new());
    };
    store
        .read(wanted)
        .map_err(|error| explain_store_error(&error))
}

fn explain_store_error(error: &StoreError) -> Problem {
    if let StoreError::Unreadable(file) = error
        && fs::File::open(file).is_err_and(|error| refusal::is_refusal(&error))
    {
        return refusal::of_profile(file);
    }
    let next = match error {
        _ if Os::CURRENT == Os::Windows => format!("On Windows, {SIGN_IN_THERE}."),
        StoreError::Locked(_) => {
            "Try again in a moment. If it stays so, start that browser and quit it.".to_owned()
        }
        StoreError::UnknownVersion(..) => {
            format!("Update tabmux or that browser, or {SIGN_IN_THERE}.")
        }
        _ => "Choose another profile with --from; `tabmux logins sources` lists them.".to_owned(),
    };
    Problem::invalid(format!("the cookie file {error}"), next)
}

/// Adds the keyring's password for this profile to `keys`, if any of the cookies needs it.
async fn add_password(
    keys: &mut Keys,
    sealed: &[Sealed],
    profile: &Path,
    keyring: &Keyring,
    env: &Env,
) -> Result<(), String> {
    let count_locked = |keys: &Keys| {
        sealed
            .iter()
            .filter(|cookie| matches!(cookie.open(keys), Err(Skip::Undecryptable)))
            .count()
    };
    let locked = count_locked(keys);
    if locked == 0 {
        return Ok(());
    }
    if Os::CURRENT == Os::Windows {
        let file = profile.with_file_name("Local State");
        let state = tokio::fs::read(&file)
            .await
            .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        return keys.add_from_local_state(&state, tabmux_os::unprotect);
    }
    let in_runtime_dir = || {
        env.get("XDG_RUNTIME_DIR")
            .map(|dir| format!("unix:path={dir}/bus"))
    };
    let bus = env
        .get("DBUS_SESSION_BUS_ADDRESS")
        .cloned()
        .or_else(in_runtime_dir);
    for name in keyring_names(Os::CURRENT, profile) {
        if let Some(password) = keyring.password(name, bus.as_deref()).await? {
            keys.add(&password);
        }
        // A profile has one password, so what the right one leaves locked is damaged.
        if count_locked(keys) < locked {
            break;
        }
    }
    Ok(())
}

/// The keyring items that may hold a profile's password, likeliest first.
fn keyring_names(os: Os, profile: &Path) -> Vec<&'static str> {
    let own = BRANDS.iter().find(|brand| {
        profile
            .parent()
            .is_some_and(|dir| dir.ends_with(brand.folder(os)))
    });
    let mut names = Vec::from_iter(own.map(|brand| brand.keyring_name(os)));
    // The Keychain asks the person about each item, so there no other browser's is tried on the off chance.
    if os == Os::MacOs && own.is_some() {
        return names;
    }
    for brand in &BRANDS {
        if !names.contains(&brand.keyring_name(os)) {
            names.push(brand.keyring_name(os));
        }
    }
    names
}

impl CopiedCookies {
    /// Reads a profile on disk. The keyring is asked only if a wanted cookie needs it. `env` is the caller's desktop.
    pub async fn read(
        profile: &Path,
        wanted: impl Fn(&str) -> bool + Send + 'static,
        keyring: &Keyring,
        env: &Env,
    ) -> Result<Self> {
        let path = profile.to_owned();
        let sealed = in_background(move || peek(&path, wanted)).await?;
        let mut keys = Keys::new(Os::CURRENT);
        let keyring_trouble = add_password(&mut keys, &sealed, profile, keyring, env)
            .await
            .err();
        let mut copied = Self {
            keyring_trouble,
            ..Self::default()
        };
        for cookie in &sealed {
            match cookie.open(&keys) {
                Ok(cookie) => copied.cookies.push(cookie),
                Err(why) => copied.skipped.push((cookie.cookie.domain.clone(), why)),
            }
        }
        let now = jiff::Timestamp::now().as_second() as f64;
        copied.skip(Skip::Expired, |cookie| cookie.has_expired(now));
        Ok(copied)
    }

    pub fn skip(&mut self, why: Skip, unwanted: impl Fn(&Cookie) -> bool) {
        for cookie in self.cookies.extract_if(.., |cookie| unwanted(cookie)) {
            self.skipped.push((cookie.domain, why));
        }
    }

    /// Among the domains that `counted` picks: how many cookies there are, and how many were skipped for each reason.
    pub fn count(&self, counted: impl Fn(&str) -> bool) -> (usize, BTreeMap<Skip, usize>) {
        let mut skipped = BTreeMap::new();
        for (_, why) in self.skipped.iter().filter(|(domain, _)| counted(domain)) {
            *skipped.entry(*why).or_default() += 1;
        }
        let copied = self.cookies.iter().filter(|cookie| counted(&cookie.domain));
        (copied.count(), skipped)
    }

    /// What to do if cookies could not be decrypted.
    pub fn advice(&self, skipped: &BTreeMap<Skip, usize>) -> Option<String> {
        if skipped.contains_key(&Skip::AppBound) {
            return Some(format!(
                "They are app-bound: only that browser can decrypt them. Instead, {SIGN_IN_THERE}."
            ));
        }
        if !skipped.contains_key(&Skip::Undecryptable) {
            return None;
        }
        let why = self
            .keyring_trouble
            .as_deref()
            .unwrap_or("the keyring has no password that fits");
        Some(format!(
            "They could not be decrypted: {why}. Run tabmux in your desktop session with the keyring unlocked, or {SIGN_IN_THERE}."
        ))
    }
}

/// As in "1 expired, 2 denied".
pub fn describe_skips(skipped: &BTreeMap<Skip, usize>) -> String {
    let mut parts = Vec::new();
    for (why, count) in skipped {
        let json = serde_json::to_string(why).unwrap_or_default();
        let words = json.trim_matches('"').replace('_', " ");
        parts.push(format!("{count} {words}"));
    }
    parts.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_keychain_is_asked_for_a_known_browsers_item_alone() {
        assert_eq!(
            keyring_names(Os::MacOs, "/u/Microsoft Edge/Default".as_ref()),
            ["Microsoft Edge"]
        );
        assert_eq!(
            keyring_names(Os::MacOs, "/u/tabmux/profiles/work/Default".as_ref()).len(),
            BRANDS.len()
        );
        assert_eq!(
            keyring_names(Os::Linux, "/u/microsoft-edge/Default".as_ref()),
            ["chromium", "chrome", "brave"]
        );
    }
}
