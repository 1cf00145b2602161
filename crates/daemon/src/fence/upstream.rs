//! Speaking to the person's own proxy.

use axum::{
    BoxError,
    http::{HeaderValue, Request, StatusCode, header},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{Response, body::Incoming};
use hyper_util::rt::TokioIo;
use tabmux_base::{
    blocking,
    net::Duplex,
    proxy::{Credentials, Protocol, ProxyServer},
    tls,
};
use tokio::{net::TcpStream, sync::OnceCell};
use tokio_rustls::{TlsConnector, rustls::pki_types::ServerName};
use tokio_socks::tcp::{Socks4Stream, Socks5Stream};

use super::{dialling::Dialler, hosts::unbracketed};

/// An open connection to a proxy, on which nothing has been asked yet.
pub(super) struct ProxyConnection<'a> {
    server: &'a ProxyServer,
    stream: Box<dyn Duplex>,
}

/// What has come of asking for a host.
pub(super) enum Passage {
    /// The bytes go to the site.
    ToSite(Box<dyn Duplex>),
    /// The bytes go to an HTTP proxy, which takes whole requests. It gets this header, if its password is known.
    ToProxy(Box<dyn Duplex>, Option<HeaderValue>),
    /// The proxy asks for a password that only Chrome's client can give.
    Challenged(Response<Incoming>),
}

impl<'a> ProxyConnection<'a> {
    pub(super) async fn open(
        server: &'a ProxyServer,
        dialler: &Dialler,
        verifies: bool,
    ) -> Result<Self, BoxError> {
        let socket = dialler.dial(&server.host, server.port).await?;
        let stream = if server.protocol == Protocol::Https {
            secure(socket, &server.host, verifies).await?
        } else {
            Box::new(socket)
        };
        Ok(Self { server, stream })
    }

    pub(super) async fn ask_for(
        self,
        target: &Target<'_>,
        dialler: &Dialler,
    ) -> Result<Passage, BoxError> {
        let Self { server, stream } = self;
        let by_name = (unbracketed(target.host), target.port);
        let stream = match (server.protocol, &server.credentials) {
            (Protocol::Http | Protocol::Https, credentials) => {
                let own_answer = credentials.as_ref().map(basic_authorization);
                if target.is_tunnel {
                    return connect(stream, target, own_answer).await;
                }
                return Ok(Passage::ToProxy(stream, own_answer));
            }
            (Protocol::Socks5, Some(Credentials { user, password })) => {
                Socks5Stream::connect_with_password_and_socket(stream, by_name, user, password)
                    .await
                    .map_err(explain_socks)?
                    .into_inner()
            }
            (Protocol::Socks5, None) => Socks5Stream::connect_with_socket(stream, by_name)
                .await
                .map_err(explain_socks)?
                .into_inner(),
            (Protocol::Socks4, _) => {
                let addresses = dialler.addresses_of(target.host, target.port).await?;
                let address = addresses.into_iter().find(|address| address.is_ipv4());
                let address = address.ok_or("SOCKS4 reaches only IPv4 addresses")?;
                Socks4Stream::connect_with_socket(stream, address)
                    .await?
                    .into_inner()
            }
        };
        Ok(Passage::ToSite(stream))
    }
}

/// What Chrome has asked the fence for.
pub(super) struct Target<'a> {
    pub host: &'a str,
    pub port: u16,
    pub is_tunnel: bool,
    /// Chrome's answer to a challenge of the proxy's.
    pub authorization: Option<HeaderValue>,
}

async fn secure(
    socket: TcpStream,
    host: &str,
    verifies: bool,
) -> Result<Box<dyn Duplex>, BoxError> {
    static VERIFYING: OnceCell<TlsConnector> = OnceCell::const_new();
    let connector = if verifies {
        let loading = VERIFYING.get_or_try_init(|| blocking!(tls::connector()));
        loading.await?.clone()
    } else {
        tls::unverifying_connector()?
    };
    let name = ServerName::try_from(unbracketed(host).to_owned())?;
    Ok(Box::new(connector.connect(name, socket).await?))
}

async fn connect(
    stream: Box<dyn Duplex>,
    target: &Target<'_>,
    own_answer: Option<HeaderValue>,
) -> Result<Passage, BoxError> {
    let mut client = hyper::client::conn::http1::Builder::new();
    client.title_case_headers(true);
    let (mut sender, connection) = client.handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    let authority = format!("{}:{}", target.host, target.port);
    let mut request = Request::connect(&authority).header(header::HOST, &authority);
    if let Some(answer) = own_answer.as_ref().or(target.authorization.as_ref()) {
        request = request.header(header::PROXY_AUTHORIZATION, answer);
    }
    let response = sender.send_request(request.body(String::new())?).await?;
    if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        if own_answer.is_some() {
            return Err(WRONG_PASSWORD.into());
        }
        return Ok(Passage::Challenged(response));
    }
    if !response.status().is_success() {
        return Err(format!("it answered {}", response.status()).into());
    }
    let stream = hyper::upgrade::on(response).await?;
    Ok(Passage::ToSite(Box::new(TokioIo::new(stream))))
}

pub(super) const WRONG_PASSWORD: &str = "it does not accept the user and password";

fn explain_socks(error: tokio_socks::Error) -> BoxError {
    use tokio_socks::Error::{AuthorizationRequired, NoAcceptableAuthMethods, PasswordAuthFailure};
    match error {
        PasswordAuthFailure(_) | NoAcceptableAuthMethods | AuthorizationRequired => {
            WRONG_PASSWORD.into()
        }
        other => other.into(),
    }
}

fn basic_authorization(Credentials { user, password }: &Credentials) -> HeaderValue {
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    HeaderValue::try_from(format!("Basic {encoded}")).expect("Base64 fits in a header")
}
