//! The live leases. This is the only writer of their rows, and knows nothing of browsers beyond their names.

mod asks;
mod expiry;
mod lease;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
};

use tabmux_api::{
    events::Event,
    types::{Deed, EndReason},
};
use tabmux_base::{
    problem::{Code, Problem},
    sync::lock,
};
use tabmux_mux::LeaseId;

pub use self::{
    asks::{Ask, StoredAsk},
    expiry::Activity,
    lease::{Lease, LeaseRecord, Reservation},
};
use crate::{
    events::EventLog,
    fence::Proxy,
    history::History,
    writes::{Pending, Writer},
};

pub struct Leases {
    table: Mutex<Table>,
    writer: Writer,
    events: EventLog,
    history: History,
}

struct Table {
    by_id: BTreeMap<LeaseId, Arc<Lease>>,
    by_secret: HashMap<String, Arc<Lease>>,
    last_id: LeaseId,
}

/// What is left of a lease that has ended.
pub struct Ended {
    /// Hold this until the lease's contexts are gone, so that no other program can take the port that they use.
    pub proxy: Option<Proxy>,
}

pub fn lease_ended() -> Problem {
    Problem::new(
        Code::NotFound,
        "the lease has ended",
        "`tabmux events` says why, and `tabmux up` takes a new one.",
    )
}

impl Leases {
    /// New leases get ids above `last_id`.
    pub fn new(last_id: LeaseId, writer: Writer, events: EventLog, history: History) -> Self {
        let table = Table {
            by_id: BTreeMap::new(),
            by_secret: HashMap::new(),
            last_id,
        };
        Self {
            table: Mutex::new(table),
            writer,
            events,
            history,
        }
    }

    /// Makes a lease, which is live at once. It must not be granted until its row is stored.
    pub fn add(&self, record: LeaseRecord, reservation: Reservation) -> (Arc<Lease>, Pending) {
        let id = {
            let mut table = lock(&self.table);
            table.last_id.0 += 1;
            table.last_id
        };
        let settings = record.spec.settings.clone();
        let lease = self.insert(id, record, reservation);
        let mut only = None;
        if !settings.only.is_empty() {
            only = Some(settings.only);
        }
        lease.record_event(Event::LeaseStart {
            kind: settings.kind,
            jar: settings.jar,
            only,
            purpose: settings.purpose,
            origin: settings.origin,
        });
        let pending = lease.update(|_| {});
        (lease, pending)
    }

    /// Takes over a lease that an earlier daemon stored.
    pub fn restore(
        &self,
        id: LeaseId,
        record: LeaseRecord,
        reservation: Reservation,
    ) -> Arc<Lease> {
        let lease = self.insert(id, record, reservation);
        lease.mark_granted();
        lease
    }

    fn insert(&self, id: LeaseId, record: LeaseRecord, reservation: Reservation) -> Arc<Lease> {
        let secret = record.secret.clone();
        let lease = Arc::new(Lease::new(
            id,
            record,
            reservation,
            self.writer.clone(),
            self.events.clone(),
            self.history.clone(),
        ));
        let mut table = lock(&self.table);
        table.by_id.insert(id, lease.clone());
        table.by_secret.insert(secret, lease.clone());
        lease
    }

    /// Gives `None` if the lease had ended before.
    pub fn end(&self, lease: &Lease, reason: EndReason, by_person: bool) -> Option<Ended> {
        let secret = lease.record().secret.clone();
        {
            let mut table = lock(&self.table);
            table.by_id.remove(&lease.id)?;
            table.by_secret.remove(&secret);
        }
        let proxy = lease.close();
        lease.record_event(Event::LeaseEnd { reason, by_person });
        // A launch is part of its command, whose own lease tells how that ended.
        if lease.record().spec.enclosing.is_none() {
            lease.add_to_history(Deed::End { reason }, by_person);
        }
        Some(Ended { proxy })
    }

    pub fn get(&self, id: LeaseId) -> Option<Arc<Lease>> {
        lock(&self.table).by_id.get(&id).cloned()
    }

    /// Whether some lease has or had this id.
    pub fn has_given_out(&self, id: LeaseId) -> bool {
        (1..=lock(&self.table).last_id.0).contains(&id.0)
    }

    pub fn with_secret(&self, secret: &str) -> Option<Arc<Lease>> {
        lock(&self.table).by_secret.get(secret).cloned()
    }

    /// The oldest comes first.
    pub fn all(&self) -> Vec<Arc<Lease>> {
        lock(&self.table).by_id.values().cloned().collect()
    }

    pub fn matching(&self, matches: impl Fn(&LeaseRecord) -> bool) -> Vec<Arc<Lease>> {
        let mut leases = self.all();
        leases.retain(|lease| matches(&lease.record()));
        leases
    }
}

#[cfg(test)]
mod tests;
