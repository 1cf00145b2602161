//! How the daemon is doing: warnings for a person, and figures for Prometheus.

use std::{collections::BTreeMap, sync::atomic::AtomicI64};

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use tabmux_api::types::{Health, ProfileState};
use tabmux_base::{
    VERSION, blocking,
    chrome_choice::Purpose,
    name::Name,
    problem::{Context, Result},
};

use super::{Service, admitting::free_memory_mb};
use crate::principal::Principal;

type Labelled<M> = Family<[(&'static str, String); 1], M>;

impl Service {
    /// Only the person gets the warnings and the figures on memory.
    pub async fn health(&self, principal: &Principal) -> Health {
        let config = self.config_source.load(None).await;
        let least_free_mb = config
            .as_ref()
            .map_or(0, |config| config.min_free_memory_mb);
        let home = self.home.clone();
        let chrome = blocking!(config?.find_chrome(
            &tabmux_chrome::own_env(),
            &home,
            Purpose::HeadlessThrowaway
        ))
        .await;
        let mut health = Health {
            ok: chrome.is_ok(),
            version: VERSION.to_owned(),
            chrome: None,
            warnings: Vec::new(),
            free_memory_mb: None,
            memory_mb: BTreeMap::new(),
        };
        match chrome {
            Ok(chrome) => health.chrome = Some(chrome),
            Err(problem) => health
                .warnings
                .push(format!("{}. {}", problem.error, problem.next)),
        }
        if !principal.is_person() {
            health.warnings.clear();
            return health;
        }
        health.free_memory_mb = free_memory_mb().await;
        if let Some(free) = health.free_memory_mb
            && free < least_free_mb
        {
            health.warnings.push(format!(
                "Only {free} MB of memory are free, so new leases are refused."
            ));
        }
        health.warnings.extend(self.warnings());
        health.memory_mb = self.memory_of_browsers().await;
        health
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.flags.no_auth {
            warnings.push("Callers with no token are served (--no-auth).".to_owned());
        }
        let waiting = self.admission.queue_length();
        if waiting > 0 {
            warnings.push(format!("Requests waiting for room: {waiting}."));
        }
        for profile in self.mine.views() {
            if profile.state != ProfileState::Connected {
                warnings.push(format!("{}: {}.", profile.name, profile.state.describe()));
            }
        }
        for link in self.link_views(&Principal::Local) {
            if !link.up {
                warnings.push(format!("The link {} is down.", link.name));
            }
        }
        warnings
    }

    async fn memory_of_browsers(&self) -> BTreeMap<Name, u64> {
        let mut megabytes = BTreeMap::new();
        for browser in self.browsers.all() {
            if let Some(running) = browser.running()
                && let Some(chrome) = running.process
            {
                let mark = running.driver.upstream_id().to_owned();
                let bytes: u64 = blocking!(
                    chrome
                        .family(&mark)
                        .into_iter()
                        .filter_map(|process| process.memory())
                        .sum()
                )
                .await;
                megabytes.insert(browser.record().name.clone(), bytes >> 20);
            }
        }
        megabytes
    }

    /// Nothing is labelled by session, browser or address, so any token may read this.
    pub async fn metrics(&self, principal: &Principal) -> Result<String> {
        self.rights_of(principal)?;
        self.sweep_leases().await;
        let leases = self.leases.all();
        let drivers: Vec<_> = self
            .browsers
            .all()
            .iter()
            .filter_map(|browser| browser.driver())
            .collect();
        let gauges = [
            ("browsers", "Browsers that are running", drivers.len()),
            ("leases", "Live leases", leases.len()),
            (
                "tabs",
                "Tabs that leases have",
                leases.iter().map(|lease| self.tab_count(lease)).sum(),
            ),
            (
                "connections",
                "Connected CDP clients",
                leases
                    .iter()
                    .map(|lease| self.connection_count(lease))
                    .sum(),
            ),
            (
                "asks",
                "Leases that wait for the person",
                leases
                    .iter()
                    .filter(|lease| lease.open_ask().is_some())
                    .count(),
            ),
            (
                "waiting",
                "Requests that wait for room",
                self.admission.queue_length(),
            ),
            ("links", "Links that are up", self.links.count_up()),
            (
                "tasks",
                "Tasks that the daemon is running",
                tokio::runtime::Handle::current()
                    .metrics()
                    .num_alive_tasks(),
            ),
        ];
        let mut registry = Registry::with_prefix("tabmux");
        for (name, help, value) in gauges {
            let gauge = Gauge::<i64, AtomicI64>::default();
            gauge.set(value as i64);
            registry.register(name, help, gauge);
        }

        let events = Labelled::<Counter>::default();
        for (event, count) in self.events.counts() {
            events.get_or_create(&[("event", event)]).inc_by(count);
        }
        registry.register("events", "Rows written to the event log", events);

        let entries = Labelled::<Gauge>::default();
        for driver in drivers {
            for (table, size) in driver.with(|mux| mux.table_sizes()).unwrap_or_default() {
                entries
                    .get_or_create(&[("table", table.to_owned())])
                    .inc_by(size as i64);
            }
        }
        registry.register(
            "table_entries",
            "Entries in the multiplexers' tables",
            entries,
        );

        let mut text = String::new();
        let encoded = prometheus_client::encoding::text::encode(&mut text, &registry);
        encoded.or_explain("cannot write the metrics", "Try again.")?;
        Ok(text)
    }
}
