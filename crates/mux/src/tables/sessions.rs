//! The CDP sessions that clients hold. Those of one connection form a tree.

use std::{borrow::Borrow, collections::BTreeMap};

use crate::{
    grouped::Grouped,
    ids::{CdpSessionId, ConnectionId, LeaseId, TargetId},
};

pub(crate) struct CdpSession {
    pub connection: ConnectionId,
    pub lease: LeaseId,
    /// The parent that the client sees. `None` for a connection's root.
    pub parent: Option<CdpSessionId>,
    /// `None` for a browser session, which exists only here.
    pub target: Option<TargetId>,
    pub place: Place,
    /// How many sessions are above it.
    pub depth: usize,
}

/// What a session on a target hangs below in Chrome, which is the only session that can detach it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Hub,
    /// Chrome's auto-attach opened it below its `parent`, and ends it with that.
    Parent,
    /// It is the session by which the root held a new page.
    Root,
}

impl CdpSession {
    pub(crate) fn root(connection: ConnectionId, lease: LeaseId, target: Option<TargetId>) -> Self {
        Self {
            connection,
            lease,
            parent: None,
            target,
            place: Place::Hub,
            depth: 0,
        }
    }
}

#[derive(Default)]
pub(crate) struct Sessions {
    rows: BTreeMap<CdpSessionId, CdpSession>,
    by_parent: Grouped<CdpSessionId, CdpSessionId>,
    by_target: Grouped<TargetId, CdpSessionId>,
    by_lease: Grouped<LeaseId, CdpSessionId>,
    /// The browser sessions that are not the root of a connection.
    further_browser_sessions: Grouped<LeaseId, CdpSessionId>,
}

impl Sessions {
    /// A new session below `parent`, not yet in the table. `None` if `parent` has ended.
    pub(crate) fn new_child(
        &self,
        parent: &CdpSessionId,
        target: Option<TargetId>,
    ) -> Option<CdpSession> {
        let above = self.rows.get(parent)?;
        Some(CdpSession {
            connection: above.connection,
            lease: above.lease,
            parent: Some(parent.clone()),
            target,
            place: Place::Hub,
            depth: above.depth + 1,
        })
    }

    pub(crate) fn insert(&mut self, id: &CdpSessionId, session: CdpSession) {
        if let Some(parent) = &session.parent {
            self.by_parent.insert(parent.clone(), id.clone(), ());
        }
        if let Some(target) = &session.target {
            self.by_target.insert(target.clone(), id.clone(), ());
        }
        if session.target.is_none() && session.parent.is_some() {
            self.further_browser_sessions
                .insert(session.lease, id.clone(), ());
        }
        self.by_lease.insert(session.lease, id.clone(), ());
        self.rows.insert(id.clone(), session);
    }

    pub(crate) fn remove(&mut self, id: &CdpSessionId) -> Option<CdpSession> {
        let session = self.rows.remove(id)?;
        if let Some(parent) = &session.parent {
            self.by_parent.remove(parent, id);
        }
        if let Some(target) = &session.target {
            self.by_target.remove(target, id);
        }
        self.further_browser_sessions.remove(&session.lease, id);
        self.by_lease.remove(&session.lease, id);
        Some(session)
    }

    pub(crate) fn get<Id>(&self, id: &Id) -> Option<&CdpSession>
    where
        Id: Ord + ?Sized,
        CdpSessionId: Borrow<Id>,
    {
        self.rows.get(id)
    }

    pub(crate) fn contains(&self, id: &CdpSessionId) -> bool {
        self.rows.contains_key(id)
    }

    /// Turns the id in a message into ours, without allocating.
    pub(crate) fn id_of(&self, id: &str) -> Option<CdpSessionId> {
        Some(self.rows.get_key_value(id)?.0.clone())
    }

    /// `None` for a browser session, and for one that has ended.
    pub(crate) fn target_of(&self, id: &CdpSessionId) -> Option<&TargetId> {
        self.rows.get(id)?.target.as_ref()
    }

    pub(crate) fn children(&self, parent: &CdpSessionId) -> Vec<CdpSessionId> {
        self.by_parent.keys(parent)
    }

    pub(crate) fn on_target(&self, target: &TargetId) -> Vec<CdpSessionId> {
        self.by_target.keys(target)
    }

    pub(crate) fn count(&self, lease: LeaseId) -> usize {
        self.by_lease.count(&lease)
    }

    pub(crate) fn count_further_browser_sessions(&self, lease: LeaseId) -> usize {
        self.further_browser_sessions.count(&lease)
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }
}
