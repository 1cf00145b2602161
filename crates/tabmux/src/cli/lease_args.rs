//! The flags that describe a lease, and the request that `up` and `run` make of them.

use std::{collections::BTreeSet, str::FromStr};

use tabmux_api::{
    client::{Client, Start, answered},
    types::{LeaseGrant, LeaseKind, LeaseRequest},
};
use tabmux_base::{
    home::Home,
    name::Name,
    problem::{Problem, Result},
    refusal,
    units::{Minutes, Seconds},
};

use tabmux_logins::{BadSite, Site};
use tabmux_mux::Jar;
use tabmux_os::Process;

use super::{caller, load_config, logins, output};
use crate::{agent_process, environment};

// Names a lease that is already there. As a doc comment, this would replace its commands' help.
#[derive(clap::Args)]
pub struct WhichLease {
    /// The lease's session [default: as for `up`]
    #[arg(long, value_name = "S")]
    pub session: Option<Name>,
    /// The lease's label
    #[arg(long, value_name = "L")]
    pub label: Option<Name>,
    /// The lease's browser, if the session has leases in several
    #[arg(long, value_name = "NAME")]
    pub browser: Option<Name>,
}

#[derive(clap::Args, Default)]
pub struct LeaseArgs {
    /// The agent's session id [default: $TABMUX_SESSION, the agent host's id, or one for this agent or terminal]
    #[arg(long, value_name = "S")]
    pub session: Option<Name>,
    /// Take a separate lease within the session, as each subagent should
    #[arg(long, value_name = "L")]
    pub label: Option<Name>,
    /// What the browser is for, shown by `tabmux list`
    #[arg(long, value_name = "TEXT")]
    pub purpose: Option<String>,
    /// Where the agent runs, shown by `tabmux list` [default: origin_command, or the herdr or tmux pane]
    #[arg(long, value_name = "TEXT")]
    pub origin: Option<String>,
    /// End the lease when this process exits [default: the agent that runs this command]
    #[arg(long, value_name = "PID")]
    pub owner: Option<u32>,
    /// Keep the lease for this many minutes even if it is idle
    #[arg(long, value_name = "MIN")]
    pub hold: Option<Minutes>,
    /// Queue for this long if a limit is reached, and give Chrome this long to start [default: no queue, and 30]
    #[arg(long, value_name = "SECONDS")]
    pub wait: Option<Seconds>,
    /// The browser to use, started if need be; `mine` is your everyday Chrome [default: default]
    #[arg(long, value_name = "NAME")]
    pub browser: Option<Name>,
    /// Keep that browser's profile, with its logins, on disk
    #[arg(long)]
    pub keep: bool,
    /// Show no window [default: only where there is no display]
    #[arg(long, conflicts_with = "headed")]
    pub headless: bool,
    /// Show a window
    #[arg(long)]
    pub headed: bool,
    /// Use a private jar: cookies and storage of the lease's own, which go when it ends
    #[arg(long, conflicts_with = "shared")]
    pub private: bool,
    /// Use the shared jar: the browser's own cookies and storage [default]
    #[arg(long)]
    pub shared: bool,
    /// Use this Claude account's browser, signed in and paired [default: $TABMUX_ACCOUNT, or account_detector]
    #[arg(long, value_name = "A")]
    pub account: Option<Name>,
    /// Copy these sites' cookies into the lease. Implies --private, but not in a kept browser or an account's
    #[arg(long, value_name = "H,H")]
    pub sites: Vec<Sites>,
    /// Where to copy them from; see `tabmux logins sources` [default: site_cookie_source]
    #[arg(long, value_name = "SOURCE", requires = "sites")]
    pub from: Option<String>,
    /// With an account, copy no site's cookies
    #[arg(long, conflicts_with = "sites")]
    pub no_graft: bool,
    /// Let the lease's tabs reach only these hosts and their subdomains. Implies --private
    #[arg(long, value_name = "H,H")]
    pub only: Vec<Sites>,
    /// With --browser mine, hand over the first of your tabs whose address has this in it [default: $CLAIM_URL]
    #[arg(long, value_name = "URL-PART")]
    pub claim: Option<String>,
    /// Over a link, make localhost:PORT in the lease's tabs mean this side's port. Implies --private
    #[arg(long, value_name = "PORT,PORT", value_delimiter = ',', value_parser = port)]
    pub expose: Vec<u16>,
    /// Also serve the lease on a loopback port with no secret, for clients that take only host and port
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "0")]
    pub port: Option<u16>,
    /// Print the lease as JSON
    #[arg(long)]
    pub json: bool,
}

/// Sites with commas or spaces between them.
#[derive(Clone)]
pub struct Sites(Vec<Site>);

impl Sites {
    /// Each site once, in the order given.
    pub fn flatten(lists: &[Self]) -> Vec<Site> {
        let mut seen = BTreeSet::new();
        lists
            .iter()
            .flat_map(|list| &list.0)
            .filter(|site| seen.insert(*site))
            .cloned()
            .collect()
    }
}

impl FromStr for Sites {
    type Err = BadSite;

    fn from_str(text: &str) -> Result<Self, BadSite> {
        let words = text
            .split(|c: char| c == ',' || c.is_whitespace())
            .filter(|word| !word.is_empty());
        let sites = words.map(str::parse).collect::<Result<Vec<_>, _>>()?;
        if sites.is_empty() {
            Err(BadSite::NoHost(text.to_owned()))
        } else {
            Ok(Self(sites))
        }
    }
}

/// Takes a pasted address too.
fn port(text: &str) -> Result<u16, &'static str> {
    let digits = text
        .trim()
        .rsplit(':')
        .next()
        .and_then(|rest| rest.split('/').next());
    digits
        .and_then(|digits| digits.parse().ok())
        .filter(|port| *port > 0)
        .ok_or("expected a port from 1 to 65535, such as 3000")
}

/// A `--from` as the daemon, which works in another folder, must get it.
pub fn source_from_here(text: &str) -> String {
    let path = Some(text.trim())
        .filter(|text| text.starts_with('.') || text.contains('/') && !text.starts_with('~'));
    let path = path
        .and_then(|path| std::path::absolute(path).ok())
        .filter(|path| path.is_dir() || refusal::exists(path).is_err());
    path.map_or_else(
        || text.to_owned(),
        |path| path.to_string_lossy().into_owned(),
    )
}

impl LeaseArgs {
    pub async fn request(&self, home: &Home, kind: LeaseKind) -> Result<LeaseRequest> {
        let config = load_config(home)?;
        let owner = match self.owner {
            Some(pid) => Some(Process::of(pid).ok_or_else(|| {
                Problem::invalid(
                    format!("--owner {pid}: no such process is running"),
                    "Give the pid of the agent.",
                )
            })?),
            None => agent_process::find(&config),
        };
        let text = |text: &Option<String>| {
            text.as_deref()
                .map(str::trim)
                .filter(|text| !text.is_empty())
                .map(String::from)
        };
        let session = caller::session(self.session.clone(), owner)?;
        let in_mine = self
            .browser
            .as_ref()
            .and_then(Name::profile_of_mine)
            .is_some();
        let chosen = self.browser.is_some()
            || self.keep
            || self.private
            || self.shared
            || !self.only.is_empty();
        let account = match &self.account {
            None if kind == LeaseKind::Up && !chosen => {
                caller::account(home, &session, &config).await?
            }
            named => named.clone(),
        };
        Ok(LeaseRequest {
            kind,
            label: self.label.clone(),
            purpose: text(&self.purpose),
            origin: caller::origin(text(&self.origin), &config).await,
            owner: if kind == LeaseKind::Up {
                owner
            } else {
                Process::current()
            },
            hold_minutes: self.hold,
            wait_seconds: self.wait,
            browser: self.browser.clone(),
            keep: self.keep,
            headless: (self.headless || self.headed).then_some(self.headless),
            jar: self
                .private
                .then_some(Jar::Private)
                .or(self.shared.then_some(Jar::Shared)),
            port: self.port,
            config_file: home.named_config(),
            launch: None,
            chrome_env: environment::chrome_variables(),
            env: environment::desktop(),
            sites: Sites::flatten(&self.sites),
            from: self.from.as_deref().map(source_from_here),
            no_graft: self.no_graft,
            expose: self.expose.clone(),
            working_dir: working_dir(),
            only: Sites::flatten(&self.only),
            resume: caller::resume(&session, account.is_some()),
            claim: self
                .claim
                .clone()
                .or_else(|| std::env::var("CLAIM_URL").ok().filter(|_| in_mine)),
            account,
            session,
        })
    }
}

/// The current folder, unless it has been deleted or its name cannot go into JSON.
pub fn working_dir() -> Option<String> {
    let dir = std::env::current_dir().ok()?;
    dir.into_os_string().into_string().ok()
}

pub async fn take(home: &Home, request: &LeaseRequest) -> Result<LeaseGrant> {
    let client = Client {
        home,
        start: Start::Always,
    };
    let taking = client.post("leases", request);
    let grant: LeaseGrant =
        answered(output::with_progress(taking, async || progress(home, request).await).await)?;
    grant.notices.iter().for_each(output::note);
    logins::warn(if request.launch.is_none() {
        &grant.logins
    } else {
        &[]
    });
    Ok(grant)
}

/// What the daemon says that a slow request like this one is waiting for.
pub async fn progress(home: &Home, request: &LeaseRequest) -> Option<String> {
    let client = Client {
        home,
        start: Start::Never,
    };
    client
        .post::<Option<String>>("progress", request)
        .await
        .ok()??
}
