//! `tabmux up`

use tabmux_api::types::{LeaseGrant, LeaseKind, LeaseSettings};
use tabmux_base::{home::Home, name::DEFAULT_BROWSER, problem::Result};
use tabmux_logins::Site;

use super::{
    lease_args::{self, LeaseArgs},
    logins,
    output::{self, say, word},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    lease: LeaseArgs,
}

pub async fn run(home: &Home, Args { lease }: Args) -> Result<()> {
    let grant = lease_args::take(home, &lease.request(home, LeaseKind::Up).await?).await?;
    present(&grant, lease.json);
    Ok(())
}

pub fn present(grant: &LeaseGrant, json: bool) {
    if json {
        output::json(grant)
    } else {
        explain(grant)
    }
}

fn explain(grant: &LeaseGrant) {
    let LeaseGrant {
        browser, cdp_ws, ..
    } = grant;
    let LeaseSettings { session, label, .. } = &grant.settings;
    let who = output::lease_name(session, label.as_ref());
    let named_browser = Some(browser).filter(|name| !name.is(DEFAULT_BROWSER));
    let has = if grant.created {
        "has a"
    } else {
        "already has a"
    };
    let mode = if grant.headless { "headless" } else { "headed" };
    say(format!(
        "Session {who} {has} lease on browser {browser} ({mode}, {} jar). Its URL:",
        word(&grant.settings.jar)
    ));
    say(format!("  {cdp_ws}"));
    if let Some(port) = grant.port {
        say(format!("  or, with no secret, port {port} on 127.0.0.1"));
    }
    logins::explain(&grant.logins, grant.settings.jar);
    for sentence in grant.settings.explain() {
        say(sentence);
    }
    if let Some(id) = &grant.device_id {
        say(format!("Device id: {id}"));
        say(format!(
            "NEXT (in the agent): list_connected_browsers, then select_browser deviceId={id}"
        ));
        say(
            "  A browser that has just started can take a few minutes to be listed; ask until it is.",
        );
    } else {
        // agent-browser keeps one connection per name, so two agents must not both use its default.
        let parts = [Some(session), label.as_ref(), named_browser];
        let name = parts
            .into_iter()
            .flatten()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join("-")
            .replace('.', "-");
        say("Give the URL to any CDP client:");
        let site = grant
            .settings
            .only
            .first()
            .map_or("example.com", Site::as_str);
        say(format!(
            "  agent-browser --session {name} --cdp URL open https://{site}"
        ));
        say(
            "  chromium.connectOverCDP(URL) in Playwright, puppeteer.connect({ browserWSEndpoint: URL }) in Puppeteer",
        );
    }

    let label = label
        .as_ref()
        .map(|label| format!(" --label {label}"))
        .unwrap_or_default();
    let place = named_browser
        .map(|name| format!(" --browser {name}"))
        .unwrap_or_default();
    let owner = grant
        .owner_pid
        .map(|pid| format!("when process {pid} exits"));
    let idle = grant
        .idle_minutes
        .map(|minutes| format!("after {} idle minutes", word(&minutes)));
    let ends = owner
        .into_iter()
        .chain(idle)
        .collect::<Vec<_>>()
        .join(" or ");
    let ends = if ends.is_empty() {
        ends
    } else {
        format!("  (it also ends {ends})")
    };
    say(format!(
        "When done: tabmux down --session {session}{label}{place}{ends}"
    ));
}
