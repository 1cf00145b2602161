//! Making the service, and taking over what the last daemon left.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use futures_util::future::join_all;
use jiff::Timestamp;
use tabmux_accounts::{keyring::Keyring, reader::Reader};
use tabmux_api::{
    events::Event,
    types::{EndReason, LeaseKind},
};
use tabmux_base::{
    VERSION,
    config::{Config, Overrides},
    home::Home,
    problem::Result,
};
use tabmux_mux::{Holding, LeaseId};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::{Inbound, Mode, Phase, Service, logins};
use crate::{
    addresses::Addresses,
    admission::{Admission, Need},
    browsers::{BrowserRecord, Browsers},
    config_source::ConfigSource,
    credentials::{Credentials, TokenRecord},
    driver::{DriverContext, MuxDriver, Notices},
    events::EventLog,
    history::{History, Limits},
    leases::{LeaseRecord, Leases},
    links::Links,
    mine::{self, Arrival, MineProfiles},
    notifier::Notifier,
    principal::Principal,
    stops::Stops,
    store::Contents,
    writes::{Change, Table, Writer},
};

/// What the state file holds.
pub type Stored = Contents<LeaseRecord, BrowserRecord, TokenRecord>;

/// What is settled before there is a service.
pub struct Setup {
    pub home: Home,
    pub config: Config,
    pub flags: Overrides,
    pub mode: Mode,
    pub addresses: Addresses,
    pub admin_token: String,
    pub writer: Writer,
    pub inbound: mpsc::UnboundedSender<Inbound>,
}

impl Service {
    /// Returns when all that the last daemon left has been adopted or removed.
    pub async fn start(setup: Setup, stored: Stored) -> Result<Arc<Self>> {
        let Setup {
            home,
            config,
            flags,
            mode,
            addresses,
            admin_token,
            writer,
            inbound,
        } = setup;
        let (new_drivers, driver_receiver) = mpsc::unbounded_channel();
        let drivers = Arc::new(DriverContext {
            own_addresses: addresses.own_pages(),
            command_log_size: config.command_log_size,
            max_backlog_bytes: config.max_backlog_mb.bytes(),
            writer: writer.clone(),
            run: stored.numbers.get("run").copied().unwrap_or(0).into(),
            new_drivers,
        });
        drivers.begin_run().stored().await?;

        let events = EventLog::new(Some(home.events_file()));
        events.record(Event::DaemonStart {
            pid: std::process::id(),
            version: VERSION,
        });
        for repair in stored.repairs {
            events.record(repair);
        }
        let (profile_holdings, own_holdings) = stored
            .holdings
            .into_iter()
            .partition(|(upstream, _)| mine::is_profile_id(upstream));
        let (mine, arrivals) = MineProfiles::new(
            home.clone(),
            profile_holdings,
            drivers.clone(),
            events.clone(),
        );
        let config_source = ConfigSource::new(home.clone(), flags.clone());
        let keyring = Arc::new(Keyring::default());
        let history = History::new(home.history_file(), Limits::of(&config));
        history.set_limits(Limits::of(&config));
        let stops = Stops::load(home.blocks_file()).await;
        let service = Arc::new(Self {
            leases: Leases::new(
                stored.last_lease,
                writer.clone(),
                events.clone(),
                history.clone(),
            ),
            browsers: Browsers::new(
                home.clone(),
                config_source.clone(),
                keyring.clone(),
                drivers,
                events.clone(),
            ),
            mine,
            admission: Admission::default(),
            credentials: Credentials::new(&admin_token, stored.tokens, writer.clone()),
            login_reader: Reader::new(home.clone(), keyring.clone()),
            links: Links::new(config.link_grace_seconds.duration()),
            home,
            config,
            config_source,
            flags,
            mode,
            addresses,
            writer,
            events,
            history,
            stops,
            keyring,
            login_readers: Semaphore::new(logins::MOST_READERS),
            notifier: Notifier::new(),
            inbound,
            tasks: TaskTracker::new(),
            phase: watch::Sender::new(Phase::Serving),
            client_left: watch::Sender::new(()),
            last_sweep: Mutex::new(Timestamp::now()),
        });
        tokio::spawn(service.clone().serve_owners(driver_receiver, arrivals));
        service
            .restore(stored.browsers, stored.leases, own_holdings)
            .await;
        service.flush().await;
        Ok(service)
    }

    /// Takes what the owners pass up to the service, which they cannot call.
    async fn serve_owners(
        self: Arc<Self>,
        mut drivers: mpsc::UnboundedReceiver<(Arc<MuxDriver>, Notices)>,
        mut arrivals: mpsc::UnboundedReceiver<Arrival>,
    ) {
        loop {
            tokio::select! {
                Some((driver, notices)) = drivers.recv() => {
                    let span = driver.span().clone();
                    tokio::spawn(self.clone().serve_notices(driver, notices).instrument(span));
                }
                Some(arrival) = arrivals.recv() => {
                    tokio::spawn(self.clone().connect_profile(arrival));
                }
                else => return,
            }
        }
    }

    async fn restore(
        self: &Arc<Self>,
        browsers: Vec<BrowserRecord>,
        leases: Vec<(LeaseId, LeaseRecord)>,
        mut holdings: BTreeMap<String, Vec<Holding>>,
    ) {
        let restored: Vec<_> = browsers
            .into_iter()
            .map(|record| self.browsers.restore(record))
            .collect();
        for (id, record) in leases {
            self.restore_lease(id, record).await;
        }
        self.deliver_finished_downloads().await;
        self.sweep_leases().await;

        let mut adoptions = Vec::new();
        for browser in restored {
            let record = browser.browser.record();
            self.update_card(&record.name);
            let permit = self
                .admission
                .admit_anyway(Need::Browser(record.name.clone()));
            let own = record.instance.as_ref().and_then(|id| holdings.remove(id));
            adoptions.push(browser.adopt(Box::new(permit), own.unwrap_or_default()));
        }
        join_all(adoptions).await;
        // A page may send requests before its agent is back.
        for lease in self.leases.matching(|lease| lease.spec.settings.record) {
            if let Some(driver) = self.driver_of(&lease) {
                driver.record(lease.id);
            }
        }
        // The rest are of Chromes whose browser has gone.
        for upstream in holdings.into_keys() {
            self.writer
                .write(Change::DeleteHoldings { upstream })
                .in_background();
        }
        self.remove_leftovers().await;
    }

    async fn restore_lease(self: &Arc<Self>, id: LeaseId, record: LeaseRecord) {
        let Some(browser) = self.browsers.get(&record.browser) else {
            tracing::warn!(
                "lease {} is dropped, since browser {} is not stored",
                id.0,
                record.browser
            );
            self.writer
                .delete(Table::Leases, id.0.to_string())
                .in_background();
            return;
        };
        let spec = record.spec.clone();
        let lease = self.leases.restore(
            id,
            record,
            Box::new(self.admission.admit_anyway(Need::Lease)),
        );
        browser.add_lease(id, lease.terms());
        self.restore_ask(&lease);
        if spec.settings.kind == LeaseKind::Connection {
            self.end_lease(&lease, EndReason::Closed);
        } else if let Err(problem) = self.raise_fence(&lease, &browser) {
            // Whoever has the fence's port now could let the lease's tabs go anywhere.
            tracing::warn!(parent: &lease.span, "{}", problem.error);
            self.end_lease(&lease, EndReason::FenceLost);
        } else if spec.principal == Principal::Local {
            self.reopen_own_port(&lease).await;
        }
    }
}

#[cfg(test)]
#[allow(clippy::disallowed_methods, reason = "no daemon runs this")]
mod tests {
    use tabmux_mux::HoldingKind;

    use super::*;

    /// A state file of each released format must open whole, so this text is never made again.
    const VERSION_1: &str = include_str!("../../tests/state-v1.sql");

    #[test]
    fn format_1_opens_whole() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("state.db");
        let old = rusqlite::Connection::open(&file).unwrap();
        old.execute_batch(VERSION_1).unwrap();
        drop(old);

        let (_, stored): (_, Stored) = crate::store::open(&file).unwrap();
        assert!(stored.repairs.is_empty(), "{:?}", stored.repairs);
        let (id, lease) = &stored.leases[0];
        assert!(lease.spec.settings.session.is("s1") && lease.browser.is("work"));
        assert_eq!(lease.spec.settings.purpose.as_deref(), Some("tickets"));
        assert_eq!(lease.port, Some(9555));
        let jar = Holding {
            id: "C0FFEE".into(),
            kind: HoldingKind::Jar,
            lease: *id,
        };
        let instance = stored.browsers[0].instance.as_ref().unwrap();
        assert_eq!(stored.holdings[instance], [jar]);
        assert_eq!(stored.numbers["run"], 3);
    }
}
