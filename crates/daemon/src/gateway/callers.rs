//! Who is calling over TCP. A web page can make a browser send a request to any port, but not without `Origin` or
//! `Sec-Fetch-Site`, and a name that it has rebound to our address shows in `Host`.

use std::net::IpAddr;

use axum::{extract::Request, http::header};
use tabmux_base::problem::{Code, Problem, Result};

use super::bases::Seen;
use crate::{
    api::Caller,
    daemon::{Daemon, Principal},
};

fn from_a_page() -> Problem {
    Problem::forbidden(
        "requests from web pages are refused",
        "Connect from a CDP client, and have it send no Origin header.",
    )
}

pub(super) fn refuse_pages(request: &Request) -> Result<()> {
    let headers = request.headers();
    // chromedriver uses Chrome's network code, which marks a request that no page or tab made in this way.
    let pageless = [
        ("sec-fetch-site", "none"),
        ("sec-fetch-mode", "no-cors"),
        ("sec-fetch-dest", "empty"),
    ];
    let pageless = pageless
        .iter()
        .all(|(name, value)| headers.get(*name).is_some_and(|sent| sent == value));
    if headers.contains_key(header::ORIGIN) || headers.contains_key("sec-fetch-site") && !pageless {
        Err(from_a_page())
    } else {
        Ok(())
    }
}

/// Lets the dashboard through, and an address that the person has typed.
pub(super) fn refuse_other_origins(daemon: &Daemon, request: &Request, seen: &Seen) -> Result<()> {
    let text = |name: &str| {
        request
            .headers()
            .get(name)
            .map(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase())
    };
    let ui = daemon.bases(Some(seen)).ui;
    let is_ours = |origin: String| {
        origin
            .split_once("://")
            .is_some_and(|(_, host)| seen.public == host || Some(host) == ui.split('/').nth(2))
    };
    let is_near = text("sec-fetch-site").is_none_or(|site| site == "same-origin" || site == "none");
    if is_near && text("origin").is_none_or(is_ours) {
        Ok(())
    } else {
        Err(from_a_page())
    }
}

/// For a request with no secret. With `daemon`, the names that it is known by are allowed too.
pub(super) fn refuse_rebinding(seen: &Seen, daemon: Option<&Daemon>) -> Result<()> {
    let name = seen.host.host().trim_matches(['[', ']']);
    let known = daemon.into_iter().flat_map(|daemon| {
        [tabmux_os::host_name()]
            .into_iter()
            .chain(daemon.config.public_host.clone().map(|it| it.host))
    });
    if name.parse::<IpAddr>().is_ok()
        || known
            .chain(["localhost".to_owned()])
            .any(|own| own.eq_ignore_ascii_case(name))
    {
        return Ok(());
    }
    let next = if daemon.is_some() {
        "Use its IP address, or start it with --public-host and that name."
    } else {
        "Use 127.0.0.1."
    };
    Err(Problem::forbidden(
        "this port is not served under that host name",
        next,
    ))
}

pub(super) fn secret(request: &Request) -> Option<String> {
    let header = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.trim().split_once(' '));
    let bearer = header
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.into());
    let mut query =
        url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let secret = bearer.or_else(|| {
        query
            .find(|(key, _)| key == "token")
            .map(|(_, token)| token)
    });
    secret
        .map(|secret| secret.trim().to_owned())
        .filter(|secret| !secret.is_empty())
}

pub(super) fn identify(
    daemon: &Daemon,
    request: &Request,
    seen: &Seen,
    dialling: bool,
) -> Result<Caller> {
    let secret = secret(request);
    let principal = match &secret {
        Some(secret) => daemon.identify(secret, dialling),
        None if daemon.flags.no_auth => {
            refuse_rebinding(seen, Some(daemon)).map(|()| Some(Principal::Open))?
        }
        None => None,
    };
    let Some(principal) = principal else {
        let error = if secret.is_some() {
            "the token is unknown, revoked or expired"
        } else {
            "this route needs a token"
        };
        let more = " To open this port to your everyday Chrome with no secret, set `open_port` to it in the config.";
        let next = format!(
            "Get one with `tabmux token create` on the desktop. tabmux reads it from TABMUX_TOKEN; other clients send it as \
             `Authorization: Bearer` or ?token=, or use the whole URL from `tabmux up`.{}",
            if dialling { more } else { "" }
        );
        return daemon
            .charge(None)
            .and(Err(Problem::new(Code::Unauthorized, error, next)));
    };
    Ok(Caller {
        principal,
        bases: daemon.bases(Some(seen)),
        secret,
    })
}
