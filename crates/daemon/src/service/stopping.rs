//! The daemon's end: on request, on a signal, for a newer version, or because its home is gone.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tabmux_api::{
    events::{Event, ExitReason, StopReason},
    types::{Cleanup, EndReason},
};
use tabmux_base::{VERSION, problem::Result, program};
use tabmux_os::Os;

use super::{Mode, Phase, Service};
use crate::browsers::BrowserRecord;

/// How long the last requests get to finish.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

impl Service {
    /// `tabmux stop`.
    pub async fn stop(self: &Arc<Self>, keep_browsers: bool) -> Result<Cleanup> {
        self.run_to_end(|service| async move {
            Ok(service.shut_down(ExitReason::Stop, |_| keep_browsers).await)
        })
        .await
    }

    pub async fn stop_when_idle(&self) {
        self.shut_down(ExitReason::Idle, |_| false).await;
    }

    /// Takes no new lease, gives the clients `drain_seconds` to finish, and stops.
    pub async fn stop_on_signal(&self) {
        self.advance_to(Phase::Draining);
        let mut departures = self.client_left.subscribe();
        let draining = async {
            while self.has_clients() {
                departures
                    .changed()
                    .await
                    .expect("the service holds the sender");
            }
        };
        if tokio::time::timeout(self.config.drain_seconds.duration(), draining)
            .await
            .is_err()
        {
            tracing::info!("the daemon stops although clients are connected");
        }
        let keeps = |browser: &BrowserRecord| match self.flags.shutdown_kills_browsers {
            Some(kills) => !kills,
            None => browser.options.named,
        };
        self.shut_down(ExitReason::Signal, keeps).await;
    }

    /// No later daemon could find these Chromes, so all are closed. Nothing more is written where the home was.
    pub async fn stop_without_home(&self) {
        self.events.close_file();
        self.shut_down(ExitReason::Stop, |_| false).await;
    }

    /// Leaves everything to a newer tabmux, if nobody would notice. Gives whether it does.
    pub async fn yield_to(self: &Arc<Self>, version: &str) -> Result<bool> {
        if self.mode != Mode::OnDemand || !program::is_newer(version, VERSION) || !self.can_yield()
        {
            return Ok(false);
        }
        self.advance_to(Phase::Stopping);
        self.run_to_end(|service| async move {
            service.shut_down(ExitReason::Upgrade, |_| true).await;
            Ok(true)
        })
        .await
    }

    fn can_yield(&self) -> bool {
        // On Windows, Chrome ends with the daemon.
        let would_lose_browsers = Os::CURRENT == Os::Windows && !self.browsers.all().is_empty();
        self.is_serving()
            && self.tasks.is_empty()
            && !would_lose_browsers
            && !self.mine.depends_on_consent()
            && self.links.count_up() == 0
            && !self.has_clients()
    }

    fn has_clients(&self) -> bool {
        let leases = self.leases.all();
        leases
            .iter()
            .any(|lease| lease.open_ask().is_some() || self.connection_count(lease) > 0)
    }

    fn advance_to(&self, phase: Phase) {
        self.phase
            .send_modify(|present| *present = phase.max(*present));
    }

    /// Ends every lease and browser, but for the browsers that `keeps` leaves to the next daemon.
    async fn shut_down(
        &self,
        reason: ExitReason,
        keeps: impl Fn(&BrowserRecord) -> bool,
    ) -> Cleanup {
        self.advance_to(Phase::Stopping);
        let (kept, closing): (Vec<_>, Vec<_>) = self
            .browsers
            .all()
            .into_iter()
            .partition(|browser| keeps(&browser.record()));
        let leases = closing
            .iter()
            .flat_map(|browser| self.leases_in(browser))
            .collect();
        let mut cleanup = self.end_and_wait(leases, EndReason::Stop).await;
        cleanup
            .closed
            .extend(self.close_unused(closing, StopReason::Stop).await);

        let drivers: Vec<_> = kept.iter().filter_map(|browser| browser.driver()).collect();
        join_all(drivers.iter().map(|driver| driver.let_go())).await;
        self.browsers.until_retired_are_gone().await;
        self.events.record(Event::DaemonStop {
            reason,
            keep_browsers: !kept.is_empty(),
        });
        self.advance_to(Phase::Stopped);
        cleanup
    }

    pub async fn until_stopped(&self) {
        let mut phases = self.phase.subscribe();
        phases
            .wait_for(|phase| *phase == Phase::Stopped)
            .await
            .expect("the service holds the sender");
    }

    /// Call last. Lets the work that is still under way finish, and reach the disk.
    pub async fn finish(&self) {
        self.tasks.close();
        if tokio::time::timeout(EXIT_PATIENCE, self.tasks.wait())
            .await
            .is_err()
        {
            tracing::info!(
                "the daemon exits with {} requests under way",
                self.tasks.len()
            );
        }
        // The next daemon reads what is written here, so this is waited for however long it takes.
        self.writer.flushed().await;
        self.history.flushed().await;
        self.flush().await;
    }
}
