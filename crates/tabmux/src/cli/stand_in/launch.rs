//! What a launcher's command line and profile folder ask for, and whether a shared Chrome can give that.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use tabmux_chrome::{CommandLine, PROFILE_FILES, Unshareable};

const PREFERENCES: &str = "Default/Preferences";

pub struct Launch {
    pub line: CommandLine,
    pub needs_own_chrome: bool,
    /// What `--remote-allow-origins` lists. That is a matter of the lease's port, and not of Chrome.
    pub allowed_origins: Vec<String>,
    kept_profile: Option<PathBuf>,
}

impl Launch {
    /// Fails if tabmux can manage no Chrome for it. One that `is_far` from Chrome cannot have it use this machine's files.
    pub fn read(args: &[OsString], is_far: bool) -> Result<Self, Unshareable> {
        let mut allowed_origins = Vec::new();
        let mut texts = Vec::new();
        for arg in args {
            let Some(text) = arg.to_str() else {
                let what = "an argument that is not UTF-8";
                return Err(Unshareable::Argument(what.to_owned()));
            };
            match text.strip_prefix("--remote-allow-origins=") {
                Some(list) => {
                    allowed_origins = list
                        .split(',')
                        .map(|origin| origin.trim().to_owned())
                        .collect();
                }
                None => texts.push(text.to_owned()),
            }
        }

        let unshared = CommandLine::parse_unshared(&texts)?;
        let kept_profile = profile_to_keep(&unshared);
        let (line, needs_own_chrome) = match CommandLine::parse(&texts) {
            Err(why) if is_far => return Err(why),
            Ok(line) if kept_profile.is_none() && !is_better_alone(&line, is_far) => (line, false),
            Ok(_) | Err(_) => (unshared, true),
        };
        if is_far && let Some(profile) = kept_profile {
            return Err(Unshareable::KeptProfile(profile));
        }
        Ok(Self {
            line,
            needs_own_chrome,
            allowed_origins,
            kept_profile,
        })
    }

    /// The launcher's profile folder, if Chrome must use that very one.
    pub fn kept_profile(&self) -> Option<&Path> {
        self.kept_profile.as_deref()
    }

    /// The settings that the launcher has put into its profile folder. Most launchers write none.
    pub fn profile_files(&self) -> BTreeMap<String, String> {
        let mut files = BTreeMap::new();
        let Some(profile) = &self.line.profile else {
            return files;
        };
        if self.kept_profile.is_some() {
            files.extend(download_preferences(profile).map(|text| (PREFERENCES.to_owned(), text)));
            return files;
        }
        for name in PROFILE_FILES {
            if let Ok(text) = fs::read_to_string(profile.join(name)) {
                files.insert(name.to_owned(), text);
            }
        }
        files
    }
}

fn is_better_alone(line: &CommandLine, is_far: bool) -> bool {
    is_lighthouse(line) || (!is_far && shapes_first_window(line))
}

/// These flags act on the window with which Chrome starts. Playwright's headless launch, which alone comes
/// over a pipe unasked, has none.
fn shapes_first_window(line: &CommandLine) -> bool {
    let value = |name| tabmux_chrome::flags::value(&line.flags, name);
    let has_flag = value("--start-maximized").is_some() || value("--start-fullscreen").is_some();
    has_flag && !(line.is_headless() && line.pipe)
}

/// Lighthouse traces the whole browser, and a busy neighbour in it would lower the scores.
fn is_lighthouse(line: &CommandLine) -> bool {
    let name = line.profile.as_deref().and_then(Path::file_name);
    name.is_some_and(|name| name.to_string_lossy().contains("lighthouse."))
}

/// A folder that is meant to last, or a temporary one into which the launcher has copied a profile.
fn profile_to_keep(line: &CommandLine) -> Option<PathBuf> {
    let profile = line.profile.as_deref()?;
    let name = tabmux_chrome::flags::value(&line.flags, "--profile-directory").unwrap_or("Default");
    let mut entries = fs::read_dir(profile.join(name))
        .into_iter()
        .flatten()
        .flatten();
    let has_contents = entries.any(|entry| entry.file_name() != "Preferences");
    if line.has_throwaway_profile() && !has_contents {
        return None;
    }
    let absolute = std::path::absolute(profile).unwrap_or_else(|_| profile.to_owned());
    // With its parts put together again, it has no slash at the end.
    Some(absolute.components().collect())
}

/// Of a profile that Chrome reads by itself, tabmux needs to know only where downloads go.
fn download_preferences(profile: &Path) -> Option<String> {
    let text = fs::read_to_string(profile.join(PREFERENCES)).ok()?;
    let preferences: Value = serde_json::from_str(&text).ok()?;
    Some(json!({"download": preferences.get("download")?}).to_string())
}
