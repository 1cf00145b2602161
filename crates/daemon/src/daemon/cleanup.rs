//! Ending leases, on request or by themselves, and removing what they leave.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use jiff::Timestamp;
use serde_json::json;
use tabmux_api::types::{Answer, Cleanup, DownRequest, EndedLease, LeaseKind, Outcome};
use tabmux_base::{
    home::subfolders,
    problem::{Problem, Result},
};
use tokio::sync::oneshot;

use super::{Daemon, Lease, Principal, browser::Browser, lock};

/// How long `down` waits for a lease's tabs to close. The multiplexer keeps at it afterwards.
const CLEAR_TIMEOUT: Duration = Duration::from_secs(5);

impl Daemon {
    /// Must be polled to its end, like all that follows.
    pub async fn down(&self, principal: &Principal, mut request: DownRequest) -> Result<Cleanup> {
        self.resolve_name(principal, &mut request)?;
        if !request.all
            && request.id.is_none()
            && request.session.is_none()
            && request.browser.is_none()
        {
            return Err(Problem::invalid(
                "nothing to end was named",
                "Name a session or a browser, or ask for all.",
            ));
        }
        let matches = |lease: &Arc<Lease>| {
            let record = lease.record();
            // An agent's own `down` must not end a remote lease that happens to have its session id.
            (record.principal == *principal || principal.is_person() && !request.spare_running)
                && request.id.is_none_or(|id| id == lease.id.0)
                && request
                    .session
                    .as_ref()
                    .is_none_or(|session| *session == record.session)
                && request
                    .browser
                    .as_ref()
                    .is_none_or(|browser| *browser == record.browser)
                && (request.label.is_none() || request.label == record.label)
        };
        let (spared, ending): (Vec<_>, Vec<_>) = (self.all_leases().into_iter().filter(matches))
            .partition(|lease| request.spare_running && lease.record().kind != LeaseKind::Up);
        let mut cleanup = self
            .end_now(ending.into_iter().map(|lease| (lease, "down")).collect())
            .await;
        cleanup.spared = spared.len();
        if request.session.is_none() && request.id.is_none() && principal.is_person() {
            let mut lingering = self.all_browsers();
            lingering.retain(|browser| {
                request
                    .browser
                    .as_ref()
                    .is_none_or(|name| *name == browser.record().name)
            });
            self.retire_unused(&lingering, "down", &mut cleanup).await;
        }
        Ok(cleanup)
    }

    fn resolve_name(&self, principal: &Principal, request: &mut DownRequest) -> Result<()> {
        let Some(name) = request.name.take() else {
            return Ok(());
        };
        let is_session = self.all_leases().iter().any(|lease| {
            let record = lease.record();
            (principal.is_person() || record.principal == *principal) && record.session == name
        });
        let tables = self.tables();
        let Some(browser) = tables
            .browsers
            .get(&name)
            .filter(|_| principal.is_person() || !is_session)
        else {
            request.session = Some(name);
            return Ok(());
        };
        let same_leases = tables
            .leases
            .values()
            .all(|lease| (lease.record().session == name) == Arc::ptr_eq(&lease.browser, browser));
        if is_session && !same_leases {
            let next = format!(
                "Say which: `tabmux down --session {name}` or `tabmux down --browser {name}`."
            );
            return Err(Problem::conflict(
                format!("{name} names both a session and a browser"),
                next,
            ));
        }
        request.browser = Some(name);
        Ok(())
    }

    pub(super) fn all_leases(&self) -> Vec<Arc<Lease>> {
        self.tables().leases.values().cloned().collect()
    }

    pub(super) fn all_browsers(&self) -> Vec<Arc<Browser>> {
        self.tables().browsers.values().cloned().collect()
    }

    /// Ends the leases, closes the browsers that this leaves unused, and returns when all that is gone.
    pub(super) async fn end_now(&self, leases: Vec<(Arc<Lease>, &str)>) -> Cleanup {
        let (mut cleanup, mut clearing, mut browsers) =
            (Cleanup::default(), Vec::new(), Vec::new());
        for (lease, reason) in leases {
            clearing.extend(self.end_lease(&lease, reason));
            browsers.push(lease.browser.clone());
            let record = lease.record();
            let (session, label, browser) = (
                record.session.clone(),
                record.label.clone(),
                record.browser.clone(),
            );
            cleanup.ended.push(EndedLease {
                session,
                label,
                browser,
                reason: reason.to_owned(),
            });
        }
        self.retire_unused(&browsers, "last-lease", &mut cleanup)
            .await;
        _ = tokio::time::timeout(CLEAR_TIMEOUT, join_all(clearing)).await;
        cleanup
    }

    pub(super) async fn retire_unused(
        &self,
        browsers: &[Arc<Browser>],
        reason: &str,
        cleanup: &mut Cleanup,
    ) {
        let closed = join_all(
            browsers
                .iter()
                .map(|browser| self.retire_if_unused(browser, reason)),
        )
        .await;
        cleanup.closed.extend(closed.into_iter().flatten());
    }

    /// The lease is gone when this returns; its tabs are when the receiver wakes. Its browser lingers.
    pub(super) fn end_lease(&self, lease: &Lease, reason: &str) -> Option<oneshot::Receiver<()>> {
        {
            let mut tables = self.tables();
            tables.leases.remove(&lease.id)?;
            tables.by_secret.remove(&lease.secret());
        }
        lock(&lease.own_port).take();
        _ = lease.answer(Answer {
            outcome: Outcome::Withdrawn,
            note: String::new(),
        });
        self.remove_uploads(lease);
        let proxy = lock(&lease.proxy).take();
        self.update_card(&lease.browser);
        lease.browser.state().empty_since = Some(Instant::now());
        self.store.delete_lease(lease.id);
        self.events
            .record("lease-end", lease.event(json!({"reason": reason})));
        let (cleared, (done, waiting)) = (
            lease.browser.board()?.end_lease(lease.id),
            oneshot::channel(),
        );
        tokio::spawn(async move {
            _ = cleared.await;
            // Its port is kept from others for as long as a context would use it.
            drop((proxy, done));
        });
        Some(waiting)
    }

    fn expired_leases(&self) -> Vec<(Arc<Lease>, &'static str)> {
        self.allow_for_leaps();
        self.all_leases()
            .into_iter()
            .filter_map(|lease| {
                lease
                    .expiry()
                    .or_else(|| self.has_lost_link(&lease).then_some("link-gone"))
                    .map(|reason| (lease, reason))
            })
            .collect()
    }

    /// Ends the leases whose owner has exited or that are idle.
    pub(super) fn sweep_leases(&self) {
        for (lease, reason) in self.expired_leases() {
            self.end_lease(&lease, reason);
        }
    }

    /// Starts the removal of browsers that have lingered long enough, and of Chromes that have died.
    pub(super) fn sweep_browsers(self: &Arc<Self>) {
        for browser in self.all_browsers() {
            let unused = self.tables().leases_in(&browser).next().is_none();
            let (alive, record) = (browser.board().is_some(), browser.record());
            let linger = if record.may_linger() {
                record.linger_seconds.duration()
            } else {
                Duration::ZERO
            };
            let mut state = browser.state();
            let overdue = unused
                && (!alive
                    || state.empty_since.get_or_insert_with(Instant::now).elapsed() >= linger);
            let died = !alive && state.running.is_some();
            drop(state);
            let daemon = self.clone();
            if overdue {
                tokio::spawn(async move {
                    daemon
                        .retire_if_unused(&browser, if died { "exited" } else { "unused" })
                        .await
                });
            } else if died {
                tokio::spawn(async move { daemon.bury_if_dead(&browser).await });
            }
        }
    }

    /// Removes the folders in `running` that nobody is responsible for, and their caches. Gives their number.
    pub(super) async fn remove_leftovers(&self) -> usize {
        let mut leftovers = subfolders(&self.home.running_dir());
        if let Some(caches) = tabmux_chrome::outside_cache(&self.home.running_dir()) {
            leftovers.extend(subfolders(&caches));
        }
        leftovers.retain(|id| self.tables().instances.insert(id.clone()));
        join_all(leftovers.iter().map(|id| self.remove_leftover(id))).await;
        if !leftovers.is_empty() {
            self.events
                .record("gc", json!({"leftovers": leftovers.len()}));
        }
        leftovers.len()
    }

    /// All that the daemon would do in time, at once: nothing lingers.
    pub async fn gc_now(&self, older_than: Option<Duration>) -> Cleanup {
        let mut ending = self.expired_leases();
        let old = |lease: &Arc<Lease>| {
            older_than.is_some_and(|age| lease.browser.record().created + age <= Timestamp::now())
        };
        let aged = self
            .all_leases()
            .into_iter()
            .filter(|lease| old(lease) && ending.iter().all(|(ends, _)| ends.id != lease.id));
        ending.extend(aged.map(|lease| (lease, "old")).collect::<Vec<_>>());
        let mut cleanup = self.end_now(ending).await;
        self.retire_unused(&self.all_browsers(), "gc", &mut cleanup)
            .await;
        cleanup.leftovers = self.remove_leftovers().await;
        cleanup
    }
}
