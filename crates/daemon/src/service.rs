//! The one module that knows several owners. Each file below is one use case, written as calls to those owners.
//!
//! The service keeps no tables of its own. A rule that needs one owner's state alone belongs to that owner, and a rule
//! that needs none belongs in `spec`.

mod admitting;
mod asking;
mod blocking;
mod callers;
mod confirming;
mod connecting;
mod ending;
mod health;
mod helpers;
mod history;
mod housekeeping;
mod leasing;
mod links;
mod logins;
mod moving;
mod named;
mod notices;
mod ports;
mod restoring;
mod signing_in;
mod starting;
mod stopping;
mod transfers;
mod views;
mod widening;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::Timestamp;
use tabmux_accounts::{keyring::Keyring, reader::Reader};
use tabmux_api::types::LeaseKind;
use tabmux_base::{
    config::{Config, Overrides},
    home::Home,
    name::Name,
    problem::{Code, Context, Problem, Result},
};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio_util::task::TaskTracker;
use tracing::Instrument;

pub use self::{
    callers::Caller,
    connecting::Connection,
    ports::Inbound,
    restoring::{Setup, Stored},
};
use crate::{
    addresses::Addresses,
    admission::Admission,
    browsers::{Browser, Browsers},
    config_source::ConfigSource,
    credentials::Credentials,
    driver::MuxDriver,
    events::EventLog,
    history::History,
    leases::{Lease, Leases},
    links::Links,
    mine::MineProfiles,
    notifier::Notifier,
    principal::Principal,
    stops::Stops,
    writes::Writer,
};

/// How long a reply waits for its events and rows to reach the disk.
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// `tabmux serve` runs until it is stopped.
    Foreground,
    /// A daemon that another command started exits when it has nothing to manage, or if a rival won the lock.
    OnDemand,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Serving,
    /// It takes no new lease, and lets its clients finish.
    Draining,
    Stopping,
    Stopped,
}

pub struct Service {
    home: Home,
    /// The config as it was at the start. What concerns a lease or a Chrome is read again from `config_source`.
    config: Config,
    config_source: ConfigSource,
    flags: Overrides,
    mode: Mode,
    addresses: Addresses,

    leases: Leases,
    browsers: Browsers,
    mine: Arc<MineProfiles>,
    admission: Admission,
    credentials: Credentials,
    links: Links,
    stops: Stops,

    writer: Writer,
    events: EventLog,
    history: History,
    keyring: Arc<Keyring>,
    login_reader: Reader,
    /// Gives turns at reading and saving logins.
    login_readers: Semaphore,
    notifier: Notifier,
    /// What arrives other than on the daemon's own listeners goes to the HTTP layer through this.
    inbound: mpsc::UnboundedSender<Inbound>,
    /// The work that the daemon finishes before it exits.
    tasks: TaskTracker,
    phase: watch::Sender<Phase>,
    /// Changes when a client has disconnected, or an ask has ended.
    client_left: watch::Sender<()>,
    /// The time of the last look at the leases' ages.
    last_sweep: Mutex<Timestamp>,
}

impl Service {
    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn addresses(&self) -> &Addresses {
        &self.addresses
    }

    /// Whether callers with no token are served.
    pub fn is_open_to_all(&self) -> bool {
        self.flags.no_auth
    }

    pub fn is_serving(&self) -> bool {
        *self.phase.borrow() == Phase::Serving
    }

    /// Runs `work` in a task of its own. A request's future is dropped when its client hangs up, which must not leave a
    /// lease or a browser half made or half removed.
    async fn run_to_end<T, F>(self: &Arc<Self>, work: impl FnOnce(Arc<Self>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let outcome = self.tasks.spawn(work(self.clone()).in_current_span()).await;
        self.flush().await;
        outcome.or_explain(
            "the daemon failed",
            "Its log is daemon.log in tabmux's home.",
        )?
    }

    /// A command that has had its reply expects to find its events in the log, and its changes to outlive the daemon.
    async fn flush(&self) {
        let flushing = async {
            tokio::join!(self.events.flushed(), self.writer.flushed());
        };
        if tokio::time::timeout(FLUSH_PATIENCE, flushing)
            .await
            .is_err()
        {
            tracing::debug!("a reply goes out before the disk has caught up");
        }
    }

    fn require_before(&self, phase: Phase) -> Result<()> {
        if *self.phase.borrow() < phase {
            return Ok(());
        }
        Err(Problem::new(
            Code::Stopping,
            "the daemon is stopping",
            "Try again.",
        ))
    }

    /// A live lease keeps its browser in the table, so this fails only for a lease that has ended.
    fn browser_of(&self, lease: &Lease) -> Result<Arc<Browser>> {
        lease.require_live()?;
        let browser = self.browsers.get(&lease.record().browser);
        browser.ok_or_else(crate::leases::lease_ended)
    }

    /// The driver of the lease's browser, if that is running.
    fn driver_of(&self, lease: &Lease) -> Option<Arc<MuxDriver>> {
        self.browser_of(lease).ok()?.driver()
    }

    /// The leases that a command with this session, label and perhaps browser could mean.
    fn leases_of(
        &self,
        principal: &Principal,
        session: &Name,
        label: Option<&Name>,
        browser: Option<&Name>,
    ) -> Vec<Arc<Lease>> {
        self.leases.matching(|lease| {
            let settings = &lease.spec.settings;
            lease.spec.principal == *principal
                && settings.session == *session
                && settings.label.as_ref() == label
                && browser.is_none_or(|name| *name == lease.browser)
        })
    }

    /// Like [`Self::leases_of`], for a command that changes a lease. A launch has its options from its `run`.
    fn leases_of_without_launches(
        &self,
        principal: &Principal,
        session: &Name,
        label: Option<&Name>,
        browser: Option<&Name>,
    ) -> Vec<Arc<Lease>> {
        let mut leases = self.leases_of(principal, session, label, browser);
        leases.retain(|lease| lease.record().spec.settings.kind != LeaseKind::Launch);
        leases
    }

    fn leases_in(&self, browser: &Browser) -> Vec<Arc<Lease>> {
        let ids = browser.lease_ids();
        ids.into_iter()
            .filter_map(|id| self.leases.get(id))
            .collect()
    }
}

/// Whether `tabmux up` took the lease. An MCP server's is often in the same session, and is less often meant.
fn is_agents_own(lease: &Arc<Lease>) -> bool {
    lease.record().spec.settings.kind == LeaseKind::Up
}
