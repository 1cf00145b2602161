//! Which sites agents may ask for, and which cookies never leave a profile.

use serde::{Deserialize, Serialize};

use crate::Site;

/// What the config lets agents ask for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    /// `None` allows all.
    pub allowed: Option<Vec<Site>>,
    pub denied: Vec<Site>,
    /// Claude's and Anthropic's own hosts, whose login comes only with an account.
    pub reserved: Vec<Site>,
}

impl Rules {
    /// Why the site may not be asked for, if so.
    pub fn objection(&self, site: &Site) -> Option<String> {
        if covering(&self.reserved, site.as_str()).is_some() {
            return Some(format!(
                "{site} is one of Claude's own hosts, whose login comes only with --account"
            ));
        }
        self.objection_to_visiting(site.as_str())
    }

    /// Why a tab in the everyday Chrome may not be at this host, if so.
    pub fn objection_to_visiting(&self, site: &str) -> Option<String> {
        if let Some(denied) = covering(&self.denied, site) {
            return Some(format!(
                "{site} is refused, since denied_sites has {denied}"
            ));
        }
        if let Some(allowed) = &self.allowed
            && covering(allowed, site).is_none()
        {
            let names: Vec<_> = allowed.iter().map(Site::as_str).collect();
            let names = names.join(", ");
            return Some(format!("{site} is not within allowed_sites ({names})"));
        }
        None
    }

    /// Whether a cookie with this `domain` stays behind, whatever is asked for.
    pub fn withholds(&self, domain: &str) -> bool {
        let host = domain.trim_start_matches('.');
        covering(&self.denied, host).is_some() || covering(&self.reserved, host).is_some()
    }
}

/// The first of `sites` that covers the host.
fn covering<'a>(sites: &'a [Site], host: &str) -> Option<&'a Site> {
    sites.iter().find(|site| site.covers(host))
}
