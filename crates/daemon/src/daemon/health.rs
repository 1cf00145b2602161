//! How the daemon is doing: warnings for a person, and figures for Prometheus.

use std::{collections::BTreeMap, sync::atomic::AtomicI64};

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use tabmux_api::types::{Health, ProfileState};
use tabmux_base::chrome_choice::Purpose;

use super::{Daemon, Principal, VERSION};

type Labelled<M> = Family<[(&'static str, String); 1], M>;

impl Daemon {
    pub async fn health(&self, principal: &Principal) -> Health {
        let config = self.load_config(None);
        let chrome = config.clone().and_then(|config| {
            config.find_chrome(
                &tabmux_chrome::own_env(),
                &self.home,
                Purpose::HeadlessThrowaway,
            )
        });
        let mut health = Health {
            ok: chrome.is_ok(),
            version: VERSION.to_owned(),
            chrome: chrome.clone().ok(),
            warnings: Vec::new(),
            free_memory_mb: None,
            memory_mb: BTreeMap::new(),
        };
        if !principal.is_person() {
            return health;
        }
        health.free_memory_mb = tabmux_os::free_memory().map(|bytes| bytes >> 20);
        let (least, status) = (
            config.map_or(0, |config| config.min_free_memory_mb),
            self.status(principal),
        );
        let waiting = self.tables().queue.len();
        let broken = self
            .links(principal)
            .into_iter()
            .filter(|link| !link.up)
            .map(|link| format!("The link {} is down.", link.name));
        let warnings = [
            chrome
                .err()
                .map(|problem| format!("{}. {}", problem.error, problem.next)),
            self.flags
                .no_auth
                .then(|| "Callers with no token are served (--no-auth).".to_owned()),
            health
                .free_memory_mb
                .filter(|free| *free < least)
                .map(|free| {
                    format!("Only {free} MB of memory are free, so new leases are refused.")
                }),
            (waiting > 0).then(|| format!("Requests waiting for room: {waiting}.")),
        ];
        let mine = status
            .mine
            .iter()
            .filter(|it| it.state != ProfileState::Connected)
            .map(|it| format!("{}: {}.", it.name, it.state.describe()));
        health.warnings = warnings
            .into_iter()
            .flatten()
            .chain(mine)
            .chain(broken)
            .collect();
        let running = self.all_browsers().into_iter().filter_map(|browser| {
            let instance = browser.board()?.instance.clone();
            Some((
                browser.record().name.clone(),
                self.instance(&instance).process()?,
                instance,
            ))
        });
        let running: Vec<_> = running.collect();
        let weigh = move || {
            let total = |main: tabmux_os::Process, mark: &str| {
                main.family(mark)
                    .into_iter()
                    .filter_map(|process| process.memory())
                    .sum::<u64>()
                    >> 20
            };
            running
                .into_iter()
                .map(|(name, main, mark)| (name, total(main, &mark)))
                .collect()
        };
        health.memory_mb = tokio::task::spawn_blocking(weigh).await.unwrap_or_default();
        health
    }

    /// Nothing is labelled by session, browser or address.
    pub fn metrics(&self) -> String {
        let (mut registry, boards) = (
            Registry::with_prefix("tabmux"),
            Vec::from_iter(
                self.all_browsers()
                    .iter()
                    .filter_map(|browser| browser.board()),
            ),
        );
        let leases = self
            .list(&Principal::Local)
            .browsers
            .into_iter()
            .flat_map(|browser| browser.leases)
            .collect::<Vec<_>>();
        let (waiting, links) = {
            let tables = self.tables();
            (
                tables.queue.len(),
                tables.links.values().filter(|link| link.view.up).count(),
            )
        };
        let gauges = [
            ("browsers", "Browsers that are running", boards.len()),
            ("leases", "Live leases", leases.len()),
            (
                "tabs",
                "Tabs that leases have",
                leases.iter().map(|lease| lease.tabs).sum(),
            ),
            (
                "connections",
                "Connected CDP clients",
                leases.iter().map(|lease| lease.connections).sum(),
            ),
            (
                "asks",
                "Leases that wait for the person",
                leases.iter().filter(|lease| lease.ask.is_some()).count(),
            ),
            ("waiting", "Requests that wait for room", waiting),
            ("links", "Links that are up", links),
        ];
        for (name, help, value) in gauges {
            let gauge = Gauge::<i64, AtomicI64>::default();
            gauge.set(value as i64);
            registry.register(name, help, gauge);
        }
        let (events, entries) = (Labelled::<Counter>::default(), Labelled::<Gauge>::default());
        for (event, count) in self.events.counts() {
            events.get_or_create(&[("event", event)]).inc_by(count);
        }
        for (table, size) in boards
            .iter()
            .flat_map(|board| board.with(|mux| mux.table_sizes()))
        {
            entries
                .get_or_create(&[("table", table.to_owned())])
                .inc_by(size as i64);
        }
        registry.register("events", "Rows written to the event log", events);
        registry.register(
            "table_entries",
            "Entries in the multiplexers' tables",
            entries,
        );
        let mut text = String::new();
        _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}
