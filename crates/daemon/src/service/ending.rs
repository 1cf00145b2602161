//! Ending leases, on request or by themselves, and removing what they leave.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use tabmux_api::{
    events::{Event, StopReason},
    types::{Cleanup, ClosedBrowser, DownRequest, EndReason, EndedLease, STOPPED_BY_PERSON},
};
use tabmux_base::{
    blocking,
    name::Name,
    problem::{Problem, Result},
    sync::lock,
};
use tabmux_os::Process;
use tokio::task::JoinHandle;

use super::{Service, history::record_step};
use crate::{
    browsers::Browser,
    leases::{Activity, Lease, LeaseRecord},
    principal::Principal,
    spec::{
        ending::{Fate, fate},
        naming::session_meant,
    },
};

/// How long `down` waits for a lease's tabs to close. The multiplexer keeps at it afterwards.
const CLEAR_PATIENCE: Duration = Duration::from_secs(5);
/// A sweep that is this much later than the last follows a sleep of the machine, or a change of its clock.
const LEAP: SignedDuration = SignedDuration::from_secs(5);

impl Service {
    pub async fn down(
        self: &Arc<Self>,
        principal: &Principal,
        request: DownRequest,
    ) -> Result<Cleanup> {
        let principal = principal.clone();
        self.run_to_end(|service| async move { service.end_matching(&principal, request).await })
            .await
    }

    pub async fn down_one(self: &Arc<Self>, principal: &Principal, id: i64) -> Result<Cleanup> {
        self.lease_for(principal, id)?;
        self.down(
            principal,
            DownRequest {
                id: Some(id),
                ..DownRequest::default()
            },
        )
        .await
    }

    async fn end_matching(
        &self,
        principal: &Principal,
        mut request: DownRequest,
    ) -> Result<Cleanup> {
        if let Some(name) = request.name.take() {
            if self.names_a_browser(principal, &name)? {
                request.browser = Some(name);
            } else if self.is_whole_name(principal, &name).await
                || self.browser_facts(&name).await.has_profile
            {
                request.session = Some(name);
            } else if let Some(id) = self.lease_id_in(principal, &name)? {
                request.id = Some(id.0);
            } else {
                request.session =
                    session_meant(&name, self.live_sessions(principal))?.or(Some(name));
            }
        }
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
        let mut ending = Vec::new();
        let mut spared = 0;
        for lease in self.leases.all() {
            let record = lease.record();
            if !is_within_reach(&request, principal, lease.id.0, &record) {
                continue;
            }
            match fate(&request, &record.spec.settings) {
                Fate::Unaffected => {}
                Fate::Spared => spared += 1,
                Fate::Ended => ending.push(lease),
            }
        }
        if let Some(id) = request.id
            && !ending.is_empty()
        {
            // A script's launches are part of it.
            ending.extend(
                self.leases
                    .matching(|lease| lease.spec.enclosing == Some(id)),
            );
        }
        let by_person =
            is_persons_doing(principal, &ending) || (principal.is_person() && request.by_person);
        let mut cleanup = self.stop_and_wait(ending, EndReason::Down, by_person).await;
        cleanup.spared = spared;
        if request.session.is_none() && request.id.is_none() && principal.is_person() {
            let lingering = match &request.browser {
                Some(name) => Vec::from_iter(self.browsers.get(name)),
                None => self.browsers.all(),
            };
            cleanup
                .closed
                .extend(self.close_unused(lingering, StopReason::Down).await);
        }
        Ok(cleanup)
    }

    /// Whether a name that could be a session's or a browser's means the browser.
    fn names_a_browser(&self, principal: &Principal, name: &Name) -> Result<bool> {
        let Some(browser) = self.browsers.get(name) else {
            return Ok(false);
        };
        let in_session = self.leases.matching(|lease| {
            lease.spec.settings.session == *name
                && (principal.is_person() || lease.spec.principal == *principal)
        });
        if in_session.is_empty() {
            return Ok(true);
        }
        if !principal.is_person() {
            return Ok(false);
        }
        if in_session
            .iter()
            .map(|lease| lease.id)
            .eq(browser.lease_ids())
        {
            return Ok(true);
        }
        Err(Problem::conflict(
            format!("{name} names both a session and a browser"),
            format!("Say which: `tabmux down --session {name}` or `tabmux down --browser {name}`."),
        ))
    }

    /// The lease is gone when this returns. Its tabs close afterwards, and its browser lingers.
    pub(super) fn end_lease(&self, lease: &Lease, reason: EndReason) {
        self.begin_ending(lease, reason, reason == EndReason::Person);
    }

    /// Returns when the lease has ended.
    pub async fn until_ended(&self, principal: &Principal, id: i64) -> Result<()> {
        let lease = self.lease_for(principal, id)?;
        let _counted = self.admission.open_request(principal)?;
        lease.until_ended().await;
        Ok(())
    }

    /// Gives the task that ends when the lease's tabs, contexts and helper processes are gone.
    fn begin_ending(
        &self,
        lease: &Lease,
        reason: EndReason,
        by_person: bool,
    ) -> Option<JoinHandle<()>> {
        let browser = self.browser_of(lease).ok()?;
        let driver = browser.driver();
        let open_requests = driver
            .as_ref()
            .and_then(|driver| driver.with(|mux| mux.take_open_requests(lease.id)));
        for (step, by_person) in open_requests.unwrap_or_default() {
            record_step(lease, step, by_person);
        }
        let ended = self.leases.end(lease, reason, by_person)?;
        self.note_end(lease, by_person);
        browser.remove_lease(lease.id);
        self.update_card(&browser.record().name);
        let helpers = self.stop_helpers(lease);
        // Those who wait for the end close the browser themselves, in order to report that.
        let is_awaited = matches!(
            reason,
            EndReason::Down | EndReason::Refused | EndReason::Blocked
        );
        if browser.record().options.own.is_some() && !is_awaited {
            self.browsers
                .retire_if_unused(&browser, StopReason::LastLease);
        }
        let Some(driver) = driver else {
            return Some(tokio::spawn(helpers));
        };
        let why =
            format!("{STOPPED_BY_PERSON} this session's browser. Ask the user before you go on");
        let cleared = driver.end_lease(lease.id, by_person.then_some(why.as_str()));
        let uploads = self.remove_uploads(lease, &driver);
        Some(tokio::spawn(async move {
            let tabs = async {
                cleared.await;
                drop(ended.proxy);
                uploads.await;
            };
            tokio::join!(tabs, helpers);
        }))
    }

    /// Ends the leases, closes the browsers that this leaves unused, and returns when all that is gone.
    pub(super) async fn end_and_wait(&self, leases: Vec<Arc<Lease>>, reason: EndReason) -> Cleanup {
        self.stop_and_wait(leases, reason, false).await
    }

    /// Like [`Self::end_and_wait`]. With `by_person`, the agents are told that a person has stopped them.
    pub(super) async fn stop_and_wait(
        &self,
        leases: Vec<Arc<Lease>>,
        reason: EndReason,
        by_person: bool,
    ) -> Cleanup {
        let leases = leases.into_iter().map(|lease| (lease, reason)).collect();
        self.end_each_and_wait(leases, by_person).await
    }

    async fn end_each_and_wait(
        &self,
        leases: Vec<(Arc<Lease>, EndReason)>,
        by_person: bool,
    ) -> Cleanup {
        let mut cleanup = Cleanup::default();
        let mut browsers = Vec::new();
        let mut clearing = Vec::new();
        for (lease, reason) in leases {
            let Ok(browser) = self.browser_of(&lease) else {
                continue;
            };
            browsers.push(browser);
            clearing.extend(self.begin_ending(&lease, reason, by_person));
            let record = lease.record();
            cleanup.ended.push(EndedLease {
                session: record.spec.settings.session.clone(),
                label: record.spec.settings.label.clone(),
                browser: record.browser.clone(),
                reason,
            });
        }
        cleanup.closed = self.close_unused(browsers, StopReason::LastLease).await;
        if tokio::time::timeout(CLEAR_PATIENCE, join_all(clearing))
            .await
            .is_err()
        {
            tracing::debug!("the tabs of an ended lease are still closing");
        }
        cleanup
    }

    /// Retires those of the browsers that have no lease, and returns when their Chromes are gone.
    pub(super) async fn close_unused(
        &self,
        mut browsers: Vec<Arc<Browser>>,
        reason: StopReason,
    ) -> Vec<ClosedBrowser> {
        browsers.retain(|browser| self.browsers.retire_if_unused(browser, reason));
        let mut closed = Vec::new();
        for browser in browsers {
            closed.extend(browser.until_gone().await);
        }
        closed
    }

    /// Ends the leases whose owner has exited, whose link is gone, or that are idle.
    pub(super) async fn sweep_leases(&self) {
        for (lease, reason) in self.expired_leases().await {
            self.end_lease(&lease, reason);
        }
    }

    async fn expired_leases(&self) -> Vec<(Arc<Lease>, EndReason)> {
        let exited = self.exited_owners().await;
        self.allow_for_leaps();
        let now = Timestamp::now();
        let mut expired = Vec::new();
        for lease in self.leases.all() {
            let record = lease.record();
            let principal = &record.spec.principal;
            let mut activity = Activity {
                idle: lease.idle(),
                owner_has_exited: *principal == Principal::Local
                    && record
                        .spec
                        .owner
                        .is_some_and(|owner| exited.contains(&owner)),
                has_lost_link: principal
                    .link()
                    .is_some_and(|link| self.links.is_lost(link)),
                ..Activity::default()
            };
            // The rest of the activity can only keep a lease alive, and takes longer to find out.
            if record.expiry(activity, now).is_none() {
                continue;
            }
            activity.idle = self.idle_time(&lease);
            activity.connections = self.connection_count(&lease);
            activity.is_waiting = self.is_waiting(&lease);
            if let Some(reason) = record.expiry(activity, now) {
                expired.push((lease, reason));
            }
        }
        expired
    }

    /// An owner on the far side of a link is watched there.
    async fn exited_owners(&self) -> Vec<Process> {
        let mut by_pid: BTreeMap<u32, Vec<Process>> = BTreeMap::new();
        for lease in self
            .leases
            .matching(|lease| lease.spec.principal == Principal::Local)
        {
            if let Some(owner) = lease.record().spec.owner {
                by_pid.entry(owner.pid).or_default().push(owner);
            }
        }
        if by_pid.is_empty() {
            return Vec::new();
        }
        blocking!({
            let mut exited = Vec::new();
            for (pid, owners) in by_pid {
                let present = Process::of(pid);
                exited.extend(owners.into_iter().filter(|owner| present != Some(*owner)));
            }
            exited
        })
        .await
    }

    fn is_waiting(&self, lease: &Lease) -> bool {
        let is_starting = self
            .browser_of(lease)
            .is_ok_and(|browser| browser.is_starting());
        is_starting
            || lease.has_request_under_way()
            || lease.open_ask().is_some()
            || self.is_controlled(lease)
    }

    /// Time in which the daemon did not run counts against no lease, hold or link.
    fn allow_for_leaps(&self) {
        let now = Timestamp::now();
        let last = std::mem::replace(&mut *lock(&self.last_sweep), now);
        let leap = now.duration_since(last);
        if leap.abs() < LEAP {
            return;
        }
        tracing::info!("the clock has leapt by {leap:#}");
        self.links.restart_clocks();
        for lease in self.leases.all() {
            lease.touch();
            if let Some(until) = lease.record().held_until
                && let Ok(later) = until.checked_add(leap)
            {
                lease
                    .update(|record| record.held_until = Some(later))
                    .in_background();
            }
        }
    }

    pub(super) fn sweep_browsers(&self) {
        for browser in self.browsers.all() {
            if browser.has_lingered_enough() {
                self.browsers.retire_if_unused(&browser, StopReason::Unused);
            }
        }
    }

    pub(super) async fn remove_leftovers(&self) -> usize {
        self.sweep_scratch().await;
        let leftovers = self.browsers.remove_leftovers().await;
        if leftovers > 0 {
            self.events.record(Event::Gc { leftovers });
        }
        leftovers
    }

    /// Does at once all that the daemon would do in time. Browsers that are `older_than` this lose their leases too.
    pub async fn gc(self: &Arc<Self>, older_than: Option<Duration>) -> Result<Cleanup> {
        self.run_to_end(|service| async move { Ok(service.collect_garbage(older_than).await) })
            .await
    }

    async fn collect_garbage(&self, older_than: Option<Duration>) -> Cleanup {
        let mut ending = self.expired_leases().await;
        for browser in self.browsers.all() {
            if older_than.is_some_and(|age| browser.record().created + age <= Timestamp::now()) {
                // A lease that is in the list already ends for its first reason.
                ending.extend(
                    self.leases_in(&browser)
                        .into_iter()
                        .map(|lease| (lease, EndReason::Old)),
                );
            }
        }
        let mut cleanup = self.end_each_and_wait(ending, false).await;
        cleanup
            .closed
            .extend(self.close_unused(self.browsers.all(), StopReason::Gc).await);
        cleanup.leftovers = self.remove_leftovers().await;
        cleanup
    }
}

fn is_within_reach(
    request: &DownRequest,
    principal: &Principal,
    id: i64,
    lease: &LeaseRecord,
) -> bool {
    // An agent's own `down` must not end a remote lease that happens to have its session id.
    let may_end =
        lease.spec.principal == *principal || principal.is_person() && !request.spare_running;
    may_end
        && request.id.is_none_or(|wanted| wanted == id)
        && request
            .browser
            .as_ref()
            .is_none_or(|browser| *browser == lease.browser)
}

/// Only the person can end a lease of another caller's.
pub(super) fn is_persons_doing(principal: &Principal, ending: &[Arc<Lease>]) -> bool {
    ending
        .iter()
        .any(|lease| lease.record().spec.principal != *principal)
}
