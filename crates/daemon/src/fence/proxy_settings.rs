//! Which proxy leads to an address, by a lease's `--proxy` or by Chrome's flags and variables.

use tabmux_base::proxy::{Protocol, ProxyServer, Upstream};
use tabmux_chrome::{Launch, flags};

use super::{bypass::BypassRules, hosts::is_loopback};

const PROXY_VARIABLES: [&str; 3] = ["all_proxy", "http_proxy", "https_proxy"];

/// Each list is tried in order.
#[derive(Default)]
pub(super) struct ProxySettings {
    http: Vec<Upstream>,
    https: Vec<Upstream>,
    /// This is for a scheme whose own list is empty.
    others: Vec<Upstream>,
    bypass: BypassRules,
    /// Whether these leave nothing to the desktop's settings, which Chrome may follow in place of variables.
    pub is_given: bool,
}

impl ProxySettings {
    pub(super) fn of_lease(upstream: &Upstream) -> Self {
        let mut settings = Self {
            others: vec![upstream.clone()],
            is_given: true,
            ..Self::default()
        };
        if takes_loopback(upstream) {
            settings.bypass = BypassRules::from_flag("<-loopback>");
        }
        settings
    }

    /// Fails, with the cause, if they cannot be followed.
    pub(super) fn of_chrome(launch: &Launch) -> Result<Self, String> {
        let flag = |name: &str| flags::value(&launch.flags, name);
        if flag("--no-proxy-server").is_some() {
            return Ok(Self::of_lease(&Upstream::Direct));
        }
        let uses_script =
            flag("--proxy-pac-url").is_some() || flag("--proxy-auto-detect").is_some();
        if uses_script || (flag("--proxy-server").is_none() && is_set(launch, "auto_proxy")) {
            return Err(
                "its Chrome finds its proxy with a PAC script, which tabmux cannot follow".into(),
            );
        }
        let Some(servers) = flag("--proxy-server") else {
            return Self::from_variables(launch);
        };
        let mut settings = Self::from_flag(servers)?;
        settings.bypass = BypassRules::from_flag(flag("--proxy-bypass-list").unwrap_or_default());
        Ok(settings)
    }

    /// `servers` is one list for everything, or one for each scheme, as in `http=a:1,direct://;socks=b:2`.
    fn from_flag(servers: &str) -> Result<Self, String> {
        let parse = |list, usual| parse_list(list, usual, "--proxy-server");
        let mut settings = Self {
            is_given: true,
            ..Self::default()
        };
        for part in servers.split(';').map(str::trim) {
            let Some((scheme, list)) = split_scheme(part) else {
                // Chrome reads no further, and passes over such a list after one for a scheme.
                if !part.is_empty() && settings.all().next().is_none() {
                    settings.others = parse(part, Protocol::Http)?;
                    break;
                }
                continue;
            };
            match scheme.as_str() {
                "http" => settings.http.extend(parse(list, Protocol::Http)?),
                "https" => settings.https.extend(parse(list, Protocol::Http)?),
                "socks" => settings.others.extend(parse(list, Protocol::Socks4)?),
                "ftp" => {}
                _ => return Err("--proxy-server has a proxy for an unknown scheme".into()),
            }
        }
        Ok(settings)
    }

    fn from_variables(launch: &Launch) -> Result<Self, String> {
        let parse = |name, usual| match variable(launch, name).as_str() {
            "" => Ok(Vec::new()),
            text => Ok::<_, String>(vec![parse_one(text, usual, name)?]),
        };
        let mut settings = Self {
            others: parse("all_proxy", Protocol::Http)?,
            bypass: BypassRules::from_variable(&variable(launch, "no_proxy")),
            ..Self::default()
        };
        if settings.others.is_empty() {
            settings.http = parse("http_proxy", Protocol::Http)?;
            settings.https = parse("https_proxy", Protocol::Http)?;
        }
        if settings.all().next().is_none() {
            let protocol = match variable(launch, "SOCKS_VERSION").as_str() {
                "4" => Protocol::Socks4,
                _ => Protocol::Socks5,
            };
            settings.others = parse("SOCKS_SERVER", protocol)?;
        }
        let has_both = !settings.http.is_empty() && !settings.https.is_empty();
        settings.is_given = has_both || !settings.others.is_empty();
        Ok(settings)
    }

    fn all(&self) -> impl Iterator<Item = &Upstream> {
        self.http.iter().chain(&self.https).chain(&self.others)
    }

    fn servers(&self) -> Vec<&ProxyServer> {
        let mut servers = Vec::new();
        for upstream in self.all() {
            if let Upstream::Proxy(server) = upstream {
                servers.push(server);
            }
        }
        servers
    }

    /// The proxy that takes every scheme and every host but loopback, if one does.
    pub(super) fn sole_server(&self) -> Option<&ProxyServer> {
        let is_for_all =
            self.http.is_empty() && self.https.is_empty() && self.bypass.names_no_host();
        match &self.others[..] {
            [Upstream::Proxy(server)] if is_for_all => Some(server),
            _ => None,
        }
    }

    /// Whether no proxy leads to this host, or to any below it, whatever the scheme and the port.
    pub(super) fn is_always_direct(&self, host: &str) -> bool {
        self.servers().is_empty() || (is_loopback(host) && !self.bypass.may_proxy_loopback())
    }

    /// The ways to try, in order. There is always one.
    pub(super) fn ways_to(&self, host: &str, port: u16, is_tunnel: bool) -> &[Upstream] {
        const DIRECT: &[Upstream] = &[Upstream::Direct];
        let scheme = if is_tunnel { "https" } else { "http" };
        if self.bypass.cover(scheme, host, port) {
            return DIRECT;
        }
        let lists = match (is_tunnel, port) {
            (false, _) => vec![&self.http, &self.others],
            (true, 443) => vec![&self.https, &self.others],
            // It may be a WebSocket, for which Chrome takes any proxy that there is.
            (true, _) => vec![&self.https, &self.others, &self.http],
        };
        match lists.into_iter().find(|list| !list.is_empty()) {
            Some(list) => list,
            None => DIRECT,
        }
    }
}

/// Whether `localhost` goes through a lease's proxy too. To a proxy elsewhere it would mean another machine.
pub fn takes_loopback(upstream: &Upstream) -> bool {
    matches!(upstream, Upstream::Proxy(server) if is_loopback(&server.host))
}

/// The variables from which this Chrome would take a proxy, and whose password it would drop.
pub fn variables_with_password(launch: &Launch) -> Vec<&'static str> {
    let has_flag = |name: &str| flags::value(&launch.flags, name).is_some();
    let overruling = [
        "--no-proxy-server",
        "--proxy-server",
        "--proxy-pac-url",
        "--proxy-auto-detect",
    ];
    if overruling.into_iter().any(has_flag) || is_set(launch, "auto_proxy") {
        return Vec::new();
    }
    let mut names = Vec::from(PROXY_VARIABLES);
    names.retain(|name| variable(launch, name).contains('@'));
    names
}

/// Splits `http=LIST`. An equals sign in a password does not count.
fn split_scheme(part: &str) -> Option<(String, &str)> {
    let (scheme, list) = part.split_once('=')?;
    let scheme = scheme.trim().to_ascii_lowercase();
    if scheme.contains(':') {
        return None;
    }
    Some((scheme, list))
}

fn parse_list(list: &str, usual: Protocol, source: &str) -> Result<Vec<Upstream>, String> {
    let mut ways = Vec::new();
    for text in list.split(',') {
        if !text.trim().is_empty() {
            ways.push(parse_one(text, usual, source)?);
        }
    }
    Ok(ways)
}

fn parse_one(text: &str, usual: Protocol, source: &str) -> Result<Upstream, String> {
    Upstream::parse(text, usual).map_err(|why| format!("in {source}, {why}"))
}

fn is_set(launch: &Launch, name: &str) -> bool {
    !variable(launch, name).is_empty()
}

/// A variable of Chrome's, as it is spelled or else in upper case. One that is not set is empty.
fn variable(launch: &Launch, name: &str) -> String {
    for spelling in [name.to_owned(), name.to_uppercase()] {
        // Chrome has the daemon's own value of any variable that its launch does not name.
        let value = match launch.env.get(&spelling) {
            Some(value) => value.clone(),
            None => std::env::var(&spelling).unwrap_or_default(),
        };
        if !value.trim().is_empty() {
            return value;
        }
    }
    String::new()
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// Words that start with dashes are flags, and the others are variables.
    pub(in crate::fence) fn launch(words: &str) -> Launch {
        let mut launch = Launch::default();
        for name in PROXY_VARIABLES
            .into_iter()
            .chain(["no_proxy", "auto_proxy"])
        {
            launch.env.insert(name.to_owned(), String::new());
            launch.env.insert(name.to_uppercase(), String::new());
        }
        for word in words.split('|').filter(|word| !word.is_empty()) {
            match word.split_once('=') {
                Some((name, value)) if !word.starts_with('-') => {
                    launch.env.insert(name.to_owned(), value.to_owned());
                }
                _ => launch.flags.push(word.to_owned()),
            }
        }
        launch
    }

    #[test]
    fn every_spelling_of_a_proxy_is_followed() {
        for (words, to_http, to_https) in [
            ("", "direct", "direct"),
            ("--proxy-server=p:1", "http://p:1", "http://p:1"),
            ("--proxy-server=https://p", "https://p:443", "https://p:443"),
            ("--proxy-server=socks://p:1", "socks5://p:1", "socks5://p:1"),
            ("--proxy-server=socks=p:1", "socks4://p:1", "socks4://p:1"),
            (
                "--proxy-server=http=p:1; https=q:2",
                "http://p:1",
                "http://q:2",
            ),
            ("--proxy-server=http=p:1", "http://p:1", "direct"),
            (
                "--proxy-server=https=p:1;socks=socks5://q:2",
                "socks5://q:2",
                "http://p:1",
            ),
            (
                "--proxy-server=p:1,direct://",
                "http://p:1 direct",
                "http://p:1 direct",
            ),
            (
                "--proxy-server=p:1|--proxy-bypass-list=*.test",
                "direct",
                "direct",
            ),
            (
                "--proxy-server=p:1|all_proxy=q:2",
                "http://p:1",
                "http://p:1",
            ),
            ("--no-proxy-server|all_proxy=q:2", "direct", "direct"),
            (
                "all_proxy=socks://p:1|http_proxy=q:2",
                "socks5://p:1",
                "socks5://p:1",
            ),
            ("HTTPS_PROXY=http://u:pw@p:1/", "direct", "http://p:1"),
            ("http_proxy=p:1|no_proxy=test", "direct", "direct"),
            ("SOCKS_SERVER=p:1", "socks5://p:1", "socks5://p:1"),
            (
                "SOCKS_SERVER=p:1|SOCKS_VERSION=4",
                "socks4://p:1",
                "socks4://p:1",
            ),
        ] {
            let settings = ProxySettings::of_chrome(&launch(words)).unwrap();
            let ways = |port, is_tunnel| {
                let ways = settings.ways_to("a.test", port, is_tunnel);
                let names: Vec<_> = ways.iter().map(Upstream::to_string).collect();
                names.join(" ")
            };
            assert_eq!(
                [ways(80, false), ways(443, true)],
                [to_http, to_https],
                "{words}"
            );
        }
    }

    #[test]
    fn a_proxy_for_some_traffic_is_neither_the_sole_one_nor_all_that_chrome_would_use() {
        for (words, is_sole, is_given) in [
            (
                "--proxy-server=p|--proxy-bypass-list=<-loopback>",
                true,
                true,
            ),
            ("--proxy-server=p|--proxy-bypass-list=a.test", false, true),
            ("--proxy-server=p,direct://", false, true),
            ("https_proxy=p", false, false),
            ("https_proxy=p|http_proxy=q", false, true),
        ] {
            let settings = ProxySettings::of_chrome(&launch(words)).unwrap();
            assert_eq!(
                (settings.sole_server().is_some(), settings.is_given),
                (is_sole, is_given),
                "{words}"
            );
        }
    }

    #[test]
    fn one_that_cannot_be_followed_is_refused() {
        for (words, cause) in [
            ("--proxy-pac-url=http://a.test/", "PAC"),
            ("--proxy-auto-detect", "PAC"),
            ("auto_proxy=http://a.test/", "PAC"),
            ("--proxy-server=quic://p:1", "scheme"),
            ("--proxy-server=ws=p:1", "scheme"),
            ("https_proxy=p:port", "https_proxy"),
        ] {
            let outcome = ProxySettings::of_chrome(&launch(words));
            assert!(outcome.is_err_and(|why| why.contains(cause)), "{words}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn a_flag_that_names_a_proxy_never_comes_to_nothing(
            servers in "((http|https|socks|x)=)?((http|https|socks|socks4|quic)://)?p(:[0-9x])?([,;] ?)?",
        ) {
            if let Ok(settings) = ProxySettings::from_flag(&servers) {
                prop_assert_eq!(settings.servers().len(), 1);
            }
        }
    }
}
