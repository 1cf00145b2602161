//! What to tell of a site whose cookies were copied, or could not be.

use tabmux_api::types::LoginReport;
use tabmux_base::{
    config::Config,
    home::Home,
    problem::{Code, Problem},
};
use tabmux_logins::Site;

use crate::sources::{self, CopiedCookies, Listed, SIGN_IN_THERE, Source};

/// A site with one of these in its name ties its sessions to the browser that signed in.
const DEVICE_BOUND: [&str; 3] = ["google", "youtube", "gmail"];

pub fn report(cookies: &CopiedCookies, site: &Site) -> LoginReport {
    let (copied, skipped) = cookies.count(|domain| site.brings(domain));
    let mut warning = cookies.advice(&skipped);
    if warning.is_none()
        && site
            .as_str()
            .split('.')
            .any(|label| DEVICE_BOUND.contains(&label))
    {
        warning = Some(format!(
            "Google ties a login to the browser that signed in, so this copy may show as signed out, and using it can \
             sign out the original. It is safer to {SIGN_IN_THERE}, or to work in your everyday Chrome (`mine`)."
        ));
    }
    LoginReport {
        site: site.clone(),
        copied,
        skipped,
        warning,
    }
}

/// The error for a site of which no cookie was copied. It looks for one in every other profile. Blocks.
pub fn no_cookies(
    cookies: &CopiedCookies,
    site: &Site,
    source: &Source,
    home: &Home,
    config: &Config,
) -> Problem {
    let (_, skipped) = cookies.count(|domain| site.brings(domain));
    let profile = source.profile(home);
    let mut error = format!(
        "no cookies for {site} could be copied from {}",
        profile.display()
    );
    if !skipped.is_empty() {
        error += &format!(" (skipped: {})", sources::describe_skips(&skipped));
    }
    if let Some(advice) = cookies.advice(&skipped) {
        return Problem::new(Code::NeedsPerson, error, advice);
    }
    let mut elsewhere = Vec::new();
    for listed in sources::list(home, config) {
        if listed.profile.path != profile && has_live_cookie(&listed, site) {
            elsewhere.push(format!(
                "--from {:?} ({})",
                listed.from, listed.profile.name
            ));
        }
    }
    let next = if elsewhere.is_empty() {
        format!(
            "Sign in to {site} in that profile, and allow Chrome 30 seconds to save it. Or {SIGN_IN_THERE}."
        )
    } else {
        format!("Another profile has some: {}.", elsewhere.join(" or "))
    };
    Problem::new(Code::NeedsPerson, error, next)
}

fn has_live_cookie(source: &Listed, site: &Site) -> bool {
    let now = jiff::Timestamp::now().as_second() as f64;
    // This is only for a hint, so a profile that cannot be read is passed over.
    let found =
        sources::peek(&source.profile.path, |domain| site.brings(domain)).unwrap_or_default();
    found.iter().any(|sealed| !sealed.cookie.has_expired(now))
}
