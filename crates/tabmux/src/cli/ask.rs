//! `tabmux ask`

use super::{
    caller, list, load_config,
    output::{self, printable, say},
};
use crate::{
    api::{
        client::{Client, Start, answered},
        types::{Answer, AskRequest, AskView, LeaseKind, LeaseView, Outcome},
    },
    config::Amount,
    home::Home,
    name::Name,
    problem::{Code, Problem, Result},
};

#[derive(clap::Args)]
pub struct Args {
    /// What the person should do
    message: String,
    /// The session whose lease needs help [default: as for `up`]
    #[arg(long, value_name = "S")]
    session: Option<Name>,
    /// The label of that lease
    #[arg(long, value_name = "L")]
    label: Option<Name>,
    /// Its browser, if the session has leases on several
    #[arg(long, value_name = "NAME")]
    browser: Option<Name>,
    /// How long to wait [default: 600]
    #[arg(long, visible_alias = "wait", value_name = "SECONDS")]
    timeout: Option<Amount>,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let session = caller::session(args.session, caller::agent(&load_config(home)?))?;
    let browsers = list::fetch(home)
        .await?
        .browsers
        .into_iter()
        .filter(|browser| args.browser.as_ref().is_none_or(|name| *name == browser.name));
    let mut leases: Vec<_> = browsers
        .flat_map(|browser| browser.leases)
        .filter(|lease| lease.session == session && lease.label == args.label)
        .collect();
    // A session often has an MCP server's lease, or a run's, that it is not using.
    for is_likelier in [|lease: &LeaseView| lease.tabs > 0, |lease: &LeaseView| lease.kind != LeaseKind::Run] {
        if leases.iter().any(is_likelier) {
            leases.retain(is_likelier);
        }
    }
    let [lease] = &leases[..] else {
        let (what, next) = if leases.is_empty() {
            ("no such lease", "`tabmux up` takes one.")
        } else {
            ("several leases", "Say which with --browser or --label.")
        };
        return Err(Problem::invalid(format!("session {session} has {what}"), next));
    };
    let (client, request) =
        (Client { home, start: Start::Always }, AskRequest { message: args.message, timeout_seconds: args.timeout });
    let asked: AskView = answered(client.post(&format!("leases/{}/ask", lease.id), &request).await)?;
    output::note(format!(
        "waiting for the person, who can answer in `tabmux dashboard` or at {}",
        asked.link.unwrap_or_default()
    ));
    let answer: Answer = answered(client.get(&format!("leases/{}/answer?wait", lease.id)).await)?;
    let note = if answer.note.is_empty() { String::new() } else { format!(": {}", printable(&answer.note)) };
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
    Err(Problem::new(Code::NeedsPerson, why, "Go on without it, or tell the user what you need."))
}
