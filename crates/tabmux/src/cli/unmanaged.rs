//! Tells of the browsers that a command under `tabmux run` starts past tabmux, as one does that knows its browser's path.
//!
//! The command takes the place of `tabmux run`, so a process of its own watches. That has the command's stderr, and
//! exits with the command.

use std::{
    collections::BTreeSet,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tabmux_api::{
    events::{self, Event, Row},
    types::LeaseGrant,
};
use tabmux_base::{
    home::Home,
    name::Name,
    problem::{Context, Result},
    program,
};
use tabmux_os::{Process, ProcessInfo};

use super::{allow, block_on, output};

/// No browser starts and loads a page within this time.
const INTERVAL: Duration = Duration::from_millis(200);
/// With no fence and no login at stake, a run that has lasted this long is looked at less often.
const EARLY: Duration = Duration::from_secs(10);
const LATER_INTERVAL: Duration = Duration::from_secs(2);

const REMEDY: &str = "Have the tool start $CHROME_BIN, and no channel or path of its own: \
    executablePath in Playwright and Puppeteer, binary_location or setChromeBinaryPath in Selenium. \
    To keep the browser that it has now, set CHROME_BIN to that one before `tabmux run`.";

#[derive(clap::Args)]
pub struct Args {
    /// The command's pid
    pid: u32,
    /// The run's session
    session: Name,
    /// Whether the run has a fence or logins
    #[arg(long)]
    confined: bool,
    /// For a run with a fence, when it began
    #[arg(long)]
    fenced_since: Option<Timestamp>,
}

/// Call this in the process that is about to become the command.
pub fn start_watching(home: &Home, grant: &LeaseGrant) -> Result<()> {
    let mut command = Command::new(program::lasting_path(home)?);
    command.arg("watch-run");
    let settings = &grant.settings;
    if !settings.only.is_empty() || settings.proxy.is_some() || !grant.logins.is_empty() {
        command.arg("--confined");
    }
    if !grant.settings.only.is_empty() {
        command.arg(format!("--fenced-since={}", Timestamp::now()));
    }
    command
        .arg("--")
        .arg(std::process::id().to_string())
        .arg(grant.settings.session.to_string());
    command.stdin(Stdio::null()).stdout(Stdio::null());
    tabmux_os::spawn_detached(command)
        .or_explain("cannot watch the command", "Check the limit on processes.")?;
    Ok(())
}

pub fn run(home: &Home, args: Args) -> Result<()> {
    // Whoever waits for one of the command's other pipes to close must not wait for this process.
    tabmux_os::prepare_daemon_process(true);
    if let Some(command) = Process::of(args.pid) {
        watch(home, command, &args);
    }
    match args.fenced_since {
        Some(start) => block_on(allow::tell_of_blocks(home, &args.session, start)),
        None => Ok(()),
    }
}

/// Returns when the command has exited.
fn watch(home: &Home, command: Process, args: &Args) {
    let started = Instant::now();
    let mut told = BTreeSet::new();
    let mut interval = INTERVAL;
    while !command.exits_within(interval) {
        let browsers = tabmux_os::processes_named(tabmux_guard::is_browser);
        for browser in browsers {
            let is_new = !told.contains(&browser.name) && matters(&browser, home, args.confined);
            if is_new && is_started_by(&browser, command) {
                tell(home, &browser, args);
                told.insert(browser.name);
            }
        }
        if !args.confined && started.elapsed() > EARLY {
            interval = LATER_INTERVAL;
        }
    }
}

/// Whether this is a browser's main process, of a kind that the run's caller would have expected to be tabmux's.
fn matters(browser: &ProcessInfo, home: &Home, confined: bool) -> bool {
    // Chrome on Linux joins its arguments with spaces, so they are read as one line everywhere.
    let line = browser.args.join(" ");
    let is_helper = line.contains(" --type=") || line.contains(" -contentproc");
    // The stand-in may be run by Chrome's name, as a program or as a script.
    let mut programs = browser.args.iter().take(2);
    let is_stand_in = programs.any(|program| Path::new(program).starts_with(&home.dir));
    if line.is_empty()
        || is_helper
        || is_stand_in
        || line.ends_with(" --version")
        || line.ends_with(" --product-version")
    {
        return false;
    }
    confined || (tabmux_guard::is_chromium(&browser.name) && line.contains("--remote-debugging-"))
}

fn is_started_by(browser: &ProcessInfo, command: Process) -> bool {
    if browser.process == command {
        return true;
    }
    for ancestor in tabmux_os::ancestors_of(browser.process.pid) {
        if ancestor.process == command {
            return true;
        }
        // A command that is a container's first process is above the daemon too.
        let is_daemon = ancestor.args.get(1).is_some_and(|word| word == "serve")
            && ancestor.name.starts_with("tabmux");
        if is_daemon || tabmux_guard::is_browser(&ancestor.name) {
            return false;
        }
    }
    false
}

fn tell(home: &Home, browser: &ProcessInfo, args: &Args) {
    let ProcessInfo { process, name, .. } = browser;
    let lack = if args.confined {
        "It is NOT fenced, and has none of this run's logins."
    } else {
        "It shares nothing."
    };
    let remedy = if tabmux_guard::is_chromium(name) {
        REMEDY
    } else {
        "tabmux serves only Chromium."
    };
    output::warn(format!(
        "this command has started {name} (pid {}) outside tabmux. {lack} {remedy}",
        process.pid
    ));
    let event = Event::Unmanaged {
        session: args.session.clone(),
        program: name.clone(),
        pid: process.pid,
        confined: args.confined,
    };
    events::append(&home.events_file(), &Row::now(event, None));
}
