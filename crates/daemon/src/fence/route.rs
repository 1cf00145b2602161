//! How the fence reaches an allowed host: in the way that Chrome, with its flags and variables, would have.

use std::net::{IpAddr, Ipv4Addr};

use axum::{
    BoxError,
    http::{Request, header},
};
use hyper_util::{
    client::proxy::matcher::{Intercept, Matcher},
    rt::TokioIo,
};
use tabmux_base::net::Duplex;
use tabmux_chrome::{Launch, flags};
use tabmux_logins::Endpoint;
use tokio::net::TcpStream;
use tokio_socks::tcp::Socks5Stream;

pub struct Route {
    /// Chooses the person's own proxy for an address, if they have one.
    upstream: Matcher,
    has_upstream: bool,
    proxies_loopback: bool,
    /// Exclusions come first, as Chrome applies them first.
    resolver_rules: Vec<ResolverRule>,
}

/// One part of `--host-resolver-rules`.
struct ResolverRule {
    pattern: String,
    /// An exclusion has none.
    replacement: Option<String>,
}

impl Route {
    /// Fails, with the cause, for a Chrome that a fence cannot hold or cannot follow.
    pub fn of(launch: &Launch) -> Result<Self, String> {
        let flag = |name: &str| flags::value(&launch.flags, name);
        let (udp_flag, udp_value) = flags::NO_UNPROXIED_UDP
            .split_once('=')
            .expect("the flag has a value");
        if flag(udp_flag) != Some(udp_value) {
            return Err("its Chrome allows unproxied UDP (allow_unproxied_udp, or a WebRTC flag), which passes any fence".into());
        }
        let uses_script = flag("--proxy-pac-url").is_some()
            || flag("--proxy-auto-detect").is_some()
            || !variable(launch, "auto_proxy").is_empty();
        if uses_script {
            return Err(
                "its Chrome finds its proxy with a PAC script, which a fence cannot follow".into(),
            );
        }
        let bypass = flag("--proxy-bypass-list").unwrap_or_default();
        let upstream = if flag("--no-proxy-server").is_some() {
            Matcher::builder().build()
        } else if let Some(servers) = flag("--proxy-server") {
            proxies_from_flags(servers, bypass)
        } else {
            proxies_from_variables(launch)
        };
        let has_variable = ["all_proxy", "http_proxy", "https_proxy"]
            .iter()
            .any(|name| !variable(launch, name).is_empty());
        Ok(Self {
            upstream,
            has_upstream: has_variable || flag("--proxy-server").is_some(),
            proxies_loopback: bypass.contains("<-loopback>"),
            resolver_rules: parse_resolver_rules(flag("--host-resolver-rules").unwrap_or_default()),
        })
    }

    /// Patterns for the hosts of those sites that no proxy of the person's leads to. Chrome reaches these by itself, so
    /// that their errors, protocols and addresses are as without a fence.
    pub fn direct_hosts(&self, sites: &[Endpoint], is_whole_browser: bool) -> Vec<String> {
        let mut patterns = Vec::new();
        // There, the fence's resolver rules take the place of any others, which only the proxy then follows.
        if is_whole_browser && !self.resolver_rules.is_empty() {
            return patterns;
        }
        for Endpoint { site, port } in sites {
            let host = site.as_str();
            if self.has_upstream && (self.proxies_loopback || !is_loopback(host)) {
                continue;
            }
            let suffix = port.map(|port| format!(":{port}")).unwrap_or_default();
            patterns.push(format!("{host}{suffix}"));
            // No resolver rule leaves one port of many hosts as it is.
            let can_have_wildcard = port.is_none() || !is_whole_browser;
            if can_have_wildcard && site.covers(&format!("any.{host}")) {
                patterns.push(format!("*.{host}{suffix}"));
            }
        }
        patterns
    }

    /// The flags that put a whole Chrome, its extensions included, behind the proxy on this port.
    pub fn flags_for_whole_browser(
        &self,
        proxy_port: u16,
        direct_sites: &[Endpoint],
    ) -> Vec<String> {
        let direct = self.direct_hosts(direct_sites, true);
        // An extension can change the proxy settings, but Chrome then finds no other address.
        let proxy = format!("127.0.0.1:{proxy_port}");
        let mut rules = vec![format!("MAP {proxy} {proxy}")];
        for pattern in &direct {
            let has_port = pattern.contains(':') && !pattern.ends_with(']');
            if has_port {
                rules.push(format!("MAP {pattern} {pattern}"));
            } else {
                rules.push(format!("EXCLUDE {}", unbracketed(pattern)));
            }
        }
        rules.push("MAP * ~NOTFOUND".to_owned());
        vec![
            format!("--proxy-server=http://{proxy}"),
            format!("--proxy-bypass-list={}", bypass_list(&direct)),
            format!("--host-resolver-rules={}", rules.join(",")),
        ]
    }

    /// A byte stream to the host.
    pub(super) async fn tunnel(&self, host: &str, port: u16) -> Result<Box<dyn Duplex>, BoxError> {
        let (stream, proxy) = self.connect(host, port, true).await?;
        let Some(proxy) = proxy else {
            return Ok(Box::new(stream));
        };
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection.with_upgrades());
        let authority = format!("{host}:{port}");
        let mut request = Request::connect(&authority).header(header::HOST, &authority);
        if let Some(credentials) = proxy.basic_auth() {
            request = request.header(header::PROXY_AUTHORIZATION, credentials);
        }
        let response = sender.send_request(request.body(String::new())?).await?;
        if !response.status().is_success() {
            return Err(format!("the upstream proxy said {}", response.status()).into());
        }
        let stream = hyper::upgrade::on(response).await?;
        Ok(Box::new(TokioIo::new(stream)))
    }

    /// A connection to the host, or to the HTTP proxy that is given with it.
    pub(super) async fn connect(
        &self,
        host: &str,
        port: u16,
        is_tunnel: bool,
    ) -> Result<(TcpStream, Option<Intercept>), BoxError> {
        let scheme = if is_tunnel { "https" } else { "http" };
        let url = format!("{scheme}://{host}:{port}").parse()?;
        let proxy = match self.upstream.intercept(&url) {
            Some(proxy) if self.proxies_loopback || !is_loopback(host) => proxy,
            _ => return Ok((self.dial(host, port).await?, None)),
        };
        let proxy_host = proxy.uri().host().unwrap_or_default();
        let proxy_port = proxy.uri().port_u16();
        match proxy.uri().scheme_str() {
            Some("http") => {
                let stream = self.dial(proxy_host, proxy_port.unwrap_or(80)).await?;
                Ok((stream, Some(proxy)))
            }
            Some("socks5" | "socks5h") => {
                let socket = self.dial(proxy_host, proxy_port.unwrap_or(1080)).await?;
                let stream =
                    Socks5Stream::connect_with_socket(socket, (unbracketed(host), port)).await?;
                Ok((stream.into_inner(), None))
            }
            _ => Err("a fence follows only http and socks5 proxies".into()),
        }
    }

    async fn dial(&self, host: &str, port: u16) -> Result<TcpStream, BoxError> {
        let (host, port) = self
            .resolve(host, port)
            .ok_or("--host-resolver-rules says that it has no address")?;
        // Chrome takes every name below localhost for loopback, which the system's resolver may not.
        let stream = if host.ends_with(".localhost") {
            TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?
        } else {
            TcpStream::connect((unbracketed(host), port)).await?
        };
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    /// Applies the resolver rules. Gives `None` if they say that the host has no address.
    fn resolve<'a>(&'a self, host: &'a str, port: u16) -> Option<(&'a str, u16)> {
        let authority = format!("{host}:{port}");
        let rule = self
            .resolver_rules
            .iter()
            .find(|rule| rule.matches(host) || rule.matches(&authority));
        let Some(ResolverRule {
            replacement: Some(replacement),
            ..
        }) = rule
        else {
            return Some((host, port));
        };
        if replacement.ends_with("notfound") {
            return None;
        }
        if let Some((new_host, new_port)) = replacement.rsplit_once(':')
            && let Ok(new_port) = new_port.parse()
        {
            return Some((new_host, new_port));
        }
        Some((replacement, port))
    }
}

impl ResolverRule {
    fn matches(&self, text: &str) -> bool {
        match self.pattern.split_once('*') {
            Some((start, end)) => text
                .strip_prefix(start)
                .is_some_and(|rest| rest.ends_with(end)),
            None => self.pattern == text,
        }
    }
}

/// Chrome's list of what it reaches without the proxy. The first rule takes out loopback, which is otherwise implied.
pub fn bypass_list(direct_hosts: &[String]) -> String {
    let mut rules = vec!["<-loopback>"];
    rules.extend(direct_hosts.iter().map(String::as_str));
    rules.join(";")
}

fn parse_resolver_rules(text: &str) -> Vec<ResolverRule> {
    let mut rules = Vec::new();
    for rule in text.to_ascii_lowercase().split(',') {
        let words: Vec<_> = rule.split_whitespace().collect();
        match words[..] {
            ["map", pattern, to] => rules.push(ResolverRule {
                pattern: pattern.to_owned(),
                replacement: Some(to.to_owned()),
            }),
            ["exclude", pattern] => rules.push(ResolverRule {
                pattern: pattern.to_owned(),
                replacement: None,
            }),
            // Chrome passes over such a rule too.
            _ => {}
        }
    }
    rules.sort_by_key(|rule| rule.replacement.is_some());
    rules
}

/// `servers` is one proxy for everything, or a list such as `http=one:1;https=other:2`.
fn proxies_from_flags(servers: &str, bypass: &str) -> Matcher {
    let for_scheme = |prefix: &str| {
        let mut parts = servers.split(';');
        parts
            .find_map(|part| part.trim().strip_prefix(prefix))
            .unwrap_or_default()
    };
    let for_all = if servers.contains('=') { "" } else { servers };
    Matcher::builder()
        .all(for_all)
        .http(for_scheme("http="))
        .https(for_scheme("https="))
        .no(bypass.replace(';', ",").replace("*.", "."))
        .build()
}

fn proxies_from_variables(launch: &Launch) -> Matcher {
    Matcher::builder()
        .all(variable(launch, "all_proxy"))
        .http(variable(launch, "http_proxy"))
        .https(variable(launch, "https_proxy"))
        .no(variable(launch, "no_proxy"))
        .build()
}

/// A variable of Chrome's, in lower case or else in upper case. One that is not set is empty.
fn variable<'a>(launch: &'a Launch, name: &str) -> &'a str {
    for spelling in [name.to_owned(), name.to_uppercase()] {
        if let Some(value) = launch.env.get(&spelling)
            && !value.is_empty()
        {
            return value;
        }
    }
    ""
}

fn unbracketed(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}

pub fn is_loopback(host: &str) -> bool {
    host.rsplit('.').next() == Some("localhost")
        || unbracketed(host)
            .parse::<IpAddr>()
            .is_ok_and(|ip| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };

    use super::*;

    fn route(more: &[&str]) -> Result<Route, String> {
        let mut launch = Launch::default();
        launch.flags.push(flags::NO_UNPROXIED_UDP.to_owned());
        launch.flags.extend(more.iter().map(ToString::to_string));
        launch
            .env
            .insert("HTTPS_PROXY".to_owned(), "http://by-variable:1".to_owned());
        Route::of(&launch)
    }

    #[test]
    fn chrome_reaches_an_allowed_host_by_itself_only_where_no_other_proxy_leads_there() {
        let sites = ["a.test", "localhost", "10.0.0.1"].map(|site| site.parse().unwrap());
        let mut launch = Launch::default();
        launch.flags.push(flags::NO_UNPROXIED_UDP.to_owned());
        let plain = Route::of(&launch).unwrap();
        assert_eq!(
            plain.direct_hosts(&sites, true),
            ["a.test", "*.a.test", "localhost", "10.0.0.1"]
        );

        assert_eq!(
            route(&[]).unwrap().direct_hosts(&sites, false),
            ["localhost"]
        );
        let all_proxied = route(&["--proxy-bypass-list=<-loopback>"]).unwrap();
        assert!(all_proxied.direct_hosts(&sites, false).is_empty());
        let mapped = route(&["--host-resolver-rules=MAP a b"]).unwrap();
        assert!(mapped.direct_hosts(&sites, true).is_empty());
    }

    #[test]
    fn flags_win_over_variables() {
        let cases: [(&[&str], _, _); 4] = [
            (&[], "https://a.test", Some("by-variable")),
            (&["--no-proxy-server"], "https://a.test", None),
            (
                &["--proxy-server=http=plain:1; https=secure:2"],
                "https://a.test",
                Some("secure"),
            ),
            (
                &["--proxy-server=all:1", "--proxy-bypass-list=x;*.test"],
                "http://a.test",
                None,
            ),
        ];
        for (flags, url, expected) in cases {
            let proxy = route(flags)
                .unwrap()
                .upstream
                .intercept(&url.parse().unwrap());
            assert_eq!(
                proxy.as_ref().and_then(|proxy| proxy.uri().host()),
                expected,
                "{flags:?}"
            );
        }
    }

    #[test]
    fn resolver_rules_are_followed() {
        let route = route(&[
            "--host-resolver-rules=MAP *.test:443 127.0.0.1:8, MAP * ~NOTFOUND, EXCLUDE kept.test",
        ])
        .unwrap();
        assert_eq!(route.resolve("a.test", 443), Some(("127.0.0.1", 8)));
        assert_eq!(route.resolve("kept.test", 443), Some(("kept.test", 443)));
        assert_eq!(route.resolve("a.test", 80), None);
    }

    #[test]
    fn a_chrome_that_cannot_be_held_is_refused() {
        assert!(
            route(&["-webrtc-ip-handling-policy=default"]).is_err_and(|why| why.contains("UDP"))
        );
        assert!(route(&["--proxy-pac-url=http://a.test/"]).is_err_and(|why| why.contains("PAC")));
    }

    #[tokio::test]
    async fn a_socks_proxy_is_asked_for_the_host_by_its_name() {
        let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let route = route(&[&format!(
            "--proxy-server=socks5://{}",
            proxy.local_addr().unwrap()
        )])
        .unwrap();
        let playing_proxy = async {
            let (mut client, _) = proxy.accept().await.unwrap();
            let mut greeting = [0; 3];
            client.read_exact(&mut greeting).await.unwrap();
            client.write_all(&[5, 0]).await.unwrap();
            let mut request = [0; 13];
            client.read_exact(&mut request).await.unwrap();
            client
                .write_all(b"\x05\0\0\x01\0\0\0\0\0\0from the site")
                .await
                .unwrap();
            request
        };
        let (request, tunnel) = tokio::join!(playing_proxy, route.tunnel("a.test", 443));
        assert_eq!(&request, b"\x05\x01\0\x03\x06a.test\x01\xbb");
        let mut text = String::new();
        tunnel.unwrap().read_to_string(&mut text).await.unwrap();
        assert_eq!(text, "from the site");
    }
}
