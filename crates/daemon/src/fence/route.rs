//! How the fence reaches an allowed host: through the lease's proxy, or in the way that Chrome would have.

use std::time::Duration;

use tabmux_base::proxy::{ProxyServer, Upstream};
use tabmux_chrome::{Launch, flags};
use tabmux_logins::Endpoint;

use super::{
    dialling::Dialler,
    hosts::{split_port, unbracketed},
    proxy_settings::ProxySettings,
    upstream::{Passage, ProxyConnection, Target, WRONG_PASSWORD},
};

/// How long a proxy gets to accept a connection, before the next of its list is tried.
const PROXY_PATIENCE: Duration = Duration::from_secs(15);

pub struct Route {
    proxies: ProxySettings,
    dialler: Dialler,
    verifies_certificates: bool,
}

/// Why a host was not reached.
#[derive(Debug, thiserror::Error)]
pub(super) enum RouteError {
    #[error("{0}")]
    Site(std::io::Error),
    #[error("the proxy {0} failed: {1}")]
    Proxy(String, String),
    /// The proxy works, and has not passed on the request for this one host.
    #[error("the proxy {0} refused a host: {1}")]
    Refused(String, String),
}

impl Route {
    /// `chosen` is the lease's `--proxy`, which takes the place of Chrome's own. This fails, with the cause, for a Chrome
    /// whose proxy cannot be followed.
    pub fn of(launch: &Launch, chosen: Option<&Upstream>) -> Result<Self, String> {
        let flag = |name: &str| flags::value(&launch.flags, name);
        let proxies = match chosen {
            Some(upstream) => ProxySettings::of_lease(upstream),
            None => ProxySettings::of_chrome(launch)?,
        };
        Ok(Self {
            proxies,
            dialler: Dialler::new(flag("--host-resolver-rules").unwrap_or_default()),
            verifies_certificates: flag("--ignore-certificate-errors").is_none(),
        })
    }

    /// Whether nothing has said which proxy to use, so that Chrome would ask the desktop.
    pub fn is_left_to_desktop(&self) -> bool {
        !self.proxies.is_given
    }

    /// The proxy that all of it goes through, if there is just one.
    pub fn sole_proxy(&self) -> Option<&ProxyServer> {
        self.proxies.sole_server()
    }

    /// Patterns for the hosts of those sites that no proxy of the person's leads to. Chrome reaches these by itself, so
    /// that their errors, protocols and addresses are as without a fence.
    pub fn direct_hosts(&self, sites: &[Endpoint], is_whole_browser: bool) -> Vec<String> {
        let mut patterns = Vec::new();
        // There, the fence's resolver rules take the place of any others, which only the proxy then follows.
        if is_whole_browser && self.dialler.has_rules() {
            return patterns;
        }
        for Endpoint { site, port } in sites {
            let host = site.as_str();
            if !self.proxies.is_always_direct(host) {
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
            match split_port(pattern) {
                (_, Some(_)) => rules.push(format!("MAP {pattern} {pattern}")),
                (host, None) => rules.push(format!("EXCLUDE {}", unbracketed(host))),
            }
        }
        rules.push("MAP * ~NOTFOUND".to_owned());
        vec![
            format!("--proxy-server=http://{proxy}"),
            format!("--proxy-bypass-list={}", bypass_list(&direct)),
            format!("--host-resolver-rules={}", rules.join(",")),
        ]
    }

    /// As in Chrome, the next way is tried only if a proxy cannot be reached, and not if it refuses.
    pub(super) async fn reach(&self, target: &Target<'_>) -> Result<Passage, RouteError> {
        let ways = self
            .proxies
            .ways_to(target.host, target.port, target.is_tunnel);
        let mut last_error = None;
        for way in ways {
            let Upstream::Proxy(server) = way else {
                let dialled = self.dialler.dial(target.host, target.port).await;
                return Ok(Passage::ToSite(Box::new(
                    dialled.map_err(RouteError::Site)?,
                )));
            };
            let failure = |why: String| RouteError::Proxy(server.to_string(), why);
            let opening = ProxyConnection::open(server, &self.dialler, self.verifies_certificates);
            match tokio::time::timeout(PROXY_PATIENCE, opening).await {
                Ok(Ok(connection)) => {
                    let passage = connection.ask_for(target, &self.dialler).await;
                    return passage.map_err(|error| match error.to_string() {
                        why if why == WRONG_PASSWORD => failure(why),
                        why => RouteError::Refused(server.to_string(), why),
                    });
                }
                Ok(Err(error)) => last_error = Some(failure(error.to_string())),
                Err(_) => last_error = Some(failure("it does not answer".to_owned())),
            }
        }
        Err(last_error.expect("there is always a way to try"))
    }
}

/// Whether WebRTC in this Chrome may send UDP, which passes any proxy.
pub fn allows_unproxied_udp(launch: &Launch) -> bool {
    let (name, value) = flags::NO_UNPROXIED_UDP
        .split_once('=')
        .expect("the flag has a value");
    flags::value(&launch.flags, name) != Some(value)
}

/// Chrome's list of what it reaches without the proxy. The first rule takes out loopback, which is otherwise implied.
pub fn bypass_list(direct_hosts: &[String]) -> String {
    let mut rules = vec!["<-loopback>"];
    rules.extend(direct_hosts.iter().map(String::as_str));
    rules.join(";")
}

#[cfg(test)]
mod tests {
    use super::{super::proxy_settings::tests::launch, *};

    #[test]
    fn chrome_reaches_an_allowed_host_by_itself_only_where_no_other_proxy_leads_there() {
        let sites = ["a.test", "b.test:1", "localhost:2"].map(|site| site.parse().unwrap());
        for (words, chosen, is_whole_browser, expected) in [
            (
                "",
                None,
                false,
                "a.test *.a.test b.test:1 *.b.test:1 localhost:2",
            ),
            ("", None, true, "a.test *.a.test b.test:1 localhost:2"),
            ("--host-resolver-rules=MAP a b", None, true, ""),
            ("HTTPS_PROXY=p:1", None, false, "localhost:2"),
            ("SOCKS_SERVER=p:1", None, false, "localhost:2"),
            (
                "--proxy-server=p|--proxy-bypass-list=<-loopback>",
                None,
                false,
                "",
            ),
            ("--no-proxy-server", Some("p:1"), false, "localhost:2"),
            ("", Some("127.0.0.1:1"), false, ""),
            (
                "all_proxy=p",
                Some("direct"),
                true,
                "a.test *.a.test b.test:1 localhost:2",
            ),
        ] {
            let chosen = chosen.map(|text| text.parse().unwrap());
            let route = Route::of(&launch(words), chosen.as_ref()).unwrap();
            let direct = route.direct_hosts(&sites, is_whole_browser);
            assert_eq!(direct.join(" "), expected, "{words} {chosen:?}");
        }
    }

    #[test]
    fn a_later_flag_can_let_udp_through() {
        let strict = flags::NO_UNPROXIED_UDP;
        assert!(!allows_unproxied_udp(&launch(strict)));
        let loosened = format!("{strict}|-webrtc-ip-handling-policy=default");
        assert!(allows_unproxied_udp(&launch(&loosened)));
    }
}
