//! `tabmux attach` and `tabmux resolve`: going from the extension's device id to a browser.

use tabmux_accounts::templates::Templates;
use tabmux_api::types::LeaseKind;
use tabmux_base::{
    home::Home,
    name::Name,
    problem::{Code, Problem, Result},
};

use super::{
    lease_args::{self, LeaseArgs},
    list, load_config,
    output::{self, say},
    up,
};

#[derive(clap::Args)]
pub struct AttachArgs {
    /// The device id of an account's running browser
    #[arg(long, value_name = "ID")]
    device_id: String,
    /// The agent's session id [default: as for `up`]
    #[arg(long, value_name = "S")]
    session: Option<Name>,
    /// What the browser is for
    #[arg(long, value_name = "TEXT")]
    purpose: Option<String>,
    /// Print the lease as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ResolveArgs {
    /// A device id, or its first 8 characters or more
    device_id: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn attach(
    home: &Home,
    AttachArgs {
        device_id,
        session,
        purpose,
        json,
    }: AttachArgs,
) -> Result<()> {
    let browsers = list::fetch(home).await?.browsers;
    let browser = browsers
        .into_iter()
        .find(|browser| browser.pid.is_some() && is_meant(browser.device_id.as_ref(), &device_id));
    let account = browser.and_then(|browser| browser.account).ok_or_else(|| {
        let error = format!("no running browser of tabmux's has the device id {device_id:?}");
        Problem::new(
            Code::NotFound,
            error,
            "`tabmux resolve` tells whose it is, and `tabmux up --account` starts a browser.",
        )
    })?;
    let args = LeaseArgs {
        session,
        purpose,
        account: Some(account),
        no_graft: true,
        ..LeaseArgs::default()
    };
    let request = args.request(home, LeaseKind::Up).await?;
    let grant = lease_args::take(home, &request).await?;
    up::present(&grant, json);
    Ok(())
}

pub async fn resolve(home: &Home, ResolveArgs { device_id, json }: ResolveArgs) -> Result<()> {
    let browsers = list::fetch(home).await?.browsers;
    let browser = browsers
        .into_iter()
        .find(|browser| is_meant(browser.device_id.as_ref(), &device_id));
    let templates = Templates {
        home: home.clone(),
        config: load_config(home)?,
    };

    let account = match browser.as_ref().and_then(|browser| browser.account.clone()) {
        Some(account) => account,
        None => paired_account(&templates, &device_id)?,
    };
    match browser {
        _ if json => output::json(&serde_json::json!({"account": account, "browser": browser})),
        Some(browser) => list::print(&browser),
        None => say(format!(
            "It is account {account}'s, whose browser is not running."
        )),
    }
    Ok(())
}

fn paired_account(templates: &Templates, device_id: &str) -> Result<Name> {
    for account in templates.accounts()?.into_keys() {
        // A pairing that cannot be read must not keep the others from being tried.
        if let Ok(id) = templates.device_id(&account)
            && is_meant(id.as_ref(), device_id)
        {
            return Ok(account);
        }
    }
    Err(Problem::new(
        Code::NotFound,
        format!("no account of tabmux's has the device id {device_id:?}"),
        "It may be your everyday Chrome's, or another machine's. `tabmux template list` shows ours.",
    ))
}

fn is_meant(id: Option<&String>, typed: &str) -> bool {
    let Some(id) = id else { return false };
    let id = id.to_lowercase();
    let typed = typed.trim().to_lowercase();
    id == typed || typed.len() >= 8 && id.starts_with(&typed)
}
