//! The desktop's end of a link: letting it come up, keeping in touch with it, and serving its streams.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use tabmux_api::{
    events::Event,
    types::{EndReason, Grant, LinkView},
};
use tabmux_base::{
    blocking,
    config::SocketForwarding,
    frames,
    name::slug,
    net::Duplex,
    problem::{Problem, Result},
};
use tabmux_link::{
    protocol::{Hello, LinkRequest, Poll, Report, SILENCE, ToDesktop, ToFar},
    sockets,
    streams::{Stream, multiplex},
};
use tokio::sync::watch;

use super::{Caller, Inbound, Service};
use crate::{addresses::BaseUrls, leases::Lease, links::LinkConnection, principal::Principal};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The first frame of a stream, which says what it is for, is no longer than this.
const LONGEST_PURPOSE: u32 = 8192;

/// A link that may come up.
pub struct AdmittedLink {
    name: String,
    grant: Grant,
    hello: Hello,
}

/// The sockets to mirror, and the folder for their mirrors.
#[derive(Clone, Default)]
struct Forwarding {
    sockets: Vec<PathBuf>,
    prefix: String,
}

impl Service {
    pub fn admit_link(
        &self,
        principal: &Principal,
        LinkRequest { hello, terms }: LinkRequest,
    ) -> Result<AdmittedLink> {
        hello.check()?;
        let (name, grant) = match (principal, terms) {
            (Principal::Local, Some((name, grant))) => {
                grant.check()?;
                (name.folded(), grant)
            }
            (Principal::Token(token), _) => {
                let grant = self.rights_of(principal)?.grant.unwrap_or_default();
                (format!("{token}/{}", slug(&hello.id)), grant)
            }
            (Principal::Admin, _) => (format!("admin/{}", slug(&hello.id)), Grant::default()),
            _ => {
                return Err(Problem::forbidden(
                    "a link needs a token",
                    "Set TABMUX_TOKEN to one from `tabmux token create`.",
                ));
            }
        };
        self.links.require_room(&name, &hello)?;
        Ok(AdmittedLink { name, grant, hello })
    }

    /// Returns when the link has broken, or the caller's token has been revoked.
    pub async fn serve_link(
        self: Arc<Self>,
        admitted: AdmittedLink,
        caller: Caller,
        connection: impl Duplex,
    ) {
        let (streams, mut inbound, traffic) = multiplex(connection, yamux::Mode::Server);
        let link = self
            .links
            .connect(admitted.name, admitted.grant, admitted.hello, streams);
        let fingerprint = self.links.fingerprint(&link.name);
        for lease in self.leases_over(&link.name) {
            if lease.record().link_fingerprint != fingerprint {
                self.end_lease(&lease, EndReason::LinkChanged);
            }
        }
        self.events.record(Event::LinkUp {
            link: link.name.clone(),
        });

        let accepting = async {
            while let Some(stream) = inbound.recv().await {
                let serving = self.clone().serve_stream(link.name.clone(), stream);
                tokio::spawn(async move {
                    if let Err(error) = serving.await {
                        tracing::debug!("a stream of a link ended: {error}");
                    }
                });
            }
        };
        let (found, forwarding) = watch::channel(Forwarding::default());
        tokio::select! {
            () = traffic => {}
            () = accepting => {}
            () = self.until_revoked(&caller) => {}
            () = self.watch_sockets(&link, found) => {}
            Err(error) = self.keep_in_touch(&link, forwarding) => tracing::info!(link = link.name, "the link broke: {error}"),
        }
        // If a newer connection has taken the link over, it is still up.
        if self.links.disconnect(&link) {
            self.events.record(Event::LinkDown { link: link.name });
        }
    }

    fn leases_over(&self, link: &str) -> Vec<Arc<Lease>> {
        self.leases
            .matching(|lease| lease.spec.principal.link() == Some(link))
    }

    /// Looks for sockets to mirror, apart from the keep-alives, which a slow disk must not hold up. It never returns.
    async fn watch_sockets(&self, link: &LinkConnection, found: watch::Sender<Forwarding>) {
        let mut settings: SocketForwarding = self.config.socket_forwarding.clone();
        let mut scanner = sockets::Scanner::default();
        while self
            .links
            .grant(&link.name)
            .is_some_and(|grant| grant.sockets)
        {
            // While the config is broken, its last good settings stay in force.
            if let Ok(config) = self.config_source.load(None).await {
                settings = config.socket_forwarding;
            }
            let sockets = scanner.scan(settings.clone()).await;
            self.links.offer_sockets(link, sockets.clone());
            found.send_replace(Forwarding {
                sockets,
                prefix: settings.container_path_prefix.clone(),
            });
            let interval = Duration::from_millis(settings.scan_interval_ms.into());
            tokio::time::sleep(interval.max(POLL_INTERVAL)).await;
        }
        drop(scanner);
        std::future::pending().await
    }

    /// Polls the far side until that fails.
    async fn keep_in_touch(
        &self,
        link: &LinkConnection,
        mut forwarding: watch::Receiver<Forwarding>,
    ) -> io::Result<()> {
        let mut control = link.streams.open(&ToFar::Control).await?;
        for lease in self.leases_over(&link.name) {
            self.reopen_own_port(&lease).await;
        }
        loop {
            let Forwarding { sockets, prefix } = forwarding.borrow_and_update().clone();
            let leases = self.leases_over(&link.name);
            let poll = Poll {
                owners: leases
                    .iter()
                    .filter_map(|lease| lease.record().spec.owner)
                    .collect(),
                sockets,
                prefix,
                grace_seconds: self.links.grace().as_secs(),
            };
            let exchange = async {
                frames::write_json(&mut control, &poll).await?;
                frames::read_json(&mut control).await
            };
            let Report { dead, mirrors } = tokio::time::timeout(SILENCE, exchange).await??;
            if !self.links.set_mirrors(link, mirrors) {
                return Err(io::Error::other("a newer connection has taken its place"));
            }
            for lease in leases {
                if lease
                    .record()
                    .spec
                    .owner
                    .is_some_and(|owner| dead.contains(&owner))
                {
                    self.end_lease(&lease, EndReason::OwnerGone);
                }
            }
            // The next poll is due after the interval, or as soon as there is a new list of sockets.
            _ = tokio::time::timeout(POLL_INTERVAL, forwarding.changed()).await;
        }
    }

    /// Serves a stream that the far side has opened. One that asks for what its link may not have is closed.
    async fn serve_stream(self: Arc<Self>, link: String, mut stream: Stream) -> io::Result<()> {
        let purpose =
            tokio::time::timeout(SILENCE, frames::read(&mut stream, LONGEST_PURPOSE)).await??;
        // serde's own message could quote the secret in a purpose.
        let purpose = serde_json::from_slice(&purpose).map_err(|_| io::ErrorKind::InvalidData)?;
        let principal = Principal::Link(link.clone());
        match purpose {
            ToDesktop::Api => {
                let port = self
                    .links
                    .far_port(&link)
                    .ok_or(io::ErrorKind::NotConnected)?;
                let urls = BaseUrls::both(format!("http://127.0.0.1:{port}"));
                let caller = Caller {
                    principal,
                    urls,
                    secret: None,
                };
                self.pass_to_http(Inbound::FarApi {
                    stream: Box::new(stream),
                    caller,
                });
            }
            ToDesktop::Gateway => self.pass_to_http(Inbound::FarLeaseUrls {
                stream: Box::new(stream),
            }),
            ToDesktop::Port { secret } => {
                if !self
                    .leases
                    .with_secret(&secret)
                    .is_some_and(|lease| lease.is_visible_to(&principal))
                {
                    return Err(io::ErrorKind::PermissionDenied.into());
                }
                self.pass_to_http(Inbound::FarOwnPort {
                    stream: Box::new(stream),
                    secret,
                });
            }
            ToDesktop::Socket { path } => {
                let socket = path.clone();
                if !self.links.offers_socket(&link, &path)
                    || !blocking!(tabmux_os::is_own_socket(&socket)).await
                {
                    return Err(io::ErrorKind::PermissionDenied.into());
                }
                sockets::forward(stream, path).await?;
            }
        }
        Ok(())
    }

    /// The links that are up or have leases, as far as this principal may see them.
    pub fn link_views(&self, principal: &Principal) -> Vec<LinkView> {
        let mut views = Vec::new();
        for mut view in self.links.views() {
            view.leases = self.leases_over(&view.name).len();
            let may_see = principal.is_person() || principal.link() == Some(&view.name);
            if may_see && (view.up || view.leases > 0) {
                views.push(view);
            }
        }
        views
    }
}
