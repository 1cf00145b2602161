//! What each principal may have, apart from the options of a lease.

use tabmux_accounts::{sources::saved_login_named_by, templates::BROWSER_PREFIX};
use tabmux_api::types::{BrowserKind, Grant};
use tabmux_base::{
    name::{DEFAULT_BROWSER, Name},
    problem::{Problem, Result},
};
use tabmux_logins::Endpoint;

use super::LAUNCH_PREFIX;
use crate::principal::Principal;

/// A principal, with what it is granted now.
#[derive(Clone)]
pub struct Rights {
    pub principal: Principal,
    /// The person has no grant, and every right.
    pub grant: Option<Grant>,
}

/// What is known of the browser with some name.
#[derive(Clone, Copy, Debug, Default)]
pub struct BrowserFacts {
    /// Its kind, if it is running or has leases.
    pub planned: Option<BrowserKind>,
    /// Whether it has a kept profile on disk.
    pub has_profile: bool,
    /// Whether the person made it, or it has had logins copied into it.
    pub is_persons: bool,
}

impl Rights {
    pub fn may_use_mine(&self) -> bool {
        self.grant.as_ref().is_none_or(Grant::includes_mine)
    }

    /// Whether the answer of [`Self::require_browser`] depends on its facts.
    pub fn needs_browser_facts(&self) -> bool {
        self.principal == Principal::Open
    }

    /// Checks the right to use a browser by name, with its shared jar.
    pub fn require_browser(&self, name: &Name, facts: BrowserFacts) -> Result<()> {
        self.require_granted(name)?;
        if self.principal == Principal::Open && (facts.is_persons || name.is(DEFAULT_BROWSER)) {
            return Err(Problem::forbidden(
                format!(
                    "browser {name} was not made over the network, or has copied logins, so it needs a token"
                ),
                "Choose another name, or use a token from `tabmux token create`.",
            ));
        }
        Ok(())
    }

    /// Like [`Self::require_browser`], for a name that must be a kept browser's or be free to become one.
    pub fn require_kept_browser(&self, name: &Name, facts: BrowserFacts) -> Result<()> {
        let folded = name.folded();
        let is_reserved = name.is(DEFAULT_BROWSER)
            || name.profile_of_mine().is_some()
            || folded.starts_with(BROWSER_PREFIX)
            || folded.starts_with(LAUNCH_PREFIX);
        if is_reserved || facts.planned.is_some_and(|kind| kind != BrowserKind::Kept) {
            return Err(Problem::conflict(
                format!("{name} names a browser that is not a kept one"),
                "Choose another name. `tabmux up --browser NAME` or /cdp?browser=NAME takes a lease on it, and \
                 `tabmux down NAME` closes it.",
            ));
        }
        self.require_browser(name, facts)
    }

    /// Checks the right to copy these sites' logins from this source. A site that is granted only at some ports is
    /// given back with those.
    pub fn granted_logins(&self, sites: &[Endpoint], from: Option<&str>) -> Result<Vec<Endpoint>> {
        let Some(grant) = &self.grant else {
            return Ok(sites.to_vec());
        };
        if let Some(name) = from.and_then(saved_login_named_by) {
            self.require_saved(&name)?;
            return Ok(sites.to_vec());
        }
        let mut granted = Vec::new();
        for named in sites {
            if is_within(named, &grant.sites) {
                granted.push(named.clone());
                continue;
            }
            let mut at_ports = grant.sites.clone();
            at_ports.retain(|own| named.port.is_none() && own.site == named.site);
            if at_ports.is_empty() {
                return Err(self.not_granted(&format!("the login of {named}")));
            }
            granted.extend(at_ports);
        }
        match from.map(browser_named_by) {
            None => {}
            Some(Some(browser)) => self.require_granted(&browser)?,
            Some(None) => {
                return Err(Problem::forbidden(
                    "a remote caller cannot choose a profile or a file to copy from",
                    "Leave out --from, and the desktop's `site_cookie_source` is used. Or name a saved login that is granted.",
                ));
            }
        }
        Ok(granted)
    }

    /// Checks the right to use a saved login, and to save it again.
    pub fn require_saved(&self, name: &Name) -> Result<()> {
        match &self.grant {
            Some(grant) if !grant.saved.contains(name) => Err(Problem::forbidden(
                format!(
                    "the saved login {name} is not granted to {}",
                    self.principal
                ),
                format!(
                    "On the desktop, give --saved {name} to `tabmux token create` or `tabmux link exec`."
                ),
            )),
            _ => Ok(()),
        }
    }

    fn require_granted(&self, browser: &Name) -> Result<()> {
        match &self.grant {
            Some(grant) if !grant.includes_browser(browser) => {
                Err(self.not_granted(&format!("browser {browser}")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn not_granted(&self, what: &str) -> Problem {
        Problem::forbidden(
            format!("{what} is not granted to {}", self.principal),
            "That is granted on the desktop: see `tabmux token create --help` and `tabmux link exec --help`.",
        )
    }
}

pub(super) fn is_within(host: &Endpoint, granted: &[Endpoint]) -> bool {
    granted.iter().any(|granted| granted.includes(host))
}

/// The browser that a `--from` names, if it names one and not a profile on disk.
fn browser_named_by(from: &str) -> Option<Name> {
    if let Some(kept) = from.trim().strip_prefix("browser:") {
        return kept.parse().ok();
    }
    let name: Name = from.parse().ok()?;
    name.profile_of_mine()?;
    Some(name)
}
