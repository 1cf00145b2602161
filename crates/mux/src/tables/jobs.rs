//! Work in progress, and what waits for it.

use std::collections::BTreeMap;

use crate::ids::JobId;

/// `T` is what is to be done when a wait is over.
pub(crate) struct Jobs<T> {
    /// For each job, the keys of its waiters, oldest first.
    running: BTreeMap<JobId, Vec<u64>>,
    waiters: BTreeMap<u64, Waiter<T>>,
    serial: u64,
}

struct Waiter<T> {
    jobs_left: usize,
    then: T,
}

impl<T> Jobs<T> {
    pub(crate) fn new() -> Self {
        Self {
            running: BTreeMap::new(),
            waiters: BTreeMap::new(),
            serial: 0,
        }
    }

    pub(crate) fn begin(&mut self) -> JobId {
        self.serial += 1;
        let job = JobId(self.serial);
        self.running.insert(job, Vec::new());
        job
    }

    /// Keeps `then` until all of `jobs` have finished. Gives it back if they have already.
    pub(crate) fn wait_for(&mut self, jobs: impl IntoIterator<Item = JobId>, then: T) -> Option<T> {
        self.serial += 1;
        let mut jobs_left = 0;
        for job in jobs {
            if let Some(waiters) = self.running.get_mut(&job) {
                waiters.push(self.serial);
                jobs_left += 1;
            }
        }
        if jobs_left == 0 {
            return Some(then);
        }
        self.waiters.insert(self.serial, Waiter { jobs_left, then });
        None
    }

    /// Gives what no longer has anything to wait for.
    pub(crate) fn finish(&mut self, job: JobId) -> Vec<T> {
        let mut ready = Vec::new();
        for key in self.running.remove(&job).unwrap_or_default() {
            let Some(mut waiter) = self.waiters.remove(&key) else {
                continue;
            };
            waiter.jobs_left -= 1;
            if waiter.jobs_left == 0 {
                ready.push(waiter.then);
            } else {
                self.waiters.insert(key, waiter);
            }
        }
        ready
    }

    pub(crate) fn len(&self) -> usize {
        self.running.len() + self.waiters.len()
    }
}
