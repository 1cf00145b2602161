//! Reads the command line that a launcher gives Chrome, and decides whether a shared Chrome can stand for it.

use std::path::{Path, PathBuf};

use crate::flags;

/// How launchers name the profile folders that they make and delete. Any other folder may be meant to last.
const THROWAWAY_PROFILES: [&str; 12] = [
    "playwright_chromiumdev_profile-",
    "puppeteer_dev_chrome_profile-",
    "agent-browser-chrome-",
    "org.chromium.Chromium.",
    "com.google.Chrome.",
    "com.microsoft.Edge.",
    "scoped_dir",
    "lighthouse.",
    "karma-",
    "chromedp-runner",
    "browser-use-user-data-dir-",
    "stagehand-chrome-",
];

/// Flags with which Chrome does one thing and exits.
const ONE_SHOTS: [&str; 11] = [
    "--version",
    "--product-version",
    "--help",
    "--h",
    "--screenshot",
    "--print-to-pdf",
    "--dump-dom",
    "--repl",
    "--pack-extension",
    "--credits",
    "--type",
];

/// Flags that do nothing in a private jar, or that act once, as the process starts or ends.
const UNSHAREABLE: [&str; 13] = [
    "--load-extension",
    "--disable-extensions-except",
    "--enable-unsafe-extension-debugging",
    "--app",
    "--app-id",
    "--kiosk",
    "--profile-directory",
    "--restore-last-session",
    "--auto-open-devtools-for-tabs",
    "--single-process",
    "--log-net-log",
    "--trace-startup",
    "--remote-allow-origins",
];

/// How the addresses begin that mean one thing only. Chrome guesses whether any other is a host, a file or a search.
const PLAIN_URL_PREFIXES: [&str; 5] = ["http://", "https://", "file://", "data:", "about:blank"];

/// A launch that a shared Chrome can serve.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct CommandLine {
    /// Whether the launcher speaks CDP on descriptors 3 and 4.
    pub pipe: bool,
    /// The debug port that it asks for. 0 means any free one.
    pub port: Option<u16>,
    pub profile: Option<PathBuf>,
    /// The addresses of the first tabs.
    pub urls: Vec<String>,
    /// All other flags. Launches share a Chrome only if these are the same.
    pub flags: Vec<String>,
}

/// Why a launch needs a Chrome of its own.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unshareable {
    #[error("{0} makes Chrome do one thing and exit")]
    OneShot(String),
    #[error("{0} would have no effect in a shared Chrome")]
    Argument(String),
    #[error("the profile {} is not a launcher's temporary one, so it is to be kept", .0.display())]
    KeptProfile(PathBuf),
    #[error("with no --user-data-dir it means your everyday profile")]
    EverydayProfile,
}

impl CommandLine {
    pub fn parse(args: &[String]) -> Result<Self, Unshareable> {
        let mut line = Self::parse_unshared(args)?;
        let mut opens_window = true;
        for flag in std::mem::take(&mut line.flags) {
            match flags::name(&flag) {
                // A shared Chrome has no window of its own, and one profile.
                "--no-startup-window" => opens_window = false,
                "--profile-directory" if flag.ends_with("=Default") => {}
                name if UNSHAREABLE.contains(&name) => return Err(Unshareable::Argument(flag)),
                _ => line.flags.push(flag),
            }
        }
        if let Some(dir) = &line.profile
            && !is_throwaway(dir)
        {
            return Err(Unshareable::KeptProfile(dir.clone()));
        }
        for url in &line.urls {
            if !is_plain_url(url) {
                return Err(Unshareable::Argument(format!("the argument {url:?}")));
            }
        }
        if opens_window && line.urls.is_empty() {
            line.urls.push("about:blank".to_owned());
        }
        Ok(line)
    }

    /// Reads the command line for a Chrome that serves this launch alone, and is debugged on tabmux's pipe. Internal to
    /// tabmux.
    #[doc(hidden)]
    pub fn parse_unshared(args: &[String]) -> Result<Self, Unshareable> {
        let (all_flags, urls) = split_flags_and_urls(args);
        for flag in &all_flags {
            let name = flags::name(flag);
            if ONE_SHOTS.contains(&name) {
                return Err(Unshareable::OneShot(name.to_owned()));
            }
        }
        if let Some(url) = urls.iter().find(|url| url.starts_with('-')) {
            return Err(Unshareable::Argument(format!("the argument {url:?}")));
        }
        let mut line = Self {
            urls,
            ..Self::default()
        };
        for flag in &all_flags {
            line.add_flag(flag)?;
        }
        // A headless Chrome makes a temporary profile if it is given none.
        if line.profile.is_none() && !line.is_headless() {
            return Err(Unshareable::EverydayProfile);
        }
        Ok(line)
    }

    /// Whether the profile folder is one that a launcher has made and will delete. Internal to tabmux.
    #[doc(hidden)]
    pub fn has_throwaway_profile(&self) -> bool {
        self.profile.as_deref().is_none_or(is_throwaway)
    }

    pub fn is_headless(&self) -> bool {
        has_flag(&self.flags, "--headless")
    }

    fn add_flag(&mut self, flag: &str) -> Result<(), Unshareable> {
        match flag.split_once('=').unwrap_or((flag, "")) {
            ("--user-data-dir", "") => self.profile = None,
            ("--user-data-dir", dir) => self.profile = Some(dir.into()),
            ("--remote-debugging-port", port) => match port.parse() {
                Ok(port) => self.port = Some(port),
                Err(_) => return Err(Unshareable::Argument(flag.to_owned())),
            },
            ("--remote-debugging-pipe", "" | "JSON") => self.pipe = true,
            // The lease's port is on loopback anyway.
            ("--remote-debugging-address", "127.0.0.1" | "localhost") => {}
            (name, _) if flags::is_reserved(name) => {
                return Err(Unshareable::Argument(flag.to_owned()));
            }
            _ => self.flags.push(flag.to_owned()),
        }
        Ok(())
    }
}

/// Gives the flags, each with two dashes, and the addresses. Chrome takes one dash as well as two, and after `--` it
/// takes only addresses.
fn split_flags_and_urls(args: &[String]) -> (Vec<String>, Vec<String>) {
    let mut flags = Vec::new();
    let mut urls = Vec::new();
    let mut takes_flags = true;
    for arg in args {
        if takes_flags && arg == "--" {
            takes_flags = false;
            continue;
        }
        let arg = arg.trim();
        if takes_flags && arg.starts_with('-') {
            flags.push(format!("--{}", arg.trim_start_matches('-')));
        } else if !arg.is_empty() {
            urls.push(arg.to_owned());
        }
    }
    (flags, urls)
}

fn has_flag(given: &[String], name: &str) -> bool {
    given.iter().any(|flag| flags::name(flag) == name)
}

fn is_plain_url(url: &str) -> bool {
    PLAIN_URL_PREFIXES
        .iter()
        .any(|prefix| url.starts_with(prefix))
}

fn is_throwaway(profile: &Path) -> bool {
    let name = profile.file_name().unwrap_or_default().to_string_lossy();
    // In WSL, chrome-launcher writes the path as Windows would.
    let name = name.rsplit('\\').next().unwrap_or_default();
    let name = name.trim_start_matches('.');
    THROWAWAY_PROFILES
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn parse(line: &str) -> Result<CommandLine, Unshareable> {
        let args: Vec<_> = line.split(' ').map(String::from).collect();
        CommandLine::parse(&args)
    }

    #[test]
    fn a_throwaway_profile_is_known_by_a_windows_path_too() {
        assert!(is_throwaway(Path::new(r"C:\Users\a\Temp\lighthouse.123")));
        assert!(!is_throwaway(Path::new(r"C:\lighthouse.123\work")));
    }

    #[test]
    fn profile_transport_and_tabs_are_set_aside() {
        let text =
            "--lang=de --user-data-dir=/t/karma-1/ -remote-debugging-port=0  data:, -mute-audio";
        let line = parse(text).unwrap();
        assert!(!line.pipe);
        assert_eq!(line.port, Some(0));
        assert_eq!(line.urls, ["data:,"]);
        assert_eq!(line.flags, ["--lang=de", "--mute-audio"]);

        let with_window = parse("--headless --remote-debugging-pipe").unwrap();
        assert_eq!(with_window.urls, ["about:blank"]);
        let without_window = parse("--headless --no-startup-window").unwrap();
        assert!(without_window.urls.is_empty());
    }

    #[test]
    fn what_a_shared_chrome_cannot_do_is_named() {
        for (line, named) in [
            ("--user-data-dir=/keep --version", "--version"),
            (
                "--headless --screenshot=a.png http://a.test",
                "--screenshot",
            ),
            (
                "--headless --user-data-dir=/tmp/karma-1/mine",
                "/tmp/karma-1/mine",
            ),
            ("--remote-debugging-port=9222", "everyday"),
            ("--headless --load-extension=/x", "--load-extension"),
            ("--headless --remote-debugging-pipe=cbor", "cbor"),
            ("--headless --remote-debugging-address=0.0.0.0", "0.0.0.0"),
            ("--headless --remote-debugging-port=many", "many"),
            ("--headless index.html", "index.html"),
            ("--headless -- --lang=de", "--lang=de"),
        ] {
            let reason = parse(line).unwrap_err().to_string();
            assert!(reason.contains(named), "{line}");
        }
    }

    #[test]
    fn a_chrome_of_its_own_takes_any_profile_flag_and_address() {
        let unshared = |line: &str| {
            let args: Vec<_> = line.split(' ').map(String::from).collect();
            CommandLine::parse_unshared(&args)
        };
        let line = unshared("--user-data-dir=/keep --load-extension=x a.html").unwrap();
        assert_eq!(line.flags, ["--load-extension=x"]);
        assert_eq!(line.urls, ["a.html"]);
        assert!(!line.has_throwaway_profile());

        for refused in [
            "--user-data-dir=/keep --dump-dom",
            "--load-extension=x",
            "--headless --remote-debugging-pipe=cbor",
            "--headless -- --proxy-server=x",
        ] {
            assert!(unshared(refused).is_err(), "{refused}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn no_flag_is_dropped_and_no_reserved_one_passes(
            args in prop::collection::vec("--?(x|lang|remote-debugging-(port|y)|User-Data-Dir|app)(=[0-9=é]{0,3})?", 0..5),
        ) {
            if let Ok(line) = parse(&format!("--headless {}", args.join(" "))) {
                let ports = args.iter().filter(|arg| arg.contains("debugging-port")).count();
                prop_assert_eq!(line.flags.len() + ports, args.len() + 1);
                prop_assert!(!line.flags.iter().any(|flag| flags::is_reserved(flag)));
            }
        }
    }
}
