//! The virtual root's discovery and auto-attach, served from the target table.

use super::Call;
use crate::{
    LeaseId, Mux,
    ids::{CdpSessionId, JobId, TargetId},
    mux::targets::Kind,
    wire::{
        CdpError,
        filter::Filter,
        object::{Object, object},
    },
};

/// The id of the browser's own target, which a lease sees in place of Chrome's.
pub(crate) const BROWSER_TARGET: &str = "00000000-0000-4000-8000-000000000000";

pub(crate) struct AutoAttach {
    filter: Filter,
    wait: bool,
}

pub(crate) fn browser_info() -> Object {
    object! {
        "targetId": BROWSER_TARGET, "type": "browser", "title": "", "url": "", "attached": true, "canAccessOpener": false,
    }
}

impl Mux {
    fn matching(&self, lease: LeaseId, filter: &Filter) -> Vec<TargetId> {
        self.targets_where(|target| {
            target.leases.contains(&lease) && filter.admits(&target.type_name())
        })
    }

    pub(crate) fn set_discover_targets(&mut self, call: Call) -> Result<(), CdpError> {
        let wanted = call
            .params
            .required::<bool>("discover")?
            .then_some(Filter::of(&call.params)?);
        let id = &call.caller.session;
        let Some(session) = self.sessions.get_mut(id) else {
            return Err(CdpError::no_session());
        };
        let before = std::mem::replace(&mut session.discover, wanted.clone());
        if let (None, Some(filter)) = (before, wanted) {
            if filter.admits("browser") {
                self.emit(
                    id,
                    "Target.targetCreated",
                    &object! {"targetInfo": browser_info()},
                );
            }
            for target in self.matching(call.caller.lease, &filter) {
                self.emit(id, "Target.targetCreated", &self.info_event(&target));
            }
        }
        self.answer(&call, object! {})
    }

    pub(crate) fn get_targets(&mut self, call: Call) -> Result<(), CdpError> {
        let asked = Filter::of(&call.params)?;
        let discovering = self.sessions[&call.caller.session].discover.clone();
        let filter = discovering.filter(|_| asked.is_default()).unwrap_or(asked);
        let targets = self.matching(call.caller.lease, &filter);
        let refreshes: Vec<_> = targets.iter().map(|target| self.refresh(target)).collect();
        self.after(refreshes, move |mux| {
            let infos: Vec<_> = targets
                .iter()
                .filter_map(|id| Some(&mux.targets.get(id)?.info))
                .collect();
            let result = object! {"targetInfos": infos};
            mux.reply(&call.caller, Ok(result));
        });
        Ok(())
    }

    pub(crate) fn get_target_info(&mut self, call: Call) -> Result<(), CdpError> {
        let own = self.sessions[&call.caller.session].target.clone();
        let id = call.params.optional::<TargetId>("targetId")?.or(own);
        let Some(id) = id.filter(|id| id.as_str() != BROWSER_TARGET) else {
            return self.answer(&call, object! {"targetInfo": browser_info()});
        };
        self.owned(call.caller.lease, &id)?;
        self.relay(
            call.caller,
            None,
            "Target.getTargetInfo",
            &object! {"targetId": id}.to_vec(),
        );
        Ok(())
    }

    /// Chrome sends no event when a title changes, or a tab's address.
    fn refresh(&mut self, id: &TargetId) -> JobId {
        self.call(
            None,
            "Target.getTargetInfo",
            object! {"targetId": id},
            |mux, outcome| {
                mux.update_target(&outcome.unwrap_or_default());
            },
        )
    }

    pub(crate) fn set_auto_attach(&mut self, call: Call) -> Result<(), CdpError> {
        let on: bool = call.params.required("autoAttach")?;
        if on && !call.params.flag("flatten")? {
            return Err(super::attaching::not_flat());
        }
        let id = call.caller.session.clone();
        let Some(session) = self
            .sessions
            .get_mut(&id)
            .filter(|session| session.target.is_none())
        else {
            return self.forward(call);
        };
        let wanted = AutoAttach {
            filter: Filter::of(&call.params)?,
            wait: call.params.flag("waitForDebuggerOnStart")?,
        };
        session.auto_attach = on.then_some(wanted);
        if !on {
            let attached = std::mem::take(&mut session.auto_attached);
            let children = self.sessions_where(|child| {
                child.parent.as_ref() == Some(&id)
                    && child
                        .target
                        .as_ref()
                        .is_some_and(|id| attached.contains(id))
            });
            for child in children {
                self.announce_detach(&child);
                self.end_session(&child);
            }
        }
        let targets = self.targets_where(|target| target.leases.contains(&call.caller.lease));
        let attaches: Vec<_> = targets
            .iter()
            .filter_map(|target| self.auto_attach(&id, target))
            .collect();
        self.after(attaches, move |mux| mux.reply(&call.caller, Ok(object! {})));
        Ok(())
    }

    /// Attaches a browser session to one of its lease's targets, if it asked for that kind and has not been yet.
    pub(crate) fn auto_attach(&mut self, id: &CdpSessionId, target_id: &TargetId) -> Option<JobId> {
        let (session, target) = (self.sessions.get_mut(id)?, self.targets.get(target_id)?);
        let wanted = session.auto_attach.as_ref()?;
        // Frames and dedicated workers are attached below their page, by Chrome.
        let top_level = matches!(
            target.kind,
            Kind::Tab | Kind::Page | Kind::SharedWorker | Kind::ServiceWorker
        );
        if !top_level
            || !wanted.filter.admits(&target.type_name())
            || !session.auto_attached.insert(target_id.clone())
        {
            return None;
        }
        let wait = wanted.wait;
        let job = self.attach_client(id, target_id, wait, |_, _| {});
        let mut attaching = std::mem::take(&mut self.targets.get_mut(target_id)?.attaching);
        attaching.retain(|job| self.is_running(*job));
        attaching.push(job);
        self.targets.get_mut(target_id)?.attaching = attaching;
        Some(job)
    }
}
