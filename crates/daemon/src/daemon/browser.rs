//! One named browser: what is stored of it, and what state it is in.

mod running;
mod starting;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
    time::Instant,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tabmux_api::types::BrowserKind;
use tabmux_base::{
    name::Name,
    problem::{Code, Problem},
    units::Seconds,
};
use tabmux_chrome::{Exit, Launch};

use super::{Tables, lock, planning::Wishes, switchboard::Switchboard};

/// Held while a Chrome of one name starts or stops.
pub type Gate = tokio::sync::Mutex<()>;

/// Stored as JSON. A field added later needs a default.
#[derive(Clone, Serialize, Deserialize)]
pub struct BrowserRecord {
    pub name: Name,
    pub kind: BrowserKind,
    pub headless: bool,
    pub launch: Launch,
    /// The browsers to try, in order, if that of `launch` does not start.
    #[serde(default)]
    pub fallbacks: Vec<PathBuf>,
    pub linger_seconds: Seconds,
    pub downloads_dir: Option<PathBuf>,
    pub created: Timestamp,
    /// The folder in `running` of its latest Chrome.
    pub instance: Option<String>,
    #[serde(default)]
    pub wishes: Wishes,
    /// An account's, as it was when the browser was planned.
    pub device_id: Option<String>,
    /// Whether a login has been copied into its shared jar.
    #[serde(default)]
    pub has_logins: bool,
    /// For `mine`, the profile that it has come to mean.
    pub door: Option<String>,
    /// A kept one's.
    pub profile: Option<PathBuf>,
}

impl BrowserRecord {
    /// A copied login must not wait in a throwaway browser for whoever comes next.
    pub fn may_linger(&self) -> bool {
        self.kind == BrowserKind::Kept || self.kind == BrowserKind::Throwaway && !self.has_logins
    }
}

pub struct Browser {
    /// As it was when the browser was last planned or adopted; `instance` is not kept up to date here.
    record: Mutex<Arc<BrowserRecord>>,
    gate: Arc<Gate>,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub running: Option<Running>,
    /// When its last lease ended.
    pub empty_since: Option<Instant>,
    /// The last failed start, for those who were queueing behind it.
    failure: Option<(Instant, Problem)>,
    deaths: Vec<Instant>,
    retired: bool,
}

#[derive(Clone)]
pub struct Running {
    pub instance: String,
    pub pid: Option<u32>,
    pub board: Arc<Switchboard>,
    /// `None` for the person's own Chrome, which tabmux does not watch.
    pub exit: Option<Exit>,
}

impl Browser {
    pub fn record(&self) -> Arc<BrowserRecord> {
        lock(&self.record).clone()
    }

    pub fn set_record(&self, record: BrowserRecord) {
        *lock(&self.record) = Arc::new(record);
    }

    /// Whether it has no Chrome, be it starting, running or stopping.
    pub fn is_at_rest(&self) -> bool {
        let state = self.state();
        state.running.is_none() && !state.retired && self.gate.try_lock().is_ok()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn board(&self) -> Option<Arc<Switchboard>> {
        self.state()
            .running
            .as_ref()
            .map(|running| running.board.clone())
            .filter(|board| board.is_open())
    }
}

impl Tables {
    pub(super) fn add_browser(&mut self, record: BrowserRecord) -> Arc<Browser> {
        self.gates.retain(|_, gate| gate.strong_count() > 0);
        let gate = self
            .gates
            .get(&record.name)
            .and_then(|gate| gate.upgrade())
            .unwrap_or_default();
        self.gates
            .insert(record.name.clone(), Arc::downgrade(&gate));
        let browser = Arc::new(Browser {
            record: Arc::new(record).into(),
            gate,
            state: Mutex::default(),
        });
        self.browsers
            .insert(browser.record().name.clone(), browser.clone());
        browser
    }
}

pub fn lease_ended() -> Problem {
    Problem::new(
        Code::NotFound,
        "the lease has ended",
        "`tabmux events` says why, and `tabmux up` takes a new one.",
    )
}
