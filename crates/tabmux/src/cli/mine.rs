//! `tabmux mine`

use std::{
    fs,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use tabmux_base::{
    dialog,
    home::Home,
    problem::{Code, Context, Problem, Result},
};
use tabmux_os::Os;

use super::{load_config, output::say};
use crate::{everyday, everyday::Everyday, setup::desktop::watch_file};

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
    match (args, Everyday::running(&config)) {
        (Args::Start { .. }, Some(chrome)) => {
            let next = if chrome.is_silent {
                "It shows no debugging bar."
            } else {
                "A flag applies only at the start. Quit it, then run this again."
            };
            return Err(Problem::new(
                Code::Conflict,
                format!(
                    "your Chrome is running already (pid {})",
                    chrome.process.pid
                ),
                next,
            ));
        }
        (Args::Start { urls } | Args::Open { urls }, _) => {
            everyday::start(home, &config, &[vec!["--".to_owned()], urls].concat())?
        }
        (
            Args::Offer,
            None
            | Some(Everyday {
                is_silent: true, ..
            }),
        ) => say("No Chrome of yours is running with the debugging bar."),
        (Args::Offer, Some(chrome)) => {
            let text = "Chrome shows a debugging bar while agents work in it. Restart it without that? Your tabs come back.";
            let answer = dialog::question(Os::CURRENT, text)
                .status()
                .or_explain("cannot show the question", "Install zenity or kdialog.")?;
            if answer.success() {
                chrome.process.interrupt();
                let asked = Instant::now();
                while chrome.process.is_alive() && asked.elapsed() < Duration::from_secs(60) {
                    std::thread::sleep(Duration::from_millis(100));
                }
                everyday::start(home, &config, &["--restore-last-session".to_owned()])?;
            }
        }
    }
    Ok(())
}

/// Makes the offer if the watch is on, once for each Chrome process however many profiles it has.
pub fn watch(home: &Home, chrome: &Everyday) {
    if chrome.is_silent || !watch_file(home).exists() {
        return;
    }
    let (dir, name) = (
        home.dir.join("offered"),
        hex::encode(super::output::word(&chrome.process)),
    );
    let older = fs::read_dir(&dir)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_name() != *name);
    older.for_each(|entry| _ = fs::remove_file(entry.path()));
    if let (Ok(_), Ok(program)) = (
        fs::create_dir_all(&dir).and_then(|()| fs::File::create_new(dir.join(&name))),
        std::env::current_exe(),
    ) {
        let mut command = Command::new(program);
        command
            .args(["mine", "offer"])
            .stdin(Stdio::null())
            .stdout(Stdio::null());
        _ = tabmux_os::spawn_detached(command);
    }
}
