//! Keeps the number and the depth of a lease's sessions within their limits, however they are opened.

use super::Mux;
use crate::{
    grouped::Grouped,
    ids::{CdpSessionId, JobId, LeaseId, TargetId},
    limits::{self, RESERVED_FOR_VIEWERS},
    tables::{
        helpers::{Helper, Parent, Role},
        sessions::CdpSession,
    },
    wire::{CdpError, object::object},
};

/// The attaches that Chrome has yet to answer. They count as sessions, or a burst of them would pass any limit.
#[derive(Default)]
pub(crate) struct PendingAttaches {
    by_lease: Grouped<LeaseId, JobId>,
    by_target: Grouped<TargetId, JobId>,
}

impl PendingAttaches {
    pub(crate) fn add(&mut self, job: JobId, lease: LeaseId, target: &TargetId) {
        self.by_lease.insert(lease, job, ());
        self.by_target.insert(target.clone(), job, ());
    }

    pub(crate) fn remove(&mut self, job: JobId, lease: LeaseId, target: &TargetId) {
        self.by_lease.remove(&lease, &job);
        self.by_target.remove(target, &job);
    }

    pub(crate) fn len(&self) -> usize {
        self.by_lease.len()
    }
}

impl Mux {
    /// Fails unless `parent` may get one more child on each of these targets.
    pub(crate) fn require_room_for_sessions(
        &self,
        parent: &CdpSessionId,
        targets: &[TargetId],
    ) -> Result<(), CdpError> {
        let parent = self.sessions.get(parent).ok_or_else(CdpError::no_session)?;
        self.require_room_in_lease(parent, targets.len())?;
        for target in targets {
            // A service worker may be several leases', and each has the whole allowance on it.
            let sessions = self.sessions.on_target(target);
            let own = sessions.iter().filter(|id| {
                self.sessions
                    .get(*id)
                    .is_some_and(|session| session.lease == parent.lease)
            });
            let total = own.count() + self.pending_attaches.by_target.count(target) + 1;
            limits::SESSIONS_ON_TARGET.check(total.saturating_sub(self.reserve_of(parent)))?;
        }
        Ok(())
    }

    pub(crate) fn require_room_for_browser_session(
        &self,
        parent: &CdpSessionId,
    ) -> Result<(), CdpError> {
        let parent = self.sessions.get(parent).ok_or_else(CdpError::no_session)?;
        self.require_room_in_lease(parent, 1)?;
        limits::BROWSER_SESSIONS
            .check(self.sessions.count_further_browser_sessions(parent.lease) + 1)
    }

    /// A client that auto-attaches would wait for ever for a new tab that it cannot be attached to.
    pub(crate) fn require_room_for_any_session(&self, lease: LeaseId) -> Result<(), CdpError> {
        limits::SESSIONS.check(self.session_count(lease) + 1)
    }

    fn require_room_in_lease(&self, parent: &CdpSession, more: usize) -> Result<(), CdpError> {
        if more == 0 {
            return Ok(());
        }
        limits::SESSION_DEPTH.check(parent.depth + 1)?;
        let total = self.session_count(parent.lease) + more;
        limits::SESSIONS.check(total.saturating_sub(self.reserve_of(parent)))
    }

    fn session_count(&self, lease: LeaseId) -> usize {
        self.sessions.count(lease) + self.pending_attaches.by_lease.count(&lease)
    }

    fn reserve_of(&self, session: &CdpSession) -> usize {
        if self.connections.is_viewer(session.connection) {
            RESERVED_FOR_VIEWERS
        } else {
            0
        }
    }

    /// Ends a session that Chrome's auto-attach has opened beyond a limit. The client never hears of it.
    pub(crate) fn reject_nested_session(
        &mut self,
        parent: &CdpSessionId,
        id: CdpSessionId,
        target: TargetId,
    ) {
        self.helpers.insert(
            &id,
            Helper {
                target,
                role: Role::Rejected,
                parent: Parent::Session(parent.clone()),
            },
        );
        let parent = parent.clone();
        // The target may be waiting for this session, and detaching before the reply would lose the resume.
        self.call(
            Some(&id.clone()),
            "Runtime.runIfWaitingForDebugger",
            object! {},
            move |mux, _| {
                if mux.sessions.contains(&parent) && mux.helpers.get(&id).is_some() {
                    mux.call_and_forget(
                        Some(&parent),
                        "Target.detachFromTarget",
                        object! {"sessionId": id},
                    );
                }
            },
        );
    }
}
