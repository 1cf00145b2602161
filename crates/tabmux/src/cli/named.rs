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
        Args::New { name, who, json } => create(&client, &name, who, json).await,
        Args::Rm {
            name,
            delete_profile,
        } => remove(&client, &name, delete_profile).await,
        Args::Log { name, follow, json } => log(&client, &name, follow, json).await,
        Args::Health { json } => health(&client, json).await,
    }
}

async fn create(client: &Client<'_>, name: &Name, who: Option<String>, json: bool) -> Result<()> {
    let who = who.unwrap_or_else(|| {
        let user = tabmux_os::user_name().unwrap_or_default();
        format!("{user}@{}", tabmux_os::host_name())
    });
    let request = json!({"name": name, "who": who});
    let starting = client.post("/api/sessions", &request);
    let made: SessionView = answered(output::waiting("Chrome to start", starting).await)?;
    if json {
        output::json(&made);
    } else {
        say(format!(
            "Browser {} is running. Add &token=TOKEN to its URL:\n  {}",
            made.name, made.dial_url
        ));
    }
    Ok(())
}

async fn remove(client: &Client<'_>, name: &Name, delete_profile: bool) -> Result<()> {
    let route = format!("/api/sessions/{name}?keepProfile={}", !delete_profile);
    output::waiting("Chrome to close", client.delete::<Value>(&route)).await?;
    let fate = if delete_profile { "deleted" } else { "kept" };
    say(format!("Closed browser {name} and {fate} its profile."));
    Ok(())
}

async fn log(client: &Client<'_>, name: &Name, follow: bool, json: bool) -> Result<()> {
    let mut since = 0;
    loop {
        let route = format!("browsers/{name}/log?since={since}");
        let log: CommandLog = answered(client.get(&route).await)?;
        for call in &log.entries {
            if json {
                output::json(call);
                continue;
            }
            let time = call.time.to_zoned_datetime(TimeZone::system());
            let method = printable(&call.method);
            let failed = if call.failed { "  failed" } else { "" };
            say(format!(
                "{}  {:8.1} ms  {method}{failed}",
                time.strftime("%T"),
                call.ms
            ));
        }
        if !follow {
            if log.entries.is_empty() && !json {
                say("No calls since it started.");
            }
            return Ok(());
        }
        since = log.cursor;
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
}

async fn health(client: &Client<'_>, json: bool) -> Result<()> {
    let health: Health = answered(client.get("/api/health").await)?;
    if json {
        output::json(&health);
    } else {
        let chrome = match &health.chrome {
            Some(path) => path.to_string_lossy(),
            None => "no Chrome".into(),
        };
        say(format!(
            "tabmux {} is running, with {chrome}.",
            health.version
        ));
    }
    for warning in &health.warnings {
        output::warn(warning);
    }
    if !health.ok {
        return Err(Problem::invalid(
            "the daemon cannot start a browser",
            "Run `tabmux doctor` on its machine.",
        ));
    }
    Ok(())
}
