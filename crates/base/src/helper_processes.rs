//! The helper processes that some tools leave running between their commands, and the folder that keeps one lease's
//! apart from all others.
//!
//! Such a tool looks for its helper by a socket in a folder, and starts one if there is none. The helper connects to the
//! browser that it is first given, and never exits. So `tabmux run` gives each lease a folder of its own, and the
//! lease's end stops the helpers that were started with that folder.

use std::{
    fs, io,
    path::PathBuf,
    time::{Duration, Instant},
};

use tabmux_os::{Process, ProcessInfo};

use crate::{files, home::Home, name::Name};

/// Holds the folder's name in everything that `tabmux run` starts.
pub const VARIABLE: &str = "TABMUX_HELPERS";
/// How long a helper gets to exit by itself.
const GRACE: Duration = Duration::from_secs(1);

pub struct HelperFolder {
    name: Name,
    dir: PathBuf,
}

/// The name of a lease's folder. It shows in lists of processes, and tells nothing of the secret.
pub fn folder_name(secret: &str) -> Name {
    let digest = sha1_smol::Sha1::from(secret).digest().to_string();
    digest[..12].parse().expect("hex digits are a name")
}

impl HelperFolder {
    pub fn new(home: &Home, name: Name) -> Self {
        Self {
            dir: home.dir.join("helpers").join(name.folded()),
            name,
        }
    }

    /// Gives a path to the folder that is short enough for the sockets in it. Blocks.
    pub fn create(&self) -> io::Result<PathBuf> {
        tabmux_os::create_private_dir(&self.dir)?;
        tabmux_os::short_alias(&self.dir, &self.name.folded())
    }

    /// Stops the helpers, and removes the folder. Blocks.
    pub fn clear(&self) {
        if !self.dir.is_dir() {
            return;
        }
        // Most commands start no helper, and then the folder is empty and no process needs to be looked at.
        if fs::remove_dir(&self.dir).is_err() {
            stop_all(&self.helpers());
        }
        let removed = files::remove_tree(&self.dir)
            .and_then(|()| tabmux_os::remove_short_alias(&self.dir, &self.name.folded()));
        if let Err(error) = removed {
            tracing::warn!("cannot remove {}: {error}", self.dir.display());
        }
    }

    /// A command may also have left a server or the like running, which is not tabmux's to stop.
    fn helpers(&self) -> Vec<Process> {
        let mut helpers = Vec::new();
        for info in tabmux_os::processes_named(|_| true) {
            if is_helper(&info) && info.process.has_variable(VARIABLE, &self.name.folded()) {
                helpers.push(info.process);
            }
        }
        helpers
    }
}

/// Whether this is the helper of agent-browser, playwright-cli or browser-use.
fn is_helper(info: &ProcessInfo) -> bool {
    info.name.starts_with("agent-browser")
        || info
            .args
            .iter()
            .any(|arg| arg.ends_with("cliDaemon.js") || arg == "browser_harness.daemon")
}

fn stop_all(processes: &[Process]) {
    for process in processes {
        process.interrupt();
    }
    let deadline = Instant::now() + GRACE;
    while Instant::now() < deadline && processes.iter().any(|process| process.is_alive()) {
        std::thread::sleep(Duration::from_millis(10));
    }
    for process in processes {
        process.kill();
    }
}
