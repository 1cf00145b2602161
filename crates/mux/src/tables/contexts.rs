//! The browser contexts that leases own. The shared jar's is not among them.

use std::collections::BTreeMap;

use crate::{
    grouped::Grouped,
    ids::{CdpSessionId, ContextId, LeaseId},
};

struct Context {
    lease: LeaseId,
    /// The session that made it with `disposeOnDetach`.
    dies_with: Option<CdpSessionId>,
}

#[derive(Default)]
pub(crate) struct Contexts {
    rows: BTreeMap<ContextId, Context>,
    by_lease: Grouped<LeaseId, ContextId>,
    by_session: Grouped<CdpSessionId, ContextId>,
}

impl Contexts {
    /// Takes the context from its earlier owner, if it had one.
    pub(crate) fn insert(
        &mut self,
        id: &ContextId,
        lease: LeaseId,
        dies_with: Option<CdpSessionId>,
    ) {
        self.remove(id);
        self.by_lease.insert(lease, id.clone(), ());
        if let Some(session) = &dies_with {
            self.by_session.insert(session.clone(), id.clone(), ());
        }
        self.rows.insert(id.clone(), Context { lease, dies_with });
    }

    /// Gives the lease that had it.
    pub(crate) fn remove(&mut self, id: &ContextId) -> Option<LeaseId> {
        let context = self.rows.remove(id)?;
        self.by_lease.remove(&context.lease, id);
        if let Some(session) = &context.dies_with {
            self.by_session.remove(session, id);
        }
        Some(context.lease)
    }

    pub(crate) fn owner(&self, id: &ContextId) -> Option<LeaseId> {
        Some(self.rows.get(id)?.lease)
    }

    pub(crate) fn ids(&self) -> Vec<ContextId> {
        self.rows.keys().cloned().collect()
    }

    pub(crate) fn of(&self, lease: LeaseId) -> Vec<ContextId> {
        self.by_lease.keys(&lease)
    }

    pub(crate) fn count(&self, lease: LeaseId) -> usize {
        self.by_lease.count(&lease)
    }

    pub(crate) fn dying_with(&self, session: &CdpSessionId) -> Vec<ContextId> {
        self.by_session.keys(session)
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }
}
