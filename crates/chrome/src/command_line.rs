//! Reads the command line that a launcher gives Chrome, and decides whether a shared Chrome can stand for it.

use std::path::{Path, PathBuf};

use crate::flags;

/// How launchers name the profile folders that they make and delete. Any other folder may be meant to last.
const THROWAWAY_PROFILES: [&str; 11] = [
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
];

/// Flags with which Chrome does one thing and exits.
#[rustfmt::skip]
const ONE_SHOTS: [&str; 11] = [
    "--version", "--product-version", "--help", "--h", "--screenshot", "--print-to-pdf", "--dump-dom", "--repl",
    "--pack-extension", "--credits", "--type",
];

/// Flags that do nothing in a private jar, or that act once, as the process starts or ends.
#[rustfmt::skip]
const UNSHAREABLE: [&str; 16] = [
    "--load-extension", "--disable-extensions-except", "--enable-unsafe-extension-debugging", "--app", "--app-id",
    "--kiosk", "--profile-directory", "--restore-last-session", "--auto-open-devtools-for-tabs", "--single-process",
    "--log-net-log", "--trace-startup", "--remote-allow-origins", "--remote-debugging-address",
    "--remote-debugging-io-pipes", "--remote-debugging-socket-name",
];

/// A launch that a shared Chrome can serve.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct CommandLine {
    /// Whether the launcher speaks CDP on descriptors 3 and 4.
    pub pipe: bool,
    /// The debug port that it asks for. 0 is any.
    pub port: Option<u16>,
    pub profile: Option<PathBuf>,
    /// The first tabs.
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
        // Chrome takes one dash as well as two, and after `--` only addresses.
        let (mixed, addresses) = args.split_at(
            args.iter()
                .position(|arg| arg == "--")
                .unwrap_or(args.len()),
        );
        let (dashed, mut urls): (Vec<_>, Vec<_>) = mixed
            .iter()
            .map(|arg| arg.trim())
            .partition(|arg| arg.starts_with('-'));
        urls.extend(addresses.iter().skip(1).map(|arg| arg.trim()));
        urls.retain(|url| !url.is_empty());
        let all: Vec<_> = dashed
            .iter()
            .map(|flag| format!("--{}", flag.trim_start_matches('-')))
            .collect();
        let first_of = |listed: &[&str]| {
            all.iter()
                .map(|flag| flags::name(flag))
                .find(|name| listed.contains(name))
        };
        if let Some(flag) = first_of(&ONE_SHOTS) {
            return Err(Unshareable::OneShot(flag.to_owned()));
        }

        let mut line = Self::default();
        for flag in &all {
            let refusal = || Unshareable::Argument(flag.clone());
            match flag.split_once('=').unwrap_or((flag, "")) {
                ("--user-data-dir", dir) => {
                    line.profile = Some(dir.into()).filter(|_| !dir.is_empty())
                }
                ("--remote-debugging-port", port) => {
                    line.port = Some(port.parse().map_err(|_| refusal())?)
                }
                ("--remote-debugging-pipe", "" | "JSON") => line.pipe = true,
                ("--remote-debugging-address", "127.0.0.1" | "localhost")
                | ("--no-startup-window", _) => {}
                (name, _) if UNSHAREABLE.contains(&name) || flags::is_reserved(name) => {
                    return Err(refusal());
                }
                _ => line.flags.push(flag.clone()),
            }
        }
        match &line.profile {
            Some(dir) if !is_throwaway(dir) => return Err(Unshareable::KeptProfile(dir.clone())),
            None if !line.is_headless() => return Err(Unshareable::EverydayProfile),
            _ => {}
        }
        // Chrome guesses what anything else means, be it a host, a file or a search.
        let plain = |url: &str| {
            ["http://", "https://", "file://", "data:", "about:blank"]
                .iter()
                .any(|s| url.starts_with(s))
        };
        if let Some(odd) = urls.iter().find(|url| !plain(url)) {
            return Err(Unshareable::Argument(format!("the argument {odd:?}")));
        }
        if urls.is_empty() && first_of(&["--no-startup-window"]).is_none() {
            urls.push("about:blank");
        }
        line.urls = urls.into_iter().map(String::from).collect();
        Ok(line)
    }

    pub fn is_headless(&self) -> bool {
        self.flags
            .iter()
            .any(|flag| flags::name(flag) == "--headless")
    }
}

fn is_throwaway(profile: &Path) -> bool {
    let name = profile.file_name().unwrap_or_default().to_string_lossy();
    THROWAWAY_PROFILES
        .iter()
        .any(|prefix| name.trim_start_matches('.').starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn parse(line: &str) -> Result<CommandLine, Unshareable> {
        CommandLine::parse(&line.split(' ').map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn profile_transport_and_tabs_are_set_aside() {
        let line = parse(
            "--lang=de --user-data-dir=/t/karma-1/ -remote-debugging-port=0  data:, -mute-audio",
        )
        .unwrap();
        assert_eq!(
            (line.pipe, line.port, line.urls),
            (false, Some(0), vec!["data:,".to_owned()])
        );
        assert_eq!(line.flags, ["--lang=de", "--mute-audio"]);
        assert_eq!(
            parse("--headless --remote-debugging-pipe").unwrap().urls,
            ["about:blank"]
        );
        assert!(
            parse("--headless --no-startup-window")
                .unwrap()
                .urls
                .is_empty()
        );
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
            assert!(
                parse(line).unwrap_err().to_string().contains(named),
                "{line}"
            );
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
