//! How the fence reaches an allowed host: the way that Chrome, with its flags and variables, would have.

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
use tokio::net::TcpStream;
use tokio_socks::tcp::Socks5Stream;

pub struct Route {
    upstream: Matcher,
    proxies_loopback: bool,
    /// `--host-resolver-rules`, as patterns with what they map to. Exclusions map to nothing, and come first.
    resolver_rules: Vec<(String, Option<String>)>,
}

impl Route {
    /// Fails, with the cause, for a Chrome that a fence cannot hold or cannot follow.
    pub fn of(launch: &Launch) -> Result<Self, String> {
        let flag = |name: &str| flags::value(&launch.flags, name);
        let variable = |name: &str| {
            let mut values = [name.to_owned(), name.to_uppercase()]
                .into_iter()
                .filter_map(|name| launch.env.get(&name));
            values
                .find(|value| !value.is_empty())
                .map_or("", String::as_str)
        };
        if flags::NO_UNPROXIED_UDP
            .split_once('=')
            .is_none_or(|(name, value)| flag(name) != Some(value))
        {
            return Err(
                "its Chrome allows unproxied UDP (allow_unproxied_udp, or a WebRTC flag), which passes any fence"
                    .into(),
            );
        }
        if flag("--proxy-pac-url")
            .or(flag("--proxy-auto-detect"))
            .is_some()
            || !variable("auto_proxy").is_empty()
        {
            return Err(
                "its Chrome finds its proxy with a PAC script, which a fence cannot follow".into(),
            );
        }
        let bypass = flag("--proxy-bypass-list").unwrap_or_default();
        let upstream = match flag("--proxy-server") {
            _ if flag("--no-proxy-server").is_some() => Matcher::builder(),
            Some(servers) => {
                let of = |scheme| {
                    servers
                        .split(';')
                        .find_map(|part| part.trim().strip_prefix(scheme))
                        .unwrap_or_default()
                };
                let all = if servers.contains('=') { "" } else { servers };
                Matcher::builder()
                    .all(all)
                    .http(of("http="))
                    .https(of("https="))
                    .no(bypass.replace(';', ",").replace("*.", "."))
            }
            None => {
                let builder = Matcher::builder()
                    .all(variable("all_proxy"))
                    .no(variable("no_proxy"));
                builder
                    .http(variable("http_proxy"))
                    .https(variable("https_proxy"))
            }
        };
        let rules = flag("--host-resolver-rules")
            .unwrap_or_default()
            .to_ascii_lowercase();
        let mut resolver_rules: Vec<_> = rules
            .split(',')
            .filter_map(
                |rule| match rule.split_whitespace().collect::<Vec<_>>()[..] {
                    ["map", pattern, to] => Some((pattern.to_owned(), Some(to.to_owned()))),
                    ["exclude", pattern] => Some((pattern.to_owned(), None)),
                    _ => None,
                },
            )
            .collect();
        resolver_rules.sort_by_key(|(_, to)| to.is_some());
        Ok(Self {
            upstream: upstream.build(),
            proxies_loopback: bypass.contains("<-loopback>"),
            resolver_rules,
        })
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
        let mut request = Request::connect(&authority)
            .header(header::HOST, &authority)
            .body(String::new())?;
        request.headers_mut().extend(
            proxy
                .basic_auth()
                .map(|auth| (header::PROXY_AUTHORIZATION, auth.clone())),
        );
        let response = sender.send_request(request).await?;
        if !response.status().is_success() {
            return Err(format!("the upstream proxy said {}", response.status()).into());
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)))
    }

    /// A connection to the host, or to the HTTP proxy that is given with it.
    pub(super) async fn connect(
        &self,
        host: &str,
        port: u16,
        tunnel: bool,
    ) -> Result<(TcpStream, Option<Intercept>), BoxError> {
        let url = format!("{}://{host}:{port}", if tunnel { "https" } else { "http" }).parse()?;
        let proxy = self
            .upstream
            .intercept(&url)
            .filter(|_| self.proxies_loopback || !is_loopback(host));
        let Some(proxy) = proxy else {
            return Ok((self.dial(host, port).await?, None));
        };
        let (name, its_port) = (
            proxy.uri().host().unwrap_or_default(),
            proxy.uri().port_u16(),
        );
        match proxy.uri().scheme_str() {
            Some("http") => Ok((
                self.dial(name, its_port.unwrap_or(80)).await?,
                Some(proxy.clone()),
            )),
            Some("socks5" | "socks5h") => {
                let socket = self.dial(name, its_port.unwrap_or(1080)).await?;
                Ok((
                    Socks5Stream::connect_with_socket(socket, (unbracketed(host), port))
                        .await?
                        .into_inner(),
                    None,
                ))
            }
            _ => Err("a fence follows only http and socks5 proxies".into()),
        }
    }

    async fn dial(&self, host: &str, port: u16) -> Result<TcpStream, BoxError> {
        let (host, port) = self
            .resolve(host, port)
            .ok_or("--host-resolver-rules says that it has no address")?;
        // Chrome takes every name below localhost for loopback, which the system's resolver may not.
        let host = if host.ends_with(".localhost") {
            Ipv4Addr::LOCALHOST.to_string()
        } else {
            unbracketed(host).to_owned()
        };
        let stream = TcpStream::connect((host, port)).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    fn resolve<'a>(&'a self, host: &'a str, port: u16) -> Option<(&'a str, u16)> {
        let matches = |pattern: &str, text: &str| match pattern.split_once('*') {
            Some((start, end)) => text
                .strip_prefix(start)
                .is_some_and(|rest| rest.ends_with(end)),
            None => pattern == text,
        };
        let mut rules = self.resolver_rules.iter();
        let rule = rules.find(|(pattern, _)| {
            matches(pattern, host) || matches(pattern, &format!("{host}:{port}"))
        });
        let Some(to) = rule.and_then(|(_, to)| to.as_deref()) else {
            return Some((host, port));
        };
        let with_port = to
            .rsplit_once(':')
            .and_then(|(host, port)| Some((host, port.parse().ok()?)));
        (!to.ends_with("notfound")).then(|| with_port.unwrap_or((to, port)))
    }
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
    use super::*;

    fn route(more: &[&str]) -> Result<Route, String> {
        let flags = [flags::NO_UNPROXIED_UDP]
            .iter()
            .chain(more)
            .map(|flag| (*flag).to_owned())
            .collect();
        let env = [("HTTPS_PROXY".to_owned(), "http://by-variable:1".to_owned())].into();
        Route::of(&Launch {
            executable: "chrome".into(),
            flags,
            env,
            profile_files: Default::default(),
        })
    }

    #[test]
    fn flags_win_over_variables() {
        let via = |flags: &[&str], url: &str| {
            let proxy = route(flags)
                .unwrap()
                .upstream
                .intercept(&url.parse().unwrap());
            proxy
                .map(|proxy| proxy.uri().host().unwrap().to_owned())
                .unwrap_or_default()
        };
        assert_eq!(via(&[], "https://a.test"), "by-variable");
        assert_eq!(via(&["--no-proxy-server"], "https://a.test"), "");
        assert_eq!(
            via(
                &["--proxy-server=http=plain:1; https=secure:2"],
                "https://a.test"
            ),
            "secure"
        );
        assert_eq!(
            via(
                &["--proxy-server=all:1", "--proxy-bypass-list=x;*.test"],
                "http://a.test"
            ),
            ""
        );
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
}
