//! Waiting for room for a lease or a Chrome, and making room where that is possible.

use std::time::Duration;

use tabmux_api::{events::StopReason, types::LeaseRequest};
use tabmux_base::{
    blocking,
    config::Config,
    name::DEFAULT_BROWSER,
    problem::{Code, Problem, Result},
    units::Seconds,
};
use tabmux_mux::Mux;
use tokio::time::Instant;

use super::{Phase, Service, leasing::browser_named_in};
use crate::{
    admission::{Need, Permit, Shortage},
    principal::Principal,
    spec::{AllowedRequest, LeaseSpec, access::BrowserFacts},
};

/// Nothing announces that memory has become free, so a request that waits for it looks again this often.
const MEMORY_LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// How long closing the spare tabs gets to free their memory.
const SPARES_PATIENCE: Duration = Duration::from_millis(500);
/// A caller from another machine can make no kept browser once there are this many.
const MOST_KEPT_BROWSERS: usize = 10_000;
/// How many of a browser's leases an error names.
const MOST_HOLDERS_NAMED: usize = 8;
/// A start that takes longer than this is reported as progress.
const SLOW_START: jiff::SignedDuration = jiff::SignedDuration::from_secs(2);

impl Service {
    /// Returns when there is room for this request and for all that came before it. It gives up after `wait`, or as
    /// soon as `require_wanted` fails.
    pub(super) async fn admit(
        &self,
        need: Need,
        lease: &LeaseSpec,
        wait: Option<Seconds>,
        config: &Config,
        require_wanted: impl Fn() -> Result<()>,
    ) -> Result<Permit> {
        let place = self
            .admission
            .enqueue(need, &lease.principal, &lease.settings.session);
        let wait = if place.may_wait() { wait } else { None };
        let mut deadline = Instant::now() + wait.map(Seconds::duration).unwrap_or_default();
        let mut has_dropped_spares = false;
        let mut changes = self.admission.changes();
        let mut phases = self.phase.subscribe();
        loop {
            changes.mark_unchanged();
            let shortage = match place.try_admit(config, free_memory_mb().await) {
                Ok(permit) => return Ok(permit),
                Err(shortage) => shortage,
            };
            self.require_before(Phase::Stopping)?;
            require_wanted()?;
            let is_memory = matches!(shortage, Shortage::Memory { .. });
            if !matches!(shortage, Shortage::Leases { .. })
                && self.close_a_lingering_browser().await
            {
                continue;
            }
            if is_memory && !has_dropped_spares {
                has_dropped_spares = true;
                self.drop_spares();
                deadline = deadline.max(Instant::now() + SPARES_PATIENCE);
            }
            if Instant::now() >= deadline {
                return Err(self.no_room(&shortage, wait, &lease.principal));
            }
            tokio::select! {
                _ = changes.changed() => {}
                _ = phases.changed() => {}
                () = tokio::time::sleep_until(deadline) => {}
                () = tokio::time::sleep(MEMORY_LOOK_INTERVAL), if is_memory => {}
            }
        }
    }

    /// Closes the one that has been unused the longest. Gives false if none is lingering.
    async fn close_a_lingering_browser(&self) -> bool {
        let mut browsers = self.browsers.all();
        browsers.retain(|browser| browser.is_launched() && browser.running().is_some());
        browsers.sort_by_key(|browser| browser.last_used());
        for browser in browsers {
            if self.browsers.retire_if_unused(&browser, StopReason::Room) {
                browser.until_gone().await;
                return true;
            }
        }
        false
    }

    fn drop_spares(&self) {
        for browser in self.browsers.all() {
            if let Some(driver) = browser.driver() {
                driver.with(Mux::drop_spares);
            }
        }
    }

    /// The error names the leases that take the room, as far as this principal may see them.
    fn no_room(
        &self,
        shortage: &Shortage,
        wait: Option<Seconds>,
        principal: &Principal,
    ) -> Problem {
        let mut error = match wait {
            Some(seconds) => format!("gave up after {seconds} seconds: {shortage}"),
            None => shortage.to_string(),
        };
        for browser in self.browser_views(principal) {
            let mut holders = Vec::new();
            for lease in browser.leases.iter().take(MOST_HOLDERS_NAMED) {
                let session = &lease.settings.session;
                holders.push(match &lease.settings.purpose {
                    Some(purpose) => format!("{session} ({purpose:?})"),
                    None => session.to_string(),
                });
            }
            if browser.leases.len() > MOST_HOLDERS_NAMED {
                holders.push(format!(
                    "and {} more",
                    browser.leases.len() - MOST_HOLDERS_NAMED
                ));
            }
            if !holders.is_empty() {
                error += &format!(
                    "\nbrowser {} is held by {}",
                    browser.name,
                    holders.join(", ")
                );
            }
        }
        let next = "Queue with --wait SECONDS, end something with `tabmux down`, or raise the limit in the config.";
        Problem::new(Code::Busy, error, next)
    }

    /// A kept profile outlasts its leases, so the other limits do not bound how many a remote caller can make.
    pub(super) async fn require_room_for_profile(
        &self,
        request: &AllowedRequest,
        facts: BrowserFacts,
    ) -> Result<()> {
        if request.spec.principal.is_person() || !request.browser_options.keep || facts.has_profile
        {
            return Ok(());
        }
        let home = self.home.clone();
        if blocking!(home.kept_browsers()).await.len() < MOST_KEPT_BROWSERS {
            return Ok(());
        }
        Err(Problem::new(
            Code::Busy,
            format!("there are {MOST_KEPT_BROWSERS} kept browsers, which is the limit"),
            "Delete some with `tabmux rm NAME --delete-profile`.",
        ))
    }

    /// What a slow request like this one is probably waiting for.
    pub async fn progress(
        &self,
        principal: &Principal,
        request: &LeaseRequest,
    ) -> Result<Option<String>> {
        let rights = self.rights_of(principal)?;
        let name = browser_named_in(request);
        if !name.is(DEFAULT_BROWSER) && !self.may_use_browser(&rights, &name).await {
            return Ok(None);
        }
        if let Err(problem) = self.refuse_during_sign_in(&name).await {
            return Ok(Some(format!("waiting, since {}…", problem.error)));
        }
        if self.awaits_consent(principal, &request.session) {
            let waiting = "waiting for the person to agree to the login, in `tabmux dashboard`…";
            return Ok(Some(waiting.to_owned()));
        }
        let may_need_keyring = !request.sites.is_empty()
            || request.from.is_some()
            || request.account.is_some()
            || request.launch.is_some();
        if may_need_keyring && let Some(waiting) = self.keyring.progress() {
            return Ok(Some(waiting));
        }
        if let Some(place) = self.admission.report_for(principal, &request.session) {
            return Ok(Some(place));
        }
        if rights.may_use_mine() && needs_mine(request) {
            return Ok(Some(format!("{}…", self.mine.progress())));
        }
        if let Some(browser) = self.browsers.get(&name)
            && browser.is_starting()
            && browser.record().created + SLOW_START <= jiff::Timestamp::now()
        {
            return Ok(Some("waiting for Chrome to start…".to_owned()));
        }
        Ok(None)
    }
}

fn needs_mine(request: &LeaseRequest) -> bool {
    let source = request.from.as_ref().and_then(|from| from.parse().ok());
    let mut browsers = request.browser.iter().chain(&source);
    browsers.any(|name| name.profile_of_mine().is_some())
}

/// Gives `None` where the system does not tell.
pub(super) async fn free_memory_mb() -> Option<u64> {
    let bytes = blocking!(tabmux_os::free_memory()).await?;
    Some(bytes >> 20)
}
