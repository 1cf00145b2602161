//! `tabmux ask`

use tabmux_api::{
    client::{Client, Start, answered},
    types::{Answer, AskRequest, AskView, LeaseKind, LeaseView, Outcome},
};
use tabmux_base::{
    home::Home,
    picking::the_lease,
    problem::{Code, Problem, Result},
    units::Seconds,
};

use super::{
    caller,
    lease_args::WhichLease,
    list, load_config,
    output::{self, printable, say},
};
use crate::agent_process;

#[derive(clap::Args)]
pub struct Args {
    /// What the person should do
    message: String,
    #[command(flatten)]
    lease: WhichLease,
    /// How long to wait [default: 600]
    #[arg(long, visible_alias = "wait", value_name = "SECONDS")]
    timeout: Option<Seconds>,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let lease = find_lease(home, args.lease).await?;
    let client = Client {
        home,
        start: Start::Always,
    };
    let request = AskRequest {
        message: args.message,
        timeout_seconds: args.timeout,
    };
    let route = format!("leases/{}/ask", lease.id);
    let asked: AskView = answered(client.post(&route, &request).await)?;
    output::note(format!(
        "waiting for the person, who can answer in `tabmux dashboard` or at {}",
        asked.link.unwrap_or_default()
    ));
    let route = format!("leases/{}/answer?wait", lease.id);
    let answer: Answer = answered(client.get(&route).await)?;
    present(&answer, args.json)
}

async fn find_lease(home: &Home, which: WhichLease) -> Result<LeaseView> {
    let agent = agent_process::find(&load_config(home)?);
    let session = caller::session(which.session, agent)?;
    let mut leases = Vec::new();
    for browser in list::fetch(home).await?.browsers {
        if which
            .browser
            .as_ref()
            .is_none_or(|name| *name == browser.name)
        {
            leases.extend(browser.leases);
        }
    }
    leases.retain(|lease| lease.settings.session == session && lease.settings.label == which.label);
    // A session often has an MCP server's lease, or a run's, that it is not using.
    let has_tabs = |lease: &LeaseView| lease.tabs > 0;
    let is_no_run = |lease: &LeaseView| lease.settings.kind != LeaseKind::Run;
    the_lease(&session, leases, &[has_tabs, is_no_run])
}

/// Any answer but Done is an error, so that the exit code tells them apart.
fn present(answer: &Answer, json: bool) -> Result<()> {
    let note = if answer.note.is_empty() {
        String::new()
    } else {
        format!(": {}", printable(&answer.note))
    };
    if json {
        output::json(answer);
    } else if answer.outcome == Outcome::Done {
        say(format!("Done{note}"));
    }
    let why = match answer.outcome {
        Outcome::Done => return Ok(()),
        Outcome::Declined => format!("the person declined{note}"),
        Outcome::Timeout => "nobody answered before the timeout".to_owned(),
        Outcome::Withdrawn => "the lease ended before anybody answered".to_owned(),
    };
    Err(Problem::new(
        Code::NeedsPerson,
        why,
        "Go on without it, or tell the user what you need.",
    ))
}
