//! Copying logins into a lease's jar.
//!
//! A lease stores which sites it has and from where, and never the cookies. So a Chrome that starts later, for a `run`
//! or after a crash, gets them afresh.

use std::{fs, sync::Arc};

use tabmux_accounts::{
    reports,
    sources::{CopiedCookies, Source},
};
use tabmux_api::{
    events::Event,
    types::{BrowserKind, LeaseKind, LoginReport, LoginsAdded, LoginsRequest},
};
use tabmux_base::{
    blocking,
    config::Config,
    picking::the_lease,
    problem::{Context, Problem, Result},
    sign_in::HAS_LOGINS,
    sync::block_on,
};
use tabmux_chrome::Env;
use tabmux_logins::{Site, Skip};
use tabmux_mux::Jar;

use super::Service;
use crate::{
    browsers::Browser,
    driver::MuxDriver,
    jars,
    leases::Lease,
    principal::Principal,
    spec::{
        self, AllowedRequest, Login,
        consent::{Question, question_for},
    },
};

/// A reader may hold its thread for minutes while the keyring asks the person, and all other work needs threads too.
pub(super) const MOST_READERS: usize = 16;

/// Some sites' cookies, read and ready to be set.
pub(super) struct LoginBatch {
    sites: Vec<Site>,
    source: Source,
    copied: CopiedCookies,
}

/// The logins that a request for a lease adds to it.
pub(super) enum NewLogins {
    None,
    Read(LoginBatch),
    /// These are not read until the person has agreed, and they can be asked only about a lease that exists.
    ToConfirm(Vec<Site>),
}

impl Service {
    /// `tabmux logins add`, and the MCP tool.
    pub async fn add_logins(
        self: &Arc<Self>,
        principal: &Principal,
        mut request: LoginsRequest,
    ) -> Result<LoginsAdded> {
        self.rights_of(principal)?
            .require_logins(&request.sites, request.from.as_deref())?;
        spec::require_few(request.sites.len())?;
        if *principal != Principal::Local {
            request.config_file = None;
            request.env.clear();
        }
        let _counted = self.admission.open_request(principal)?;
        self.sweep_leases().await;
        let lease = self.lease_for_logins(principal, &request)?;
        let config = self.config_source.load(request.config_file).await?;
        require_allowed(&request.sites, &config)?;
        match question_for(config.confirm_logins, request.consent, principal) {
            Question::None => {}
            Question::InHost => {
                return Ok(LoginsAdded {
                    needs_consent: true,
                    jar: lease.record().spec.settings.jar,
                    logins: Vec::new(),
                });
            }
            Question::InDashboard => {
                self.confirm_logins(&lease, &request.sites, request.from.as_deref())
                    .await?;
                // The grant may have changed while the person was away.
                self.rights_of(principal)?
                    .require_logins(&request.sites, request.from.as_deref())?;
            }
        }
        let principal = principal.clone();
        self.run_to_end(|service| async move {
            let _counted = service.admission.open_request(&principal)?;
            let batch = service
                .read_logins(request.sites, request.from, &config, &request.env)
                .await?;
            let logins = service.give_logins(&lease, batch, &config).await?;
            lease.touch();
            let record = lease.record();
            service.update_card(&record.browser);
            Ok(LoginsAdded {
                needs_consent: false,
                jar: record.spec.settings.jar,
                logins,
            })
        })
        .await
    }

    fn lease_for_logins(
        &self,
        principal: &Principal,
        request: &LoginsRequest,
    ) -> Result<Arc<Lease>> {
        let mut candidates = self.leases.matching(|lease| {
            let settings = &lease.spec.settings;
            lease.spec.principal == *principal
                && settings.session == request.session
                && settings.label == request.label
                && settings.kind != LeaseKind::Launch
                && request
                    .browser
                    .as_ref()
                    .is_none_or(|name| *name == lease.browser)
        });
        candidates.retain(|lease| request.id.is_none_or(|id| id == lease.id.0));
        // An MCP server's lease is often in the same session as the agent's own.
        let is_agents_own = |lease: &Arc<Lease>| lease.record().spec.settings.kind == LeaseKind::Up;
        let lease = the_lease(&request.session, candidates, &[is_agents_own])?;
        if self.browser_of(&lease)?.record().kind == BrowserKind::Mine {
            return Err(Problem::invalid(
                "nothing is copied into `mine`, which has your logins already",
                "Open the site in that lease.",
            ));
        }
        Ok(lease)
    }

    /// A site that the `standing` lease has is not copied again, since the site may have renewed its cookies there.
    pub(super) async fn plan_new_logins(
        &self,
        request: &AllowedRequest,
        standing: Option<&Lease>,
        config: &Config,
    ) -> Result<NewLogins> {
        let mut sites = request.sites.clone();
        if let Some(standing) = standing {
            let record = standing.record();
            sites.retain(|site| record.logins.iter().all(|login| login.report.site != *site));
        }
        if sites.is_empty() {
            return Ok(NewLogins::None);
        }
        if question_for(config.confirm_logins, None, &request.spec.principal) == Question::None {
            let batch = self.read_requested(sites, request, config).await?;
            return Ok(NewLogins::Read(batch));
        }
        require_allowed(&sites, config)?;
        Ok(NewLogins::ToConfirm(sites))
    }

    pub(super) async fn obtain_new_logins(
        self: &Arc<Self>,
        lease: &Arc<Lease>,
        planned: NewLogins,
        request: &AllowedRequest,
        config: &Config,
    ) -> Result<Option<LoginBatch>> {
        match planned {
            NewLogins::None => Ok(None),
            NewLogins::Read(batch) => Ok(Some(batch)),
            NewLogins::ToConfirm(sites) => {
                self.confirm_logins(lease, &sites, request.from.as_deref())
                    .await?;
                Ok(Some(self.read_requested(sites, request, config).await?))
            }
        }
    }

    async fn read_requested(
        &self,
        sites: Vec<Site>,
        request: &AllowedRequest,
        config: &Config,
    ) -> Result<LoginBatch> {
        let _counted = self.admission.open_request(&request.spec.principal)?;
        let desktop = &request.browser_options.desktop;
        self.read_logins(sites, request.from.clone(), config, desktop)
            .await
    }

    /// Reads the sites' cookies, and fails unless each site is allowed and has some.
    async fn read_logins(
        &self,
        sites: Vec<Site>,
        from: Option<String>,
        config: &Config,
        desktop: &Env,
    ) -> Result<LoginBatch> {
        require_allowed(&sites, config)?;
        let from = from.unwrap_or(config.site_cookie_source.clone());
        let home = self.home.clone();
        let own_config = config.clone();
        let source = blocking!(Source::find(&from, &home, &own_config)).await?;
        let batch = self.read_batch(sites, source, config, desktop).await?;
        self.require_cookies_for_each(batch, config).await
    }

    async fn read_batch(
        &self,
        sites: Vec<Site>,
        source: Source,
        config: &Config,
        desktop: &Env,
    ) -> Result<LoginBatch> {
        let rules = config.rules()?;
        // The rules may have changed since the lease was given a site.
        let mut allowed_sites = sites.clone();
        allowed_sites.retain(|site| rules.objection(site).is_none());
        let is_wanted = move |domain: &str| allowed_sites.iter().any(|site| site.brings(domain));

        let mut copied = CopiedCookies::default();
        // What a running Chrome has on disk may be half a minute old, so it is asked instead.
        if let Some(driver) = self.running_source(&source, config).await? {
            copied.cookies = jars::cookies_about(&driver, &sites).await?;
            copied.cookies.retain(|cookie| is_wanted(&cookie.domain));
        } else {
            let mut env = tabmux_chrome::own_env();
            env.extend(desktop.clone());
            let home = self.home.clone();
            let keyring = self.keyring.clone();
            let source = source.clone();
            let _turn = self.login_readers.acquire().await;
            copied = blocking!(block_on(CopiedCookies::read(
                &source.profile(&home),
                is_wanted,
                &keyring,
                &env
            )))
            .await?;
        }
        copied.skip(Skip::Denied, |cookie| {
            let embedder = cookie
                .partition_key
                .as_ref()
                .and_then(|key| key.top_level_site.rsplit('/').next());
            rules.withholds(&cookie.domain) || embedder.is_some_and(|host| rules.withholds(host))
        });
        Ok(LoginBatch {
            sites,
            source,
            copied,
        })
    }

    async fn running_source(
        &self,
        source: &Source,
        config: &Config,
    ) -> Result<Option<Arc<MuxDriver>>> {
        let Source::Browser(name) = source else {
            return Ok(None);
        };
        if let Some(profile) = name.profile_of_mine() {
            let patience = config.launch_timeout_seconds.duration();
            return Ok(Some(
                self.mine.wait_for(profile, None, config, patience).await?,
            ));
        }
        Ok(self.browsers.get(name).and_then(|browser| browser.driver()))
    }

    /// Gives the batch back unless one of its sites has no cookie.
    async fn require_cookies_for_each(
        &self,
        batch: LoginBatch,
        config: &Config,
    ) -> Result<LoginBatch> {
        let Some(site) = batch
            .sites
            .iter()
            .find(|site| reports::report(&batch.copied, site).copied == 0)
        else {
            return Ok(batch);
        };
        let site = site.clone();
        let home = self.home.clone();
        let config = config.clone();
        let _turn = self.login_readers.acquire().await;
        Err(blocking!(reports::no_cookies(
            &batch.copied,
            &site,
            &batch.source,
            &home,
            &config
        ))
        .await)
    }

    /// Gives the lease the batch: now if its Chrome runs, and otherwise when that starts.
    pub(super) async fn give_logins(
        &self,
        lease: &Lease,
        mut batch: LoginBatch,
        config: &Config,
    ) -> Result<Vec<LoginReport>> {
        let _turn = lease.login_turn().await;
        let record = lease.record();
        let other_logins = record
            .logins
            .iter()
            .filter(|login| !batch.sites.contains(&login.report.site));
        spec::require_few(other_logins.count() + batch.sites.len())?;

        let driver = self.driver_of(lease);
        if let Some(driver) = &driver {
            self.copy_missing_logins(lease, driver).await?;
            self.set_cookies(lease, driver, &mut batch.copied).await?;
            batch = self.require_cookies_for_each(batch, config).await?;
        }
        let reports: Vec<_> = batch
            .sites
            .iter()
            .map(|site| reports::report(&batch.copied, site))
            .collect();
        let pending = lease.update(|record| {
            record
                .logins
                .retain(|login| !batch.sites.contains(&login.report.site));
            for report in &reports {
                record.logins.push(Login {
                    source: batch.source.clone(),
                    report: report.clone(),
                });
            }
            record.logins_are_in = driver.map(|driver| driver.upstream_id().to_owned());
        });
        pending.stored().await?;
        for report in reports.clone() {
            lease.record_event(Event::Login {
                site: report.site,
                copied: report.copied,
                skipped: report.skipped,
            });
        }
        Ok(reports)
    }

    /// Sees to it that this Chrome has been given the lease's logins.
    pub(super) async fn restore_logins(&self, lease: &Lease, driver: &MuxDriver) -> Result<()> {
        let _turn = lease.login_turn().await;
        self.copy_missing_logins(lease, driver).await
    }

    /// The caller holds the lease's turn for logins.
    async fn copy_missing_logins(&self, lease: &Lease, driver: &MuxDriver) -> Result<()> {
        let record = lease.record();
        if !record.lacks_logins_in(driver.upstream_id()) {
            return Ok(());
        }
        let config = self
            .config_source
            .load(record.spec.config_file.clone())
            .await?;
        let desktop = self.browser_of(lease)?.record().options.desktop.clone();
        for Login { source, report } in record.logins.clone() {
            let mut batch = self
                .read_batch(vec![report.site], source, &config, &desktop)
                .await?;
            self.set_cookies(lease, driver, &mut batch.copied).await?;
        }
        let upstream = driver.upstream_id().to_owned();
        lease
            .update(|record| record.logins_are_in = Some(upstream))
            .stored()
            .await
    }

    async fn set_cookies(
        &self,
        lease: &Lease,
        driver: &MuxDriver,
        copied: &mut CopiedCookies,
    ) -> Result<()> {
        let browser = self.browser_of(lease)?;
        let settings = lease.record().spec.settings.clone();
        if settings.jar == Jar::Shared {
            self.mark_shared_jar_as_signed_in(&browser).await?;
        }
        // A copied login leaves with its lease, and a launcher's profile stays.
        if settings.own && browser.record().profile.is_some() {
            for cookie in &mut copied.cookies {
                cookie.expires = -1.0;
            }
        }
        self.introduce(lease, &browser, driver)?;
        jars::fill(driver, Some(lease.id), copied).await?;
        // A launcher's pages are mostly in contexts of its own making, and with some flags so are an MCP server's.
        if matches!(settings.kind, LeaseKind::Launch | LeaseKind::Mcp) {
            jars::fill_contexts(driver, lease.id, &copied.cookies).await;
        }
        Ok(())
    }

    /// From now on the browser does not linger, and is closed to callers with no token.
    async fn mark_shared_jar_as_signed_in(&self, browser: &Browser) -> Result<()> {
        if self
            .leases_in(browser)
            .iter()
            .any(|lease| lease.record().spec.principal == Principal::Open)
        {
            return Err(Problem::conflict(
                "a caller with no token is using this browser, and would get the login",
                "Use --private, or another browser.",
            ));
        }
        browser
            .update(|record| record.has_logins = true)
            .stored()
            .await?;
        if let Some(profile) = self.browsers.kept_profile(&browser.record()).await {
            let written = blocking!(fs::write(profile.join(HAS_LOGINS), "")).await;
            written.or_explain(
                "cannot write to the profile",
                "Check that the disk has room.",
            )?;
        }
        Ok(())
    }
}

fn require_allowed(sites: &[Site], config: &Config) -> Result<()> {
    let rules = config.rules()?;
    match sites.iter().find_map(|site| rules.objection(site)) {
        Some(why) => Err(Problem::forbidden(
            why,
            "Leave it out. `tabmux config` shows the rules, which are the person's to change.",
        )),
        None => Ok(()),
    }
}
