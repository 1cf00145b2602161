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
    let WhichLease {
        session,
        label,
        browser: named,
    } = args.lease;
    let session = caller::session(session, agent_process::find(&load_config(home)?))?;
    let leases = (list::fetch(home).await?.browsers.into_iter())
        .filter(|browser| named.as_ref().is_none_or(|name| *name == browser.name))
        .flat_map(|browser| browser.leases)
        .filter(|lease| lease.settings.session == session && lease.settings.label == label)
        .collect();
    // A session often has an MCP server's lease, or a run's, that it is not using.
    let lease = the_lease::<LeaseView>(
        &session,
        leases,
        &[
            |lease| lease.tabs > 0,
            |lease| lease.settings.kind != LeaseKind::Run,
        ],
    )?;
    let (client, request) = (
        Client {
            home,
            start: Start::Always,
        },
        AskRequest {
            message: args.message,
            timeout_seconds: args.timeout,
        },
    );
    let asked: AskView = answered(
        client
            .post(&format!("leases/{}/ask", lease.id), &request)
            .await,
    )?;
    output::note(format!(
        "waiting for the person, who can answer in `tabmux dashboard` or at {}",
        asked.link.unwrap_or_default()
    ));
    let answer: Answer = answered(
        client
            .get(&format!("leases/{}/answer?wait", lease.id))
            .await,
    )?;
    let note = if answer.note.is_empty() {
        String::new()
    } else {
        format!(": {}", printable(&answer.note))
    };
    if args.json {
        output::json(&answer);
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
