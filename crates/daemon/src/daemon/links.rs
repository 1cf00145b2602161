//! The desktop's end of its links.

use std::{
    io,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::json;
use sha2::{Digest, Sha256};
use tabmux_api::types::{Grant, LinkView};
use tabmux_base::{
    frames,
    name::slug,
    net::Duplex,
    problem::{Context, Problem, Result},
};
use tabmux_link::{
    Hello, LinkRequest, News, Report, SILENCE, ToDesktop, ToFar, sockets,
    streams::{Stream, Streams, multiplex},
};
use tabmux_mux::LeaseId;
use tokio::io::AsyncReadExt;

use super::{Daemon, Lease, Principal};
use crate::{
    api::Caller,
    fence::Detour,
    gateway,
    gateway::{Bases, OwnPort},
};

const TURN: Duration = Duration::from_millis(500);
const MOST_LINKS: usize = 256;
const MOST_LINKS_OF_A_TOKEN: usize = 32;
const LONGEST_PURPOSE: u32 = 8192;

pub struct LinkState {
    pub view: LinkView,
    /// When it last came up or went down.
    pub since: Instant,
    id: String,
    port: u16,
    streams: Streams,
    watched: Vec<PathBuf>,
}

impl Daemon {
    /// The name and grant of a link that may come up.
    pub fn admit_link(
        &self,
        principal: &Principal,
        LinkRequest { hello, terms }: &LinkRequest,
    ) -> Result<(String, Grant)> {
        hello.check()?;
        let (name, grant) = match (principal, terms) {
            (Principal::Local, Some((name, grant))) => {
                (name.folded(), grant.check().map(|()| grant.clone())?)
            }
            (Principal::Token(token), _) => (
                format!("{token}/{}", slug(&hello.id)),
                self.grant_of(principal)?.unwrap_or_default(),
            ),
            (Principal::Admin, _) => (format!("admin/{}", slug(&hello.id)), Grant::default()),
            _ => {
                return Err(Problem::forbidden(
                    "a link needs a token",
                    "Set TABMUX_TOKEN to one from `tabmux token create`.",
                ));
            }
        };
        let links = &mut self.tables().links;
        links.retain(|_, link| {
            link.view.up || link.since.elapsed() <= self.config.link_grace_seconds.duration()
        });
        let siblings = name.split_once('/').map_or(0, |(token, _)| {
            links
                .keys()
                .filter(|other| other.starts_with(&format!("{token}/")))
                .count()
        });
        if links.get(&name).map_or(
            links.len() >= MOST_LINKS || siblings >= MOST_LINKS_OF_A_TOKEN,
            |link| link.view.up && link.id != hello.id,
        ) {
            return Err(Problem::conflict(
                format!("a link called {name} is up already, or too many others are"),
                "`tabmux link list` shows them.",
            ));
        }
        Ok((name, grant))
    }

    pub async fn serve_link(
        self: Arc<Self>,
        (name, grant): (String, Grant),
        hello: Hello,
        secret: Option<String>,
        connection: impl Duplex,
    ) {
        let (streams, traffic) = multiplex(connection, yamux::Mode::Server, |stream, _| {
            _ = tokio::spawn(self.clone().answer_far(name.clone(), stream))
        });
        let [host, user] = [&hello.host, &hello.user]
            .map(|text| text.chars().filter(|c| !c.is_control()).take(64).collect());
        let view = LinkView {
            name: name.clone(),
            up: true,
            host,
            user,
            leases: 0,
            grant,
            sockets: Vec::new(),
        };
        let state = LinkState {
            view,
            since: Instant::now(),
            id: hello.id,
            port: hello.port,
            streams: streams.clone(),
            watched: Vec::new(),
        };
        self.tables().links.insert(name.clone(), state);
        let terms = self.link_terms(&Principal::Link(name.clone()));
        for lease in self
            .leases_over(&name)
            .iter()
            .filter(|lease| lease.record().link_terms != terms)
        {
            self.end_lease(lease, "link-changed");
        }
        self.events.record("link-up", json!({"link": name}));
        tokio::select! {
            () = traffic => {}
            () = self.revocation(secret) => {}
            _ = self.keep_in_touch(&name, &streams) => {}
        }
        self.with_link(&name, &streams, |link| {
            (link.view.up, link.since, link.view.sockets) = (false, Instant::now(), Vec::new())
        });
        self.events.record("link-down", json!({"link": name}));
    }

    /// Stands for a link's far side and grant. Its leases pass only to a link that has the same.
    pub(super) fn link_terms(&self, principal: &Principal) -> Option<String> {
        let terms = self
            .tables()
            .links
            .get(principal.link()?)
            .map(|link| json!([link.id, link.view.grant]))?;
        Some(hex::encode(Sha256::digest(terms.to_string())))
    }

    /// `None` once a newer connection has taken the name.
    fn with_link<T>(
        &self,
        name: &str,
        streams: &Streams,
        change: impl FnOnce(&mut LinkState) -> T,
    ) -> Option<T> {
        self.tables()
            .links
            .get_mut(name)
            .filter(|link| link.streams.is(streams))
            .map(change)
    }

    fn leases_over(&self, link: &str) -> Vec<Arc<Lease>> {
        self.all_leases()
            .into_iter()
            .filter(|lease| lease.record().principal.link() == Some(link))
            .collect()
    }

    async fn keep_in_touch(self: &Arc<Self>, name: &str, streams: &Streams) -> Option<()> {
        let mut control = streams.open(&ToFar::Control).await.ok()?;
        for lease in self.leases_over(name) {
            let port = lease.record().port;
            if let Some(port) = port
                && let Err(problem) = self.open_port(&lease, port).await
            {
                lease.record().port = None;
                self.events
                    .record("port-lost", lease.event(json!({"reason": problem.error})));
            }
        }
        let (mut next_scan, mut config) = (Instant::now(), self.config.socket_forwarding.clone());
        loop {
            if self.with_link(name, streams, |link| link.view.grant.sockets)?
                && Instant::now() >= next_scan
            {
                config = self
                    .load_config(None)
                    .map_or(config, |fresh| fresh.socket_forwarding);
                let found = sockets::scan(&config);
                self.with_link(name, streams, |link| link.watched = found)?;
                next_scan = Instant::now() + Duration::from_millis(config.scan_interval_ms.into());
            }
            let news = News {
                owners: self
                    .leases_over(name)
                    .iter()
                    .filter_map(|lease| lease.record().owner)
                    .collect(),
                sockets: self.with_link(name, streams, |link| link.watched.clone())?,
                prefix: config.container_path_prefix.clone(),
                grace_seconds: self.config.link_grace_seconds.duration().as_secs(),
            };
            let turn = async {
                frames::say(&mut control, &news).await?;
                frames::hear(&mut control).await
            };
            let Report { dead, mirrors } = tokio::time::timeout(SILENCE, turn).await.ok()?.ok()?;
            self.with_link(name, streams, |link| link.view.sockets = mirrors)?;
            for lease in self.leases_over(name).iter().filter(|lease| {
                lease
                    .record()
                    .owner
                    .is_some_and(|owner| dead.contains(&owner))
            }) {
                self.end_lease(lease, "owner-gone");
            }
            tokio::time::sleep(TURN).await;
        }
    }

    async fn answer_far(self: Arc<Self>, name: String, mut stream: Stream) -> Option<()> {
        let purpose = tokio::time::timeout(SILENCE, frames::read(&mut stream, LONGEST_PURPOSE))
            .await
            .ok()?
            .ok()?;
        let purpose = serde_json::from_slice(&purpose).ok()?;
        let (port, watched) = self
            .tables()
            .links
            .get(&name)
            .map(|link| (link.port, link.watched.clone()))?;
        let principal = Principal::Link(name);
        match purpose {
            ToDesktop::Api => {
                let base = format!("http://127.0.0.1:{port}");
                gateway::serve_api(
                    self,
                    Caller {
                        principal,
                        bases: Bases {
                            cdp: base.clone(),
                            ui: base,
                        },
                        secret: None,
                    },
                    stream,
                )
                .await;
            }
            ToDesktop::Gateway => gateway::serve_far(self, None, stream).await,
            ToDesktop::Port { secret } => {
                let lease = self
                    .lease_by_secret(&secret)
                    .filter(|lease| principal.sees(lease))?;
                gateway::serve_far(self, Some(lease), stream).await;
            }
            ToDesktop::Socket { path }
                if watched.contains(&path) && tabmux_os::is_own_socket(&path) =>
            {
                sockets::forward(stream, path).await.ok()?
            }
            ToDesktop::Socket { .. } => {}
        }
        Some(())
    }

    pub(super) fn streams_of(&self, lease: &Lease) -> io::Result<Streams> {
        let principal = lease.record().principal.clone();
        let streams = principal
            .link()
            .and_then(|name| Some(self.tables().links.get(name)?.streams.clone()));
        streams.ok_or_else(|| io::Error::other("the link is down"))
    }

    pub(super) async fn open_far_port(&self, lease: &Lease, port: u16) -> Result<OwnPort> {
        let open = async {
            let mut stream = self
                .streams_of(lease)?
                .open(&ToFar::Listen {
                    port,
                    secret: lease.secret(),
                })
                .await?;
            let port = tokio::time::timeout(SILENCE, frames::hear_report(&mut stream)).await??;
            io::Result::Ok(OwnPort::held_by(
                port,
                async move { _ = stream.read_u8().await },
            ))
        };
        open.await.or_explain(
            format!("cannot listen on port {port}"),
            "Choose another port, or give --port no number.",
        )
    }

    pub(super) fn dial_exposed(&self, lease: LeaseId, port: u16) -> Option<Detour> {
        let lease = self
            .tables()
            .leases
            .get(&lease)
            .cloned()
            .filter(|lease| lease.record().expose.contains(&port))?;
        let streams = self.streams_of(&lease);
        Some(Box::pin(async move {
            let mut stream = streams?.open(&ToFar::Dial { port }).await?;
            frames::hear_report::<()>(&mut stream).await?;
            Ok(Box::new(stream) as _)
        }))
    }

    pub(super) fn has_lost_link(&self, lease: &Lease) -> bool {
        let Principal::Link(name) = lease.record().principal.clone() else {
            return false;
        };
        let down_since = self
            .tables()
            .links
            .get(&name)
            .map_or(Some(self.started), |link| {
                (!link.view.up).then_some(link.since)
            });
        down_since.is_some_and(|since| since.elapsed() > self.config.link_grace_seconds.duration())
    }

    pub fn links(&self, principal: &Principal) -> Vec<LinkView> {
        let mut views: Vec<_> = self
            .tables()
            .links
            .values()
            .map(|link| link.view.clone())
            .collect();
        views
            .iter_mut()
            .for_each(|view| view.leases = self.leases_over(&view.name).len());
        views.retain(|view| {
            (view.up || view.leases > 0)
                && (principal.is_person() || principal.link() == Some(&view.name))
        });
        views
    }
}
