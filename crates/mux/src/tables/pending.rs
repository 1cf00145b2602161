//! The calls that Chrome has yet to answer, and the request ids that they use.

use std::collections::{BTreeMap, BTreeSet};

use crate::ids::CdpSessionId;

/// Our request ids all have ten digits, so that nearly any client's id fits in their place in a reply.
const FIRST_ID: i32 = 1_000_000_000;
const IDS_PER_RUN: i32 = 1 << 24;
const RUNS_BEFORE_REUSE: u32 = 64;

/// `T` says who waits for a reply.
pub(crate) struct PendingCalls<T> {
    first_id: i32,
    last_offset: i32,
    rows: BTreeMap<i32, (Option<CdpSessionId>, T)>,
    /// One flat set, since a group for each session would be allocated and freed at every call.
    by_session: BTreeSet<(CdpSessionId, i32)>,
}

impl<T> PendingCalls<T> {
    pub(crate) fn new(run: u32) -> Self {
        Self {
            first_id: FIRST_ID + (run % RUNS_BEFORE_REUSE) as i32 * IDS_PER_RUN,
            last_offset: 0,
            rows: BTreeMap::new(),
            by_session: BTreeSet::new(),
        }
    }

    /// Gives the id to send the call with.
    pub(crate) fn add(&mut self, session: Option<&CdpSessionId>, waiter: T) -> i32 {
        let id = self.unused_id();
        if let Some(session) = session {
            self.by_session.insert((session.clone(), id));
        }
        self.rows.insert(id, (session.cloned(), waiter));
        id
    }

    pub(crate) fn remove(&mut self, id: i32) -> Option<T> {
        let (session, waiter) = self.rows.remove(&id)?;
        if let Some(session) = session {
            self.by_session.remove(&(session, id));
        }
        Some(waiter)
    }

    pub(crate) fn get(&self, id: i32) -> Option<&T> {
        Some(&self.rows.get(&id)?.1)
    }

    pub(crate) fn ids(&self) -> Vec<i32> {
        self.rows.keys().copied().collect()
    }

    pub(crate) fn ids_on(&self, session: &CdpSessionId) -> Vec<i32> {
        let all_its_calls = (session.clone(), i32::MIN)..=(session.clone(), i32::MAX);
        self.by_session
            .range(all_its_calls)
            .map(|(_, id)| *id)
            .collect()
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    fn unused_id(&mut self) -> i32 {
        loop {
            self.last_offset = (self.last_offset + 1) % IDS_PER_RUN;
            let id = self.first_id + self.last_offset;
            if !self.rows.contains_key(&id) {
                return id;
            }
        }
    }
}
