//! The flags that a launcher on another machine may give our Chrome. Many of Chrome's flags run a program, or read or
//! write a file, so the rest is refused.

use crate::flags;

/// What the stock launchers pass, and what only changes how pages look or behave. Each stands without its `--`.
const ALLOWED: &str = "
    accept-lang allow-pre-commit-input autoplay-policy blink-settings disable-back-forward-cache
    disable-background-networking disable-background-timer-throttling disable-backgrounding-occluded-windows
    disable-blink-features disable-breakpad disable-client-side-phishing-detection
    disable-component-extensions-with-background-pages disable-component-update disable-crash-reporter
    disable-default-apps disable-dev-shm-usage disable-domain-reliability disable-edgeupdater disable-extensions
    disable-features disable-field-trial-config disable-gpu disable-hang-monitor disable-infobars
    disable-ipc-flooding-protection disable-notifications disable-popup-blocking disable-prompt-on-repost disable-quic
    disable-renderer-backgrounding disable-search-engine-choice-screen disable-software-rasterizer disable-sync
    disable-translate disable-updater-scheduler edge-skip-compat-layer-relaunch enable-automation enable-features
    enable-unsafe-swiftshader export-tagged-pdf font-render-hinting force-color-profile force-dark-mode
    force-device-scale-factor force-prefers-reduced-motion generate-pdf-document-outline headless hide-scrollbars
    ignore-certificate-errors lang log-level metrics-recording-only mute-audio no-default-browser-check no-first-run
    no-service-autorun password-store propagate-iph-for-testing start-maximized test-type
    unsafely-disable-devtools-self-xss-warnings use-mock-keychain user-agent window-position window-size
    disable-stack-profiler do-not-de-elevate optimization-guide-performance-class";

/// These are taken out rather than refused. Containers need the first three and the desktop does not, and ChromeDriver
/// always passes the last.
const DROPPED: [&str; 4] = [
    "--no-sandbox",
    "--disable-setuid-sandbox",
    "--no-zygote",
    "--enable-logging",
];

/// A feature with one of these in its name has to do with Chrome's own sandbox.
const SANDBOX_WORDS: [&str; 3] = ["sandbox", "inprocess", "mojojs"];

/// Takes out what is dropped, and gives that. Fails with the name of a flag that is refused.
pub fn vet_remote_flags(given: &mut Vec<String>) -> Result<Vec<String>, String> {
    let mut dropped: Vec<_> = given
        .extract_if(.., |flag| DROPPED.contains(&flags::name(flag)))
        .collect();
    for flag in given {
        dropped.extend(remove_sandbox_features(flag));
        if !is_allowed(flag) {
            return Err(flags::name(flag).to_owned());
        }
    }
    Ok(dropped)
}

/// If the flag is a list of features, takes those out that could weaken the sandbox, and gives each as a flag.
fn remove_sandbox_features(flag: &mut String) -> Vec<String> {
    let mut removed = Vec::new();
    let Some((name, features)) = flag.split_once('=') else {
        return removed;
    };
    if name != "--enable-features" && name != "--disable-features" {
        return removed;
    }
    let mut kept = Vec::new();
    for feature in features.split(',') {
        if affects_sandbox(feature) {
            removed.push(format!("{name}={feature}"));
        } else {
            kept.push(feature);
        }
    }
    *flag = format!("{name}={}", kept.join(","));
    removed
}

fn affects_sandbox(feature: &str) -> bool {
    // This one is about the `sandbox` attribute of frames.
    if feature == "IsolateSandboxedIframes" {
        return false;
    }
    let feature = feature.to_lowercase();
    SANDBOX_WORDS.iter().any(|word| feature.contains(word))
}

fn is_allowed(flag: &str) -> bool {
    let (name, value) = flag.split_once('=').unwrap_or((flag, ""));
    // Any other store is the desktop's keyring.
    if name == "--password-store" && value != "basic" {
        return false;
    }
    let Some(bare_name) = name.strip_prefix("--") else {
        return false;
    };
    ALLOWED
        .split_whitespace()
        .any(|allowed| allowed == bare_name)
}
