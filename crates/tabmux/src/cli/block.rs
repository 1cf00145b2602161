//! `tabmux block` and `tabmux unblock`

use tabmux_api::{
    client::{Client, Start, answered},
    types::{BlockRequest, Blocked, Cleanup, Unblocked},
};
use tabmux_base::{home::Home, name::Name, problem::Result};

use super::output::{self, say};

#[derive(clap::Args)]
pub struct Args {
    /// The session, or the start of its name
    session: Name,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn block(home: &Home, args: Args) -> Result<()> {
    let client = Client {
        home,
        start: Start::Always,
    };
    let request = BlockRequest {
        session: args.session,
    };
    let blocked: Blocked = answered(client.post("blocks", &request).await)?;
    if args.json {
        output::json(&blocked);
        return Ok(());
    }
    let session = blocked.block.session;
    let cleanup = Cleanup {
        ended: blocked.ended,
        ..Cleanup::default()
    };
    output::cleanup(&cleanup, false, "");
    say(format!(
        "Session {session} is blocked, and gets no lease until `tabmux unblock {session}`."
    ));
    if let Some(notice) = &blocked.notice {
        output::warn(output::printable(notice));
    }
    Ok(())
}

pub async fn unblock(home: &Home, args: Args) -> Result<()> {
    let client = Client {
        home,
        start: Start::Always,
    };
    let done: Unblocked = answered(client.delete(&format!("blocks/{}", args.session)).await)?;
    if args.json {
        output::json(&done);
    } else if done.was_blocked {
        say(format!("Session {} can take leases again.", done.session));
    } else {
        say(format!(
            "Session {} is not blocked. `tabmux list` shows those that are.",
            done.session
        ));
    }
    Ok(())
}
