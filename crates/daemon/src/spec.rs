//! The rules for leases, as pure functions: what may be asked for, by whom, and what it then means.
//!
//! [`resolve`] is the one step from a `LeaseRequest`, which is whatever a caller wrote, to an [`AllowedRequest`] and
//! its [`LeaseSpec`]. Nothing else can make those two.
//!
//! Every function here, in `resolve.rs` and in `check.rs` that must decide on each option takes its input apart field by field, with
//! no `..`. So a new option does not compile until each of them has decided on it. Keep it that way.

pub mod access;
mod browser_options;
mod check;
pub mod consent;
pub mod ending;
pub mod naming;
mod resolve;
mod widening;

use std::{path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};
use tabmux_accounts::sources::Source;
use tabmux_api::types::{LeaseKind, LeaseSettings, LoginReport};
use tabmux_base::{
    name::Name,
    problem::{Problem, Result},
    proxy::Upstream,
    units::Minutes,
};
use tabmux_logins::{Endpoint, Rules};
use tabmux_mux::{Fence, Jar, LeaseTerms};
use tabmux_os::Process;

pub use self::{
    browser_options::{BrowserOptions, LAUNCH_PREFIX, OwnBrowser, with_own_env},
    resolve::{AllowedRequest, EnclosingRun, Facts, resolve},
};
use crate::{
    fence::{self, FenceRules, Widening},
    principal::Principal,
};

/// How many sites or ports one list of a lease may hold.
pub const MOST_SITES: usize = 200;
/// A tab group's name is cut to this length.
const LONGEST_TITLE: usize = 60;

/// What a lease is, once it has been allowed. It is stored as JSON, so a field that is added later needs a default.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeaseSpec {
    pub principal: Principal,
    #[serde(flatten)]
    pub settings: LeaseSettings,
    /// The process whose exit ends the lease. Over a link, it is on the far side.
    pub owner: Option<Process>,
    /// With none, idleness never ends the lease.
    pub idle_minutes: Option<Minutes>,
    /// The command that resumes the agent's session.
    pub resume: Option<String>,
    pub config_file: Option<PathBuf>,
    pub working_dir: Option<PathBuf>,
    /// In `mine`, the site rules as they were when the lease was taken.
    pub rules: Option<Rules>,
    pub max_tabs: Option<usize>,
    /// The origins that a launcher has allowed to connect to the lease's own port.
    #[serde(default)]
    pub allowed_origins: Vec<String>,
    #[serde(default)]
    pub widening: Widening,
    /// The lease's `--proxy`, with its password.
    #[serde(default)]
    pub upstream: Option<Upstream>,
    /// For a launch, the id of the lease whose options it has.
    #[serde(default)]
    pub enclosing: Option<i64>,
    /// This keeps other modules from making a spec that no rule has seen.
    #[serde(skip)]
    _allowed: (),
}

/// One site's login in a lease. It says where the cookies and storage came from, and never holds them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Login {
    pub source: Source,
    pub report: LoginReport,
    /// The origins whose storage came with it.
    #[serde(default)]
    pub origins: Vec<String>,
}

impl LeaseSpec {
    /// Whether the lease's traffic goes through a proxy of tabmux's.
    pub fn is_proxied(&self) -> bool {
        let LeaseSettings {
            kind: _,
            session: _,
            label: _,
            subagent: _,
            purpose: _,
            origin: _,
            host: _,
            folder: _,
            record: _,
            jar: _,
            only,
            proxy,
            expose,
            expose_all,
            own: _,
        } = &self.settings;
        !only.is_empty() || proxy.is_some() || !expose.is_empty() || *expose_all
    }

    /// The allowed sites for which the proxy has no work of its own, such as leading `localhost` over a link.
    pub fn direct_sites(&self) -> Vec<Endpoint> {
        let exposes_ports = !self.settings.expose.is_empty() || self.settings.expose_all;
        let mut sites = self.settings.only.clone();
        sites.retain(|allowed| !exposes_ports || !fence::is_loopback(allowed.site.as_str()));
        // Only the proxy knows which hosts below these are denied.
        sites.retain(|allowed| !self.widening.added.contains(allowed));
        sites
    }

    pub fn fence_rules(&self) -> FenceRules {
        FenceRules {
            only: self.settings.only.clone(),
            widening: self.widening.clone(),
            expose: self.settings.expose.clone(),
            expose_all: self.settings.expose_all,
        }
    }

    /// What a Chrome of the lease's own must know of it.
    pub fn own_browser(&self) -> OwnBrowser {
        let is_local = self.principal == Principal::Local;
        OwnBrowser {
            is_local,
            direct_sites: self.direct_sites(),
            upstream: self.upstream.clone(),
            // Over a link, that folder is on the far side.
            working_dir: self.working_dir.clone().filter(|_| is_local),
        }
    }

    /// Whether a request with this `Origin` may reach the lease, at `own_port` or with `None` at its URL.
    /// No web page may unless a launcher has named it: in Chrome, a page would at least have to guess a secret path.
    pub fn allows_origin(&self, origin: &str, own_port: Option<u16>) -> bool {
        let is_extension = origin.starts_with("chrome-extension://");
        let Some(port) = own_port else {
            return is_extension && self.settings.own;
        };
        // Some clients give the address that they connect to. That port serves no page.
        let is_same = [
            format!("http://127.0.0.1:{port}"),
            format!("http://localhost:{port}"),
        ]
        .contains(&origin.to_owned());
        self.allowed_origins.iter().any(|allowed| {
            allowed.eq_ignore_ascii_case(origin) || allowed == "*" && (is_extension || is_same)
        })
    }

    /// Whether a Chrome outside tabmux would lack something that this lease must have. Below a `tabmux run` with such
    /// a lease, a launch that cannot be shared is refused.
    pub fn is_confined(&self, logins: &[Login]) -> bool {
        let LeaseSettings {
            kind: _,
            session: _,
            label: _,
            subagent: _,
            purpose: _,
            origin: _,
            host: _,
            folder: _,
            record: _,
            // Such a Chrome has a profile of its own, and runs where `localhost` is the launcher's already.
            jar: _,
            expose: _,
            expose_all: _,
            own: _,
            only,
            proxy,
        } = &self.settings;
        !only.is_empty() || proxy.is_some() || !logins.is_empty()
    }

    /// What the multiplexer must know of the lease. `fence_port` is that of its proxy, if it has one.
    pub fn terms(&self, fence_port: u16) -> LeaseTerms {
        let LeaseSettings {
            kind,
            session,
            label,
            subagent: _,
            purpose,
            origin: _,
            host: _,
            folder: _,
            record: _,
            jar,
            // These are in `fence_rules` and `is_proxied`.
            only: _,
            proxy: _,
            expose: _,
            expose_all: _,
            own,
        } = &self.settings;
        // In a Chrome of its own, the lease has the browser's jar, which is where extensions and a profile are.
        let mut terms = LeaseTerms::new(if *own { Jar::Shared } else { *jar });
        terms.local = self.principal == Principal::Local;
        terms.linked = self.principal.link().is_some();
        terms.adopts = *kind == LeaseKind::Named && label.is_none();
        terms.first_tab = *kind != LeaseKind::Launch;
        terms.max_tabs = self.max_tabs.unwrap_or(usize::MAX);
        let title = purpose.clone().unwrap_or(session.to_string());
        terms.title = title.chars().take(LONGEST_TITLE).collect();
        if self.is_proxied() {
            let rules = self.fence_rules();
            terms.fence = Some(Fence {
                port: fence_port,
                objection: Arc::new(move |host| rules.objection_to_host(host)),
            });
        }
        if let Some(rules) = self.rules.clone() {
            terms.bounds = Some(Arc::new(move |host| rules.objection_to_visiting(host)));
        }
        terms
    }

    /// What this lease becomes when a later request for it is granted. An option that cannot change is a conflict.
    /// One that goes into [`Self::terms`] cannot, since a multiplexer keeps the terms that it was first given.
    pub fn renewed(&self, request: &AllowedRequest) -> Result<Self> {
        let LeaseSettings {
            // These are what made it a request for this lease.
            kind: _,
            session: _,
            label: _,
            // The lease stays with whoever took it first.
            subagent: _,
            // This follows from the kind and the principal.
            expose_all: _,
            purpose,
            origin,
            host,
            folder,
            record,
            jar,
            only,
            proxy,
            expose,
            own,
        } = request.spec.settings.clone();
        let mut renewed = self.clone();
        let settings = &mut renewed.settings;

        if own && !settings.own {
            return Err(self.conflict(&request.browser, "that other leases may share"));
        }
        if request.chooses_jar && jar != settings.jar {
            let present = match settings.jar {
                Jar::Shared if request.sites.is_empty() => "with a shared jar",
                Jar::Shared => "with a shared jar, into which --sites copies only with --shared",
                Jar::Private => "with a private jar",
            };
            return Err(self.conflict(&request.browser, present));
        }
        if !only.is_empty() && !self.has_fence(&only) {
            let present = match Endpoint::join(&settings.only, ",") {
                sites if sites.is_empty() => "with no fence".to_owned(),
                sites => format!("with the fence --only {sites}"),
            };
            let mut problem = self.conflict(&request.browser, &present);
            if !self.settings.only.is_empty() {
                problem.next += " To add a host to its fence: tabmux allow HOST";
            }
            return Err(problem);
        }
        if proxy.is_some() && proxy != settings.proxy {
            let present = match &settings.proxy {
                Some(proxy) => format!("with --proxy {proxy}"),
                None => "with no --proxy".to_owned(),
            };
            return Err(self.conflict(&request.browser, &present));
        }
        if !expose.is_empty() && settings.expose.is_empty() {
            return Err(self.conflict(&request.browser, "with no --expose"));
        }
        settings.expose.extend(expose);
        settings.expose.sort_unstable();
        settings.expose.dedup();
        require_few(settings.expose.len())?;

        settings.purpose = purpose.or(settings.purpose.take());
        settings.origin = origin.or(settings.origin.take());
        settings.host = host.or(settings.host.take());
        // An agent moves about in its project, and is known by where it began.
        settings.folder = settings.folder.take().or(folder);
        // A later request that leaves the flag out must not end a recording.
        settings.record |= record;
        // The same proxy may come with a new password.
        renewed.upstream = request.spec.upstream.clone().or(renewed.upstream);
        renewed.owner = request.spec.owner.or(self.owner);
        renewed.working_dir = request.spec.working_dir.clone().or(renewed.working_dir);
        Ok(renewed)
    }

    /// The error for a request that this lease, being as `present` says, does not fit.
    pub fn conflict(&self, browser: &Name, present: &str) -> Problem {
        Problem::conflict(
            format!(
                "session {} already has a lease on browser {browser} {present}",
                self.settings.session
            ),
            "End it with `tabmux down`, or take a second lease with --label.",
        )
    }
}

/// Refuses a list of sites or ports that is too long.
pub fn require_few(count: usize) -> Result<()> {
    if count <= MOST_SITES {
        return Ok(());
    }
    Err(Problem::invalid(
        format!("more than {MOST_SITES} sites or ports are named"),
        "A site covers its subdomains.",
    ))
}

#[cfg(test)]
#[allow(clippy::disallowed_methods, reason = "no daemon runs this")]
pub mod tests;
