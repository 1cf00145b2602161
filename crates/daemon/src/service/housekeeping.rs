//! What the daemon does as time passes.

use std::time::{Duration, Instant};

use tabmux_accounts::{scratch, templates::Templates};
use tabmux_base::{blocking, problem::Result, sync::block_on};

use super::{Mode, Phase, Service};
use crate::logging;

/// How often owners, idle limits and the size of the log are checked.
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
const STDERR_INTERVAL: Duration = Duration::from_secs(10);
const HISTORY_INTERVAL: Duration = Duration::from_secs(60);
const GC_INTERVAL: Duration = Duration::from_secs(15 * 60);

impl Service {
    /// Returns when an on-demand daemon has had nothing to manage for long enough.
    ///
    /// Each kind of work has its own loop, so that a slow disk delays no lease's end.
    pub async fn keep_house(&self) {
        tokio::select! {
            () = self.sweep_until_idle() => {}
            () = self.rotate_own_log() => {}
            () = self.trim_chromes_logs() => {}
            () = self.trim_history_now_and_then() => {}
            () = self.collect_now_and_then() => {}
        }
    }

    async fn sweep_until_idle(&self) {
        let mut last_needed = Instant::now();
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            if self.require_before(Phase::Stopping).is_err() {
                continue;
            }
            self.sweep_leases().await;
            self.sweep_browsers();
            self.keyring.forget_unneeded(self.has_copied_logins());
            self.login_reader.forget_unused();
            if self.is_needed() {
                last_needed = Instant::now();
            } else if last_needed.elapsed() >= self.config.daemon_idle_seconds.duration() {
                return;
            }
        }
    }

    fn is_needed(&self) -> bool {
        self.mode == Mode::Foreground
            // Callers on other machines cannot run a command that would start a daemon again.
            || self.config.serves_others()
            || !self.browsers.is_empty()
            || !self.tasks.is_empty()
            || self.admission.has_open_requests()
            // The person may have had to click Allow for such a connection.
            || self.mine.has_connection()
            || self.links.count_up() > 0
    }

    /// Whether a restart of some Chrome would have to read logins again.
    fn has_copied_logins(&self) -> bool {
        self.leases
            .all()
            .iter()
            .any(|lease| !lease.record().logins.is_empty())
            || self
                .browsers
                .all()
                .iter()
                .any(|browser| browser.has_leases() && browser.record().has_logins)
    }

    async fn rotate_own_log(&self) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            let home = self.home.clone();
            blocking!(logging::rotate(&home)).await;
        }
    }

    async fn trim_chromes_logs(&self) {
        loop {
            tokio::time::sleep(STDERR_INTERVAL).await;
            for browser in self.browsers.all() {
                if let Some(instance) = browser.running().and_then(|running| running.instance)
                    && let Err(error) = blocking!(instance.trim_stderr()).await
                {
                    tracing::debug!(parent: &browser.span, "cannot trim Chrome's stderr: {error}");
                }
            }
        }
    }

    async fn trim_history_now_and_then(&self) {
        loop {
            tokio::time::sleep(HISTORY_INTERVAL).await;
            self.trim_history().await;
        }
    }

    async fn collect_now_and_then(&self) {
        // What a daemon left as it died a moment ago was too new for the sweep at the start.
        tokio::time::sleep(scratch::MAKERS_GRACE).await;
        self.sweep_scratch().await;
        loop {
            tokio::time::sleep(GC_INTERVAL).await;
            self.remove_leftovers().await;
            if let Err(problem) = self.refresh_an_identity().await {
                tracing::error!("cannot refresh an identity: {problem}");
            }
        }
    }

    /// Removes the copies of sites' databases that a daemon was reading when it died.
    pub(super) async fn sweep_scratch(&self) {
        let folder = self.home.scratch_dir();
        blocking!(scratch::sweep(&folder)).await;
    }

    /// Refreshes the identity that is most overdue, if any is.
    async fn refresh_an_identity(&self) -> Result<()> {
        let templates = Templates {
            home: self.home.clone(),
            config: self.config_source.load(None).await?,
        };
        blocking!({
            templates.sweep();
            match templates.due()? {
                Some(account) => block_on(templates.refresh(&account)),
                None => Ok(()),
            }
        })
        .await
    }
}
