//! Which hosts and ports a lease's tabs may reach.

use serde::{Deserialize, Serialize};
use tabmux_logins::{Endpoint, Site};

use super::hosts::is_loopback;

#[derive(Clone, Default)]
pub struct FenceRules {
    /// With none there is no fence.
    pub only: Vec<Endpoint>,
    pub widening: Widening,
    /// The ports of `localhost` that lead to the far side of a link.
    pub expose: Vec<u16>,
    pub expose_all: bool,
}

/// What `tabmux allow` has added to a fence. It is stored with the lease.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Widening {
    pub added: Vec<Endpoint>,
    /// The config's `denied_sites`, which stay out of reach below an added host.
    pub denied: Vec<Site>,
}

impl FenceRules {
    /// Why tabs may not reach this host and port, if they may not.
    pub fn objection(&self, host: &str, port: u16) -> Option<String> {
        if self.only.is_empty() || self.covers(host, port) || self.is_exposed(host, port) {
            return None;
        }
        let name = self.name_of(host, port);
        let fence = Endpoint::join(&self.only, ",");
        Some(format!(
            "{name} is outside this lease's fence (--only {fence}). If the task needs it: tabmux allow {name}"
        ))
    }

    /// Like [`Self::objection`], for where the port is not known. It objects only if it would at every port.
    pub fn objection_to_host(&self, host: &str) -> Option<String> {
        let is_at_some_port = self.only.iter().any(|allowed| allowed.site.covers(host));
        if is_at_some_port || is_loopback(host) {
            return None;
        }
        self.objection(host, 443)
    }

    fn covers(&self, host: &str, port: u16) -> bool {
        let is_denied = self.widening.denied.iter().any(|site| site.covers(host));
        self.only.iter().any(|allowed| {
            let is_excepted = is_denied && self.widening.added.contains(allowed);
            allowed.covers(host, port) && !is_excepted
        })
    }

    /// Whether this address leads to the far side of the lease's link.
    pub fn is_exposed(&self, host: &str, port: u16) -> bool {
        if !is_loopback(host) {
            return false;
        }
        let has_port =
            |allowed: &Endpoint| is_loopback(allowed.site.as_str()) && allowed.has_port(port);
        let is_within_fence = self.only.is_empty() || self.only.iter().any(has_port);
        self.expose.contains(&port) || (self.expose_all && is_within_fence)
    }

    /// What to give `tabmux allow` for this address. It has the port wherever that tells something.
    pub fn name_of(&self, host: &str, port: u16) -> String {
        let has_other_port = self.only.iter().any(|allowed| allowed.site.covers(host));
        let is_usual_port = port == 80 || port == 443;
        if is_usual_port && !has_other_port && !is_loopback(host) {
            return host.to_owned();
        }
        format!("{host}:{port}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> Vec<T> {
        let words = text.split_whitespace();
        words.map(|word| word.parse().unwrap()).collect()
    }

    #[test]
    fn a_fence_lets_through_what_was_typed_and_no_more() {
        let rules = FenceRules {
            only: list("localhost:8000 a.test b.test"),
            widening: Widening {
                added: list("b.test"),
                denied: list("bank.a.test bank.b.test"),
            },
            expose: vec![3000],
            expose_all: true,
        };
        for (host, port, refused_as) in [
            ("localhost", 8000, None),
            ("localhost", 8888, Some("localhost:8888")),
            ("localhost", 80, Some("localhost:80")),
            ("localhost", 3000, None),
            ("x.a.test", 1, None),
            ("bank.a.test", 443, None),
            ("x.b.test", 443, None),
            ("bank.b.test", 443, Some("bank.b.test:443")),
            ("c.test", 443, Some("c.test")),
            ("c.test", 3000, Some("c.test:3000")),
        ] {
            let objection = rules.objection(host, port);
            let name = objection.as_ref().and_then(|why| why.split(' ').next());
            assert_eq!(name, refused_as, "{host}:{port}");
        }
    }
}
