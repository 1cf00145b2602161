//! One lease: what is stored of it, and what is only true while this daemon runs.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tabmux_logins::{Rules, Site};
use tabmux_mux::{Fence, Jar, LeaseId, LeaseTerms};
use tabmux_os::Process;

use super::{browser::Browser, lock, logins::Login};
use crate::{
    api::types::LeaseKind,
    config::Amount,
    fence::{self, Proxy},
    gateway::OwnPort,
    name::Name,
};

/// Who asks. A session id is whatever a caller says, so only this keeps one caller from another's leases.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Principal {
    /// The daemon's own user, on the local socket.
    Local,
}

/// Stored as JSON. A field added later needs a default.
#[derive(Clone, Serialize, Deserialize)]
pub struct LeaseRecord {
    pub principal: Principal,
    pub kind: LeaseKind,
    pub session: Name,
    pub label: Option<Name>,
    pub browser: Name,
    pub jar: Jar,
    pub secret: String,
    pub purpose: Option<String>,
    pub origin: Option<String>,
    pub owner: Option<Process>,
    pub port: Option<u16>,
    /// `None` if idleness never ends it.
    pub idle_minutes: Option<Amount>,
    pub held_until: Option<Timestamp>,
    pub created: Timestamp,
    pub resume: Option<String>,
    pub config_file: Option<PathBuf>,
    #[serde(default)]
    pub logins: Vec<Login>,
    /// The instance of Chrome that has been given them.
    pub furnished: Option<String>,
    #[serde(default)]
    pub only: Vec<Site>,
    #[serde(default)]
    pub fence_port: u16,
    /// In `mine`, the site rules as they were when it was taken.
    pub rules: Option<Rules>,
}

pub struct Lease {
    pub(super) id: LeaseId,
    pub(super) browser: Arc<Browser>,
    record: Mutex<LeaseRecord>,
    /// By the monotonic clock, so that setting the time ends no lease.
    last_active: Mutex<Instant>,
    pub(super) own_port: Mutex<Option<OwnPort>>,
    pub(super) proxy: Mutex<Option<Proxy>>,
    /// Held while its logins are copied into a new Chrome.
    pub(super) furnishing: tokio::sync::Mutex<()>,
}

impl Lease {
    pub(super) fn new(id: LeaseId, record: LeaseRecord, browser: Arc<Browser>) -> Self {
        Self {
            id,
            browser,
            record: record.into(),
            last_active: Instant::now().into(),
            own_port: None.into(),
            proxy: None.into(),
            furnishing: ().into(),
        }
    }

    #[track_caller]
pub(super) fn record(&self) -> MutexGuard<'_, LeaseRecord> {
        lock(&self.record)
    }

    pub fn secret(&self) -> String {
        self.record().secret.clone()
    }

    pub(super) fn terms(&self) -> LeaseTerms {
        let record = self.record();
        let fence = (!record.only.is_empty()).then(|| {
            let sites = record.only.clone();
            Fence { port: record.fence_port, objection: Arc::new(move |host| fence::objection(&sites, host)) }
        });
        LeaseTerms {
            fence,
            bounds: record.rules.clone().map(|rules| Arc::new(move |host: &str| rules.objection_to_visiting(host)) as _),
            title: record.purpose.clone().unwrap_or(record.session.to_string()).chars().take(60).collect(),
            jar: record.jar,
            local: record.principal == Principal::Local,
            first_tab: record.kind != LeaseKind::Launch,
        }
    }

    pub(super) fn touch(&self) {
        *lock(&self.last_active) = Instant::now();
    }

    pub(super) fn idle(&self) -> Duration {
        let own = lock(&self.last_active).elapsed();
        // Claude's extension sends nothing through us, so whatever happens in its browser may be this lease's doing.
        let board = self.browser.board().filter(|_| self.browser.record().wishes.account.is_some());
        board.map_or(own, |board| own.min(board.with(|mux| mux.quiet_for())))
    }

    /// Why the lease should end by itself now, if it should.
    pub(super) fn expiry(&self) -> Option<&'static str> {
        let record = self.record();
        if record.owner.is_some_and(|owner| !owner.is_alive()) {
            return Some("owner-gone");
        }
        let held = record.held_until.is_some_and(|until| until > Timestamp::now());
        (!held && record.idle_minutes.is_some_and(|limit| self.idle() > limit.minutes())).then_some("idle")
    }

    /// A row for the event log: who the lease is, and `more`.
    pub(super) fn event(&self, mut more: serde_json::Value) -> serde_json::Value {
        let record = self.record();
        more["session"] = record.session.to_string().into();
        more["label"] = record.label.as_ref().map(Name::to_string).into();
        more["browser"] = record.browser.to_string().into();
        more
    }
}
