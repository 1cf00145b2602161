//! Keeping a lease's URL, which holds its secret, away from the proxy that a client's environment names.

const PROXIES: [&str; 8] = [
    "http_proxy",
    "HTTP_PROXY",
    "https_proxy",
    "HTTPS_PROXY",
    "all_proxy",
    "ALL_PROXY",
    "ws_proxy",
    "WS_PROXY",
];

/// Clients differ in which of these they read first.
pub const EXEMPTIONS: [&str; 2] = ["no_proxy", "NO_PROXY"];

/// The list of exemptions that keeps `url` from any proxy. Gives `None` if the variables do that already.
pub fn exemptions_for(url: &str, variable: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    PROXIES.into_iter().find_map(variable)?;
    let url = url::Url::parse(url).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']);

    let mut entries: Vec<String> = Vec::new();
    let mut lists_with_host = 0;
    let lists: Vec<_> = EXEMPTIONS.into_iter().filter_map(variable).collect();
    for list in &lists {
        let own: Vec<_> = list
            .split([',', ' '])
            .filter(|entry| !entry.is_empty())
            .collect();
        if own == ["*"] || own.contains(&host) {
            lists_with_host += 1;
        }
        for entry in own {
            if !entries.iter().any(|listed| listed == entry) {
                entries.push(entry.to_owned());
            }
        }
    }
    if !lists.is_empty() && lists_with_host == lists.len() {
        return None;
    }
    if !entries.iter().any(|listed| listed == host) {
        entries.push(host.to_owned());
    }
    Some(entries.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_leases_host_is_added_to_what_is_exempt_already() {
        for (variables, expected) in [
            ("", None),
            ("NO_PROXY=a.test", None),
            ("HTTP_PROXY=p", Some("127.0.0.1")),
            (
                "all_proxy=p;NO_PROXY=a.test, localhost",
                Some("a.test,localhost,127.0.0.1"),
            ),
            ("https_proxy=p;no_proxy=*", None),
            ("http_proxy=p;NO_PROXY=a.test,127.0.0.1", None),
            (
                "http_proxy=p;no_proxy=b.test;NO_PROXY=127.0.0.1",
                Some("b.test,127.0.0.1"),
            ),
        ] {
            let variable = |name: &str| {
                let mut pairs = variables.split(';').filter_map(|pair| pair.split_once('='));
                pairs
                    .find(|(key, _)| *key == name)
                    .map(|(_, value)| value.to_owned())
            };
            let list = exemptions_for("http://127.0.0.1:9334/l/secret", &variable);
            assert_eq!(list.as_deref(), expected, "{variables}");
        }
    }
}
