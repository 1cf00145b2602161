//! The flags that describe a lease, and the request that `up` and `run` make of them.

use std::str::FromStr;

use tabmux_accounts::sources::saved_login_named_by;
use tabmux_api::{
    client::{Client, Start, answered},
    types::{LeaseGrant, LeaseKind, LeaseRequest},
};
use tabmux_base::{
    config::Config,
    home::{Home, variable},
    host_sandbox,
    name::Name,
    problem::{Problem, Result},
    proxy::Upstream,
    refusal,
    units::{Minutes, Seconds},
};

use tabmux_logins::{BadSite, Endpoint};
use tabmux_mux::Jar;
use tabmux_os::Process;

use super::{caller, load_config, logins, output};
use crate::{agent_process::Lineage, environment, identity::Identity};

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

impl WhichLease {
    /// The session and the label, as `up` would have chosen them here.
    pub fn holder(&self, config: &Config) -> Result<(Name, Option<Name>)> {
        let lineage = Lineage::of_this_process();
        let identity = Identity::find(self.session.clone(), lineage.agent(config), &lineage)?;
        let label = identity.label(self.label.clone());
        Ok((identity.session, label))
    }
}

#[derive(clap::Args, Default)]
pub struct LeaseArgs {
    /// The agent's session id [default: $TABMUX_SESSION, the agent host's id, or one for this agent or terminal]
    #[arg(long, value_name = "S")]
    pub session: Option<Name>,
    /// Take a separate lease within the session [default: in a subagent, its id]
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
    /// Use a new Chrome that no other lease can, for extensions and other browser-wide calls. It ends with the lease
    #[arg(long, conflicts_with_all = ["browser", "keep", "shared", "account"])]
    pub own: bool,
    /// Show no window [default: only where there is no display]
    #[arg(long, conflicts_with = "headed")]
    pub headless: bool,
    /// Show a window
    #[arg(long)]
    pub headed: bool,
    /// Use a private jar: cookies and storage of the lease's own, which go when it ends
    #[arg(long, conflicts_with = "shared")]
    pub private: bool,
    /// Use the shared jar: the browser's own cookies and storage [default, unless default_jar is "private"]
    #[arg(long)]
    pub shared: bool,
    /// Use this Claude account's browser, signed in and paired [default: $TABMUX_ACCOUNT, or account_detector]
    #[arg(long, value_name = "A")]
    pub account: Option<Name>,
    /// Copy these sites' cookies and storage into the lease. Implies --private, but not in a kept browser or an account's
    #[arg(long, value_name = "H,H")]
    pub sites: Vec<Sites>,
    /// Where to copy them from: one of `tabmux logins sources`, or a file. saved:NAME needs no --sites [default: site_cookie_source]
    #[arg(long, value_name = "SOURCE")]
    pub from: Option<String>,
    /// With an account, copy no site's login
    #[arg(long, conflicts_with_all = ["sites", "from"])]
    pub no_graft: bool,
    /// Let the lease's tabs reach only these hosts and their subdomains; HOST:PORT is that port alone. Implies --private
    #[arg(long, value_name = "H,H")]
    pub only: Vec<Sites>,
    /// Send the lease's traffic through this proxy: http, https or socks5://USER:PASSWORD@HOST:PORT, or `direct`. Implies --private
    // This is parsed later, since clap's error would quote the password.
    #[arg(long, value_name = "URL")]
    pub proxy: Option<String>,
    /// With --browser mine, hand over the first of your tabs whose address has this in it [default: $CLAIM_URL]
    #[arg(long, value_name = "URL-PART")]
    pub claim: Option<String>,
    /// Over a link, make localhost:PORT in the lease's tabs mean this side's port. Implies --private
    #[arg(long, value_name = "PORT,PORT", value_delimiter = ',', value_parser = port)]
    pub expose: Vec<u16>,
    /// Also serve the lease on a loopback port with no secret, for clients that take only host and port
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "0")]
    pub port: Option<u16>,
    /// Also keep, for `tabmux history`, each request that can change something, and pictures of the pages
    #[arg(long)]
    pub record: bool,
    /// Print the lease as JSON
    #[arg(long)]
    pub json: bool,
}

/// Sites with commas or spaces between them.
#[derive(Clone)]
pub struct Sites(Vec<Endpoint>);

impl Sites {
    /// Each site once, in the order given.
    pub fn flatten(lists: &[Self]) -> Vec<Endpoint> {
        let mut sites = Vec::new();
        for site in lists.iter().flat_map(|list| &list.0) {
            if !sites.contains(site) {
                sites.push(site.clone());
            }
        }
        sites
    }
}

impl FromStr for Sites {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut sites = Vec::new();
        for word in text.replace(',', " ").split_whitespace() {
            if word.trim_start_matches(':').parse::<u16>().is_ok() {
                let port = word.trim_start_matches(':');
                return Err(format!(
                    "{word} is a port with no host. Write localhost:{port}"
                ));
            }
            sites.push(word.parse().map_err(|why: BadSite| why.to_string())?);
        }
        if sites.is_empty() {
            return Err(BadSite::NoHost(text.to_owned()).to_string());
        }
        Ok(Self(sites))
    }
}

/// A `--from` as the daemon, which works in another folder, must get it.
pub fn source_from_here(text: &str) -> String {
    let trimmed = text.trim();
    if let Ok(url) = url::Url::parse(trimmed)
        && url.scheme() == "file"
        && let Ok(path) = url.to_file_path()
    {
        return path.to_string_lossy().into_owned();
    }
    let Ok(path) = std::path::absolute(trimmed) else {
        return text.to_owned();
    };
    let lower_case = trimmed.to_lowercase();
    // Such a name is a path whether or not anything is there, so that the error says which file is missing.
    let is_named_as_path = ["./", "../"].iter().any(|start| trimmed.starts_with(start))
        || (!trimmed.contains(':')
            && (lower_case.ends_with(".json") || lower_case.ends_with(".txt")));
    // A folder that tabmux may not look at goes as a path too, so that the daemon reports the refusal.
    let may_be_folder = (trimmed.starts_with('.') || trimmed.contains('/'))
        && (path.is_dir() || refusal::exists(&path).is_err());
    let is_file = path.is_file() && trimmed.contains(['.', '/']);
    if !trimmed.starts_with('~') && (is_named_as_path || may_be_folder || is_file) {
        return path.to_string_lossy().into_owned();
    }
    text.to_owned()
}

impl LeaseArgs {
    pub async fn request(&self, home: &Home, kind: LeaseKind) -> Result<LeaseRequest> {
        self.request_with(home, &load_config(home)?, kind).await
    }

    pub async fn request_with(
        &self,
        home: &Home,
        config: &Config,
        kind: LeaseKind,
    ) -> Result<LeaseRequest> {
        self.request_below(home, config, kind, &Lineage::of_this_process())
            .await
    }

    pub async fn request_below(
        &self,
        home: &Home,
        config: &Config,
        kind: LeaseKind,
        lineage: &Lineage,
    ) -> Result<LeaseRequest> {
        if let Some(from) = &self.from
            && self.sites.is_empty()
            && saved_login_named_by(from).is_none()
        {
            return Err(Problem::invalid(
                "--from needs --sites, since a lease gets only the logins that it names",
                "Add --sites H,H. Only --from saved:NAME does without.",
            ));
        }
        let agent = self.agent(config, lineage)?;
        let identity = Identity::find(self.session.clone(), agent, lineage)?;
        let label = identity.label(self.label.clone());
        let Identity { session, subagent } = identity;
        let mut account = self.account.clone();
        if account.is_none() && kind == LeaseKind::Up && !self.chooses_browser_or_jar() {
            account = caller::account(home, &session, config).await?;
        }
        Ok(LeaseRequest {
            kind,
            label,
            subagent,
            secret: None,
            purpose: trimmed(self.purpose.as_deref()),
            origin: caller::origin(trimmed(self.origin.as_deref()), config).await,
            host: caller::host(lineage).map(|host| host.name().to_owned()),
            record: self.record,
            owner: if kind == LeaseKind::Up {
                agent
            } else {
                Process::current()
            },
            hold_minutes: self.hold,
            wait_seconds: self.wait,
            browser: self.browser.clone(),
            keep: self.keep,
            own: self.own,
            headless: self.wants_headless(),
            jar: self.jar(),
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
            proxy: self.upstream()?,
            resume: caller::resume(&session, account.is_some()),
            claim: self.url_to_claim(),
            account,
            session,
        })
    }

    /// The process that `--owner` names, or else the agent that runs this command.
    pub fn agent(&self, config: &Config, lineage: &Lineage) -> Result<Option<Process>> {
        let Some(pid) = self.owner else {
            return Ok(lineage.agent(config));
        };
        match Process::of(pid) {
            Some(process) => Ok(Some(process)),
            None => Err(Problem::invalid(
                format!("--owner {pid}: no such process is running"),
                "Give the pid of the agent.",
            )),
        }
    }

    /// Such a choice rules out an account that was only detected.
    fn chooses_browser_or_jar(&self) -> bool {
        let Self {
            // These go with any browser and any jar, or are refused with an account by name.
            session: _,
            label: _,
            purpose: _,
            origin: _,
            owner: _,
            hold: _,
            wait: _,
            headless: _,
            headed: _,
            account: _,
            sites: _,
            from: _,
            no_graft: _,
            claim: _,
            expose: _,
            port: _,
            record: _,
            json: _,
            browser,
            keep,
            own,
            private,
            shared,
            only,
            proxy,
        } = self;
        let implies_private_jar = !only.is_empty() || proxy.is_some();
        browser.is_some() || *keep || *own || *private || *shared || implies_private_jar
    }

    fn upstream(&self) -> Result<Option<Upstream>> {
        let is_refusal = |text: &str| {
            ["none", "no", "off", "false"].contains(&text.trim().to_lowercase().as_str())
        };
        if self.proxy.as_deref().is_some_and(is_refusal) {
            return Err(Problem::invalid(
                "--proxy takes the address of a proxy",
                "For none, use --proxy direct.",
            ));
        }
        let parsed = self.proxy.as_deref().map(str::parse).transpose();
        parsed.map_err(|why| {
            Problem::invalid(
                format!("--proxy: {why}"),
                "Give one like http://proxy.example.com:3128 or socks5://me:secret@127.0.0.1:1080.",
            )
        })
    }

    fn wants_headless(&self) -> Option<bool> {
        if self.headless {
            Some(true)
        } else if self.headed {
            Some(false)
        } else {
            None
        }
    }

    fn jar(&self) -> Option<Jar> {
        if self.private {
            Some(Jar::Private)
        } else if self.shared {
            Some(Jar::Shared)
        } else {
            None
        }
    }

    fn url_to_claim(&self) -> Option<String> {
        let is_in_mine = self
            .browser
            .as_ref()
            .is_some_and(|name| name.profile_of_mine().is_some());
        if self.claim.is_none() && is_in_mine {
            return std::env::var("CLAIM_URL").ok();
        }
        self.claim.clone()
    }
}

/// The current folder, unless it has been deleted or its name cannot go into JSON.
pub fn working_dir() -> Option<String> {
    let dir = std::env::current_dir().ok()?;
    dir.into_os_string().into_string().ok()
}

pub async fn take(home: &Home, request: &LeaseRequest) -> Result<LeaseGrant> {
    // A daemon on another machine is reached only if the person's rules let this command reach it.
    if variable("TABMUX_URL").is_none() {
        host_sandbox::require_outside()?;
    }
    let client = Client {
        home,
        start: Start::Always,
    };
    let taking = client.post("leases", request);
    let grant: LeaseGrant =
        answered(output::with_progress(taking, async || progress(home, request).await).await)?;
    for notice in &grant.notices {
        output::note(notice);
    }
    if request.launch.is_none() {
        logins::warn(&grant.logins);
    }
    Ok(grant)
}

/// What the daemon says that a slow request like this one is waiting for.
pub async fn progress(home: &Home, request: &LeaseRequest) -> Option<String> {
    let client = Client {
        home,
        start: Start::Never,
    };
    match client.post::<Option<String>>("progress", request).await {
        Ok(Some(waiting_for)) => waiting_for,
        // The request itself reports any trouble with the daemon.
        Ok(None) | Err(_) => None,
    }
}

/// Takes a pasted address too.
fn port(text: &str) -> Result<u16, &'static str> {
    let after_host = text.trim().rsplit(':').next().unwrap_or_default();
    let digits = after_host.split('/').next().unwrap_or_default();
    match digits.parse() {
        Ok(port) if port > 0 => Ok(port),
        _ => Err("expected a port from 1 to 65535, such as 3000"),
    }
}

/// A blank text counts as none.
fn trimmed(text: Option<&str>) -> Option<String> {
    match text?.trim() {
        "" => None,
        text => Some(text.to_owned()),
    }
}
