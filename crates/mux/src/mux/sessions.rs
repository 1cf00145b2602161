//! Opening and ending the sessions that clients hold.

use std::slice;

use super::{Mux, pacing::Work, upstream::Then};
use crate::{
    action::CloseReason,
    grouped::subtree,
    ids::{CdpSessionId, JobId, LeaseId, TargetId},
    limits, log,
    tables::sessions::Place,
    wire::{
        CdpError,
        message::Message,
        object::{Object, object},
        target_info::{Kind, TargetInfo},
    },
};

impl Mux {
    /// It is shaped like Chrome's ids, which are random and so never this small.
    pub(crate) fn new_browser_session_id(&mut self) -> CdpSessionId {
        format!("{:032X}", self.next_serial()).as_str().into()
    }

    /// Opens a session on `target` that the client sees as a child of `parent`, and tells the client of it. With
    /// `may_hold`, a new target stays paused until that session resumes it.
    ///
    /// The caller has checked that there is room for it.
    pub(crate) fn attach_client(
        &mut self,
        lease: LeaseId,
        parent: &CdpSessionId,
        target: &TargetId,
        may_hold: bool,
        then: impl Then<Result<CdpSessionId, CdpError>>,
    ) -> JobId {
        let job = self.begin_job();
        self.pending_attaches.add(job, lease, target);
        let parent = parent.clone();
        let target = target.clone();
        self.pace(lease, Work::AttachOrDetach, move |mux| {
            let is_wanted = mux.sessions.contains(&parent);
            let id = target.clone();
            let finish = move |mux: &mut Mux, session: Result<CdpSessionId, CdpError>| {
                mux.pending_attaches.remove(job, lease, &target);
                let session = session.and_then(|id| {
                    mux.hand_session_to_client(id, Place::Hub, &parent, &target, may_hold)
                });
                then(mux, session);
                mux.finish_job(job);
            };
            if !is_wanted {
                finish(mux, Err(CdpError::no_session()));
                return None;
            }
            Some(mux.attach(&id, finish))
        });
        job
    }

    /// Ends a session below the hub, after the lease's earlier work of that kind.
    pub(crate) fn detach_in_turn(&mut self, lease: LeaseId, id: &CdpSessionId) {
        let id = id.clone();
        self.pace(lease, Work::AttachOrDetach, move |mux| {
            Some(mux.detach(&id))
        });
    }

    pub(crate) fn hand_session_to_client(
        &mut self,
        id: CdpSessionId,
        place: Place,
        parent: &CdpSessionId,
        target_id: &TargetId,
        may_hold: bool,
    ) -> Result<CdpSessionId, CdpError> {
        let session = self.sessions.new_child(parent, Some(target_id.clone()));
        let (Some(mut session), Some(target)) = (session, self.targets.get(target_id)) else {
            self.detach(&id);
            return Err(CdpError::no_session());
        };
        let mut info = target.info_for_lease();
        // Puppeteer finds a popup by its address, and counts on its tab having none yet. Where new targets are not
        // paused, we come too late for that.
        if target.kind == Kind::Tab && !self.capabilities.auto_attaches_root {
            info.hide_url();
        }
        session.place = place;
        self.sessions.insert(&id, session);
        let waiting = may_hold && self.hold_for(target_id, &id);
        let params = object! {"sessionId": id, "targetInfo": info, "waitingForDebugger": waiting};
        self.emit(parent, "Target.attachedToTarget", &params);
        Ok(id)
    }

    /// Chrome's own auto-attach has opened a session below one of a client's.
    pub(crate) fn on_nested_attach(&mut self, parent: &CdpSessionId, message: Message) {
        let params = message.params();
        let Some(id) = params.get::<CdpSessionId>("sessionId") else {
            return;
        };
        let Some(target) = self.learn_target_in(&params) else {
            return;
        };
        let Some(mut session) = self.sessions.new_child(parent, Some(target.clone())) else {
            return;
        };
        session.place = Place::Parent;
        // Chrome attaches only to what is part of the parent, or to a service worker that serves it.
        self.give_target(&target, session.lease);
        if self
            .require_room_for_sessions(parent, slice::from_ref(&target))
            .is_err()
        {
            log::over_limit(session.lease, limits::SESSIONS.what());
            self.reject_nested_session(parent, id, target);
            return;
        }
        self.sessions.insert(&id, session);
        self.pass_target_event(parent, message);
    }

    /// Passes on one of Chrome's events that has a `targetInfo`.
    pub(crate) fn pass_target_event(&mut self, session: &CdpSessionId, message: Message) {
        match self.without_lent_opener(message.params()) {
            Some(params) => self.emit(session, message.method(), &params),
            None => self.pass_event(session, message),
        }
    }

    /// `None` unless the `targetInfo` in these params or this result is a lent page's.
    pub(crate) fn without_lent_opener(&self, params: Object) -> Option<Object> {
        let mut info = TargetInfo::of(&params)?;
        if !self.targets.is_lent(info.id()) {
            return None;
        }
        info.hide_opener();
        Some(params.with("targetInfo", &info))
    }

    /// Ends a client's session and all below it, and tells the client so.
    pub(crate) fn end_session_and_announce(&mut self, id: &CdpSessionId) {
        self.announce_end(id);
        self.end_session(id);
    }

    /// Ends a session whose target its lease has lost. If that is a connection's root, the connection ends too.
    pub(crate) fn end_session_on_lost_target(&mut self, id: &CdpSessionId) {
        let Some(session) = self.sessions.get(id) else {
            return;
        };
        if session.parent.is_none() {
            self.close(session.connection, CloseReason::PageGone);
        } else {
            self.end_session_and_announce(id);
        }
    }

    /// Ends a client's session and all below it.
    pub(crate) fn end_session(&mut self, id: &CdpSessionId) {
        self.remove_sessions(id, false);
    }

    /// Chrome has ended a session, ours or a client's.
    pub(crate) fn on_detached(&mut self, params: &Object) {
        let Some(id) = params.get::<CdpSessionId>("sessionId") else {
            return;
        };
        self.forget_helper(&id);
        let Some(session) = self.sessions.get(&id) else {
            return;
        };
        let connection = session.connection;
        let was_root = session.parent.is_none();
        self.announce_end(&id);
        self.remove_sessions(&id, true);
        if was_root {
            self.close(connection, CloseReason::PageGone);
        }
    }

    /// Drops `top` and all below it, and detaches those that Chrome would keep.
    fn remove_sessions(&mut self, top: &CdpSessionId, top_is_detached: bool) {
        let mut ended = Vec::new();
        let mut below_root = Vec::new();
        for id in subtree(top.clone(), |id| self.sessions.children(id)) {
            let Some(session) = self.sessions.remove(&id) else {
                continue;
            };
            let is_detached = top_is_detached && id == *top;
            if let Some(target) = &session.target
                && !is_detached
            {
                match session.place {
                    Place::Hub => self.detach_in_turn(session.lease, &id),
                    Place::Root => below_root.push((id.clone(), target.clone())),
                    Place::Parent => {}
                }
            }
            ended.push((id, session));
        }
        // The hold is lifted afterwards, since the calls on an ended session fail.
        let mut holders = Vec::new();
        for (id, target) in below_root {
            holders.push((self.end_hold(&target).is_some(), id, target));
        }
        for (id, session) in ended.iter().rev() {
            self.on_session_ended(id, session);
        }
        for (was_held, id, target) in holders {
            self.take_back_holder(id, target, was_held);
        }
        self.on_sessions_ended();
    }

    /// Tells the client that a session has ended. Its pending calls must fail only after this: clients then report
    /// a closed target, as they do with Chrome, rather than a protocol error.
    fn announce_end(&mut self, id: &CdpSessionId) {
        let Some(session) = self.sessions.get(id) else {
            return;
        };
        let Some(parent) = session.parent.clone() else {
            return;
        };
        let params = object! {"sessionId": id, "targetId": session.target};
        self.emit(&parent, "Target.detachedFromTarget", &params);
    }

    /// The page that the session's target is, holds or is part of.
    pub(crate) fn page_of_session(&self, session: &CdpSessionId) -> Option<TargetId> {
        let target = self.sessions.target_of(session)?;
        self.targets.page_of(target).cloned()
    }
}
