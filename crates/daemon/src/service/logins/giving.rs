//! Putting logins into a lease's jar, and into every context that its clients make.

use std::sync::Arc;

use tabmux_accounts::{
    login_data::{LoginData, Wanted},
    reports,
    sources::Source,
    storage::OriginStorage,
};
use tabmux_api::{events::Event, types::LoginReport};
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

/// Chrome takes at least so much localStorage for one origin.
const SURE_QUOTA_BYTES: usize = 5_000_000;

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
            let batch = self.give_batch(lease, batch, config).await?;
            let reports = batch.reports();
            let fence = &lease.record().spec.settings.only;
            notices.extend(reports::notices(
                &batch.data,
                &reports,
                &batch.source,
                fence,
            ));
            for report in reports.clone() {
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

    /// Gives the batch back, less what Chrome has refused.
    async fn give_batch(
        self: &Arc<Self>,
        lease: &Arc<Lease>,
        mut batch: LoginBatch,
        config: &Config,
    ) -> Result<LoginBatch> {
        let turn = lease.login_turn().await;
        let record = lease.record();
        let is_other = |login: &&Login| !batch.sites.contains(&login.report.endpoint());
        spec::require_few(record.logins.iter().filter(is_other).count() + batch.sites.len())?;

        let Some(driver) = self.driver_of(lease) else {
            note_logins(lease, &batch, None).await?;
            return Ok(batch);
        };
        self.copy_missing_logins(lease, &driver).await?;
        self.set_cookies(lease, &driver, &mut batch).await?;
        batch = self
            .require_login_for_each(&record.spec.principal, batch, config)
            .await?;
        let (mut batch, scripts) = seed_contexts(lease, &driver, batch).await;
        let upstream = driver.upstream_id().to_owned();
        if scripts.is_empty() || !self.may_write_later(lease, &batch) {
            write_storage(lease, &driver, &mut batch.data, scripts).await?;
            batch = self
                .require_login_for_each(&record.spec.principal, batch, config)
                .await?;
            note_logins(lease, &batch, Some(upstream)).await?;
            return Ok(batch);
        }

        // Writing takes a page load, which can pass while the agent starts its client. That client waits for the turn.
        note_logins(lease, &batch, None).await?;
        let lease = lease.clone();
        self.tasks.spawn(async move {
            let place = Place::JarOf(lease.id);
            if let Ok(outcomes) = jars::run_scripts(&driver, &place, scripts).await {
                record_failures(&lease, &outcomes);
                let pending = lease.update(|record| record.logins_are_in = Some(upstream));
                pending.in_background();
            }
            drop(turn);
        });
        Ok(batch)
    }

    /// Whether nobody can see the jar before its storage is there, and Chrome has no reason to refuse any of that.
    fn may_write_later(&self, lease: &Lease, batch: &LoginBatch) -> bool {
        let is_chromes_own = !matches!(batch.source, Source::File(_) | Source::Firefox(_));
        let is_sure = |storage: &OriginStorage| {
            storage.local_storage_bytes() <= SURE_QUOTA_BYTES
                && (is_chromes_own || storage.indexed_db.is_empty())
        };
        lease.record().spec.settings.jar == Jar::Private
            && self.connection_count(lease) == 0
            && self.tab_count(lease) == 0
            && batch.data.storage.iter().all(is_sure)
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
                Ok(mut batch) => {
                    self.set_cookies(lease, driver, &mut batch).await?;
                    let (mut batch, scripts) = seed_contexts(lease, driver, batch).await;
                    let failures = write_storage(lease, driver, &mut batch.data, scripts).await?;
                    record_failures(lease, &failures);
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

/// Gives the outcome for each origin at which something failed. `data` then has what that origin really holds.
async fn write_storage(
    lease: &Lease,
    driver: &MuxDriver,
    data: &mut LoginData,
    scripts: Vec<OriginScript>,
) -> Result<Vec<OriginStorage>> {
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
    Ok(failures)
}

/// For failures that no reply can tell of. The event log holds nothing of a page's, such as a database's name.
fn record_failures(lease: &Lease, outcomes: &[OriginStorage]) {
    for outcome in outcomes {
        if !outcome.left_out.is_empty() && lease.is_live() {
            let reason = format!(
                "Chrome did not take all of the storage of {}",
                outcome.origin
            );
            lease.record_event(Event::LoginFail { reason });
        }
    }
}
