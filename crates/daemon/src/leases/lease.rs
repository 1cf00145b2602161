//! One lease: what is stored of it, and what is only true while this daemon runs.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tabmux_api::{
    events::{Event, LeaseIdentity},
    types::{Actor, AskView, Deed, Outcome},
};
use tabmux_base::{
    name::Name,
    problem::{Problem, Result},
    random::random_hex,
    sync::lock,
};
use tabmux_mux::{LeaseId, LeaseTerms};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Span;

use super::{Ask, StoredAsk, lease_ended};
use crate::{
    events::EventLog,
    fence::Proxy,
    history::History,
    principal::Principal,
    spec::{AllowedRequest, LeaseSpec, Login},
    writes::{Pending, Table, Writer},
};

/// A page may try any number of hosts, and the event log must not grow with them.
const MOST_BLOCKED_HOSTS_LOGGED: usize = 200;
const MOST_REFUSALS_LOGGED: usize = 50;
/// A page may read a file at any time, so a lease's uploads stay on the desktop until it ends.
const MOST_UPLOADED_BYTES: u64 = 10 << 30;
/// Each file that crosses a link takes one of its streams. Further ones wait.
const MOST_TRANSFERS_AT_ONCE: usize = 8;

/// Whatever keeps room for the lease. It is dropped when the lease ends.
pub type Reservation = Box<dyn Send + Sync>;

/// Stored as JSON. A field that is added later needs a default.
#[derive(Clone, Serialize, Deserialize)]
pub struct LeaseRecord {
    #[serde(flatten)]
    pub spec: LeaseSpec,
    pub browser: Name,
    /// The browser that its request named, if it is in another: one of its own, or one with or without a window.
    #[serde(default)]
    pub asked_for: Option<Name>,
    pub secret: String,
    pub created: Timestamp,
    /// Idleness does not end the lease before this time.
    pub held_until: Option<Timestamp>,
    /// The lease's own port, which needs no secret.
    pub port: Option<u16>,
    /// The port of the lease's proxy, which its contexts in Chrome know.
    #[serde(default)]
    pub fence_port: u16,
    #[serde(default)]
    pub logins: Vec<Login>,
    /// The Chrome that has been given those logins.
    #[serde(rename = "furnished")]
    pub logins_are_in: Option<String>,
    /// Stands for the far side and the grant of the link over which the lease was taken.
    #[serde(rename = "link_terms")]
    pub link_fingerprint: Option<String>,
    /// The `Idempotency-Key` of the request that made the lease.
    pub request_key: Option<String>,
    /// The agent's ask that is open.
    #[serde(default)]
    pub ask: Option<StoredAsk>,
}

impl LeaseRecord {
    pub fn new(request: &AllowedRequest, browser: Name) -> Self {
        Self {
            spec: request.spec.clone(),
            asked_for: Some(request.browser.clone()).filter(|asked| *asked != browser),
            browser,
            secret: request.secret.clone().unwrap_or_else(random_hex::<16>),
            created: Timestamp::now(),
            held_until: None,
            port: None,
            fence_port: 0,
            logins: request.inherited_logins.clone(),
            logins_are_in: None,
            link_fingerprint: None,
            request_key: None,
            ask: None,
        }
    }

    /// The browser that a request must name in order to mean this lease.
    pub fn named_browser(&self) -> &Name {
        self.asked_for.as_ref().unwrap_or(&self.browser)
    }

    /// Whether the lease has logins that the Chrome with this id has not been given.
    pub fn lacks_logins_in(&self, upstream: &str) -> bool {
        !self.logins.is_empty() && self.logins_are_in.as_deref() != Some(upstream)
    }
}

pub struct Lease {
    pub id: LeaseId,
    pub span: Span,
    state: Mutex<State>,
    /// Held while the lease's port is opened.
    port_turn: tokio::sync::Mutex<()>,
    /// Held while its logins are copied into a Chrome.
    login_turn: Arc<tokio::sync::Mutex<()>>,
    transfers: Semaphore,
    ended: CancellationToken,
    writer: Writer,
    events: EventLog,
    history: History,
}

struct State {
    record: Arc<LeaseRecord>,
    /// This is `None` once the lease has ended.
    reservation: Option<Reservation>,
    /// This goes by the monotonic clock, so that setting the time ends no lease.
    last_active: Instant,
    /// How many requests for the lease are under way.
    requests: usize,
    /// Whether any request for it has succeeded.
    is_granted: bool,
    latest_ask: Option<Arc<Ask>>,
    /// Dropping this closes the lease's own port.
    open_port: Option<DropGuard>,
    proxy: Option<Proxy>,
    /// Each address that the fence has refused, under the name that `tabmux allow` takes.
    blocks: BTreeMap<String, (String, u16)>,
    logged_refusals: BTreeSet<String>,
    has_logged_stall: bool,
    uploaded_bytes: u64,
    /// The address of the page that is the latest entry in its history.
    latest_page: Option<String>,
}

impl Lease {
    pub(super) fn new(
        id: LeaseId,
        record: LeaseRecord,
        reservation: Reservation,
        writer: Writer,
        events: EventLog,
        history: History,
    ) -> Self {
        let browser_span = tracing::info_span!(parent: None, "browser", name = %record.browser);
        let span = tracing::info_span!(parent: &browser_span, "lease", id = id.0, session = %record.spec.settings.session);
        let state = State {
            record: Arc::new(record),
            reservation: Some(reservation),
            last_active: Instant::now(),
            requests: 0,
            is_granted: false,
            latest_ask: None,
            open_port: None,
            proxy: None,
            blocks: BTreeMap::new(),
            logged_refusals: BTreeSet::new(),
            has_logged_stall: false,
            uploaded_bytes: 0,
            latest_page: None,
        };
        Self {
            id,
            span,
            state: Mutex::new(state),
            port_turn: tokio::sync::Mutex::new(()),
            login_turn: Arc::default(),
            transfers: Semaphore::new(MOST_TRANSFERS_AT_ONCE),
            ended: CancellationToken::new(),
            writer,
            events,
            history,
        }
    }

    /// The record as it is now. Later changes do not show in it.
    pub fn record(&self) -> Arc<LeaseRecord> {
        lock(&self.state).record.clone()
    }

    /// Changes the record in place and stores it, so that no change made during an `await` can be overwritten.
    pub fn update(&self, change: impl FnOnce(&mut LeaseRecord)) -> Pending {
        let mut state = lock(&self.state);
        if state.reservation.is_none() {
            return Pending::refused(lease_ended());
        }
        change(Arc::make_mut(&mut state.record));
        self.writer
            .put(Table::Leases, self.id.0.to_string(), &*state.record)
    }

    /// Gives the lease's proxy, which outlives it for a moment.
    pub(super) fn close(&self) -> Option<Proxy> {
        self.writer
            .delete(Table::Leases, self.id.0.to_string())
            .in_background();
        if let Some(ask) = self.open_ask() {
            ask.settle(Outcome::Withdrawn);
        }
        self.ended.cancel();
        let mut state = lock(&self.state);
        state.reservation = None;
        state.open_port = None;
        state.proxy.take()
    }

    pub async fn until_ended(&self) {
        self.ended.cancelled().await;
    }

    pub fn is_live(&self) -> bool {
        lock(&self.state).reservation.is_some()
    }

    pub fn require_live(&self) -> Result<()> {
        if self.is_live() {
            Ok(())
        } else {
            Err(lease_ended())
        }
    }

    pub fn is_visible_to(&self, principal: &Principal) -> bool {
        principal.is_person()
            || *principal == Principal::Helper(self.id.0)
            || *principal == self.record().spec.principal
    }

    pub fn terms(&self) -> LeaseTerms {
        let record = self.record();
        record.spec.terms(record.fence_port)
    }

    /// Notes that the lease is in use.
    pub fn touch(&self) {
        lock(&self.state).last_active = Instant::now();
    }

    /// How long it is since the lease was last used through tabmux.
    pub fn idle(&self) -> Duration {
        lock(&self.state).last_active.elapsed()
    }

    pub fn record_event(&self, event: Event) {
        let _entered = self.span.enter();
        let record = self.record();
        let mut identity = LeaseIdentity {
            session: record.spec.settings.session.clone(),
            label: record.spec.settings.label.clone(),
            browser: record.browser.clone(),
            principal: None,
        };
        if record.spec.principal != Principal::Local {
            identity.principal = Some(record.spec.principal.to_string());
        }
        self.events.record_for(identity, event);
    }

    pub fn add_to_history(&self, deed: Deed, by_person: bool) {
        let page = match &deed {
            Deed::Page { url } => Some(url.clone()),
            _ => None,
        };
        // Some pages change their query or fragment at each key or scroll.
        let earlier = std::mem::replace(&mut lock(&self.state).latest_page, page.clone());
        if page.is_none() || page != earlier {
            self.history.add(self.actor(), deed, by_person);
        }
    }

    pub fn add_picture_to_history(&self, url: String, data: String) {
        self.history.add_picture(self.actor(), url, data);
    }

    fn actor(&self) -> Actor {
        let record = self.record();
        let settings = record.spec.settings.clone();
        Actor {
            session: settings.session,
            label: settings.label,
            lease: self.id.0,
            browser: record.browser.clone(),
            principal: record.spec.principal.to_string(),
            parent: settings.subagent.map(|subagent| subagent.parent),
            agent_host: settings.host,
            folder: settings.folder,
            purpose: settings.purpose,
        }
    }

    /// Records that the fence has refused an address, unless that was recorded before.
    pub fn record_block(&self, host: &str, port: u16) {
        let name = self.record().spec.fence_rules().name_of(host, port);
        let mut state = lock(&self.state);
        if state.blocks.len() >= MOST_BLOCKED_HOSTS_LOGGED || state.blocks.contains_key(&name) {
            return;
        }
        state.blocks.insert(name, (host.to_owned(), port));
        drop(state);
        self.add_to_history(
            Deed::Blocked {
                host: host.to_owned(),
                port,
            },
            false,
        );
        self.record_event(Event::Blocked {
            host: host.to_owned(),
            port,
        });
    }

    /// The addresses that the fence has refused, less those that it has been given since.
    pub fn blocked_hosts(&self) -> Vec<String> {
        let rules = self.record().spec.fence_rules();
        let mut names = Vec::new();
        for (name, (host, port)) in &lock(&self.state).blocks {
            if rules.objection(host, *port).is_some() {
                names.push(name.clone());
            }
        }
        names
    }

    /// Notes a kind of refusal. Gives whether it is the first of its kind, and within the limit on those logged.
    fn is_new_refusal(&self, kind: &str) -> bool {
        let logged = &mut lock(&self.state).logged_refusals;
        logged.len() < MOST_REFUSALS_LOGGED && logged.insert(kind.to_owned())
    }

    /// Records that a call was refused, unless one of that method was before.
    pub fn record_refusal(&self, method: &str, why: &str) {
        if !self.is_new_refusal(method) {
            return;
        }
        let reason = if why.contains(method) {
            why.to_owned()
        } else {
            format!("{method}: {why}")
        };
        let record = self.record();
        self.events.record(Event::Refusal {
            session: record.spec.settings.session.clone(),
            browser: Some(record.browser.clone()),
            reason,
        });
    }

    /// Records a failure of the person's proxy, unless it has failed in that way before.
    pub fn record_proxy_failure(&self, why: &str) {
        if !self.is_new_refusal(why) {
            return;
        }
        self.record_event(Event::ProxyFail {
            reason: why.to_owned(),
        });
    }

    /// Records the first time that one of the lease's calls has waited long in a browser with a window.
    pub fn record_stall(&self) {
        if !std::mem::replace(&mut lock(&self.state).has_logged_stall, true) {
            self.record_event(Event::Stall {
                reason: "a call has had no answer for some seconds. Chrome may be asking for a password, a permission \
                         or a printer in that tab: answer it there, or navigate or close the tab",
            });
        }
    }

    /// Counts a request for the lease, until [`Self::finish_request`].
    pub fn begin_request(&self) {
        lock(&self.state).requests += 1;
    }

    /// Gives whether the lease is now of no use to anybody: it was never granted, and no other request may yet get it.
    #[must_use]
    pub fn finish_request(&self, succeeded: bool) -> bool {
        let mut state = lock(&self.state);
        state.requests -= 1;
        state.is_granted |= succeeded;
        !state.is_granted && state.requests == 0
    }

    pub fn has_request_under_way(&self) -> bool {
        lock(&self.state).requests > 0
    }

    pub(super) fn mark_granted(&self) {
        lock(&self.state).is_granted = true;
    }

    pub fn set_proxy(&self, proxy: Proxy) -> Pending {
        let port = proxy.port;
        lock(&self.state).proxy = Some(proxy);
        self.update(|record| record.fence_port = port)
    }

    /// Records the lease's own port. `closing` is cancelled when the lease ends or gets another.
    pub fn set_port(&self, port: u16, closing: CancellationToken) -> Pending {
        let guard = closing.drop_guard();
        if self.is_live() {
            lock(&self.state).open_port = Some(guard);
        }
        self.update(|record| record.port = Some(port))
    }

    pub async fn port_turn(&self) -> impl Sized + '_ {
        self.port_turn.lock().await
    }

    pub async fn login_turn(&self) -> impl Send + use<> {
        self.login_turn.clone().lock_owned().await
    }

    pub async fn transfer_turn(&self) -> SemaphorePermit<'_> {
        self.transfers
            .acquire()
            .await
            .expect("the semaphore is never closed")
    }

    /// Counts bytes that are about to be brought over the lease's link.
    pub fn allow_upload(&self, bytes: u64) -> io::Result<()> {
        let mut state = lock(&self.state);
        let total = state.uploaded_bytes.saturating_add(bytes);
        if total > MOST_UPLOADED_BYTES {
            return Err(io::Error::other(format!(
                "a lease may upload {} GB in all",
                MOST_UPLOADED_BYTES >> 30
            )));
        }
        state.uploaded_bytes = total;
        Ok(())
    }

    /// Gives the storing of the ask.
    pub fn begin_ask(&self, ask: Arc<Ask>) -> Result<Pending> {
        self.require_live()?;
        if self.open_ask().is_some() {
            return Err(Problem::conflict(
                "this lease is waiting for an answer already",
                "Wait for that one.",
            ));
        }
        lock(&self.state).latest_ask = Some(ask.clone());
        self.record_event(Event::Ask);
        self.add_to_history(
            Deed::Ask {
                message: ask.view().message,
                outcome: None,
            },
            false,
        );
        Ok(self.update(|record| record.ask = ask.stored()))
    }

    /// Opens again the ask that an earlier daemon stored.
    pub fn restore_ask(&self) -> Option<Arc<Ask>> {
        let ask = Arc::new(Ask::restore(self.record().ask.clone()?));
        lock(&self.state).latest_ask = Some(ask.clone());
        Some(ask)
    }

    pub fn record_end_of_ask(&self, ask: &Ask, outcome: Outcome) {
        self.record_event(Event::AskEnd { outcome });
        // The entry for the lease's end is its last.
        if !self.is_live() {
            return;
        }
        self.add_to_history(
            Deed::Ask {
                message: ask.view().message,
                outcome: Some(outcome),
            },
            false,
        );
        if self.open_ask().is_none() {
            self.update(|record| record.ask = None).in_background();
        }
    }

    /// The latest ask, whether or not it has been answered.
    pub fn latest_ask(&self) -> Result<Arc<Ask>> {
        lock(&self.state)
            .latest_ask
            .clone()
            .ok_or_else(Ask::none_open)
    }

    pub fn open_ask(&self) -> Option<Arc<Ask>> {
        let ask = lock(&self.state).latest_ask.clone()?;
        if ask.is_open() { Some(ask) } else { None }
    }

    pub fn ask_view(&self) -> Option<AskView> {
        Some(self.open_ask()?.view())
    }

    pub fn require_open_ask(&self) -> Result<Arc<Ask>> {
        self.open_ask().ok_or_else(Ask::none_open)
    }
}
