//! What a request for a lease implies, and what it may not combine.

use tabmux_accounts::templates::BROWSER_PREFIX;
use tabmux_api::types::{BrowserKind, LeaseRequest};
use tabmux_base::{
    name::{DEFAULT_BROWSER, Name},
    problem::{Problem, Result},
};
use tabmux_mux::Jar;

use super::{Daemon, Principal};

const LONGEST_TEXT: usize = 500;
const MOST_SITES: usize = 200;

impl Daemon {
    /// Checks the request, and fills in its browser and the jar that its flags imply.
    pub(super) fn settle_terms(
        &self,
        principal: &Principal,
        request: &mut LeaseRequest,
    ) -> Result<()> {
        check(principal, request)?;
        let fenced = !request.only.is_empty() || !request.expose.is_empty();
        // Here `localhost` is the agent's already.
        request.expose.retain(|_| *principal != Principal::Local);
        if let Some(account) = &request.account {
            if fenced || request.jar == Some(Jar::Private) {
                let error = "--account cannot go with --only or --private: Claude's extension drives its own tabs, in the shared jar";
                return Err(Problem::invalid(
                    error,
                    "For a fence or a private jar, take a lease without an account.",
                ));
            }
            if request.browser.is_some() || request.keep {
                return Err(Problem::invalid(
                    "an account has its own throwaway browser",
                    "Leave out --browser and --keep.",
                ));
            }
            request.browser = Some(
                format!("{BROWSER_PREFIX}{account}")
                    .parse()
                    .map_err(|why| Problem::invalid(why, "Shorten the account's name."))?,
            );
            return Ok(());
        }
        if fenced && request.jar == Some(Jar::Shared) {
            return Err(Problem::invalid(
                "--only and --expose cannot go with --shared: each needs a private jar",
                "Leave out one of them.",
            ));
        }
        let kept = request.browser.as_ref().is_some_and(|name| {
            let planned = self
                .tables()
                .browsers
                .get(name)
                .map(|browser| browser.record().kind);
            request.keep || planned == Some(BrowserKind::Kept) || self.home.is_kept(name)
        });
        if fenced || !request.sites.is_empty() && !kept {
            request.jar.get_or_insert(Jar::Private);
        }
        Ok(())
    }
}

fn check(principal: &Principal, request: &LeaseRequest) -> Result<()> {
    for (flag, text) in [
        ("--purpose", &request.purpose),
        ("--origin", &request.origin),
        ("resume", &request.resume),
        ("--claim", &request.claim),
    ] {
        if text
            .as_ref()
            .is_some_and(|text| text.chars().count() > LONGEST_TEXT)
        {
            return Err(Problem::invalid(
                format!("{flag} is over {LONGEST_TEXT} characters long"),
                "A few words will do.",
            ));
        }
    }
    if request
        .sites
        .len()
        .max(request.only.len())
        .max(request.expose.len())
        > MOST_SITES
    {
        return Err(Problem::invalid(
            format!("more than {MOST_SITES} sites or ports are named"),
            "A site covers its subdomains.",
        ));
    }
    if let Some(owner) = request
        .owner
        .filter(|owner| *principal == Principal::Local && !owner.is_alive())
    {
        let error = format!("the daemon sees no process {} to own the lease", owner.pid);
        return Err(Problem::invalid(
            error,
            "It has exited, or runs in a sandbox with pids of its own. Run tabmux outside of that.",
        ));
    }
    match &request.browser {
        name if name.as_ref().and_then(Name::profile_of_mine).is_some() => check_for_mine(request),
        _ if request.claim.is_some() => Err(Problem::invalid(
            "--claim hands over a tab of your everyday Chrome",
            "Add --browser mine.",
        )),
        Some(name) if name.folded().starts_with(BROWSER_PREFIX) => Err(Problem::invalid(
            format!("names that start with {BROWSER_PREFIX} are for accounts' browsers"),
            "Use --account, or another name.",
        )),
        name if request.keep && name.as_ref().is_none_or(|name| name.is(DEFAULT_BROWSER)) => {
            Err(Problem::invalid(
                "--keep needs a browser name, and the browser \"default\" is always a throwaway",
                "Choose a name: `tabmux up --browser work --keep`.",
            ))
        }
        _ => Ok(()),
    }
}

fn check_for_mine(request: &LeaseRequest) -> Result<()> {
    if request
        .claim
        .as_ref()
        .is_some_and(|part| part.trim().is_empty())
    {
        let next = "Give part of the tab's address, such as github.com/acme, or unset it.";
        return Err(Problem::invalid(
            "--claim (or CLAIM_URL) is empty, which would match any tab",
            next,
        ));
    }
    let impossible = [
        ("--private", request.jar == Some(Jar::Private)),
        ("--only", !request.only.is_empty()),
        ("--expose", !request.expose.is_empty()),
        ("--sites", !request.sites.is_empty()),
        ("--headless", request.headless == Some(true)),
        ("--keep", request.keep),
    ];
    impossible.iter().find(|(_, asked)| *asked).map_or(Ok(()), |(flag, _)| {
        let next = "A browser of tabmux's own can do that, with your logins: leave out --browser, and add --sites HOST --from mine.";
        Err(Problem::invalid(format!("{flag} is not possible in `mine`, which is your everyday Chrome as it is"), next))
    })
}
