//! Sites, and the rules for which may be asked for and which cookies they bring.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use url::{Host, Url};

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
        let has_subdomains =
            self.0.contains('.') && matches!(Host::parse(&self.0), Ok(Host::Domain(_)));
        host == self.0 || is_below(host, &self.0) && has_subdomains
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
        let no_host = || BadSite::NoHost(text.to_owned());
        let rest = text
            .split_once("://")
            .map_or(text, |(_, rest)| rest)
            .trim_start_matches('.');
        let url = Url::parse(&format!("http://{rest}")).map_err(|_| no_host())?;
        // `me@example.com` is more likely a slip than a URL.
        if !text.contains("://") && !url.username().is_empty() || rest.starts_with('/') {
            return Err(no_host());
        }
        let Some(Host::Domain(name)) = url.host() else {
            return Ok(Self(url.host_str().ok_or_else(no_host)?.to_owned()));
        };
        let name = name.strip_suffix('.').unwrap_or(name);
        if name.contains('*') {
            return Err(BadSite::Wildcard(text.to_owned()));
        }
        let is_label = |label: &str| {
            !label.is_empty()
                && label
                    .bytes()
                    .all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c))
        };
        if name.len() > 253 || !name.split('.').all(is_label) {
            return Err(no_host());
        }
        if psl::suffix(name.as_bytes())
            .is_some_and(|suffix| suffix.is_known() && suffix.as_bytes() == name.as_bytes())
        {
            return Err(BadSite::PublicSuffix(name.to_owned()));
        }
        Ok(Self(name.to_owned()))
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
        if self.reserved.iter().any(|listed| listed.covers(&site.0)) {
            return Some(format!(
                "{site} is one of Claude's own hosts, whose login comes only with --account"
            ));
        }
        self.objection_to_visiting(&site.0)
    }

    /// Why a tab in the everyday Chrome may not be at this host, if so.
    pub fn objection_to_visiting(&self, site: &str) -> Option<String> {
        let above = |list: &[Site]| list.iter().find(|listed| listed.covers(site)).cloned();
        if let Some(denied) = above(&self.denied) {
            return Some(format!(
                "{site} is refused, since denied_sites has {denied}"
            ));
        }
        let allowed = self
            .allowed
            .as_ref()
            .filter(|allowed| above(allowed).is_none())?;
        let names: Vec<_> = allowed.iter().map(Site::as_str).collect();
        Some(format!(
            "{site} is not within allowed_sites ({})",
            names.join(", ")
        ))
    }

    /// Whether a cookie with this `domain` stays behind, whatever is asked for.
    pub fn withholds(&self, domain: &str) -> bool {
        self.denied
            .iter()
            .chain(&self.reserved)
            .any(|site| site.covers(domain.trim_start_matches('.')))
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
            assert!(
                text.parse::<Site>()
                    .unwrap_err()
                    .to_string()
                    .contains(cause),
                "{text}"
            );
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
