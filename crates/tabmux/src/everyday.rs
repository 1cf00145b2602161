//! The process of the person's everyday Chrome, and the flag that hides its debugging bar.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use tabmux_base::{
    chrome_choice::Purpose,
    config::Config,
    home::Home,
    problem::{Context, Result},
};
use tabmux_os::{Os, Process, ProcessInfo};

pub const SILENT_FLAG: &str = "--silent-debugger-extension-api";

pub struct EverydayChrome {
    pub process: Process,
    /// `None` is its usual one.
    pub data_dir: Option<PathBuf>,
    pub is_silent: bool,
}

impl EverydayChrome {
    fn of(info: &ProcessInfo) -> Option<Self> {
        // Chrome on Linux joins its arguments with spaces.
        let line = info.args.join(" ");
        let is_helper = line.contains(" --type=");
        if !tabmux_guard::is_chromium(&info.name) || is_helper {
            return None;
        }
        Some(Self {
            process: info.process,
            data_dir: data_dir_in(&line),
            is_silent: line.contains(SILENT_FLAG),
        })
    }

    /// The Chrome that started this process.
    pub fn above() -> Option<Self> {
        tabmux_os::ancestors()
            .take(3)
            .find_map(|info| Self::of(&info))
    }

    /// The Chrome that runs on `main_chrome_dir`.
    pub fn running(config: &Config) -> Option<Self> {
        let dir = config.main_chrome_dir();
        let all = tabmux_os::processes_named(tabmux_guard::is_chromium);
        let locked_by = pid_in_lock(&dir);
        let is_it = |chrome: &Self| match Os::CURRENT {
            // Windows has no lock that names the process.
            Os::Windows => chrome.data_dir.as_ref().is_none_or(|its| *its == dir),
            _ => locked_by == Some(chrome.process.pid),
        };
        all.iter().filter_map(Self::of).find(is_it)
    }
}

/// Starts it without the debugging bar. If it is running, Chrome hands the arguments to that one.
pub fn start(home: &Home, config: &Config, more: &[String]) -> Result<()> {
    let chrome = config.find_chrome(&tabmux_chrome::own_env(), home, Purpose::Everyday)?;
    let mut command = Command::new(&chrome);
    command.arg(SILENT_FLAG);
    if let Some(dir) = &config.main_chrome_dir
        && Config::usual_chrome_dirs().all(|usual| usual != *dir)
    {
        command.arg(format!("--user-data-dir={}", dir.display()));
    }
    command.args(more);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    tabmux_os::spawn_detached(command).or_explain(
        format!("cannot start {}", chrome.display()),
        "Check `chrome` with `tabmux config`.",
    )?;
    Ok(())
}

/// The path may have spaces in it, so the longest run of words that is a folder counts.
fn data_dir_in(command_line: &str) -> Option<PathBuf> {
    let (_, rest) = command_line.split_once("--user-data-dir=")?;
    let mut candidate = rest;
    while !Path::new(candidate).is_dir() {
        match candidate.rsplit_once(' ') {
            Some((shorter, _)) => candidate = shorter,
            None => return Some(rest.into()),
        }
    }
    Some(candidate.into())
}

/// Chrome's lock is a symlink to `HOST-PID`.
fn pid_in_lock(data_dir: &Path) -> Option<u32> {
    let target = std::fs::read_link(data_dir.join("SingletonLock")).ok()?;
    let pid = target.to_str()?.rsplit('-').next()?;
    pid.parse().ok()
}
