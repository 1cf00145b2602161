//! The browsers that are running, from the process list alone.

use std::{collections::BTreeSet, fs, path::Path};

use tabmux_os::ProcessInfo;

use crate::program_names::is_browser;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Running {
    pub count: usize,
    /// The debugging ports that they have open.
    pub ports: BTreeSet<u16>,
}

impl Running {
    /// Reads the process list. Blocks.
    pub fn now() -> Self {
        Self::among(&tabmux_os::processes_named(is_browser))
    }

    fn among(processes: &[ProcessInfo]) -> Self {
        let mut running = Self::default();
        for process in processes {
            // Chrome on Linux joins its arguments with spaces, so they are read as one line everywhere.
            let line = process.args.join(" ");
            let is_helper = line.contains(" --type=") || line.contains(" -contentproc");
            if is_helper {
                continue;
            }
            // Other helpers, and the real browser behind a wrapper script, are children of a process that counts.
            let parent_counts = processes
                .iter()
                .any(|other| process.parent == Some(other.process.pid));
            if !parent_counts {
                running.count += 1;
            }
            if let Some(port) = debugging_port(&line) {
                running.ports.insert(port);
            }
        }
        running
    }
}

fn debugging_port(line: &str) -> Option<u16> {
    let requested = leading_port(flag_value(line, "--remote-debugging-port")?)?;
    if requested != 0 {
        return Some(requested);
    }
    // Chrome has picked a port itself. It writes that into the profile, unless it is still starting.
    let value = flag_value(line, "--user-data-dir=")?;
    let profile = value.split(" about:").next()?;
    let picked = fs::read_to_string(Path::new(profile).join("DevToolsActivePort")).ok()?;
    leading_port(&picked)
}

/// The text from the end of `flag` to the next flag.
fn flag_value<'a>(line: &'a str, flag: &str) -> Option<&'a str> {
    let (_, rest) = line.split_once(flag)?;
    let value = rest.split(" -").next()?;
    Some(value.trim())
}

/// The text's first word, if that is a port number.
fn leading_port(text: &str) -> Option<u16> {
    let word = text.trim_start_matches('=').split_whitespace().next()?;
    word.parse().ok()
}
