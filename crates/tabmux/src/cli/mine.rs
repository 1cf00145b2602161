//! `tabmux mine`

use std::{
    fs, io,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use tabmux_base::{
    config::Config,
    dialog, files,
    home::Home,
    problem::{Context, Problem, Result},
};
use tabmux_os::Os;

use super::{load_config, output::say};
use crate::{everyday, everyday::EverydayChrome, setup::desktop::watch_file, text::word};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Start your everyday Chrome so that it shows no debugging bar. Refuses if it is running
    Start {
        /// Pages to open
        urls: Vec<String>,
    },
    /// The same, but a Chrome that is running opens the pages. The launcher runs this
    Open {
        /// Pages to open
        urls: Vec<String>,
    },
    /// Ask whether to restart a Chrome that has the bar, with its tabs. The watch runs this
    Offer,
}

pub fn run(home: &Home, args: Args) -> Result<()> {
    let config = load_config(home)?;
    match args {
        Args::Start { urls } => match EverydayChrome::running(&config) {
            Some(chrome) => Err(already_running(&chrome)),
            None => open(home, &config, urls),
        },
        Args::Open { urls } => open(home, &config, urls),
        Args::Offer => offer_restart(home, &config),
    }
}

/// Makes the offer if the watch is on, once for each Chrome process however many profiles it has.
pub fn watch(home: &Home, chrome: &EverydayChrome) {
    if chrome.is_silent || !watch_file(home).exists() {
        return;
    }
    // The offer is a courtesy, and the host that makes it has nobody to tell of a failure.
    _ = start_offer_once(home, chrome);
}

/// Fails if another profile's host has made the offer for this Chrome.
fn start_offer_once(home: &Home, chrome: &EverydayChrome) -> io::Result<()> {
    let dir = home.dir.join("offered");
    let mark = hex::encode(word(&chrome.process));
    fs::create_dir_all(&dir)?;
    for entry in fs::read_dir(&dir)?.flatten() {
        if entry.file_name() != *mark {
            files::remove_file_or_log(&entry.path());
        }
    }
    fs::File::create_new(dir.join(&mark))?;
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["mine", "offer"])
        .stdin(Stdio::null())
        .stdout(Stdio::null());
    tabmux_os::spawn_detached(command)?;
    Ok(())
}

fn already_running(chrome: &EverydayChrome) -> Problem {
    let next = if chrome.is_silent {
        "It shows no debugging bar."
    } else {
        "A flag applies only at the start. Quit it, then run this again."
    };
    let pid = chrome.process.pid;
    Problem::conflict(format!("your Chrome is running already (pid {pid})"), next)
}

fn open(home: &Home, config: &Config, urls: Vec<String>) -> Result<()> {
    // After this, Chrome takes no address for a flag.
    let mut args = vec!["--".to_owned()];
    args.extend(urls);
    everyday::start(home, config, &args)
}

fn offer_restart(home: &Home, config: &Config) -> Result<()> {
    let chrome = match EverydayChrome::running(config) {
        Some(chrome) if !chrome.is_silent => chrome,
        _ => {
            say("No Chrome of yours is running with the debugging bar.");
            return Ok(());
        }
    };
    let text = "Chrome shows a debugging bar while agents work in it. Restart it without that? Your tabs come back.";
    let answer = dialog::question(Os::CURRENT, text)
        .status()
        .or_explain("cannot show the question", "Install zenity or kdialog.")?;
    if !answer.success() {
        return Ok(());
    }
    chrome.process.interrupt();
    let asked = Instant::now();
    while chrome.process.is_alive() && asked.elapsed() < Duration::from_secs(60) {
        std::thread::sleep(Duration::from_millis(100));
    }
    everyday::start(home, config, &["--restore-last-session".to_owned()])
}
