//! Granting leases.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use tabmux_mux::Jar;

use super::{
    Daemon, Lease, Principal,
    browser::{Browser, START_TIMEOUT, lease_ended},
    lease::LeaseRecord,
    lock,
    planning::DEFAULT_BROWSER,
    random_hex,
};
use crate::{
    api::types::{LeaseGrant, LeaseKind, LeaseRequest},
    config::Config,
    gateway::OwnPort,
    problem::{Code, Problem, Result},
};

const LONGEST_TEXT: usize = 500;

impl Daemon {
    /// Must be polled to its end.
    pub async fn take_lease(self: &Arc<Self>, principal: Principal, mut request: LeaseRequest) -> Result<LeaseGrant> {
        self.complete_launch(&mut request)?;
        let outcome = self.grant(principal, &request).await;
        if let Some(problem) = outcome.as_ref().err().filter(|problem| problem.code != Code::Stopping) {
            let reason = problem.error.lines().next();
            self.events
                .record("refusal", json!({"session": request.session, "browser": request.browser, "reason": reason}));
        }
        outcome
    }

    async fn grant(self: &Arc<Self>, principal: Principal, request: &LeaseRequest) -> Result<LeaseGrant> {
        check(request)?;
        let config = self.load_config(request.config_file.as_ref())?;
        self.sweep_leases();
        let browser = self.browser_for(request, &config).await?;
        let (lease, created) = match self.standing_lease(&principal, request, &browser) {
            Some(lease) => (lease, false),
            None => (self.add_lease(principal, request, &config, browser)?, true),
        };
        let launched = match self.prepare(&lease, request).await {
            Ok(launched) => launched,
            Err(problem) => {
                if created {
                    self.end_now(vec![(lease, "refused")]).await;
                }
                return Err(problem);
            }
        };
        let record = lease.record().clone();
        Ok(LeaseGrant {
            session: record.session,
            label: record.label,
            browser: record.browser,
            jar: record.jar,
            launched,
            created,
            headless: lease.browser.record().headless,
            cdp_ws: format!("ws://{}/devtools/browser/{}", self.address, record.secret),
            cdp_http: format!("http://{}/l/{}", self.address, record.secret),
            port: record.port,
            owner_pid: record.owner.map(|owner| owner.pid),
            idle_minutes: record.idle_minutes,
            logins: Vec::new(),
        })
    }

    /// The lease that an earlier `up` took for the same session, browser and label.
    fn standing_lease(
        &self,
        principal: &Principal,
        request: &LeaseRequest,
        browser: &Arc<Browser>,
    ) -> Option<Arc<Lease>> {
        let same = |lease: &&Arc<Lease>| {
            let record = lease.record();
            let key = (&record.principal, record.kind, &record.session, &record.label);
            request.kind == LeaseKind::Up && key == (principal, LeaseKind::Up, &request.session, &request.label)
        };
        self.tables().leases_in(browser).find(same).cloned()
    }

    fn add_lease(
        &self,
        principal: Principal,
        request: &LeaseRequest,
        config: &Config,
        browser: Arc<Browser>,
    ) -> Result<Arc<Lease>> {
        let record = LeaseRecord {
            principal,
            kind: request.kind,
            session: request.session.clone(),
            label: request.label.clone(),
            browser: browser.record().name.clone(),
            jar: request.jar.unwrap_or(Jar::Shared),
            secret: random_hex::<16>(),
            purpose: request.purpose.clone(),
            origin: request.origin.clone(),
            owner: request.owner,
            port: None,
            idle_minutes: Some(config.idle_minutes)
                .filter(|limit| request.kind == LeaseKind::Up && !limit.minutes().is_zero()),
            held_until: None,
            created: Timestamp::now(),
        };
        let details =
            json!({"kind": record.kind, "jar": record.jar, "purpose": record.purpose, "origin": record.origin});
        let lease = self.register(Lease::new(self.store.save_lease(None, &record)?, record, browser));
        self.events.record("lease-start", lease.event(details));
        Ok(lease)
    }

    pub(super) fn register(&self, lease: Lease) -> Arc<Lease> {
        let (lease, mut tables) = (Arc::new(lease), self.tables());
        lease.browser.state().empty_since = None;
        tables.leases.insert(lease.id, lease.clone());
        tables.by_secret.insert(lease.secret(), lease.clone());
        lease
    }

    /// Applies what the request says to a new or standing lease. Gives whether Chrome was started for it.
    async fn prepare(self: &Arc<Self>, lease: &Arc<Lease>, request: &LeaseRequest) -> Result<bool> {
        let mut record = lease.record().clone();
        let differs = |what: String| {
            let error = format!("session {} already has a lease on browser {} {what}", record.session, record.browser);
            Problem::conflict(error, "End it with `tabmux down`, or take a second lease with --label.")
        };
        if request.jar.is_some_and(|jar| jar != record.jar) {
            return Err(differs(format!(
                "with a {} jar",
                if record.jar == Jar::Shared { "shared" } else { "private" }
            )));
        }
        match (record.port, request.port) {
            (Some(open), Some(asked)) if asked != 0 && asked != open => {
                return Err(differs(format!("with port {open}")));
            }
            (None, Some(asked)) => record.port = Some(self.open_port(lease, asked)?),
            _ => {}
        }
        record.purpose = request.purpose.clone().or(record.purpose);
        record.origin = request.origin.clone().or(record.origin);
        record.owner = request.owner.or(record.owner);
        record.held_until = request.hold_minutes.map(|hold| Timestamp::now() + hold.minutes()).or(record.held_until);
        self.store.save_lease(Some(lease.id), &record)?;
        *lease.record() = record;
        lease.touch();

        if request.kind == LeaseKind::Run {
            return Ok(false);
        }
        let timeout = request.wait_seconds.map(|wait| wait.seconds()).filter(|wait| !wait.is_zero());
        let (board, launched) = self.ensure_running(&lease.browser, timeout.unwrap_or(START_TIMEOUT)).await?;
        if !self.tables().leases.contains_key(&lease.id) {
            return Err(lease_ended());
        }
        let terms = lease.terms();
        board.with(|mux| {
            mux.add_lease(lease.id, terms);
            if mux.tab_count(lease.id) == 0 {
                mux.expect_client(terms.jar);
            }
        });
        if let Some(launch) = &request.launch {
            self.open_first_tabs(lease, &launch.urls).await?;
        }
        lease.touch();
        Ok(launched)
    }

    pub(super) fn open_port(self: &Arc<Self>, lease: &Arc<Lease>, port: u16) -> Result<u16> {
        let own = OwnPort::open(self.clone(), lease.clone(), port)?;
        Ok(lock(&lease.own_port).insert(own).port)
    }
}

fn check(request: &LeaseRequest) -> Result<()> {
    for (flag, text) in [("--purpose", &request.purpose), ("--origin", &request.origin)] {
        if text.as_ref().is_some_and(|text| text.chars().count() > LONGEST_TEXT) {
            return Err(Problem::invalid(
                format!("{flag} is over {LONGEST_TEXT} characters long"),
                "A few words will do.",
            ));
        }
    }
    if let Some(owner) = request.owner.filter(|owner| !owner.is_alive()) {
        let error = format!("the daemon sees no process {} to own the lease", owner.pid);
        return Err(Problem::invalid(
            error,
            "It has exited, or runs in a sandbox with pids of its own. Run tabmux outside of that.",
        ));
    }
    match &request.browser {
        Some(name) if name.is("mine") => Err(Problem::invalid(
            "this version of tabmux cannot reach your everyday Chrome, which the name \"mine\" is reserved for",
            "For logins that last, sign in once in a kept browser: `tabmux up --browser NAME --keep --headed`.",
        )),
        name if request.keep && name.as_ref().is_none_or(|name| name.is(DEFAULT_BROWSER)) => Err(Problem::invalid(
            "--keep needs a browser name, and the browser \"default\" is always a throwaway",
            "Choose a name: `tabmux up --browser work --keep`.",
        )),
        _ => Ok(()),
    }
}
