//! The address of a proxy, as `--proxy`, Chrome's flags and the proxy variables write it.
//!
//! An address may hold a password. So no error here quotes it, and only `serde` writes it whole.

use std::{fmt, str::FromStr};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use url::Host;

const LONGEST_ADDRESS: usize = 2000;
/// SOCKS5 gives a user's name and a password one byte each for their length.
const LONGEST_SOCKS_CREDENTIAL: usize = 255;

/// The way to a site.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Upstream {
    Direct,
    Proxy(ProxyServer),
}

#[derive(Clone, PartialEq, Eq)]
pub struct ProxyServer {
    pub protocol: Protocol,
    /// An IPv6 address has its brackets.
    pub host: String,
    pub port: u16,
    pub credentials: Option<Credentials>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    pub user: String,
    pub password: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Http,
    Https,
    Socks4,
    Socks5,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadProxy {
    #[error("a proxy's address is over {LONGEST_ADDRESS} bytes long")]
    TooLong,
    #[error("a proxy's scheme is not http, https, socks5 or socks4")]
    Scheme,
    #[error("a proxy's address does not have the form SCHEME://USER:PASSWORD@HOST:PORT")]
    Form,
    #[error("a SOCKS4 proxy takes no password")]
    Socks4Password,
    #[error("a SOCKS5 proxy's user and password have 1 to 255 bytes each")]
    Socks5Credentials,
}

impl Protocol {
    fn named(scheme: &str) -> Result<Self, BadProxy> {
        match scheme.to_ascii_lowercase().as_str() {
            "http" => Ok(Self::Http),
            "https" => Ok(Self::Https),
            "socks4" => Ok(Self::Socks4),
            "socks" | "socks5" | "socks5h" => Ok(Self::Socks5),
            _ => Err(BadProxy::Scheme),
        }
    }

    fn scheme(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
            Self::Socks4 => "socks4",
            Self::Socks5 => "socks5",
        }
    }

    fn usual_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
            Self::Socks4 | Self::Socks5 => 1080,
        }
    }
}

impl Upstream {
    /// `usual` is the protocol of an address that has no scheme.
    pub fn parse(text: &str, usual: Protocol) -> Result<Self, BadProxy> {
        if text.len() > LONGEST_ADDRESS {
            return Err(BadProxy::TooLong);
        }
        let text = text.trim();
        if text.eq_ignore_ascii_case("direct") || text.eq_ignore_ascii_case("direct://") {
            return Ok(Self::Direct);
        }
        let (protocol, rest) = match text.split_once("://") {
            Some((scheme, rest)) => (Protocol::named(scheme)?, rest),
            None => (usual, text),
        };
        // People type a password as it is, with any @, / or # that it has. A URL parser would cut it there.
        let (credentials, authority) = match rest.rsplit_once('@') {
            Some((before, after)) => (Some(parse_credentials(before, protocol)?), after),
            None => (None, rest),
        };
        let (host, port) = parse_authority(authority.trim_end_matches('/'))?;
        Ok(Self::Proxy(ProxyServer {
            protocol,
            host,
            port: port.unwrap_or(protocol.usual_port()),
            credentials,
        }))
    }
}

fn parse_credentials(text: &str, protocol: Protocol) -> Result<Credentials, BadProxy> {
    let decode = |part| match percent_decode_str(part).decode_utf8() {
        Ok(decoded) => Ok(decoded.into_owned()),
        Err(_) => Err(BadProxy::Form),
    };
    let (user, password) = text.split_once(':').unwrap_or((text, ""));
    // This is a scheme with a slip in it, as in `http//me`.
    if user.contains('/') || password.starts_with('/') && Protocol::named(user).is_ok() {
        return Err(BadProxy::Form);
    }
    let user = decode(user)?;
    let password = decode(password)?;
    let fits_socks = |part: &str| (1..=LONGEST_SOCKS_CREDENTIAL).contains(&part.len());
    match protocol {
        Protocol::Socks4 => Err(BadProxy::Socks4Password),
        Protocol::Socks5 if !fits_socks(&user) || !fits_socks(&password) => {
            Err(BadProxy::Socks5Credentials)
        }
        _ => Ok(Credentials { user, password }),
    }
}

fn parse_authority(text: &str) -> Result<(String, Option<u16>), BadProxy> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, digits)) if !text.ends_with(']') => match digits.parse() {
            Ok(port) if port > 0 => (host, Some(port)),
            _ => return Err(BadProxy::Form),
        },
        _ => (text, None),
    };
    let host = Host::parse(host).map_err(|_| BadProxy::Form)?;
    Ok((host.to_string(), port))
}

impl FromStr for Upstream {
    type Err = BadProxy;

    fn from_str(text: &str) -> Result<Self, BadProxy> {
        Self::parse(text, Protocol::Http)
    }
}

impl TryFrom<String> for Upstream {
    type Error = BadProxy;

    fn try_from(text: String) -> Result<Self, BadProxy> {
        text.parse()
    }
}

impl From<Upstream> for String {
    /// This has the password.
    fn from(upstream: Upstream) -> Self {
        if let Upstream::Proxy(server) = &upstream
            && let Some(Credentials { user, password }) = &server.credentials
        {
            let scheme = server.protocol.scheme();
            let user = utf8_percent_encode(user, NON_ALPHANUMERIC);
            let password = utf8_percent_encode(password, NON_ALPHANUMERIC);
            return format!(
                "{scheme}://{user}:{password}@{}:{}",
                server.host, server.port
            );
        }
        upstream.to_string()
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Direct => f.write_str("direct"),
            Self::Proxy(server) => server.fmt(f),
        }
    }
}

impl fmt::Display for ProxyServer {
    /// This leaves out the user's name too, which some proxies use as a token.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}://{}:{}",
            self.protocol.scheme(),
            self.host,
            self.port
        )
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn an_address_is_read_as_people_write_it() {
        for (text, expected) in [
            ("proxy.test", "http://proxy.test:80"),
            (" HTTP://Proxy.test:3128/\r", "http://proxy.test:3128"),
            ("https://[::1]", "https://[::1]:443"),
            ("socks://p.test", "socks5://p.test:1080"),
            ("socks5h://u:p@p.test:9", "socks5://u:p@p.test:9"),
            ("me:a@b/#c@p.test:1", "http://me:a%40b%2F%23c@p.test:1"),
            ("me:a%40b@p.test:1", "http://me:a%40b@p.test:1"),
            ("Direct://", "direct"),
        ] {
            let parsed: Upstream = text.parse().unwrap();
            assert_eq!(String::from(parsed), expected, "{text}");
        }
        for (text, expected) in [
            ("", BadProxy::Form),
            ("http//me:secret@p.test", BadProxy::Form),
            ("http:/me:secret@p.test", BadProxy::Form),
            ("quic://p.test", BadProxy::Scheme),
            ("p.test:1:me:secret", BadProxy::Form),
            ("http://p.test/proxy.pac", BadProxy::Form),
            ("socks4://u:p@p.test", BadProxy::Socks4Password),
            ("socks5://u@p.test", BadProxy::Socks5Credentials),
        ] {
            assert_eq!(text.parse::<Upstream>(), Err(expected), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..Default::default() })]

        #[test]
        fn a_password_is_stored_whole_and_never_shown(password in "[!-$&-~ü]{0,8}") {
            let parsed: Upstream = format!("http://me:{password}@p.test:1").parse().unwrap();
            prop_assert_eq!(format!("{parsed} {parsed:?}"), "http://p.test:1 http://p.test:1");
            let Ok(Upstream::Proxy(stored)) = String::from(parsed).parse() else {
                panic!("it is not read back");
            };
            prop_assert_eq!(stored.credentials.unwrap().password, password);
        }
    }
}
