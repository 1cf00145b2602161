//! The ports that belong to one lease: that of its fence's proxy, and its own port, which needs no secret.

use std::{
    io,
    net::Ipv4Addr,
    sync::{Arc, Weak},
};

use tabmux_api::{events::Event, types::LeaseKind};
use tabmux_base::{
    blocking, frames,
    net::{self, Duplex},
    problem::{Context, Problem, Result},
};
use tabmux_link::protocol::{SILENCE, ToFar};
use tabmux_mux::LeaseId;
use tokio::{io::AsyncReadExt, net::TcpListener};
use tokio_util::sync::CancellationToken;

use super::{Caller, Service};
use crate::{
    browsers::Browser,
    fence::{self, Detour, Proxy, Route, Surroundings},
    leases::Lease,
    principal::Principal,
};

const NAME_A_PROXY: &str =
    "Give the lease its proxy with --proxy URL, or use --proxy direct for none.";

/// Something for the HTTP layer to serve, other than the daemon's own listeners.
pub enum Inbound {
    /// A lease's own port on this machine, until `closing` is cancelled.
    OwnPort {
        listener: TcpListener,
        secret: String,
        closing: CancellationToken,
    },
    /// A connection to a lease's own port on the far side of its link.
    FarOwnPort {
        stream: Box<dyn Duplex>,
        secret: String,
    },
    /// A connection to the port on which a far side serves the leases' URLs.
    FarLeaseUrls { stream: Box<dyn Duplex> },
    /// A connection to a far side's local socket.
    FarApi {
        stream: Box<dyn Duplex>,
        caller: Caller,
    },
}

impl Service {
    pub(super) fn pass_to_http(&self, inbound: Inbound) {
        // Nobody receives once the daemon is exiting.
        _ = self.inbound.send(inbound);
    }

    /// Opens the lease's proxy, if it needs one: on the port that its contexts know, or at first on any.
    pub(super) fn raise_fence(self: &Arc<Self>, lease: &Lease, browser: &Browser) -> Result<()> {
        let record = lease.record();
        if !record.spec.is_proxied() {
            return Ok(());
        }
        require_route(lease, browser)?;
        let surroundings = LeaseSurroundings {
            service: Arc::downgrade(self),
            lease: lease.id,
        };
        let proxy = Proxy::open(record.fence_port, surroundings);
        let proxy = proxy.or_explain("cannot open a port for the fence", "Take a new lease.")?;
        // The request that made the lease waits for a later write of the same row.
        lease.set_proxy(proxy).in_background();
        Ok(())
    }

    /// A lease that has a proxy of tabmux's would pass by the desktop's, and nobody would know.
    pub(super) async fn refuse_past_desktops_proxy(&self, lease: &Lease) -> Result<()> {
        let spec = &lease.record().spec;
        // A launch has these options from its `tabmux run`, which has been checked.
        if !spec.is_proxied() || spec.settings.kind == LeaseKind::Launch {
            return Ok(());
        }
        let browser = self.browser_of(lease)?;
        let desktop = browser.record().options.desktop_or_own();
        if require_route(lease, &browser)?.is_left_to_desktop()
            && blocking!(fence::desktop_has_proxy(&desktop)).await
        {
            return Err(Problem::invalid(
                "this desktop's network settings name a proxy, which --only and --expose cannot follow",
                format!("{NAME_A_PROXY} For every lease, put --proxy-server=URL in `chrome_args`."),
            ));
        }
        Ok(())
    }

    /// Whether an extension of the lease's may connect to this port of `localhost`, to drive its own browser.
    fn leads_to_own_browser(&self, lease: &Lease, port: u16) -> bool {
        let record = lease.record();
        let is_leases = record.port == Some(port) || port == self.addresses.cdp.port();
        is_leases && record.spec.principal == Principal::Local && record.spec.settings.own
    }

    /// Gives the lease a port of its own, unless it has one. Port 0 stands for any.
    pub(super) async fn ensure_own_port(&self, lease: &Lease, wanted: u16) -> Result<()> {
        let _turn = lease.port_turn().await;
        let record = lease.record();
        match record.port {
            None => match self.open_own_port(lease, wanted).await {
                // Chrome starts even if its debug port is taken, and Karma asks for one that it never uses.
                Err(_) if record.spec.settings.kind == LeaseKind::Launch => {
                    self.open_own_port(lease, 0).await
                }
                opened => opened,
            },
            Some(open) if wanted == 0 || wanted == open => Ok(()),
            Some(open) => Err(record
                .spec
                .conflict(&record.browser, &format!("with port {open}"))),
        }
    }

    /// Opens the port that the lease had before a restart of the daemon or a break of its link.
    pub(super) async fn reopen_own_port(&self, lease: &Lease) {
        let _turn = lease.port_turn().await;
        let Some(port) = lease.record().port else {
            return;
        };
        if let Err(problem) = self.open_own_port(lease, port).await {
            lease.update(|record| record.port = None).in_background();
            lease.record_event(Event::PortLost {
                reason: problem.error,
            });
        }
    }

    async fn open_own_port(&self, lease: &Lease, wanted: u16) -> Result<()> {
        let record = lease.record();
        let secret = record.secret.clone();
        let closing = CancellationToken::new();
        let opened = match record.spec.principal.link() {
            Some(link) => {
                self.listen_on_far_side(link, wanted, secret, closing.clone())
                    .await
            }
            None => self.listen_here(wanted, secret, closing.clone()).await,
        };
        let port = opened.or_explain(
            format!("cannot listen on port {wanted}"),
            "Choose another port, or give --port no number to have a free one picked.",
        )?;
        lease.set_port(port, closing).stored().await
    }

    async fn listen_here(
        &self,
        port: u16,
        secret: String,
        closing: CancellationToken,
    ) -> io::Result<u16> {
        let (listener, address) = net::listen((Ipv4Addr::LOCALHOST, port).into()).await?;
        self.pass_to_http(Inbound::OwnPort {
            listener,
            secret,
            closing,
        });
        Ok(address.port())
    }

    async fn listen_on_far_side(
        &self,
        link: &str,
        port: u16,
        secret: String,
        closing: CancellationToken,
    ) -> io::Result<u16> {
        let mut stream = self
            .links
            .streams(link)?
            .open(&ToFar::Listen { port, secret })
            .await?;
        let port = tokio::time::timeout(SILENCE, frames::read_outcome(&mut stream)).await??;
        // The far side listens for as long as the stream is open, and sends nothing more on it.
        tokio::spawn(closing.run_until_cancelled_owned(async move { stream.read_u8().await }));
        Ok(port)
    }
}

/// How the lease's proxy reaches sites, unless it cannot do its work in this browser.
pub(super) fn require_route(lease: &Lease, browser: &Browser) -> Result<Route> {
    let record = browser.record();
    let spec = &lease.record().spec;
    let refusal = |why: &str, next: &str| {
        let name = &record.name;
        let error = format!("--only and --expose cannot work in browser {name}: {why}");
        Problem::invalid(error, next)
    };
    if !spec.settings.only.is_empty() && fence::allows_unproxied_udp(&record.launch) {
        return Err(refusal(
            "its Chrome allows unproxied UDP (allow_unproxied_udp, or a WebRTC flag), which passes any fence",
            "Change that in the config, and use a browser that starts afterwards: --browser NAME.",
        ));
    }
    Route::of(&record.launch, spec.upstream.as_ref()).map_err(|why| refusal(&why, NAME_A_PROXY))
}

/// What one lease's proxy may ask of the daemon. Once the lease has ended, the proxy lets nothing through.
struct LeaseSurroundings {
    service: Weak<Service>,
    lease: LeaseId,
}

impl LeaseSurroundings {
    fn look_up(&self) -> Option<(Arc<Service>, Arc<Lease>)> {
        let service = self.service.upgrade()?;
        let lease = service.leases.get(self.lease)?;
        Some((service, lease))
    }
}

impl Surroundings for LeaseSurroundings {
    fn route(&self) -> Result<Route, String> {
        let (service, lease) = self.look_up().ok_or("the lease has ended")?;
        let browser = service
            .browser_of(&lease)
            .map_err(|problem| problem.error)?;
        let upstream = &lease.record().spec.upstream;
        Route::of(&browser.record().launch, upstream.as_ref())
    }

    fn detour(&self, host: &str, port: u16) -> Option<Detour> {
        let (service, lease) = self.look_up()?;
        let spec = &lease.record().spec;
        if !spec.fence_rules().is_exposed(host, port) {
            return None;
        }
        let streams = service.links.streams(spec.principal.link()?);
        Some(Box::pin(async move {
            let mut stream = streams?.open(&ToFar::Dial { port }).await?;
            frames::read_outcome::<()>(&mut stream).await?;
            Ok(Box::new(stream) as Box<dyn Duplex>)
        }))
    }

    fn objection(&self, host: &str, port: u16) -> Option<String> {
        let Some((service, lease)) = self.look_up() else {
            return Some("the lease has ended".to_owned());
        };
        if fence::is_loopback(host) && service.leads_to_own_browser(&lease, port) {
            return None;
        }
        let why = lease.record().spec.fence_rules().objection(host, port)?;
        if !fence::may_be_browsers_own(host) {
            lease.record_block(host, port);
        }
        Some(why)
    }

    fn proxy_failed(&self, why: &str) {
        if let Some((_, lease)) = self.look_up() {
            lease.record_proxy_failure(why);
        }
    }
}
