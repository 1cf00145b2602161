//! `tabmux down`

use std::io::{self, IsTerminal};

use tabmux_api::{
    client::{Client, Start},
    types::{Cleanup, DownRequest},
};
use tabmux_base::{
    config::Config,
    home::{Home, variable},
    name::Name,
    problem::Result,
};

use super::{caller, list, output};
use crate::{agent_process::Lineage, identity::Identity};

#[derive(clap::Args)]
pub struct Args {
    /// A session or the start of its name, a browser, or a lease's id [default: the leases that this agent took with `up`]
    #[arg(value_name = "SESSION|BROWSER|ID", conflicts_with_all = ["session", "browser", "all"])]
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
    /// End the leases of the session's subagents too. The session's end does this
    #[arg(long, hide = true)]
    with_subagents: bool,
    /// End every lease of this subagent. Its end does this
    #[arg(long, hide = true, value_name = "ID")]
    subagent: Option<Name>,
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
        with_subagents,
        mut subagent,
        json,
    } = args;
    let ends_subagent = subagent.is_some();
    // A broken config file must not keep anybody from cleaning up.
    let config = Config::load(home)
        .map(|(config, _)| config)
        .unwrap_or_default();
    let lineage = Lineage::of_this_process();
    let agent = lineage.agent(&config);
    let names_own_session = name
        .as_ref()
        .zip(variable("TABMUX_SESSION"))
        .is_some_and(|(name, own)| name.is(&own));
    let is_for_own_leases = name.is_none() && browser.is_none() && !all;
    let is_run_by_agent = agent.is_some() || caller::host(&lineage).is_some();
    let is_for_others =
        !is_run_by_agent && session.is_none() && !is_for_own_leases && !names_own_session;
    let by_person =
        is_for_others && (io::stdin().is_terminal() || !is_tidying_up(home, name.as_ref()).await?);
    if is_for_own_leases {
        let identity = Identity::find(session, agent, &lineage)?;
        if !ends_subagent && !with_subagents && label.is_none() {
            subagent = identity.label(None);
        }
        session = Some(identity.session);
    }
    // An agent that tidies up after `up` does not mean to cut off its own MCP server, or its subagents.
    let request = DownRequest {
        id: None,
        spare_running: session.is_some() && label.is_none() && !ends_subagent,
        with_subagents,
        by_person,
        subagent,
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
        let whose = match &request.subagent {
            Some(id) => format!("--label {id}"),
            None => session.to_string(),
        };
        output::say(format!(
            "Left {spared} of commands or subagents that are still running. `tabmux down {whose}` ends those too."
        ));
    }
    Ok(())
}

/// Whether a `down` with no terminal is what a script ends with. A script gives whole names, and no id.
async fn is_tidying_up(home: &Home, name: Option<&Name>) -> Result<bool> {
    let Some(name) = name else {
        return Ok(true);
    };
    for browser in list::fetch(home).await?.browsers {
        if browser.name == *name
            || browser
                .leases
                .iter()
                .any(|lease| lease.settings.session == *name)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn nothing_to_end(request: &DownRequest) -> String {
    let named = request
        .name
        .as_ref()
        .or(request.session.as_ref())
        .or(request.browser.as_ref());
    let whose = match named {
        Some(name) => format!(
            " for {}",
            output::lease_name(name, request.label.as_ref().or(request.subagent.as_ref()))
        ),
        None => String::new(),
    };
    format!("No lease to end{whose}. `tabmux list` shows what there is.")
}
