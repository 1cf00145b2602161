//! The text of `tabmux report`, which people paste into public bug reports.
//!
//! Structured data is shown only by lists of keys that are known to be harmless, so a key added later starts hidden.
//! Free text goes through [`scrub`].

mod scrub;

use std::{
    fs,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use serde_json::Value;
use tabmux_base::{VERSION, config::Config, home::Home};
use tabmux_chrome::flags;
use tabmux_os::Os;

use self::scrub::scrub;
use crate::{doctor::Check, text::word};

const LOG_LINES: usize = 40;
/// The config keys with text values that name no site, command or person.
const PLAIN_KEYS: [&str; 8] = [
    "chrome",
    "chrome_app_src",
    "main_chrome_dir",
    "downloads_dir",
    "data_root",
    "apps_dir",
    "listen",
    "ui_listen",
];
/// Chrome's flags whose values are harmless. Others may hold a proxy's password or a host.
const PLAIN_FLAGS: [&str; 6] = [
    "--disable-features",
    "--enable-features",
    "--headless",
    "--ozone-platform",
    "--password-store",
    "--window-size",
];
const EVENT_FIELDS: [&str; 10] = [
    "time", "event", "browser", "kind", "jar", "pid", "version", "chrome", "status", "reason",
];

/// Blocks.
pub fn text(home: &Home, checks: &[Check]) -> String {
    let sections = [
        ("Versions", versions()),
        ("Browsers found, best first", browsers()),
        ("Config, where it differs from the defaults", config(home)),
        ("Doctor", doctor(checks)),
        (
            "End of the event log",
            log_end(&home.events_file(), event_line),
        ),
        (
            "End of the daemon's log",
            log_end(&home.log_file(), |line| scrub(&without_quotations(line))),
        ),
    ];
    let mut text = "tabmux report. Secrets, sites and addresses are left out.\n".to_owned();
    for (title, lines) in sections {
        let body = if lines.is_empty() {
            "(none)".to_owned()
        } else {
            lines.join("\n")
        };
        text += &format!("\n## {title}\n{body}\n");
    }
    match std::env::home_dir().filter(|folder| folder.parent().is_some()) {
        Some(user_home) => text.replace(&*user_home.to_string_lossy(), "~"),
        None => text,
    }
}

fn versions() -> Vec<String> {
    let env = tabmux_chrome::own_env();
    let program = std::env::current_exe().unwrap_or_default();
    vec![
        format!(
            "tabmux {VERSION} for {} on {}",
            std::env::consts::OS,
            std::env::consts::ARCH
        ),
        format!("program: {}", program.display()),
        format!("system: {}", tabmux_os::system_version()),
        format!(
            "root: {}, display: {}",
            tabmux_os::is_root(),
            tabmux_chrome::has_display(Os::CURRENT, &env)
        ),
    ]
}

fn browsers() -> Vec<String> {
    let search = tabmux_chrome::search(Os::CURRENT, &tabmux_chrome::own_env());
    let mut lines = Vec::new();
    for found in search.found {
        lines.push(format!(
            "{} ({:?})",
            found.executable.display(),
            found.origin
        ));
    }
    for (folder, error) in search.refused {
        lines.push(format!(
            "{} could not be searched: {error}",
            folder.display()
        ));
    }
    lines
}

fn config(home: &Home) -> Vec<String> {
    let Ok((config, _)) = Config::load(home) else {
        return vec!["It cannot be read; see Doctor.".to_owned()];
    };
    let defaults = Config::default().entries();
    let mut lines = Vec::new();
    for (key, value) in config.entries() {
        if defaults.get(&key) == Some(&value) {
            continue;
        }
        let shown = if key == "chrome_args" {
            let flags = config
                .chrome_args
                .iter()
                .map(|flag| flag_without_secret(flag));
            Vec::from_iter(flags).join(" ")
        } else if value.is_boolean() || value.is_number() || PLAIN_KEYS.contains(&key.as_str()) {
            value.to_string()
        } else {
            "(set)".to_owned()
        };
        lines.push(format!("{key} = {shown}"));
    }
    lines
}

fn flag_without_secret(flag: &str) -> String {
    let name = flags::name(flag);
    if name == flag || PLAIN_FLAGS.contains(&name) {
        scrub(name) + &flag[name.len()..]
    } else {
        scrub(name) + "=(set)"
    }
}

fn doctor(checks: &[Check]) -> Vec<String> {
    let mut lines = Vec::new();
    for check in checks {
        // After its second line, an error about the config quotes the file.
        let most_lines = if check.name == "config" {
            2
        } else {
            usize::MAX
        };
        let detail =
            Vec::from_iter(check.detail.lines().take(most_lines).map(scrub)).join("\n    ");
        lines.push(format!(
            "{}: {}: {detail}",
            word(&check.status),
            scrub(&check.name)
        ));
    }
    lines
}

fn event_line(line: &str) -> String {
    let Ok(row) = serde_json::from_str::<Value>(line) else {
        return "(a damaged row)".to_owned();
    };
    let mut words = Vec::new();
    for field in EVENT_FIELDS {
        // A refusal's reason repeats the request, with its sites.
        if row[field].is_null() || field == "reason" && row["event"] == "refusal" {
            continue;
        }
        let value = word(&row[field]);
        words.push(format!("{field}: {}", scrub(&without_quotations(&value))));
    }
    words.join(", ")
}

/// What a log quotes came from a request or a page.
fn without_quotations(line: &str) -> String {
    match (line.find('"'), line.rfind('"')) {
        (Some(first), Some(last)) if first < last => {
            format!("{}(quoted){}", &line[..first], &line[last + 1..])
        }
        _ => line.to_owned(),
    }
}

fn log_end(file: &Path, show: impl Fn(&str) -> String) -> Vec<String> {
    match last_lines(file) {
        Ok(lines) => lines.iter().map(|line| show(line)).collect(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        Err(error) => vec![format!("It cannot be read: {error}")],
    }
}

fn last_lines(file: &Path) -> io::Result<Vec<String>> {
    const MOST_BYTES: u64 = 32 * 1024;
    let mut file = fs::File::open(file)?;
    let start = file.metadata()?.len().saturating_sub(MOST_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(MOST_BYTES).read_to_end(&mut bytes)?;
    // A line that is cut may start in the middle of an address, which could then not be told for one.
    let cut_lines = usize::from(start > 0);
    let mut lines = Vec::from_iter(
        String::from_utf8_lossy(&bytes)
            .lines()
            .skip(cut_lines)
            .map(String::from),
    );
    Ok(lines.split_off(lines.len().saturating_sub(LOG_LINES)))
}
