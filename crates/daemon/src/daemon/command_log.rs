//! A browser's latest calls: methods and times, and nothing of their params or results.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use jiff::Timestamp;
use tabmux_api::types::{CommandLog, LoggedCall};
use tabmux_mux::LeaseId;

const LONGEST_METHOD: usize = 80;

struct Call {
    time: Timestamp,
    lease: LeaseId,
    method: Arc<str>,
    took: Duration,
    failed: bool,
}

pub struct Calls {
    latest: VecDeque<Call>,
    capacity: usize,
    /// That of the last call. It starts at the time, so that a cursor from an earlier Chrome is a lower one.
    cursor: u64,
}

impl Calls {
    pub fn new(capacity: u16) -> Self {
        Self {
            latest: VecDeque::new(),
            capacity: capacity.into(),
            cursor: Timestamp::now().as_microsecond().unsigned_abs(),
        }
    }

    pub fn add(&mut self, lease: LeaseId, method: Arc<str>, took: Duration, failed: bool) {
        let method = if method.len() > LONGEST_METHOD {
            "(too long)".into()
        } else {
            method
        };
        self.latest.push_back(Call {
            time: Timestamp::now(),
            lease,
            method,
            took,
            failed,
        });
        self.cursor += 1;
        if self.latest.len() > self.capacity {
            self.latest.pop_front();
        }
    }

    pub fn since(&self, since: u64, shown: impl Fn(LeaseId) -> bool) -> CommandLog {
        let numbered = self
            .latest
            .iter()
            .zip(self.cursor + 1 - self.latest.len() as u64..);
        let entries = numbered
            .filter(|(call, cursor)| *cursor > since && shown(call.lease))
            .map(|(call, cursor)| LoggedCall {
                cursor,
                time: call.time,
                lease: call.lease.0,
                method: call.method.to_string(),
                ms: call.took.as_micros() as f64 / 1000.0,
                failed: call.failed,
            });
        CommandLog {
            entries: entries.collect(),
            cursor: self.cursor,
        }
    }
}
