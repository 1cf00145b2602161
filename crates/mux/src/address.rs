//! Which addresses a lease may send a tab to.

use url::{Host, Position, Url};

use crate::{settings::Settings, wire::CdpError};

pub(crate) const BLANK: &str = "about:blank";
const LONGEST_KEPT_ADDRESS: usize = 500;

/// The `chrome:` pages that show nobody's activity. Lighthouse goes to `terms` to test the back/forward cache.
const QUIET_CHROME_PAGES: [&str; 5] = ["version", "gpu", "sandbox", "terms", "credits"];
/// These end or stall the tab's own renderer, which no other lease has a page in.
const CRASH_PAGES: [&str; 3] = ["crash", "kill", "hang"];

const OWN_PAGE: &str = "a lease may not open tabmux's own pages; use the tabmux command";
const NO_FILES: &str = "file: addresses are for leases on the browser's own machine with no fence; \
                        serve the file over http";
const CHROME_PAGE: &str = "Chrome's own pages show or change what others do in this shared browser; \
                           for a Chrome of the lease's own, add --own to `tabmux run`, `up` or `mcp`";

/// `local` is whether the lease's tabs may show this machine's files.
pub(crate) fn check(address: &str, local: bool, settings: &Settings) -> Result<(), CdpError> {
    let Ok(url) = Url::parse(address) else {
        return Err(CdpError::new(-32000, "Cannot navigate to invalid URL"));
    };
    if is_own_page(&url, settings) || url.as_str().starts_with(&settings.card_url) {
        return Err(CdpError::refused(OWN_PAGE));
    }
    let name = url.host_str().unwrap_or_default();
    match url.scheme() {
        "http" | "https" | "data" | "blob" => Ok(()),
        "about" if url.path() == "blank" => Ok(()),
        "file" if local => Ok(()),
        "file" => Err(CdpError::refused(NO_FILES)),
        "chrome" if local && QUIET_CHROME_PAGES.contains(&name) => Ok(()),
        "about" if local && QUIET_CHROME_PAGES.contains(&url.path()) => Ok(()),
        "chrome" if CRASH_PAGES.contains(&name) => Ok(()),
        // This does no more than `Runtime.evaluate`.
        "javascript" => Ok(()),
        "chrome" | "about" => Err(CdpError::refused(CHROME_PAGE)),
        "view-source" if !url.path().starts_with("view-source") => {
            check(url.path(), local, settings)
        }
        other => Err(CdpError::refused(format!(
            "{other}: addresses are refused in a shared browser; use http(s), about:blank, data: or blob:, \
             or add --own to `tabmux run`, `up` or `mcp`"
        ))),
    }
}

/// Whether the address may lead to a file or a site, as opposed to a page of Chrome's or of an extension.
pub(crate) fn is_file_or_web(address: &str) -> bool {
    Url::parse(address)
        .is_ok_and(|url| matches!(url.scheme(), "file" | "http" | "https" | "view-source"))
}

/// Chrome reports an empty address for a tab that has not loaded anything yet.
pub(crate) fn is_blank(address: &str) -> bool {
    address.is_empty() || address == BLANK
}

/// The address without the parts that often hold a secret or typed text. One that is its own content is cut to its
/// scheme.
pub(crate) fn without_secrets(address: &str) -> String {
    let Ok(url) = Url::parse(address) else {
        return String::new();
    };
    if is_blank(address) {
        return address.to_owned();
    }
    if url.cannot_be_a_base() {
        return format!("{}:", url.scheme());
    }
    let mut plain = format!(
        "{}://{}",
        url.scheme(),
        &url[Position::BeforeHost..Position::AfterPort]
    );
    // Some servers put a session's id into the path, after a semicolon.
    for segment in url.path().split('/').skip(1) {
        plain.push('/');
        plain.push_str(segment.split(';').next().unwrap_or_default());
    }
    plain.chars().take(LONGEST_KEPT_ADDRESS).collect()
}

/// The host of an http(s) address.
pub(crate) fn web_host(address: &str) -> Option<String> {
    let url = Url::parse(address).ok()?;
    match url.scheme() {
        "http" | "https" => url.host_str().map(str::to_owned),
        _ => None,
    }
}

pub(crate) fn web_origin(address: &str) -> Option<String> {
    let url = Url::parse(address).ok()?;
    match url.scheme() {
        "http" | "https" => Some(url.origin().ascii_serialization()),
        _ => None,
    }
}

pub(crate) fn web_host_and_port(address: &str) -> Option<(String, u16)> {
    let port = Url::parse(address).ok()?.port_or_known_default()?;
    Some((web_host(address)?, port))
}

pub(crate) fn is_own_page(url: &Url, settings: &Settings) -> bool {
    let is_host = |own: &str| match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.') == own,
        host => own == "*" || host.is_some_and(|ip| ip.to_string() == own),
    };
    let is_there = |host: &str| {
        if host.is_empty() {
            is_loopback(url)
        } else {
            is_host(host)
        }
    };
    settings
        .own_addresses
        .iter()
        .any(|(host, port)| url.port_or_known_default() == Some(*port) && is_there(host))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        Some(Host::Ipv4(ip)) => ip.is_loopback() || ip.is_unspecified(),
        Some(Host::Ipv6(ip)) => ip.to_canonical().is_loopback() || ip.is_unspecified(),
        None => false,
    }
}

/// The origin of a page, worker or storage key, where it has one.
pub(crate) fn origin(address: &str) -> Option<url::Origin> {
    let origin = Url::parse(address).ok()?.origin();
    if origin.is_tuple() {
        Some(origin)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::ProptestConfig, test_runner::RngSeed};

    use super::without_secrets;
    use crate::settings::Settings;

    fn is_allowed(address: &str, local: bool) -> bool {
        let settings = Settings {
            run: 0,
            headed: false,
            minimising_returns_focus: false,
            card_url: "file:///card.html".to_owned(),
            staging_dir: "/staging".into(),
            own_addresses: vec![(String::new(), 9334)],
            mine: None,
        };
        super::check(address, local, &settings).is_ok()
    }

    #[test]
    fn addresses_by_kind_of_lease() {
        for (address, local, remote) in [
            ("https://example.com/", true, true),
            ("HTTP://localhost:3000", true, true),
            ("about:blank#x", true, true),
            ("data:text/html,hi", true, true),
            ("view-source:https://example.com", true, true),
            ("file:///etc/hosts", true, false),
            (" fi\tle:///etc/hosts", true, false),
            ("view-source:file:///etc/hosts", true, false),
            ("chrome://version", true, false),
            ("about:version", true, false),
            ("chrome://history", false, false),
            ("CHROME://inspect/", false, false),
            ("about:history", false, false),
            ("devtools://devtools/bundled/inspector.html", false, false),
            ("chrome-extension://abc/manifest.json", false, false),
            ("http://127.0.0.1:9334/", false, false),
            ("http://2130706433:9334/", false, false),
            ("http://a.LOCALHOST.:9334/", false, false),
            ("http://[::ffff:127.0.0.1]:9334/", false, false),
            ("example.com", false, false),
        ] {
            assert_eq!(is_allowed(address, true), local, "local: {address}");
            assert_eq!(is_allowed(address, false), remote, "remote: {address}");
        }
    }

    #[test]
    fn a_kept_address_has_no_secret() {
        for (address, expected) in [
            (
                "https://me:secret@a.test:8443/b/c?q=secret#secret",
                "https://a.test:8443/b/c",
            ),
            (
                "http://a.test/b;jsessionid=secret/c?secret",
                "http://a.test/b/c",
            ),
            ("http://[::1]", "http://[::1]/"),
            ("file:///tmp/a.html#secret", "file:///tmp/a.html"),
            ("data:text/html,secret", "data:"),
            ("blob:https://a.test/secret", "blob:"),
            ("view-source:https://a.test/?secret", "view-source:"),
            ("about:blank", "about:blank"),
            ("secret", ""),
        ] {
            assert_eq!(without_secrets(address), expected);
        }
    }

    proptest::proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_query_or_fragment_is_kept(start in "(https?|file|data|x):/{0,3}\\PC{0,20}", mark in "[?#]") {
            let kept = without_secrets(&format!("{start}{mark}the-secret"));
            proptest::prop_assert!(!kept.contains("the-secret"), "{kept}");
        }
    }
}
