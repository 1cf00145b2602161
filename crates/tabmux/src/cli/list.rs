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

pub async fn fetch(home: &Home) -> Result<Listing> {
    let listing = Client {
        home,
        start: Start::ToAdopt,
    }
    .get("browsers")
    .await?;
    Ok(listing.unwrap_or_else(|| Listing {
        browsers: Vec::new(),
        stopped: home.kept_browsers(),
    }))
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
    listing.browsers.iter().for_each(print);
    for name in &listing.stopped {
        say(format!("{name}: kept, stopped"));
    }
    Ok(())
}

pub fn print(browser: &BrowserView) {
    let mode = if browser.headless {
        "headless"
    } else {
        "headed"
    };
    let idle = if browser.kind == BrowserKind::Mine {
        "your everyday Chrome"
    } else {
        "starts when a client connects"
    };
    let state = browser
        .pid
        .map_or_else(|| idle.to_owned(), |pid| format!("pid {pid}"));
    let account = browser.account.as_ref().zip(browser.device_id.as_ref());
    let account = account
        .map(|(account, id)| format!(", account {account}, device {id}"))
        .unwrap_or_default();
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
    output::table(
        "  ",
        &std::iter::once(heading)
            .chain(browser.leases.iter().map(row))
            .collect::<Vec<_>>(),
    );
}

fn row(lease: &LeaseView) -> [String; 9] {
    let idle = match lease.idle_seconds {
        seconds @ ..120 => format!("{seconds}s"),
        seconds => format!("{}m", seconds / 60),
    };
    let text = |text: &Option<String>| text.as_deref().map_or_else(|| "-".to_owned(), printable);
    [
        output::lease_name(&lease.settings.session, lease.settings.label.as_ref()),
        if lease.settings.only.is_empty() {
            word(&lease.settings.jar)
        } else {
            "fenced".to_owned()
        },
        lease.tabs.to_string(),
        lease.connections.to_string(),
        if lease.held_until.is_some() {
            format!("{idle} (held)")
        } else {
            idle
        },
        text(&lease.owner_pid.map(|pid| pid.to_string())),
        text(&if lease.principal == "local" {
            lease.settings.origin.clone()
        } else {
            Some(format!(
                "{} {}",
                lease.principal,
                lease.settings.origin.as_deref().unwrap_or_default()
            ))
        }),
        text(&Some(output::sites(&lease.sites)).filter(|sites| !sites.is_empty())),
        text(&lease.settings.purpose),
    ]
}
