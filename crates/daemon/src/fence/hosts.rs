//! What a host's name says of it, and Chrome's patterns for hosts.

use std::net::IpAddr;

pub fn is_loopback(host: &str) -> bool {
    let is_localhost = host.trim_end_matches('.').rsplit('.').next() == Some("localhost");
    is_localhost || address_of(host).is_some_and(|address| address.is_loopback())
}

/// The IP address, if the host is one.
pub(super) fn address_of(host: &str) -> Option<IpAddr> {
    unbracketed(host).parse().ok()
}

pub(super) fn unbracketed(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}

/// Splits off the port, if the text ends in one.
pub(super) fn split_port(text: &str) -> (&str, Option<u16>) {
    if address_of(text).is_none()
        && let Some((host, digits)) = text.rsplit_once(':')
        && let Ok(port) = digits.parse()
    {
        return (host, Some(port));
    }
    (text, None)
}

/// In a pattern, `*` stands for any text and `?` for any one character.
pub(super) fn matches(pattern: &str, text: &str) -> bool {
    wildmatch::WildMatch::new(pattern).matches(text)
}
