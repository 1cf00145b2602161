//! Which source a `--from` means.

use std::path::PathBuf;

use tabmux_base::{
    config::Config,
    home::{Home, expand_tilde},
    name::Name,
    problem::{Code, Problem, Result},
    refusal,
};
use tabmux_logins::Scan;
use tabmux_os::Os;

use super::{
    FIREFOX, KEPT, SAVED, SIGN_IN_THERE, Source, firefox, installations,
    listing::{Listed, list, profiles_of, refused},
};
use crate::saved;

/// This means the profile that the person used last, in their main Chrome or else in any browser.
const LAST_USED: &str = "last-used";
const SEE_SOURCES: &str = "`tabmux logins sources` lists those that --from takes.";

/// The name in `saved:NAME`.
pub fn saved_login_named_by(from: &str) -> Option<Name> {
    let (prefix, name) = from.split_once(':')?;
    if !same(prefix, SAVED) {
        return None;
    }
    name.parse().ok()
}

impl Source {
    /// Takes a profile's folder or display name, either after `BRAND:` or alone; a brand alone; `browser:NAME`;
    /// `saved:NAME`; or a path. Blocks.
    pub fn find(text: &str, home: &Home, config: &Config) -> Result<Self> {
        let text = text.trim();
        if let Ok(name) = text.parse::<Name>()
            && name.profile_of_mine().is_some()
        {
            return Ok(Self::Browser(name));
        }
        if let Some(name) = saved_login_named_by(text) {
            saved::header_of(home, &name)?;
            return Ok(Self::Saved(name));
        }
        let path = expand_tilde(text);
        if path.is_absolute() {
            return find_by_path(path);
        }
        if same(text, LAST_USED) {
            return find_last_used(home, config);
        }
        find_by_name(text, &list(home, config), config)
    }
}

fn find_by_path(path: PathBuf) -> Result<Source> {
    let is_folder = |folder: &PathBuf| {
        refusal::is_readable_folder(folder).map_err(|_| refusal::of_profile(folder))
    };
    if path.is_file() {
        return Ok(Source::File(path));
    }
    if is_folder(&path.join("Default"))? {
        return Ok(Source::Profile(path.join("Default")));
    }
    if !is_folder(&path)? {
        return Err(Problem::invalid(
            format!(
                "there is no profile or ordinary file {} to copy logins from",
                path.display()
            ),
            format!("Check the path. {SEE_SOURCES}"),
        ));
    }
    match firefox::profiles::in_folder(&path) {
        Some(profile) => Ok(Source::Firefox(profile)),
        None => Ok(Source::Profile(path)),
    }
}

fn find_last_used(home: &Home, config: &Config) -> Result<Source> {
    let main = installations::all(config).remove(0);
    let scan = Scan::of(&main.dir, Os::CURRENT);
    // The profile that is meant may be the unreadable one, so no other must do.
    if let Some(path) = scan.refused.first() {
        return Err(refusal::of_profile(path));
    }
    let mut candidates = profiles_of(&main, scan, true);
    if candidates.is_empty() && config.main_chrome_dir.is_none() {
        candidates = list(home, config);
    }
    candidates.retain(|listed| listed.last_used);
    let latest = candidates.into_iter().max_by_key(|listed| {
        let metadata = listed.profile.path.metadata();
        metadata.and_then(|metadata| metadata.modified()).ok()
    });
    if let Some(listed) = latest {
        return Ok(listed.source);
    }
    if let Some(path) = refused(config).first() {
        return Err(refusal::of_profile(path));
    }
    // With no profile at all, nobody has signed in anywhere.
    Err(no_such_profile(Code::NeedsPerson, "", config))
}

fn find_by_name(text: &str, all: &[Listed], config: &Config) -> Result<Source> {
    if let Some(exact) = all.iter().find(|listed| same(&listed.from, text)) {
        return Ok(exact.source.clone());
    }
    let (brand, wanted) = split_brand(text, all);
    let found = matching(all, brand, wanted);
    let wants_kept_browser = brand.is_some_and(|brand| same(KEPT, brand));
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
            format!(
                "there is no kept browser {:?} to copy logins from",
                wanted.unwrap_or_default()
            ),
            SEE_SOURCES,
        )),
        [] if all.is_empty() && text == "Default" => {
            Err(no_such_profile(Code::NeedsPerson, text, config))
        }
        [] => Err(no_such_profile(Code::Invalid, text, config)),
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

/// Gives the brand and the profile, as far as the text names them.
fn split_brand<'a>(text: &'a str, all: &[Listed]) -> (Option<&'a str>, Option<&'a str>) {
    if let Some((brand, profile)) = text.split_once(':')
        && is_brand(brand)
    {
        return (Some(brand), Some(profile));
    }
    let names_a_profile = all.iter().any(|listed| same(&listed.profile.name, text));
    if is_brand(text) && !names_a_profile {
        return (Some(text), None);
    }
    (None, Some(text))
}

fn is_brand(word: &str) -> bool {
    let mut names = installations::usual().into_iter().filter_map(|it| it.name);
    names.any(|name| same(&name, word)) || same(KEPT, word) || same(FIREFOX, word)
}

/// A brand alone means its last-used profile.
fn matching<'a>(all: &'a [Listed], brand: Option<&str>, name: Option<&str>) -> Vec<&'a Listed> {
    let mut found = Vec::from_iter(all);
    found.retain(|listed| match name {
        Some(name) => same(&listed.profile.folder, name) || same(&listed.profile.name, name),
        None => listed.last_used,
    });
    // A brand means its snap only if its own package has no such profile. A name alone is likewise Chrome's first.
    let is_likelier = |listed: &&Listed| match brand {
        Some(brand) => listed
            .installation
            .as_ref()
            .is_some_and(|own| same(own, brand)),
        None => matches!(listed.source, Source::Profile(_) | Source::Browser(_)),
    };
    if found.iter().any(is_likelier) {
        found.retain(is_likelier);
    } else if let Some(brand) = brand {
        found.retain(|listed| listed.profile.browser.is_some_and(|own| same(own, brand)));
    }
    found
}

fn no_such_profile(code: Code, text: &str, config: &Config) -> Problem {
    let profile = match text {
        "" => "profile".to_owned(),
        text => format!("profile {text:?}"),
    };
    let error = format!(
        "there is no {profile} to copy logins from (the main Chrome is {})",
        config.main_chrome_dir().display()
    );
    Problem::new(
        code,
        error,
        format!(
            "{SEE_SOURCES} A file goes as ./NAME, and a saved login as saved:NAME. With none, {SIGN_IN_THERE}."
        ),
    )
}

fn same(a: &str, b: &str) -> bool {
    a.trim().to_lowercase() == b.trim().to_lowercase()
}
