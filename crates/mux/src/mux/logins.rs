//! Logins: what the host reads from a context or puts into it, and what each new context of a lease starts with.

use std::collections::{BTreeMap, VecDeque};

use serde_json::value::RawValue;

use super::{Mux, script_pages::OriginScript, upstream::Then};
use crate::{
    address,
    ids::{ContextId, JobId, LeaseId, TargetId, Ticket},
    terms::Jar,
    wire::{
        CdpError,
        object::{Object, object},
    },
};

const MOST_VISITS_OF_A_CONTEXT: usize = 200;

/// Internal to tabmux. One set of cookies and storage.
#[doc(hidden)]
#[derive(Clone, PartialEq, Eq)]
pub enum Place {
    SharedJar,
    JarOf(LeaseId),
    /// A context that one of the lease's clients has made, by its id.
    ContextOf(LeaseId, String),
}

/// Internal to tabmux. One site's login.
#[doc(hidden)]
#[derive(Clone)]
pub struct Seed {
    /// The list that `Storage.setCookies` takes.
    pub cookies: Box<RawValue>,
    /// These write the storage.
    pub scripts: Vec<OriginScript>,
}

/// Internal to tabmux. An origin at which a page has been.
#[doc(hidden)]
pub struct Visit {
    pub place: Place,
    pub origin: String,
    /// Whether one of the lease's tabs is there now.
    pub is_open: bool,
}

#[derive(Default)]
pub(crate) struct Logins {
    /// For each lease, the logins with their names. Two sites may share a cookie, so the latest comes last and wins.
    seeds: BTreeMap<LeaseId, Vec<(String, Seed)>>,
    /// Chrome does not tell which origins have storage. These may, the latest last, each with a serial for its time.
    visits: BTreeMap<Option<ContextId>, VecDeque<(u64, String)>>,
}

impl Logins {
    pub(crate) fn forget_lease(&mut self, lease: LeaseId) {
        self.seeds.remove(&lease);
    }

    pub(crate) fn forget_context(&mut self, context: &ContextId) {
        self.visits.remove(&Some(context.clone()));
    }

    /// The shared jar's visits stay, as its storage does.
    pub(crate) fn len(&self) -> usize {
        self.seeds.len() + self.visits.keys().flatten().count()
    }
}

impl Mux {
    /// Has every context that the lease's clients make from now on start with these cookies too.
    pub fn seed_contexts(&mut self, lease: LeaseId, cookies: Box<RawValue>) {
        let name = self.next_serial().to_string();
        let scripts = Vec::new();
        self.set_seed(lease, name, Seed { cookies, scripts });
    }

    /// Internal to tabmux. Has each such context start with this login, in place of any earlier one of that name.
    #[doc(hidden)]
    pub fn set_seed(&mut self, lease: LeaseId, name: String, seed: Seed) {
        if self.leases.contains(lease) {
            let seeds = self.logins.seeds.entry(lease).or_default();
            seeds.retain(|(known, _)| *known != name);
            seeds.push((name, seed));
        }
    }

    /// Internal to tabmux.
    #[doc(hidden)]
    pub fn has_seeds(&self, lease: LeaseId) -> bool {
        self.logins.seeds.contains_key(&lease)
    }

    /// Internal to tabmux. Puts this login into every context that the lease's clients have made.
    #[doc(hidden)]
    pub fn fill_contexts(&mut self, lease: LeaseId, seed: Seed) -> Ticket {
        let ticket = self.new_ticket();
        let mut jobs = Vec::new();
        for context in self.contexts.of(lease) {
            if Some(&context) != self.jar_id(lease) {
                jobs.extend(self.plant(vec![seed.clone()], &context));
            }
        }
        self.after(jobs, move |mux| {
            mux.answer_host(ticket, Ok(Object::default()))
        });
        ticket
    }

    /// Gives a new context the lease's logins. It is ready when the jobs have ended.
    pub(crate) fn plant_seeds(&mut self, lease: LeaseId, context: &ContextId) -> Vec<JobId> {
        let named = self.logins.seeds.get(&lease).into_iter().flatten();
        let seeds = named.map(|(_, seed)| seed.clone()).collect();
        self.plant(seeds, context)
    }

    fn plant(&mut self, seeds: Vec<Seed>, context: &ContextId) -> Vec<JobId> {
        let writing = self.begin_job();
        let mut jobs = vec![writing];
        let mut scripts = Vec::new();
        for seed in seeds {
            let params = object! {"cookies": seed.cookies, "browserContextId": context};
            jobs.push(self.call_and_forget(None, "Storage.setCookies", params));
            scripts.extend(seed.scripts);
        }
        // The host has heard of any failure already, when it ran the same scripts in the lease's jar.
        self.run_at_origins(Some(context.clone()), scripts, move |mux, _| {
            mux.finish_job(writing)
        });
        jobs
    }

    /// Internal to tabmux. Gets all cookies of a place.
    #[doc(hidden)]
    pub fn cookies_in(&mut self, place: &Place) -> Ticket {
        let ticket = self.new_ticket();
        self.in_place(place, move |mux, context| match context {
            Ok(context) => mux.get_or_set_cookies(ticket, context, None),
            Err(error) => mux.answer_host(ticket, Err(error)),
        });
        ticket
    }

    /// Internal to tabmux. The answer has `results`: that of `Runtime.evaluate` for each script, or an empty object.
    #[doc(hidden)]
    pub fn run_scripts(&mut self, place: &Place, scripts: Vec<OriginScript>) -> Ticket {
        let ticket = self.new_ticket();
        self.in_place(place, move |mux, context| match context {
            Ok(context) => mux.run_at_origins(context, scripts, move |mux, results| {
                mux.answer_host(ticket, Ok(object! {"results": results}))
            }),
            Err(error) => mux.answer_host(ticket, Err(error)),
        });
        ticket
    }

    fn in_place(&mut self, place: &Place, then: impl Then<Result<Option<ContextId>, CdpError>>) {
        match place {
            Place::SharedJar => then(self, Ok(None)),
            Place::JarOf(lease) => self.in_context(*lease, None, then),
            Place::ContextOf(lease, id) => match self.own_context(*lease, Some(id.as_str().into()))
            {
                Ok(context) => self.in_context(*lease, context, then),
                Err(error) => then(self, Err(error)),
            },
        }
    }

    /// Call when a target has a new address or a new owner.
    pub(crate) fn note_visit(&mut self, id: &TargetId) {
        let Some(target) = self.targets.get(id) else {
            return;
        };
        // In the everyday Chrome, where the person has been is none of our business.
        if self.capabilities.confines_leases || !target.shows_document() {
            return;
        }
        let Some(origin) = address::web_origin(target.url()) else {
            return;
        };
        let context = self.context_of(target);
        if context
            .as_ref()
            .is_some_and(|id| self.contexts.owner(id).is_none())
        {
            return;
        }
        let serial = self.next_serial();
        let visits = self.logins.visits.entry(context).or_default();
        visits.retain(|(_, known)| *known != origin);
        if visits.len() == MOST_VISITS_OF_A_CONTEXT {
            visits.pop_front();
        }
        visits.push_back((serial, origin));
    }

    /// Internal to tabmux. The visits in all of a lease's contexts, or with no lease in the shared jar. The latest comes
    /// first.
    #[doc(hidden)]
    pub fn visits(&self, lease: Option<LeaseId>) -> Vec<Visit> {
        let mut places = Vec::new();
        match lease {
            None => places.push((None, Place::SharedJar)),
            Some(lease) => {
                if self
                    .leases
                    .terms(lease)
                    .is_some_and(|terms| terms.jar == Jar::Shared)
                {
                    places.push((None, Place::JarOf(lease)));
                }
                for context in self.contexts.of(lease) {
                    let place = Place::ContextOf(lease, context.to_string());
                    places.push((Some(context), place));
                }
            }
        }
        let mut timed = Vec::new();
        for (context, place) in places {
            for (serial, origin) in self.logins.visits.get(&context).into_iter().flatten() {
                let visit = Visit {
                    place: place.clone(),
                    origin: origin.clone(),
                    is_open: lease
                        .is_some_and(|lease| self.has_tab_at(lease, context.as_ref(), origin)),
                };
                timed.push((*serial, visit));
            }
        }
        timed.sort_by_key(|(serial, _)| std::cmp::Reverse(*serial));
        timed.into_iter().map(|(_, visit)| visit).collect()
    }

    fn has_tab_at(&self, lease: LeaseId, context: Option<&ContextId>, origin: &str) -> bool {
        self.targets.of(lease).any(|target| {
            target.is_page()
                && self.is_in(target, context)
                && address::web_origin(target.url()).as_deref() == Some(origin)
        })
    }
}
