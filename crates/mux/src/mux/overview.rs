//! How a lease's tabs are doing, for a person who looks at many leases.

use std::{collections::BTreeMap, time::Duration};

use super::{Mux, call::Caller};
use crate::{
    address,
    ids::{JobId, LeaseId, TargetId, Ticket},
    tables::targets::Target,
    wire::object::{Object, object},
};

/// A page is measured again no sooner than this.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// A page that has not answered for this long counts as not responding.
const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_TITLE: usize = 200;
/// The members of `Runtime.getHeapUsage`: the scripts' heap, the documents', and buffers and strings outside both.
const KINDS_OF_MEMORY: [&str; 3] = ["totalSize", "embedderHeapUsedSize", "backingStorageSize"];

/// Internal to tabmux.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct Overview {
    /// The oldest comes first.
    pub pages: Vec<PageSummary>,
    /// The index of the page at which the agent last acted.
    pub present: Option<usize>,
    /// What the pages' scripts and documents hold, once any has been measured.
    pub memory_bytes: Option<u64>,
}

/// Internal to tabmux.
#[doc(hidden)]
#[derive(Debug)]
pub struct PageSummary {
    pub id: String,
    /// It has no user, password, query or fragment.
    pub url: String,
    pub title: String,
    pub state: PageState,
}

/// Internal to tabmux.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageState {
    Sound,
    Crashed,
    Dialog,
    Unresponsive,
}

#[derive(Default)]
pub(crate) struct Overviews {
    present_pages: BTreeMap<LeaseId, TargetId>,
    measurements: BTreeMap<TargetId, Measurement>,
}

#[derive(Default)]
struct Measurement {
    asked_at: Duration,
    is_pending: bool,
    /// Pages that share a heap give the same id.
    heap: String,
    bytes: Option<u64>,
}

impl Overviews {
    pub(crate) fn forget_page(&mut self, page: &TargetId) {
        self.measurements.remove(page);
        self.present_pages.retain(|_, present| present != page);
    }

    pub(crate) fn len(&self) -> usize {
        self.present_pages.len() + self.measurements.len()
    }
}

impl Mux {
    /// Call before forwarding a client's call. A script does not count, since libraries run those in every tab.
    pub(crate) fn note_if_acting(&mut self, caller: &Caller, method: &str) {
        let is_act = method.starts_with("Input.") || method == "Page.navigate";
        if is_act && !self.connections.is_viewer(caller.connection) {
            self.note_present_page(caller);
        }
    }

    pub(crate) fn note_present_page(&mut self, caller: &Caller) {
        if let Some(page) = self.page_of_session(&caller.session) {
            self.take_picture_soon(&page);
            self.overviews.present_pages.insert(caller.lease, page);
        }
    }

    /// Internal to tabmux. Titles and memory are as [`Self::measure`] last found them.
    #[doc(hidden)]
    pub fn overview(&self, lease: LeaseId) -> Overview {
        let ids = self.targets.select_of(lease, Target::is_page);
        let mut pages = Vec::new();
        let mut heaps = BTreeMap::new();
        for id in &ids {
            pages.push(self.summary_of(id));
            if let Some(measurement) = self.overviews.measurements.get(id)
                && let Some(bytes) = measurement.bytes
                && !self.crashes.contains(id)
            {
                heaps.insert(&measurement.heap, bytes);
            }
        }
        let acted_at = self.overviews.present_pages.get(&lease);
        let present = ids
            .iter()
            .position(|id| Some(id) == acted_at)
            .or_else(|| pages.iter().rposition(|page| !address::is_blank(&page.url)))
            .or(pages.len().checked_sub(1));
        let memory_bytes = heaps.into_values().reduce(u64::saturating_add);
        Overview {
            pages,
            present,
            memory_bytes,
        }
    }

    fn summary_of(&self, id: &TargetId) -> PageSummary {
        let measurement = self.overviews.measurements.get(id);
        let state = if self.crashes.contains(id) {
            PageState::Crashed
        } else if self.dialogs.is_open(id) {
            PageState::Dialog
        } else if measurement.is_some_and(|it| it.is_pending && it.asked_at + PATIENCE <= self.now)
        {
            PageState::Unresponsive
        } else {
            PageState::Sound
        };
        let title = self
            .targets
            .get(id)
            .map(|page| page.info.own_title())
            .unwrap_or_default();
        PageSummary {
            id: id.to_string(),
            url: self.address_of_page(id),
            title: title.chars().take(LONGEST_TITLE).collect(),
            state,
        }
    }

    /// Internal to tabmux. Asks the leases' pages for their titles and memory. The answer comes when those that were
    /// asked have replied, which a page that has just hung never does.
    #[doc(hidden)]
    pub fn measure(&mut self, leases: &[LeaseId]) -> Ticket {
        let mut jobs = Vec::new();
        for lease in leases {
            for page in self.targets.select_of(*lease, Target::is_page) {
                jobs.extend(self.measure_page(page));
            }
        }
        let ticket = self.new_ticket();
        self.after(jobs, move |mux| mux.answer_host(ticket, Ok(object! {})));
        ticket
    }

    fn measure_page(&mut self, page: TargetId) -> Vec<JobId> {
        let earlier = self.overviews.measurements.get(&page);
        let is_due = earlier.is_none_or(|it| !it.is_pending && it.asked_at + FRESH_FOR <= self.now);
        let can_answer = !self.crashes.contains(&page) && !self.dialogs.is_open(&page);
        let mut jobs = vec![self.refresh_target(&page)];
        let Some(watch) = self
            .helpers
            .watch_of(&page)
            .filter(|_| is_due && can_answer)
        else {
            return jobs;
        };
        let measurement = self.overviews.measurements.entry(page.clone()).or_default();
        measurement.asked_at = self.now;
        measurement.is_pending = true;
        let id = page.clone();
        self.call(
            Some(&watch),
            "Runtime.getIsolateId",
            object! {},
            move |mux, outcome| {
                if let Some(measurement) = mux.overviews.measurements.get_mut(&id) {
                    measurement.heap = outcome
                        .unwrap_or_default()
                        .get("id")
                        .unwrap_or(id.to_string());
                }
            },
        );
        jobs.push(self.call(
            Some(&watch),
            "Runtime.getHeapUsage",
            object! {},
            move |mux, outcome| {
                if let Some(measurement) = mux.overviews.measurements.get_mut(&page) {
                    measurement.is_pending = false;
                    measurement.bytes = outcome.ok().map(|usage| bytes_in(&usage));
                }
            },
        ));
        jobs
    }
}

fn bytes_in(usage: &Object) -> u64 {
    let sizes = KINDS_OF_MEMORY
        .iter()
        .filter_map(|kind| usage.get::<f64>(kind));
    sizes.sum::<f64>() as u64
}
