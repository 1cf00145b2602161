//! Granting a lease.

use std::sync::Arc;

use jiff::Timestamp;
use tabmux_api::{
    events::Event,
    types::{Deed, EndReason, LeaseGrant, LeaseKind, LeaseRequest},
};
use tabmux_base::{
    blocking,
    cdp::Cdp,
    config::Config,
    name::Name,
    problem::{Code, Problem, Result},
};
use tabmux_logins::Site;
use tabmux_mux::Entry;
use tabmux_os::Process;
use tracing::Instrument;

use super::{Caller, Phase, Service, logins::NewLogins};
use crate::{
    addresses::websocket_url,
    admission::{Need, Permit},
    driver::MuxDriver,
    leases::{Lease, LeaseRecord},
    principal::Principal,
    spec::{self, AllowedRequest, EnclosingRun, Facts, access::BrowserFacts},
    writes::Pending,
};

/// A request for a lease that has succeeded.
pub(super) struct Granted {
    pub lease: Arc<Lease>,
    created: bool,
    launched: bool,
    notices: Vec<String>,
}

#[derive(Default)]
struct Prepared {
    /// Whether the request has started Chrome.
    launched: bool,
    notices: Vec<String>,
}

/// One request for a lease, with what has been found out for it.
struct Application<'a> {
    principal: &'a Principal,
    request: &'a LeaseRequest,
    /// A request that is sent again has the same key, and gets the same lease.
    key: Option<String>,
    config: Config,
    browser_facts: BrowserFacts,
    owner_is_alive: bool,
}

impl Service {
    pub async fn take_lease(
        self: &Arc<Self>,
        caller: &Caller,
        request: LeaseRequest,
        key: Option<String>,
    ) -> Result<LeaseGrant> {
        if matches!(request.kind, LeaseKind::Connection | LeaseKind::Named) {
            return Err(Problem::invalid(
                "that kind of lease is made by connecting to /cdp",
                "Leave out `kind`.",
            ));
        }
        let principal = caller.principal.clone();
        let granted = self
            .run_to_end(|service| async move { service.grant(&principal, &request, key).await })
            .await?;
        // A token may have been revoked, and another made under its name, while the request waited.
        if let Some(secret) = &caller.secret
            && self.identify(secret).is_none()
        {
            if granted.created {
                self.end_lease(&granted.lease, EndReason::Revoked);
            }
            return Err(Problem::forbidden(
                "the token has been revoked",
                "Use a token from `tabmux token create`.",
            ));
        }
        // A local lease's URL must work whatever name and certificate the daemon has for others.
        let base = match caller.principal {
            Principal::Local => format!("http://{}", self.addresses.cdp),
            _ => caller.urls.cdp.clone(),
        };
        self.describe_grant(granted, &base)
    }

    /// Call this only within [`Self::run_to_end`].
    pub(super) async fn grant(
        self: &Arc<Self>,
        principal: &Principal,
        request: &LeaseRequest,
        key: Option<String>,
    ) -> Result<Granted> {
        let outcome = self.try_to_grant(principal, request, key).await;
        if let Err(problem) = &outcome
            && problem.code != Code::Stopping
        {
            self.events.record(Event::Refusal {
                session: request.session.clone(),
                browser: request.browser.clone(),
                reason: problem.error.lines().next().unwrap_or_default().to_owned(),
            });
        }
        outcome
    }

    async fn try_to_grant(
        self: &Arc<Self>,
        principal: &Principal,
        request: &LeaseRequest,
        key: Option<String>,
    ) -> Result<Granted> {
        self.require_before(Phase::Draining)?;
        self.stops.read_again_if_unreadable().await;
        let request = self.with_saved_sites(principal, request).await?;
        let mut application = self.investigate(principal, &request, key).await?;
        let allowed = self.resolve(&application)?;
        self.require_room_for_profile(&allowed, application.browser_facts)
            .await?;
        self.wait_for_sign_in(&allowed).await?;
        self.sweep_leases().await;

        // Logins are read before there is a lease or a Chrome, so that a site with no login leaves neither behind.
        let standing = self.standing_lease(&allowed, &application);
        if standing.is_none() {
            allowed.require_complete()?;
        }
        let logins = self
            .plan_new_logins(&allowed, standing.as_deref(), &application.config)
            .await?;

        let (lease, creation) = self.find_or_add_lease(&allowed, &mut application).await?;
        let created = creation.is_some();
        lease.begin_request();
        let preparing = self.prepare(&lease, &allowed, creation, logins, &application.config);
        let outcome = preparing.instrument(lease.span.clone()).await;
        if lease.finish_request(outcome.is_ok()) {
            self.end_and_wait(vec![lease.clone()], EndReason::Refused)
                .await;
        }
        // A request that a block has cut short says so, and not only that its lease has ended.
        self.require_unblocked(&allowed)?;
        let prepared = outcome?;
        lease.touch();
        self.update_card(&lease.record().browser);

        let mut notices = allowed.notices;
        notices.extend(prepared.notices);
        notices.extend(self.notice_of_stop(&lease));
        let record = lease.record();
        let mut others_sites = self.sites_in_jar(&lease);
        others_sites.retain(|site| record.logins.iter().all(|login| login.report.site != *site));
        if created && !others_sites.is_empty() {
            for site in &others_sites {
                let source = "the shared jar".to_owned();
                lease.add_to_history(
                    Deed::Login {
                        site: site.to_string(),
                        source,
                    },
                    false,
                );
            }
            let names: Vec<_> = others_sites.iter().map(Site::as_str).collect();
            notices.push(format!(
                "this lease is signed in to {}, since another has copied that into the shared jar. With --private it \
                 starts signed out.",
                names.join(",")
            ));
        }
        let blocked = self.blocked_for(&lease).join(",");
        if !blocked.is_empty() {
            notices.push(format!(
                "the fence has blocked {blocked}. `tabmux allow HOST` adds one that the task needs."
            ));
        }
        Ok(Granted {
            lease,
            created,
            launched: prepared.launched,
            notices,
        })
    }

    /// Finds out what the rules need to know from the disk.
    async fn investigate<'a>(
        &self,
        principal: &'a Principal,
        request: &'a LeaseRequest,
        key: Option<String>,
    ) -> Result<Application<'a>> {
        let mut config_file = None;
        let mut owner_is_alive = false;
        // Only the local user's files and processes are on this machine.
        if *principal == Principal::Local {
            config_file = request.config_file.clone();
            if let Some(owner) = request.owner {
                owner_is_alive = blocking!(owner.is_alive()).await;
            }
        }
        let config = self.config_source.load(config_file).await?;
        let browser_facts = self.browser_facts(&browser_named_in(request)).await;
        Ok(Application {
            principal,
            request,
            key,
            config,
            browser_facts,
            owner_is_alive,
        })
    }

    /// Applies the rules, with the rights and the tables as they are at this instant.
    fn resolve(&self, application: &Application<'_>) -> Result<AllowedRequest> {
        let Application {
            principal,
            request,
            config,
            ..
        } = application;
        let facts = Facts {
            config,
            browser: self.with_present_state(&browser_named_in(request), application.browser_facts),
            owner_is_alive: application.owner_is_alive,
            run: self.enclosing_run(principal, request),
        };
        let allowed = spec::resolve((*request).clone(), &self.rights_of(principal)?, &facts)?;
        self.require_unblocked(&allowed)?;
        Ok(allowed)
    }

    /// A grant may have changed, or the browser have been given logins, since the rules were first applied.
    fn require_still_allowed(
        &self,
        allowed: &AllowedRequest,
        application: &Application<'_>,
    ) -> Result<()> {
        let now = self.resolve(application)?;
        if application.principal.is_person() || now.spec.settings == allowed.spec.settings {
            return Ok(());
        }
        Err(Problem::conflict(
            "what this caller may have has changed while its request waited",
            "Try again.",
        ))
    }

    /// The lease of the nearest `tabmux run` that a launch is below.
    fn enclosing_run(&self, principal: &Principal, request: &LeaseRequest) -> Option<EnclosingRun> {
        let launch = request.launch.as_ref()?;
        let own = self
            .leases
            .matching(|lease| lease.spec.principal == *principal);
        let is_run_of = |lease: &Lease, process: &Process| {
            let spec = &lease.record().spec;
            spec.settings.kind.encloses_launches() && spec.owner == Some(*process)
        };
        // A `tabmux run` that takes a lease of its own clears this, so if it is set it is the nearer.
        let mut found = own
            .iter()
            .find(|lease| Some(lease.id.0) == launch.within_lease);
        for above in &launch.below {
            found = found.or_else(|| own.iter().find(|lease| is_run_of(lease, above)));
        }
        let lease = found?;
        let run = lease.record();
        Some(EnclosingRun {
            id: lease.id.0,
            spec: run.spec.clone(),
            logins: run.logins.clone(),
            browser: run.named_browser().clone(),
        })
    }

    /// The lease that an earlier request has made for the same thing.
    fn standing_lease(
        &self,
        allowed: &AllowedRequest,
        application: &Application<'_>,
    ) -> Option<Arc<Lease>> {
        let wanted = &allowed.spec.settings;
        let mut found = self.leases.matching(|lease| {
            let settings = &lease.spec.settings;
            let is_same_holder = lease.spec.principal == *application.principal
                && settings.kind == wanted.kind
                && settings.session == wanted.session
                && settings.label == wanted.label;
            let is_same_lease = match wanted.kind {
                LeaseKind::Up | LeaseKind::Named => *lease.named_browser() == allowed.browser,
                LeaseKind::Mcp if allowed.secret.is_some() => {
                    allowed.secret.as_ref() == Some(&lease.secret)
                }
                LeaseKind::Run | LeaseKind::Launch | LeaseKind::Connection | LeaseKind::Mcp => {
                    application.key.is_some() && lease.request_key == application.key
                }
            };
            is_same_holder && is_same_lease
        });
        found.pop()
    }

    /// For a lease that this call has made, it also gives the storing of its row.
    async fn find_or_add_lease(
        self: &Arc<Self>,
        allowed: &AllowedRequest,
        application: &mut Application<'_>,
    ) -> Result<(Arc<Lease>, Option<Pending>)> {
        let mut permit: Option<Permit> = None;
        // Other requests run during each wait here, so a standing lease may appear or end meanwhile.
        loop {
            if permit.is_none() && self.standing_lease(allowed, application).is_none() {
                if let Some(profile) = allowed.browser.profile_of_mine() {
                    self.mine.choose(profile)?;
                }
                let admitting = self.admit(
                    Need::Lease,
                    &allowed.spec,
                    allowed.wait,
                    &application.config,
                    || Ok(()),
                );
                permit = Some(admitting.await?);
            }
            application.browser_facts = self
                .browser_facts(&browser_named_in(application.request))
                .await;
            self.require_still_allowed(allowed, application)?;
            if let Some(standing) = self.standing_lease(allowed, application) {
                let browser = self.browser_of(&standing)?;
                let outcome = self
                    .browsers
                    .refit(&browser, &allowed.browser_options)
                    .await;
                self.require_before(Phase::Stopping)?;
                self.require_still_allowed(allowed, application)?;
                if standing.is_live() {
                    return outcome.map(|()| (standing, None));
                }
                continue;
            }
            let browser = self
                .browsers
                .choose(&allowed.browser, &allowed.browser_options)
                .await?;

            // Nothing is awaited from here on.
            self.require_before(Phase::Stopping)?;
            self.require_still_allowed(allowed, application)?;
            if let Some(standing) = self.standing_lease(allowed, application) {
                return Ok((standing, None));
            }
            let Some(permit) = permit.take() else {
                continue;
            };
            if let Some(secret) = &allowed.secret
                && self.leases.with_secret(secret).is_some()
            {
                return Err(Problem::conflict(
                    "another lease has that secret",
                    "Leave out `secret`.",
                ));
            }
            let mut record = LeaseRecord::new(allowed, browser.record().name.clone());
            record.request_key = application.key.clone();
            record.link_fingerprint = application
                .principal
                .link()
                .and_then(|link| self.links.fingerprint(link));
            let (lease, creation) = self.leases.add(record, Box::new(permit));
            // No other request may see the lease without its fence.
            let fenced = self.raise_fence(&lease, &browser);
            browser.add_lease(lease.id, lease.terms());
            if let Err(problem) = fenced {
                self.end_lease(&lease, EndReason::Refused);
                return Err(problem);
            }
            return Ok((lease, Some(creation)));
        }
    }

    /// Does what the request asks of a new or a standing lease.
    async fn prepare(
        self: &Arc<Self>,
        lease: &Arc<Lease>,
        allowed: &AllowedRequest,
        creation: Option<Pending>,
        logins: NewLogins,
        config: &Config,
    ) -> Result<Prepared> {
        let is_new = creation.is_some();
        if let Some(creation) = creation {
            creation.stored().await?;
        }
        if is_new {
            // A sign-in that begins from now on sees this lease. This finds one that began before.
            self.refuse_during_sign_in(&allowed.browser).await?;
            self.refuse_past_desktops_proxy(lease).await?;
        }
        // A request that does not fit a standing lease must leave it as it is, so both conflicts are found first.
        lease.record().spec.renewed(allowed)?;
        if let Some(port) = allowed.port {
            self.ensure_own_port(lease, port).await?;
        }
        self.renew(lease, allowed)?.stored().await?;
        let logins = self
            .obtain_new_logins(lease, logins, allowed, config)
            .await?;

        // A command under `tabmux run` may never need a browser, so that starts with its first client.
        let mut prepared = Prepared::default();
        if allowed.spec.settings.kind != LeaseKind::Run || allowed.claim.is_some() {
            let started = self.ensure_running(lease, allowed.wait).await?;
            prepared.launched = started.notices.is_some();
            prepared.notices = started.notices.unwrap_or_default();
            // An account's agents never connect, so a Chrome that has started again gets their logins here.
            self.restore_logins(lease, &started.driver).await?;
            expect_client(&started.driver, lease, allowed);
            if let Some(part) = &allowed.claim {
                claim_tab(&started.driver, lease, part.trim()).await?;
            }
        }
        let (_, notices) = self.give_logins(lease, logins, config).await?;
        prepared.notices.extend(notices);
        if let Some(launch) = &allowed.browser_options.launch {
            self.open_first_tabs(lease, &launch.urls).await?;
        }
        lease.require_live()?;
        Ok(prepared)
    }

    fn renew(&self, lease: &Lease, allowed: &AllowedRequest) -> Result<Pending> {
        let browser = self.browser_of(lease)?;
        let spec = lease.record().spec.renewed(allowed)?;
        let pending = lease.update(|record| {
            record.spec = spec;
            if let Some(hold) = allowed.hold {
                record.held_until = Some(Timestamp::now() + hold);
            }
        });
        browser.add_lease(lease.id, lease.terms());
        lease.touch();
        Ok(pending)
    }

    async fn open_first_tabs(self: &Arc<Self>, lease: &Arc<Lease>, urls: &[String]) -> Result<()> {
        // A request that is sent again may find them open.
        if urls.is_empty() || self.tab_count(lease) > 0 {
            return Ok(());
        }
        let mut cdp = Cdp::new(self.connect_to(lease, Entry::Browser).await?);
        for url in urls {
            if let Err(why) = cdp.open_tab(url).await {
                return Err(Problem::invalid(
                    format!("cannot open the first tab: {why}"),
                    "Launch with another address.",
                ));
            }
        }
        Ok(())
    }

    fn describe_grant(&self, granted: Granted, base: &str) -> Result<LeaseGrant> {
        let Granted {
            lease,
            created,
            launched,
            notices,
        } = granted;
        let browser = self.browser_of(&lease)?.record();
        let record = lease.record();
        Ok(LeaseGrant {
            id: lease.id.0,
            settings: record.spec.settings.clone(),
            browser: record.browser.clone(),
            launched,
            created,
            headless: browser.headless,
            cdp_ws: format!("{}/devtools/browser/{}", websocket_url(base), record.secret),
            cdp_http: format!("{base}/l/{}", record.secret),
            port: record.port,
            owner_pid: record.spec.owner.map(|owner| owner.pid),
            idle_minutes: record.spec.idle_minutes,
            logins: record
                .logins
                .iter()
                .map(|login| login.report.clone())
                .collect(),
            account: browser.options.account.clone(),
            device_id: browser.device_id.clone(),
            notices,
        })
    }
}

pub(super) fn browser_named_in(request: &LeaseRequest) -> Name {
    request
        .browser
        .clone()
        .unwrap_or_else(Name::default_browser)
}

/// Has a tab made in advance for the lease's first client.
fn expect_client(driver: &MuxDriver, lease: &Lease, allowed: &AllowedRequest) {
    let spec = &lease.record().spec;
    // No spare tab has a fence's proxy, and an account's agents mostly work through Claude's extension.
    if spec.is_proxied() || allowed.browser_options.account.is_some() {
        return;
    }
    driver.with(|mux| {
        if mux.tab_count(lease.id) == 0 {
            mux.expect_client(spec.settings.jar);
        }
    });
}

async fn claim_tab(driver: &MuxDriver, lease: &Lease, part: &str) -> Result<()> {
    match driver.call(|mux| mux.claim(lease.id, part)).await {
        Ok(_) => Ok(()),
        Err(why) => Err(Problem::new(
            Code::NotFound,
            format!("cannot claim {part:?}: {why}"),
            "Open the page in your Chrome first, or drag its tab into the lease's tab group.",
        )),
    }
}
