//! Chrome's rules for the hosts that are reached without the proxy: `--proxy-bypass-list` and `no_proxy`.

use std::net::IpAddr;

use ipnet::IpNet;

use super::hosts::{self, is_loopback};

#[derive(Default)]
pub(super) struct BypassRules(Vec<Rule>);

struct Rule {
    scheme: Option<String>,
    hosts: Hosts,
}

enum Hosts {
    Pattern(String, Option<u16>),
    Network(IpNet),
    /// `<local>`, which is every name with no dot.
    Undotted,
    /// `<-loopback>`, which sends to the proxy what is otherwise never sent there.
    NotLoopback,
}

impl BypassRules {
    pub(super) fn from_flag(text: &str) -> Self {
        Self::parse(text, false)
    }

    /// In `no_proxy` a name also stands for every name that ends in it.
    pub(super) fn from_variable(text: &str) -> Self {
        Self::parse(text, true)
    }

    fn parse(text: &str, matches_endings: bool) -> Self {
        let mut rules = Vec::new();
        for rule in text.to_ascii_lowercase().split([',', ';']).map(str::trim) {
            if rule.is_empty() {
                continue;
            }
            let (scheme, rest) = match rule.split_once("://") {
                Some((scheme, rest)) => (Some(scheme.to_owned()), rest),
                None => (None, rule),
            };
            let hosts = Hosts::parse(rest, matches_endings);
            rules.push(Rule { scheme, hosts });
        }
        Self(rules)
    }

    /// Whether the proxy is passed by. Later rules win over earlier ones.
    pub(super) fn cover(&self, scheme: &str, host: &str, port: u16) -> bool {
        let is_implied = is_loopback(host) || is_link_local(host);
        for rule in self.0.iter().rev() {
            if rule.scheme.as_ref().is_some_and(|own| own != scheme) {
                continue;
            }
            if matches!(rule.hosts, Hosts::NotLoopback) && is_implied {
                return false;
            }
            if rule.hosts.include(host, port) {
                return true;
            }
        }
        is_implied
    }

    pub(super) fn names_no_host(&self) -> bool {
        let mut rules = self.0.iter();
        rules.all(|rule| matches!(rule.hosts, Hosts::NotLoopback))
    }

    pub(super) fn may_proxy_loopback(&self) -> bool {
        let mut rules = self.0.iter();
        rules.any(|rule| matches!(rule.hosts, Hosts::NotLoopback))
    }
}

impl Hosts {
    fn parse(text: &str, matches_endings: bool) -> Self {
        if text == "<local>" {
            return Self::Undotted;
        }
        if text == "<-loopback>" {
            return Self::NotLoopback;
        }
        if let Ok(network) = text.replace(['[', ']'], "").parse() {
            return Self::Network(network);
        }
        let (host, port) = hosts::split_port(text);
        let is_name = hosts::address_of(host).is_none();
        if host.starts_with('.') || (matches_endings && is_name) {
            return Self::Pattern(format!("*{host}"), port);
        }
        Self::Pattern(hosts::unbracketed(host).to_owned(), port)
    }

    fn include(&self, host: &str, port: u16) -> bool {
        let address = hosts::address_of(host);
        match self {
            Self::Pattern(pattern, own_port) => {
                own_port.is_none_or(|own| own == port)
                    && hosts::matches(pattern, hosts::unbracketed(host))
            }
            Self::Network(network) => address.is_some_and(|address| network.contains(&address)),
            Self::Undotted => address.is_none() && !host.contains('.'),
            Self::NotLoopback => false,
        }
    }
}

fn is_link_local(host: &str) -> bool {
    match hosts::address_of(host) {
        Some(IpAddr::V4(address)) => address.is_link_local(),
        Some(IpAddr::V6(address)) => address.is_unicast_link_local(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_rule_means_what_it_does_to_chrome() {
        for (rules, host, expected) in [
            ("", "a.localhost", true),
            ("", "a.test", false),
            ("<-loopback>", "[::1]", false),
            ("<-loopback>;127.0.0.1", "127.0.0.1", true),
            ("127.0.0.1;<-loopback>", "127.0.0.1", false),
            ("<local>", "nas", true),
            ("<local>", "nas.test", false),
            ("A.test", "a.test", true),
            ("a.test", "b.a.test", false),
            ("*a.test", "ba.test", true),
            (".a.test", "b.a.test", true),
            (".a.test", "a.test", false),
            ("x, a.test:443", "a.test", true),
            ("a.test:80", "a.test", false),
            ("http://a.test", "a.test", false),
            ("https://*.test", "a.test", true),
            ("10.0.0.0/8", "10.1.2.3", true),
            ("10.0.0.0/8", "11.1.2.3", false),
            ("[fd00::1]", "[fd00::1]", true),
        ] {
            let is_covered = BypassRules::from_flag(rules).cover("https", host, 443);
            assert_eq!(is_covered, expected, "{rules} {host}");
        }
        assert!(BypassRules::from_variable("a.test").cover("http", "b.a.test", 80));
    }
}
