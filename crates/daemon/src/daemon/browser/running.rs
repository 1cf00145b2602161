//! Keeping a browser's Chrome running: having it started when it is needed, adopting it, and stopping it.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::json;
use tabmux_api::types::{BrowserKind, ClosedBrowser};
use tabmux_base::{
    problem::{Code, Problem, Result},
    units::Seconds,
};
use tabmux_chrome::{Exit, FrameReader, Instance, Pipe};
use tabmux_mux::{Holding, Mux, Settings};
use tabmux_os::{Os, WatchedReader};

use super::{Browser, Running, lease_ended};
use crate::daemon::{Daemon, Lease, admission::Need, switchboard::Switchboard};

/// How long Chrome gets to write its cookies and exit before it is killed.
const EXIT_GRACE: Duration = Duration::from_secs(10);

/// From its second death within this time, each new start of a Chrome waits twice as long as the last.
const CRASH_MEMORY: Duration = Duration::from_secs(60);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// A longer wait is an error, which says how long.
const LONGEST_QUIET_BACKOFF: Duration = Duration::from_secs(2);

impl Daemon {
    pub(in crate::daemon) fn instance(&self, id: &str) -> Instance {
        Instance::at(self.home.running_dir().join(id))
    }

    pub(in crate::daemon) fn profile_dir(
        &self,
        browser: &Browser,
        instance: Option<&str>,
    ) -> Option<PathBuf> {
        match browser.record().kind {
            BrowserKind::Kept => browser
                .record()
                .profile
                .clone()
                .or_else(|| Some(self.home.kept_profile(&browser.record().name))),
            BrowserKind::Throwaway => instance.map(|id| self.instance(id).throwaway_profile()),
            BrowserKind::Mine => None,
        }
    }

    /// The browser's switchboard, and if this call started Chrome, the notices about that. Must be polled to its end.
    pub(in crate::daemon) async fn ensure_running(
        self: &Arc<Self>,
        lease: &Lease,
        wait: Option<Seconds>,
    ) -> Result<(Arc<Switchboard>, Option<Vec<String>>)> {
        let (browser, asked, record) = (&lease.browser, Instant::now(), lease.record().clone());
        if let Some(board) = browser.board().filter(|_| browser.gate.try_lock().is_ok()) {
            return Ok((board, None));
        }
        let (config, is_ours) = (
            self.load_config(record.config_file.as_ref())?,
            browser.record().kind != BrowserKind::Mine,
        );
        let timeout = wait.unwrap_or(config.launch_timeout_seconds).duration();
        if is_ours {
            self.admit(
                Need::Browser(record.browser),
                (&record.principal, &record.session),
                wait,
                &config,
            )
            .await?;
        }
        let _gate = browser.gate.lock().await;
        if browser.state().retired || self.tables().stopping {
            return Err(lease_ended());
        }
        if let Some(board) = browser.board() {
            return Ok((board, None));
        }
        if let Some((_, problem)) = browser
            .state()
            .failure
            .clone()
            .filter(|(failed, _)| *failed > asked)
        {
            return Err(problem);
        }
        self.stop_chrome(browser, "exited").await;
        back_off(browser).await?;
        let started = if is_ours {
            self.start_chrome(browser, &config, timeout)
                .await
                .map(|started| (started.board, Some(started.notices)))
        } else {
            self.reach(browser, timeout)
                .await
                .map(|board| (board, None))
        };
        browser.state().deaths.extend(
            started
                .as_ref()
                .err()
                .filter(|problem| problem.code == Code::ChromeFailed)
                .map(|_| Instant::now()),
        );
        browser.state().failure = started
            .as_ref()
            .err()
            .map(|problem| (Instant::now(), problem.clone()));
        started
    }

    /// Puts a multiplexer on the pipe. `None` if Chrome closes it or exits first.
    pub(super) async fn take_charge(
        self: &Arc<Self>,
        browser: &Arc<Browser>,
        id: &str,
        pipe: Pipe,
        exit: &Exit,
        adopted: Option<Vec<Holding>>,
    ) -> Option<Running> {
        let instance = self.instance(id);
        let settings = Settings {
            run: self.run,
            headed: !browser.record().headless,
            // macOS keeps an application active when its window is minimised.
            minimising_returns_focus: Os::CURRENT != Os::MacOs,
            card_url: url::Url::from_file_path(instance.card_dir().join("card.html"))
                .ok()?
                .into(),
            staging_dir: instance.staging_dir(),
            own_addresses: self.own_addresses(),
            mine: None,
        };
        // In a new Chrome a lease appears when it is first used.
        let known = |_: &_| adopted.is_some();
        let leases = self
            .tables()
            .leases_in(browser)
            .filter(known)
            .map(|lease| (lease.id, lease.terms()))
            .collect();
        let mux = Mux::new(settings, leases, adopted.unwrap_or_default());
        let reader = WatchedReader::new(pipe.reader)
            .inspect_err(|error| tracing::error!("cannot watch Chrome's pipe: {error}"))
            .ok()?;
        let board = Switchboard::new(
            self.clone(),
            id,
            browser.record().downloads_dir.clone(),
            mux,
        );
        board.plug(FrameReader::new(reader, usize::MAX), pipe.writer, false);
        board.shut_on_exit(exit.clone());
        board.started().await.then_some(())?;
        board.watch_for_hangs(instance.process());
        let running = Running {
            instance: id.to_owned(),
            pid: instance.process().map(|process| process.pid),
            board,
            exit: Some(exit.clone()),
        };
        browser.state().running = Some(running.clone());
        Some(running)
    }

    /// Takes over the Chrome that an earlier daemon left, or removes what is left of it.
    pub(in crate::daemon) async fn adopt(self: &Arc<Self>, browser: &Arc<Browser>) {
        let Some(id) = &browser.record().instance.clone() else {
            return;
        };
        let _gate = browser.gate.lock().await;
        self.tables().instances.insert(id.clone());
        let instance = self.instance(id);
        if let (Ok(pipe), Ok(holdings)) = (instance.reconnect().await, self.store.holdings(id))
            && let Some(exit) = instance.process().map(Exit::of_adopted)
            && let Ok(Some(running)) = tokio::time::timeout(
                EXIT_GRACE,
                self.take_charge(browser, id, pipe, &exit, Some(holdings)),
            )
            .await
        {
            self.update_card(browser);
            return self.events.record(
                "browser-adopt",
                json!({"browser": browser.record().name, "pid": running.pid}),
            );
        }
        self.remove_leftover(id).await;
    }

    /// Cleans up after a Chrome that exited by itself. Its leases stay, and their next client starts another.
    pub(in crate::daemon) async fn bury_if_dead(&self, browser: &Browser) {
        let _gate = browser.gate.lock().await;
        if browser.board().is_none() {
            self.stop_chrome(browser, "exited").await;
        }
    }

    /// Forgets the browser and stops its Chrome, unless it has a lease.
    pub(in crate::daemon) async fn retire_if_unused(
        &self,
        browser: &Arc<Browser>,
        reason: &str,
    ) -> Option<ClosedBrowser> {
        {
            let mut tables = self.tables();
            if tables.leases_in(browser).next().is_some()
                || std::mem::replace(&mut browser.state().retired, true)
            {
                return None;
            }
            tables.browsers.remove(&browser.record().name);
            self.store.delete_browser(&browser.record());
        }
        // Nothing was awaited since the name became free, so a namesake queues at the gate behind us.
        let _gate = browser.gate.lock().await;
        let stopped = self.stop_chrome(browser, reason).await;
        self.remove_badge(&browser.record());
        stopped.then(|| ClosedBrowser {
            name: browser.record().name.clone(),
            kind: browser.record().kind,
        })
    }

    /// The caller holds the gate. False if nothing was running.
    async fn stop_chrome(&self, browser: &Browser, reason: &str) -> bool {
        let Some(Running {
            instance,
            board,
            exit,
            ..
        }) = browser.state().running.take()
        else {
            return false;
        };
        if browser.record().kind == BrowserKind::Mine {
            return false;
        }
        browser
            .state()
            .deaths
            .extend((!board.is_open()).then(Instant::now));
        board.with(Mux::close_browser);
        self.remove_instance(&instance, EXIT_GRACE).await;
        board.shut("the browser was closed");
        let mut details = json!({"browser": browser.record().name, "reason": reason});
        if let Some(exit) = exit
            && let Ok(Some(status)) =
                tokio::time::timeout(Duration::from_secs(1), exit.wait()).await
        {
            details["status"] = json!(status.to_string());
        }
        self.events.record("browser-stop", details);
        true
    }

    /// Removes a folder in `running` that no switchboard serves, and its Chrome if that still runs.
    pub(in crate::daemon) async fn remove_leftover(&self, id: &str) {
        let asked = self.instance(id).ask_to_exit().await;
        self.remove_instance(id, if asked { EXIT_GRACE } else { Duration::ZERO })
            .await;
    }

    pub(super) async fn remove_instance(&self, id: &str, grace: Duration) {
        let instance = self.instance(id);
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || instance.remove(grace)).await {
            tracing::error!("cannot remove running/{id}, which gc will try again: {error}");
        }
        self.store.delete_holdings_of(id);
        self.tables().instances.remove(id);
    }
}

async fn back_off(browser: &Browser) -> Result<()> {
    let (count, left) = {
        let deaths = &mut browser.state().deaths;
        deaths.retain(|death| death.elapsed() < CRASH_MEMORY);
        let pause = deaths
            .len()
            .checked_sub(2)
            .map_or(Duration::ZERO, |doublings| {
                FIRST_BACKOFF * (1 << doublings.min(7))
            });
        (
            deaths.len(),
            deaths
                .last()
                .map_or(Duration::ZERO, |last| pause.saturating_sub(last.elapsed())),
        )
    };
    if left > LONGEST_QUIET_BACKOFF {
        let next = format!(
            "Try again in {} seconds. `tabmux events` may say why.",
            left.as_secs() + 1
        );
        return Err(Problem::new(
            Code::ChromeFailed,
            format!("Chrome has died {count} times within a minute"),
            next,
        ));
    }
    if !left.is_zero() {
        tokio::time::sleep(left).await;
    }
    Ok(())
}
