//! The settings for other machines, and the flags of `tabmux serve` that override them.

use std::{
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    path::PathBuf,
    str::FromStr,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use url::Url;

use super::Config;
use crate::{
    home::expand_tilde,
    name::Name,
    units::{Minutes, Seconds, Time},
};

/// A host, perhaps with a port, or a whole base URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicHost {
    pub host: String,
    pub port: Option<u16>,
    /// Set if a scheme was given.
    pub secure: Option<bool>,
}

impl FromStr for PublicHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_lowercase();
        let (scheme, rest) = match text.split_once("://") {
            Some((scheme, rest)) => (Some(scheme), rest),
            None => (None, text.as_str()),
        };
        // A scheme with no default port keeps any port.
        let url = match Url::parse(&format!("any://{rest}")) {
            Ok(url) if url.has_host() => url,
            _ => {
                return Err(
                    "expected a host name, HOST:PORT, or a URL such as https://desktop.example",
                );
            }
        };
        Ok(Self {
            host: url.host_str().unwrap_or_default().to_owned(),
            port: url.port(),
            secure: scheme.map(|scheme| scheme == "https" || scheme == "wss"),
        })
    }
}

impl TryFrom<String> for PublicHost {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<PublicHost> for String {
    fn from(PublicHost { host, port, secure }: PublicHost) -> Self {
        let scheme = match secure {
            Some(true) => "https://",
            Some(false) => "http://",
            None => "",
        };
        match port {
            Some(port) => format!("{scheme}{host}:{port}"),
            None => format!("{scheme}{host}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SocketForwarding {
    pub enabled: bool,
    pub watch_paths: Vec<String>,
    /// Empty keeps each socket's folder.
    pub container_path_prefix: String,
    pub scan_interval_ms: u32,
    pub max_socket_forwards: usize,
}

impl Default for SocketForwarding {
    fn default() -> Self {
        Self {
            enabled: true,
            watch_paths: Vec::new(),
            container_path_prefix: String::new(),
            scan_interval_ms: 1000,
            max_socket_forwards: 16,
        }
    }
}

#[derive(Clone, Default, clap::Args)]
pub struct Overrides {
    /// Where to listen. `:9000` is every interface [default: `listen`]
    #[arg(long, visible_alias = "listen", value_name = "ADDRESS", value_parser = listener)]
    proxy_addr: Option<SocketAddr>,
    /// A second listener, which takes the API and the dashboard from the first [default: `ui_listen`]
    #[arg(long, value_name = "ADDRESS", value_parser = listener)]
    ui_addr: Option<SocketAddr>,
    /// The browser's executable [default: `chrome`]
    #[arg(long, value_name = "PATH")]
    chrome_bin: Option<String>,
    /// The folder of kept browsers' profiles [default: `data_root`]
    #[arg(long, value_name = "DIR", value_parser = absolute)]
    data_root: Option<PathBuf>,
    /// The host, HOST:PORT or base URL in the URLs that are given out [default: the one that the caller used]
    #[arg(long, value_name = "HOST")]
    public_host: Option<PublicHost>,
    /// How long Chrome gets to start, such as 15s [default: `launch_timeout_seconds`]
    #[arg(long, value_name = "TIME", value_parser = time::<1>)]
    launch_timeout: Option<Seconds>,
    /// Stop a browser that was dialled by name after this long with no connection, such as 1h [default: `session_idle_minutes`]
    #[arg(long, value_name = "TIME", value_parser = time::<60>)]
    idle_ttl: Option<Minutes>,
    /// How many calls each browser's command log holds [default: `command_log_size`]
    #[arg(long, value_name = "N")]
    command_log_size: Option<u16>,
    /// On a signal, close every browser, or with =false none [default: all but those dialled by name]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = clap::builder::BoolishValueParser::new())]
    pub shutdown_kills_browsers: Option<bool>,
    /// Serve callers with no token, for a trusted tunnel. They reach only the browsers that were made over the network
    #[arg(long)]
    pub no_auth: bool,
    /// A PEM file with the certificate chain [default: `tls_cert`]
    #[arg(long, value_name = "FILE", value_parser = absolute)]
    tls_cert: Option<PathBuf>,
    /// A PEM file with its key [default: `tls_key`]
    #[arg(long, value_name = "FILE", value_parser = absolute)]
    tls_key: Option<PathBuf>,
    /// This host's name in a fleet, which its URLs then carry [default: `node`]
    #[arg(long, value_name = "NAME")]
    node: Option<Name>,
}

impl Overrides {
    pub fn applied_to(&self, config: Config) -> Config {
        let flags = self.clone();
        Config {
            listen: flags.proxy_addr.unwrap_or(config.listen),
            ui_listen: flags.ui_addr.or(config.ui_listen),
            chrome: flags
                .chrome_bin
                .map(|path| expand_tilde(path.trim()))
                .or(config.chrome),
            data_root: flags.data_root.or(config.data_root),
            public_host: flags.public_host.or(config.public_host),
            launch_timeout_seconds: flags
                .launch_timeout
                .unwrap_or(config.launch_timeout_seconds),
            session_idle_minutes: flags.idle_ttl.unwrap_or(config.session_idle_minutes),
            command_log_size: flags.command_log_size.unwrap_or(config.command_log_size),
            tls_cert: flags.tls_cert.or(config.tls_cert),
            tls_key: flags.tls_key.or(config.tls_key),
            node: flags.node.or(config.node),
            ..config
        }
    }
}

/// Takes `HOST:PORT`, a port alone, or a pasted URL. `bare` is what `:PORT` means.
pub(super) fn parse_address(text: &str, bare: Ipv4Addr) -> Result<SocketAddr, &'static str> {
    let text = text.trim().to_lowercase();
    let authority = text
        .rsplit("://")
        .next()
        .unwrap_or_default()
        .trim_end_matches('/')
        .replace("localhost", "127.0.0.1");
    let authority = match authority.find(':') {
        None => format!("127.0.0.1:{authority}"),
        Some(0) => format!("{bare}{authority}"),
        Some(_) => authority,
    };
    const EXPECTED: &str = "expected an address like \"127.0.0.1:9334\"";
    let mut addresses = authority.to_socket_addrs().map_err(|_| EXPECTED)?;
    addresses.next().ok_or(EXPECTED)
}

fn listener(text: &str) -> Result<SocketAddr, &'static str> {
    parse_address(text, Ipv4Addr::UNSPECIFIED)
}

fn absolute(text: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(expand_tilde(text.trim()))
}

/// Takes a time with its unit, as a Go program would.
fn time<const UNIT: u32>(text: &str) -> Result<Time<UNIT>, &'static str> {
    const EXPECTED: &str = "expected a time with its unit, such as 15s, 30m or 1h30m";
    let text = text.trim().to_lowercase();
    if text == "0" {
        return Ok(Time::new(0));
    }
    let span: jiff::SignedDuration = text.parse().map_err(|_| EXPECTED)?;
    let duration = Duration::try_from(span).map_err(|_| EXPECTED)?;
    Time::try_from(duration)
}
