//! Who is calling over TCP. Each function here is a layer in front of some routes, and lets no request through
//! without putting its caller among its extensions.
//!
//! A web page can make a browser send a request to any port, but not without `Origin` or `Sec-Fetch-Site`. A name that
//! a page has rebound to this machine's address shows in `Host`.

use std::{net::IpAddr, sync::Arc, time::Duration};

use axum::{
    Extension,
    body::Body,
    extract::{Request, State},
    http::header,
    middleware::Next,
    response::Response,
};
use tabmux_base::problem::{Code, Problem, Result};

use super::{Shared, listener::Peer};
use crate::{
    addresses::{BaseUrls, Destination},
    principal::Principal,
    service::{Caller, Service},
};

const LARGEST_BODY: usize = 256 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const HOW_TO_GET_A_TOKEN: &str = "Get one with `tabmux token create` on the desktop. tabmux reads it from TABMUX_TOKEN; \
    other clients send it as `Authorization: Bearer` or ?token=, or use the whole URL from `tabmux up`.";

/// Whether a port leads to the everyday Chrome with no secret.
#[derive(Clone, Copy)]
pub enum OpenPort {
    Yes,
    /// It does if `open_port` names it, and then only for callers on this machine.
    IfConfigured,
}

/// For the API.
pub async fn identify_by_token(
    State(service): Shared,
    Extension(peer): Extension<Arc<Peer>>,
    Extension(destination): Extension<Destination>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    refuse_other_origins(&service, &request, &destination)?;
    let caller = identify(&service, &request, &destination, Service::identify)?;
    peer.trust();
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

/// For the routes that connect to a fresh or a named lease.
pub async fn identify_dialler(
    State((service, open_port)): State<(Arc<Service>, OpenPort)>,
    Extension(peer): Extension<Arc<Peer>>,
    Extension(destination): Extension<Destination>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    refuse_pages(&request)?;
    let is_open = match open_port {
        OpenPort::Yes => true,
        OpenPort::IfConfigured => {
            let is_configured = service.config().open_port == Some(service.addresses().cdp.port());
            is_configured && peer.is_loopback && !destination.is_proxied
        }
    };
    let caller = if is_open && request.uri().path() != "/cdp" && secret_of(&request).is_none() {
        refuse_rebinding(&destination)?;
        let urls = BaseUrls::both(format!("http://{}", destination.host));
        Caller {
            principal: Principal::Local,
            urls,
            secret: None,
        }
    } else {
        identify(&service, &request, &destination, Service::identify_dialler)
            .map_err(mention_open_port)?
    };
    peer.trust();
    service.charge(Some(&caller.principal))?;
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

fn mention_open_port(mut problem: Problem) -> Problem {
    if problem.code == Code::Unauthorized {
        problem.next += " To open this port to your everyday Chrome with no secret, set `open_port` to it in the config.";
    }
    problem
}

fn identify(
    service: &Service,
    request: &Request,
    destination: &Destination,
    whose: fn(&Service, &str) -> Option<Principal>,
) -> Result<Caller> {
    let secret = secret_of(request);
    let principal = match &secret {
        Some(secret) => whose(service, secret).ok_or("the token is unknown, revoked or expired"),
        None if service.is_open_to_all() => {
            refuse_unknown_names(service, destination)?;
            Ok(Principal::Open)
        }
        None => Err("this route needs a token"),
    };
    match principal {
        Ok(principal) => Ok(Caller {
            principal,
            urls: service.addresses().base_urls(Some(destination)),
            secret,
        }),
        Err(why) => Err(unauthorized(service, why, HOW_TO_GET_A_TOKEN)),
    }
}

/// The refusal of a request for CDP whose URL leads to no lease.
pub fn no_lease_secret(service: &Service, request: &Request) -> Problem {
    if let Err(problem) = refuse_pages(request) {
        return problem;
    }
    unauthorized(
        service,
        "the URL holds no secret of a live lease",
        "Use the whole URL that `tabmux up` prints. For a client that takes only a port, add --port.",
    )
}

/// Guesses count against one rate, whoever makes them.
fn unauthorized(service: &Service, error: &str, next: &str) -> Problem {
    match service.charge(None) {
        Ok(()) => Problem::new(Code::Unauthorized, error, next),
        Err(too_many) => too_many,
    }
}

fn secret_of(request: &Request) -> Option<String> {
    let mut secret = None;
    let query = request.uri().query().unwrap_or_default();
    if let Some((_, token)) =
        url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "token")
    {
        secret = Some(token.trim().to_owned());
    }
    if let Some(header) = request.headers().get(header::AUTHORIZATION)
        && let Ok(header) = header.to_str()
        && let Some((scheme, token)) = header.trim().split_once(' ')
        && scheme.eq_ignore_ascii_case("bearer")
    {
        secret = Some(token.trim().to_owned());
    }
    secret.filter(|secret| !secret.is_empty())
}

/// Applies the limits on a request from another machine: its rate, and the size and speed of its body.
pub async fn limit_remote_request(
    State(service): Shared,
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Result<Response> {
    if !caller.principal.is_person() {
        service.charge(Some(&caller.principal))?;
    }
    Ok(next.run(read_body(request).await?).await)
}

pub async fn read_body(request: Request) -> Result<Request> {
    let (head, body) = request.into_parts();
    match tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, LARGEST_BODY)).await {
        Ok(Ok(body)) => Ok(Request::from_parts(head, Body::from(body))),
        Ok(Err(_)) => Err(Problem::new(
            Code::TooLarge,
            "the body is over 256 KB, or was cut off",
            "Send a smaller one.",
        )),
        Err(_) => Err(Problem::invalid(
            "the body did not arrive within 10 seconds",
            "Send it with the request.",
        )),
    }
}

fn from_a_page() -> Problem {
    Problem::forbidden(
        "requests from web pages are refused",
        "Connect from a CDP client, and have it send no Origin header.",
    )
}

pub fn refuse_pages(request: &Request) -> Result<()> {
    let headers = request.headers();
    let has = |name: &str, value: &str| headers.get(name).is_some_and(|sent| sent == value);
    // chromedriver uses Chrome's network code, which marks a request that no page or tab made in this way.
    let is_pageless = has("sec-fetch-site", "none")
        && has("sec-fetch-mode", "no-cors")
        && has("sec-fetch-dest", "empty");
    if headers.contains_key(header::ORIGIN)
        || headers.contains_key("sec-fetch-site") && !is_pageless
    {
        return Err(from_a_page());
    }
    Ok(())
}

/// Of the requests that a browser sends, this lets through the dashboard's own and an address that the person has typed.
pub fn refuse_other_origins(
    service: &Service,
    request: &Request,
    destination: &Destination,
) -> Result<()> {
    let text_of = |name: &str| {
        let value = request.headers().get(name)?;
        Some(String::from_utf8_lossy(value.as_bytes()).to_lowercase())
    };
    if text_of("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
        return Err(from_a_page());
    }
    let Some(origin) = text_of("origin") else {
        return Ok(());
    };
    let dashboard = service.addresses().base_urls(Some(destination)).ui;
    match origin.split_once("://") {
        Some((_, host))
            if destination.public == host || dashboard.split('/').nth(2) == Some(host) =>
        {
            Ok(())
        }
        _ => Err(from_a_page()),
    }
}

/// For a request with no secret to a port that is only for this machine.
pub fn refuse_rebinding(destination: &Destination) -> Result<()> {
    if cannot_be_rebound(destination) {
        return Ok(());
    }
    Err(unknown_host("Use 127.0.0.1."))
}

/// Like [`refuse_rebinding`], for a port that other machines reach by this one's names.
fn refuse_unknown_names(service: &Service, destination: &Destination) -> Result<()> {
    let name = destination.host.host();
    let public_host = service.config().public_host.as_ref();
    if cannot_be_rebound(destination)
        || name.eq_ignore_ascii_case(&tabmux_os::host_name())
        || public_host.is_some_and(|public| name.eq_ignore_ascii_case(&public.host))
    {
        return Ok(());
    }
    Err(unknown_host(
        "Use its IP address, or start it with --public-host and that name.",
    ))
}

fn cannot_be_rebound(destination: &Destination) -> bool {
    let name = destination.host.host().trim_matches(['[', ']']);
    name.parse::<IpAddr>().is_ok() || name.eq_ignore_ascii_case("localhost")
}

fn unknown_host(next: &str) -> Problem {
    Problem::forbidden("this port is not served under that host name", next)
}
