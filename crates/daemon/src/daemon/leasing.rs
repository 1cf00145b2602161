//! Granting leases.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use serde_json::json;
use tabmux_api::types::{BrowserKind, LeaseGrant, LeaseKind, LeaseRequest};
use tabmux_base::{
    config::Config,
    name::DEFAULT_BROWSER,
    problem::{Code, Problem, Result},
};
use tabmux_logins::Site;
use tabmux_mux::Jar;

use super::{
    Daemon, Lease, Principal,
    admission::Need,
    browser::{Browser, lease_ended},
    fencing::require_fenceable,
    lease::LeaseRecord,
    lock,
    logins::{Batch, Login},
    random_hex,
};
use crate::gateway::OwnPort;

impl Daemon {
    /// Must be polled to its end.
    pub async fn take_lease(
        self: &Arc<Self>,
        principal: Principal,
        mut request: LeaseRequest,
    ) -> Result<LeaseGrant> {
        let outcome = self.grant(principal, &mut request).await;
        if let Some(problem) = outcome
            .as_ref()
            .err()
            .filter(|problem| problem.code != Code::Stopping)
        {
            let reason = problem.error.lines().next();
            self.events.record(
                "refusal",
                json!({"session": request.session, "browser": request.browser, "reason": reason}),
            );
        }
        outcome
    }

    async fn grant(
        self: &Arc<Self>,
        principal: Principal,
        request: &mut LeaseRequest,
    ) -> Result<LeaseGrant> {
        if self.tables().draining {
            return Err(Problem::new(
                Code::Stopping,
                "the daemon is stopping",
                "Try again.",
            ));
        }
        let mut notices = self.confine(&principal, request)?;
        let inherited = self.complete_launch(&principal, request)?;
        self.settle_terms(&principal, request)?;
        let config = self.load_config(request.config_file.as_ref())?;
        self.wait_for_sign_in(request).await?;
        self.sweep_leases();
        // Before there is a lease or a Chrome, so that a site with no login leaves neither.
        let batch = self.gather_new_sites(&principal, request, &config).await?;
        let mut place = None;
        if self.standing_lease(&principal, request).is_none() {
            self.refuse_ambiguity(request.browser.as_ref())?;
            place = Some(
                self.admit(
                    Need::Lease,
                    (&principal, &request.session),
                    request.wait_seconds,
                    &config,
                )
                .await?,
            );
            // Its token may have been revoked meanwhile.
            self.grant_of(&principal)?;
        }
        let browser = self.browser_for(request, &config).await?;
        let (lease, created) = match self.standing_lease(&principal, request) {
            Some(lease) => (lease, false),
            None => {
                // A sign-in may have begun since the last look. From here on it sees this lease.
                self.refuse_during_sign_in(request)?;
                (
                    self.add_lease(principal, request, &config, browser, inherited)?,
                    true,
                )
            }
        };
        drop(place);
        let prepared = async {
            let start_notices = self.prepare(&lease, request, created).await?;
            if let Some(batch) = batch {
                self.give_logins(&lease, batch, &config).await?;
            }
            if let Some(launch) = &request.launch {
                self.open_first_tabs(&lease, &launch.urls).await?;
            }
            Ok(start_notices)
        };
        let start_notices = match prepared.await {
            Ok(start_notices) => start_notices,
            Err(problem) => {
                if created {
                    self.end_now(vec![(lease, "refused")]).await;
                }
                return Err(problem);
            }
        };
        let launched = start_notices.is_some();
        notices.extend(start_notices.unwrap_or_default());
        lease.touch();
        self.update_card(&lease.browser);
        let record = lease.record().clone();
        let mut grant = LeaseGrant {
            id: lease.id.0,
            expose: record.expose,
            notices,
            session: record.session,
            label: record.label,
            browser: record.browser,
            jar: record.jar,
            launched,
            created,
            headless: lease.browser.record().headless,
            cdp_ws: record.secret,
            cdp_http: String::new(),
            port: record.port,
            owner_pid: record.owner.map(|owner| owner.pid),
            idle_minutes: record.idle_minutes,
            logins: record
                .logins
                .into_iter()
                .map(|login| login.report)
                .collect(),
            only: record.only,
            account: request.account.clone(),
            device_id: lease.browser.record().device_id.clone(),
        };
        grant.locate(&format!("http://{}", self.address));
        Ok(grant)
    }

    /// The lease that an earlier `up` took for the same session, browser and label.
    fn standing_lease(&self, principal: &Principal, request: &LeaseRequest) -> Option<Arc<Lease>> {
        let same = |lease: &Arc<Lease>| {
            let record = lease.record();
            let here = request
                .browser
                .as_ref()
                .map_or(record.browser.is(DEFAULT_BROWSER), |name| {
                    *name == record.browser
                });
            let key = (
                &record.principal,
                record.kind,
                &record.session,
                &record.label,
            );
            here && [LeaseKind::Up, LeaseKind::Named].contains(&request.kind)
                && key == (principal, request.kind, &request.session, &request.label)
        };
        self.all_leases().into_iter().find(same)
    }

    /// A site that the lease has is not copied again: the site may have renewed its cookies there since.
    async fn gather_new_sites(
        self: &Arc<Self>,
        principal: &Principal,
        request: &LeaseRequest,
        config: &Config,
    ) -> Result<Option<Batch>> {
        let standing = self
            .standing_lease(principal, request)
            .map(|lease| lease.record().logins.clone());
        if request.account.is_some()
            && standing.is_none()
            && request.sites.is_empty()
            && !request.no_graft
        {
            let next = "Name the sites whose logins it needs with --sites H,H, or pass --no-graft for none.";
            return Err(Problem::invalid(
                "a lease on an account's browser must say which logins it needs",
                next,
            ));
        }
        let mut sites = request.sites.clone();
        sites.retain(|site| {
            standing
                .iter()
                .flatten()
                .all(|login| login.report.site != *site)
        });
        if sites.is_empty() {
            return Ok(None);
        }
        self.gather(&sites, request.from.as_deref(), config, &request.env)
            .await
            .map(Some)
    }

    pub(super) fn require_live(&self, lease: &Lease) -> Result<()> {
        if self.tables().leases.contains_key(&lease.id) {
            Ok(())
        } else {
            Err(lease_ended())
        }
    }

    /// Stores a change to a lease, unless it has ended meanwhile.
    pub(super) fn save(&self, lease: &Lease) -> Result<()> {
        self.require_live(lease)?;
        self.store
            .save_lease(Some(lease.id), &lease.record())
            .map(drop)
    }

    fn add_lease(
        &self,
        principal: Principal,
        request: &LeaseRequest,
        config: &Config,
        browser: Arc<Browser>,
        logins: Vec<Login>,
    ) -> Result<Arc<Lease>> {
        let idle_limit = match request.kind {
            LeaseKind::Named => Some(config.session_idle_minutes),
            LeaseKind::Up => Some(config.idle_minutes),
            // Nothing tells when a command on another machine exits.
            _ => Some(config.idle_minutes)
                .filter(|_| request.owner.is_none() && request.kind != LeaseKind::Connection),
        };
        let record = LeaseRecord {
            link_terms: self.link_terms(&principal),
            principal,
            expose: request.expose.clone(),
            max_tabs: Some(config.max_tabs_per_lease),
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
            idle_minutes: idle_limit.filter(|limit| !limit.duration().is_zero()),
            held_until: None,
            created: Timestamp::now(),
            resume: request.resume.clone(),
            config_file: request.config_file.clone(),
            logins,
            furnished: None,
            only: request.only.clone(),
            fence_port: 0,
            rules: (browser.record().kind == BrowserKind::Mine)
                .then(|| config.rules())
                .transpose()?,
        };
        let details = json!({"kind": record.kind, "jar": record.jar, "only": Some(&record.only).filter(|only| !only.is_empty()), "purpose": record.purpose, "origin": record.origin});
        let lease = self.register(Lease::new(
            self.store.save_lease(None, &record)?,
            record,
            browser,
        ));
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

    /// Applies what the request says to a new or standing lease. If Chrome was started for it, gives the notices about that.
    async fn prepare(
        self: &Arc<Self>,
        lease: &Arc<Lease>,
        request: &LeaseRequest,
        created: bool,
    ) -> Result<Option<Vec<String>>> {
        if created && lease.record().is_proxied() {
            require_fenceable(&lease.browser)?;
            self.raise_fence(lease)?;
        }
        let mut record = lease.record().clone();
        let differs = |what: String| {
            let error = format!(
                "session {} already has a lease on browser {} {what}",
                record.session, record.browser
            );
            Problem::conflict(
                error,
                "End it with `tabmux down`, or take a second lease with --label.",
            )
        };
        if request.jar.is_some_and(|jar| jar != record.jar) {
            let jar = match record.jar {
                Jar::Shared if request.sites.is_empty() => "a shared jar",
                Jar::Shared => "a shared jar, into which --sites copies only with --shared",
                Jar::Private => "a private jar",
            };
            return Err(differs(format!("with {jar}")));
        }
        let as_set = |sites: &[Site]| sites.iter().map(Site::to_string).collect::<BTreeSet<_>>();
        if !request.only.is_empty() && as_set(&request.only) != as_set(&record.only) {
            let fence = Vec::from_iter(as_set(&record.only)).join(",");
            return Err(differs(if fence.is_empty() {
                "with no fence".to_owned()
            } else {
                format!("with the fence --only {fence}")
            }));
        }
        if !request.expose.is_empty() && record.expose.is_empty() {
            return Err(differs("with no --expose".to_owned()));
        }
        record.expose = Vec::from_iter(
            record
                .expose
                .iter()
                .chain(&request.expose)
                .copied()
                .collect::<BTreeSet<_>>(),
        );
        match (record.port, request.port) {
            (Some(open), Some(asked)) if asked != 0 && asked != open => {
                return Err(differs(format!("with port {open}")));
            }
            (None, Some(asked)) => record.port = Some(self.open_port(lease, asked).await?),
            _ => {}
        }
        record.purpose = request.purpose.clone().or(record.purpose);
        record.origin = request.origin.clone().or(record.origin);
        record.owner = request.owner.or(record.owner);
        record.held_until = request
            .hold_minutes
            .map(|hold| Timestamp::now() + hold.duration())
            .or(record.held_until);
        self.require_live(lease)?;
        self.store.save_lease(Some(lease.id), &record)?;
        *lease.record() = record;
        lease.touch();

        if request.kind == LeaseKind::Run && request.claim.is_none() {
            return Ok(None);
        }
        let (board, start_notices) = self
            .ensure_running(lease, request.wait_seconds.filter(|wait| !wait.is_zero()))
            .await?;
        self.require_live(lease)?;
        let terms = lease.terms();
        // No spare has a fence's proxy, and an account's agents mostly work through the extension.
        let (jar, spare) = (
            terms.jar,
            terms.fence.is_none() && request.account.is_none(),
        );
        board.with(|mux| {
            mux.add_lease(lease.id, terms);
            if spare && mux.tab_count(lease.id) == 0 {
                mux.expect_client(jar);
            }
        });
        if let Some(part) = request.claim.as_deref().map(str::trim) {
            let next =
                "Open the page in your Chrome first, or drag its tab into the lease's tab group.";
            let failed = |why| {
                Problem::new(
                    Code::NotFound,
                    format!("cannot claim {part:?}: {why}"),
                    next,
                )
            };
            board
                .ask(|mux| mux.claim(lease.id, part))
                .await
                .map_err(failed)?;
        }
        Ok(start_notices)
    }

    pub(super) async fn open_port(self: &Arc<Self>, lease: &Arc<Lease>, port: u16) -> Result<u16> {
        let is_far = lease.record().principal.link().is_some();
        let own = if is_far {
            self.open_far_port(lease, port).await?
        } else {
            OwnPort::open(self.clone(), lease.clone(), port)?
        };
        self.require_live(lease)?;
        Ok(lock(&lease.own_port).insert(own).port)
    }
}
