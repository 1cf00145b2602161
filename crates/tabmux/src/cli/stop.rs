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
    keep_browsers: bool,
}

pub async fn run(home: &Home, Args { keep_browsers }: Args) -> Result<()> {
    match stop(home, keep_browsers).await? {
        None => output::say("The daemon is not running."),
        Some(done) => {
            output::cleanup(&done, false, "");
            output::say(if keep_browsers {
                "Stopped the daemon, and left its browsers running."
            } else {
                "Stopped the daemon."
            });
        }
    }
    Ok(())
}

/// Returns when it has exited, with `None` if there was none.
pub async fn stop(home: &Home, keep_browsers: bool) -> Result<Option<Cleanup>> {
    let start = if keep_browsers { Start::Never } else { Start::ToAdopt };
    let Some(status) = Client { home, start }.get::<Status>("status").await? else { return Ok(None) };
    let daemon = status.pid.and_then(Process::of);
    let done: Option<Cleanup> =
        Client { home, start: Start::Never }.post("stop", &StopRequest { keep_browsers }).await?;
    let asked = Instant::now();
    while daemon.is_some_and(Process::is_alive) && asked.elapsed() < Duration::from_secs(5) {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(Some(done.unwrap_or_default()))
}
