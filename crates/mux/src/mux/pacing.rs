//! Gives Chrome a lease's bulk work a little at a time.
//!
//! Chrome takes every command off the pipe at once and serves them in one line. A lease that detached all its sessions
//! or closed all its tabs in one go would hold up everybody's next call for seconds. So such work waits in a queue of
//! the lease's own, and the next step goes out when an earlier one is done. With nothing queued, a step goes at once.

use std::collections::{BTreeMap, VecDeque};

use super::Mux;
use crate::ids::{JobId, LeaseId};

/// The total cost of the steps that a lease may have under way. It is about 50 ms of Chrome's time.
const WINDOW: usize = 16;

#[derive(Clone, Copy)]
pub(crate) enum Work {
    AttachOrDetach,
    ClosePage,
    /// All that the leases have set for one origin.
    SetPermissions,
    DisposeContext,
}

#[derive(Default)]
pub(crate) struct Pacing(BTreeMap<LeaseId, Queue>);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Step>,
    cost_under_way: usize,
    /// Set while steps are being started, so that one which ends or adds another at once causes no recursion.
    is_advancing: bool,
}

struct Step {
    cost: usize,
    start: Box<Start>,
}

type Start = dyn FnOnce(&mut Mux) -> Option<JobId> + Send;

impl Work {
    fn cost(self) -> usize {
        match self {
            Self::AttachOrDetach => 1,
            Self::ClosePage | Self::SetPermissions => WINDOW / 4,
            // It runs alone, and so after the closing of its pages.
            Self::DisposeContext => WINDOW,
        }
    }
}

impl Pacing {
    pub(crate) fn is_busy(&self, lease: LeaseId) -> bool {
        self.0.contains_key(&lease)
    }

    /// Drops the steps that have not begun. The next run finds what they would have removed.
    pub(crate) fn abandon(&mut self) {
        for queue in self.0.values_mut() {
            queue.waiting.clear();
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.0.values().map(|queue| queue.waiting.len() + 1).sum()
    }

    /// Takes the lease's next step, if there is room for it.
    fn next_step(&mut self, lease: LeaseId) -> Option<Step> {
        let queue = self.0.get_mut(&lease)?;
        let cost = queue.waiting.front()?.cost;
        if queue.cost_under_way + cost > WINDOW {
            return None;
        }
        queue.cost_under_way += cost;
        queue.waiting.pop_front()
    }
}

impl Mux {
    /// Runs `start` in its turn. It gives the job whose end makes room for the next step, if it began anything.
    pub(crate) fn pace(
        &mut self,
        lease: LeaseId,
        work: Work,
        start: impl FnOnce(&mut Mux) -> Option<JobId> + Send + 'static,
    ) {
        let step = Step {
            cost: work.cost(),
            start: Box::new(start),
        };
        self.pacing
            .0
            .entry(lease)
            .or_default()
            .waiting
            .push_back(step);
        self.advance(lease);
    }

    fn advance(&mut self, lease: LeaseId) {
        match self.pacing.0.get_mut(&lease) {
            Some(queue) if !queue.is_advancing => queue.is_advancing = true,
            _ => return,
        }
        while let Some(Step { cost, start }) = self.pacing.next_step(lease) {
            let job = start(self);
            self.after(job, move |mux| mux.finish_step(lease, cost));
        }
        let Some(queue) = self.pacing.0.get_mut(&lease) else {
            return;
        };
        queue.is_advancing = false;
        if queue.cost_under_way == 0 {
            self.pacing.0.remove(&lease);
            self.forget_lease_if_cleared(lease);
        }
    }

    fn finish_step(&mut self, lease: LeaseId, cost: usize) {
        if let Some(queue) = self.pacing.0.get_mut(&lease) {
            queue.cost_under_way -= cost;
        }
        self.advance(lease);
    }
}
