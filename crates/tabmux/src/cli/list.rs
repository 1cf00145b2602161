//! `tabmux list`

mod agent;

use tabmux_api::{
    client::{Client, Start},
    types::{BrowserKind, BrowserView, Listing},
};
use tabmux_base::{home::Home, problem::Result};

use self::agent::Agent;
use super::output::{self, printable, say, word};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    // Only a daemon reads the blocks.
    let start = if home.blocks_file().exists() {
        Start::Always
    } else {
        Start::ToAdopt
    };
    let listing = fetch_starting(home, start).await?;
    if args.json {
        output::json(&listing);
        return Ok(());
    }
    if listing.browsers.is_empty() {
        say("No browser is running. `tabmux up` starts one.");
    }
    for browser in &listing.browsers {
        print_among(browser, &listing.browsers);
    }
    for name in &listing.stopped {
        say(format!("{name}: kept, stopped"));
    }
    for block in &listing.blocked {
        say(format!(
            "Session {} is blocked. `tabmux unblock` lifts that.",
            block.session
        ));
    }
    Ok(())
}

pub async fn fetch(home: &Home) -> Result<Listing> {
    fetch_starting(home, Start::ToAdopt).await
}

async fn fetch_starting(home: &Home, start: Start) -> Result<Listing> {
    let client = Client { home, start };
    let listing = client.get("browsers").await?;
    Ok(listing.unwrap_or_else(|| Listing {
        browsers: Vec::new(),
        stopped: home.kept_browsers(),
        blocked: Vec::new(),
    }))
}

pub fn print(browser: &BrowserView) {
    print_among(browser, std::slice::from_ref(browser));
}

fn print_among(browser: &BrowserView, all: &[BrowserView]) {
    let agents = Agent::all_in(browser, all);
    // Its leases are those of commands that have launched a browser, and are shown there.
    if agents.is_empty() && !browser.leases.is_empty() && browser.pid.is_none() {
        return;
    }
    let mode = if browser.headless {
        "headless"
    } else {
        "headed"
    };
    let state = match browser.pid {
        Some(pid) => format!("pid {pid}"),
        None if browser.kind == BrowserKind::Mine => "your everyday Chrome".to_owned(),
        None => "starts when a client connects".to_owned(),
    };
    let account = match (&browser.account, &browser.device_id) {
        (Some(account), Some(id)) => format!(", account {account}, device {id}"),
        _ => String::new(),
    };
    say(format!(
        "{}: {}, {mode}, {state}{account}",
        browser.name,
        word(&browser.kind)
    ));
    if browser.leases.is_empty() {
        return say("  no leases; it closes soon");
    }
    if agents.is_empty() {
        return;
    }
    let heading = [
        "ID", "SESSION", "HOST", "FOLDER", "STATE", "IDLE", "TABS", "MEMORY", "SITES", "PAGE",
    ];
    let mut rows = vec![heading.map(String::from)];
    rows.extend(agents.iter().map(Agent::row));
    let lines = output::aligned(&rows);
    say(format!("  {}", lines[0]));
    for (agent, line) in agents.iter().zip(&lines[1..]) {
        say(format!("  {line}"));
        say(format!("      {}", printable(&agent.details())));
        for lease in agent.leases() {
            if let Some(ask) = &lease.ask {
                say(format!(
                    "      Asks: {}  (`tabmux dashboard` answers)",
                    printable(&ask.message)
                ));
            }
            if !lease.blocked.is_empty() {
                let who =
                    output::lease_name(&lease.settings.session, lease.settings.label.as_ref());
                let hosts = printable(&lease.blocked.join(","));
                say(format!(
                    "      Blocked for {who}: {hosts}  (`tabmux allow` adds one)"
                ));
            }
        }
    }
}
