//! Sites: how one is written, which hosts it covers and which cookies it brings.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use url::{Host, Url};

/// The longest name that DNS allows.
const MAX_NAME_BYTES: usize = 253;

/// A host name with its subdomains. An IP address, or a name with no dot, stands for itself alone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Site(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadSite {
    #[error("{0:?} is no host name. Give one like example.com, and separate several with commas")]
    NoHost(String),
    #[error(
        "{0:?} has a wildcard. Name the site itself, like example.com; that covers its subdomains"
    )]
    Wildcard(String),
    #[error(
        "{0} is a public suffix, under which many unrelated sites live. Name one of them, like example.{0}"
    )]
    PublicSuffix(String),
}

impl Site {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `host`, as it stands in a parsed URL, is this site or below it.
    pub fn covers(&self, host: &str) -> bool {
        let host = host.strip_suffix('.').unwrap_or(host);
        if host == self.0 {
            return true;
        }
        is_below(host, &self.0) && self.has_subdomains()
    }

    fn has_subdomains(&self) -> bool {
        self.0.contains('.') && matches!(Host::parse(&self.0), Ok(Host::Domain(_)))
    }

    /// Whether a cookie with this `domain` is the site's: its own, a subdomain's, or one that a parent shares with it.
    pub fn brings(&self, domain: &str) -> bool {
        let host = domain.trim_start_matches('.');
        if host.len() >= self.0.len() {
            return host.ends_with(&self.0) && self.covers(host);
        }
        domain.starts_with('.') && is_below(&self.0, host)
    }
}

fn is_below(host: &str, parent: &str) -> bool {
    host.strip_suffix(parent)
        .is_some_and(|rest| rest.ends_with('.'))
}

impl FromStr for Site {
    type Err = BadSite;

    /// Takes a host name in any case or script, or a pasted URL.
    fn from_str(text: &str) -> Result<Self, BadSite> {
        let text = text.trim();
        let Some(url) = parse_as_url(text) else {
            return Err(BadSite::NoHost(text.to_owned()));
        };
        let name = match url.host() {
            Some(Host::Domain(name)) => name.strip_suffix('.').unwrap_or(name),
            Some(address) => return Ok(Self(address.to_string())),
            None => return Err(BadSite::NoHost(text.to_owned())),
        };
        if name.contains('*') {
            return Err(BadSite::Wildcard(text.to_owned()));
        }
        if name.len() > MAX_NAME_BYTES || !name.split('.').all(is_label) {
            return Err(BadSite::NoHost(text.to_owned()));
        }
        if is_public_suffix(name) {
            return Err(BadSite::PublicSuffix(name.to_owned()));
        }
        Ok(Self(name.to_owned()))
    }
}

/// Reads the text as an http URL, whatever scheme it has, so that its host is normalised as Chrome would do it.
fn parse_as_url(text: &str) -> Option<Url> {
    let after_scheme = text.split_once("://").map(|(_, rest)| rest);
    let rest = after_scheme.unwrap_or(text).trim_start_matches('.');
    // The parser would skip the slash of `file:///etc`, and take the first folder for a host.
    if rest.starts_with('/') {
        return None;
    }
    // The caller's message says what a site looks like, which helps more than the parser's would.
    let url = Url::parse(&format!("http://{rest}")).ok()?;
    // `me@example.com` is more likely a slip than a URL.
    if after_scheme.is_none() && !url.username().is_empty() {
        return None;
    }
    Some(url)
}

fn is_label(label: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    !label.is_empty() && label.chars().all(is_allowed)
}

fn is_public_suffix(name: &str) -> bool {
    match psl::suffix(name.as_bytes()) {
        Some(suffix) => suffix.is_known() && suffix.as_bytes() == name.as_bytes(),
        None => false,
    }
}

impl TryFrom<String> for Site {
    type Error = BadSite;

    fn try_from(text: String) -> Result<Self, BadSite> {
        text.parse()
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn site(text: &str) -> Site {
        text.parse().unwrap()
    }

    #[test]
    fn a_site_as_people_type_it_means_its_host() {
        for text in [
            " Example.COM\r",
            "https://user@example.com:8443/a,b?c#d",
            "example.com/login",
            ".example.com.",
        ] {
            assert_eq!(site(text).as_str(), "example.com", "{text}");
        }
        assert_eq!(site("Bücher.de").as_str(), "xn--bcher-kva.de");
        assert_eq!(site("http://[::1]:3000").as_str(), "[::1]");
        for (text, cause) in [
            ("*.example.com", "wildcard"),
            ("com", "public suffix"),
            ("CO.UK", "public suffix"),
            ("github.io", "public suffix"),
            ("", "no host"),
            ("a.com b.com", "no host"),
            ("a.com;b.com", "no host"),
            ("a..com", "no host"),
            ("me@example.com", "no host"),
            ("file:///etc/hosts", "no host"),
        ] {
            let message = text.parse::<Site>().unwrap_err().to_string();
            assert!(message.contains(cause), "{text}");
        }
    }

    #[test]
    fn a_site_brings_what_chrome_would_send_to_it_or_below() {
        for (name, domain, expected) in [
            ("example.com", "a.b.example.com", true),
            ("example.com", ".notexample.com", false),
            ("example.com", "example.com.evil.test", false),
            ("app.example.com", ".example.com", true),
            ("app.example.com", "example.com", false),
            ("app.example.com", "mail.example.com", false),
            ("nas", "nas", true),
            ("nas", "photos.nas", false),
            ("10.0.0.1", "110.0.0.1", false),
        ] {
            assert_eq!(site(name).brings(domain), expected, "{name} {domain}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn a_parsed_site_is_stable(text in "(https?://)?[a-cA.*ü@:/0 -]{0,12}") {
            if let Ok(parsed) = text.parse::<Site>() {
                prop_assert_eq!(&site(parsed.as_str()), &parsed);
            }
        }

        #[test]
        fn covering_goes_by_whole_labels(a in "([ab]{1,2}\\.){1,2}test", b in "([ab]{1,2}\\.){1,3}test") {
            let labels = |name: &str| name.rsplit('.').map(String::from).collect::<Vec<_>>();
            prop_assert_eq!(site(&a).covers(&b), labels(&b).starts_with(&labels(&a)));
        }
    }
}
