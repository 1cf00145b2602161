//! The profiles of the person's everyday Chrome that can be reached. Each has a multiplexer of its own, which lasts as
//! long as its connection, with or without leases.

mod extension;
mod inspect;
mod waiting;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tabmux_api::{
    events::Event,
    types::{ProfileState, ProfileView},
};
use tabmux_base::{
    home::Home,
    name::MINE,
    net::Duplex,
    problem::{Problem, Result},
    sync::lock,
};
use tabmux_chrome::FrameReader;
use tabmux_mux::{Holding, LeaseId, LeaseTerms, Mux, Way};
use tokio::{
    io::{ReadHalf, WriteHalf},
    sync::{Notify, mpsc, watch},
};

use crate::{
    driver::{DriverContext, Holdings, MuxDriver, Upstream},
    events::EventLog,
};

/// After the person has said no, Chrome is not asked again for this long.
const QUIET_AFTER_DENIAL: Duration = Duration::from_secs(60);

pub struct MineProfiles {
    state: Mutex<State>,
    changed: watch::Sender<()>,
    /// Wakes the connections of extensions that speak another version of the protocol, to have them reload.
    reloading: Notify,
    arrivals: mpsc::UnboundedSender<Arrival>,
    drivers: Arc<DriverContext>,
    events: EventLog,
    home: Home,
    started: Instant,
}

struct State {
    by_id: BTreeMap<String, Profile>,
    /// These outlive a profile's connection, as its tabs do.
    holdings: BTreeMap<String, Arc<Holdings>>,
}

struct Profile {
    identity: Identity,
    status: Status,
    since: Instant,
}

#[derive(Clone)]
struct Identity {
    id: String,
    /// What `mine:NAME` may call it. The first is its own name.
    names: Vec<String>,
    way: Way,
    /// Which files the extension is running.
    build: Option<String>,
}

enum Status {
    Connected(Arc<MuxDriver>),
    /// Chrome is asking the person whether to allow the connection.
    Waiting,
    Denied,
    /// Its extension speaks another version of the protocol.
    Stale,
}

/// A new connection to a profile. Pass it to [`MineProfiles::connect`], with that profile's leases.
pub struct Arrival {
    identity: Identity,
    frames: FrameReader<ReadHalf<Box<dyn Duplex>>>,
    writer: WriteHalf<Box<dyn Duplex>>,
}

impl Arrival {
    pub fn profile_id(&self) -> &str {
        &self.identity.id
    }
}

/// Whether stored holdings with this key are a profile's, and not those of a Chrome of tabmux's own.
pub fn is_profile_id(upstream: &str) -> bool {
    upstream.starts_with(extension::ID_PREFIX) || upstream.starts_with(inspect::ID_PREFIX)
}

impl MineProfiles {
    /// Also gives the receiver of new connections.
    pub fn new(
        home: Home,
        stored: BTreeMap<String, Vec<Holding>>,
        drivers: Arc<DriverContext>,
        events: EventLog,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<Arrival>) {
        let mut holdings = BTreeMap::new();
        for (id, held) in stored {
            holdings.insert(
                id.clone(),
                Arc::new(Holdings::new(id, held, drivers.writer.clone())),
            );
        }
        let (arrivals, receiver) = mpsc::unbounded_channel();
        let profiles = Self {
            state: Mutex::new(State {
                by_id: BTreeMap::new(),
                holdings,
            }),
            changed: watch::Sender::new(()),
            reloading: Notify::new(),
            arrivals,
            drivers,
            events,
            home,
            started: Instant::now(),
        };
        (Arc::new(profiles), receiver)
    }

    /// Serves a new connection. What is left in the profile of any lease that is not among `leases` is closed.
    pub async fn connect(
        &self,
        arrival: Arrival,
        leases: BTreeMap<LeaseId, LeaseTerms>,
    ) -> Option<Arc<MuxDriver>> {
        let Arrival {
            identity,
            frames,
            writer,
        } = arrival;
        let driver = match self.driver_of(&identity.id) {
            Some(standing) => standing,
            None => {
                let span =
                    tracing::info_span!(parent: None, "browser", name = identity.browser_name());
                let holdings = self.holdings_of(&identity.id);
                MuxDriver::new(
                    self.drivers.clone(),
                    Upstream::Mine(identity.way),
                    leases,
                    holdings,
                    span,
                )
            }
        };
        driver.attach_pipe(frames, writer);
        if let Err(reason) = driver.started().await {
            tracing::info!(parent: driver.span(), "the connection ended at its start: {reason}");
            self.remove_if(&identity.id, |profile| {
                matches!(profile.status, Status::Waiting)
            });
            return None;
        }
        self.events.record(Event::MineConnect {
            browser: identity.browser_name(),
            way: identity.way,
        });
        self.set_status(identity, Status::Connected(driver.clone()));
        Some(driver)
    }

    fn announce(&self, arrival: Arrival) {
        // Nobody receives once the daemon is exiting.
        _ = self.arrivals.send(arrival);
    }

    fn driver_of(&self, id: &str) -> Option<Arc<MuxDriver>> {
        lock(&self.state).by_id.get(id)?.driver()
    }

    fn holdings_of(&self, id: &str) -> Arc<Holdings> {
        let empty = || {
            Arc::new(Holdings::new(
                id.to_owned(),
                Vec::new(),
                self.drivers.writer.clone(),
            ))
        };
        lock(&self.state)
            .holdings
            .entry(id.to_owned())
            .or_insert_with(empty)
            .clone()
    }

    /// Gives the time that tells this status from a later one.
    fn set_status(&self, identity: Identity, status: Status) -> Instant {
        let since = Instant::now();
        lock(&self.state).by_id.insert(
            identity.id.clone(),
            Profile {
                identity,
                status,
                since,
            },
        );
        self.changed.send_replace(());
        since
    }

    fn remove_if(&self, id: &str, should_go: impl Fn(&Profile) -> bool) {
        lock(&self.state)
            .by_id
            .retain(|other, profile| other != id || !should_go(profile));
        self.changed.send_replace(());
    }

    /// The profiles that are connected, or are being asked to connect.
    pub fn views(&self) -> Vec<ProfileView> {
        let state = lock(&self.state);
        state
            .by_id
            .values()
            .filter(|profile| profile.is_present())
            .map(Profile::view)
            .collect()
    }

    /// What a request that waits for a profile is waiting for.
    pub fn progress(&self) -> &'static str {
        if self
            .views()
            .iter()
            .any(|profile| profile.state == ProfileState::Waiting)
        {
            return ProfileState::Waiting.describe();
        }
        "waiting for your Chrome to connect"
    }

    pub fn has_connection(&self) -> bool {
        lock(&self.state)
            .by_id
            .values()
            .any(|profile| profile.driver().is_some())
    }

    /// Whether a new daemon would have to ask the person again for a connection that this one has or has asked for.
    pub fn depends_on_consent(&self) -> bool {
        self.views()
            .iter()
            .any(|profile| profile.way == Way::Inspect)
    }

    /// The id of the profile that `mine:NAME` means, if any is present. It is an error if several fit.
    pub fn choose(&self, name: &str) -> Result<Option<String>> {
        let state = lock(&self.state);
        let mut found = Vec::new();
        for profile in state.by_id.values() {
            let is_named =
                name.is_empty() || profile.identity.names.iter().any(|known| known == name);
            if is_named && profile.is_present() {
                found.push(&profile.identity);
            }
        }
        prefer(&mut found, |profile| profile.way == Way::Extension);
        prefer(&mut found, |profile| profile.names[0] == name);
        if found.len() > 1 {
            let names: Vec<_> = found.iter().map(|profile| profile.browser_name()).collect();
            return Err(Problem::invalid(
                "several profiles of your Chrome are connected",
                format!("Say which: {}.", names.join(" or ")),
            ));
        }
        Ok(found.pop().map(|profile| profile.id.clone()))
    }

    /// Has each extension that does not run this build read its folder again.
    pub fn reload_extensions(&self, build: &str) {
        self.reloading.notify_waiters();
        let mut outdated = Vec::new();
        for profile in lock(&self.state).by_id.values() {
            if profile
                .identity
                .build
                .as_ref()
                .is_some_and(|running| running != build)
            {
                outdated.extend(profile.driver());
            }
        }
        for driver in outdated {
            driver.with(Mux::reload_extension);
        }
    }
}

/// Keeps only the preferred ones, if there are any.
fn prefer(profiles: &mut Vec<&Identity>, is_preferred: impl Fn(&Identity) -> bool) {
    if profiles.iter().any(|profile| is_preferred(profile)) {
        profiles.retain(|profile| is_preferred(profile));
    }
}

impl Identity {
    fn browser_name(&self) -> String {
        format!("{MINE}:{}", self.names[0])
    }
}

impl Profile {
    fn driver(&self) -> Option<Arc<MuxDriver>> {
        match &self.status {
            Status::Connected(driver) if !driver.is_shut() => Some(driver.clone()),
            _ => None,
        }
    }

    fn is_present(&self) -> bool {
        match &self.status {
            Status::Connected(driver) => driver.has_pipe(),
            Status::Denied => self.since.elapsed() < QUIET_AFTER_DENIAL,
            Status::Waiting | Status::Stale => true,
        }
    }

    fn view(&self) -> ProfileView {
        let state = match self.status {
            Status::Connected(_) => ProfileState::Connected,
            Status::Waiting => ProfileState::Waiting,
            Status::Denied => ProfileState::Denied,
            Status::Stale => ProfileState::Stale,
        };
        ProfileView {
            name: self.identity.browser_name(),
            way: self.identity.way,
            state,
            build: self.identity.build.clone(),
        }
    }
}
