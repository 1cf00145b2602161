//! `tabmux gc`

use super::output;
use crate::{
    api::{
        client::{Client, Start},
        types::GcRequest,
    },
    config::Amount,
    home::Home,
    problem::Result,
};

#[derive(clap::Args)]
pub struct Args {
    /// Also close the browsers that are older than H hours, ending their leases
    #[arg(long, value_name = "H")]
    older_than: Option<Amount>,
    /// Print what was removed as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let request = GcRequest { older_than_hours: args.older_than };
    let done = Client { home, start: Start::ToAdopt }.post("gc", &request).await?;
    output::cleanup(&done.unwrap_or_default(), args.json, "Nothing is left to remove.");
    Ok(())
}
