//! `tabmux up`

use tabmux_api::types::{LeaseGrant, LeaseKind, LeaseSettings};
use tabmux_base::{
    home::{Home, variable},
    name::DEFAULT_BROWSER,
    problem::Result,
};

use super::{
    lease_args::{self, LeaseArgs},
    logins,
    output::{self, say, word},
    proxy_variables,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    lease: LeaseArgs,
}

pub async fn run(home: &Home, Args { lease }: Args) -> Result<()> {
    let request = lease.request(home, LeaseKind::Up).await?;
    let grant = lease_args::take(home, &request).await?;
    present(&grant, lease.json);
    if let Some(list) = proxy_variables::exemptions_for(&grant.cdp_http, &variable) {
        output::warn(format!(
            "a client that obeys your proxy variables would send this URL, with its secret, to the proxy. \
             Give it NO_PROXY={list} and no_proxy likewise, as `tabmux run` does."
        ));
    }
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
        explain_clients(grant);
    }
    explain_ending(grant);
}

fn explain_clients(grant: &LeaseGrant) {
    // agent-browser keeps one connection per name, so two agents must not both use its default.
    let mut name = grant.settings.session.to_string();
    if let Some(label) = &grant.settings.label {
        name += &format!("-{label}");
    }
    if !grant.browser.is(DEFAULT_BROWSER) {
        name += &format!("-{}", grant.browser);
    }
    let name = name.replace('.', "-");
    let address = match grant.settings.only.first() {
        Some(host) if host.port.is_some_and(|port| port != 443) => format!("http://{host}"),
        Some(host) => format!("https://{host}"),
        None => "https://example.com".to_owned(),
    };
    say("Give the URL to any CDP client:");
    say(format!(
        "  agent-browser --session {name} --cdp URL open {address}"
    ));
    say(
        "  chromium.connectOverCDP(URL) in Playwright, puppeteer.connect({ browserWSEndpoint: URL }) in Puppeteer",
    );
}

fn explain_ending(grant: &LeaseGrant) {
    let mut line = format!(
        "When done: tabmux down --session {}",
        grant.settings.session
    );
    if let Some(label) = &grant.settings.label {
        line += &format!(" --label {label}");
    }
    if !grant.browser.is(DEFAULT_BROWSER) {
        line += &format!(" --browser {}", grant.browser);
    }
    let mut other_ends = Vec::new();
    if let Some(pid) = grant.owner_pid {
        other_ends.push(format!("when process {pid} exits"));
    }
    if let Some(minutes) = grant.idle_minutes {
        other_ends.push(format!("after {} idle minutes", word(&minutes)));
    }
    if !other_ends.is_empty() {
        line += &format!("  (it also ends {})", other_ends.join(" or "));
    }
    say(line);
}
