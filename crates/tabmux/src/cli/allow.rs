//! `tabmux allow`

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;
use tabmux_api::{
    client::{Client, Start},
    types::{AllowRequest, FenceView},
};
use tabmux_base::{
    home::Home,
    name::Name,
    problem::{Problem, Result},
};
use tabmux_logins::Endpoint;

use super::{
    lease_args::{Sites, WhichLease},
    load_config,
    output::{self, printable, say},
};

#[derive(clap::Args)]
pub struct Args {
    /// The hosts to add. HOST:PORT is that port alone [default: none, to see what was blocked]
    #[arg(value_name = "H,H")]
    hosts: Vec<Sites>,
    #[command(flatten)]
    lease: WhichLease,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let (session, label) = args.lease.holder(&load_config(home)?)?;
    let request = AllowRequest {
        session,
        label,
        browser: args.lease.browser,
        hosts: Sites::flatten(&args.hosts),
    };
    let client = Client {
        home,
        start: Start::ToAdopt,
    };
    let Some(fence) = client.post::<FenceView>("allow", &request).await? else {
        return Err(Problem::invalid(
            "there is no lease with a fence to widen",
            "`tabmux up --only H,H` takes one.",
        ));
    };
    if args.json {
        output::json(&fence);
        return Ok(());
    }
    let only = Endpoint::join(&fence.only, ",");
    say(format!("Its tabs reach only {only}, and subdomains."));
    if !request.hosts.is_empty() {
        say("Load the page again to use what was added.");
    }
    if !fence.blocked.is_empty() {
        say(format!("Blocked: {}", printable(&fence.blocked.join(","))));
    } else if request.hosts.is_empty() {
        say("Nothing was blocked.");
    }
    Ok(())
}

/// Names the hosts that a fence has kept from a session since this time. It is for a run, whose lease has ended.
pub async fn tell_of_blocks(home: &Home, session: &Name, since: Timestamp) -> Result<()> {
    #[derive(Deserialize)]
    struct Row {
        time: Timestamp,
        event: String,
        session: Option<Name>,
        host: Option<String>,
        port: Option<u16>,
    }
    let client = Client {
        home,
        start: Start::Never,
    };
    let rows: Vec<Row> = client.get("events").await?.unwrap_or_default();
    let mut hosts = BTreeSet::new();
    for row in rows {
        if row.event == "blocked"
            && row.time >= since
            && row.session.as_ref() == Some(session)
            && let Some(host) = row.host
        {
            match row.port {
                None | Some(80 | 443) => hosts.insert(host),
                Some(port) => hosts.insert(format!("{host}:{port}")),
            };
        }
    }
    if !hosts.is_empty() {
        let hosts = printable(&Vec::from_iter(hosts).join(","));
        output::note(format!(
            "the fence blocked {hosts}. Add those that the task needs to --only."
        ));
    }
    Ok(())
}
