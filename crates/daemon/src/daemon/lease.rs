//! One lease: what is stored of it, and what is only true while this daemon runs.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, atomic::AtomicU64},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tabmux_api::types::LeaseKind;
use tabmux_base::{name::Name, units::Minutes};
use tabmux_logins::{Rules, Site};
use tabmux_mux::{Fence, Jar, LeaseId, LeaseTerms};
use tabmux_os::Process;

use super::{Principal, asking::Ask, browser::Browser, lock, logins::Login};
use crate::{fence, fence::Proxy, gateway::OwnPort};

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
    pub idle_minutes: Option<Minutes>,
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
    #[serde(default)]
    pub expose: Vec<u16>,
    pub max_tabs: Option<usize>,
    pub link_terms: Option<String>,
}

impl LeaseRecord {
    /// Whether its traffic goes through a proxy of ours.
    pub fn is_proxied(&self) -> bool {
        !self.only.is_empty() || !self.expose.is_empty()
    }
}

pub struct Lease {
    pub(super) uploaded: AtomicU64,
    /// Its latest.
    pub(super) ask: Mutex<Option<Arc<Ask>>>,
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
            ask: None.into(),
            uploaded: 0.into(),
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
        let fence = record.is_proxied().then(|| {
            // The proxy tells the exposed ports from the rest.
            let (sites, exposes) = (record.only.clone(), !record.expose.is_empty());
            let objection = move |host: &str| {
                fence::objection(&sites, host).filter(|_| !(exposes && fence::is_loopback(host)))
            };
            Fence {
                port: record.fence_port,
                objection: Arc::new(objection),
            }
        });
        LeaseTerms {
            fence,
            bounds: record
                .rules
                .clone()
                .map(|rules| Arc::new(move |host: &str| rules.objection_to_visiting(host)) as _),
            title: record
                .purpose
                .clone()
                .unwrap_or(record.session.to_string())
                .chars()
                .take(60)
                .collect(),
            jar: record.jar,
            local: record.principal == Principal::Local,
            linked: record.principal.link().is_some(),
            adopts: record.kind == LeaseKind::Named && record.label.is_none(),
            max_tabs: record.max_tabs.unwrap_or(usize::MAX),
            first_tab: record.kind != LeaseKind::Launch,
        }
    }

    pub(super) fn touch(&self) {
        *lock(&self.last_active) = Instant::now();
    }

    pub(super) fn idle(&self) -> Duration {
        let own = lock(&self.last_active).elapsed();
        // Claude's extension sends nothing through us, so whatever happens in its browser may be this lease's doing.
        let board = self
            .browser
            .board()
            .filter(|_| self.browser.record().wishes.account.is_some());
        board.map_or(own, |board| own.min(board.with(|mux| mux.quiet_for())))
    }

    /// Why the lease should end by itself now, if it should.
    pub(super) fn expiry(&self) -> Option<&'static str> {
        let record = self.record();
        // An owner on the far side of a link is watched there.
        if record.principal == Principal::Local
            && record.owner.is_some_and(|owner| !owner.is_alive())
        {
            return Some("owner-gone");
        }
        let (held, limit, kind) = (
            record
                .held_until
                .is_some_and(|until| until > Timestamp::now()),
            record.idle_minutes,
            record.kind,
        );
        drop(record);
        if held
            || limit.is_none_or(|limit| self.idle() <= limit.duration())
            || self.ask_view().is_some()
        {
            return None;
        }
        let board = self.browser.board();
        let starting = board.is_none() && !self.browser.is_at_rest();
        let in_use = board.is_some_and(|board| {
            kind == LeaseKind::Named && board.connection_count(self.id) > 0
                || board.with(|mux| mux.is_controlled(self.id))
        });
        (!in_use && !starting).then_some("idle")
    }

    /// A row for the event log: who the lease is, and `more`.
    pub(super) fn event(&self, mut more: serde_json::Value) -> serde_json::Value {
        let record = self.record();
        more["session"] = record.session.to_string().into();
        more["label"] = record.label.as_ref().map(Name::to_string).into();
        more["browser"] = record.browser.to_string().into();
        if record.principal != Principal::Local {
            more["principal"] = record.principal.to_string().into();
        }
        more
    }
}
