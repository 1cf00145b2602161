//! The words of the two notices. They state facts, since a model distrusts text that reads as an order.

use crate::{Running, reading::Findings};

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
    /// For the agent.
    pub context: String,
}

const LONGEST_FIX: usize = 600;

pub(crate) fn browser(line: &str, found: &Findings, running: &Running, count: usize) -> Notice {
    let launch = found
        .launches
        .iter()
        .find(|launch| launch.repeated.is_some())
        .unwrap_or(&found.launches[0]);
    let browsers = match running.count {
        1 => "1 browser is".to_owned(),
        count => format!("{count} browsers are"),
    };
    let situation = format!(
        "{launch} starts a browser. It is launch {count} of this session, and {browsers} running."
    );
    let mut lines = vec![format!(
        "tabmux (browser): {situation} Nothing is blocked, and this is said once."
    )];
    if found.attaches {
        lines.push("It probes for a browser and launches one if none answers. That fallback leaves a browser behind whenever the probe fails; failing with an error does not.".to_owned());
    }
    for port in running.ports.iter().take(5) {
        lines.push(format!("Debugging port {port} is open: chromium.connectOverCDP(\"http://127.0.0.1:{port}\") attaches to it, with all of its tabs."));
    }
    let mut places: Vec<_> = found
        .launches
        .iter()
        .filter_map(|launch| launch.fix)
        .collect();
    places.sort_unstable();
    places.dedup();
    if !places.is_empty() {
        lines.push(format!(
            "This runs the same thing in a shared Chrome, and cleans up however it ends:\n{}",
            fixed(line, &places)
        ));
    }
    let attach = found.launches.iter().any(|launch| launch.fix.is_none());
    if attach {
        lines.push("`tabmux run` cannot share such a launch. The way to avoid it is to attach: `tabmux up` prints a URL for chromium.connectOverCDP or any CDP client, where one browser serves the whole task with a page for each item.".to_owned());
    }
    if launch.what == "playwright test" {
        lines.push("With --workers=1 the runner uses one browser.".to_owned());
    }
    let remedy = if attach {
        "Attaching to `tabmux up` would avoid it."
    } else {
        "`tabmux run` would share one."
    };
    Notice {
        topic: Topic::Browser,
        headline: format!("tabmux (browser): {situation} {remedy}"),
        context: lines.join("\n"),
    }
}

/// The command with `tabmux run` put in. Of a long one, only the lines that change.
fn fixed(line: &str, places: &[usize]) -> String {
    const RUN: &str = "tabmux run -- ";
    let mut text = line.to_owned();
    places.iter().rev().for_each(|at| text.insert_str(*at, RUN));
    if text.len() <= LONGEST_FIX {
        return text;
    }
    let changed = text
        .lines()
        .filter_map(|line| Some(&line[line.find(RUN)?..]))
        .take(3);
    changed
        .map(|line| format!("{} …", &line[..line.floor_char_boundary(LONGEST_FIX)]))
        .collect::<Vec<_>>()
        .join("\n")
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
