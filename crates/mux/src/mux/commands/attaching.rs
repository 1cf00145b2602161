//! Sessions that a client opens and ends by hand.

use std::slice;

use super::discovery::{BROWSER_TARGET, browser_info};
use crate::{
    ids::{CdpSessionId, TargetId},
    mux::{Mux, call::Call},
    tables::sessions::Place,
    wire::{CdpError, object::object},
};

/// A non-flat session carries its commands inside strings, where the policy would not see them.
pub(super) fn require_flat(call: &Call) -> Result<(), CdpError> {
    if call.params.flag("flatten")? {
        return Ok(());
    }
    Err(CdpError::refused(
        "only flat sessions are served; pass flatten: true, and put sessionId on the message",
    ))
}

impl Mux {
    pub(crate) fn attach_to_target(&mut self, call: Call) -> Result<(), CdpError> {
        let target: TargetId = call.params.required("targetId")?;
        require_flat(&call)?;
        if target.as_str() == BROWSER_TARGET {
            return self.attach_to_browser_target(call);
        }
        self.targets.owned(call.caller.lease, &target)?;
        let parent = call.caller.session.clone();
        self.require_room_for_sessions(&parent, slice::from_ref(&target))?;
        self.attach_client(
            call.caller.lease,
            &parent,
            &target,
            false,
            move |mux, session| {
                let outcome = session.map(|session| object! {"sessionId": session});
                mux.reply(&call.caller, outcome);
            },
        );
        Ok(())
    }

    pub(crate) fn attach_to_browser_target(&mut self, call: Call) -> Result<(), CdpError> {
        let parent = &call.caller.session;
        self.require_room_for_browser_session(parent)?;
        let session = self
            .sessions
            .new_child(parent, None)
            .ok_or_else(CdpError::no_session)?;
        let id = self.new_browser_session_id();
        self.sessions.insert(&id, session);
        let params =
            object! {"sessionId": id, "targetInfo": browser_info(), "waitingForDebugger": false};
        self.emit(parent, "Target.attachedToTarget", &params);
        self.answer(&call, object! {"sessionId": id})
    }

    pub(crate) fn detach_from_target(&mut self, mut call: Call) -> Result<(), CdpError> {
        let id = self.child_named_in(&call)?;
        if self
            .sessions
            .get(&id)
            .is_some_and(|child| child.place == Place::Parent)
        {
            call.params = object! {"sessionId": id};
            return self.forward(call);
        }
        self.end_session_and_announce(&id);
        self.answer(&call, object! {})
    }

    /// The child of the caller's session that the call names by its own id or by its target's.
    fn child_named_in(&self, call: &Call) -> Result<CdpSessionId, CdpError> {
        let by_id: Option<CdpSessionId> = call.params.optional("sessionId")?;
        let by_target: Option<TargetId> = call.params.optional("targetId")?;
        let candidates = match (by_id, by_target) {
            (Some(id), _) => vec![id],
            (None, Some(target)) => self.sessions.on_target(&target),
            (None, None) => Vec::new(),
        };
        for id in candidates {
            let parent = self
                .sessions
                .get(&id)
                .and_then(|child| child.parent.as_ref());
            if parent == Some(&call.caller.session) {
                return Ok(id);
            }
        }
        Err(CdpError::new(-32602, "No session with given id"))
    }

    pub(crate) fn resume(&mut self, call: Call) -> Result<(), CdpError> {
        let session = call.caller.session.clone();
        self.forward(call)?;
        if let Some(target) = self.sessions.target_of(&session).cloned() {
            self.stop_waiting_for(&session, &target);
        }
        Ok(())
    }
}
