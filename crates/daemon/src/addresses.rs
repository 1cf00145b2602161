//! The addresses by which others reach the daemon, for the URLs that it gives out.

use std::net::SocketAddr;

use axum::http::uri::Authority;
use tabmux_base::config::{Config, PublicHost};

/// The starts of the daemon's URLs. Each begins with http or https, and has no slash at its end.
#[derive(Clone)]
pub struct BaseUrls {
    pub cdp: String,
    /// This one leads to the API and the dashboard.
    pub ui: String,
}

impl BaseUrls {
    pub fn both(base: String) -> Self {
        Self {
            cdp: base.clone(),
            ui: base,
        }
    }
}

/// The same place as an http(s) URL, for a WebSocket.
pub fn websocket_url(base: &str) -> String {
    format!("ws{}", base.trim_start_matches("http"))
}

/// Where a request was sent. A caller that lies about it misleads only itself.
#[derive(Clone)]
pub struct Destination {
    /// The `Host` header, which no web page can choose.
    pub host: Authority,
    /// The same, or what a proxy says that it was.
    pub public: Authority,
    pub is_secure: bool,
    pub is_proxied: bool,
    /// The port of ours that the connection reached.
    pub port: u16,
}

pub struct Addresses {
    /// Where clients on this machine reach CDP.
    pub cdp: SocketAddr,
    /// Where they reach the API and the dashboard.
    pub ui: SocketAddr,
    public_host: Option<PublicHost>,
    /// In a fleet, the part of each URL by which the balancer finds this host.
    node_prefix: String,
    has_tls: bool,
    listens_beyond_loopback: bool,
}

impl Addresses {
    pub fn new(cdp: SocketAddr, ui: SocketAddr, config: &Config) -> Self {
        let listeners = [config.listen, config.ui_listen.unwrap_or(config.listen)];
        Self {
            cdp,
            ui,
            public_host: config.public_host.clone(),
            node_prefix: match &config.node {
                Some(node) => format!("/n/{node}"),
                None => String::new(),
            },
            has_tls: config.tls_cert.is_some(),
            listens_beyond_loopback: listeners.iter().any(|address| !address.ip().is_loopback()),
        }
    }

    /// The URLs for a caller that sent its request to `destination`. With none, they are for the person.
    pub fn base_urls(&self, destination: Option<&Destination>) -> BaseUrls {
        BaseUrls {
            cdp: self.base_url(self.cdp, destination),
            ui: self.base_url(self.ui, destination),
        }
    }

    fn base_url(&self, listener: SocketAddr, destination: Option<&Destination>) -> String {
        let mut port = Some(listener.port());
        let mut is_secure = self.has_tls;
        if let Some(destination) = destination {
            is_secure = destination.is_secure;
            // The caller's port holds for the listener that it reached, and behind a proxy for both.
            if destination.is_proxied || destination.port == listener.port() {
                port = destination.public.port_u16();
            }
        }
        let host = match (&self.public_host, destination) {
            (Some(public), _) => {
                if let Some(secure) = public.secure {
                    // A whole URL was configured, which says everything.
                    is_secure = secure;
                    port = public.port;
                } else if listener == self.cdp && public.port.is_some() {
                    port = public.port;
                }
                public.host.as_str()
            }
            (None, Some(destination)) => destination.public.host(),
            (None, None) => return format!("http://{listener}{}", self.node_prefix),
        };
        let scheme = if is_secure { "https" } else { "http" };
        match port {
            Some(port) => format!("{scheme}://{host}:{port}{}", self.node_prefix),
            None => format!("{scheme}://{host}{}", self.node_prefix),
        }
    }

    /// The hosts and ports at which a browser on this machine would find tabmux's own pages, in the form that
    /// [`tabmux_mux::Settings`] takes: an empty host is loopback, and `*` is any IP address.
    pub fn own_pages(&self) -> Vec<(String, u16)> {
        let mut hosts = vec![String::new()];
        if self.listens_beyond_loopback {
            hosts.push("*".to_owned());
            hosts.push(tabmux_os::host_name().to_lowercase());
        }
        let mut pages = Vec::new();
        if let Some(public) = &self.public_host {
            hosts.push(public.host.clone());
            let usual_port = public.secure.map(|secure| if secure { 443 } else { 80 });
            if let Some(port) = public.port.or(usual_port) {
                pages.push((public.host.clone(), port));
            }
        }
        for host in hosts {
            pages.push((host.clone(), self.cdp.port()));
            pages.push((host, self.ui.port()));
        }
        pages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_follows_the_config_first_and_then_the_caller() {
        let direct = Destination {
            host: "desk:7000".parse().unwrap(),
            public: "desk:7000".parse().unwrap(),
            is_secure: false,
            is_proxied: false,
            port: 1,
        };
        let proxied = Destination {
            public: "front.test".parse().unwrap(),
            is_secure: true,
            is_proxied: true,
            ..direct.clone()
        };
        let cases = [
            (None, None, "http://127.0.0.1:1", "http://127.0.0.1:2"),
            (None, Some(&direct), "http://desk:7000", "http://desk:2"),
            (
                None,
                Some(&proxied),
                "https://front.test",
                "https://front.test",
            ),
            (
                Some("pub.test"),
                None,
                "http://pub.test:1",
                "http://pub.test:2",
            ),
            (
                Some("pub.test:9"),
                Some(&direct),
                "http://pub.test:9",
                "http://pub.test:2",
            ),
            (
                Some("https://pub.test"),
                Some(&direct),
                "https://pub.test",
                "https://pub.test",
            ),
        ];
        for (public_host, destination, cdp, ui) in cases {
            let config = Config {
                public_host: public_host.map(|host| host.parse().unwrap()),
                ..Config::default()
            };
            let addresses = Addresses::new(
                ([127, 0, 0, 1], 1).into(),
                ([127, 0, 0, 1], 2).into(),
                &config,
            );
            let urls = addresses.base_urls(destination);
            assert_eq!((urls.cdp.as_str(), urls.ui.as_str()), (cdp, ui));
        }
    }
}
