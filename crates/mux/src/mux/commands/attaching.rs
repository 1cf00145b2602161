//! Sessions that a client opens and ends by hand.

use super::{
    Call,
    discovery::{BROWSER_TARGET, browser_info},
};
use crate::{
    Mux,
    ids::{CdpSessionId, TargetId},
    wire::{CdpError, object::object},
};

/// A non-flat session carries its commands inside strings, where the policy would not see them.
pub(super) fn not_flat() -> CdpError {
    CdpError::refused(
        "only flat sessions are served; pass flatten: true, and put sessionId on the message",
    )
}

impl Mux {
    pub(crate) fn attach_to_target(&mut self, call: Call) -> Result<(), CdpError> {
        let target: TargetId = call.params.required("targetId")?;
        if !call.params.flag("flatten")? {
            return Err(not_flat());
        }
        if target.as_str() == BROWSER_TARGET {
            return self.attach_to_browser_target(call);
        }
        self.owned(call.caller.lease, &target)?;
        self.attach_client(
            &call.caller.session.clone(),
            &target,
            false,
            move |mux, session| {
                mux.reply(
                    &call.caller,
                    session.map(|session| object! {"sessionId": session}),
                );
            },
        );
        Ok(())
    }

    pub(crate) fn attach_to_browser_target(&mut self, call: Call) -> Result<(), CdpError> {
        let parent = &call.caller.session;
        let session = self.add_browser_session(
            call.caller.connection,
            call.caller.lease,
            Some(parent.clone()),
        );
        let params = object! {"sessionId": session, "targetInfo": browser_info(), "waitingForDebugger": false};
        self.emit(parent, "Target.attachedToTarget", &params);
        self.answer(&call, object! {"sessionId": session})
    }

    pub(crate) fn detach_from_target(&mut self, mut call: Call) -> Result<(), CdpError> {
        let by_id: Option<CdpSessionId> = call.params.optional("sessionId")?;
        let by_target: Option<TargetId> = call.params.optional("targetId")?;
        let found = self.sessions.iter().find(|(id, child)| {
            let named = by_id
                .as_ref()
                .map_or(by_target.is_some() && child.target == by_target, |named| {
                    named == *id
                });
            named && child.parent.as_ref() == Some(&call.caller.session)
        });
        let (id, child) = found.ok_or_else(|| CdpError::new(-32602, "No session with given id"))?;
        if child.nested {
            call.params = object! {"sessionId": id};
            return self.forward(call);
        }
        let id = id.clone();
        self.announce_detach(&id);
        self.end_session(&id);
        self.answer(&call, object! {})
    }

    pub(crate) fn resume(&mut self, call: Call) -> Result<(), CdpError> {
        let session = call.caller.session.clone();
        let target = self.sessions[&session].target.clone();
        self.forward(call)?;
        self.stop_waiting_for(&session, target.as_ref());
        Ok(())
    }
}
