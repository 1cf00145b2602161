//! The task of a browser that tabmux starts. It alone starts and stops that Chrome, and moves the browser from one
//! state to the next:
//!
//! ```text
//! Stopped ──▶ BackingOff ──▶ Starting ──▶ Running ──▶ Stopping ──▶ Stopped, or Retired
//! ```

use std::{
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use tabmux_api::events::StopReason;
use tabmux_base::problem::{Code, Problem, Result};
use tabmux_mux::Holding;
use tokio::sync::mpsc;
use tracing::Instrument;

use super::{
    Browser, Reservation, State, Turn,
    browser::{Running, browser_closed},
    card,
    launcher::{Chrome, Launcher, StartFailure},
    starts::{StartRequest, Waiters},
};
use crate::driver::Shutdown;

/// From its second death within this time, each new start of a Chrome waits twice as long as the last.
const CRASH_MEMORY: Duration = Duration::from_secs(60);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MOST_DOUBLINGS: usize = 7;
/// A longer wait than this is an error, which says how long it is.
const LONGEST_QUIET_BACKOFF: Duration = Duration::from_secs(2);

pub(super) struct BrowserTask {
    browser: Arc<Browser>,
    launcher: Arc<Launcher>,
    waiters: Waiters,
    turn: Turn,
    deaths: Vec<Instant>,
}

/// What ended the state `Running`.
enum Ending {
    Retired(StopReason),
    Died,
    LeftToNextDaemon,
}

impl BrowserTask {
    pub fn new(
        browser: Arc<Browser>,
        launcher: Arc<Launcher>,
        requests: mpsc::UnboundedReceiver<StartRequest>,
        turn: Turn,
    ) -> Self {
        Self {
            browser,
            launcher,
            waiters: Waiters::new(requests),
            turn,
            deaths: Vec::new(),
        }
    }

    pub async fn adopt_and_spawn(mut self, reservation: Reservation, holdings: Vec<Holding>) {
        let adopting = self.launcher.adopt(&self.browser, holdings);
        let chrome = adopting.instrument(self.browser.span.clone()).await;
        if let Some(chrome) = &chrome {
            self.waiters.reservation = Some(reservation);
            self.publish_running(chrome);
        }
        self.spawn(chrome);
    }

    pub fn spawn(mut self, adopted: Option<Chrome>) {
        let span = self.browser.span.clone();
        let task = async move {
            // After a panic the browser starts no more Chromes, but nobody must wait for it for ever.
            let outcome = AssertUnwindSafe(self.run(adopted)).catch_unwind().await;
            self.browser.set_state(State::Retired {
                closed_chrome: outcome.unwrap_or(false),
            });
        };
        tokio::spawn(task.instrument(span));
    }

    /// Returns when the browser is retired. Gives whether that closed a Chrome.
    async fn run(&mut self, mut adopted: Option<Chrome>) -> bool {
        self.turn.wait().await;
        let mut closed_chrome = false;
        while adopted.is_some() || !self.browser.is_retired() {
            let chrome = match adopted.take() {
                Some(chrome) => chrome,
                None => match self.start_when_asked().await {
                    Some(chrome) => chrome,
                    None => continue,
                },
            };
            let reason = match self.supervise(&chrome).await {
                Ending::Retired(reason) => reason,
                Ending::Died => {
                    self.deaths.push(Instant::now());
                    StopReason::Exited
                }
                Ending::LeftToNextDaemon => return false,
            };
            self.browser.set_state(State::Stopping);
            self.launcher.stop(&self.browser, chrome, reason).await;
            closed_chrome = self.browser.is_retired();
        }
        self.launcher.remove_badge(&self.browser.record()).await;
        closed_chrome
    }

    /// Gives `None` if the start failed, or the browser was retired first.
    async fn start_when_asked(&mut self) -> Option<Chrome> {
        self.waiters.reservation = None;
        self.browser.set_state(State::Stopped);
        tokio::select! {
            biased;
            _ = self.browser.retirement() => return None,
            () = self.waiters.accept() => {}
        }
        if let Err(problem) = self.back_off().await {
            self.waiters.fail(&problem);
            return None;
        }

        self.browser.set_state(State::Starting);
        match self.launcher.start(&self.browser, &mut self.waiters).await {
            Ok((chrome, notices)) => {
                self.publish_running(&chrome);
                self.waiters.succeed(&chrome.driver, Some(notices));
                return Some(chrome);
            }
            Err(StartFailure::Retired) => self.waiters.fail(&browser_closed()),
            // Whoever has asked since may have more patience, and gets a start of their own.
            Err(StartFailure::Impatience(problem)) => self.waiters.fail(&problem),
            Err(StartFailure::Failed(problem)) => {
                if problem.code == Code::ChromeFailed {
                    self.deaths.push(Instant::now());
                }
                self.waiters.accept_queued();
                self.waiters.fail(&problem);
            }
        }
        None
    }

    async fn back_off(&mut self) -> Result<()> {
        self.deaths.retain(|death| death.elapsed() < CRASH_MEMORY);
        let Some(last) = self.deaths.last() else {
            return Ok(());
        };
        let left = pause_after(self.deaths.len()).saturating_sub(last.elapsed());
        if left > LONGEST_QUIET_BACKOFF {
            return Err(Problem::new(
                Code::ChromeFailed,
                format!(
                    "Chrome has died {} times within a minute",
                    self.deaths.len()
                ),
                format!(
                    "Try again in {} seconds. `tabmux events` may say why.",
                    left.as_secs() + 1
                ),
            ));
        }
        self.browser.set_state(State::BackingOff);
        tokio::time::sleep(left).await;
        Ok(())
    }

    fn publish_running(&self, chrome: &Chrome) {
        self.browser.set_state(State::Running(Running {
            driver: chrome.driver.clone(),
            instance: Some(chrome.instance.clone()),
            process: chrome.process,
        }));
    }

    async fn supervise(&mut self, chrome: &Chrome) -> Ending {
        let mut card_scripts = self.browser.card_scripts();
        card_scripts.mark_changed();
        let has_card = self.browser.has_card();
        loop {
            tokio::select! {
                biased;
                reason = chrome.driver.until_shut() => {
                    return match reason {
                        Shutdown::DaemonStopped => Ending::LeftToNextDaemon,
                        _ => Ending::Died,
                    };
                }
                reason = self.browser.retirement() => return Ending::Retired(reason),
                () = self.waiters.accept() => self.waiters.succeed(&chrome.driver, None),
                Ok(()) = card_scripts.changed(), if has_card => {
                    let script = card_scripts.borrow_and_update().clone();
                    card::write_script(&chrome.instance, script).await;
                }
            }
        }
    }
}

/// How long after the last of this many recent deaths a new Chrome may start.
fn pause_after(deaths: usize) -> Duration {
    match deaths.checked_sub(2) {
        Some(doublings) => FIRST_BACKOFF * (1 << doublings.min(MOST_DOUBLINGS)),
        None => Duration::ZERO,
    }
}
