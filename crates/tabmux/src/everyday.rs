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

pub struct Everyday {
    pub process: Process,
    /// `None` is its usual one.
    pub data_dir: Option<PathBuf>,
    pub is_silent: bool,
}

impl Everyday {
    fn of(info: &ProcessInfo) -> Option<Self> {
        // Chrome on Linux joins its arguments with spaces.
        let line = info.args.join(" ");
        let rest = line.split_once("--user-data-dir=").map(|(_, rest)| rest);
        let mut ends = rest.into_iter().flat_map(|rest| {
            rest.match_indices(' ')
                .map(|(at, _)| at)
                .chain([rest.len()])
                .map(|at| &rest[..at])
        });
        let data_dir = ends
            .rfind(|path| Path::new(path).is_dir())
            .or(rest)
            .map(PathBuf::from);
        let is_main = tabmux_guard::is_chromium(&info.name) && !line.contains(" --type=");
        is_main.then(|| Self {
            process: info.process,
            data_dir,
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
        // Its lock names it. Windows has no such link.
        let locked_by = std::fs::read_link(dir.join("SingletonLock"))
            .ok()
            .and_then(|link| link.to_str()?.rsplit('-').next()?.parse().ok());
        let is_it = |chrome: &Self| match Os::CURRENT {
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
    let unusual = config
        .main_chrome_dir
        .as_ref()
        .filter(|dir| Config::usual_chrome_dirs().all(|usual| usual != **dir));
    command
        .arg(SILENT_FLAG)
        .args(unusual.map(|dir| format!("--user-data-dir={}", dir.display())))
        .args(more);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    tabmux_os::spawn_detached(command).map(drop).or_explain(
        format!("cannot start {}", chrome.display()),
        "Check `chrome` with `tabmux config`.",
    )
}
