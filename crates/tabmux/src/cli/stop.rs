//! `tabmux stop`

use std::time::{Duration, Instant};

use tabmux_api::{
    client::{Client, Start},
    types::{Cleanup, Status, StopRequest},
};
use tabmux_base::{home::Home, problem::Result};
use tabmux_os::{Os, Process};

use super::output;
use crate::setup::service;

const EXIT_PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// Leave the browsers and leases for the next daemon, which the service or any command that needs it starts
    #[arg(long)]
    keep_browsers: bool,
    /// With --keep-browsers, do not start the service's daemon again
    #[arg(long, requires = "keep_browsers")]
    no_restart: bool,
}

/// How long the service's daemon gets to answer.
const SERVICE_PATIENCE: Duration = Duration::from_secs(5);

pub async fn run(
    home: &Home,
    Args {
        keep_browsers,
        no_restart,
    }: Args,
) -> Result<()> {
    let Some(done) = stop(home, keep_browsers).await? else {
        output::say("The daemon is not running.");
        return Ok(());
    };
    output::cleanup(&done, false, "");
    if !keep_browsers {
        output::say("Stopped the daemon.");
        return Ok(());
    }
    output::say("Stopped the daemon, and left its browsers running.");
    if !no_restart && let Some(restart) = service::restart(Os::CURRENT, home) {
        match restart.run_commands() {
            Ok(()) if service_answers(home).await? => {
                output::say("The service has started it again.")
            }
            Ok(()) => {
                output::warn("the service's daemon has not answered. `tabmux doctor` checks it.")
            }
            Err(problem) => output::warn(format!(
                "the service was not started again: {}",
                problem.error
            )),
        }
    }
    Ok(())
}

/// Waits a little for a daemon that no command has started. A service manager's exit code does not tell.
pub async fn service_answers(home: &Home) -> Result<bool> {
    let client = Client {
        home,
        start: Start::Never,
    };
    let asked = Instant::now();
    while asked.elapsed() < SERVICE_PATIENCE {
        let status: Option<Status> = client.get("status").await?;
        if status.is_some_and(|status| !status.on_demand) {
            return Ok(true);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(false)
}

/// Returns when it has exited, with `None` if there was none.
pub async fn stop(home: &Home, keep_browsers: bool) -> Result<Option<Cleanup>> {
    let start = if keep_browsers {
        Start::Never
    } else {
        Start::ToAdopt
    };
    let Some(status) = Client { home, start }.get::<Status>("status").await? else {
        return Ok(None);
    };
    let daemon = status.pid.and_then(Process::of);
    let client = Client {
        home,
        start: Start::Never,
    };
    let done: Option<Cleanup> = client.post("stop", &StopRequest { keep_browsers }).await?;
    let asked = Instant::now();
    while daemon.is_some_and(Process::is_alive) {
        if asked.elapsed() > EXIT_PATIENCE {
            output::note(
                "the daemon has stopped serving, and has not exited yet. It may be waiting for the disk.",
            );
            break;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(Some(done.unwrap_or_default()))
}
