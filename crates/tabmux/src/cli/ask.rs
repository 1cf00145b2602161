//! `tabmux ask`

use tabmux_api::{
    client::{Client, Start, answered},
    types::{Answer, AskRequest, AskView, LeaseView, Outcome},
};
use tabmux_base::{
    home::Home,
    picking::the_lease,
    problem::{Code, Problem, Result},
    units::Seconds,
};
use tabmux_os::Process;

use super::{
    lease_args::WhichLease,
    list, load_config,
    output::{self, printable, say},
};
use crate::{agent_process::Lineage, identity::Identity};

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
    if let Some(notice) = &asked.notice {
        output::warn(notice);
    }
    // The request is sent again if the daemon goes, and the next one goes on with the ask.
    let route = format!("leases/{}/answer?wait", lease.id);
    let answer = match answered(client.get(&route).await) {
        Err(problem) if problem.code == Code::NotFound => {
            Answer::without_person(Outcome::Withdrawn)
        }
        outcome => outcome?,
    };
    present(&answer, args.json)
}

async fn find_lease(home: &Home, which: WhichLease) -> Result<LeaseView> {
    let lineage = Lineage::of_this_process();
    let agent = lineage.agent(&load_config(home)?);
    let names_session = which.session.is_some();
    let identity = Identity::find(which.session, agent, &lineage)?;
    let label = identity.label(which.label);
    let session = identity.session;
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
    leases.retain(|lease| lease.settings.label == label);
    let (mut own, others): (Vec<_>, _) = leases
        .into_iter()
        .partition(|lease| lease.settings.session == session);
    // A server keeps the session id that it was started with, which `/clear` changes and some hosts never give it.
    if !names_session
        && own.iter().all(|lease| lease.tabs == 0)
        && let Some(agent) = agent
    {
        own.extend(
            others
                .into_iter()
                .filter(|lease| is_of_a_server_below(agent, lease)),
        );
    }
    // A session often has an MCP server's lease, or a run's, that it is not using.
    let has_tabs = |lease: &LeaseView| lease.tabs > 0;
    let is_no_run = |lease: &LeaseView| !lease.settings.kind.encloses_launches();
    the_lease(&session, own, &[&has_tabs, &is_no_run])
}

fn is_of_a_server_below(agent: Process, lease: &LeaseView) -> bool {
    // A subagent's server is that subagent's alone.
    if !lease.settings.kind.encloses_launches() || lease.settings.subagent.is_some() {
        return false;
    }
    lease.owner_pid.is_some_and(|owner| {
        tabmux_os::ancestors_of(owner).any(|ancestor| ancestor.process == agent)
    })
}

/// Any answer but Done is an error, so that the exit code tells them apart.
fn present(answer: &Answer, json: bool) -> Result<()> {
    let note = if answer.note.is_empty() {
        String::new()
    } else {
        format!(": {}", printable(&answer.note))
    };
    for notice in &answer.notices {
        output::note(printable(notice));
    }
    if json {
        output::json(answer);
    } else if answer.outcome == Outcome::Done {
        say(format!("Done{note}"));
        if let Some(name) = &answer.keep {
            say(format!(
                "The person has kept the login. A later lease gets it with: tabmux up --from saved:{name}"
            ));
        }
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
