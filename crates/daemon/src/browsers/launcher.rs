//! Starting one Chrome, adopting one, and stopping one.

mod profile;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tabmux_accounts::{agents_app::AgentsApp, keyring::Keyring};
use tabmux_api::{
    events::{Event, StopReason},
    types::BrowserKind,
};
use tabmux_base::{
    blocking,
    chrome_choice::{self, Chooser, Failure, Symptom},
    config::Config,
    home::Home,
    problem::{Context, Problem},
    random::random_hex,
    sync::block_on,
};
use tabmux_chrome::{Exit, FrameReader, Instance, Launch, Pipe, flags};
use tabmux_mux::{Holding, LeaseId, LeaseTerms, Mux, Usage};
use tabmux_os::{Os, Process, WatchedReader};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Browser, card,
    instances::{EXIT_GRACE, Instances},
    starts::Waiters,
};
use crate::{
    config_source::ConfigSource,
    driver::{DriverContext, Holdings, MuxDriver, Shutdown, Upstream},
    events::EventLog,
    fence::{self, Proxy, Route},
    jars,
};

/// How long an exit status may follow the end of the pipe.
const STATUS_PATIENCE: Duration = Duration::from_secs(2);
/// How long the driver gets to pass on what Chrome wrote just before it exited.
const LAST_MESSAGES: Duration = Duration::from_millis(50);
/// How often the process of an adopted Chrome is looked for. The end of its pipe usually tells sooner.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// How long an adopted Chrome gets to answer.
const ADOPTION_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Launcher {
    pub home: Home,
    pub config: ConfigSource,
    pub keyring: Arc<Keyring>,
    pub drivers: Arc<DriverContext>,
    pub events: EventLog,
    pub instances: Instances,
}

/// A Chrome of tabmux's own that is running.
pub(super) struct Chrome {
    id: String,
    pub instance: Instance,
    pub process: Option<Process>,
    pub driver: Arc<MuxDriver>,
    /// The system gives the exit status only to the daemon that started it.
    exit: Option<Exit>,
    /// It gives a proxy the password that is in Chrome's variables, for as long as Chrome runs.
    relay: Option<Proxy>,
    _watcher: AbortOnDropHandle<()>,
}

pub(super) enum StartFailure {
    /// The browser was retired meanwhile.
    Retired,
    /// Every caller gave up sooner than the config would have, so this says nothing about Chrome.
    Impatience(Problem),
    Failed(Problem),
}

impl From<Problem> for StartFailure {
    fn from(problem: Problem) -> Self {
        Self::Failed(problem)
    }
}

/// The outcome of trying one executable. After a [`Failure`], which is that candidate's own, another may do better.
type Attempt = Result<Result<Chrome, Failure>, StartFailure>;

/// One start of a browser, over all its candidates.
struct Start<'a> {
    launcher: &'a Launcher,
    browser: &'a Browser,
    waiters: &'a mut Waiters,
    config: Config,
    /// What the person should know of how Chrome was started.
    notices: Vec<String>,
    was_cut_short: bool,
}

impl Launcher {
    /// Tries each candidate in turn, until one answers on its pipe. Also gives the notices for the person.
    pub async fn start(
        &self,
        browser: &Browser,
        waiters: &mut Waiters,
    ) -> Result<(Chrome, Vec<String>), StartFailure> {
        let config = self
            .config
            .load(browser.record().options.config_file.clone())
            .await?;
        let mut start = Start {
            launcher: self,
            browser,
            waiters,
            config,
            notices: Vec::new(),
            was_cut_short: false,
        };
        let chrome = start.try_candidates().await?;
        Ok((chrome, start.notices))
    }

    /// Takes over the Chrome that an earlier daemon left for this browser, or removes what is left of it.
    pub async fn adopt(&self, browser: &Browser, holdings: Vec<Holding>) -> Option<Chrome> {
        let record = browser.record();
        let id = record.instance.clone()?;
        self.instances.claim(&id);
        match self.reconnect(browser, &id, holdings).await {
            Ok(chrome) => {
                let pid = chrome.process.map(|process| process.pid);
                self.events.record(Event::BrowserAdopt {
                    browser: record.name.clone(),
                    pid,
                });
                Some(chrome)
            }
            Err(error) => {
                tracing::info!("its last Chrome cannot be adopted: {error}");
                self.instances.close_and_remove(&id, None).await;
                None
            }
        }
    }

    async fn reconnect(
        &self,
        browser: &Browser,
        id: &str,
        holdings: Vec<Holding>,
    ) -> io::Result<Chrome> {
        let instance = self.instances.get(id);
        let (pipe, process) = blocking!((block_on(instance.reconnect()), instance.process())).await;
        let process = process.ok_or_else(|| io::Error::other("its process is not known"))?;
        let record = browser.record();
        let mut relay = None;
        if let Some(port) = record.relay_port {
            relay = fence::relay_password(&mut record.launch.clone(), port)?;
        }
        let driver = self.drive(browser, id, pipe?, browser.leases(), holdings)?;
        let mut chrome = self.watch(id, driver, Some(process), None);
        chrome.relay = relay;
        match tokio::time::timeout(ADOPTION_PATIENCE, chrome.driver.started()).await {
            Ok(started) => started.map_err(io::Error::other)?,
            Err(late) => {
                chrome.driver.shut(Shutdown::Hung);
                return Err(late.into());
            }
        }
        chrome.driver.watch_for_hangs();
        Ok(chrome)
    }

    /// Puts a multiplexer on the pipe.
    fn drive(
        &self,
        browser: &Browser,
        id: &str,
        pipe: Pipe,
        leases: BTreeMap<LeaseId, LeaseTerms>,
        holdings: Vec<Holding>,
    ) -> io::Result<Arc<MuxDriver>> {
        let record = browser.record();
        let instance = self.instances.get(id);
        let upstream = Upstream::Launched {
            headed: !record.headless,
            usage: Usage {
                serves_launches: record.options.launch.is_some(),
                has_one_lease: record.options.own.is_some(),
                copies_window_bounds: !record.launch.is_headless_shell(),
            },
            card_url: card::url(&instance)?,
            staging_dir: instance.staging_dir(),
            downloads_dir: record.downloads_dir.clone(),
        };
        let reader = WatchedReader::new(pipe.reader)?;
        let holdings = Holdings::new(id.to_owned(), holdings, self.drivers.writer.clone());
        let driver = MuxDriver::new(
            self.drivers.clone(),
            upstream,
            leases,
            Arc::new(holdings),
            browser.span.clone(),
        );
        driver.attach_pipe(FrameReader::new(reader, usize::MAX), pipe.writer);
        Ok(driver)
    }

    /// The pipe alone does not show Chrome's exit, since a process that Chrome started may still hold it open.
    fn watch(
        &self,
        id: &str,
        driver: Arc<MuxDriver>,
        process: Option<Process>,
        exit: Option<Exit>,
    ) -> Chrome {
        let watcher = tokio::spawn(shut_on_exit(driver.clone(), process, exit.clone()));
        Chrome {
            id: id.to_owned(),
            instance: self.instances.get(id),
            process,
            driver,
            exit,
            relay: None,
            _watcher: AbortOnDropHandle::new(watcher),
        }
    }

    /// Has Chrome save its profile and exit, and removes its folder.
    pub async fn stop(&self, browser: &Browser, chrome: Chrome, reason: StopReason) {
        let Chrome {
            id,
            process,
            driver,
            exit,
            ..
        } = &chrome;
        if driver.with(Mux::close_browser).is_some() {
            self.instances.remove(id, *process, EXIT_GRACE).await;
        } else if driver.until_shut().await == Shutdown::Hung {
            self.instances.remove(id, *process, Duration::ZERO).await;
        } else {
            self.instances.close_and_remove(id, *process).await;
        }
        driver.shut(Shutdown::Closed);
        let mut status = None;
        if let Some(exit) = exit
            && let Ok(Some(exited)) = tokio::time::timeout(STATUS_PATIENCE, exit.wait()).await
        {
            status = Some(exited.to_string());
        }
        self.events.record(Event::BrowserStop {
            browser: browser.record().name.clone(),
            reason,
            status,
        });
    }
}

async fn shut_on_exit(driver: Arc<MuxDriver>, process: Option<Process>, exit: Option<Exit>) {
    if let Some(exit) = exit {
        exit.wait().await;
    } else if let Some(process) = process {
        while blocking!(process.is_alive()).await {
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
    }
    tokio::time::sleep(LAST_MESSAGES).await;
    driver.shut(Shutdown::Exited);
}

impl Start<'_> {
    async fn try_candidates(&mut self) -> Result<Chrome, StartFailure> {
        let record = self.browser.record();
        let kept_profile = self.launcher.kept_profile(&record).await;
        if let Some(profile) = kept_profile.clone() {
            let name = record.name.clone();
            let next = if record.options.is_launchers_own() {
                format!(
                    "Quit that Chrome, or launch with another folder than {}.",
                    profile.display()
                )
            } else {
                "Quit that Chrome, or choose another --browser.".to_owned()
            };
            blocking!(chrome_choice::require_unopened(&profile, &name, &next)).await?;
        }
        let env = record.options.desktop_or_own();
        let config = self.config.clone();
        let config_file = record
            .options
            .config_file
            .clone()
            .unwrap_or(self.launcher.home.config_file.clone());

        let mut failures = Vec::new();
        for executable in [&record.launch.executable]
            .into_iter()
            .chain(&record.fallbacks)
        {
            let failure = match self
                .try_candidate(executable, kept_profile.as_deref())
                .await?
            {
                Err(failure) => failure,
                Ok(chrome) => {
                    let chooser = Chooser {
                        config: &config,
                        config_file: &config_file,
                        env: &env,
                    };
                    for failure in &failures {
                        self.notices.push(chooser.notice(failure, executable));
                    }
                    if let Some(profile) = kept_profile
                        && record.kind == BrowserKind::Kept
                    {
                        remember_opener(profile, executable.clone()).await;
                    }
                    return Ok(chrome);
                }
            };
            self.launcher.events.record(Event::BrowserFail {
                browser: record.name.clone(),
                reason: failure.headline(),
            });
            failures.push(failure);
            // This candidate may only be slow, and a caller who comes next must not get a worse one for that.
            if self.was_cut_short {
                break;
            }
        }
        let problem = blocking!({
            let chooser = Chooser {
                config: &config,
                config_file: &config_file,
                env: &env,
            };
            chooser.none_started(&failures)
        })
        .await;
        if self.was_cut_short {
            return Err(StartFailure::Impatience(problem));
        }
        Err(StartFailure::Failed(problem))
    }

    async fn try_candidate(&mut self, executable: &Path, kept_profile: Option<&Path>) -> Attempt {
        let record = self.browser.record();
        let candidate = executable.to_owned();
        let folder = self.launcher.home.running_dir();
        if let Some(failure) = blocking!(Failure::foreseen(&candidate, &folder)).await {
            return Ok(Err(failure));
        }
        let uses_keychain = record.kind != BrowserKind::Throwaway
            || record.options.account.is_some()
            || kept_profile.is_some();
        if Os::CURRENT == Os::MacOs && !uses_keychain {
            return self.try_agents_app(executable).await;
        }
        self.try_executable(executable, kept_profile).await
    }

    /// Starts the copy of the app that leaves the person's links alone, and failing that the app itself.
    async fn try_agents_app(&mut self, executable: &Path) -> Attempt {
        let app = AgentsApp::new(self.launcher.home.apps_dir());
        let original = executable.to_owned();
        let mut failed_copy = None;
        let trouble = match blocking!(app.prepare(&original)).await {
            Ok(None) => return self.try_executable(executable, None).await,
            Ok(Some(copy)) => match self.try_executable(&copy, None).await? {
                Ok(chrome) => return Ok(Ok(chrome)),
                Err(failure) => {
                    failed_copy = Some(copy);
                    format!("the copy {}", failure.reason())
                }
            },
            Err(error) => error.to_string(),
        };
        let attempt = self.try_executable(executable, None).await?;
        if attempt.is_err() {
            return Ok(attempt);
        }
        if let Some(copy) = failed_copy
            && let Err(error) = blocking!(AgentsApp::give_up_on(&copy)).await
        {
            tracing::error!("cannot mark the copy of Chrome as unusable: {error}");
        }
        self.notices.push(format!(
            "agents run in your own browser's app, so links that you click may open in theirs, or nowhere ({trouble}). \
             Chrome for Testing avoids that: `npx @puppeteer/browsers install chrome@stable`, and set `chrome` to it."
        ));
        Ok(attempt)
    }

    async fn try_executable(&mut self, executable: &Path, kept_profile: Option<&Path>) -> Attempt {
        let id = random_hex::<6>();
        // This is stored first, so that the next daemon knows whose the Chrome is, whenever this one dies.
        self.browser
            .update(|record| {
                record.instance = Some(id.clone());
                if kept_profile.is_none() {
                    record.shared_sites.clear();
                }
            })
            .stored()
            .await?;
        self.launcher.instances.claim(&id);
        let attempt = self.try_in_folder(&id, executable, kept_profile).await;
        if !matches!(attempt, Ok(Ok(_))) {
            self.launcher
                .instances
                .remove(&id, None, Duration::ZERO)
                .await;
        }
        attempt
    }

    async fn try_in_folder(
        &mut self,
        id: &str,
        executable: &Path,
        kept_profile: Option<&Path>,
    ) -> Attempt {
        let record = self.browser.record();
        let instance = self.launcher.instances.get(id);
        let profile = match kept_profile {
            Some(profile) => profile.to_owned(),
            None => instance.throwaway_profile(),
        };
        let mut prepared = self
            .launcher
            .prepare_profile(&record, &self.config, executable, &instance, &profile)
            .await?;
        fence_whole_browser(self.browser, &mut prepared.launch)?;
        let relay = relay_proxy_password(self.browser, &mut prepared.launch).await?;
        let mut chrome = match self.spawn(id, prepared.launch, profile).await? {
            Ok(chrome) => chrome,
            Err(symptom) => {
                let executable = executable.to_owned();
                let failure =
                    blocking!(Failure::observed(&executable, symptom, &instance.stderr())).await;
                return Ok(Err(failure));
            }
        };
        chrome.relay = relay;
        if let Some(mut login) = prepared.login {
            if let Err(problem) = jars::fill(&chrome.driver, None, &mut login).await {
                chrome.driver.shut(Shutdown::Closed);
                return Err(problem.into());
            }
            chrome.driver.with(Mux::show_card);
        }
        self.launcher.events.record(Event::BrowserStart {
            browser: record.name.clone(),
            kind: record.kind,
            pid: chrome.process.map(|process| process.pid),
            chrome: executable.to_string_lossy().into_owned(),
        });
        self.notices.extend(prepared.notices);
        Ok(Ok(chrome))
    }

    /// Starts the process, and waits for it to answer.
    async fn spawn(
        &mut self,
        id: &str,
        launch: Launch,
        profile: PathBuf,
    ) -> Result<Result<Chrome, Symptom>, StartFailure> {
        let instance = self.launcher.instances.get(id);
        let options = self.browser.record().options.clone();
        // In a new Chrome, a lease appears when it is first used, unless all that opens there is to be its own.
        let mut leases = BTreeMap::new();
        if options.own.is_some() {
            leases = self.browser.leases();
        }
        let (spawned, process) = blocking!({
            let spawned = match &options.own {
                Some(own) if options.is_launchers_own() => {
                    instance.start_unshared(&launch, &profile, own.working_dir.as_deref())
                }
                _ => instance.start(&launch, &profile, true),
            };
            (spawned, instance.process())
        })
        .await;
        let (child, pipe) = match spawned {
            Ok(spawned) => spawned,
            Err(error) => return Ok(Err(error.into())),
        };
        let exit = Exit::of_child(child);
        let driver = match self
            .launcher
            .drive(self.browser, id, pipe, leases, Vec::new())
        {
            Ok(driver) => driver,
            Err(error) => return Ok(Err(error.into())),
        };
        let chrome = self.launcher.watch(id, driver, process, Some(exit.clone()));
        let symptom = tokio::select! {
            started = chrome.driver.started() => match started {
                Ok(()) => {
                    chrome.driver.watch_for_hangs();
                    return Ok(Ok(chrome));
                }
                Err(_) => Ok(symptom_of_early_end(&exit).await),
            },
            () = chrome.instance.until_debugging_is_refused() => Ok(Symptom::PipeNotServed),
            patience = self.waiters.until_all_give_up() => {
                self.was_cut_short = patience < self.config.launch_timeout_seconds.duration();
                Ok(Symptom::NoAnswer(patience))
            }
            _ = self.browser.retirement() => Err(StartFailure::Retired),
        };
        chrome.driver.shut(Shutdown::Closed);
        Ok(Err(symptom?))
    }
}

/// A lease with a Chrome of its own uses that Chrome's own jar, which takes its proxy from the command line.
fn fence_whole_browser(browser: &Browser, launch: &mut Launch) -> Result<(), Problem> {
    let record = browser.record();
    let Some(own) = &record.options.own else {
        return Ok(());
    };
    if !record.options.is_proxied {
        return Ok(());
    }
    let fence = browser.leases().into_values().find_map(|terms| terms.fence);
    let port = fence.ok_or_else(super::browser::browser_closed)?.port;
    let route = Route::of(launch, own.upstream.as_ref());
    let route = route.map_err(|why| Problem::invalid(why, "Check `chrome_args`."))?;
    // Each of these would win over the fence's own flag.
    let overruling = [
        "--no-proxy-server",
        "--proxy-pac-url",
        "--proxy-auto-detect",
    ];
    launch
        .flags
        .retain(|flag| !overruling.contains(&flags::name(flag)));
    launch
        .flags
        .extend(route.flags_for_whole_browser(port, &own.direct_sites));
    Ok(())
}

/// The relay's port is stored, so that a daemon which adopts this Chrome opens the same one.
async fn relay_proxy_password(
    browser: &Browser,
    launch: &mut Launch,
) -> Result<Option<Proxy>, Problem> {
    let relay = fence::relay_password(launch, 0).or_explain(
        "cannot use the proxy",
        "Correct that variable, or unset it.",
    )?;
    let port = relay.as_ref().map(|relay| relay.port);
    if port != browser.record().relay_port {
        let pending = browser.update(|record| record.relay_port = port);
        pending.stored().await?;
    }
    Ok(relay)
}

async fn symptom_of_early_end(exit: &Exit) -> Symptom {
    match tokio::time::timeout(STATUS_PATIENCE, exit.wait()).await {
        Ok(Some(status)) => Symptom::Exited(status),
        Ok(None) | Err(_) => Symptom::PipeClosed,
    }
}

async fn remember_opener(profile: PathBuf, executable: PathBuf) {
    if let Err(error) = blocking!(chrome_choice::remember(&profile, &executable)).await {
        tracing::error!("cannot record which browser opened the profile: {error}");
    }
}
