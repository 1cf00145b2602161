//! The limits on leases, browsers and memory, and the queue for them.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use tabmux_api::types::LeaseRequest;
use tabmux_base::{
    config::Config,
    name::Name,
    problem::{Code, Problem, Result},
    units::Seconds,
};
use tabmux_mux::Mux;

use super::{Daemon, Principal, planning::default_browser, random_hex};

/// How many requests one token or link may have in the queue.
const MOST_WAITING: usize = 50;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Lease,
    Browser(Name),
}

pub struct Waiter {
    ticket: String,
    pub need: Need,
    principal: Principal,
    session: Name,
    /// What it waits for, and its place.
    report: Option<String>,
}

/// A place in the queue. Hold it until the lease or the Chrome counts by itself.
pub struct Place<'a>(&'a Daemon, String);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0
            .tables()
            .queue
            .retain(|waiter| waiter.ticket != self.1);
    }
}

impl Daemon {
    /// Returns when there is room for this request and for all that came before it.
    pub(super) async fn admit(
        &self,
        need: Need,
        (principal, session): (&Principal, &Name),
        wait: Option<Seconds>,
        config: &Config,
    ) -> Result<Place<'_>> {
        let (place, asked) = (Place(self, random_hex::<8>()), Instant::now());
        self.tables().queue.push(Waiter {
            ticket: place.1.clone(),
            need: need.clone(),
            principal: principal.clone(),
            session: session.clone(),
            report: None,
        });
        let own = self
            .tables()
            .queue
            .iter()
            .filter(|waiter| waiter.principal == *principal)
            .count();
        let (mut squeezed, wait) = (
            None,
            wait.filter(|_| principal.is_person() || own <= MOST_WAITING),
        );
        while let Some((why, is_memory)) = self.shortage(&need, &place.1, config) {
            if self.tables().stopping {
                return Err(Problem::new(
                    Code::Stopping,
                    "the daemon is stopping",
                    "Try again.",
                ));
            }
            if (is_memory || need != Need::Lease) && self.close_a_lingering_browser().await {
                continue;
            }
            if is_memory && squeezed.is_none() {
                self.all_browsers()
                    .iter()
                    .filter_map(|browser| browser.board())
                    .for_each(|board| board.with(Mux::drop_spares));
                squeezed = Some(Duration::from_millis(500));
            }
            if asked.elapsed()
                >= wait
                    .map(Seconds::duration)
                    .max(squeezed)
                    .unwrap_or_default()
            {
                let waited = wait
                    .map(|wait| format!("gave up after {} seconds: ", wait))
                    .unwrap_or_default();
                let next = "Queue with --wait SECONDS, end something with `tabmux down`, or raise the limit in the config.";
                return Err(Problem::new(
                    Code::Busy,
                    format!("{waited}{why}{}", self.holders(principal)),
                    next,
                ));
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(place)
    }

    /// Why there is no room, and whether that is memory.
    fn shortage(&self, need: &Need, ticket: &str, config: &Config) -> Option<(String, bool)> {
        let mut tables = self.tables();
        let before = || {
            tables
                .queue
                .iter()
                .take_while(|waiter| waiter.ticket != ticket)
                .map(|waiter| &waiter.need)
        };
        let (ahead, used, most, what) = match need {
            Need::Lease => (
                before().filter(|other| *other == need).count(),
                tables.leases.len(),
                config.max_leases,
                "leases",
            ),
            Need::Browser(name)
                if tables
                    .browsers
                    .get(name)
                    .is_none_or(|browser| !browser.is_at_rest()) =>
            {
                return None;
            }
            Need::Browser(_) => {
                let others: BTreeSet<_> = before()
                    .take_while(|other| *other != need)
                    .filter(|other| **other != Need::Lease)
                    .collect();
                (
                    others.len(),
                    tables.instances.len(),
                    config.max_browsers,
                    "browsers",
                )
            }
        };
        let least = config.min_free_memory_mb;
        let shortage = match tabmux_os::free_memory().map(|bytes| bytes >> 20) {
            _ if used + ahead >= most => (
                format!("the limit of {most} {what} is reached (max_{what})"),
                false,
            ),
            Some(free) if free < least => (
                format!("{free} MB of memory are free, and min_free_memory_mb is {least}"),
                true,
            ),
            _ => return None,
        };
        let waiter = tables
            .queue
            .iter_mut()
            .find(|waiter| waiter.ticket == ticket)?;
        waiter.report = Some(format!(
            "waiting, at place {} in the queue: {}",
            ahead + 1,
            shortage.0
        ));
        Some(shortage)
    }

    async fn close_a_lingering_browser(&self) -> bool {
        let mut browsers = self.all_browsers();
        browsers.retain(|browser| browser.state().running.is_some());
        browsers.sort_by_key(|browser| browser.state().empty_since);
        for browser in browsers {
            if self.retire_if_unused(&browser, "room").await.is_some() {
                return true;
            }
        }
        false
    }

    fn holders(&self, principal: &Principal) -> String {
        let describe = |browser: tabmux_api::types::BrowserView| {
            let mut sessions: Vec<_> = browser
                .leases
                .iter()
                .take(8)
                .map(|lease| {
                    format!(
                        "{}{}",
                        lease.session,
                        lease
                            .purpose
                            .as_ref()
                            .map(|purpose| format!(" ({:?})", purpose))
                            .unwrap_or_default()
                    )
                })
                .collect();
            sessions.extend(
                browser
                    .leases
                    .len()
                    .checked_sub(9)
                    .map(|more| format!("and {} more", more + 1)),
            );
            format!(
                "\nbrowser {} is held by {}",
                browser.name,
                sessions.join(", ")
            )
        };
        self.list(principal)
            .browsers
            .into_iter()
            .filter(|browser| !browser.leases.is_empty())
            .map(describe)
            .collect()
    }

    /// What a request for a lease may be waiting for.
    pub fn progress(&self, request: &LeaseRequest) -> Option<String> {
        if let Err(problem) = self.refuse_during_sign_in(request) {
            return Some(format!("waiting, since {}…", problem.error));
        }
        let may_need_keyring =
            !request.sites.is_empty() || request.account.is_some() || request.launch.is_some();
        if may_need_keyring && let Some(waiting) = self.keyring.progress() {
            return Some(waiting);
        }
        self.place_of(&request.session)
            .or_else(|| self.progress_in_mine(request))
            .or_else(|| {
                let browser = self
                    .tables()
                    .browsers
                    .get(&request.browser.clone().unwrap_or_else(default_browser))
                    .cloned()?;
                let is_slow = browser
                    .record()
                    .created
                    .duration_until(jiff::Timestamp::now())
                    .as_secs()
                    >= 2;
                (is_slow && browser.board().is_none())
                    .then(|| "waiting for Chrome to start…".to_owned())
            })
    }

    fn place_of(&self, session: &Name) -> Option<String> {
        self.tables()
            .queue
            .iter()
            .find(|waiter| waiter.session == *session)?
            .report
            .clone()
    }
}
