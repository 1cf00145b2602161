//! The flags of the two stock servers that tabmux knows.
//!
//! A server that is given a CDP URL passes over its flags for starting a browser, and says nothing. Here each of those
//! is made to work, or is refused by name.

use std::{fs, path::Path};

use serde_json::Value;
use tabmux_base::problem::{Context, Problem, Result};

/// How a server must be run for its flags to hold.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Review {
    /// Whether it is one of the two.
    pub is_known: bool,
    /// The flags that cannot hold, each with what to do instead.
    pub refused: Vec<(String, &'static str)>,
    /// The flags that hold only in a browser context that the server makes itself.
    pub need_own_context: Vec<String>,
    pub wants_headless: bool,
    /// Whether it would launch a Chrome of its own unless it is given `--wsEndpoint`.
    pub needs_endpoint: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Server {
    Playwright,
    DevTools,
}

#[derive(Clone, Copy)]
enum Effect {
    OwnContext,
    Headless,
    /// It holds if it names Chrome.
    Brand,
    /// It holds if it leads to the lease.
    Endpoint,
    ConfigFile,
    Refused(&'static str),
}

const CHOOSE_CHROME: &str = "tabmux starts the browser: set `chrome` in its config, or run the server without tabmux for Firefox or WebKit.";
const CHROME_ARGS: Effect = Effect::Refused(
    "tabmux starts the browser: give it flags with `chrome_args` in tabmux's config.",
);
const USE_MINE: Effect =
    Effect::Refused("For your everyday Chrome, use `tabmux mcp --browser mine`.");
const USE_KEPT: Effect =
    Effect::Refused("For a profile that lasts, use `tabmux mcp --browser NAME --keep`.");
const STDIO_ONLY: Effect = Effect::Refused("tabmux talks to the server on stdio. Leave it out.");
const NOT_SHARED: Effect =
    Effect::Refused("That needs a browser of the server's own. Run the server without tabmux.");
const OWN_ENDPOINT: &str =
    "tabmux gives each caller's server its own URL. Leave it out, or write {cdp}.";

/// Each flag, with the key that means the same in the server's config file.
const PLAYWRIGHT: [(&str, &str, Effect); 30] = [
    ("block-service-workers", "", Effect::OwnContext),
    ("device", "browser.contextOptions", Effect::OwnContext),
    ("grant-permissions", "", Effect::OwnContext),
    ("ignore-https-errors", "", Effect::OwnContext),
    ("mobile", "", Effect::OwnContext),
    ("proxy-bypass", "", Effect::OwnContext),
    ("proxy-server", "", Effect::OwnContext),
    ("storage-state", "", Effect::OwnContext),
    ("user-agent", "", Effect::OwnContext),
    ("viewport-size", "", Effect::OwnContext),
    (
        "headless",
        "browser.launchOptions.headless",
        Effect::Headless,
    ),
    ("browser", "browser.browserName", Effect::Brand),
    ("", "browser.launchOptions.channel", Effect::Brand),
    ("cdp-endpoint", "browser.cdpEndpoint", Effect::Endpoint),
    ("config", "", Effect::ConfigFile),
    (
        "endpoint",
        "browser.remoteEndpoint",
        Effect::Refused(OWN_ENDPOINT),
    ),
    (
        "remote-header",
        "browser.remoteHeaders",
        Effect::Refused(OWN_ENDPOINT),
    ),
    (
        "executable-path",
        "browser.launchOptions.executablePath",
        Effect::Refused(CHOOSE_CHROME),
    ),
    ("sandbox", "browser.launchOptions", CHROME_ARGS),
    ("no-sandbox", "", CHROME_ARGS),
    ("extension", "extension", USE_MINE),
    ("background", "background", USE_MINE),
    ("no-tab-group", "", USE_MINE),
    ("profile-dir-name", "", USE_MINE),
    ("session-color", "sessionColor", USE_MINE),
    ("user-data-dir", "browser.userDataDir", USE_KEPT),
    ("port", "server", STDIO_ONLY),
    ("host", "", STDIO_ONLY),
    ("allowed-hosts", "", STDIO_ONLY),
    ("shared-browser-context", "sharedBrowserContext", STDIO_ONLY),
];

/// The keys of its config file are its flags' names.
const DEVTOOLS: [(&str, &str, Effect); 18] = [
    ("headless", "headless", Effect::Headless),
    ("ws-endpoint", "wsEndpoint", Effect::Endpoint),
    ("w", "", Effect::Endpoint),
    ("browser-url", "browserUrl", Effect::Endpoint),
    ("u", "", Effect::Endpoint),
    ("config", "", Effect::ConfigFile),
    ("auto-connect", "autoConnect", USE_MINE),
    ("user-data-dir", "userDataDir", USE_KEPT),
    ("channel", "channel", Effect::Refused(CHOOSE_CHROME)),
    (
        "executable-path",
        "executablePath",
        Effect::Refused(CHOOSE_CHROME),
    ),
    ("e", "", Effect::Refused(CHOOSE_CHROME)),
    ("chrome-arg", "chromeArg", CHROME_ARGS),
    (
        "ignore-default-chrome-arg",
        "ignoreDefaultChromeArg",
        CHROME_ARGS,
    ),
    ("proxy-server", "proxyServer", CHROME_ARGS),
    ("accept-insecure-certs", "acceptInsecureCerts", CHROME_ARGS),
    (
        "viewport",
        "viewport",
        Effect::Refused("Its tool `emulate` sets a page's size."),
    ),
    ("category-extensions", "categoryExtensions", NOT_SHARED),
    ("category-pwa", "categoryPwa", NOT_SHARED),
];

/// `variable` gives the environment that the server would inherit.
pub fn review(command: &[String], variable: &dyn Fn(&str) -> Option<String>) -> Result<Review> {
    let words: Vec<&str> = match shell_line(command) {
        Some(line) => line.split_whitespace().collect(),
        None => command.iter().map(String::as_str).collect(),
    };
    let Some((server, args)) = find_server(&words) else {
        return Ok(Review::default());
    };
    let mut review = Review {
        is_known: true,
        needs_endpoint: server == Server::DevTools,
        ..Review::default()
    };
    for (index, arg) in args.iter().enumerate() {
        if !arg.starts_with('-') {
            continue;
        }
        let next = args.get(index + 1).filter(|next| !next.starts_with('-'));
        let (flag, value) = arg.split_once('=').unwrap_or((arg, next.unwrap_or(&"")));
        let known = server
            .table()
            .iter()
            .find(|(name, ..)| is_same_flag(name, flag));
        if let Some((_, _, effect)) = known {
            review.apply(server, *effect, flag, value)?;
        }
    }
    if server == Server::Playwright {
        review.apply_variables(variable)?;
    }
    Ok(review)
}

/// The one word that holds the whole command, if that is given to a shell.
pub fn shell_line(command: &[String]) -> Option<&str> {
    match command {
        [.., flag, line] if ["-c", "-lc", "/c"].contains(&flag.as_str()) => Some(line),
        _ => None,
    }
}

impl Review {
    /// Fails with the first flag that cannot hold.
    pub fn require_all_hold(&self) -> Result<()> {
        let Some((flag, cure)) = self.refused.first() else {
            return Ok(());
        };
        let others: Vec<_> = self.refused[1..]
            .iter()
            .map(|(flag, _)| flag.as_str())
            .collect();
        let mut error = format!("the server's {flag} cannot work in a shared browser");
        if !others.is_empty() {
            error += &format!(", nor can {}", others.join(", "));
        }
        Err(Problem::invalid(error, cure))
    }

    fn apply(&mut self, server: Server, effect: Effect, name: &str, value: &str) -> Result<()> {
        if value == "false" {
            return Ok(());
        }
        let name = name.to_owned();
        match effect {
            Effect::OwnContext => self.need_own_context.push(name),
            Effect::Headless => self.wants_headless = true,
            Effect::Brand if ["chrome", "chromium"].contains(&value) => {}
            Effect::Brand => self
                .refused
                .push((format!("{name} {value}"), CHOOSE_CHROME)),
            Effect::Endpoint if value.contains("{cdp}") || value.contains("{port}") => {
                self.needs_endpoint = false
            }
            Effect::Endpoint => self.refused.push((name, OWN_ENDPOINT)),
            Effect::ConfigFile => self.apply_config_file(server, Path::new(value))?,
            Effect::Refused(cure) => self.refused.push((name, cure)),
        }
        Ok(())
    }

    fn apply_variables(&mut self, variable: &dyn Fn(&str) -> Option<String>) -> Result<()> {
        let is_below_run = variable("TABMUX_CDP").is_some();
        for (flag, _, effect) in PLAYWRIGHT {
            if is_below_run && ["cdp-endpoint", "executable-path"].contains(&flag) {
                continue;
            }
            let name = format!("PLAYWRIGHT_MCP_{}", flag.to_uppercase().replace('-', "_"));
            if let Some(value) = variable(&name)
                && value != "0"
            {
                self.apply(Server::Playwright, effect, &name, &value)?;
            }
        }
        Ok(())
    }

    fn apply_config_file(&mut self, server: Server, file: &Path) -> Result<()> {
        let text = fs::read_to_string(file).or_explain(
            format!("cannot read the server's config file {}", file.display()),
            "Correct its path. A relative one starts from the folder in which the agent works.",
        )?;
        for (key, value) in settings_in(&text) {
            let known = server
                .table()
                .iter()
                .find(|(_, prefix, _)| is_within(&key, prefix));
            if let Some((_, _, effect)) = known {
                self.apply(
                    server,
                    *effect,
                    &format!("{key} in {}", file.display()),
                    &value,
                )?;
            }
        }
        Ok(())
    }
}

impl Server {
    fn table(self) -> &'static [(&'static str, &'static str, Effect)] {
        match self {
            Self::Playwright => &PLAYWRIGHT,
            Self::DevTools => &DEVTOOLS,
        }
    }
}

/// The server that a command runs, by whatever launcher, and its arguments.
fn find_server<'a>(words: &'a [&'a str]) -> Option<(Server, &'a [&'a str])> {
    for (index, word) in words.iter().enumerate() {
        let path = format!("/{}/", word.replace('\\', "/").trim_end_matches(".cmd"));
        let names = |package: &str| {
            path.contains(&format!("/{package}/")) || path.contains(&format!("/{package}@"))
        };
        let is_subcommand = *word == "mcp" && index > 0 && words[index - 1].contains("playwright");
        if names("@playwright/mcp")
            || names("playwright-mcp")
            || names("mcp-server-playwright")
            || is_subcommand
        {
            return Some((Server::Playwright, &words[index + 1..]));
        }
        if names("chrome-devtools-mcp") {
            return Some((Server::DevTools, &words[index + 1..]));
        }
    }
    None
}

/// chrome-devtools-mcp takes both `--user-data-dir` and `--userDataDir`.
fn is_same_flag(known: &str, given: &str) -> bool {
    !known.is_empty()
        && known
            .replace('-', "")
            .eq_ignore_ascii_case(&given.replace('-', ""))
}

fn is_within(key: &str, prefix: &str) -> bool {
    let rest = key.strip_prefix(prefix);
    !prefix.is_empty() && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// The dotted keys of a JSON or INI file, with their values. The server itself reports a file that is neither.
fn settings_in(text: &str) -> Vec<(String, String)> {
    let text = text.trim_start_matches('\u{feff}');
    let mut settings = Vec::new();
    if let Ok(json) = serde_json::from_str(text) {
        flatten("", json, &mut settings);
        return settings;
    }
    let mut section = String::new();
    for line in text.lines().map(str::trim) {
        if line.starts_with('[') {
            section = format!("{}.", line.trim_matches(['[', ']']).trim());
        } else if let Some((key, value)) = line.split_once('=') {
            let value = value.trim().trim_matches(['"', '\'']);
            settings.push((format!("{section}{}", key.trim()), value.to_owned()));
        }
    }
    settings
}

fn flatten(prefix: &str, value: Value, settings: &mut Vec<(String, String)>) {
    let key = prefix.trim_end_matches('.').to_owned();
    match value {
        Value::Object(members) => {
            for (name, member) in members {
                flatten(&format!("{prefix}{name}."), member, settings);
            }
        }
        Value::String(text) => settings.push((key, text)),
        other => settings.push((key, other.to_string())),
    }
}

#[cfg(test)]
mod tests;
