//! The flags that tabmux gives Chrome, and how Chrome reads a flag.

mod renderers;

use tabmux_os::Os;

pub use self::renderers::shares_renderers;

/// Without this, WebRTC sends UDP past any proxy, and so past a fence.
pub const NO_UNPROXIED_UDP: &str = "--webrtc-ip-handling-policy=disable_non_proxied_udp";

/// The headless shell knows that setting by this name alone. Internal to tabmux.
#[doc(hidden)]
pub const NO_UNPROXIED_UDP_IN_SHELL: &str =
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp";

/// With this among its flags, a shared Chrome starts with a blank window. Internal to tabmux.
#[doc(hidden)]
pub const STARTUP_WINDOW: &str = "about:blank";

/// Flags whose value is a list. Chrome obeys only the last of each, so repeats are joined.
const LISTS: [&str; 4] = [
    "--disable-features",
    "--enable-features",
    "--disable-blink-features",
    "--enable-blink-features",
];

/// The flags with which every profile of ours is opened.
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

/// The flags of a browser for which no launcher has chosen any. A `blank` one starts with an empty profile and deletes
/// it.
pub fn defaults(headless: bool, blank: bool) -> Vec<String> {
    let mut flags = vec![
        // Every stock launcher passes this, and agents' scripted popups rely on it.
        "--disable-popup-blocking",
        // Playwright waits for ever for a page that comes back from that cache, and so launches with this.
        "--disable-back-forward-cache",
    ];
    if headless {
        flags.extend(["--headless=new", "--window-size=1280,800"]);
    }
    if blank {
        // A profile that lives for minutes is not worth a Keychain prompt.
        flags.push("--use-mock-keychain");
    }
    if blank && !headless {
        // A prompt in a covered tab would keep its page waiting for ever. A headless browser declines too.
        flags.extend(["--deny-permission-prompts", "--auto-reject-capture"]);
    }
    let mut all: Vec<_> = for_any_profile().collect();
    all.extend(flags.into_iter().map(String::from));
    all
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

/// The value that Chrome would take for the flag with this name. Of several, that is the last.
pub fn value<'a>(flags: &'a [String], wanted: &str) -> Option<&'a str> {
    let wanted = wanted.trim_start_matches('-');
    let flag = flags
        .iter()
        .rfind(|flag| name(flag).trim_start_matches('-') == wanted)?;
    Some(value_of(flag))
}

/// The flag's name, without its value.
pub fn name(flag: &str) -> &str {
    match flag.split_once('=') {
        Some((name, _)) => name,
        None => flag,
    }
}

/// Whether the flag chooses the profile or the debugging transport, which are tabmux's to choose.
pub fn is_reserved(flag: &str) -> bool {
    let name = name(flag).trim_start_matches('-').to_ascii_lowercase();
    name == "user-data-dir" || name.starts_with("remote-debugging-")
}

/// The flags that every Chrome of ours needs, whether it is debugged or not.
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

/// The whole command line of a debugged Chrome: what every one of them needs, and then `chosen`.
///
/// Whatever in `chosen` would let two leases share a renderer is left out.
pub(crate) fn complete(chosen: &[String], os: Os, root: bool) -> Vec<String> {
    let mut ours = Vec::new();
    // A first window would take the person's focus, and closing it would end the browser.
    if !chosen.iter().any(|flag| flag == STARTUP_WINDOW) {
        ours.push("--no-startup-window");
    }
    // The omnibox's web pages cost every window a renderer process.
    ours.push("--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup");
    ours.extend(renderers::SEPARATING_FLAGS);

    let mut flags: Vec<_> = ours.into_iter().map(String::from).collect();
    for flag in chosen {
        if let Some(flag) = renderers::without_sharing(flag) {
            flags.push(flag.to_string());
        }
    }
    complete_unshared(&flags, os, root)
}

/// Like [`complete`], for a Chrome that one launcher has to itself.
pub(crate) fn complete_unshared(chosen: &[String], os: Os, root: bool) -> Vec<String> {
    let mut flags = Vec::new();
    for flag in for_any_start(os, root) {
        add(&mut flags, flag);
    }
    for flag in chosen {
        add(&mut flags, flag);
    }
    flags
}

/// Appends a flag. If its value is a list, and `flags` has that list already, it is joined to that one.
fn add(flags: &mut Vec<String>, flag: &str) {
    let list = canonical_name(flag);
    if !LISTS.contains(&list.as_str()) {
        flags.push(flag.to_owned());
        return;
    }
    let items = value_of(flag);
    if items.is_empty() {
        return;
    }
    match flags.iter_mut().find(|earlier| name(earlier) == list) {
        Some(earlier) => {
            earlier.push(',');
            earlier.push_str(items);
        }
        None => flags.push(format!("{list}={items}")),
    }
}

/// The flag's name with two dashes and in lower case. Chrome takes one dash too, and on Windows any case.
fn canonical_name(flag: &str) -> String {
    let bare = name(flag.trim()).trim_start_matches('-');
    format!("--{}", bare.to_ascii_lowercase())
}

/// What follows the flag's `=`. It is empty if there is none.
fn value_of(flag: &str) -> &str {
    match flag.split_once('=') {
        Some((_, value)) => value,
        None => "",
    }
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
        let disabled = value(&flags, "--disable-features").unwrap();
        assert!(disabled.starts_with("WebUIOmniboxPopup,"), "{disabled}");
        assert!(disabled.ends_with(",A,B,C"), "{disabled}");
        assert_eq!(flags.last().unwrap(), "--lang=de");
        assert!(!flags.contains(&"--no-sandbox".to_owned()));
        assert!(complete(&[], Os::Linux, true).contains(&"--no-sandbox".to_owned()));
    }

    #[test]
    fn no_chosen_flag_undoes_the_separation_of_renderers() {
        let usual = complete(&[], Os::Linux, false);
        assert_eq!(
            value(&usual, "--enable-features"),
            Some("DisableProcessReuse")
        );
        for flag in [
            "--enable-features",
            "-enable-features=",
            "--disable-features=DisableProcessReuse",
            "-Disable-Features= *DisableProcessReuse<Trial",
            "--process-per-site",
            "--single-process",
            "--renderer-process-limit=2",
        ] {
            assert_eq!(
                complete(&[flag.to_owned()], Os::Linux, false),
                usual,
                "{flag}"
            );
        }
    }

    #[test]
    fn the_other_features_in_a_chosen_list_are_kept() {
        let chosen = [
            "-enable-features=A",
            "--disable-features=B,DisableProcessReuse,C",
        ];
        let flags = complete(&chosen.map(String::from), Os::Linux, false);
        assert_eq!(
            value(&flags, "--enable-features"),
            Some("DisableProcessReuse,A")
        );
        assert!(
            value(&flags, "--disable-features")
                .unwrap()
                .ends_with(",B,C")
        );
    }

    #[test]
    fn on_windows_no_browser_relaunches_itself() {
        let flags = for_any_start(Os::Windows, false);
        assert!(flags.contains(&"--do-not-de-elevate"));
        assert!(flags.contains(&"--edge-skip-compat-layer-relaunch"));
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
