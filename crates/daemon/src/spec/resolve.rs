//! The step from a request to what is allowed.

use std::time::Duration;

use tabmux_accounts::templates::BROWSER_PREFIX;
use tabmux_api::types::{
    BrowserKind, Grant, LaunchRequest, LeaseKind, LeaseRequest, LeaseSettings,
};
use tabmux_base::{
    config::Config,
    name::{DEFAULT_BROWSER, Name},
    problem::{Problem, Result},
    proxy::Upstream,
    units::{Minutes, Seconds},
};
use tabmux_chrome::flags;
use tabmux_logins::Endpoint;
use tabmux_mux::Jar;

use super::{
    BrowserOptions, LeaseSpec, Login,
    access::{BrowserFacts, Rights, is_within},
    check::check,
};
use crate::{
    fence::{Widening, is_loopback, takes_loopback},
    principal::Principal,
};

/// What the rules need to know of the world. The caller finds it out beforehand.
pub struct Facts<'a> {
    pub config: &'a Config,
    /// These are about the browser that the request names.
    pub browser: BrowserFacts,
    /// Whether the request's owner is a live process on this machine.
    pub owner_is_alive: bool,
    /// The `tabmux run` that a launch is below, if it is below one.
    pub run: Option<EnclosingRun>,
}

#[derive(Clone)]
pub struct EnclosingRun {
    pub id: i64,
    pub spec: LeaseSpec,
    pub logins: Vec<Login>,
    /// The browser that it has named.
    pub browser: Name,
}

/// A request that every rule has allowed, with all that it implies filled in.
#[derive(Debug)]
pub struct AllowedRequest {
    pub spec: LeaseSpec,
    /// Whether the request names or implies its jar. If it does not, any standing lease's jar will do.
    pub(super) chooses_jar: bool,
    /// A launch's browser gets its real name when its Chrome is planned.
    pub browser: Name,
    pub browser_options: BrowserOptions,
    /// The sites whose logins are to be copied, and where from.
    pub sites: Vec<Endpoint>,
    pub from: Option<String>,
    /// Whether a new lease may do without any site's login.
    pub(super) may_have_no_sites: bool,
    /// The logins that a launch has from its `tabmux run`.
    pub inherited_logins: Vec<Login>,
    pub port: Option<u16>,
    pub hold: Option<Duration>,
    pub wait: Option<Seconds>,
    pub claim: Option<String>,
    /// The secret that the caller has chosen for the lease.
    pub secret: Option<String>,
    /// What was left out of the request.
    pub notices: Vec<String>,
}

impl AllowedRequest {
    /// Checks what only a request that makes its lease must satisfy.
    pub fn require_complete(&self) -> Result<()> {
        if self.may_have_no_sites || !self.sites.is_empty() {
            return Ok(());
        }
        Err(Problem::invalid(
            "a lease on an account's browser must say which logins it needs",
            "Name the sites whose logins it needs with --sites H,H, or pass --no-graft for none.",
        ))
    }
}

pub fn resolve(
    mut request: LeaseRequest,
    rights: &Rights,
    facts: &Facts<'_>,
) -> Result<AllowedRequest> {
    let mut notices = restrict(&mut request, rights, facts.browser)?;
    notices.extend(notice_of_proxy(&request));
    if request.record && facts.config.history_days.is_zero() {
        return Err(Problem::invalid(
            "--record would keep nothing, since history_days is 0",
            "Raise history_days in the daemon's config.toml, or leave out --record.",
        ));
    }
    let inherited_logins = complete_launch(&mut request, facts.run.as_ref())?;
    check(&request)?;
    if request.own
        && let Some(launch) = &mut request.launch
    {
        let is_checked = rights.principal != Principal::Local || !request.only.is_empty();
        // Chrome would take an address such as `--flag` for a flag.
        let is_ambiguous = launch.urls.iter().any(|url| url.trim().starts_with('-'));
        let must_wait = is_checked || is_ambiguous || !inherited_logins.is_empty();
        put_first_tabs_in_arguments(launch, must_wait);
    }
    if rights.principal == Principal::Local
        && let Some(owner) = request.owner
        && !facts.owner_is_alive
    {
        return Err(Problem::invalid(
            format!("the daemon sees no process {} to own the lease", owner.pid),
            "It has exited, or runs in a sandbox with pids of its own. Run tabmux outside of that.",
        ));
    }
    let names_jar = request.jar.is_some();
    let allowed = build(request, &rights.principal, facts)?;
    if !names_jar && is_kept(allowed.browser_options.keep, facts.browser) {
        notices.extend(notice_of_lost_logins(&allowed));
    }
    Ok(AllowedRequest {
        notices,
        inherited_logins,
        ..allowed
    })
}

fn is_kept(asks_to_keep: bool, facts: BrowserFacts) -> bool {
    asks_to_keep || facts.has_profile || facts.planned == Some(BrowserKind::Kept)
}

/// Whoever names a kept browser has mostly come for its logins, which a private jar lacks.
fn notice_of_lost_logins(allowed: &AllowedRequest) -> Option<String> {
    let settings = &allowed.spec.settings;
    if settings.jar != Jar::Private || !allowed.sites.is_empty() {
        return None;
    }
    let browser = &allowed.browser;
    let sites = match Endpoint::join(&settings.only, ",") {
        fence if fence.is_empty() => "H,H".to_owned(),
        fence => fence,
    };
    Some(format!(
        "this lease has a private jar, as --only, --proxy and --expose need, and so none of browser {browser}'s logins. \
         To copy them, add: --sites {sites} --from browser:{browser}"
    ))
}

fn notice_of_proxy(request: &LeaseRequest) -> Option<String> {
    let upstream = request.proxy.as_ref()?;
    if *upstream == Upstream::Direct || takes_loopback(upstream) {
        return None;
    }
    Some("localhost is reached without the proxy, to which it would mean another machine.".into())
}

/// Checks a request from another machine against its grant, and takes out what means nothing here. Gives notices.
fn restrict(
    request: &mut LeaseRequest,
    rights: &Rights,
    browser_facts: BrowserFacts,
) -> Result<Vec<String>> {
    if rights.principal == Principal::Local {
        return Ok(Vec::new());
    }
    let LeaseRequest {
        // Anybody may choose these. They concern only the caller's own lease, or a browser that is granted below.
        session: _,
        label: _,
        subagent: _,
        secret: _,
        purpose: _,
        origin: _,
        host: _,
        record: _,
        resume: _,
        hold_minutes: _,
        wait_seconds: _,
        headless: _,
        own: _,
        no_graft: _,
        // This is shown for any caller, and used as a path only where it is one.
        working_dir: _,
        // These speak of the caller's machine.
        config_file,
        env,
        chrome_env,
        owner,
        port,
        expose,
        launch,
        // These need a grant.
        kind,
        browser,
        keep,
        jar,
        sites,
        from,
        only,
        proxy,
        account,
        claim,
    } = request;

    *config_file = None;
    env.clear();
    chrome_env.clear();
    if rights.principal.link().is_none() {
        if port.is_some() || !expose.is_empty() {
            return Err(Problem::invalid(
                "--port and --expose need a link to your machine",
                "Start one with `tabmux link connect URL`.",
            ));
        }
        *owner = None;
    }
    let notices = match launch {
        Some(launch) => restrict_launch(launch, &rights.principal)?,
        None => Vec::new(),
    };

    let Some(grant) = &rights.grant else {
        return Ok(notices);
    };
    *sites = rights.granted_logins(sites, from.as_deref())?;
    if account.is_some() {
        return Err(rights.not_granted("--account"));
    }
    if claim.is_some() && !grant.claim {
        return Err(rights.not_granted("--claim"));
    }
    // The proxy is a host outside the fence, and would get all that the lease sends.
    if proxy.is_some() && !grant.only.is_empty() {
        return Err(rights.not_granted("--proxy"));
    }
    impose_fence(only, *kind, grant, &rights.principal)?;

    let is_open = rights.principal == Principal::Open;
    let name = browser.clone().unwrap_or_else(Name::default_browser);
    if !name.is(DEFAULT_BROWSER) || *jar == Some(Jar::Shared) || is_open {
        rights.require_browser(&name, browser_facts)?;
    }
    // Local agents may come to share a throwaway's jar, so a remote caller is in it only if it asks and has a token.
    let is_throwaway = !*keep && !browser_facts.has_profile && name.profile_of_mine().is_none();
    if is_throwaway && (jar.is_none() || is_open) {
        *jar = Some(Jar::Private);
    }
    Ok(notices)
}

fn restrict_launch(launch: &mut LaunchRequest, principal: &Principal) -> Result<Vec<String>> {
    if *principal == Principal::Open {
        return Err(Problem::forbidden(
            "the stand-in needs a token",
            "Set TABMUX_TOKEN.",
        ));
    }
    let LaunchRequest {
        flags,
        profile_files,
        urls: _,
        below: _,
        within_lease: _,
        allowed_origins: _,
        executable,
        profile,
    } = launch;
    if profile.is_some() {
        return Err(Problem::forbidden(
            "a profile folder cannot be given to the desktop's Chrome from here",
            "Launch without one.",
        ));
    }
    *executable = None;
    profile_files.clear();
    let dropped = tabmux_chrome::vet_remote_flags(flags).map_err(|flag| {
        Problem::forbidden(
            format!("{flag} may not be given to the desktop's Chrome from here"),
            "Launch without it, or add it to `chrome_args` on the desktop.",
        )
    })?;
    let mut notices = Vec::new();
    for flag in dropped {
        notices.push(format!(
            "{flag} is dropped: this Chrome runs on the desktop."
        ));
    }
    Ok(notices)
}

/// Gives the request its grant's fence, unless it has a narrower one.
fn impose_fence(
    only: &mut Vec<Endpoint>,
    kind: LeaseKind,
    grant: &Grant,
    principal: &Principal,
) -> Result<()> {
    if grant.only.is_empty() {
        return Ok(());
    }
    if only.is_empty() {
        only.clone_from(&grant.only);
    }
    // A named lease is in the shared jar, which no fence can hold.
    if kind == LeaseKind::Named || !only.iter().all(|site| is_within(site, &grant.only)) {
        return Err(Problem::forbidden(
            format!("that would lead out of the fence that {principal} has"),
            "Take a lease with no --only, or use /cdp?browser=NAME.",
        ));
    }
    Ok(())
}

/// Fills in what follows from a request being a launch, and from the `tabmux run` that it is below. Gives the logins
/// that it inherits.
fn complete_launch(request: &mut LeaseRequest, run: Option<&EnclosingRun>) -> Result<Vec<Login>> {
    let Some(launch) = &mut request.launch else {
        return Ok(Vec::new());
    };
    if let Some(flag) = launch.flags.iter().find(|flag| flags::is_reserved(flag)) {
        return Err(Problem::invalid(
            format!("{flag} is tabmux's to choose"),
            "Leave it out.",
        ));
    }
    request.kind = LeaseKind::Launch;
    request.jar = Some(Jar::Private);
    request.keep = false;

    let mut logins = Vec::new();
    if let Some(run) = run {
        // The script knows nothing of tabmux, so whatever its `run` was given must hold for its launches.
        let LeaseSettings {
            kind: _,
            jar: _,
            session,
            label,
            subagent,
            purpose,
            origin,
            host,
            // The launcher has a folder of its own, below which its downloads go.
            folder: _,
            record,
            only,
            // This lacks the password.
            proxy: _,
            expose,
            // The enclosing run is asked for this when the lease is built.
            expose_all: _,
            own,
        } = run.spec.settings.clone();
        request.own |= own;
        request.session = session;
        request.label = label;
        request.subagent = subagent;
        request.purpose = purpose;
        request.origin = origin;
        request.host = host;
        request.record |= record;
        request.only = only;
        request.proxy = run.spec.upstream.clone();
        request.expose = expose;
        request.resume = run.spec.resume.clone();
        logins = run.logins.clone();
    }
    if !request.only.is_empty() {
        refuse_redirection(&launch.flags)?;
    }
    if launch.profile.is_some() && !request.own {
        return Err(Problem::invalid(
            "a launcher's profile needs a Chrome of its own",
            "Set `own`.",
        ));
    }
    Ok(logins)
}

/// Lets a Chrome of the launcher's own open its first tabs itself, as it would without tabmux. Tabs that must wait for
/// their logins, or whose addresses must be checked, are opened afterwards instead.
fn put_first_tabs_in_arguments(launch: &mut LaunchRequest, must_wait: bool) {
    if must_wait && launch.urls.iter().any(|url| url != "about:blank") {
        launch.flags.push("--no-startup-window".to_owned());
    } else {
        launch.flags.append(&mut launch.urls);
    }
}

/// A rule that maps a name to an address could send the fence's own port, or an allowed name, anywhere.
fn refuse_redirection(launch_flags: &[String]) -> Result<()> {
    for flag in ["--host-resolver-rules", "--host-rules"] {
        let rules = flags::value(launch_flags, flag)
            .unwrap_or_default()
            .to_lowercase();
        for rule in rules.split(',').map(str::trim) {
            if rule.starts_with("map") && !rule.ends_with("~notfound") {
                return Err(Problem::invalid(
                    format!("{flag} could lead out of this run's fence"),
                    "Put it in `chrome_args` instead.",
                ));
            }
        }
    }
    Ok(())
}

/// Puts each option where it has its effect, and fills in the defaults.
fn build(
    request: LeaseRequest,
    principal: &Principal,
    facts: &Facts<'_>,
) -> Result<AllowedRequest> {
    let LeaseRequest {
        session,
        kind,
        label,
        subagent,
        secret,
        purpose,
        origin,
        host,
        record,
        owner,
        hold_minutes,
        wait_seconds,
        browser,
        keep,
        own,
        headless,
        mut jar,
        port,
        config_file,
        working_dir,
        env,
        chrome_env,
        launch,
        sites,
        from,
        no_graft,
        only,
        proxy,
        account,
        resume,
        claim,
        mut expose,
    } = request;

    let browser = match &account {
        Some(account) => format!("{BROWSER_PREFIX}{account}")
            .parse()
            .map_err(|why| Problem::invalid(why, "Shorten the account's name."))?,
        None => browser.unwrap_or_else(Name::default_browser),
    };
    // A copied login leaves with its lease, unless the browser is one that exists to hold logins.
    let holds_logins = is_kept(keep, facts.browser) || account.is_some();
    let needs_own_context = !only.is_empty() || proxy.is_some() || !expose.is_empty();
    if own || needs_own_context || !sites.is_empty() && !holds_logins {
        jar.get_or_insert(Jar::Private);
    }
    // On this machine `localhost` is the agent's already.
    if *principal == Principal::Local {
        expose.clear();
    }
    let mut rules = None;
    if browser.profile_of_mine().is_some() {
        rules = Some(facts.config.rules()?);
    }
    // In any browser but a throwaway, the shared jar is what the caller came for.
    let is_throwaway = !holds_logins && rules.is_none() && kind != LeaseKind::Named;
    let default_jar = match kind {
        _ if !is_throwaway => Jar::Shared,
        LeaseKind::Mcp => Jar::Private,
        _ => facts.config.default_jar,
    };
    let chosen_jar = jar.unwrap_or(default_jar);
    // A model cannot add --expose to its server's command line, so without one it gets every port.
    let serves_mcp = kind == LeaseKind::Mcp
        || facts
            .run
            .as_ref()
            .is_some_and(|run| run.spec.settings.expose_all);
    let may_reach_localhost =
        only.is_empty() || only.iter().any(|host| is_loopback(host.site.as_str()));
    let expose_all = serves_mcp
        && may_reach_localhost
        && principal.link().is_some()
        && chosen_jar == Jar::Private
        && expose.is_empty();

    let settings = LeaseSettings {
        kind,
        session,
        label,
        subagent,
        purpose,
        origin,
        host,
        folder: working_dir.clone(),
        record,
        jar: chosen_jar,
        only,
        proxy: proxy.as_ref().map(Upstream::to_string),
        expose,
        expose_all,
        own,
    };
    let has_files = *principal == Principal::Local || principal.link().is_some();
    let spec = LeaseSpec {
        principal: principal.clone(),
        settings,
        owner,
        idle_minutes: idle_limit(kind, owner.is_some(), facts.config),
        resume,
        config_file: config_file.clone(),
        working_dir: working_dir.filter(|_| has_files).map(Into::into),
        rules,
        max_tabs: Some(facts.config.max_tabs_per_lease),
        allowed_origins: match &launch {
            Some(launch) => launch.allowed_origins.clone(),
            None => Vec::new(),
        },
        widening: match &facts.run {
            Some(run) => run.spec.widening.clone(),
            None => Widening::default(),
        },
        upstream: proxy,
        enclosing: facts.run.as_ref().map(|run| run.id),
        _allowed: (),
    };
    let run_browser = facts.run.as_ref().map(|run| run.browser.clone());
    Ok(AllowedRequest {
        chooses_jar: jar.is_some(),
        may_have_no_sites: account.is_none() || no_graft,
        browser,
        browser_options: BrowserOptions {
            keep,
            named: kind == LeaseKind::Named,
            open: *principal == Principal::Open,
            headless,
            config_file,
            account,
            desktop: env,
            chrome_env,
            launch,
            launch_group: run_browser.filter(|name| !name.is(DEFAULT_BROWSER)),
            is_proxied: spec.is_proxied(),
            own: own.then(|| spec.own_browser()),
        },
        spec,
        sites,
        from,
        inherited_logins: Vec::new(),
        port,
        hold: hold_minutes.map(Minutes::duration),
        wait: wait_seconds,
        claim,
        secret,
        notices: Vec::new(),
    })
}

fn idle_limit(kind: LeaseKind, has_owner: bool, config: &Config) -> Option<Minutes> {
    let limit = match kind {
        LeaseKind::Up => config.idle_minutes,
        LeaseKind::Named => config.session_idle_minutes,
        LeaseKind::Connection => return None,
        LeaseKind::Run | LeaseKind::Launch | LeaseKind::Mcp if has_owner => return None,
        // Nothing tells when a command on another machine exits.
        LeaseKind::Run | LeaseKind::Launch | LeaseKind::Mcp => config.idle_minutes,
    };
    if limit.is_zero() { None } else { Some(limit) }
}
