//! Deciding how a browser's Chrome is started, and whether an existing browser will do for a request.

use std::{collections::BTreeSet, path::PathBuf};

use jiff::Timestamp;
use serde_json::{Value, json};
use tabmux_accounts::templates::Templates;
use tabmux_api::types::{BrowserKind, LaunchRequest};
use tabmux_base::{
    chrome_choice::{Chooser, Purpose, SEARCH_VARIABLES},
    config::Config,
    home::Home,
    name::{DEFAULT_BROWSER, Name},
    problem::{Problem, Result},
    random::random_hex,
    units::Seconds,
};
use tabmux_chrome::{Env, Launch, flags};
use tabmux_os::Os;

use super::BrowserRecord;
use crate::spec::{BrowserOptions, LAUNCH_PREFIX};

/// This starts the name of each browser that one lease has to itself.
const OWN_PREFIX: &str = "own-";

/// Looks for browsers and profiles, and for an account waits for the lock on its templates. Blocks.
#[allow(
    clippy::disallowed_methods,
    reason = "it is only called in the background"
)]
pub(super) fn make(
    name: Name,
    options: BrowserOptions,
    config: &Config,
    home: &Home,
) -> Result<BrowserRecord> {
    let mut record = BrowserRecord {
        name: name.clone(),
        kind: BrowserKind::Throwaway,
        headless: false,
        launch: Launch::default(),
        fallbacks: Vec::new(),
        linger_seconds: config.linger_seconds,
        downloads_dir: None,
        created: Timestamp::now(),
        instance: None,
        options: options.clone(),
        device_id: None,
        has_logins: false,
        shared_sites: BTreeSet::new(),
        mine_profile: None,
        profile: None,
        relay_port: None,
    };
    if name.profile_of_mine().is_some() {
        record.kind = BrowserKind::Mine;
        return Ok(record);
    }

    if let Some(account) = &options.account {
        let templates = Templates {
            home: home.clone(),
            config: config.clone(),
        };
        record.device_id = Some(templates.require_ready(account)?);
        record.has_logins = true;
    } else if options.launch.is_none()
        && options.own.is_none()
        && (options.keep || home.is_kept(&name))
    {
        record.kind = BrowserKind::Kept;
        let mut profile = home.kept_profile(&name);
        if !profile.is_dir() && (options.named || options.open) {
            profile = home.data_root.join(name.folded());
        }
        record.shared_sites = tabmux_base::sign_in::copied_sites(&profile);
        record.profile = Some(profile);
    }

    let env = options.desktop_or_own();
    record.headless = is_headless(Os::CURRENT, &options, config, &env)?;
    // A lease that asks for a Chrome of its own may want extensions there.
    let may_be_shell =
        options.launch.is_some() || (options.account.is_none() && options.own.is_none());
    let purpose = match &record.profile {
        Some(profile) => Purpose::Kept(profile),
        None if record.headless && may_be_shell => Purpose::HeadlessThrowaway,
        None => Purpose::FullBrowser,
    };
    let config_file = options.config_file.as_ref().unwrap_or(&home.config_file);
    let chooser = Chooser {
        config,
        config_file,
        env: &env,
    };
    let launchers_choice = options
        .launch
        .as_ref()
        .and_then(|launch| launch.executable.clone());
    record.fallbacks = match launchers_choice {
        Some(executable) => vec![executable],
        None => chooser.candidates(purpose)?,
    };
    record.launch.executable = record.fallbacks.remove(0);
    record.launch.flags = chrome_flags(&record, config);
    record.launch.env = chrome_env(&options, record.headless);

    record.downloads_dir = config.downloads_dir.clone();
    if let Some(launch) = &options.launch {
        record.profile = launch.profile.clone();
        if launch.profile.is_none() {
            record.launch.profile_files = launch.profile_files.clone();
        }
        record.downloads_dir = downloads_dir_of(launch).or(record.downloads_dir);
    }
    // A named lease ends only after a long time with no connection, so its browser has lingered already.
    if options.named {
        record.linger_seconds = Seconds::new(0);
    }
    Ok(record)
}

fn is_headless(os: Os, options: &BrowserOptions, config: &Config, env: &Env) -> Result<bool> {
    let has_display = tabmux_chrome::has_display(os, env);
    let has_flag = config
        .chrome_args
        .iter()
        .any(|flag| flags::name(flag) == "--headless");
    let headless = options
        .headless
        .or(config.headless)
        .unwrap_or(has_flag || !has_display);
    if !headless && !has_display && os == Os::Linux {
        return Err(Problem::invalid(
            "a headed browser needs a display, and there is none",
            "Set DISPLAY or WAYLAND_DISPLAY, or use --headless.",
        ));
    }
    Ok(headless)
}

/// Later flags win over earlier ones.
fn chrome_flags(record: &BrowserRecord, config: &Config) -> Vec<String> {
    let is_kept = record.kind == BrowserKind::Kept;
    let has_account = record.options.account.is_some();
    let mut chosen = Vec::new();
    // A launcher brings defaults of its own.
    if record.options.launch.is_none() {
        chosen.extend(flags::defaults(record.headless, !is_kept && !has_account));
    }
    let options = &record.options;
    if !is_kept && !options.is_launchers_own() {
        chosen.extend(flags::against_downloads(has_account));
    }
    // The leases of a launcher's or of an own Chrome all have a fence, or none has. In any other, one may come later.
    let may_be_fenced = options.is_proxied || (options.launch.is_none() && options.own.is_none());
    if may_be_fenced && !config.allow_unproxied_udp {
        chosen.push(flags::NO_UNPROXIED_UDP.to_owned());
        chosen.push(flags::NO_UNPROXIED_UDP_IN_SHELL.to_owned());
    }
    if options.launch.is_none() && options.own.as_ref().is_some_and(|own| own.is_local) {
        chosen.push("--enable-unsafe-extension-debugging".to_owned());
    }
    for flag in &config.chrome_args {
        if record.headless || flags::name(flag) != "--headless" {
            chosen.push(flag.clone());
        }
    }
    if let Some(launch) = &record.options.launch {
        for flag in &launch.flags {
            // Only the build that the launcher wanted is sure to have that mode. Chrome 132 lost it.
            if flag == "--headless=old" && launch.executable.is_none() {
                chosen.push("--headless".to_owned());
            } else {
                chosen.push(flag.clone());
            }
        }
        if needs_startup_window(record, launch) {
            chosen.push(flags::STARTUP_WINDOW.to_owned());
        }
    }
    chosen
}

/// Chrome shows its bar about automation in every tab, but only if it has started with a window. That bar takes 56
/// pixels from each page. The multiplexer closes the window.
fn needs_startup_window(record: &BrowserRecord, launch: &LaunchRequest) -> bool {
    let shows_bar = flags::value(&launch.flags, "--enable-automation").is_some()
        && flags::value(&launch.flags, "--disable-infobars").is_none()
        && !launch.urls.is_empty()
        && !record.launch.is_headless_shell();
    shows_bar && record.headless && record.options.own.is_none()
}

fn chrome_env(options: &BrowserOptions, headless: bool) -> Env {
    let mut env = Env::new();
    if !headless {
        env = options.desktop.clone();
        env.retain(|name, _| !SEARCH_VARIABLES.contains(&name.as_str()));
    }
    env.extend(options.chrome_env.clone());
    env
}

/// Selenium chooses a download folder in the profile's preferences, which tabmux's own handling would override.
fn downloads_dir_of(launch: &LaunchRequest) -> Option<PathBuf> {
    let text = launch.profile_files.get("Default/Preferences")?;
    let preferences: Value = serde_json::from_str(text).ok()?;
    let folder = preferences["download"]["default_directory"].as_str()?;
    Some(folder.into())
}

/// The name is made from all that shapes the Chrome, so that equal launches meet in one browser.
pub(super) fn name_for_launch(launch: &Launch, group: Option<&Name>) -> Name {
    let Launch {
        executable,
        flags,
        env,
        profile_files,
    } = launch;
    let shape = json!([
        executable.to_string_lossy(),
        flags,
        env,
        profile_files,
        group
    ]);
    name_from(LAUNCH_PREFIX, &shape.to_string())
}

/// Launches on one profile get one name, so that each waits for the last one's Chrome to close.
pub(super) fn name_for_own(options: &BrowserOptions) -> Name {
    let profile = options
        .launch
        .as_ref()
        .and_then(|launch| launch.profile.as_ref());
    match profile {
        Some(profile) => name_from(OWN_PREFIX, &profile.to_string_lossy()),
        None => name_from(OWN_PREFIX, &random_hex::<8>()),
    }
}

fn name_from(prefix: &str, text: &str) -> Name {
    let digest = sha1_smol::Sha1::from(text).digest().to_string();
    let name = format!("{prefix}{}", &digest[..12]);
    name.parse().expect("a valid name")
}

/// Gives `None` unless this is `default`, and differs from the request in having a window.
pub(super) fn name_of_twin(browser: &BrowserRecord, options: &BrowserOptions) -> Option<Name> {
    if !browser.name.is(DEFAULT_BROWSER) || options.headless? == browser.headless {
        return None;
    }
    let mode = if browser.headless {
        "headed"
    } else {
        "headless"
    };
    format!("{DEFAULT_BROWSER}-{mode}").parse().ok()
}

pub(super) fn require_shareable(browser: &BrowserRecord) -> Result<()> {
    if browser.options.own.is_none() {
        return Ok(());
    }
    Err(Problem::conflict(
        format!("browser {} belongs to one lease", browser.name),
        "Leave out --browser. With --own, a lease gets such a Chrome too.",
    ))
}

/// Whether a browser that has no lease is just what a new lease needs.
pub(super) fn can_reuse(lingering: &BrowserRecord, wanted: &BrowserRecord) -> bool {
    lingering.may_linger() && lingering.kind == wanted.kind && lingering.launch == wanted.launch
}

/// Refuses to turn a throwaway of a caller with no token into a kept browser, whose profile would then be among those
/// that need no token.
pub(super) fn require_keepable(browser: &BrowserRecord, options: &BrowserOptions) -> Result<()> {
    if options.keep && browser.options.open && browser.kind != BrowserKind::Kept {
        let error = format!(
            "browser {} is a throwaway of a caller with no token",
            browser.name
        );
        return Err(Problem::conflict(error, "Choose another name."));
    }
    Ok(())
}

/// Checks that a browser which is in use is what the request asks for.
pub(super) fn require_fit(browser: &BrowserRecord, options: &BrowserOptions) -> Result<()> {
    let present = match options.headless {
        Some(false) if browser.headless => "headless",
        Some(true) if !browser.headless => "headed",
        _ if options.keep && browser.kind != BrowserKind::Kept => "as a throwaway",
        _ => return Ok(()),
    };
    let name = &browser.name;
    Err(Problem::conflict(
        format!(
            "browser {name} is already in use {present}, for all of its leases whatever their --label"
        ),
        format!(
            "Use another one with --browser NAME, or end all its leases with `tabmux down {name}`."
        ),
    ))
}

#[cfg(test)]
#[allow(clippy::disallowed_methods, reason = "no daemon runs this")]
mod tests {
    use super::*;

    #[test]
    fn the_request_decides_on_a_window_then_the_config_then_the_display() {
        let desktop = Env::from([("DISPLAY".to_owned(), ":0".to_owned())]);
        let server = Env::new();
        let cases = [
            (None, "", &desktop, Some(false)),
            (None, "", &server, Some(true)),
            (
                None,
                "chrome_args = ['--headless=new']",
                &desktop,
                Some(true),
            ),
            (None, "headless = true", &desktop, Some(true)),
            (Some(false), "headless = true", &desktop, Some(false)),
            (Some(false), "", &server, None),
        ];
        for (headless, config_text, env, expected) in cases {
            let (config, _) = Config::parse(config_text, "/config.toml".as_ref()).unwrap();
            let options = BrowserOptions {
                headless,
                ..BrowserOptions::default()
            };
            assert_eq!(
                is_headless(Os::Linux, &options, &config, env).ok(),
                expected,
                "{headless:?} {config_text}"
            );
        }
    }
}
