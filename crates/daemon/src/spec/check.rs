//! Whether a request's options are of an allowed size, and can go together.

use tabmux_accounts::templates::BROWSER_PREFIX;
use tabmux_api::types::{LeaseKind, LeaseRequest};
use tabmux_base::{
    name::{DEFAULT_BROWSER, Name},
    problem::{Problem, Result},
    random::is_hex_of,
};
use tabmux_mux::Jar;

use super::require_few;

const LONGEST_TEXT: usize = 500;
const LONGEST_PATH: usize = 4096;
const MOST_LAUNCH_ARGUMENTS: usize = 1000;

/// Checks the size of each option, and that the options can go together.
pub(super) fn check(request: &LeaseRequest) -> Result<()> {
    let LeaseRequest {
        // The types of these bound them, and they go with any browser and any jar.
        session: _,
        label: _,
        subagent: _,
        owner: _,
        hold_minutes: _,
        wait_seconds: _,
        port: _,
        no_graft: _,
        record: _,
        // Only the local user can set these.
        config_file: _,
        env: _,
        chrome_env: _,
        kind,
        secret,
        purpose,
        origin,
        host,
        resume,
        claim,
        from,
        working_dir,
        launch,
        sites,
        only,
        proxy,
        expose,
        browser,
        account,
        keep,
        own,
        headless,
        jar,
    } = request;

    require_short("--purpose", purpose, LONGEST_TEXT)?;
    require_short("--origin", origin, LONGEST_TEXT)?;
    require_short("host", host, LONGEST_TEXT)?;
    require_short("resume", resume, LONGEST_TEXT)?;
    require_short("--claim", claim, LONGEST_TEXT)?;
    require_short("--from", from, LONGEST_PATH)?;
    require_short("the working folder", working_dir, LONGEST_PATH)?;
    if let Some(secret) = secret {
        check_secret(secret, *kind)?;
    }
    require_few(sites.len())?;
    require_few(only.len())?;
    require_few(expose.len())?;
    if let Some(launch) = launch
        && launch.flags.len() + launch.urls.len() + launch.allowed_origins.len()
            > MOST_LAUNCH_ARGUMENTS
    {
        let error = format!("the launch has more than {MOST_LAUNCH_ARGUMENTS} arguments");
        return Err(Problem::invalid(error, "Launch with fewer."));
    }

    // Each of these options works only in a browser context of the lease's own.
    let needs_private_jar = first_given([
        ("--only", !only.is_empty()),
        ("--proxy", proxy.is_some()),
        ("--expose", !expose.is_empty()),
    ]);
    let private_option =
        needs_private_jar.or(first_given([("--private", *jar == Some(Jar::Private))]));
    let needs_own_browser = first_given([
        ("--sites", !sites.is_empty()),
        ("--headless", *headless == Some(true)),
        ("--keep", *keep),
    ]);

    let name = browser.clone().unwrap_or_else(Name::default_browser);
    if name.profile_of_mine().is_some() {
        check_for_mine(claim.as_deref(), private_option.or(needs_own_browser))?;
    } else {
        check_for_own_browser(&name, *keep, claim.as_deref())?;
    }
    if *own {
        let sharing_option = first_given([
            ("--browser", !name.is(DEFAULT_BROWSER)),
            ("--account", account.is_some()),
            ("--shared", *jar == Some(Jar::Shared)),
        ]);
        if let Some(option) = sharing_option {
            return Err(Problem::invalid(
                format!(
                    "--own cannot go with {option}: its Chrome is new, and no other lease can use it"
                ),
                "Leave out one of them. --sites gives that Chrome logins.",
            ));
        }
    }
    if account.is_some() {
        check_for_account(private_option, browser.is_some() || *keep)?;
    }
    if let Some(option) = needs_private_jar
        && *jar == Some(Jar::Shared)
    {
        return Err(Problem::invalid(
            format!("{option} cannot go with --shared: it needs a private jar"),
            "Leave out one of them.",
        ));
    }
    Ok(())
}

/// A server that is started before its caller is known must be told its URL before there is a lease.
fn check_secret(secret: &str, kind: LeaseKind) -> Result<()> {
    if kind == LeaseKind::Mcp && is_hex_of::<16>(secret) {
        return Ok(());
    }
    Err(Problem::invalid(
        "only `tabmux mcp` chooses a lease's secret, as 32 random hex digits",
        "Leave out `secret`.",
    ))
}

fn first_given<const N: usize>(options: [(&'static str, bool); N]) -> Option<&'static str> {
    let (option, _) = options.into_iter().find(|(_, is_given)| *is_given)?;
    Some(option)
}

fn require_short(what: &str, text: &Option<String>, limit: usize) -> Result<()> {
    match text {
        Some(text) if text.chars().count() > limit => Err(Problem::invalid(
            format!("{what} is over {limit} characters long"),
            "Shorten it.",
        )),
        _ => Ok(()),
    }
}

fn check_for_mine(claim: Option<&str>, impossible_option: Option<&str>) -> Result<()> {
    if claim.is_some_and(|part| part.trim().is_empty()) {
        return Err(Problem::invalid(
            "--claim (or CLAIM_URL) is empty, which would match any tab",
            "Give part of the tab's address, such as github.com/acme, or unset it.",
        ));
    }
    if let Some(option) = impossible_option {
        return Err(Problem::invalid(
            format!("{option} is not possible in `mine`, which is your everyday Chrome as it is"),
            "A browser of tabmux's own can do that, with your logins: leave out --browser, and add --sites HOST --from mine.",
        ));
    }
    Ok(())
}

fn check_for_own_browser(name: &Name, keep: bool, claim: Option<&str>) -> Result<()> {
    if claim.is_some() {
        return Err(Problem::invalid(
            "--claim hands over a tab of your everyday Chrome",
            "Add --browser mine.",
        ));
    }
    if name.folded().starts_with(BROWSER_PREFIX) {
        return Err(Problem::invalid(
            format!("names that start with {BROWSER_PREFIX} are for accounts' browsers"),
            "Use --account, or another name.",
        ));
    }
    if keep && name.is(DEFAULT_BROWSER) {
        return Err(Problem::invalid(
            "--keep needs a browser name, and the browser \"default\" is always a throwaway",
            "Choose a name: `tabmux up --browser work --keep`.",
        ));
    }
    Ok(())
}

fn check_for_account(private_option: Option<&str>, names_browser: bool) -> Result<()> {
    if let Some(option) = private_option {
        return Err(Problem::invalid(
            format!(
                "--account cannot go with {option}: Claude's extension drives its own tabs, in the shared jar"
            ),
            "For a fence or a private jar, take a lease without an account.",
        ));
    }
    if names_browser {
        return Err(Problem::invalid(
            "an account has its own throwaway browser",
            "Leave out --browser and --keep.",
        ));
    }
    Ok(())
}
