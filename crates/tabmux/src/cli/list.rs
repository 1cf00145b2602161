//! `tabmux list`

mod agent;

use tabmux_api::{
    client::{Client, Start},
    types::{BrowserKind, BrowserView, Listing},
};
use tabmux_base::{home::Home, problem::Result};

use self::agent::{Agent, HEADINGS, Row};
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
    let rows: Vec<_> = agents.iter().map(Agent::row).collect();
    output::table("  ", &without_empty_columns(&rows));
    for lease in agents.iter().flat_map(Agent::leases) {
        let who = output::lease_name(&lease.settings.session, lease.settings.label.as_ref());
        if let Some(ask) = &lease.ask {
            say(format!(
                "  {who} asks: {}  (`tabmux dashboard` answers)",
                printable(&ask.message)
            ));
        }
        if !lease.blocked.is_empty() {
            let hosts = printable(&lease.blocked.join(","));
            say(format!(
                "  Blocked for {who}: {hosts}  (`tabmux allow` adds one)"
            ));
        }
    }
}

/// Gives the heading and the rows. With all of its columns, the table would fit no terminal.
fn without_empty_columns(rows: &[Row]) -> Vec<Vec<String>> {
    let mut table = vec![Vec::new(); rows.len() + 1];
    for (column, heading) in HEADINGS.iter().enumerate() {
        if rows.iter().all(|row| row[column].is_empty()) {
            continue;
        }
        table[0].push((*heading).to_owned());
        for (row, cells) in rows.iter().zip(&mut table[1..]) {
            let cell = &row[column];
            cells.push(if cell.is_empty() {
                "-".to_owned()
            } else {
                printable(cell)
            });
        }
    }
    table
}
