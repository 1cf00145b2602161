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
    let status = Client {
        home,
        start: Start::Never,
    }
    .get("status")
    .await?
    .unwrap_or_else(|| Status {
        version: VERSION.to_owned(),

        home: home.dir.clone(),
        ..Status::default()
    });
    match (&status.url, &status.link) {
        _ if args.json => output::json(&status),
        (Some(url), link) => {
            let place = link
                .as_ref()
                .map(|link| format!(" on the desktop, over the link {link}"))
                .unwrap_or_default();
            let pid = status
                .pid
                .map(|pid| format!(" pid {pid},"))
                .unwrap_or_default();
            let (browsers, leases) = (
                count(status.browsers, "browser"),
                count(status.leases, "lease"),
            );
            say(format!(
                "The daemon is running{place}: version {},{pid} {url}, {browsers}, {leases}.",
                status.version
            ));
            status.mine.iter().for_each(|profile| {
                say(format!("{}: {}.", profile.name, profile.state.describe()))
            });
            if status.version != VERSION {
                say(format!(
                    "This program is {VERSION}. `tabmux stop --keep-browsers` lets it take over."
                ));
            }
        }
        _ if left_work(home) => say(
            "The daemon is not running, and has left browsers or leases. `tabmux list` starts one that adopts them.",
        ),
        _ => say("The daemon is not running. It starts when it is needed."),
    }
    Ok(())
}
