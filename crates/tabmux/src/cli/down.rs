//! `tabmux down`

use tabmux_api::{
    client::{Client, Start},
    types::{Cleanup, DownRequest},
};
use tabmux_base::{config::Config, home::Home, name::Name, problem::Result};

use super::{caller, output};
use crate::agent_process;

#[derive(clap::Args)]
pub struct Args {
    /// End every lease of this session or on this browser [default: those that the current session took with `up`]
    #[arg(value_name = "SESSION|BROWSER", conflicts_with_all = ["session", "browser", "all"])]
    name: Option<Name>,
    /// Act as this session
    #[arg(long, value_name = "S", conflicts_with = "all")]
    session: Option<Name>,
    /// Only leases on this browser; alone, all of them
    #[arg(long, value_name = "NAME")]
    browser: Option<Name>,
    /// Only the lease with this label
    #[arg(long, value_name = "L")]
    label: Option<Name>,
    /// End every lease and close every browser
    #[arg(long)]
    all: bool,
    /// Print what was ended as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let Args {
        name,
        mut session,
        browser,
        label,
        all,
        json,
    } = args;
    if name.is_none() && browser.is_none() && !all {
        // A broken config file must not keep anybody from cleaning up.
        let config = Config::load(home)
            .map(|(config, _)| config)
            .unwrap_or_default();
        session = Some(caller::session(session, agent_process::find(&config))?);
    }
    // An agent that tidies up after `up` does not mean to cut off its own MCP server.
    let request = DownRequest {
        id: None,
        spare_running: session.is_some() && label.is_none(),
        name,
        session,
        browser,
        label,
        all,
    };
    let client = Client {
        home,
        start: Start::ToAdopt,
    };
    let done: Cleanup = client.post("down", &request).await?.unwrap_or_default();
    if done.spared == 0 {
        output::cleanup(&done, json, &nothing_to_end(&request));
        return Ok(());
    }
    output::cleanup(&done, json, "");
    if !json && let Some(session) = &request.session {
        let spared = output::count(done.spared, "lease");
        output::say(format!(
            "Left {spared} of commands that are still running. `tabmux down {session}` ends those too."
        ));
    }
    Ok(())
}

fn nothing_to_end(request: &DownRequest) -> String {
    let named = request
        .name
        .as_ref()
        .or(request.session.as_ref())
        .or(request.browser.as_ref());
    let whose = match named {
        Some(name) => format!(" for {}", output::lease_name(name, request.label.as_ref())),
        None => String::new(),
    };
    format!("No lease to end{whose}. `tabmux list` shows what there is.")
}
