//! The fence: an HTTP proxy for each lease with `--only`, `--expose` or `--proxy`, through which its contexts reach all
//! but their direct hosts. It decrypts nothing, and decides by the host and port that Chrome asks for.

mod bypass;
mod desktop;
mod dialling;
mod hosts;
mod noise;
mod proxy_settings;
mod relay;
mod route;
mod rules;
mod upstream;

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use axum::{
    BoxError,
    body::Body,
    http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use futures_util::future::BoxFuture;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::rt::TokioIo;
use tabmux_base::{
    blocking,
    net::{self, Duplex},
};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::{
    desktop::desktop_has_proxy,
    hosts::is_loopback,
    noise::may_be_browsers_own,
    proxy_settings::takes_loopback,
    relay::relay_password,
    route::{Route, allows_unproxied_udp, bypass_list},
    rules::{FenceRules, Widening},
};
use self::{
    route::RouteError,
    upstream::{Passage, Target, WRONG_PASSWORD},
};

/// A connection that is on its way to the far side of a link.
pub type Detour = BoxFuture<'static, io::Result<Box<dyn Duplex>>>;

/// What a proxy needs from the rest of the daemon.
pub trait Surroundings: Send + Sync + 'static {
    /// How to reach an allowed host. This is asked for each connection, since a browser is planned anew whenever its
    /// Chrome starts.
    fn route(&self) -> Result<Route, String>;

    /// The connection to use for this address, if it is an exposed port of `localhost`.
    fn detour(&self, host: &str, port: u16) -> Option<Detour>;

    /// Why this address is refused, if it is.
    fn objection(&self, host: &str, port: u16) -> Option<String>;

    /// The person's own proxy has failed. A page sees only a network error.
    fn proxy_failed(&self, why: &str);
}

/// Dropping it closes the port and every connection.
pub struct Proxy {
    pub port: u16,
    _closing: DropGuard,
}

struct Filter {
    surroundings: Box<dyn Surroundings>,
    closed: CancellationToken,
}

impl Proxy {
    /// Port 0 picks a free one.
    pub fn open(port: u16, surroundings: impl Surroundings) -> io::Result<Self> {
        let (listener, address) = net::bind((Ipv4Addr::LOCALHOST, port).into())?;
        let closed = CancellationToken::new();
        let filter = Arc::new(Filter {
            surroundings: Box::new(surroundings),
            closed: closed.clone(),
        });
        filter.spawn(filter.clone().accept(listener, address));
        Ok(Self {
            port: address.port(),
            _closing: closed.drop_guard(),
        })
    }
}

impl Filter {
    /// Runs `work` for as long as the proxy is open.
    fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(work));
    }

    async fn accept(self: Arc<Self>, mut listener: TcpListener, address: SocketAddr) {
        loop {
            // This accept logs nothing and retries by itself.
            let (stream, peer) = axum::serve::Listener::accept(&mut listener).await;
            self.spawn(self.clone().serve(stream, peer, address));
        }
    }

    async fn serve(self: Arc<Self>, stream: TcpStream, peer: SocketAddr, address: SocketAddr) {
        // The port has no secret, so other users of the machine are turned away where the system tells them apart.
        if blocking!(tabmux_os::is_own_connection(peer, address)).await == Some(false) {
            return;
        }
        net::send_without_delay(&stream);
        let service = service_fn(move |request| {
            let filter = self.clone();
            async move { filter.respond(request).await.map_err(io::Error::other) }
        });
        let mut server = hyper::server::conn::http1::Builder::new();
        server.preserve_header_case(true).auto_date_header(false);
        if let Err(error) = server
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
            .await
        {
            tracing::debug!("a connection through a fence ended: {error}");
        }
    }

    /// An error closes the connection with no response, so that the page's request fails as a network error does.
    async fn respond(&self, request: Request<Incoming>) -> Result<Response, BoxError> {
        let is_tunnel = request.method() == Method::CONNECT;
        let host = match request.uri().host() {
            Some(host) if is_tunnel || request.uri().scheme_str() == Some("http") => {
                host.to_ascii_lowercase()
            }
            _ => {
                return Ok(refusal(
                    StatusCode::BAD_REQUEST,
                    "this port is a lease's fence, for Chrome alone",
                ));
            }
        };
        let port = request.uri().port_u16().unwrap_or(80);
        if let Some(detour) = self.surroundings.detour(&host, port) {
            let stream = detour.await?;
            if is_tunnel {
                return Ok(self.tunnel(request, stream));
            }
            return self.forward_to_site(request, stream).await;
        }
        if let Some(why) = self.surroundings.objection(&host, port) {
            return Ok(refusal(StatusCode::FORBIDDEN, &why));
        }
        let target = Target {
            host: &host,
            port,
            is_tunnel,
            authorization: request.headers().get(header::PROXY_AUTHORIZATION).cloned(),
        };
        match self.reach(&target).await? {
            Passage::ToSite(stream) if is_tunnel => Ok(self.tunnel(request, stream)),
            Passage::ToSite(stream) => self.forward_to_site(request, stream).await,
            Passage::ToProxy(stream, own_answer) => {
                self.forward_to_proxy(request, stream, own_answer).await
            }
            Passage::Challenged(mut challenge) => {
                strip_hop_headers(challenge.headers_mut());
                Ok(challenge.map(Body::new))
            }
        }
    }

    async fn reach(&self, target: &Target<'_>) -> Result<Passage, BoxError> {
        let outcome = self.surroundings.route()?.reach(target).await;
        match &outcome {
            Ok(_) | Err(RouteError::Site(_)) => {}
            // A proxy may well refuse what the browser asks for by itself.
            Err(RouteError::Refused(..)) if may_be_browsers_own(target.host) => {}
            Err(error) => self.surroundings.proxy_failed(&error.to_string()),
        }
        Ok(outcome?)
    }

    async fn forward_to_site(
        &self,
        mut request: Request<Incoming>,
        stream: Box<dyn Duplex>,
    ) -> Result<Response, BoxError> {
        request.headers_mut().remove(header::PROXY_AUTHORIZATION);
        *request.uri_mut() = match request.uri().path_and_query() {
            Some(target) => Uri::from(target.clone()),
            None => Uri::default(),
        };
        let response = self.forward(request, stream).await?;
        // Chrome would take it for the proxy's, and a site could then ask for that password.
        if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            return Err("a site has asked for a proxy's password".into());
        }
        Ok(response)
    }

    /// With no `own_answer`, the proxy's challenge and Chrome's answer to it are passed on.
    async fn forward_to_proxy(
        &self,
        mut request: Request<Incoming>,
        stream: Box<dyn Duplex>,
        own_answer: Option<HeaderValue>,
    ) -> Result<Response, BoxError> {
        let Some(answer) = own_answer else {
            return self.forward(request, stream).await;
        };
        let headers = request.headers_mut();
        headers.insert(header::PROXY_AUTHORIZATION, answer);
        let response = self.forward(request, stream).await?;
        if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            let why = format!("the proxy failed: {WRONG_PASSWORD}");
            self.surroundings.proxy_failed(&why);
            return Err(why.into());
        }
        Ok(response)
    }

    /// Gives the reply to a CONNECT, after which bytes are copied both ways.
    fn tunnel(&self, request: Request<Incoming>, mut site: Box<dyn Duplex>) -> Response {
        // Either end may hang up at any time, and the other then sees its connection close.
        self.spawn(async move {
            let chrome = hyper::upgrade::on(request).await?;
            tokio::io::copy_bidirectional(&mut TokioIo::new(chrome), &mut site).await?;
            Ok::<(), BoxError>(())
        });
        Response::default()
    }

    async fn forward(
        &self,
        mut request: Request<Incoming>,
        stream: Box<dyn Duplex>,
    ) -> Result<Response, BoxError> {
        strip_hop_headers(request.headers_mut());
        let mut client = hyper::client::conn::http1::Builder::new();
        client.preserve_header_case(true);
        let (mut sender, connection) = client.handshake(TokioIo::new(stream)).await?;
        self.spawn(connection);
        let mut response = sender.send_request(request).await?;
        strip_hop_headers(response.headers_mut());
        Ok(response.map(Body::new))
    }
}

fn refusal(status: StatusCode, why: &str) -> Response {
    (status, format!("tabmux: {why}")).into_response()
}

/// Removes the headers that concern only the connection on which they came.
fn strip_hop_headers(headers: &mut HeaderMap) {
    let mut names = vec!["connection, proxy-connection, keep-alive, te, upgrade".to_owned()];
    for value in headers.get_all(header::CONNECTION) {
        names.push(value.to_str().unwrap_or_default().to_owned());
    }
    for name in names.join(",").split(',') {
        headers.remove(name.trim());
    }
}
