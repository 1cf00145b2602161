//! `tabmux history`

use jiff::tz::TimeZone;
use tabmux_api::{
    client::{Client, Start, answered},
    types::{Actor, HistoryEntry, MOST_HISTORY_ENTRIES},
};
use tabmux_base::{home::Home, name::Name, problem::Result, units::Hours};

use super::output::{self, printable, say};

#[derive(clap::Args)]
pub struct Args {
    /// Only this session and its subagents. The start of its name will do
    session: Option<Name>,
    /// Only the last H hours
    #[arg(long, value_name = "H")]
    since: Option<Hours>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let client = Client {
        home,
        start: Start::Always,
    };
    let mut filter = String::new();
    if let Some(session) = &args.session {
        filter += &format!("&session={session}");
    }
    if let Some(hours) = args.since {
        filter += &format!("&since_hours={hours}");
    }
    let mut last_id = 0;
    let mut last_heading = String::new();
    loop {
        let route = format!("history?after={last_id}{filter}");
        let entries: Vec<HistoryEntry> = answered(client.get(&route).await)?;
        for entry in &entries {
            last_id = entry.id;
            if args.json {
                output::json(entry);
                continue;
            }
            let heading = heading(&entry.actor);
            if heading != last_heading {
                say(printable(&heading));
                last_heading = heading;
            }
            say(printable(&line(entry)));
        }
        if entries.len() < MOST_HISTORY_ENTRIES {
            break;
        }
    }
    if last_id == 0 && !args.json {
        let whose = args
            .session
            .map(|session| format!(" for {session}"))
            .unwrap_or_default();
        say(format!(
            "No history{whose}. It is kept for history_days, which `tabmux config` shows."
        ));
    }
    Ok(())
}

fn heading(actor: &Actor) -> String {
    let mut parts = vec![output::lease_name(&actor.session, actor.label.as_ref())];
    if actor.principal != "local" {
        parts.push(actor.principal.clone());
    }
    parts.extend(actor.agent_host.clone());
    parts.extend(actor.folder.as_deref().map(output::folder));
    parts.extend(actor.purpose.clone());
    parts.join(" · ")
}

fn line(entry: &HistoryEntry) -> String {
    let time = entry.time.to_zoned_datetime(TimeZone::system());
    let mut line = format!("  {}  {}", time.strftime("%F %T"), entry.summary);
    if !entry.pictures.is_empty() {
        line += &format!(
            "  [{} in `tabmux dashboard`]",
            output::count(entry.pictures.len(), "picture")
        );
    }
    line
}
