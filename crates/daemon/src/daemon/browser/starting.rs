//! Starting a browser's Chrome: trying each candidate in turn, until one answers on its pipe.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde_json::json;
use tabmux_accounts::agents_app::AgentsApp;
use tabmux_api::types::BrowserKind;
use tabmux_base::{
    chrome_choice,
    chrome_choice::{Chooser, Failure, Symptom},
    config::Config,
    problem::Result,
    random::random_hex,
    sync::in_background,
};
use tabmux_chrome::{Exit, Launch};
use tabmux_mux::Mux;
use tabmux_os::Os;

use super::{Browser, BrowserRecord};
use crate::daemon::{Daemon, logins::fill_jar, outfitting::Outfit, switchboard::Switchboard};

/// How long an exit status may follow the end of the pipe.
const STATUS_PATIENCE: Duration = Duration::from_secs(2);

/// A Chrome that has started, and what the person should know about how.
pub struct Started {
    pub board: Arc<Switchboard>,
    pub notices: Vec<String>,
}

/// A failure is the candidate's own, so another may do better.
type Attempt = Result<Started, Failure>;

impl Daemon {
    pub(super) async fn start_chrome(
        self: &Arc<Self>,
        browser: &Arc<Browser>,
        config: &Config,
        timeout: Duration,
    ) -> Result<Started> {
        let record = browser.record();
        let kept_profile = self.profile_dir(browser, None);
        if let Some(profile) = &kept_profile {
            chrome_choice::require_unopened(
                profile,
                &record.name,
                "Quit that Chrome, or choose another --browser.",
            )?;
        }
        let env = record.wishes.desktop_or_own();
        let config_file = record
            .wishes
            .config_file
            .as_ref()
            .unwrap_or(&self.home.config_file);
        let chooser = Chooser {
            config,
            config_file,
            env: &env,
        };

        let mut failures = Vec::new();
        for executable in [&record.launch.executable]
            .into_iter()
            .chain(&record.fallbacks)
        {
            match self.try_candidate(browser, executable, timeout).await? {
                Ok(mut started) => {
                    started.notices.extend(
                        failures
                            .iter()
                            .map(|failure| chooser.notice(failure, executable)),
                    );
                    if let Some(profile) = &kept_profile
                        && let Err(error) = chrome_choice::remember(profile, executable)
                    {
                        tracing::error!(
                            "cannot record which browser opened {}: {error}",
                            record.name
                        );
                    }
                    return Ok(started);
                }
                Err(failure) => {
                    self.events.record(
                        "browser-fail",
                        json!({"browser": record.name, "reason": failure.headline()}),
                    );
                    failures.push(failure);
                }
            }
        }
        Err(chooser.none_started(&failures))
    }

    async fn try_candidate(
        self: &Arc<Self>,
        browser: &Arc<Browser>,
        chrome: &Path,
        timeout: Duration,
    ) -> Result<Attempt> {
        let record = browser.record();
        let executable = chrome.to_owned();
        let folder = self.home.running_dir();
        if let Some(failure) = in_background(move || Failure::foreseen(&executable, &folder)).await
        {
            return Ok(Err(failure));
        }
        let uses_keychain =
            record.kind != BrowserKind::Throwaway || record.wishes.account.is_some();
        if Os::CURRENT == Os::MacOs && !uses_keychain {
            self.try_agents_app(browser, chrome, timeout).await
        } else {
            self.try_executable(browser, chrome, timeout).await
        }
    }

    /// Starts the copy that leaves the person's links alone, and failing that the app itself.
    async fn try_agents_app(
        self: &Arc<Self>,
        browser: &Arc<Browser>,
        chrome: &Path,
        timeout: Duration,
    ) -> Result<Attempt> {
        let app = AgentsApp::new(self.home.apps_dir());
        let original = chrome.to_owned();
        let mut failed_copy: Option<PathBuf> = None;
        let trouble = match in_background(move || app.prepare(&original)).await {
            Ok(None) => return self.try_executable(browser, chrome, timeout).await,
            Ok(Some(copy)) => match self.try_executable(browser, &copy, timeout).await? {
                Ok(started) => return Ok(Ok(started)),
                Err(failure) => {
                    failed_copy = Some(copy);
                    format!("the copy {}", failure.reason())
                }
            },
            Err(error) => error.to_string(),
        };
        let mut attempt = self.try_executable(browser, chrome, timeout).await?;
        if let Ok(started) = &mut attempt {
            if let Some(Err(error)) = failed_copy.as_deref().map(AgentsApp::give_up_on) {
                tracing::error!("cannot mark the copy of Chrome as unusable: {error}");
            }
            started.notices.push(format!(
                "agents run in your own browser's app, so links that you click may open in theirs, or nowhere ({trouble}). \
                 Chrome for Testing avoids that: `npx @puppeteer/browsers install chrome@stable`, and set `chrome` to it."
            ));
        }
        Ok(attempt)
    }

    async fn try_executable(
        self: &Arc<Self>,
        browser: &Arc<Browser>,
        chrome: &Path,
        timeout: Duration,
    ) -> Result<Attempt> {
        let record = browser.record();
        let id = random_hex::<6>();
        self.store.save_browser(&BrowserRecord {
            instance: Some(id.clone()),
            ..(*record).clone()
        })?;
        self.tables().instances.insert(id.clone());
        let instance = self.instance(&id);
        let profile = self.profile_dir(browser, Some(&id)).unwrap_or_default();

        let Outfit {
            launch,
            login,
            notices,
        } = match self.outfit(&record, chrome, &instance, &profile).await {
            Ok(outfit) => outfit,
            Err(problem) => {
                self.remove_instance(&id, Duration::ZERO).await;
                return Err(problem);
            }
        };
        let board = match self
            .spawn_and_greet(browser, &id, &launch, &profile, timeout)
            .await
        {
            Ok(board) => board,
            Err(symptom) => {
                let executable = chrome.to_owned();
                let failure = in_background(move || {
                    Failure::observed(&executable, symptom, &instance.stderr())
                })
                .await;
                self.remove_instance(&id, Duration::ZERO).await;
                return Ok(Err(failure));
            }
        };

        let pid = instance.process().map(|process| process.pid);
        let details = json!({"browser": record.name, "kind": record.kind, "pid": pid, "chrome": chrome.to_string_lossy()});
        self.events.record("browser-start", details);
        self.update_card(browser);
        if let Some(mut login) = login {
            fill_jar(&board, None, &mut login).await?;
            board.with(Mux::show_card);
        }
        Ok(Ok(Started { board, notices }))
    }

    async fn spawn_and_greet(
        self: &Arc<Self>,
        browser: &Arc<Browser>,
        id: &str,
        launch: &Launch,
        profile: &Path,
        timeout: Duration,
    ) -> Result<Arc<Switchboard>, Symptom> {
        let instance = self.instance(id);
        let (child, pipe) = instance.start(launch, profile, true)?;
        let exit = Exit::of_child(child);
        let running = tokio::select! {
            running = self.take_charge(browser, id, pipe, &exit, None) => running,
            () = instance.until_debugging_is_refused() => return Err(Symptom::PipeNotServed),
            () = tokio::time::sleep(timeout) => return Err(Symptom::NoAnswer(timeout)),
        };
        if let Some(running) = running {
            return Ok(running.board);
        }
        match tokio::time::timeout(STATUS_PATIENCE, exit.wait()).await {
            Ok(Some(status)) => Err(Symptom::Exited(status)),
            _ => Err(Symptom::PipeClosed),
        }
    }
}
