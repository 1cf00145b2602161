//! Opening a TCP connection as Chrome does: by its resolver rules, and with a host's addresses raced.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tabmux_base::net;
use tokio::net::TcpStream;

use super::hosts::{self, is_loopback};

/// How long an address has to itself before the next one is tried too. This is Chrome's figure.
const HEAD_START: Duration = Duration::from_millis(300);

pub(super) struct Dialler {
    /// Exclusions come first, as Chrome applies them first.
    rules: Vec<ResolverRule>,
}

/// One part of `--host-resolver-rules`.
struct ResolverRule {
    pattern: String,
    /// An exclusion has none.
    replacement: Option<String>,
}

impl Dialler {
    pub(super) fn new(resolver_rules: &str) -> Self {
        let mut rules = Vec::new();
        for rule in resolver_rules.to_ascii_lowercase().split(',') {
            let words: Vec<_> = rule.split_whitespace().collect();
            match words[..] {
                ["map", pattern, to] => rules.push(ResolverRule {
                    pattern: pattern.to_owned(),
                    replacement: Some(to.to_owned()),
                }),
                ["exclude", pattern] => rules.push(ResolverRule {
                    pattern: pattern.to_owned(),
                    replacement: None,
                }),
                // Chrome passes over such a rule too.
                _ => {}
            }
        }
        rules.sort_by_key(|rule| rule.replacement.is_some());
        Self { rules }
    }

    pub(super) fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    pub(super) async fn dial(&self, host: &str, port: u16) -> io::Result<TcpStream> {
        let addresses = self.addresses_of(host, port).await?;
        let stream = race(addresses, TcpStream::connect).await?;
        net::send_without_delay(&stream);
        Ok(stream)
    }

    pub(super) async fn addresses_of(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        let Some((host, port)) = self.apply_rules(host, port) else {
            return Err(io::Error::other(
                "--host-resolver-rules says that it has no address",
            ));
        };
        if let Some(address) = hosts::address_of(host) {
            return Ok(vec![(address, port).into()]);
        }
        // Chrome takes `localhost` and every name below it for both loopbacks, which the system's resolver may not.
        if is_loopback(host) {
            return Ok(vec![
                (Ipv6Addr::LOCALHOST, port).into(),
                (Ipv4Addr::LOCALHOST, port).into(),
            ]);
        }
        let found = tokio::net::lookup_host((host, port)).await?;
        Ok(alternate_families(found.collect()))
    }

    /// Gives `None` if the rules say that the host has no address.
    fn apply_rules<'a>(&'a self, host: &'a str, port: u16) -> Option<(&'a str, u16)> {
        let authority = format!("{host}:{port}");
        let rule = self.rules.iter().find(|rule| {
            hosts::matches(&rule.pattern, hosts::unbracketed(host))
                || hosts::matches(&rule.pattern, &authority)
        });
        let Some(replacement) = rule.and_then(|rule| rule.replacement.as_ref()) else {
            return Some((host, port));
        };
        if replacement.ends_with("notfound") {
            return None;
        }
        let (new_host, new_port) = hosts::split_port(replacement);
        Some((new_host, new_port.unwrap_or(port)))
    }
}

/// Puts IPv6 and IPv4 in turn, so that a family which leads nowhere costs one head start and no more.
fn alternate_families(addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
    let starts_with_ipv6 = addresses.first().is_some_and(SocketAddr::is_ipv6);
    let (first, second): (Vec<_>, Vec<_>) = addresses
        .into_iter()
        .partition(|address| address.is_ipv6() == starts_with_ipv6);
    let mut ordered = Vec::new();
    for index in 0..first.len().max(second.len()) {
        ordered.extend(first.get(index));
        ordered.extend(second.get(index));
    }
    ordered
}

/// Tries the next address whenever one has failed or has had its head start. The first connection wins.
async fn race<T, F: Future<Output = io::Result<T>>>(
    addresses: Vec<SocketAddr>,
    connect: impl Fn(SocketAddr) -> F,
) -> io::Result<T> {
    let mut untried = addresses.into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut last_error = io::Error::other("it has no address");
    loop {
        attempts.extend(untried.next().map(&connect));
        match tokio::time::timeout(HEAD_START, attempts.next()).await {
            Ok(Some(Ok(connection))) => return Ok(connection),
            Ok(Some(Err(error))) => last_error = error,
            Ok(None) => return Err(last_error),
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resolver_rules_are_followed() {
        let dialler =
            Dialler::new("MAP *.test:443 127.0.0.1:8, MAP * ~NOTFOUND, EXCLUDE kept.test");
        assert_eq!(dialler.apply_rules("a.test", 443), Some(("127.0.0.1", 8)));
        assert_eq!(
            dialler.apply_rules("kept.test", 443),
            Some(("kept.test", 443))
        );
        assert_eq!(dialler.apply_rules("a.test", 80), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_family_that_leads_nowhere_costs_one_head_start() {
        let found = ["[2001:db8::1]:1", "[2001:db8::2]:1", "192.0.2.1:1"];
        let addresses = alternate_families(found.map(|text| text.parse().unwrap()).into());
        let start = tokio::time::Instant::now();
        let winner = race(addresses, async |address: SocketAddr| {
            if address.is_ipv6() {
                std::future::pending::<()>().await;
            }
            Ok(address)
        });
        assert!(winner.await.unwrap().is_ipv4());
        assert_eq!(start.elapsed(), HEAD_START);
    }

    #[tokio::test]
    async fn localhost_is_both_loopbacks() {
        let addresses = Dialler::new("").addresses_of("app.localhost", 1).await;
        assert_eq!(
            format!("{:?}", addresses.unwrap()),
            "[[::1]:1, 127.0.0.1:1]"
        );
    }
}
