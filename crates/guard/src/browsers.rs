//! The browsers that are running, from the process list alone.

use std::{collections::BTreeSet, fs, path::Path};

use tabmux_os::ProcessInfo;

#[rustfmt::skip]
const CHROMIUMS: [&str; 9] = [
    "chrome", "chromium", "google-chrome", "google chrome", "headless_shell", "msedge", "microsoft-edge", "microsoft edge",
    "brave",
];
const OTHERS: [&str; 6] = [
    "firefox",
    "librewolf",
    "safari",
    "minibrowser",
    "opera",
    "vivaldi",
];
/// What may follow those names. Linux cuts a process's name at 15 bytes.
#[rustfmt::skip]
const EDITIONS: [&str; 11] = [
    "browser", "stable", "beta", "dev", "unstable", "canary", "for testing", "headless-shell", "bin", "esr", "nightly",
];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Running {
    pub count: usize,
    /// Their open debugging ports.
    pub ports: BTreeSet<u16>,
}

/// A program's name in lower case, without its folder and any Windows ending.
pub(crate) fn bare_name(program: &str) -> String {
    let name = program
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or_default()
        .to_lowercase();
    name.strip_suffix(".exe")
        .or(name.strip_suffix(".cmd"))
        .unwrap_or(&name)
        .to_owned()
}

fn is_among(names: &[&str], program: &str) -> bool {
    let name = bare_name(program);
    let is_edition = |rest: &str| {
        EDITIONS
            .iter()
            .any(|edition| *edition == rest || name.len() == 15 && edition.starts_with(rest))
    };
    let mut rests = names.iter().filter_map(|known| name.strip_prefix(known));
    rests.any(|rest| rest.is_empty() || rest.strip_prefix(['-', ' ']).is_some_and(is_edition))
}

/// Whether the program is Chrome or one of its kin.
pub fn is_chromium(program: &str) -> bool {
    is_among(&CHROMIUMS, program)
}

impl Running {
    pub fn now() -> Self {
        Self::among(&tabmux_os::processes_named(|name| {
            is_chromium(name) || is_among(&OTHERS, name)
        }))
    }

    /// A browser's helpers, and the real one behind a wrapper script, are children of a process that counts.
    fn among(processes: &[ProcessInfo]) -> Self {
        let mut running = Self::default();
        for process in processes {
            // Chrome on Linux joins its arguments with spaces.
            let line = process.args.join(" ");
            let value = |flag: &str| Some(line.split_once(flag)?.1.split(" -").next()?.trim());
            if line.contains(" --type=") || line.contains(" -contentproc") {
                continue;
            }
            running.count += usize::from(
                processes
                    .iter()
                    .all(|other| Some(other.process.pid) != process.parent),
            );
            let number = |text: &str| {
                text.trim_start_matches('=')
                    .split_whitespace()
                    .next()?
                    .parse::<u16>()
                    .ok()
            };
            let picked = || {
                fs::read_to_string(
                    Path::new(value("--user-data-dir=")?.split(" about:").next()?)
                        .join("DevToolsActivePort"),
                )
                .ok()
            };
            let port = value("--remote-debugging-port").and_then(number);
            running.ports.extend(port.and_then(|port| {
                if port == 0 {
                    number(&picked()?)
                } else {
                    Some(port)
                }
            }));
        }
        running
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn helpers_and_drivers_are_no_browsers() {
        for name in [
            "Google Chrome for Testing",
            "chromium-browse",
            "chrome-headless",
            r"C:\x\MSEDGE.EXE",
        ] {
            assert!(is_chromium(name), "{name}");
        }
        for name in [
            "chromedriver",
            "chrome_crashpad",
            "Google Chrome Helper",
            "tabmux-chrome",
            "chrome-devtools",
        ] {
            assert!(!is_chromium(name), "{name}");
        }
    }
}
