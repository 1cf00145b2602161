//! The sources that are on this machine.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;
use tabmux_base::{config::Config, home::Home};
use tabmux_logins::{Endpoint, Profile, Scan};
use tabmux_os::Os;

use super::{
    FIREFOX, KEPT, SAVED, Source, firefox,
    installations::{self, Installation},
};
use crate::saved;

/// A source, with the names that `--from` knows it by.
#[derive(Serialize)]
pub struct Listed {
    /// The shortest `--from` that means it.
    pub from: String,
    #[serde(flatten)]
    pub profile: Profile,
    /// Whether its browser's name alone means it.
    pub last_used: bool,
    /// For a saved login, when it was saved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saved: Option<Timestamp>,
    /// For a saved login, the sites that it has.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sites: Vec<Endpoint>,
    #[serde(skip)]
    pub source: Source,
    /// It differs from the brand for a snap or a Flatpak.
    #[serde(skip)]
    pub(super) installation: Option<String>,
}

impl Listed {
    fn new(from: String, profile: Profile, source: Source) -> Self {
        Self {
            from,
            installation: profile.browser.map(String::from),
            profile,
            last_used: false,
            saved: None,
            sites: Vec::new(),
            source,
        }
    }
}

/// What tabmux may not read in the browsers' folders, and so leaves out of [`list`]. Blocks.
pub fn refused(config: &Config) -> Vec<PathBuf> {
    let mut refused = Vec::new();
    for installation in installations::all(config) {
        refused.extend(Scan::of(&installation.dir, Os::CURRENT).refused);
    }
    refused.extend(firefox::profiles::refused());
    refused
}

/// Every source, the main Chrome's profiles first. Blocks.
pub fn list(home: &Home, config: &Config) -> Vec<Listed> {
    let mut listed = Vec::new();
    for (index, installation) in installations::all(config).iter().enumerate() {
        let scan = Scan::of(&installation.dir, Os::CURRENT);
        listed.extend(profiles_of(installation, scan, index == 0));
    }
    listed.extend(firefox_profiles());
    for name in home.kept_browsers() {
        let source = Source::Browser(name.clone());
        let profile = named(KEPT, name.to_string(), source.profile(home));
        listed.push(Listed::new(source.name(), profile, source));
    }
    for (name, header) in saved::list(home) {
        let source = Source::Saved(name.clone());
        let profile = named(SAVED, name.to_string(), source.profile(home));
        let mut entry = Listed::new(source.name(), profile, source);
        if let Some(header) = header {
            entry.saved = Some(header.saved);
            entry.sites = header.sites;
        }
        listed.push(entry);
    }
    listed
}

pub(super) fn profiles_of(installation: &Installation, scan: Scan, is_main: bool) -> Vec<Listed> {
    let position = |folder: &str| scan.profiles.iter().position(|it| it.folder == folder);
    let noted = scan.last_used.as_deref().and_then(position);
    let last_used = noted.or(position("Default")).unwrap_or(0);
    let mut listed = Vec::new();
    for (index, mut profile) in scan.profiles.into_iter().enumerate() {
        profile.browser = installation.brand;
        let from = match &installation.name {
            Some(name) if !is_main => format!("{name}:{}", profile.folder),
            _ => profile.folder.clone(),
        };
        let source = Source::Profile(profile.path.clone());
        listed.push(Listed {
            last_used: index == last_used,
            installation: installation.name.clone(),
            ..Listed::new(from, profile, source)
        });
    }
    listed
}

fn firefox_profiles() -> Vec<Listed> {
    let all = firefox::profiles::all();
    let mut listed = Vec::new();
    for (index, profile) in all.iter().enumerate() {
        // A snap's profiles and a package's have the same names.
        let namesakes = all.iter().filter(|other| other.name == profile.name);
        let shortest = if namesakes.count() == 1 {
            &profile.name
        } else {
            &profile.folder
        };
        let source = Source::Firefox(profile.path.clone());
        listed.push(Listed {
            last_used: index == 0,
            ..Listed::new(format!("{FIREFOX}:{shortest}"), profile.clone(), source)
        });
    }
    listed
}

fn named(kind: &'static str, name: String, path: PathBuf) -> Profile {
    Profile {
        browser: Some(kind),
        folder: name.clone(),
        name,
        path,
    }
}
