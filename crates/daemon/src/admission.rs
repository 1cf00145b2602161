//! The limits on leases, browsers and memory, and the queue for them.
//!
//! A request waits in a [`Place`], and leaves the queue with a [`Permit`]. The lease or the Chrome counts against its
//! limit for as long as that permit is held.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::{Arc, Mutex},
};

use tabmux_base::{
    config::Config,
    name::Name,
    problem::{Code, Problem, Result},
    sync::lock,
};
use tokio::sync::watch;

use crate::principal::Principal;

/// How many requests one token or link may have in the queue, and how many the person may.
const MOST_WAITING_REMOTELY: usize = 50;
const MOST_WAITING_LOCALLY: usize = 1000;
/// How many event streams, waits and requests for logins one principal may have open.
const MOST_OPEN_REQUESTS: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Lease,
    /// All permits for one browser count as one.
    Browser(Name),
}

/// Why there is no room.
#[derive(Debug, PartialEq, Eq)]
pub enum Shortage {
    Leases { limit: usize },
    Browsers { limit: usize },
    Memory { free_mb: u64, least_mb: u64 },
}

#[derive(Clone, Default)]
pub struct Admission(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    permits: BTreeMap<Need, usize>,
    /// The key is a ticket, so the order is that of arrival.
    queue: BTreeMap<u64, Waiter>,
    last_ticket: u64,
    open_requests: BTreeMap<Principal, usize>,
}

struct Waiter {
    need: Need,
    principal: Principal,
    session: Name,
    /// What it waits for, and its place in the queue.
    report: Option<String>,
}

/// A place in the queue. Dropping it leaves the queue.
#[must_use]
pub struct Place {
    admission: Admission,
    ticket: u64,
    need: Need,
    may_wait: bool,
}

/// Dropping it frees the room that it stands for.
#[must_use]
pub struct Permit {
    admission: Admission,
    need: Need,
}

/// Counts a request that stays open, until it is dropped.
#[must_use]
pub struct OpenRequest {
    admission: Admission,
    principal: Principal,
}

impl Admission {
    pub fn enqueue(&self, need: Need, principal: &Principal, session: &Name) -> Place {
        let mut state = lock(&self.0.state);
        let limit = if principal.is_person() {
            MOST_WAITING_LOCALLY
        } else {
            MOST_WAITING_REMOTELY
        };
        let own = state
            .queue
            .values()
            .filter(|waiter| waiter.principal == *principal)
            .count();
        state.last_ticket += 1;
        let ticket = state.last_ticket;
        let waiter = Waiter {
            need: need.clone(),
            principal: principal.clone(),
            session: session.clone(),
            report: None,
        };
        state.queue.insert(ticket, waiter);
        Place {
            admission: self.clone(),
            ticket,
            need,
            may_wait: own < limit,
        }
    }

    /// A permit whatever the limits say, for what an earlier daemon has left.
    pub fn admit_anyway(&self, need: Need) -> Permit {
        *lock(&self.0.state).permits.entry(need.clone()).or_default() += 1;
        Permit {
            admission: self.clone(),
            need,
        }
    }

    /// Changes whenever a place or a permit is given up.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.0.changed.subscribe()
    }

    pub fn queue_length(&self) -> usize {
        let state = lock(&self.0.state);
        state
            .queue
            .values()
            .filter(|waiter| waiter.report.is_some())
            .count()
    }

    /// Whether a request for this has been found to have no room, and is waiting.
    pub fn is_waiting_for(&self, need: &Need) -> bool {
        let state = lock(&self.0.state);
        state
            .queue
            .values()
            .any(|waiter| waiter.need == *need && waiter.report.is_some())
    }

    /// What a request of this session is waiting for.
    pub fn report_for(&self, principal: &Principal, session: &Name) -> Option<String> {
        let state = lock(&self.0.state);
        let mut waiters = state.queue.values();
        let own =
            waiters.find(|waiter| waiter.principal == *principal && waiter.session == *session)?;
        own.report.clone()
    }

    pub fn open_request(&self, principal: &Principal) -> Result<OpenRequest> {
        let mut state = lock(&self.0.state);
        let count = state.open_requests.entry(principal.clone()).or_default();
        if *count >= MOST_OPEN_REQUESTS {
            let error = format!(
                "{principal} has {MOST_OPEN_REQUESTS} event streams, waits and requests for logins open, which is the limit"
            );
            return Err(Problem::new(Code::Busy, error, "Close some of them."));
        }
        *count += 1;
        Ok(OpenRequest {
            admission: self.clone(),
            principal: principal.clone(),
        })
    }

    pub fn has_open_requests(&self) -> bool {
        !lock(&self.0.state).open_requests.is_empty()
    }
}

impl Place {
    /// This is false if its principal has too many requests in the queue already.
    pub fn may_wait(&self) -> bool {
        self.may_wait
    }

    /// Gives a permit if there is room for this request and for all that came before it.
    pub fn try_admit(
        &self,
        config: &Config,
        free_memory_mb: Option<u64>,
    ) -> Result<Permit, Shortage> {
        let mut state = lock(&self.admission.0.state);
        let ahead = state.ahead_of(self.ticket, &self.need);
        let Some(shortage) = state.shortage(&self.need, ahead, config, free_memory_mb) else {
            state.queue.remove(&self.ticket);
            drop(state);
            return Ok(self.admission.admit_anyway(self.need.clone()));
        };
        if let Some(waiter) = state.queue.get_mut(&self.ticket) {
            waiter.report = Some(format!(
                "waiting, at place {} in the queue: {shortage}",
                ahead + 1
            ));
        }
        Err(shortage)
    }
}

impl State {
    /// How much of the same kind of room the requests before this one will take.
    fn ahead_of(&self, ticket: u64, need: &Need) -> usize {
        let earlier = self.queue.range(..ticket).map(|(_, waiter)| &waiter.need);
        if *need == Need::Lease {
            return earlier.filter(|other| **other == Need::Lease).count();
        }
        let mut browsers = BTreeSet::new();
        for other in earlier {
            // A request shares the place of the first one for the same browser.
            if other == need {
                break;
            }
            if *other != Need::Lease && !self.permits.contains_key(other) {
                browsers.insert(other);
            }
        }
        browsers.len()
    }

    fn shortage(
        &self,
        need: &Need,
        ahead: usize,
        config: &Config,
        free_memory_mb: Option<u64>,
    ) -> Option<Shortage> {
        match need {
            Need::Lease => {
                let leases = self.permits.get(need).copied().unwrap_or(0);
                if leases + ahead >= config.max_leases {
                    return Some(Shortage::Leases {
                        limit: config.max_leases,
                    });
                }
            }
            Need::Browser(_) if self.permits.contains_key(need) => return None,
            Need::Browser(_) => {
                let browsers = self
                    .permits
                    .keys()
                    .filter(|held| **held != Need::Lease)
                    .count();
                if browsers + ahead >= config.max_browsers {
                    return Some(Shortage::Browsers {
                        limit: config.max_browsers,
                    });
                }
            }
        }
        let free_mb = free_memory_mb?;
        if free_mb < config.min_free_memory_mb {
            return Some(Shortage::Memory {
                free_mb,
                least_mb: config.min_free_memory_mb,
            });
        }
        None
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        lock(&self.admission.0.state).queue.remove(&self.ticket);
        self.admission.0.changed.send_replace(());
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        count_down(&mut lock(&self.admission.0.state).permits, &self.need);
        self.admission.0.changed.send_replace(());
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        count_down(
            &mut lock(&self.admission.0.state).open_requests,
            &self.principal,
        );
    }
}

/// A count that reaches zero is removed.
fn count_down<K: Ord>(counts: &mut BTreeMap<K, usize>, key: &K) {
    if let Some(count) = counts.get_mut(key) {
        *count -= 1;
        if *count == 0 {
            counts.remove(key);
        }
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Leases { limit } => {
                write!(f, "the limit of {limit} leases is reached (max_leases)")
            }
            Self::Browsers { limit } => {
                write!(f, "the limit of {limit} browsers is reached (max_browsers)")
            }
            Self::Memory { free_mb, least_mb } => {
                write!(
                    f,
                    "{free_mb} MB of memory are free, and min_free_memory_mb is {least_mb}"
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn browser(name: &str) -> Need {
        Need::Browser(name.parse().unwrap())
    }

    fn enqueue(admission: &Admission, need: Need) -> Place {
        admission.enqueue(need, &Principal::Local, &"s".parse().unwrap())
    }

    fn one_of_each() -> Config {
        Config {
            max_browsers: 1,
            max_leases: 1,
            min_free_memory_mb: 100,
            ..Config::default()
        }
    }

    #[test]
    fn room_goes_to_requests_in_the_order_of_their_arrival() {
        let admission = Admission::default();
        let config = one_of_each();
        let held = enqueue(&admission, Need::Lease)
            .try_admit(&config, None)
            .unwrap();
        let first = enqueue(&admission, Need::Lease);
        let second = enqueue(&admission, Need::Lease);
        assert_eq!(
            first.try_admit(&config, None).err(),
            Some(Shortage::Leases { limit: 1 })
        );

        let changes = admission.changes();
        drop(held);
        assert!(changes.has_changed().unwrap());
        assert!(second.try_admit(&config, None).is_err());
        assert!(first.try_admit(&config, None).is_ok());
    }

    #[test]
    fn a_browser_counts_once_and_until_its_last_permit_is_dropped() {
        let admission = Admission::default();
        let config = one_of_each();
        let starting = enqueue(&admission, browser("a"))
            .try_admit(&config, None)
            .unwrap();
        let joining = enqueue(&admission, browser("A"))
            .try_admit(&config, Some(0))
            .unwrap();
        let other = enqueue(&admission, browser("b"));

        drop(starting);
        assert_eq!(
            other.try_admit(&config, None).err(),
            Some(Shortage::Browsers { limit: 1 })
        );
        drop(joining);
        assert_eq!(
            other.try_admit(&config, Some(99)).err(),
            Some(Shortage::Memory {
                free_mb: 99,
                least_mb: 100
            })
        );
        assert!(other.try_admit(&config, Some(100)).is_ok());
    }

    #[test]
    fn one_token_can_fill_neither_the_queue_nor_the_open_requests() {
        let admission = Admission::default();
        let token = Principal::Token("t".parse().unwrap());
        let session = "s".parse().unwrap();
        let places: Vec<_> = (0..=MOST_WAITING_REMOTELY)
            .map(|_| admission.enqueue(Need::Lease, &token, &session))
            .collect();
        assert_eq!(
            places.iter().filter(|place| place.may_wait()).count(),
            MOST_WAITING_REMOTELY
        );
        assert!(enqueue(&admission, Need::Lease).may_wait());

        let open: Vec<_> = (0..MOST_OPEN_REQUESTS)
            .map(|_| admission.open_request(&token).unwrap())
            .collect();
        assert!(admission.open_request(&token).is_err());
        assert!(admission.open_request(&Principal::Admin).is_ok());
        drop(open);
        assert!(!admission.has_open_requests());
    }
}
