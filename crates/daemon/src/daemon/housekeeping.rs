//! What the daemon does as time passes.

use std::{
    fs,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use tabmux_api::events::{ROTATE_AT, older};

use super::{Daemon, Mode};

/// How often owners and idle limits are checked.
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
const GC_INTERVAL: Duration = Duration::from_secs(15 * 60);
/// A sweep that is this late follows a sleep, or a change of the clock.
const LEAP: SignedDuration = SignedDuration::from_secs(5);

impl Daemon {
    /// Returns when an on-demand daemon has had nothing to manage for long enough.
    pub(super) async fn keep_house(self: &Arc<Self>, mode: Mode) {
        let (mut last_gc, mut last_busy) = (Instant::now(), Instant::now());
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            if self.tables().stopping {
                continue;
            }
            self.sweep_leases();
            self.sweep_browsers();
            self.rotate_log();
            self.keyring.forget_unneeded(self.has_copied_logins());
            if last_gc.elapsed() >= GC_INTERVAL {
                last_gc = Instant::now();
                let daemon = self.clone();
                tokio::spawn(async move {
                    daemon.remove_leftovers().await;
                    if let Err(problem) = daemon.refresh_an_identity().await {
                        tracing::error!("cannot refresh an identity: {problem}");
                    }
                });
            }
            // A consent is worth keeping, and a port for others has no command to start a daemon for it.
            let is_needed = {
                let tables = self.tables();
                self.config.serves_others()
                    || tables.watchers > 0
                    || tables.doors.values().any(|door| door.board().is_some())
                    || tables.links.values().any(|link| link.view.up)
            };
            if !self.is_empty() || is_needed {
                last_busy = Instant::now();
            } else if mode == Mode::OnDemand
                && last_busy.elapsed() >= self.config.daemon_idle_seconds.duration()
            {
                return;
            }
        }
    }

    /// Whether a restart of some Chrome would have to read logins again.
    fn has_copied_logins(&self) -> bool {
        self.all_leases()
            .iter()
            .any(|lease| !lease.record().logins.is_empty() || lease.browser.record().has_logins)
    }

    pub(super) fn is_empty(&self) -> bool {
        let tables = self.tables();
        tables.browsers.is_empty() && tables.instances.is_empty()
    }

    /// Call before judging any lease's time. Time in which the daemon did not run counts against none.
    pub(super) fn allow_for_leaps(&self) {
        let Some(last) = self.tables().swept.replace(Timestamp::now()) else {
            return;
        };
        let leap = Timestamp::now().duration_since(last);
        if leap.abs() < LEAP {
            return;
        }
        self.tables()
            .links
            .values_mut()
            .for_each(|link| link.since = Instant::now());
        for lease in self.all_leases() {
            lease.touch();
            lease
                .record()
                .held_until
                .iter_mut()
                .for_each(|until| *until = until.saturating_add(leap).unwrap_or(*until));
        }
    }

    /// Our stderr is that file, so it is copied and emptied.
    fn rotate_log(&self) {
        let log = self.home.log_file();
        if log.metadata().is_ok_and(|file| file.len() > ROTATE_AT) {
            _ = fs::copy(&log, older(&log));
            _ = fs::File::create(&log);
        }
    }

    /// Keeps an on-demand daemon running for as long as it is held.
    pub fn watcher(self: &Arc<Self>) -> impl Drop + use<> {
        struct Watcher(Arc<Daemon>);
        impl Drop for Watcher {
            fn drop(&mut self) {
                self.0.tables().watchers -= 1;
            }
        }
        self.tables().watchers += 1;
        Watcher(self.clone())
    }
}
