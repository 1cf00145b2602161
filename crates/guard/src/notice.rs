//! The words of the two notices. They state facts, since a model distrusts text that reads as an order.

use std::collections::BTreeSet;

use crate::{Running, analysis::Findings};

const RUN_PREFIX: &str = "tabmux run -- ";
const MAX_FIX_BYTES: usize = 600;
const MAX_FIX_LINES: usize = 3;
const MAX_PORTS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Browser,
    Parallel,
}

impl Topic {
    pub fn name(self) -> &'static str {
        match self {
            Self::Browser => "browser",
            Self::Parallel => "parallel",
        }
    }
}

pub struct Notice {
    pub topic: Topic,
    /// One line for the person.
    pub headline: String,
    /// The whole text, for the agent.
    pub context: String,
}

/// The notice for a command `line` with at least one launch. `count` is the session's number of launches so far.
pub(crate) fn browser(line: &str, findings: &Findings, running: &Running, count: usize) -> Notice {
    let launch = findings.repeated_launch().unwrap_or(&findings.launches[0]);
    let browsers = match running.count {
        1 => "1 browser is".to_owned(),
        count => format!("{count} browsers are"),
    };
    let situation = format!(
        "tabmux (browser): {launch} starts a browser. It is launch {count} of this session, and {browsers} running."
    );

    let mut lines = vec![format!(
        "{situation} Nothing is blocked, and this is said once."
    )];
    if findings.attaches {
        let fallback = "It probes for a browser and launches one if none answers. That fallback leaves a browser \
                        behind whenever the probe fails; failing with an error does not.";
        lines.push(fallback.to_owned());
    }
    for port in running.ports.iter().take(MAX_PORTS) {
        lines.push(format!(
            "Debugging port {port} is open: chromium.connectOverCDP(\"http://127.0.0.1:{port}\") attaches to it, \
             with all of its tabs."
        ));
    }

    let mut fix_offsets = BTreeSet::new();
    let mut has_unshareable_launch = false;
    for launch in &findings.launches {
        if let Some(offset) = launch.fix_offset {
            fix_offsets.insert(offset);
        } else {
            has_unshareable_launch = true;
        }
    }
    if !fix_offsets.is_empty() {
        let fixed = with_tabmux_run(line, &fix_offsets);
        lines.push(format!(
            "This runs the same thing in a shared Chrome, and cleans up however it ends:\n{fixed}"
        ));
    }
    if has_unshareable_launch {
        let advice = "`tabmux run` cannot share such a launch. The way to avoid it is to attach: `tabmux up` prints \
                      a URL for chromium.connectOverCDP or any CDP client, where one browser serves the whole task \
                      with a page for each item.";
        lines.push(advice.to_owned());
    }
    if launch.description == "playwright test" {
        lines.push("With --workers=1 the runner uses one browser.".to_owned());
    }

    let remedy = if has_unshareable_launch {
        "Attaching to `tabmux up` would avoid it."
    } else {
        "`tabmux run` would share one."
    };
    Notice {
        topic: Topic::Browser,
        headline: format!("{situation} {remedy}"),
        context: lines.join("\n"),
    }
}

/// The command with `tabmux run` put in at each offset. Of a long command, only the lines that change are given.
fn with_tabmux_run(command: &str, offsets: &BTreeSet<usize>) -> String {
    let mut fixed = command.to_owned();
    // The last goes in first, so that the other offsets stay right.
    for offset in offsets.iter().rev() {
        fixed.insert_str(*offset, RUN_PREFIX);
    }
    if fixed.len() <= MAX_FIX_BYTES {
        return fixed;
    }

    let mut excerpts = Vec::new();
    for line in fixed.lines() {
        let Some(start) = line.find(RUN_PREFIX) else {
            continue;
        };
        let changed = &line[start..];
        let end = changed.floor_char_boundary(MAX_FIX_BYTES);
        excerpts.push(format!("{} …", &changed[..end]));
        if excerpts.len() == MAX_FIX_LINES {
            break;
        }
    }
    excerpts.join("\n")
}

pub(crate) fn parallel(what: &str) -> Notice {
    let headline = format!(
        "tabmux (parallel): `{what}` fans work out across the machine. One item at a time is safer."
    );
    let context = format!(
        "{headline} Nothing is blocked, and this is said once. Other agents share this machine, and once it swaps, parallel \
         work is slower than serial. Many connections at once can also make a small server fail in ways that look like bugs."
    );
    Notice {
        topic: Topic::Parallel,
        headline,
        context,
    }
}
