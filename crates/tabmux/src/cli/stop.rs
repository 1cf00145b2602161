//! `tabmux stop`

use std::time::{Duration, Instant};

use tabmux_os::Process;

use super::output;
use crate::{
    api::{
        client::{Client, Start},
        types::{Cleanup, Status, StopRequest},
    },
    home::Home,
    problem::Result,
};

#[derive(clap::Args)]
pub struct Args {
    /// Leave the browsers and leases for the next daemon, which any command that needs it starts
    #[arg(long)]
    pub keep_browsers: bool,
}

pub async fn run(home: &Home, Args { keep_browsers }: Args) -> Result<()> {
    let start = if keep_browsers { Start::Never } else { Start::ToAdopt };
    let Some(status) = Client { home, start }.get::<Status>("status").await? else {
        output::say("The daemon is not running.");
        return Ok(());
    };
    let daemon = status.pid.and_then(Process::of);
    let done: Option<Cleanup> =
        Client { home, start: Start::Never }.post("stop", &StopRequest { keep_browsers }).await?;
    let asked = Instant::now();
    while daemon.is_some_and(Process::is_alive) && asked.elapsed() < Duration::from_secs(5) {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    output::cleanup(&done.unwrap_or_default(), false, "");
    output::say(if keep_browsers {
        "Stopped the daemon, and left its browsers running."
    } else {
        "Stopped the daemon."
    });
    Ok(())
}
