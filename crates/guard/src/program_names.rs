//! Tells from a program's name whether it is a browser.

const CHROMIUMS: [&str; 9] = [
    "chrome",
    "chromium",
    "google-chrome",
    "google chrome",
    "headless_shell",
    "msedge",
    "microsoft-edge",
    "microsoft edge",
    "brave",
];
const OTHER_BROWSERS: [&str; 6] = [
    "firefox",
    "librewolf",
    "safari",
    "minibrowser",
    "opera",
    "vivaldi",
];

/// What may follow a browser's name, after a dash or a space.
const EDITIONS: [&str; 11] = [
    "browser",
    "stable",
    "beta",
    "dev",
    "unstable",
    "canary",
    "for testing",
    "headless-shell",
    "bin",
    "esr",
    "nightly",
];

/// Linux cuts a process's name at this many bytes.
const LINUX_NAME_LIMIT: usize = 15;

/// Whether the program is Chrome or another browser that is built on Chromium.
pub fn is_chromium(program: &str) -> bool {
    is_one_of(&CHROMIUMS, program)
}

/// Whether the program is any browser. Internal to tabmux.
pub fn is_browser(program: &str) -> bool {
    is_chromium(program) || is_one_of(&OTHER_BROWSERS, program)
}

/// A program's name in lower case, without its folder and any Windows ending.
pub(crate) fn bare_name(program: &str) -> String {
    let file_name = program.rsplit(['/', '\\']).next().unwrap_or_default();
    let name = file_name.to_lowercase();
    for ending in [".exe", ".cmd"] {
        if let Some(stem) = name.strip_suffix(ending) {
            return stem.to_owned();
        }
    }
    name
}

fn is_one_of(browsers: &[&str], program: &str) -> bool {
    let name = bare_name(program);
    let may_be_cut = name.len() == LINUX_NAME_LIMIT;
    for browser in browsers {
        let Some(rest) = name.strip_prefix(browser) else {
            continue;
        };
        if rest.is_empty() {
            return true;
        }
        if let Some(edition) = rest.strip_prefix(['-', ' '])
            && is_edition(edition, may_be_cut)
        {
            return true;
        }
    }
    false
}

fn is_edition(text: &str, may_be_cut: bool) -> bool {
    if may_be_cut {
        EDITIONS.iter().any(|edition| edition.starts_with(text))
    } else {
        EDITIONS.contains(&text)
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
