//! A site with the port that was typed after it, if any was.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{BadSite, Site};

/// Internal to tabmux.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Endpoint {
    pub site: Site,
    /// With none, it stands for every port.
    pub port: Option<u16>,
}

impl Endpoint {
    /// Whether `host`, as it stands in a parsed URL, is within this at that port.
    pub fn covers(&self, host: &str, port: u16) -> bool {
        self.site.covers(host) && self.has_port(port)
    }

    pub fn has_port(&self, port: u16) -> bool {
        self.port.is_none_or(|own| own == port)
    }

    /// Whether this covers all that `other` does.
    pub fn includes(&self, other: &Self) -> bool {
        let has_ports = self.port.is_none() || self.port == other.port;
        has_ports && self.site.covers(other.site.as_str())
    }

    pub fn join(endpoints: &[Self], separator: &str) -> String {
        let names: Vec<_> = endpoints.iter().map(Self::to_string).collect();
        names.join(separator)
    }
}

impl From<Site> for Endpoint {
    fn from(site: Site) -> Self {
        Self { site, port: None }
    }
}

impl FromStr for Endpoint {
    type Err = BadSite;

    fn from_str(text: &str) -> Result<Self, BadSite> {
        // A URL parser takes a number for an IP address, and whoever types one means a port.
        if text.trim().parse::<u32>().is_ok() {
            return Err(BadSite::NoHost(text.trim().to_owned()));
        }
        let site = text.parse()?;
        let Some(digits) = typed_port(text) else {
            return Ok(Self { site, port: None });
        };
        match digits.parse() {
            Ok(port) if port > 0 => Ok(Self {
                site,
                port: Some(port),
            }),
            _ => Err(BadSite::NoHost(text.trim().to_owned())),
        }
    }
}

/// What stands after the host's colon. A URL parser would leave out a port that is its scheme's usual one.
fn typed_port(text: &str) -> Option<&str> {
    let text = text.trim();
    let after_scheme = text.split_once("://").map_or(text, |(_, rest)| rest);
    let authority = after_scheme.split(['/', '\\', '?', '#']).next()?;
    let after_user = authority.rsplit('@').next()?;
    let after_ipv6_address = after_user.rsplit(']').next()?;
    let (_, digits) = after_ipv6_address.split_once(':')?;
    Some(digits)
}

impl TryFrom<String> for Endpoint {
    type Error = BadSite;

    fn try_from(text: String) -> Result<Self, BadSite> {
        text.parse()
    }
}

impl From<Endpoint> for String {
    fn from(endpoint: Endpoint) -> Self {
        endpoint.to_string()
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) => write!(f, "{}:{port}", self.site),
            None => self.site.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn endpoint(text: &str) -> Endpoint {
        text.parse().unwrap()
    }

    #[test]
    fn a_port_that_was_typed_is_kept() {
        for (text, expected) in [
            ("localhost:8000", "localhost:8000"),
            (" LocalHost:8000\r", "localhost:8000"),
            ("http://localhost:8000/admin/?a=b:1", "localhost:8000"),
            ("https://me:pw@example.com/a:1", "example.com"),
            ("example.com:80", "example.com:80"),
            ("https://example.com:443", "example.com:443"),
            ("[::1]", "[::1]"),
            ("[::1]:3000", "[::1]:3000"),
        ] {
            assert_eq!(endpoint(text).to_string(), expected, "{text}");
        }
        for text in [
            "localhost:",
            "localhost:0",
            "localhost:65536",
            "a.test:*",
            "8001",
        ] {
            assert!(text.parse::<Endpoint>().is_err(), "{text}");
        }
    }

    #[test]
    fn one_with_a_port_includes_that_port_alone() {
        for (wider, narrower, expected) in [
            ("a.test", "b.a.test:1", true),
            ("a.test:1", "b.a.test:1", true),
            ("a.test:1", "a.test:2", false),
            ("a.test:1", "a.test", false),
            ("b.a.test", "a.test", false),
        ] {
            let includes = endpoint(wider).includes(&endpoint(narrower));
            assert_eq!(includes, expected, "{wider} {narrower}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn its_port_is_that_which_a_browser_would_dial(text in "[ab@:./#0-9]{1,10}") {
            if let Ok(parsed) = text.parse::<Endpoint>()
                && !text.contains("://")
                && let Ok(url) = url::Url::parse(&format!("http://{text}"))
            {
                prop_assert_eq!(parsed.port.or(Some(80)), url.port_or_known_default());
                prop_assert_eq!(&endpoint(&parsed.to_string()), &parsed);
            }
        }
    }
}
