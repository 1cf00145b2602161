//! `tabmux sign-in`
//!
//! Some sites, Google above all, refuse a sign-in from a Chrome that is being debugged. So this opens a kept browser's
//! profile in a Chrome that is not, and that the daemon knows nothing of.

use std::{
    io::{self, Read, Seek},
    path::Path,
    process::ExitStatus,
    time::{Duration, Instant},
};

use tabmux_accounts::badge::Badge;
use tabmux_api::{
    client::{Client, Start, answered},
    remote::Remote,
    types::{LeaseKind, LeaseRequest, SignInPlan},
};
use tabmux_base::{
    chrome_choice,
    chrome_choice::{Chooser, Failure, Symptom},
    files,
    home::Home,
    link_memory,
    name::Name,
    problem::{Code, Context, Problem, Result},
    sign_in,
    sign_in::{copied_sites, note_copied_sites},
};
use tabmux_chrome::{Exit, Launch};
use tabmux_os::{Os, Process};
use url::Url;

use super::{
    load_config,
    output::{self, say},
};
use crate::environment::{chrome_variables, desktop};

/// A Chrome that fails sooner than this did not start, so another browser may be tried.
const START_TIME: Duration = Duration::from_secs(5);
const WRITABLE: &str = "Check that the disk has room.";

#[derive(clap::Args)]
pub struct Args {
    /// The page to sign in at
    #[arg(value_name = "URL", value_parser = page_address)]
    url: Url,
    /// The kept browser, which is made if it is new
    #[arg(long, value_name = "NAME")]
    browser: Name,
}

pub async fn run(home: &Home, Args { url, browser }: Args) -> Result<()> {
    if Remote::from_env()?.is_some() || link_memory::is_expected(home) {
        let error = "signing in opens a window where the browser's profile is, and that is on another machine";
        return Err(Problem::invalid(
            error,
            "Run this there, or use `tabmux ask` from a lease.",
        ));
    }
    let config = load_config(home)?;
    let env = tabmux_chrome::own_env();
    if Os::CURRENT == Os::Linux && !tabmux_chrome::has_display(Os::CURRENT, &env) {
        return Err(Problem::invalid(
            "signing in opens a window, and there is no display",
            "Run it on your desktop.",
        ));
    }
    let _reserved = sign_in::reserve(home, &browser).await?;
    let plan = release(home, &browser).await?;
    chrome_choice::require_unopened(
        &plan.profile,
        &browser,
        "Sign in there, or quit that Chrome first.",
    )?;

    let is_new = !plan.profile.exists();
    let badge = Badge::new(&browser, &config);
    output::note(format!(
        "opening browser {browser}. Sign in, and then {}.",
        how_to_finish(Os::CURRENT)
    ));
    let chooser = Chooser {
        config: &config,
        config_file: &home.config_file,
        env: &env,
    };
    let outcome = open(&plan, &url, &badge, chooser).await;
    badge.remove();
    match outcome {
        Ok(status) if status.success() => {
            say(format!(
                "Browser {browser} keeps what you signed in to. Agents get it with:"
            ));
            say(format!("  tabmux up --browser {browser}"));
            say(format!(
                "  tabmux up --sites {} --from browser:{browser}",
                url.host_str().unwrap_or_default()
            ));
            Ok(())
        }
        Ok(status) => Err(Problem::new(
            Code::ChromeFailed,
            format!("Chrome ended badly ({status}), and may not have saved its last 30 seconds"),
            "Run this again to see whether you are signed in.",
        )),
        Err(problem) => {
            if is_new {
                files::remove_tree(&plan.profile)
                    .or_explain("cannot remove the empty profile", WRITABLE)?;
            }
            Err(problem)
        }
    }
}

/// Takes an address as people type it: with no scheme it is https, or http on this machine.
fn page_address(text: &str) -> Result<Url, String> {
    let text = text.trim();
    let parse = |text: &str| {
        Url::parse(text)
            .map_err(|why| format!("{why}; expected one like https://example.com/login"))
    };
    let mut url = if text.contains("://") {
        parse(text)?
    } else {
        parse(&format!("https://{text}"))?
    };
    if !["http", "https"].contains(&url.scheme()) {
        return Err("only http and https pages can be signed in to".to_owned());
    }
    let is_local = url
        .host_str()
        .is_some_and(|host| ["localhost", "127.0.0.1", "[::1]"].contains(&host));
    if is_local && !text.contains("://") {
        url = parse(&format!("http://{text}"))?;
    }
    Ok(url)
}

/// Chrome on macOS runs on with no window. On Windows, closing the last window deletes the session cookies.
fn how_to_finish(os: Os) -> &'static str {
    match os {
        Os::Linux => "close its window",
        Os::MacOs => "quit it with Cmd-Q",
        Os::Windows => {
            "choose Exit in its menu; closing the window loses logins that last for one session"
        }
    }
}

/// Has the daemon close the browser, and say how its profile is opened.
async fn release(home: &Home, browser: &Name) -> Result<SignInPlan> {
    let request = LeaseRequest {
        browser: Some(browser.clone()),
        keep: true,
        headless: Some(false),
        config_file: home.named_config(),
        env: desktop(),
        chrome_env: chrome_variables(),
        ..LeaseRequest::new(LeaseKind::Up, browser.clone())
    };
    let client = Client {
        home,
        start: Start::Always,
    };
    answered(output::waiting("the browser to close", client.post("sign-in", &request)).await)
}

/// Tries each candidate, and returns when one that has started exits.
async fn open(
    plan: &SignInPlan,
    url: &Url,
    badge: &Badge,
    chooser: Chooser<'_>,
) -> Result<ExitStatus> {
    let mut failures: Vec<Failure> = Vec::new();
    for executable in [&plan.launch.executable].into_iter().chain(&plan.fallbacks) {
        if let Some(failure) = failures.last() {
            output::note(chooser.notice(failure, executable));
        }
        if let Some(failure) = Failure::foreseen(executable, &plan.profile) {
            failures.push(failure);
            continue;
        }
        let launch =
            prepare(plan, executable, badge).or_explain("cannot write to the profile", WRITABLE)?;
        match show_window(&launch, &plan.profile, url).await {
            Ok(status) => {
                chrome_choice::remember(&plan.profile, executable)
                    .or_explain("cannot write to the profile", WRITABLE)?;
                return Ok(status);
            }
            Err((symptom, stderr)) => {
                failures.push(Failure::observed(executable, symptom, &stderr))
            }
        }
    }
    Err(chooser.none_started(&failures))
}

fn prepare(plan: &SignInPlan, executable: &Path, badge: &Badge) -> io::Result<Launch> {
    let mut launch = Launch {
        executable: executable.to_owned(),
        ..plan.launch.clone()
    };
    launch
        .flags
        .retain(|flag| flag != "--disable-popup-blocking");
    // An extension could otherwise keep Chrome running after its last window.
    launch.flags.push("--disable-background-mode".to_owned());
    if let Some(notice) = badge.use_app(&mut launch) {
        output::note(notice);
    }
    badge.mark_profile(&mut launch, &plan.profile);
    note_copied_sites(&plan.profile, &copied_sites(&plan.profile))?;
    sign_in::mark(&plan.profile)?;
    sign_in::keep_session_cookies(&mut launch, &plan.profile)?;
    Ok(launch)
}

/// The error is for a Chrome that did not start: what was seen, and its stderr.
async fn show_window(
    launch: &Launch,
    profile: &Path,
    url: &Url,
) -> Result<ExitStatus, (Symptom, String)> {
    let not_started = |error: io::Error| (Symptom::NotSpawned(error), String::new());
    let interrupted = tabmux_os::termination().map_err(not_started)?;
    let mut stderr = tempfile::tempfile().map_err(not_started)?;
    let mut command = launch
        .window_command(profile, &[url.to_string()])
        .map_err(not_started)?;
    // Chrome saves its profile at one interrupt and dies at two, so the terminal's Ctrl-C must reach only us.
    tabmux_os::leave_process_group(&mut command);
    let child = command
        .stderr(stderr.try_clone().map_err(not_started)?)
        .spawn()
        .map_err(not_started)?;
    let started = Instant::now();
    let process = Process::of(child.id());
    let exit = Exit::of_child(child);

    let status = tokio::select! {
        status = exit.wait() => status,
        () = interrupted => {
            if let Some(process) = process {
                process.interrupt();
            }
            output::waiting("Chrome to save its profile", exit.wait()).await
        }
    };
    let status =
        status.ok_or_else(|| not_started(io::Error::other("its exit could not be awaited")))?;
    if status.success() || started.elapsed() > START_TIME {
        return Ok(status);
    }
    let mut printed = Vec::new();
    stderr
        .rewind()
        .and_then(|()| stderr.read_to_end(&mut printed))
        .map_err(not_started)?;
    Err((
        Symptom::Exited(status),
        String::from_utf8_lossy(&printed).into_owned(),
    ))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn an_address_is_taken_as_people_type_it() {
        for (typed, meant) in [
            (" GitHub.com/login\r\n", Some("https://github.com/login")),
            (
                "HTTP://intranet:8080/a?b=c",
                Some("http://intranet:8080/a?b=c"),
            ),
            ("LocalHost:3000", Some("http://localhost:3000/")),
            ("https://localhost:3000", Some("https://localhost:3000/")),
            ("file:///etc/passwd", None),
            ("javascript:alert(1)", None),
            ("", None),
        ] {
            assert_eq!(
                page_address(typed).ok().as_ref().map(Url::as_str),
                meant,
                "{typed}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), ..Default::default() })]

        #[test]
        fn whatever_is_accepted_is_a_web_page_and_no_flag(text in "(--|https?://|[a-z]+:)?\\PC{0,30}") {
            if let Ok(url) = page_address(&text) {
                prop_assert!(url.as_str().starts_with("http://") || url.as_str().starts_with("https://"));
            }
        }
    }
}
