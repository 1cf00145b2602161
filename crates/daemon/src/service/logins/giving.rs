//! Putting logins into a lease's jar, and into every context that its clients make.

use std::sync::Arc;

use tabmux_accounts::{
    acceptance::is_sure_to_be_taken,
    login_data::{LoginData, Wanted},
    reports,
    sources::Source,
};
use tabmux_api::{
    events::Event,
    types::{Deed, LoginReport},
};
use tabmux_base::{
    blocking,
    config::Config,
    problem::{Code, Context, Problem, Result},
    sign_in,
    sync::in_background,
};
use tabmux_logins::{Endpoint, Rules};
use tabmux_mux::{Jar, OriginScript, Place, Seed};

use super::{LoginBatch, Service, add_to_orders};
use crate::{
    browsers::Browser,
    driver::MuxDriver,
    jars,
    leases::Lease,
    principal::Principal,
    spec::{self, Login},
};

impl Service {
    /// Gives the lease these logins: now if its Chrome runs, and otherwise when that starts. Also gives notices.
    pub(in crate::service) async fn give_logins(
        self: &Arc<Self>,
        lease: &Arc<Lease>,
        batches: Vec<LoginBatch>,
        config: &Config,
    ) -> Result<(Vec<LoginReport>, Vec<String>)> {
        let mut all_reports = Vec::new();
        let mut notices = Vec::new();
        for batch in batches {
            let (reports, own_notices) = self.give_batch(lease, batch, config).await?;
            notices.extend(own_notices);
            for report in reports.clone() {
                let login = Deed::Login {
                    site: report.endpoint().to_string(),
                    source: report.source.clone(),
                };
                lease.add_to_history(login, false);
                lease.record_event(Event::Login {
                    site: report.site,
                    port: report.port,
                    source: report.source,
                    copied: report.copied,
                    local_storage: report.local_storage,
                    indexed_db: report.indexed_db,
                    skipped: report.skipped,
                });
            }
            all_reports.extend(reports);
        }
        let record = lease.record();
        if !all_reports.is_empty() && record.spec.settings.jar == Jar::Shared {
            notices.push(format!(
                "this lease has the shared jar, so every lease in that jar of browser {} is signed in too, and so is \
                 each that comes later. To sign in one agent alone, take its lease with --private.",
                record.browser
            ));
        }
        Ok((all_reports, notices))
    }

    async fn give_batch(
        self: &Arc<Self>,
        lease: &Arc<Lease>,
        mut batch: LoginBatch,
        config: &Config,
    ) -> Result<(Vec<LoginReport>, Vec<String>)> {
        let turn = lease.login_turn().await;
        let record = lease.record();
        let is_other = |login: &&Login| !batch.sites.contains(&login.report.endpoint());
        spec::require_few(record.logins.iter().filter(is_other).count() + batch.sites.len())?;
        let describe = |batch: &LoginBatch| {
            let reports = batch.reports();
            let fence = &record.spec.settings.only;
            let notices = reports::notices(&batch.data, &reports, &batch.source, fence);
            (reports, notices)
        };

        let Some(driver) = self.driver_of(lease) else {
            note_logins(lease, &batch, None).await?;
            return Ok(describe(&batch));
        };
        self.copy_missing_logins(lease, &driver).await?;
        let upstream = Some(driver.upstream_id().to_owned());
        if !self.may_put_later(lease, &batch) {
            batch = self.put(lease, &driver, batch).await?;
            batch = self
                .require_login_for_each(&record.spec.principal, batch, config)
                .await?;
            note_logins(lease, &batch, upstream).await?;
            return Ok(describe(&batch));
        }

        // Storage takes a page load, which can pass while the agent starts its client. That client waits for the turn.
        note_logins(lease, &batch, None).await?;
        let description = describe(&batch);
        let service = self.clone();
        let lease = lease.clone();
        self.tasks.spawn(async move {
            let finishing = async {
                let batch = service.put_unannounced(&lease, &driver, batch).await?;
                note_logins(&lease, &batch, upstream).await
            };
            if let Err(problem) = finishing.await {
                tracing::debug!(
                    "the lease's next client has its logins copied again: {}",
                    problem.error
                );
            }
            drop(turn);
        });
        Ok(description)
    }

    /// Whether nobody can see the jar before the login is there, and Chrome has no reason to refuse any of it.
    fn may_put_later(&self, lease: &Lease, batch: &LoginBatch) -> bool {
        lease.record().spec.settings.jar == Jar::Private
            && self.connection_count(lease) == 0
            && self.tab_count(lease) == 0
            && is_sure_to_be_taken(&batch.data, &batch.source)
    }

    /// Gives the batch back, less what Chrome has refused.
    async fn put(
        &self,
        lease: &Lease,
        driver: &MuxDriver,
        mut batch: LoginBatch,
    ) -> Result<LoginBatch> {
        self.set_cookies(lease, driver, &mut batch).await?;
        let (mut batch, scripts) = seed_contexts(lease, driver, batch).await;
        write_storage(lease, driver, &mut batch.data, scripts).await?;
        Ok(batch)
    }

    /// Like [`Self::put`], where no reply can tell of what Chrome refuses.
    async fn put_unannounced(
        &self,
        lease: &Lease,
        driver: &MuxDriver,
        batch: LoginBatch,
    ) -> Result<LoginBatch> {
        let before = batch.reports();
        let batch = self.put(lease, driver, batch).await?;
        for (told, report) in before.iter().zip(batch.reports()) {
            let is_less = report.copied < told.copied || report.left_out != told.left_out;
            if is_less && lease.is_live() {
                let reason = format!(
                    "Chrome did not take all of the login of {}",
                    told.endpoint()
                );
                lease.record_event(Event::LoginFail { reason });
            }
        }
        Ok(batch)
    }

    /// Whether a client can connect at once, with nothing left to do for the lease's logins.
    pub(in crate::service) async fn has_its_logins(
        &self,
        lease: &Lease,
        driver: &MuxDriver,
    ) -> bool {
        if lease.record().logins.is_empty() {
            return true;
        }
        let _turn = lease.login_turn().await;
        !lease.record().lacks_logins_in(driver.upstream_id()) && has_seeds(lease, driver)
    }

    /// Sees to it that this Chrome has been given the lease's logins.
    pub(in crate::service) async fn restore_logins(
        &self,
        lease: &Lease,
        driver: &MuxDriver,
    ) -> Result<()> {
        let _turn = lease.login_turn().await;
        self.copy_missing_logins(lease, driver).await
    }

    /// The caller holds the lease's turn for logins.
    async fn copy_missing_logins(&self, lease: &Lease, driver: &MuxDriver) -> Result<()> {
        let record = lease.record();
        if !record.lacks_logins_in(driver.upstream_id()) {
            return seed_from_jar(lease, driver).await;
        }
        let config = self
            .config_source
            .load(record.spec.config_file.clone())
            .await?;
        let desktop = self.browser_of(lease)?.record().options.desktop.clone();
        let mut orders = Vec::new();
        for login in &record.logins {
            add_to_orders(&mut orders, &login.source, login.report.endpoint());
        }
        for order in orders {
            let source = order.source.clone();
            // A lease that has been in use is not lost with a file that was deleted, or a login that was forgotten.
            let may_do_without = record.logins_are_in.is_some()
                && matches!(source, Source::File(_) | Source::Saved(_));
            match self.read_order(order, &config, &desktop).await {
                Ok(batch) => {
                    self.put_unannounced(lease, driver, batch).await?;
                }
                Err(problem) if may_do_without && problem.code == Code::Invalid => {
                    let pending =
                        lease.update(|record| record.logins.retain(|login| login.source != source));
                    pending.in_background();
                    lease.record_event(Event::LoginFail {
                        reason: problem.error,
                    });
                }
                Err(problem) => return Err(problem),
            }
        }
        let upstream = driver.upstream_id().to_owned();
        let pending = lease.update(|record| record.logins_are_in = Some(upstream));
        pending.stored().await
    }

    async fn set_cookies(
        &self,
        lease: &Lease,
        driver: &MuxDriver,
        batch: &mut LoginBatch,
    ) -> Result<()> {
        let browser = self.browser_of(lease)?;
        let settings = lease.record().spec.settings.clone();
        if settings.jar == Jar::Shared {
            self.mark_shared_jar_as_signed_in(&browser, &batch.sites)
                .await?;
        }
        let copied = &mut batch.data.cookies;
        // A copied cookie leaves with its lease, and a launcher's profile stays.
        if settings.own && browser.record().profile.is_some() {
            for cookie in &mut copied.cookies {
                cookie.expires = -1.0;
            }
        }
        self.introduce(lease, &browser, driver)?;
        jars::fill(driver, Some(lease.id), copied).await
    }

    /// From now on the browser does not linger, and is closed to callers with no token.
    async fn mark_shared_jar_as_signed_in(
        &self,
        browser: &Browser,
        sites: &[Endpoint],
    ) -> Result<()> {
        let is_open = |lease: &Arc<Lease>| lease.record().spec.principal == Principal::Open;
        if self.leases_in(browser).iter().any(is_open) {
            return Err(Problem::conflict(
                "a caller with no token is using this browser, and would get the login",
                "Use --private, or another browser.",
            ));
        }
        let pending = browser.update(|record| {
            record.has_logins = true;
            record
                .shared_sites
                .extend(sites.iter().map(|named| named.site.clone()));
        });
        pending.stored().await?;
        if let Some(profile) = self.browsers.kept_profile(&browser.record()).await {
            let sites = browser.record().shared_sites.clone();
            let written = blocking!(sign_in::note_copied_sites(&profile, &sites)).await;
            written.or_explain(
                "cannot write to the profile",
                "Check that the disk has room.",
            )?;
        }
        Ok(())
    }
}

/// `upstream` is the Chrome that has all of the lease's logins now, if one does.
async fn note_logins(lease: &Lease, batch: &LoginBatch, upstream: Option<String>) -> Result<()> {
    let mut logins = Vec::new();
    for report in batch.reports() {
        let mut storage = batch.data.storage_of(&report.endpoint());
        storage.retain(|storage| storage.has_data());
        logins.push(Login {
            source: batch.source.clone(),
            origins: storage.iter().map(|it| it.origin.clone()).collect(),
            report,
        });
    }
    let pending = lease.update(|record| {
        record
            .logins
            .retain(|login| !batch.sites.contains(&login.report.endpoint()));
        record.logins.extend(logins);
        record.logins_are_in = upstream;
    });
    pending.stored().await
}

/// Gives the batch to every context that the lease's clients have made or will make. Gives it back, with the scripts
/// that write its storage.
async fn seed_contexts(
    lease: &Lease,
    driver: &MuxDriver,
    batch: LoginBatch,
) -> (LoginBatch, Vec<OriginScript>) {
    let (batch, seeds) = if batch.data.storage.is_empty() {
        let seeds = seeds_of(&batch.sites, &batch.data);
        (batch, seeds)
    } else {
        // Storage may come to megabytes.
        in_background(move || {
            let seeds = seeds_of(&batch.sites, &batch.data);
            (batch, seeds)
        })
        .await
    };
    let mut scripts: Vec<OriginScript> = Vec::new();
    for (name, seed) in seeds {
        for script in &seed.scripts {
            if scripts.iter().all(|known| known.origin != script.origin) {
                scripts.push(script.clone());
            }
        }
        driver.with(|mux| mux.set_seed(lease.id, name, seed.clone()));
        if let Err(why) = driver.call(|mux| mux.fill_contexts(lease.id, seed)).await {
            tracing::debug!("cannot give a login to a lease's contexts: {why}");
        }
    }
    (batch, scripts)
}

fn seeds_of(sites: &[Endpoint], data: &LoginData) -> Vec<(String, Seed)> {
    let mut seeds = Vec::new();
    for named in sites {
        let mut cookies = data.cookies.cookies.clone();
        cookies.retain(|cookie| named.site.brings(&cookie.domain));
        let mut storage = data.storage_of(named);
        storage.retain(|storage| storage.has_data());
        let seed = Seed {
            cookies: jars::to_json(&cookies),
            scripts: storage.iter().map(|it| it.script_to_write()).collect(),
        };
        seeds.push((named.to_string(), seed));
    }
    seeds
}

fn has_seeds(lease: &Lease, driver: &MuxDriver) -> bool {
    driver.with(|mux| mux.has_seeds(lease.id)) == Some(true)
}

/// The seeds are only in a multiplexer's memory. The next one takes them from the jar, which needs no keyring.
async fn seed_from_jar(lease: &Lease, driver: &MuxDriver) -> Result<()> {
    let logins = lease.record().logins.clone();
    if logins.is_empty() || has_seeds(lease, driver) {
        return Ok(());
    }
    let sites: Vec<_> = logins.iter().map(|login| login.report.endpoint()).collect();
    let origins: Vec<_> = logins.into_iter().flat_map(|login| login.origins).collect();
    let place = Place::JarOf(lease.id);
    let cookies = jars::cookies_in(driver, &place).await?;
    let storage = jars::read_storage(driver, &place, &origins).await?;
    // The rules had their say when these came into the jar.
    let data = LoginData::new(cookies, storage).narrowed_to(&Wanted::new(&sites, Rules::default()));
    for (name, seed) in in_background(move || seeds_of(&sites, &data)).await {
        driver.with(|mux| mux.set_seed(lease.id, name, seed));
    }
    Ok(())
}

/// For an origin at which something fails, `data` afterwards has what that origin really holds.
async fn write_storage(
    lease: &Lease,
    driver: &MuxDriver,
    data: &mut LoginData,
    scripts: Vec<OriginScript>,
) -> Result<()> {
    let place = Place::JarOf(lease.id);
    let mut failures = jars::run_scripts(driver, &place, scripts).await?;
    failures.retain(|outcome| !outcome.left_out.is_empty());
    let origins: Vec<_> = failures.iter().map(|it| it.origin.clone()).collect();
    let held = jars::read_storage(driver, &place, &origins).await?;
    for (failure, held) in failures.iter().zip(held) {
        if let Some(storage) = data.storage.iter_mut().find(|it| it.origin == held.origin) {
            storage.local_storage = held.local_storage;
            storage.indexed_db = held.indexed_db;
            storage.left_out.extend(failure.left_out.clone());
        }
    }
    Ok(())
}
