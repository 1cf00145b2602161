//! The rules for `tabmux allow`.

use tabmux_base::problem::{Problem, Result};
use tabmux_logins::{Endpoint, Rules};

use super::{
    LeaseSpec,
    access::{Rights, is_within},
    require_few,
};

impl LeaseSpec {
    /// What this lease becomes when its fence gets these hosts too. Nothing is added unless all of them may be.
    pub fn widened(&self, hosts: &[Endpoint], rights: &Rights, rules: &Rules) -> Result<Self> {
        if self.settings.only.is_empty() {
            return Err(Problem::invalid(
                "this lease has no fence, so its tabs reach every host already",
                "A lease gets a fence when it is taken, with `tabmux up --only H,H`.",
            ));
        }
        let mut widened = self.clone();
        for host in hosts {
            if let Some(grant) = &rights.grant
                && !grant.only.is_empty()
                && !is_within(host, &grant.only)
            {
                return Err(rights.not_granted(&format!("reaching {host}")));
            }
            if let Some(why) = rules.objection_to_visiting(host.site.as_str()) {
                return Err(Problem::forbidden(
                    why,
                    "Go on without it. `tabmux config` shows the rules, which are the person's to change.",
                ));
            }
            if !is_within(host, &widened.settings.only) {
                widened.settings.only.push(host.clone());
                widened.widening.added.push(host.clone());
                widened.widening.denied.clone_from(&rules.denied);
            }
            require_few(widened.settings.only.len())?;
        }
        Ok(widened)
    }

    /// Whether `only` is this lease's fence, with or without what has been added to it.
    pub(super) fn has_fence(&self, only: &[Endpoint]) -> bool {
        let present = &self.settings.only;
        let is_named = |host| only.contains(host) || self.widening.added.contains(host);
        present.iter().all(is_named) && only.iter().all(|host| present.contains(host))
    }
}
