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

/// Containers need these and the desktop does not. ChromeDriver always passes the last.
const DROPPED: [&str; 4] = [
    "--no-sandbox",
    "--disable-setuid-sandbox",
    "--no-zygote",
    "--enable-logging",
];

/// Whether the feature has to do with Chrome's own sandbox.
fn weakens(feature: &str) -> bool {
    feature != "IsolateSandboxedIframes"
        && ["sandbox", "inprocess", "mojojs"]
            .iter()
            .any(|word| feature.to_lowercase().contains(word))
}

/// Takes out what is dropped, and gives that. Fails with the name of a flag that is refused.
pub fn vet_remote_flags(given: &mut Vec<String>) -> Result<Vec<String>, String> {
    let mut dropped: Vec<_> = given
        .extract_if(.., |flag| DROPPED.contains(&flags::name(flag)))
        .collect();
    for flag in given {
        if let Some((name @ ("--enable-features" | "--disable-features"), features)) =
            flag.split_once('=')
        {
            let (weakening, harmless): (Vec<_>, Vec<_>) =
                features.split(',').partition(|feature| weakens(feature));
            dropped.extend(weakening.iter().map(|feature| format!("{name}={feature}")));
            *flag = format!("{name}={}", harmless.join(","));
        }
        let (name, value) = flag.split_once('=').unwrap_or((flag, ""));
        let is_listed = ALLOWED
            .split_whitespace()
            .any(|allowed| name.strip_prefix("--") == Some(allowed));
        if !is_listed || name == "--password-store" && value != "basic" {
            return Err(name.to_owned());
        }
    }
    Ok(dropped)
}
