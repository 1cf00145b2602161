//! Finds the browser that `tabmux up` would use, by loading a page in each candidate. It needs no daemon.

use std::{path::Path, time::Duration};

use serde_json::{Value, json};
use tabmux_base::{
    cdp::{Cdp, CdpError, Refusal, Transport},
    chrome_choice::{Chooser, Failure, Purpose, Symptom},
    config::Config,
    home::subfolders,
    random::random_hex,
    sync::in_background,
};
use tabmux_chrome::{Exit, Instance, Launch, Pipe, flags};
use tabmux_os::WatchedReader;

use super::{Doctor, Verdict};

const TITLE: &str = "tabmux doctor";
const EXIT_GRACE: Duration = Duration::from_secs(5);

impl Doctor<'_> {
    pub(super) async fn chrome(&mut self, config: &Config) {
        let env = tabmux_chrome::own_env();
        let chooser = Chooser {
            config,
            config_file: &self.home.config_file,
            env: &env,
        };
        let candidates = match self
            .home
            .create()
            .and_then(|()| chooser.candidates(Purpose::HeadlessThrowaway))
        {
            Ok(candidates) => candidates,
            Err(problem) => return self.outcome("chrome", Err(problem)),
        };
        let trials = self.home.trials_dir();
        remove_abandoned(&trials).await;

        let mut failures = Vec::new();
        for executable in candidates {
            match try_browser(&executable, config, &trials).await {
                Ok(version) => {
                    self.report(
                        "chrome",
                        Verdict::Ok,
                        format!("{}, {version}, loaded a page", executable.display()),
                        "",
                    );
                    for failure in &failures {
                        self.report(
                            "passed over",
                            Verdict::Note,
                            Failure::in_full(failure),
                            &chooser.remedy(failure),
                        );
                    }
                    return;
                }
                Err(failure) => failures.push(failure),
            }
        }
        self.outcome("chrome", Err(chooser.none_started(&failures)));
    }
}

/// Gives the browser's version.
async fn try_browser(executable: &Path, config: &Config, trials: &Path) -> Result<String, Failure> {
    if let Some(failure) = Failure::foreseen(executable, trials) {
        return Err(failure);
    }
    let mut chosen = flags::defaults(true, true);
    chosen.extend(flags::against_downloads(false));
    chosen.extend(config.chrome_args.iter().cloned());
    let launch = Launch {
        executable: executable.to_owned(),
        flags: chosen,
        ..Launch::default()
    };
    let instance = Instance::at(trials.join(random_hex::<6>()));

    let outcome = run(&instance, &launch, config.launch_timeout_seconds.duration()).await;
    let outcome =
        outcome.map_err(|symptom| Failure::observed(executable, symptom, &instance.stderr()));
    let grace = if outcome.is_ok() {
        EXIT_GRACE
    } else {
        Duration::ZERO
    };
    remove(instance, grace).await;
    outcome
}

async fn run(instance: &Instance, launch: &Launch, timeout: Duration) -> Result<String, Symptom> {
    let (child, Pipe { reader, writer }) =
        instance.start(launch, &instance.throwaway_profile(), false)?;
    let exit = Exit::of_child(child);
    let mut cdp = Cdp::over_pipe(WatchedReader::new(reader)?, writer);
    let loading = async {
        match load_a_page(&mut cdp).await {
            Ok(version) => Ok(version),
            // The exit, or else the timeout, says more.
            Err(CdpError::Closed) => std::future::pending().await,
            Err(error) => Err(Symptom::PageRefused(error.to_string())),
        }
    };
    tokio::select! {
        loaded = loading => loaded,
        Some(status) = exit.wait() => Err(Symptom::Exited(status)),
        () = instance.until_debugging_is_refused() => Err(Symptom::PipeNotServed),
        () = tokio::time::sleep(timeout) => Err(Symptom::NoPage(timeout)),
    }
}

async fn load_a_page(cdp: &mut Cdp<impl Transport>) -> Result<String, CdpError> {
    let version: Value = cdp.call("Browser.getVersion", json!({})).await?;
    let tab = cdp.open_tab("about:blank").await?;
    let session = cdp.attach(&tab).await?;
    let page = json!({"url": format!("data:text/html,<title>{TITLE}</title>")});
    let navigated: Value = cdp.call_in(&session, "Page.navigate", page).await?;
    if let Some(error) = navigated["errorText"].as_str() {
        let message = error.to_owned();
        return Err(CdpError::Refused(Refusal { code: 0, message }));
    }
    while cdp.evaluate(&session, "document.title").await? != TITLE {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(version["product"]
        .as_str()
        .unwrap_or("of an unknown version")
        .to_owned())
}

/// Removes what an interrupted doctor left.
async fn remove_abandoned(trials: &Path) {
    for name in subfolders(trials) {
        let instance = Instance::at(trials.join(name));
        if instance
            .process()
            .is_some_and(|process| !process.is_alive())
        {
            remove(instance, Duration::ZERO).await;
        }
    }
}

async fn remove(instance: Instance, grace: Duration) {
    if let Err(error) = in_background(move || instance.remove(grace)).await {
        tabmux_base::terminal::note(format!(
            "warning: cannot remove the profile of the test page: {error}"
        ));
    }
}
