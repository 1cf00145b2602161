//! Getting a lease's browser running: by having Chrome started, or by reaching the everyday Chrome.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tabmux_base::{config::Config, net::Duplex, problem::Result, units::Seconds};
use tabmux_mux::FenceDetails;

use super::{Phase, Service, ports::require_route};
use crate::{
    admission::Need,
    browsers::{Browser, Started},
    driver::MuxDriver,
    fence,
    leases::Lease,
    mine::Arrival,
};

impl Service {
    /// Gives a driver that knows the lease. `wait` is how long this caller queues, and how long it gives Chrome.
    ///
    /// Call this only within [`Self::run_to_end`].
    pub(super) async fn ensure_running(
        &self,
        lease: &Lease,
        wait: Option<Seconds>,
    ) -> Result<Started> {
        let browser = self.browser_of(lease)?;
        let started = match browser.driver() {
            Some(driver) => Started {
                driver,
                notices: None,
            },
            None => self.start_browser(lease, &browser, wait).await?,
        };
        self.introduce(lease, &browser, &started.driver)?;
        Ok(started)
    }

    /// Makes the lease known to the multiplexer, unless it has ended or its fence could not hold in this Chrome.
    pub(super) fn introduce(
        &self,
        lease: &Lease,
        browser: &Browser,
        driver: &MuxDriver,
    ) -> Result<()> {
        lease.require_live()?;
        let spec = &lease.record().spec;
        if !spec.is_proxied() {
            add_lease(driver, lease);
            return Ok(());
        }
        let route = require_route(lease, browser)?;
        let direct_hosts = route.direct_hosts(&spec.direct_sites(), spec.settings.own);
        add_lease(driver, lease);
        let mut details = FenceDetails {
            bypass_list: fence::bypass_list(&direct_hosts),
            objection: None,
            upstream: route
                .sole_proxy()
                .map(|server| format!("{}:{}", server.host, server.port)),
        };
        let rules = spec.fence_rules();
        if !rules.only.is_empty() {
            details.objection = Some(Arc::new(move |host, port| rules.objection(host, port)));
        }
        driver.with(|mux| mux.set_fence_details(lease.id, details));
        Ok(())
    }

    async fn start_browser(
        &self,
        lease: &Lease,
        browser: &Browser,
        mut wait: Option<Seconds>,
    ) -> Result<Started> {
        if wait.is_some_and(Seconds::is_zero) {
            wait = None;
        }
        let record = lease.record();
        let config = self
            .config_source
            .load(record.spec.config_file.clone())
            .await?;
        let patience = wait.unwrap_or(config.launch_timeout_seconds).duration();
        if !browser.is_launched() {
            let driver = self.reach_mine(browser, &config, patience).await?;
            return Ok(Started {
                driver,
                notices: None,
            });
        }
        let need = Need::Browser(record.browser.clone());
        let permit = self
            .admit(need, &record.spec, wait, &config, || lease.require_live())
            .await?;
        self.require_before(Phase::Stopping)?;
        browser.start(patience, Box::new(permit)).await
    }

    /// From the first time on, the browser's name means the profile that it reached then.
    async fn reach_mine(
        &self,
        browser: &Browser,
        config: &Config,
        patience: Duration,
    ) -> Result<Arc<MuxDriver>> {
        let record = browser.record();
        let name = record.name.profile_of_mine().unwrap_or_default();
        let driver = self
            .mine
            .wait_for(name, record.mine_profile.as_deref(), config, patience)
            .await?;
        let pending =
            browser.update(|record| record.mine_profile = Some(driver.upstream_id().to_owned()));
        browser.attach(driver.clone());
        pending.stored().await?;
        Ok(driver)
    }

    /// Gives a new connection to a profile of the everyday Chrome its leases.
    pub(super) async fn connect_profile(self: Arc<Self>, arrival: Arrival) {
        let profile_id = arrival.profile_id().to_owned();
        let mut leases = BTreeMap::new();
        for browser in self.browsers.behind_profile(&profile_id) {
            leases.extend(browser.leases());
        }
        let ids: Vec<_> = leases.keys().copied().collect();
        let Some(driver) = self.mine.connect(arrival, leases).await else {
            return;
        };
        for browser in self.browsers.behind_profile(&profile_id) {
            browser.attach(driver.clone());
        }
        // A lease that ended during the greeting had no driver to tell.
        for id in ids {
            if self.leases.get(id).is_none() {
                tokio::spawn(driver.end_lease(id, None));
            }
        }
    }

    /// Serves a connection from the extension's native messaging host.
    pub async fn serve_extension(&self, stream: impl Duplex + 'static) {
        if let Err(error) = self
            .mine
            .greet_extension(Box::new(stream), &self.config)
            .await
        {
            tracing::info!("the greeting with an extension failed: {error}");
        }
    }

    /// Has each extension that does not run this build read its folder again.
    pub fn reload_extensions(&self, build: &str) {
        self.mine.reload_extensions(build);
    }
}

fn add_lease(driver: &MuxDriver, lease: &Lease) {
    driver.add_lease(lease.id, lease.terms());
    if lease.record().spec.settings.record {
        driver.record(lease.id);
    }
}
