//! A browser's latest calls: their methods and times, and nothing of their params or results.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use jiff::Timestamp;
use tabmux_api::types::{CommandLog, LoggedCall};
use tabmux_mux::LeaseId;

const LONGEST_METHOD: usize = 80;

struct Call {
    cursor: u64,
    time: Timestamp,
    lease: LeaseId,
    method: Arc<str>,
    took: Duration,
    failed: bool,
}

pub struct Calls {
    latest: VecDeque<Call>,
    capacity: usize,
    /// The number of the last call. Numbers start at the present time, so that an earlier Chrome's are all lower.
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

    pub fn add(&mut self, lease: LeaseId, mut method: Arc<str>, took: Duration, failed: bool) {
        if method.len() > LONGEST_METHOD {
            method = "(too long)".into();
        }
        self.cursor += 1;
        self.latest.push_back(Call {
            cursor: self.cursor,
            time: Timestamp::now(),
            lease,
            method,
            took,
            failed,
        });
        if self.latest.len() > self.capacity {
            self.latest.pop_front();
        }
    }

    pub fn since(&self, cursor: u64, is_shown: impl Fn(LeaseId) -> bool) -> CommandLog {
        let mut entries = Vec::new();
        for call in &self.latest {
            if call.cursor > cursor && is_shown(call.lease) {
                entries.push(LoggedCall {
                    cursor: call.cursor,
                    time: call.time,
                    lease: call.lease.0,
                    method: call.method.to_string(),
                    ms: call.took.as_micros() as f64 / 1000.0,
                    failed: call.failed,
                });
            }
        }
        CommandLog {
            entries,
            cursor: self.cursor,
        }
    }
}
