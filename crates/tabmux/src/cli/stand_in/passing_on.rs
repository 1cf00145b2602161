//! The launches that tabmux cannot manage, which go to the real browser as they are.

use std::{ffi::OsString, process::Command};

use tabmux_api::events::{self, Event, Row};
use tabmux_base::{
    chrome_choice::Purpose,
    home::Home,
    name::Name,
    problem::{Problem, Result},
};
use tabmux_chrome::Unshareable;

use super::{run_above, standing_lease_above, wanted};
use crate::cli::{block_on, list, load_config, output};

/// Returns only with an error.
pub fn pass_on(home: &Home, args: &[OsString], why: &Unshareable) -> Result<()> {
    let asks_for_version = matches!(why, Unshareable::OneShot(flag) if flag.ends_with("version"));
    if !asks_for_version && let Some(session) = block_on(confined_run(home))? {
        return Err(refuse(home, session, why));
    }
    let chrome = match wanted::displaced() {
        Some(chrome) => chrome,
        None => load_config(home)?.find_chrome(
            &tabmux_chrome::own_env(),
            home,
            Purpose::HeadlessThrowaway,
        )?,
    };
    if !matches!(why, Unshareable::OneShot(_)) {
        output::note(format!("this launch gets a Chrome outside tabmux: {why}."));
    }
    let mut command = Command::new(&chrome);
    command.args(args).env_remove(tabmux_os::STAND_IN_PATH);
    let error = tabmux_os::become_command(command);
    Err(Problem::invalid(
        format!("cannot run {}: {error}", chrome.display()),
        "Check `chrome` with `tabmux config`.",
    ))
}

/// The reason goes into the events too, since many launchers hide their browser's stderr.
fn refuse(home: &Home, session: Name, why: &Unshareable) -> Problem {
    const LACK: &str = "which would have neither the logins nor the fence of its `tabmux run`";
    let (cause, next) = match why {
        Unshareable::OneShot(_) => (
            why.to_string(),
            "Have a client do that, such as Playwright or Puppeteer, or run it with no --sites and no --only.",
        ),
        Unshareable::EverydayProfile => {
            (why.to_string(), "Give it a --user-data-dir, or --headless.")
        }
        // An event names no argument and no folder.
        Unshareable::Argument(_) | Unshareable::KeptProfile(_) => (
            "it has an argument or a profile that tabmux cannot give its Chrome".to_owned(),
            "Launch without that, or run it with no --sites and no --only.",
        ),
    };
    let event = Event::Refusal {
        session,
        browser: None,
        reason: format!("a launch needs a Chrome outside tabmux ({cause}), {LACK}. {next}"),
    };
    events::append(&home.events_file(), &Row::now(event, None));
    let error = format!("this launch needs a Chrome outside tabmux ({why}), {LACK}");
    Problem::invalid(error, next)
}

/// The session of a `tabmux run` above this process whose lease is confined, as by logins or a fence.
async fn confined_run(home: &Home) -> Result<Option<Name>> {
    let mut above: Vec<_> = tabmux_os::ancestors()
        .map(|ancestor| ancestor.process.pid)
        .collect();
    if let Some(run) = run_above() {
        above.push(run.pid);
    }
    for browser in list::fetch(home).await?.browsers {
        for lease in browser.leases {
            let is_above = lease.owner_pid.is_some_and(|pid| above.contains(&pid));
            // A daemon of an earlier release does not report `confined`.
            let is_confined =
                lease.confined || !lease.sites.is_empty() || !lease.settings.only.is_empty();
            let encloses = lease.settings.kind.encloses_launches() && is_above
                || Some(lease.id) == standing_lease_above();
            if encloses && is_confined {
                return Ok(Some(lease.settings.session));
            }
        }
    }
    Ok(None)
}
