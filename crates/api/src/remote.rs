//! A daemon on another machine.

use std::time::Duration;

use axum::{
    BoxError,
    http::{Request, header, request::Builder},
};
use tabmux_base::{
    blocking,
    home::variable,
    host_sandbox,
    net::Duplex,
    problem::{Context, Problem, Result},
    tls,
};
use tokio::net::TcpStream;
use url::{Position, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A connection to a daemon, and the start of the request to send on it.
pub struct Dialled {
    pub(crate) stream: Box<dyn Duplex>,
    pub(crate) request: Builder,
}

pub struct Remote {
    url: Url,
    token: Option<String>,
}

impl Remote {
    pub fn from_env() -> Result<Option<Self>> {
        match variable("TABMUX_URL") {
            Some(url) => Ok(Some(Self::parse(&url)?)),
            None => Ok(None),
        }
    }

    /// Takes any URL of the daemon's, or `HOST:PORT`.
    pub fn parse(text: &str) -> Result<Self> {
        let mut text = text.trim().to_owned();
        if !text.contains("://") {
            text.insert_str(0, "http://");
        }
        let url = match Url::parse(&text) {
            Ok(url) if ["http", "https", "ws", "wss"].contains(&url.scheme()) => url,
            _ => {
                return Err(Problem::invalid(
                    "the daemon's URL is no http(s) or ws(s) address",
                    "Give it as in http://desktop:9334.",
                ));
            }
        };
        let in_url = url.query_pairs().find(|(key, _)| key == "token");
        let in_url = in_url.map(|(_, token)| token.into_owned());
        let token = variable("TABMUX_TOKEN").or(in_url);
        Ok(Self { url, token })
    }

    pub async fn dial(&self, path: &str) -> Result<Dialled> {
        let authority = &self.url[Position::BeforeHost..Position::AfterPort];
        let connected = match tokio::time::timeout(CONNECT_TIMEOUT, self.connect()).await {
            Ok(connected) => connected,
            Err(late) => Err(late.into()),
        };
        if connected.is_err() {
            blocking!(host_sandbox::require_outside()).await?;
        }
        let stream = connected.or_explain(
            format!("cannot reach the daemon at {authority}"),
            "Check the address, and that the daemon listens beyond loopback. SSL_CERT_FILE names certificates to trust.",
        )?;
        let mut request = Request::builder()
            .uri(format!("{}{path}", self.node_prefix()))
            .header(header::HOST, authority);
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        Ok(Dialled { stream, request })
    }

    async fn connect(&self) -> Result<Box<dyn Duplex>, BoxError> {
        let host = self
            .url
            .host_str()
            .unwrap_or_default()
            .trim_matches(['[', ']']);
        let port = self.url.port_or_known_default().unwrap_or(80);
        let stream = TcpStream::connect((host, port)).await?;
        stream.set_nodelay(true)?;
        if ["https", "wss"].contains(&self.url.scheme()) {
            return Ok(Box::new(tls::connect(host, stream).await?));
        }
        Ok(Box::new(stream))
    }

    /// In a fleet, the part of the URL by which the balancer finds the daemon's host.
    fn node_prefix(&self) -> String {
        let Some(rest) = self.url.path().strip_prefix("/n/") else {
            return String::new();
        };
        let node = rest.split('/').next().unwrap_or_default();
        format!("/n/{node}")
    }
}
