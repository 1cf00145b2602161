//! The fence: an HTTP proxy per lease, through which all of its contexts' traffic goes. It decrypts nothing, and
//! decides by the host that Chrome asks for.

mod route;

use std::{
    collections::BTreeSet,
    convert::Infallible,
    io,
    net::Ipv4Addr,
    sync::{Arc, Mutex, PoisonError},
};

use axum::{
    body::Body,
    http::{HeaderMap, Method, Request, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use futures_util::future::BoxFuture;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::rt::TokioIo;
use tabmux_base::net::Duplex;
use tabmux_logins::Site;
use tokio::{net::TcpStream, sync::watch};

pub use self::route::{Route, is_loopback};

/// A connection on its way to somewhere else than the network would lead.
pub type Detour = BoxFuture<'static, io::Result<Box<dyn Duplex>>>;

/// A page may try any number of hosts, and the log must not grow with them.
const MOST_HOSTS_LOGGED: usize = 200;

/// Dropping it closes the port and every connection.
pub struct Proxy {
    pub port: u16,
    _open: watch::Sender<()>,
}

struct Filter {
    sites: Vec<Site>,
    /// Asked for each connection, since a browser is planned anew whenever its Chrome starts.
    route: Box<dyn Fn() -> Result<Route, String> + Send + Sync>,
    /// Asked for each port of `localhost`.
    detour: Box<dyn Fn(u16) -> Option<Detour> + Send + Sync>,
    on_block: Box<dyn Fn(&str) + Send + Sync>,
    logged: Mutex<BTreeSet<String>>,
    open: watch::Receiver<()>,
}

/// Why a fence around `sites` keeps tabs from `host`, if it does. No sites are no fence.
pub fn objection(sites: &[Site], host: &str) -> Option<String> {
    let names = || sites.iter().map(Site::as_str).collect::<Vec<_>>().join(",");
    (!sites.is_empty() && !sites.iter().any(|site| site.covers(host))).then(|| {
        format!(
            "{host} is outside this lease's fence (--only {}). To go there, take a lease that includes it.",
            names()
        )
    })
}

impl Proxy {
    /// `on_block` hears of each blocked host once.
    pub fn open(
        port: u16,
        sites: Vec<Site>,
        route: impl Fn() -> Result<Route, String> + Send + Sync + 'static,
        detour: impl Fn(u16) -> Option<Detour> + Send + Sync + 'static,
        on_block: impl Fn(&str) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let (mut listener, address) = tabmux_base::net::bind((Ipv4Addr::LOCALHOST, port).into())?;
        let (sender, open) = watch::channel(());
        let (route, on_block) = (Box::new(route), Box::new(on_block));
        let filter = Arc::new(Filter {
            sites,
            route,
            detour: Box::new(detour),
            on_block,
            logged: Mutex::default(),
            open,
        });
        filter.clone().spawn(async move {
            loop {
                // This accept retries by itself.
                let (stream, peer) = axum::serve::Listener::accept(&mut listener).await;
                let filter = filter.clone();
                filter.clone().spawn(async move {
                    let own = tokio::task::spawn_blocking(move || {
                        tabmux_os::is_own_connection(peer, address)
                    })
                    .await;
                    if own.is_ok_and(|own| own != Some(false)) {
                        filter.serve(stream).await;
                    }
                });
            }
        });
        Ok(Self {
            port: address.port(),
            _open: sender,
        })
    }
}

impl Filter {
    /// Runs `work` for as long as the proxy is open.
    fn spawn(&self, work: impl Future + Send + 'static) {
        let mut open = self.open.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = work => {}
                _ = open.changed() => {}
            }
        });
    }

    async fn serve(self: Arc<Self>, stream: TcpStream) {
        _ = stream.set_nodelay(true);
        let service = service_fn(move |request| {
            let filter = self.clone();
            async move {
                let failed = |error| {
                    (
                        StatusCode::BAD_GATEWAY,
                        format!("tabmux: cannot reach the site: {error}"),
                    )
                        .into_response()
                };
                Ok::<_, Infallible>(filter.answer(request).await.unwrap_or_else(failed))
            }
        });
        let mut server = hyper::server::conn::http1::Builder::new();
        server.preserve_header_case(true).auto_date_header(false);
        _ = server
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
            .await;
    }

    async fn answer(&self, mut request: Request<Incoming>) -> Result<Response, axum::BoxError> {
        let tunnel = request.method() == Method::CONNECT;
        let host = request
            .uri()
            .host()
            .filter(|_| tunnel || request.uri().scheme_str() == Some("http"));
        let Some(host) = host.map(str::to_ascii_lowercase) else {
            return Ok((
                StatusCode::BAD_REQUEST,
                "tabmux: this port is a lease's fence, for Chrome alone",
            )
                .into_response());
        };
        let port = request.uri().port_u16().unwrap_or(80);
        let detour = is_loopback(&host).then(|| (self.detour)(port)).flatten();
        if let Some(why) = objection(&self.sites, &host).filter(|_| detour.is_none()) {
            let mut logged = self.logged.lock().unwrap_or_else(PoisonError::into_inner);
            if logged.len() < MOST_HOSTS_LOGGED && logged.insert(host.clone()) {
                (self.on_block)(&host);
            }
            return Ok((StatusCode::FORBIDDEN, format!("tabmux: {why}")).into_response());
        }
        let route = (self.route)()?;
        if tunnel {
            let mut site = match detour {
                Some(far) => far.await?,
                None => route.tunnel(&host, port).await?,
            };
            self.spawn(async move {
                let chrome = hyper::upgrade::on(request).await.ok()?;
                tokio::io::copy_bidirectional(&mut TokioIo::new(chrome), &mut site)
                    .await
                    .ok()
            });
            return Ok(Response::default());
        }

        strip_hop_headers(request.headers_mut());
        let (stream, proxy) = match detour {
            Some(far) => (far.await?, None),
            None => route
                .connect(&host, port, false)
                .await
                .map(|(stream, proxy)| (Box::new(stream) as _, proxy))?,
        };
        match proxy {
            Some(proxy) => request.headers_mut().extend(
                proxy
                    .basic_auth()
                    .map(|auth| (header::PROXY_AUTHORIZATION, auth.clone())),
            ),
            None => {
                *request.uri_mut() = request
                    .uri()
                    .path_and_query()
                    .cloned()
                    .map_or_else(Uri::default, Uri::from)
            }
        }
        let mut client = hyper::client::conn::http1::Builder::new();
        let (mut sender, connection) = client
            .preserve_header_case(true)
            .handshake(TokioIo::new(stream))
            .await?;
        self.spawn(connection);
        let mut response = sender.send_request(request).await?;
        strip_hop_headers(response.headers_mut());
        Ok(response.map(Body::new))
    }
}

fn strip_hop_headers(headers: &mut HeaderMap) {
    for name in [
        "connection",
        "proxy-connection",
        "keep-alive",
        "proxy-authorization",
        "upgrade",
    ] {
        headers.remove(name);
    }
}
