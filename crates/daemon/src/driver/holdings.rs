//! Which lease each page and context of one upstream belongs to, where Chrome itself gives no way to tell.

use std::{collections::BTreeMap, sync::Mutex};

use tabmux_base::sync::lock;
use tabmux_mux::Holding;

use crate::writes::{Change, Writer};

/// Changes are stored a moment after they are made, so that no call waits for the disk. If the daemon dies in that
/// moment, the next one takes the page or context for nobody's, and gives it to no lease.
pub struct Holdings {
    upstream: String,
    by_id: Mutex<BTreeMap<String, Holding>>,
    writer: Writer,
}

impl Holdings {
    pub fn new(upstream: String, stored: Vec<Holding>, writer: Writer) -> Self {
        let by_id = stored
            .into_iter()
            .map(|holding| (holding.id.clone(), holding))
            .collect();
        Self {
            upstream,
            by_id: Mutex::new(by_id),
            writer,
        }
    }

    pub(super) fn upstream(&self) -> &str {
        &self.upstream
    }

    pub(super) fn all(&self) -> Vec<Holding> {
        lock(&self.by_id).values().cloned().collect()
    }

    pub(super) fn remember(&self, holding: Holding) {
        lock(&self.by_id).insert(holding.id.clone(), holding.clone());
        let upstream = self.upstream.clone();
        self.writer
            .write(Change::PutHolding { upstream, holding })
            .in_background();
    }

    pub(super) fn forget(&self, id: String) {
        lock(&self.by_id).remove(&id);
        self.writer
            .write(Change::DeleteHolding { id })
            .in_background();
    }
}
