//! The daemon: owns the leases and the browsers.
//!
//! It runs on one thread. The tables are behind a plain mutex that is never held across an `await`; what takes time,
//! starting and stopping a Chrome, happens behind that browser's own gate.

mod access;
mod admission;
mod asking;
mod browser;
mod cleanup;
mod command_log;
mod connection;
mod consent;
mod credentials;
mod extension;
mod fencing;
mod health;
mod housekeeping;
mod launches;
mod lease;
mod leasing;
mod lifecycle;
mod links;
mod logins;
mod mine;
mod named;
mod outfitting;
mod planning;
mod signing_in;
mod store;
mod switchboard;
mod terms;
mod transfers;
mod views;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, Weak},
};

use tabmux_accounts::keyring::Keyring;
use tabmux_api::events::EventLog;
use tabmux_base::{
    VERSION,
    admin_token::admin_token,
    config::{Config, Overrides},
    delivery,
    home::Home,
    name::Name,
    random::random_hex,
    sync::lock,
};
use tabmux_mux::LeaseId;

pub use self::{
    access::Principal,
    browser::lease_ended,
    connection::Connection,
    credentials::Pass,
    lease::Lease,
    lifecycle::{Mode, serve},
};

pub struct Daemon {
    home: Home,
    /// As it was at the start. Each new lease reads the file again for what concerns it and its browser.
    pub config: Config,
    pub flags: Overrides,
    mode: Mode,
    started: std::time::Instant,
    /// Where clients on this machine reach the gateway.
    pub address: SocketAddr,
    /// The same for the API and the dashboard.
    pub ui_address: SocketAddr,
    credentials: Mutex<credentials::Credentials>,
    /// Changes when a token is revoked.
    revoked: tokio::sync::watch::Sender<()>,
    /// How many daemons have run in this home.
    run: u32,
    store: store::Store,
    pub keyring: Keyring,
    pub events: EventLog,
    tables: Mutex<Tables>,
    reloading: tokio::sync::Notify,
    stopped: tokio::sync::watch::Sender<bool>,
}

#[derive(Default)]
struct Tables {
    leases: BTreeMap<LeaseId, Arc<Lease>>,
    by_secret: HashMap<String, Arc<Lease>>,
    browsers: BTreeMap<Name, Arc<browser::Browser>>,
    /// By browser name, so that a new Chrome waits for a namesake that is still closing its profile.
    gates: BTreeMap<Name, Weak<browser::Gate>>,
    /// The folders in `running` that some task is responsible for. Any other is a leftover.
    instances: BTreeSet<String>,
    /// The profiles of the everyday Chrome that have connected, by id.
    doors: BTreeMap<String, mine::Door>,
    links: BTreeMap<String, links::LinkState>,
    queue: Vec<admission::Waiter>,
    /// Set while a daemon that is about to stop lets its clients finish.
    draining: bool,
    /// How many event streams are open.
    watchers: usize,
    swept: Option<jiff::Timestamp>,
    stopping: bool,
}

impl Daemon {
    #[track_caller]
    fn tables(&self) -> MutexGuard<'_, Tables> {
        lock(&self.tables)
    }

    pub fn lease_by_secret(&self, secret: &str) -> Option<Arc<Lease>> {
        self.tables().by_secret.get(secret).cloned()
    }
}

impl Tables {
    fn leases_in<'a>(
        &'a self,
        browser: &'a Arc<browser::Browser>,
    ) -> impl Iterator<Item = &'a Arc<Lease>> {
        self.leases
            .values()
            .filter(|lease| Arc::ptr_eq(&lease.browser, browser))
    }
}
