//! Which addresses a lease may send a tab to.

use url::{Host, Url};

use crate::{Settings, wire::CdpError};

/// The `chrome:` pages that show nobody's activity.
const QUIET_CHROME_PAGES: [&str; 3] = ["version", "gpu", "sandbox"];

/// `local` is whether the lease's tabs may show this machine's files.
pub(crate) fn check(address: &str, local: bool, settings: &Settings) -> Result<(), CdpError> {
    let url =
        Url::parse(address).map_err(|_| CdpError::new(-32000, "Cannot navigate to invalid URL"))?;
    let is_ours = is_own_page(&url, settings) || url.as_str().starts_with(&settings.card_url);
    let why = match url.scheme() {
        _ if is_ours => "a lease may not open tabmux's own pages; use the tabmux command".to_owned(),
        "http" | "https" | "data" | "blob" => return Ok(()),
        "about" if url.path() == "blank" => return Ok(()),
        "file" if local => return Ok(()),
        "file" => "file: addresses are for leases on the browser's own machine with no fence; serve the file over http"
            .to_owned(),
        "chrome" if local && url.host_str().is_some_and(|page| QUIET_CHROME_PAGES.contains(&page)) => return Ok(()),
        "view-source" if !url.path().starts_with("view-source") => return check(url.path(), local, settings),
        "chrome" | "about" => "Chrome's own pages show or change what others do in this shared browser; \
                               use about:blank or an http(s) address"
            .to_owned(),
        other => {
            format!("{other}: addresses are refused in a shared browser; use http(s), about:blank, data: or blob:")
        }
    };
    Err(CdpError::refused(why))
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
    Some(Url::parse(address).ok()?.origin()).filter(url::Origin::is_tuple)
}

#[cfg(test)]
mod tests {
    use crate::{Settings, wire::CdpError};

    fn check(address: &str, local: bool, own_port: u16) -> Result<(), CdpError> {
        let (card_url, staging_dir) = ("file:///card.html".to_owned(), "/staging".into());
        super::check(
            address,
            local,
            &Settings {
                run: 0,
                headed: false,
                minimising_returns_focus: false,
                card_url,
                staging_dir,
                own_addresses: vec![(String::new(), own_port)],
                mine: None,
            },
        )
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
            let allowed = |local| check(address, local, 9334).is_ok();
            assert_eq!(
                (allowed(true), allowed(false)),
                (local, remote),
                "{address}"
            );
        }
    }
}
