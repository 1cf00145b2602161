//! `tabmux new`, `rm`, `log` and `health`

use std::time::Duration;

use jiff::tz::TimeZone;
use serde_json::{Value, json};
use tabmux_api::{
    client::{Client, Start, answered},
    types::{CommandLog, Health, SessionView},
};
use tabmux_base::{
    home::Home,
    name::Name,
    problem::{Problem, Result},
};

use super::output::{self, printable, say};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Start a kept browser that other machines dial by name, and print its URL
    New {
        /// The browser
        name: Name,
        /// Who wants it [default: USER@HOST]
        #[arg(long)]
        who: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Close a kept browser, and end its leases
    Rm {
        /// The browser
        name: Name,
        /// Delete its profile too, with its logins
        #[arg(long)]
        delete_profile: bool,
    },
    /// Print a browser's latest calls
    Log {
        /// The browser
        name: Name,
        /// Keep printing calls as they are answered
        #[arg(long, short)]
        follow: bool,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Show the daemon's version, its Chrome, and any warnings
    Health {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let client = Client {
        home,
        start: Start::Always,
    };
    match args {
        Args::New { name, who, json } => {
            let who = who.unwrap_or_else(|| {
                format!(
                    "{}@{}",
                    tabmux_os::user_name().unwrap_or_default(),
                    tabmux_os::host_name()
                )
            });
            let made: SessionView = answered(
                output::waiting(
                    "Chrome to start",
                    client.post("/api/sessions", &json!({"name": name, "who": who})),
                )
                .await,
            )?;
            if json {
                output::json(&made)
            } else {
                say(format!(
                    "Browser {} is running. Add &token=TOKEN to its URL:\n  {}",
                    made.name, made.dial_url
                ))
            }
        }
        Args::Rm {
            name,
            delete_profile,
        } => {
            let route = format!("/api/sessions/{name}?keepProfile={}", !delete_profile);
            output::waiting("Chrome to close", client.delete::<Value>(&route)).await?;
            say(format!(
                "Closed browser {name} and {} its profile.",
                if delete_profile { "deleted" } else { "kept" }
            ));
        }
        Args::Log { name, follow, json } => {
            let mut since = 0;
            loop {
                let log: CommandLog = answered(
                    client
                        .get(&format!("browsers/{name}/log?since={since}"))
                        .await,
                )?;
                for call in &log.entries {
                    let (time, failed) = (
                        call.time.to_zoned_datetime(TimeZone::system()),
                        if call.failed { "  failed" } else { "" },
                    );
                    if json {
                        output::json(call)
                    } else {
                        say(format!(
                            "{}  {:8.1} ms  {}{failed}",
                            time.strftime("%T"),
                            call.ms,
                            printable(&call.method)
                        ))
                    }
                }
                if !follow {
                    if log.entries.is_empty() && !json {
                        say("No calls since it started.");
                    }
                    break;
                }
                since = log.cursor;
                tokio::time::sleep(Duration::from_millis(300)).await;
            }
        }
        Args::Health { json } => {
            let health: Health = answered(client.get("/api/health").await)?;
            let chrome = health
                .chrome
                .as_ref()
                .map_or("no Chrome".into(), |path| path.to_string_lossy());
            if json {
                output::json(&health)
            } else {
                say(format!(
                    "tabmux {} is running, with {chrome}.",
                    health.version
                ))
            }
            health
                .warnings
                .iter()
                .for_each(|warning| output::note(format!("warning: {warning}")));
            health.ok.then_some(()).ok_or_else(|| {
                Problem::invalid(
                    "the daemon cannot start a browser",
                    "Run `tabmux doctor` on its machine.",
                )
            })?;
        }
    }
    Ok(())
}
