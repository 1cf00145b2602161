//! Reading logins from their source: from a browser of tabmux's if that runs, and otherwise from disk.

use std::sync::Arc;

use tabmux_accounts::{
    login_data::{LoginData, Wanted},
    reports,
    sources::Source,
};
use tabmux_api::types::LoginReport;
use tabmux_base::{blocking, config::Config, problem::Result};
use tabmux_chrome::Env;
use tabmux_logins::Endpoint;
use tabmux_mux::Place;

use super::{Order, Service};
use crate::{driver::MuxDriver, jars, principal::Principal};

/// A reader may hold two threads for minutes while the keyring asks the person, and all other work needs threads too.
pub(in crate::service) const MOST_READERS: usize = 8;

/// Some sites' logins, read and ready to be set.
pub(in crate::service) struct LoginBatch {
    pub(super) sites: Vec<Endpoint>,
    pub(super) source: Source,
    pub(super) data: LoginData,
}

impl LoginBatch {
    pub(super) fn reports(&self) -> Vec<LoginReport> {
        let source = self.source.name();
        let sites = self.sites.iter();
        sites
            .map(|site| reports::report(&self.data, site, &source))
            .collect()
    }
}

impl Service {
    /// Fails unless each site has something.
    pub(super) async fn read_orders(
        &self,
        principal: &Principal,
        orders: Vec<Order>,
        config: &Config,
        desktop: &Env,
    ) -> Result<Vec<LoginBatch>> {
        let mut batches = Vec::new();
        for order in orders {
            let batch = self.read_order(order, config, desktop).await?;
            batches.push(
                self.require_login_for_each(principal, batch, config)
                    .await?,
            );
        }
        Ok(batches)
    }

    pub(super) async fn read_order(
        &self,
        Order { source, sites }: Order,
        config: &Config,
        desktop: &Env,
    ) -> Result<LoginBatch> {
        let wanted = Wanted::new(&sites, config.rules()?);
        // What a running Chrome has on disk may be half a minute old, so it is asked instead.
        let data = if let Some(driver) = self.running_source(&source, config).await? {
            self.read_running(&driver, &source, &wanted).await?
        } else {
            let env = crate::spec::with_own_env(desktop);
            let reader = self.login_reader.clone();
            let source = source.clone();
            let config = config.clone();
            let _turn = self.login_readers.acquire().await;
            blocking!(reader.read(&source, &wanted, &config, &env)).await?
        };
        Ok(LoginBatch {
            sites,
            source,
            data,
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

    async fn read_running(
        &self,
        driver: &MuxDriver,
        source: &Source,
        wanted: &Wanted,
    ) -> Result<LoginData> {
        let hosts: Vec<_> = wanted
            .sites()
            .iter()
            .map(|named| named.site.clone())
            .collect();
        let mut data = LoginData::new(jars::cookies_about(driver, &hosts).await?, Vec::new());
        // Storage is read in a page, and tabmux opens none of its own in the person's Chrome.
        if source.is_persons_own() {
            let what =
                "localStorage and IndexedDB, which come with --from PROFILE and not from `mine`";
            data.left_out.push(what.to_owned());
            return Ok(data.narrowed_to(wanted));
        }
        let reader = self.login_reader.clone();
        let own_source = source.clone();
        let own_wanted = wanted.clone();
        let mut origins = blocking!(reader.origins_in(&own_source, &own_wanted)).await;
        let visits = driver.with(|mux| mux.visits(None)).unwrap_or_default();
        origins.extend(visits.into_iter().map(|visit| visit.origin));
        let (origins, beyond) = wanted.choose_origins(origins);
        data.storage = jars::read_storage(driver, &Place::SharedJar, &origins).await?;
        data.storage.extend(beyond);
        Ok(data.narrowed_to(wanted))
    }

    /// Gives the batch back unless one of its sites has nothing.
    pub(super) async fn require_login_for_each(
        &self,
        principal: &Principal,
        batch: LoginBatch,
        config: &Config,
    ) -> Result<LoginBatch> {
        let Some(report) = batch.reports().into_iter().find(LoginReport::is_empty) else {
            return Ok(batch);
        };
        let home = self.home.clone();
        let config = config.clone();
        // Where else the person is signed in is no business of a caller from another machine.
        let may_hint = principal.is_person();
        let _turn = self.login_readers.acquire().await;
        let LoginBatch { data, source, .. } = batch;
        Err(blocking!(reports::no_login(
            &data, &report, &source, &home, &config, may_hint
        ))
        .await)
    }
}
