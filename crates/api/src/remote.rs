//! A daemon on another machine.

use std::time::Duration;

use axum::http::{Request, header, request::Builder};
use tabmux_base::{
    home::variable,
    net::Duplex,
    problem::{Context, Problem, Result},
};
use tokio::net::TcpStream;
use url::{Position, Url};

pub struct Remote {
    url: Url,
    token: Option<String>,
}

impl Remote {
    pub fn from_env() -> Result<Option<Self>> {
        variable("TABMUX_URL")
            .map(|url| Self::parse(&url))
            .transpose()
    }

    /// Takes any URL of the daemon's, or `HOST:PORT`.
    pub fn parse(text: &str) -> Result<Self> {
        let url = Url::parse(&if text.contains("://") {
            text.trim().to_owned()
        } else {
            format!("http://{}", text.trim())
        });
        let url = url
            .ok()
            .filter(|url| ["http", "https", "ws", "wss"].contains(&url.scheme()));
        let url = url.ok_or_else(|| {
            Problem::invalid(
                "the daemon's URL is no http(s) or ws(s) address",
                "Give it as in http://desktop:9334.",
            )
        })?;
        let token = variable("TABMUX_TOKEN").or_else(|| {
            url.query_pairs()
                .find(|(key, _)| key == "token")
                .map(|(_, token)| token.into())
        });
        Ok(Self { url, token })
    }

    /// A connection, and the start of a request for `path`.
    pub async fn dial(&self, path: &str) -> Result<(Box<dyn Duplex>, Builder)> {
        let (authority, host) = (
            &self.url[Position::BeforeHost..Position::AfterPort],
            self.url
                .host_str()
                .unwrap_or_default()
                .trim_matches(['[', ']']),
        );
        let connect = async {
            let stream =
                TcpStream::connect((host, self.url.port_or_known_default().unwrap_or(80))).await?;
            stream.set_nodelay(true)?;
            let is_secure = ["https", "wss"].contains(&self.url.scheme());
            Ok::<Box<dyn Duplex>, axum::BoxError>(if is_secure {
                Box::new(tabmux_base::tls::connect(host, stream).await?)
            } else {
                Box::new(stream)
            })
        };
        let stream = tokio::time::timeout(Duration::from_secs(10), connect)
            .await
            .unwrap_or_else(|late| Err(late.into()));
        let next = "Check the address, and that the daemon listens beyond loopback. SSL_CERT_FILE names certificates to trust.";
        let stream = stream.or_explain(format!("cannot reach the daemon at {authority}"), next)?;
        let node = self
            .url
            .path()
            .strip_prefix("/n/")
            .and_then(|rest| rest.split('/').next())
            .map(|node| format!("/n/{node}"));
        let request = Request::builder()
            .uri(format!("{}{path}", node.unwrap_or_default()))
            .header(header::HOST, authority);
        Ok((
            stream,
            self.token.iter().fold(request, |request, token| {
                request.header(header::AUTHORIZATION, format!("Bearer {token}"))
            }),
        ))
    }
}
