//! One named browser: what is stored of it, which leases are in it, and what state its Chrome is in.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tabmux_api::{
    events::StopReason,
    types::{BrowserKind, ClosedBrowser},
};
use tabmux_base::{
    name::Name,
    problem::{Code, Problem, Result},
    sync::lock,
    units::Seconds,
};
use tabmux_chrome::{Instance, Launch};
use tabmux_logins::Site;
use tabmux_mux::{LeaseId, LeaseTerms};
use tabmux_os::Process;
use tokio::sync::{mpsc, oneshot, watch};
use tracing::Span;

use super::{
    card::{self, CardEntry},
    starts::{StartRequest, Started},
};
use crate::{
    driver::MuxDriver,
    spec::BrowserOptions,
    writes::{Pending, Table, Writer},
};

/// Whatever keeps room for a Chrome. It is dropped when that Chrome has gone.
pub type Reservation = Box<dyn Send + Sync>;

/// Stored as JSON. A field that is added later needs a default.
#[derive(Clone, Serialize, Deserialize)]
pub struct BrowserRecord {
    pub name: Name,
    pub kind: BrowserKind,
    pub headless: bool,
    /// How its Chrome is started. This is empty for the everyday Chrome.
    pub launch: Launch,
    /// The browsers to try, in order, if that of `launch` does not start.
    #[serde(default)]
    pub fallbacks: Vec<PathBuf>,
    pub linger_seconds: Seconds,
    pub downloads_dir: Option<PathBuf>,
    pub created: Timestamp,
    /// The folder in `running` of its latest Chrome.
    pub instance: Option<String>,
    #[serde(default, rename = "wishes")]
    pub options: BrowserOptions,
    /// In an account's browser, the id of Claude's extension as it was when the browser was planned.
    pub device_id: Option<String>,
    /// Whether a login has been copied into its shared jar.
    #[serde(default)]
    pub has_logins: bool,
    /// The sites of those logins.
    #[serde(default)]
    pub shared_sites: BTreeSet<Site>,
    /// For `mine`, the id of the profile that the name has come to mean.
    #[serde(rename = "door")]
    pub mine_profile: Option<String>,
    /// The profile folder of a kept browser, or a launcher's own.
    pub profile: Option<PathBuf>,
    /// The port through which its Chrome reaches a proxy that has a password.
    pub relay_port: Option<u16>,
}

#[derive(Clone)]
pub enum State {
    Stopped,
    /// Its Chrome has died several times, so the next start is put off for a moment.
    BackingOff,
    Starting,
    Running(Running),
    Stopping,
    /// It has left the table, and its Chrome is gone.
    Retired {
        closed_chrome: bool,
    },
}

#[derive(Clone)]
pub struct Running {
    pub driver: Arc<MuxDriver>,
    /// The everyday Chrome has neither a folder of tabmux's nor a process that tabmux knows.
    pub instance: Option<Instance>,
    pub process: Option<Process>,
}

enum Control {
    /// A task starts and stops its Chrome.
    Task(mpsc::UnboundedSender<StartRequest>),
    /// It is the everyday Chrome, which is only ever attached to.
    Attached,
}

pub struct Browser {
    pub span: Span,
    inner: Mutex<Inner>,
    control: Control,
    state: watch::Sender<State>,
    retirement: watch::Sender<Option<StopReason>>,
    /// The script that tells the card what to show.
    card: watch::Sender<String>,
    writer: Writer,
}

struct Inner {
    record: Arc<BrowserRecord>,
    leases: BTreeMap<LeaseId, LeaseTerms>,
    /// When it was made, or last lost a lease.
    last_used: Instant,
}

impl BrowserRecord {
    /// A copied login must not wait in a throwaway browser for whoever comes next.
    pub fn may_linger(&self) -> bool {
        match self.kind {
            BrowserKind::Kept => true,
            BrowserKind::Throwaway => !self.has_logins && self.options.own.is_none(),
            BrowserKind::Mine => false,
        }
    }

    /// Whether the person made it or has logins in it, so that a caller with no token must be kept out.
    pub fn is_persons(&self) -> bool {
        let was_made_over_network =
            self.options.open || self.kind == BrowserKind::Kept && self.options.named;
        self.has_logins || !was_made_over_network
    }
}

impl Browser {
    /// Also gives what the browser's task needs, if it has one.
    pub(super) fn new(
        record: BrowserRecord,
        writer: Writer,
    ) -> (Arc<Self>, Option<mpsc::UnboundedReceiver<StartRequest>>) {
        let (control, requests) = match record.kind {
            BrowserKind::Throwaway | BrowserKind::Kept => {
                let (sender, requests) = mpsc::unbounded_channel();
                (Control::Task(sender), Some(requests))
            }
            BrowserKind::Mine => (Control::Attached, None),
        };
        let browser = Self {
            span: tracing::info_span!(parent: None, "browser", name = %record.name),
            card: watch::Sender::new(card::script(&record, &[])),
            inner: Mutex::new(Inner {
                record: Arc::new(record),
                leases: BTreeMap::new(),
                last_used: Instant::now(),
            }),
            control,
            state: watch::Sender::new(State::Stopped),
            retirement: watch::Sender::new(None),
            writer,
        };
        (Arc::new(browser), requests)
    }

    /// The record as it is now. Later changes do not show in it.
    pub fn record(&self) -> Arc<BrowserRecord> {
        lock(&self.inner).record.clone()
    }

    /// Changes the record in place, and stores it.
    pub fn update(&self, change: impl FnOnce(&mut BrowserRecord)) -> Pending {
        // The row may be a namesake's by now.
        if self.is_retired() {
            return Pending::refused(browser_closed());
        }
        let record = &mut lock(&self.inner).record;
        change(Arc::make_mut(record));
        self.writer
            .put(Table::Browsers, record.name.folded(), &**record)
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    pub(super) fn set_state(&self, state: State) {
        self.state.send_replace(state);
    }

    pub fn running(&self) -> Option<Running> {
        match self.state() {
            State::Running(running) if !running.driver.is_shut() => Some(running),
            _ => None,
        }
    }

    pub fn driver(&self) -> Option<Arc<MuxDriver>> {
        Some(self.running()?.driver)
    }

    pub fn is_starting(&self) -> bool {
        matches!(self.state(), State::BackingOff | State::Starting)
    }

    /// Whether tabmux starts its Chrome. Otherwise it gets one through [`Self::attach`].
    pub fn is_launched(&self) -> bool {
        matches!(self.control, Control::Task(_))
    }

    pub(super) fn can_be_replanned(&self) -> bool {
        self.is_launched() && !self.is_retired() && matches!(self.state(), State::Stopped)
    }

    /// Has the task start Chrome, unless it runs. This caller gives each candidate `patience` to answer, which changes
    /// nothing for other callers.
    pub async fn start(&self, patience: Duration, reservation: Reservation) -> Result<Started> {
        let Control::Task(requests) = &self.control else {
            return Err(Problem::invalid(
                "your everyday Chrome is never started by tabmux",
                "Start it yourself.",
            ));
        };
        let (reply, outcome) = oneshot::channel();
        let request = StartRequest {
            patience,
            reservation,
            reply,
        };
        requests.send(request).map_err(|_| browser_closed())?;
        outcome.await.map_err(|_| browser_closed())?
    }

    /// Gives the everyday Chrome's browser the driver of its profile.
    pub fn attach(&self, driver: Arc<MuxDriver>) {
        if !self.is_launched() && !self.is_retired() {
            self.set_state(State::Running(Running {
                driver,
                instance: None,
                process: None,
            }));
        }
    }

    /// Adds a lease, or replaces its terms. The multiplexer hears of it when the lease is first used.
    pub fn add_lease(&self, id: LeaseId, terms: LeaseTerms) {
        lock(&self.inner).leases.insert(id, terms);
    }

    pub fn remove_lease(&self, id: LeaseId) {
        let mut inner = lock(&self.inner);
        inner.leases.remove(&id);
        inner.last_used = Instant::now();
    }

    pub fn leases(&self) -> BTreeMap<LeaseId, LeaseTerms> {
        lock(&self.inner).leases.clone()
    }

    pub fn lease_ids(&self) -> Vec<LeaseId> {
        lock(&self.inner).leases.keys().copied().collect()
    }

    pub fn has_leases(&self) -> bool {
        !lock(&self.inner).leases.is_empty()
    }

    pub fn last_used(&self) -> Instant {
        lock(&self.inner).last_used
    }

    /// Whether it has no lease, and no reason to wait for one any longer.
    pub fn has_lingered_enough(&self) -> bool {
        if self.has_leases() {
            return false;
        }
        let record = self.record();
        self.running().is_none()
            || !record.may_linger()
            || self.last_used().elapsed() >= record.linger_seconds.duration()
    }

    /// Whether it has a window of tabmux's, with a card that says who is using it.
    pub fn has_card(&self) -> bool {
        let record = self.record();
        self.is_launched() && !record.headless && !record.options.is_launchers_own()
    }

    pub fn set_card(&self, entries: &[CardEntry]) {
        self.card
            .send_replace(card::script(&self.record(), entries));
    }

    pub(super) fn card_scripts(&self) -> watch::Receiver<String> {
        self.card.subscribe()
    }

    pub(super) fn retire(&self, reason: StopReason) {
        self.writer
            .delete(Table::Browsers, self.record().name.folded())
            .in_background();
        self.retirement.send_replace(Some(reason));
        if !self.is_launched() {
            self.set_state(State::Retired {
                closed_chrome: false,
            });
        }
    }

    pub fn is_retired(&self) -> bool {
        self.retirement.borrow().is_some()
    }

    /// Returns when the browser is asked to retire.
    pub(super) async fn retirement(&self) -> StopReason {
        let mut retirement = self.retirement.subscribe();
        loop {
            if let Some(reason) = *retirement.borrow_and_update() {
                return reason;
            }
            retirement
                .changed()
                .await
                .expect("the browser holds the sender");
        }
    }

    /// Returns when a retired browser's Chrome is gone. Gives `None` if none was running.
    pub async fn until_gone(&self) -> Option<ClosedBrowser> {
        let mut states = self.state.subscribe();
        let last = states
            .wait_for(|state| matches!(state, State::Retired { .. }))
            .await;
        let State::Retired {
            closed_chrome: true,
        } = *last.expect("the browser holds the sender")
        else {
            return None;
        };
        let record = self.record();
        Some(ClosedBrowser {
            name: record.name.clone(),
            kind: record.kind,
        })
    }
}

pub(super) fn browser_closed() -> Problem {
    Problem::new(
        Code::NotFound,
        "the lease has ended, and its browser is closed",
        "`tabmux events` says why, and `tabmux up` takes a new one.",
    )
}
