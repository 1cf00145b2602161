//! `tabmux list`

use tabmux_api::{
    client::{Client, Start},
    types::{BrowserKind, BrowserView, LeaseView, Listing},
};
use tabmux_base::{home::Home, problem::Result};

use super::output::{self, printable, say, word};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let listing = fetch(home).await?;
    if args.json {
        output::json(&listing);
        return Ok(());
    }
    if listing.browsers.is_empty() {
        say("No browser is running. `tabmux up` starts one.");
    }
    for browser in &listing.browsers {
        print(browser);
    }
    for name in &listing.stopped {
        say(format!("{name}: kept, stopped"));
    }
    Ok(())
}

pub async fn fetch(home: &Home) -> Result<Listing> {
    let client = Client {
        home,
        start: Start::ToAdopt,
    };
    let listing = client.get("browsers").await?;
    Ok(listing.unwrap_or_else(|| Listing {
        browsers: Vec::new(),
        stopped: home.kept_browsers(),
        blocked: Vec::new(),
    }))
}

pub fn print(browser: &BrowserView) {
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
    let heading = [
        "SESSION", "JAR", "TABS", "CLIENTS", "IDLE", "OWNER", "ORIGIN", "SITES", "PURPOSE",
    ]
    .map(String::from);
    let mut rows = vec![heading];
    rows.extend(browser.leases.iter().map(row));
    output::table("  ", &rows);
    for lease in &browser.leases {
        if !lease.blocked.is_empty() {
            let who = output::lease_name(&lease.settings.session, lease.settings.label.as_ref());
            let hosts = printable(&lease.blocked.join(","));
            say(format!(
                "  Blocked for {who}: {hosts}  (`tabmux allow` adds one)"
            ));
        }
    }
}

fn row(lease: &LeaseView) -> [String; 9] {
    let settings = &lease.settings;
    let jar = if settings.only.is_empty() {
        word(&settings.jar)
    } else {
        "fenced".to_owned()
    };
    let mut idle = match lease.idle_seconds {
        seconds @ ..120 => format!("{seconds}s"),
        seconds => format!("{}m", seconds / 60),
    };
    if lease.held_until.is_some() {
        idle += " (held)";
    }
    let origin = if lease.principal == "local" {
        settings.origin.clone()
    } else {
        let place = settings.origin.as_deref().unwrap_or_default();
        Some(format!("{} {place}", lease.principal))
    };
    let sites = if lease.sites.is_empty() {
        None
    } else {
        Some(output::sites(&lease.sites))
    };
    [
        output::lease_name(&settings.session, settings.label.as_ref()),
        jar,
        lease.tabs.to_string(),
        lease.connections.to_string(),
        idle,
        or_dash(lease.owner_pid.map(|pid| pid.to_string())),
        or_dash(origin),
        or_dash(sites),
        or_dash(settings.purpose.clone()),
    ]
}

fn or_dash(text: Option<String>) -> String {
    printable(text.as_deref().unwrap_or("-"))
}
