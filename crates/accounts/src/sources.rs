//! Where logins come from: the profiles and kept browsers that `--from` can name.

mod cookies;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tabmux_base::{
    config::Config,
    home::{Home, expand_tilde},
    name::Name,
    problem::{Code, Problem, Result},
    refusal,
};

use tabmux_logins::{BRANDS, Profile, Scan};
use tabmux_os::Os;

pub use self::cookies::{CopiedCookies, describe_skips, peek};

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
