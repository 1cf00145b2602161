//! The addresses by which others reach us, for the URLs that we give out.

use std::sync::atomic::Ordering::Relaxed;

use axum::{
    extract::Request,
    http::{header, uri::Authority},
};
use tabmux_base::{
    config::PublicHost,
    problem::{Code, Problem, Result},
};

use super::listener::Peer;
use crate::daemon::Daemon;

/// Each starts with http or https, and has no slash at its end.
#[derive(Clone)]
pub struct Bases {
    pub cdp: String,
    pub ui: String,
}

/// Where a request was sent. A caller that lies about it misleads only itself.
pub struct Seen {
    /// The `Host` header, which no page can choose.
    pub host: Authority,
    /// The same, or what a proxy says that it was.
    pub public: Authority,
    is_secure: bool,
    pub is_proxied: bool,
    port: u16,
}

impl Seen {
    pub(super) fn of(request: &Request, peer: &Peer) -> Result<Self> {
        let first = |name: &str| {
            Some(
                request
                    .headers()
                    .get(name)?
                    .to_str()
                    .ok()?
                    .split(',')
                    .next()?
                    .trim(),
            )
        };
        let host: Option<Authority> =
            first(header::HOST.as_str()).and_then(|host| host.parse().ok());
        let host = host
            .ok_or_else(|| Problem::invalid("the request has no valid Host header", "Send one."))?;
        let forwarded = |name: &str| {
            let standard = || {
                first("forwarded")?.split(';').find_map(|pair| {
                    Some(
                        pair.trim()
                            .strip_prefix(name)?
                            .strip_prefix('=')?
                            .trim_matches('"'),
                    )
                })
            };
            first(&format!("x-forwarded-{name}")).or_else(standard)
        };
        Ok(Self {
            public: forwarded("host")
                .and_then(|host| host.parse().ok())
                .unwrap_or(host.clone()),
            is_secure: forwarded("proto").map_or(peer.is_secure.load(Relaxed), |scheme| {
                ["https", "wss"].contains(&scheme.to_lowercase().as_str())
            }),
            is_proxied: ["proto", "host", "for"]
                .into_iter()
                .any(|name| forwarded(name).is_some()),
            port: peer.port,
            host,
        })
    }

    pub(super) fn socket_base(&self, node: &str) -> String {
        format!(
            "ws{}://{}{node}",
            if self.is_secure { "s" } else { "" },
            self.public
        )
    }

    pub(super) fn own_bases(&self) -> Bases {
        let base = format!("http://{}", self.host);
        Bases {
            cdp: base.clone(),
            ui: base,
        }
    }
}

/// In a fleet, a URL names its host in a prefix that the balancer routes by. Gives that prefix.
pub(super) fn strip_node(daemon: &Daemon, request: &mut Request) -> Result<String> {
    let target = request
        .uri()
        .path_and_query()
        .map_or("", |target| target.as_str());
    let Some((node, rest)) = target
        .strip_prefix("/n/")
        .and_then(|rest| rest.split_once('/'))
    else {
        return Ok(String::new());
    };
    let elsewhere = || {
        Problem::new(
            Code::NotFound,
            "this URL is for another host of the fleet",
            "Check the balancer's routes.",
        )
    };
    let prefix = daemon
        .config
        .node
        .as_ref()
        .filter(|own| own.is(node))
        .map(|own| format!("/n/{own}"))
        .ok_or_else(elsewhere)?;
    *request.uri_mut() = format!("/{rest}").parse().map_err(|_| elsewhere())?;
    Ok(prefix)
}

impl Daemon {
    /// With nothing `seen`, for the person.
    pub fn bases(&self, seen: Option<&Seen>) -> Bases {
        let node = self
            .config
            .node
            .as_ref()
            .map(|node| format!("/n/{node}"))
            .unwrap_or_default();
        let [cdp, ui] = [self.address, self.ui_address].map(|own| {
            // The caller's port holds for the listener that it reached, and behind a proxy for both.
            let port = seen
                .filter(|seen| seen.is_proxied || seen.port == own.port())
                .map_or(Some(own.port()), |seen| seen.public.port_u16());
            let is_secure = seen.map_or(self.config.tls_cert.is_some(), |seen| seen.is_secure);
            let (host, port, is_secure) = match (&self.config.public_host, seen) {
                (
                    Some(PublicHost {
                        host,
                        port,
                        secure: Some(secure),
                    }),
                    _,
                ) => (host.as_str(), *port, *secure),
                (Some(public), _) => (
                    public.host.as_str(),
                    public.port.filter(|_| own == self.address).or(port),
                    is_secure,
                ),
                (None, Some(seen)) => (seen.public.host(), port, is_secure),
                (None, None) => return format!("http://{own}{node}"),
            };
            format!(
                "http{}://{host}{}{node}",
                if is_secure { "s" } else { "" },
                port.map(|port| format!(":{port}")).unwrap_or_default()
            )
        });
        Bases { cdp, ui }
    }

    /// The hosts and ports at which a browser here would find our pages.
    pub fn own_addresses(&self) -> Vec<(String, u16)> {
        let is_exposed = [Some(self.config.listen), self.config.ui_listen]
            .iter()
            .flatten()
            .any(|address| !address.ip().is_loopback());
        let public = self.config.public_host.as_ref();
        let exposed = ["*".to_owned(), tabmux_os::host_name().to_lowercase()]
            .into_iter()
            .filter(|_| is_exposed);
        let hosts = exposed
            .chain([String::new()])
            .chain(public.map(|public| public.host.clone()));
        let mut all: Vec<_> = hosts
            .flat_map(|host| {
                [
                    (host.clone(), self.address.port()),
                    (host, self.ui_address.port()),
                ]
            })
            .collect();
        all.extend(public.and_then(|it| {
            Some((
                it.host.clone(),
                it.port
                    .or(it.secure.map(|secure| if secure { 443 } else { 80 }))?,
            ))
        }));
        all
    }
}
