//! Telling the requests that a browser makes for itself from those of a lease's pages.

/// Browsers ask these for updates, form hints, search suggestions and the like, also within a lease's context.
const VENDORS: [&str; 12] = [
    "google",
    "googleapis",
    "googleusercontent",
    "gstatic",
    "gvt1",
    "gvt2",
    "chromium",
    "microsoft",
    "bing",
    "msn",
    "brave",
    "duckduckgo",
];

/// Whether a request for this host may be the browser's own. It counts as a lease's only if a page is seen to make it.
pub fn may_be_browsers_own(host: &str) -> bool {
    let mut labels = host.trim_end_matches('.').rsplit('.').skip(1);
    let name = match labels.next() {
        // This is for such names as google.co.uk.
        Some("co" | "com") => labels.next(),
        other => other,
    };
    name.is_some_and(|name| VENDORS.contains(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_vendors_own_domain_is_in_doubt() {
        for (host, expected) in [
            ("content-autofill.googleapis.com", true),
            ("www.google.co.uk", true),
            ("google.example.com", false),
            ("localhost", false),
        ] {
            assert_eq!(may_be_browsers_own(host), expected, "{host}");
        }
    }
}
