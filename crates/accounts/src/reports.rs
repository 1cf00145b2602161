//! What to tell of a site whose login was copied, or could not be.

use tabmux_api::types::LoginReport;
use tabmux_base::{
    config::Config,
    home::Home,
    problem::{Code, Problem},
};
use tabmux_logins::{Endpoint, Rules, Site};

use crate::{
    login_data::{LoginData, Wanted},
    sources::{self, Listed, SIGN_IN_THERE, Source, chrome::local_storage, firefox},
};

/// A site with one of these in its name ties its sessions to the browser that signed in, by means of its own.
const DEVICE_BOUND: [&str; 3] = ["google", "youtube", "gmail"];
const MOST_LEFT_OUT_NAMED: usize = 10;

/// `source` is its name.
pub fn report(data: &LoginData, named: &Endpoint, source: &str) -> LoginReport {
    let site = &named.site;
    let (copied, skipped) = data.cookies.count(|domain| site.brings(domain));
    let mut warning = data.cookies.advice(&skipped);
    if warning.is_none() && is_device_bound(site, data) {
        warning = Some(format!(
            "{} ties a login to the browser that signed in, so this copy may show as signed out, and using it can \
             sign out the original. It is safer to {SIGN_IN_THERE}, or to work in your everyday Chrome (`mine`).",
            if is_googles(site) {
                "Google"
            } else {
                "This site"
            }
        ));
    }
    let mut report = LoginReport {
        site: site.clone(),
        port: named.port,
        source: source.to_owned(),
        copied,
        local_storage: 0,
        indexed_db: 0,
        skipped,
        left_out: data.left_out.clone(),
        warning,
    };
    for storage in data.storage_of(named) {
        report.local_storage += storage.local_storage.len();
        report.indexed_db += storage.record_count();
        for what in &storage.left_out {
            report
                .left_out
                .push(format!("at {}, {what}", storage.origin));
        }
    }
    let unnamed = report.left_out.len().saturating_sub(MOST_LEFT_OUT_NAMED);
    if unnamed > 0 {
        report.left_out.truncate(MOST_LEFT_OUT_NAMED);
        report.left_out.push(format!("{unnamed} more such things"));
    }
    report
}

fn is_googles(site: &Site) -> bool {
    let mut labels = site.as_str().split('.');
    labels.any(|label| DEVICE_BOUND.contains(&label))
}

fn is_device_bound(site: &Site, data: &LoginData) -> bool {
    let mut bound = data.device_bound.iter();
    is_googles(site) || bound.any(|host| site.brings(&format!(".{host}")))
}

/// What a caller should know of these logins, beyond how much was copied. `fence` is the lease's.
pub fn notices(
    data: &LoginData,
    reports: &[LoginReport],
    source: &Source,
    fence: &[Endpoint],
) -> Vec<String> {
    let mut notices = Vec::new();
    if data.may_be_stale {
        notices.push(format!(
            "the browser of {} is running, and takes up to 30 seconds to write a new sign-in to disk. If you have only \
             just signed in and the page shows as signed out, wait, and then: tabmux logins add {}",
            source.name(),
            Endpoint::join(&reports.iter().map(LoginReport::endpoint).collect::<Vec<_>>(), ",")
        ));
    }
    for report in reports {
        let named = report.endpoint();
        let is_reachable = |entry: &Endpoint| {
            let shares_port =
                entry.port.is_none() || named.port.is_none() || entry.port == named.port;
            shares_port
                && (entry.site.covers(named.site.as_str())
                    || named.site.covers(entry.site.as_str()))
        };
        if !fence.is_empty() && !fence.iter().any(is_reachable) {
            notices.push(format!(
                "{named} is outside the lease's fence. To use its login: tabmux allow {named}"
            ));
        }
        notices.extend(notice_of_ports(report, fence));
    }
    if source.is_persons_own() {
        notices.push(
            "this is a copy of your own session: if the agent signs out, or the site renews its cookie, you may be \
             signed out too. For a session of the agent's own, sign in within a lease and keep that with \
             `tabmux logins save NAME`."
                .to_owned(),
        );
    }
    notices
}

fn notice_of_ports(report: &LoginReport, fence: &[Endpoint]) -> Option<String> {
    let site = &report.site;
    let own_entries = fence
        .iter()
        .filter(|entry| entry.site.covers(site.as_str()));
    let fenced_ports: Vec<_> = own_entries.map(|entry| entry.port).collect();
    let is_held_to_ports = !fenced_ports.is_empty() && !fenced_ports.contains(&None);
    if report.copied == 0 || (report.port.is_none() && !is_held_to_ports) {
        return None;
    }
    let fact = format!("cookies know no ports, so those of every app on {site} were copied");
    if is_held_to_ports {
        return Some(format!(
            "{fact}. The fence keeps the lease's tabs from the other ports."
        ));
    }
    Some(format!(
        "{fact}, and the lease is signed in to them all. --only {} keeps its tabs from the others.",
        report.endpoint()
    ))
}

/// The error for a site of which nothing was copied. If it `may_hint`, it looks for a login in every other source. Blocks.
pub fn no_login(
    data: &LoginData,
    report: &LoginReport,
    source: &Source,
    home: &Home,
    config: &Config,
    may_hint: bool,
) -> Problem {
    let site = report.endpoint();
    let place = match source {
        Source::Saved(_) => source.name(),
        _ => source.profile(home).display().to_string(),
    };
    let mut error = format!("no cookies for {site} could be copied from {place}");
    if !report.skipped.is_empty() {
        error += &format!(" (skipped: {})", sources::describe_skips(&report.skipped));
    }
    error += ", and no storage";
    if !report.left_out.is_empty() {
        error += &format!(" (left out: {})", report.left_out.join("; "));
    }
    if let Some(advice) = data.cookies.advice(&report.skipped) {
        return Problem::new(Code::NeedsPerson, error, advice);
    }
    let mut elsewhere = Vec::new();
    let mut own_sites = Vec::new();
    for listed in sources::list(home, config) {
        if listed.source == *source {
            own_sites = listed.sites;
        } else if may_hint && has_login(&listed, &site) {
            elsewhere.push(format!(
                "--from {:?} ({})",
                listed.from, listed.profile.name
            ));
        }
    }
    let mut next = match source {
        Source::File(_) => format!("Export the file again, while you are signed in to {site}."),
        Source::Saved(name) => format!(
            "It was saved for {}. Sign in to {site} within a lease, and then: tabmux logins save {name}",
            Endpoint::join(&own_sites, ",")
        ),
        _ if !elsewhere.is_empty() => String::new(),
        _ => format!(
            "Sign in to {site} in that profile, and allow the browser 30 seconds to save it. Or {SIGN_IN_THERE}."
        ),
    };
    if !elsewhere.is_empty() {
        next += &format!("\nAnother profile has some: {}.", elsewhere.join(" or "));
    }
    Problem::new(Code::NeedsPerson, error, next.trim_start())
}

/// This is only for a hint, so a source that cannot be read is passed over.
fn has_login(listed: &Listed, named: &Endpoint) -> bool {
    let now = jiff::Timestamp::now().as_second() as f64;
    let profile = &listed.profile.path;
    let wanted = Wanted::new(std::slice::from_ref(named), Rules::default());
    match listed.source {
        Source::Saved(_) | Source::File(_) => listed
            .sites
            .iter()
            .any(|own| named.includes(own) || own.includes(named)),
        Source::Firefox(_) => {
            let data = firefox::read_cookies(profile, &wanted).unwrap_or_default();
            data.cookies
                .cookies
                .iter()
                .any(|cookie| !cookie.has_expired(now))
        }
        Source::Profile(_) | Source::Browser(_) => {
            let cookies =
                sources::peek(profile, |domain| named.site.brings(domain)).unwrap_or_default();
            cookies.iter().any(|sealed| !sealed.cookie.has_expired(now))
                || local_storage::read(profile, &wanted).is_ok_and(|found| !found.is_empty())
        }
    }
}

#[cfg(test)]
mod tests {
    use tabmux_logins::Cookie;

    use super::*;

    #[test]
    fn ports_are_spoken_of_wherever_one_was_typed() {
        let data = LoginData::new(vec![Cookie::plain("localhost", "/", "id", "x")], Vec::new());
        for (site, fence, expected) in [
            ("localhost", "", None),
            ("localhost", "localhost", None),
            ("localhost", "localhost:1", Some("The fence keeps")),
            ("localhost:1", "localhost:1", Some("The fence keeps")),
            ("localhost:1", "localhost", Some("--only localhost:1")),
            ("localhost:1", "", Some("--only localhost:1")),
        ] {
            let fence = Vec::from_iter(fence.parse().ok());
            let notice = notice_of_ports(&report(&data, &site.parse().unwrap(), ""), &fence);
            assert_eq!(notice.is_some(), expected.is_some(), "{site} {fence:?}");
            assert!(
                notice
                    .unwrap_or_default()
                    .contains(expected.unwrap_or_default())
            );
        }
    }

    #[test]
    fn a_site_with_a_bound_session_gets_a_warning() {
        let data = LoginData {
            device_bound: vec!["a.test".to_owned()],
            ..LoginData::default()
        };
        let warns = |site: &str| report(&data, &site.parse().unwrap(), "").warning.is_some();
        assert_eq!(
            ["app.a.test", "b.test", "mail.google.com"].map(warns),
            [true, false, true]
        );
    }
}
