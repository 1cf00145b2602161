//! Chrome's command line.

use tabmux_os::Os;

/// Without this, WebRTC sends UDP past any proxy, and so past a fence.
pub const NO_UNPROXIED_UDP: &str = "--webrtc-ip-handling-policy=disable_non_proxied_udp";

/// Flags whose value is a list. Chrome obeys only the last of each, so repeats are joined.
const LISTS: [&str; 4] = [
    "--disable-features",
    "--enable-features",
    "--disable-blink-features",
    "--enable-blink-features",
];

/// What every profile of ours is opened with.
pub fn for_any_profile() -> impl Iterator<Item = String> {
    let flags = [
        "--no-default-browser-check",
        "--disable-search-engine-choice-screen",
        "--hide-crash-restore-bubble",
        // On Linux, Chrome deletes the cookies of a profile that it once opened with a keyring and now opens without.
        "--password-store=basic",
    ];
    flags.into_iter().map(String::from)
}

/// What a browser gets whose flags no script has chosen. A `blank` one starts with an empty profile and deletes it.
pub fn defaults(headless: bool, blank: bool) -> Vec<String> {
    // Every stock launcher passes this, and agents' scripted popups rely on it.
    let mut flags = vec!["--disable-popup-blocking"];
    if headless {
        flags.extend(["--headless=new", "--window-size=1280,800"]);
    }
    if blank {
        // A profile that lives for minutes is not worth a Keychain prompt.
        flags.push("--use-mock-keychain");
    }
    for_any_profile()
        .chain(flags.into_iter().map(String::from))
        .collect()
}

/// Keeps a profile that is soon deleted from fetching components and models, which come to 130 MB or more.
/// Internal to tabmux.
#[doc(hidden)]
pub fn against_downloads(has_extensions: bool) -> Vec<String> {
    let features = [
        "OptimizationHints",
        "OptimizationGuideModelDownloading",
        "OptimizationGuideOnDeviceModel",
        // On macOS Chrome clones its own app at each start, and leaves the clone behind if it is killed.
        "MacAppCodeSignClone",
        // Edge would sign the profile in to the person's Windows account, and sync it.
        "msForceBrowserSignIn",
    ];
    let mut flags = vec![
        "--disable-component-update".to_owned(),
        format!("--disable-features={}", features.join(",")),
    ];
    // This one would also stop the updates of extensions.
    if !has_extensions {
        flags.push("--disable-background-networking".to_owned());
    }
    flags
}

/// The value that Chrome would take for the flag with this name: the last one's.
pub fn value<'a>(flags: &'a [String], wanted: &str) -> Option<&'a str> {
    let flag = flags
        .iter()
        .rfind(|flag| name(flag).trim_start_matches('-') == wanted.trim_start_matches('-'))?;
    Some(flag.split_once('=').map_or("", |(_, value)| value))
}

/// The flag's name, without its value.
pub fn name(flag: &str) -> &str {
    flag.split_once('=').map_or(flag, |(name, _)| name)
}

/// Whether the flag chooses the profile or the debugging transport, which are tabmux's to choose.
pub fn is_reserved(flag: &str) -> bool {
    let name = name(flag).trim_start_matches('-').to_ascii_lowercase();
    name == "user-data-dir" || name.starts_with("remote-debugging-")
}

/// What every Chrome of ours needs, debugged or not.
pub(crate) fn for_any_start(os: Os, root: bool) -> Vec<&'static str> {
    let mut flags = vec!["--no-first-run"];
    match os {
        // Without these, Chrome in an administrator's terminal and Edge start themselves anew, and lose the pipe.
        Os::Windows => flags.extend(["--do-not-de-elevate", "--edge-skip-compat-layer-relaunch"]),
        // A copy of the app would otherwise offer its own path to Google's updater.
        Os::MacOs => flags.push("--disable-updater-scheduler"),
        Os::Linux => {}
    }
    // Chrome refuses to run its sandbox as root.
    if root {
        flags.push("--no-sandbox");
    }
    flags
}

/// `chosen`, and what every debugged Chrome of ours needs.
pub(crate) fn complete(chosen: &[String], os: Os, root: bool) -> Vec<String> {
    let ours = [
        // A first window would take the person's focus, and closing it would end the browser.
        "--no-startup-window",
        // The omnibox's web pages cost every window a renderer process.
        "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup",
    ];
    let mut flags: Vec<String> = Vec::new();
    for flag in for_any_start(os, root)
        .into_iter()
        .chain(ours)
        .chain(chosen.iter().map(String::as_str))
    {
        let earlier = flags
            .iter_mut()
            .find(|earlier| LISTS.contains(&name(flag)) && name(earlier) == name(flag));
        match (earlier, flag.split_once('=')) {
            (Some(earlier), Some((_, more))) => earlier.extend([",", more]),
            _ => flags.push(flag.to_owned()),
        }
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn feature_lists_are_joined_and_the_sandbox_stays_for_all_but_root() {
        let chosen = [
            "--disable-features=A,B",
            "--lang=de",
            "--disable-features=C",
        ]
        .map(String::from);
        let flags = complete(&chosen, Os::Linux, false);
        assert_eq!(
            flags[2..],
            [
                "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,A,B,C",
                "--lang=de"
            ]
        );
        assert!(complete(&[], Os::Linux, true).contains(&"--no-sandbox".to_owned()));
    }

    #[test]
    fn on_windows_no_browser_relaunches_itself() {
        let flags = for_any_start(Os::Windows, false);
        assert!(
            flags.contains(&"--do-not-de-elevate")
                && flags.contains(&"--edge-skip-compat-layer-relaunch")
        );
    }

    #[test]
    fn reserved_flags_in_any_spelling() {
        for flag in [
            "--remote-debugging-port=9222",
            "-remote-debugging-pipe",
            "--User-Data-Dir=/x",
        ] {
            assert!(is_reserved(flag), "{flag}");
        }
        assert!(!is_reserved("--user-agent=remote-debugging-"));
    }
}
