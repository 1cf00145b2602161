//! `tabmux status`

use tabmux_api::{
    client::{Client, Start},
    types::Status,
};
use tabmux_base::{VERSION, home::Home, problem::Result, state::left_work};

use super::output::{self, count, say};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let client = Client {
        home,
        start: Start::Never,
    };
    let status = client.get("status").await?.unwrap_or_else(|| Status {
        version: VERSION.to_owned(),
        home: home.dir.clone(),
        ..Status::default()
    });
    if args.json {
        output::json(&status);
    } else if let Some(url) = &status.url {
        print_running(&status, url);
    } else if left_work(home) {
        say(
            "The daemon is not running, and has left browsers or leases. `tabmux list` starts one that adopts them.",
        );
    } else {
        say("The daemon is not running. It starts when it is needed.");
    }
    Ok(())
}

fn print_running(status: &Status, url: &str) {
    let place = match &status.link {
        Some(link) => format!(" on the desktop, over the link {link}"),
        None => String::new(),
    };
    let pid = match status.pid {
        Some(pid) => format!(" pid {pid},"),
        None => String::new(),
    };
    let browsers = count(status.browsers, "browser");
    let leases = count(status.leases, "lease");
    say(format!(
        "The daemon is running{place}: version {},{pid} {url}, {browsers}, {leases}.",
        status.version
    ));
    for profile in &status.mine {
        say(format!("{}: {}.", profile.name, profile.state.describe()));
    }
    if status.version != VERSION {
        say(format!(
            "This program is {VERSION}. `tabmux stop --keep-browsers` lets it take over."
        ));
    }
}
