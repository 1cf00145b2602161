//! `tabmux gc`

use tabmux_accounts::templates::Templates;
use tabmux_api::{
    client::{Client, Start},
    types::{Cleanup, GcRequest},
};
use tabmux_base::{home::Home, problem::Result, units::Hours};

use super::{load_config, output, template::interruptibly};

#[derive(clap::Args)]
pub struct Args {
    /// Also close the browsers that are older than H hours, ending their leases
    #[arg(long, value_name = "H")]
    older_than: Option<Hours>,
    /// Print what was removed as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let request = GcRequest {
        older_than_hours: args.older_than,
    };
    let client = Client {
        home,
        start: Start::ToAdopt,
    };
    let done: Option<Cleanup> =
        output::waiting("tabs and browsers to close", client.post("gc", &request)).await?;
    let mut done = done.unwrap_or_default();
    let templates = Templates {
        home: home.clone(),
        config: load_config(home)?,
    };
    templates.sweep();
    tabmux_accounts::scratch::sweep(&home.scratch_dir());
    if let Some(account) = templates.due()? {
        output::note(format!(
            "refreshing the identity of {account}, for {} seconds…",
            output::word(&templates.config.identity_refresh_seconds)
        ));
        match interruptibly(templates.refresh(&account)).await {
            Ok(()) => done.refreshed = Some(account),
            Err(problem) => output::warn(problem),
        }
    }
    output::cleanup(&done, args.json, "Nothing is left to remove.");
    Ok(())
}
