//! `config.toml`. Every key is optional.

mod accounts;
mod agents;
mod network;
mod unknown_keys;

use std::{
    collections::BTreeMap,
    fs, io,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use tabmux_chrome::flags;
use tabmux_logins::{BRANDS, Rules, Site};
use tabmux_mux::Jar;
use tabmux_os::Os;

pub use self::{
    accounts::{Account, ExtensionId},
    agents::{ConfirmLogins, PLAYWRIGHT_MCP},
    network::{Overrides, PublicHost, SocketForwarding},
};
use crate::{
    home::{Home, expand_tilde},
    name::Name,
    problem::{Problem, Result},
    refusal,
    units::{Days, Hours, Megabytes, Minutes, Seconds},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    #[serde(deserialize_with = "path")]
    pub chrome: Option<PathBuf>,
    #[serde(deserialize_with = "chrome_args")]
    pub chrome_args: Vec<String>,
    pub headless: Option<bool>,
    pub allow_unproxied_udp: bool,
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    pub open_port: Option<u16>,
    #[serde(deserialize_with = "some_address")]
    pub ui_listen: Option<SocketAddr>,
    pub public_host: Option<PublicHost>,
    pub node: Option<Name>,
    #[serde(deserialize_with = "path")]
    pub tls_cert: Option<PathBuf>,
    #[serde(deserialize_with = "path")]
    pub tls_key: Option<PathBuf>,
    #[serde(deserialize_with = "path")]
    pub admin_token_file: Option<PathBuf>,
    #[serde(deserialize_with = "path")]
    pub data_root: Option<PathBuf>,
    pub launch_timeout_seconds: Seconds,
    pub session_idle_minutes: Minutes,
    pub command_log_size: u16,
    pub history_days: Days,
    pub history_max_mb: Megabytes,
    pub drain_seconds: Seconds,
    pub ask_command: Option<String>,
    pub link_grace_seconds: Seconds,
    pub socket_forwarding: SocketForwarding,
    #[serde(deserialize_with = "agents::word")]
    pub default_jar: Jar,
    /// The server behind `tabmux mcp`, as a program and its arguments.
    #[serde(deserialize_with = "agents::command")]
    pub mcp_command: Vec<String>,
    #[serde(deserialize_with = "agents::word")]
    pub confirm_logins: ConfirmLogins,
    pub max_browsers: usize,
    pub max_leases: usize,
    pub max_tabs_per_lease: usize,
    pub min_free_memory_mb: u64,
    pub linger_seconds: Seconds,
    pub idle_minutes: Minutes,
    pub daemon_idle_seconds: Seconds,
    pub max_backlog_mb: Megabytes,
    pub owner_process_names: Vec<String>,
    pub origin_command: Option<String>,
    #[serde(deserialize_with = "path")]
    pub downloads_dir: Option<PathBuf>,

    #[serde(deserialize_with = "path")]
    pub main_chrome_dir: Option<PathBuf>,
    pub site_cookie_source: String,
    pub allowed_sites: Option<Vec<Site>>,
    pub denied_sites: Vec<Site>,
    /// Says which key looks like a site rule but is none, if the file has such a key.
    #[serde(skip)]
    pub doubtful_site_rule: Option<String>,

    pub accounts: BTreeMap<Name, Account>,
    #[serde(deserialize_with = "path")]
    pub registry: Option<PathBuf>,
    pub account_detector: Option<String>,
    pub extension_id: ExtensionId,
    pub device_id_key: String,
    #[serde(deserialize_with = "accounts::globs")]
    pub claude_hosts: Vec<Site>,
    pub claude_url: String,
    pub web_store_url: String,
    pub identity_refresh_hours: Hours,
    pub identity_refresh_seconds: Seconds,
    #[serde(deserialize_with = "path")]
    pub native_messaging_hosts: Option<PathBuf>,
    #[serde(deserialize_with = "path")]
    pub chrome_app_src: Option<PathBuf>,
    #[serde(deserialize_with = "path")]
    pub apps_dir: Option<PathBuf>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            chrome: None,
            chrome_args: Vec::new(),
            headless: None,
            allow_unproxied_udp: false,
            listen: (Ipv4Addr::LOCALHOST, 9334).into(),
            open_port: None,
            ui_listen: None,
            public_host: None,
            node: None,
            tls_cert: None,
            tls_key: None,
            admin_token_file: None,
            data_root: None,
            launch_timeout_seconds: Seconds::new(30),
            session_idle_minutes: Minutes::new(30),
            command_log_size: 200,
            history_days: Days::new(7),
            history_max_mb: Megabytes::new(200),
            drain_seconds: Seconds::new(0),
            ask_command: None,
            link_grace_seconds: Seconds::new(60),
            socket_forwarding: SocketForwarding::default(),
            default_jar: Jar::Shared,
            mcp_command: ["npx", "--yes", "--prefer-offline", PLAYWRIGHT_MCP]
                .map(String::from)
                .into(),
            confirm_logins: ConfirmLogins::Mcp,
            max_browsers: 16,
            max_leases: 500,
            max_tabs_per_lease: 128,
            min_free_memory_mb: 256,
            linger_seconds: Seconds::new(60),
            idle_minutes: Minutes::new(120),
            daemon_idle_seconds: Seconds::new(60),
            max_backlog_mb: Megabytes::new(64),
            owner_process_names: ["claude", "codex", "cursor-agent", "gemini"]
                .map(String::from)
                .into(),
            origin_command: None,
            downloads_dir: None,
            main_chrome_dir: None,
            site_cookie_source: "last-used".to_owned(),
            allowed_sites: None,
            denied_sites: Vec::new(),
            doubtful_site_rule: None,
            accounts: BTreeMap::new(),
            registry: None,
            account_detector: None,
            extension_id: "fcoeoabgfenejglbffodgkkbkcdhcgfn"
                .parse()
                .expect("a valid id"),
            device_id_key: "bridgeDeviceId".to_owned(),
            claude_hosts: ["claude.ai", "claude.com", "claudeusercontent.com"]
                .iter()
                .flat_map(|host| host.parse())
                .collect(),
            claude_url: "https://claude.ai".to_owned(),
            web_store_url: "https://chromewebstore.google.com".to_owned(),
            identity_refresh_hours: Hours::new(24),
            identity_refresh_seconds: Seconds::new(90),
            native_messaging_hosts: None,
            chrome_app_src: None,
            apps_dir: None,
        }
    }
}

impl Config {
    /// The config, and a warning for each key or flag that is ignored. Blocks.
    pub fn load(home: &Home) -> Result<(Self, Vec<String>)> {
        let file = &home.config_file;
        let text = match fs::read_to_string(file) {
            Ok(text) => text,
            Err(error) if error.kind() == io::ErrorKind::NotFound && !home.config_named => {
                String::new()
            }
            Err(error) => {
                let next =
                    "It must be a readable file, saved as UTF-8. TABMUX_CONFIG names another one.";
                return Err(Problem::invalid(
                    format!("cannot read the config file {}: {error}", file.display()),
                    next,
                ));
            }
        };
        Self::parse(&text, file).map_err(|error| explain_bad_file(&text, file, &error))
    }

    /// Resolving a host name in `listen` or `ui_listen` may take a while. Blocks.
    pub fn parse(text: &str, file: &Path) -> Result<(Self, Vec<String>), toml::de::Error> {
        let mut config: Self = toml::from_str(text)?;
        config.resolve_paths(file.parent().unwrap_or(file));

        let given: toml::Table = text.parse()?;
        let mut warnings = unknown_keys::warnings(&given, &Self::default().entries(), file);
        config.doubtful_site_rule = unknown_keys::doubtful_site_rule(&given, file);
        if let Some(doubt) = &config.doubtful_site_rule {
            warnings.push(format!("no login is copied while {doubt}."));
        }
        for flag in &config.chrome_args {
            if flags::shares_renderers(flag) {
                warnings.push(shared_renderer_warning(flag, file));
            }
        }
        Ok((config, warnings))
    }

    /// A relative path in the file is relative to the file's folder.
    fn resolve_paths(&mut self, folder: &Path) {
        // A bare name is a command on PATH.
        if let Some(chrome) = &mut self.chrome
            && chrome.components().count() > 1
        {
            *chrome = folder.join(&chrome);
        }
        let paths = [
            &mut self.downloads_dir,
            &mut self.main_chrome_dir,
            &mut self.registry,
            &mut self.native_messaging_hosts,
            &mut self.chrome_app_src,
            &mut self.apps_dir,
            &mut self.tls_cert,
            &mut self.tls_key,
            &mut self.admin_token_file,
            &mut self.data_root,
        ];
        for path in paths.into_iter().flatten() {
            *path = folder.join(&path);
        }
    }

    /// Where each brand of browser keeps its profiles, best first.
    pub fn usual_chrome_dirs() -> impl Iterator<Item = PathBuf> {
        let base = if Os::CURRENT == Os::Windows {
            dirs::data_local_dir()
        } else {
            dirs::config_dir()
        };
        let base = base.unwrap_or_default();
        BRANDS
            .iter()
            .map(move |brand| base.join(brand.folder(Os::CURRENT)))
    }

    /// The configured one, or the first that has been used. Blocks.
    pub fn main_chrome_dir(&self) -> PathBuf {
        if let Some(configured) = &self.main_chrome_dir {
            return configured.clone();
        }
        for dir in Self::usual_chrome_dirs() {
            // A folder that tabmux may not look into counts as used, or another browser's logins would stand in for its own.
            if dir.exists() && refusal::may_exist(&dir.join("Local State")) {
                return dir;
            }
        }
        Self::usual_chrome_dirs().next().unwrap_or_default()
    }

    /// The site rules. They are not known while a key looks like one but is none, and then nothing may go by them.
    pub fn rules(&self) -> Result<Rules> {
        if let Some(doubt) = &self.doubtful_site_rule {
            return Err(Problem::invalid(
                format!("no login is copied or used while {doubt}"),
                "Correct, move or remove that line. `tabmux config` then shows the rules in force.",
            ));
        }
        let mut reserved = Self::default().claude_hosts;
        reserved.extend(self.claude_hosts.clone());
        // Anthropic's Console session can make API keys, so no browser gets it unless `claude_hosts` says so.
        reserved.push("anthropic.com".parse().expect("a valid site"));
        Ok(Rules {
            allowed: self.allowed_sites.clone(),
            denied: self.denied_sites.clone(),
            reserved,
        })
    }

    /// Whether a cookie with this domain is part of an account's login.
    pub fn is_claudes(&self, domain: &str) -> bool {
        self.claude_hosts
            .iter()
            .any(|host| host.covers(domain.trim_start_matches('.')))
    }

    /// Whether the daemon has a port for callers who cannot run a command to start it.
    pub fn serves_others(&self) -> bool {
        self.open_port.is_some() || !self.listen.ip().is_loopback()
    }

    /// Every key with its value. An unset one is `null`.
    pub fn entries(&self) -> serde_json::Map<String, serde_json::Value> {
        match serde_json::to_value(self) {
            Ok(serde_json::Value::Object(entries)) => entries,
            _ => serde_json::Map::new(),
        }
    }
}

fn explain_bad_file(text: &str, file: &Path, error: &toml::de::Error) -> Problem {
    let cause = error.to_string();
    let what = format!("bad config file {}\n{}", file.display(), cause.trim_end());
    // A rule that was added at the end of the file may have landed in an account's table, whose heading is then blamed.
    if let Ok(given) = text.parse()
        && let Some(doubt) = unknown_keys::doubtful_site_rule(&given, file)
    {
        return Problem::invalid(what, format!("First mend this: {doubt}."));
    }
    let next = "Correct or remove that line. `tabmux config` then shows the settings in force.";
    Problem::invalid(what, next)
}

fn shared_renderer_warning(flag: &str, file: &Path) -> String {
    // A list of features loses only the entries that do the harm.
    let is_feature_list = flags::name(flag).to_lowercase().ends_with("-features");
    let part = if is_feature_list { "part of " } else { "" };
    format!(
        "{part}{flag:?} in chrome_args in {} is left out: it would let leases share a renderer, where one could stall or change another's pages.",
        file.display()
    )
}

fn path<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<PathBuf>, D::Error> {
    let text = String::deserialize(deserializer)?;
    match text.trim() {
        "" => Ok(None),
        text => Ok(Some(expand_tilde(text))),
    }
}

fn chrome_args<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let mut accepted = Vec::new();
    for arg in Vec::<String>::deserialize(deserializer)? {
        let arg = arg.trim();
        if arg.is_empty() {
            continue;
        }
        if !arg.starts_with('-') {
            return Err(D::Error::custom(format!(
                "{arg:?} is no flag; write each as \"--name=value\""
            )));
        }
        if flags::is_reserved(arg) {
            return Err(D::Error::custom(format!(
                "{arg} is not allowed: tabmux chooses the profile and opens no debug port. See --keep and --port of `tabmux up`"
            )));
        }
        accepted.push(arg.to_owned());
    }
    Ok(accepted)
}

/// Takes `HOST:PORT`, a port alone, or a pasted URL.
fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text.trim().to_lowercase(),
        other => other.to_string(),
    };
    network::parse_address(&text, Ipv4Addr::LOCALHOST).map_err(D::Error::custom)
}

fn some_address<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<SocketAddr>, D::Error> {
    address(deserializer).map(Some)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn parse(text: &str) -> Result<(Config, Vec<String>), String> {
        Config::parse(text, "/c/config.toml".as_ref()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let clean =
            parse("listen = \"127.0.0.1:7\"\nchrome_args = [\"--lang=de\"]\nidle_minutes = 5\n")
                .unwrap();
        for listen in [
            "7",
            "\"7\"",
            "\":7\"",
            "\" LocalHost:7 \"",
            "\"http://127.0.0.1:7/\"",
        ] {
            let text = format!(
                "\u{feff}\r\n  listen={listen} \r\n\r\nchrome_args = [' --lang=de ', '']\r\nidle_minutes = 5.0"
            );
            assert_eq!(parse(&text).unwrap(), clean, "{listen}");
        }
        assert_eq!(parse("").unwrap(), (Config::default(), vec![]));
    }

    #[test]
    fn an_unknown_key_names_the_nearest() {
        let (config, warnings) = parse("Headless = true\nlinger_secs = 1").unwrap();
        assert_eq!(config, Config::default());
        assert!(
            warnings[0].ends_with("\"headless\".") && warnings[1].ends_with("\"linger_seconds\"."),
            "{warnings:?}"
        );
    }

    #[test]
    fn a_flag_that_would_share_renderers_gets_a_warning() {
        let text = "chrome_args = ['--lang=de', '--single-process', '--disable-features=A,DisableProcessReuse']";
        let (_, warnings) = parse(text).unwrap();
        assert_eq!(warnings.len(), 2, "{warnings:?}");
        assert!(warnings[0].starts_with("\"--single-process\" in chrome_args"));
        assert!(warnings[1].starts_with("part of \"--disable-features=A,DisableProcessReuse\""));
        for warning in warnings {
            assert!(warning.contains("is left out") && warning.contains("share a renderer"));
        }
    }

    #[test]
    fn a_bad_value_names_its_line_and_the_cause() {
        for (line, cause) in [
            ("idle_minutes = -1", "from 0 to"),
            ("linger_seconds = nan", "from 0 to"),
            ("headless = \"yes\"", "boolean"),
            ("listen = \"example.com\"", "an address like"),
            ("listen = 70000", "an address like"),
            (
                "chrome_args = [\"--remote-debugging-port=1\"]",
                "no debug port",
            ),
            ("chrome_args = [\"--lang\", \"de\"]", "is no flag"),
        ] {
            let error = parse(&format!("# a comment\n{line}")).unwrap_err();
            assert!(error.contains("line 2") && error.contains(cause), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]


        #[test]
        fn any_address_reads_back(ip: std::net::IpAddr, port: u16) {
            let address = SocketAddr::new(ip, port);
            prop_assert_eq!(parse(&format!("listen = \"{address}\"")).unwrap().0.listen, address);
        }
    }
}
