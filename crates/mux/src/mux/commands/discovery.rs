//! Listing a lease's targets and telling it of changes to them, served from the table of targets.

use crate::{
    grouped::Grouped,
    ids::{CdpSessionId, JobId, LeaseId, TargetId},
    limits,
    mux::{Mux, call::Call},
    tables::targets::Target,
    wire::{
        CdpError,
        filter::Filter,
        object::{Object, object},
        target_info::TargetInfo,
    },
};

/// The id of the browser's own target, which a lease sees in place of Chrome's.
pub(super) const BROWSER_TARGET: &str = "00000000-0000-4000-8000-000000000000";

/// The sessions that have discovery on, each with the kinds of target that it wants to hear of.
#[derive(Default)]
pub(crate) struct Discoverers(Grouped<LeaseId, CdpSessionId, Filter>);

impl Discoverers {
    pub(crate) fn forget(&mut self, lease: LeaseId, session: &CdpSessionId) {
        self.0.remove(&lease, session);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    fn listening_for(&self, lease: LeaseId, type_name: &str) -> Vec<CdpSessionId> {
        let listening = self
            .0
            .iter(&lease)
            .filter(|(_, filter)| filter.admits(type_name));
        listening.map(|(id, _)| id.clone()).collect()
    }
}

pub(super) fn browser_info() -> Object {
    object! {
        "targetId": BROWSER_TARGET,
        "type": "browser",
        "title": "",
        "url": "",
        "attached": true,
        "canAccessOpener": false,
    }
}

impl Mux {
    pub(crate) fn set_discover_targets(&mut self, call: Call) -> Result<(), CdpError> {
        let on: bool = call.params.required("discover")?;
        let filter = Filter::of(&call.params)?;
        let lease = call.caller.lease;
        let session = &call.caller.session;
        let was_on = self.discoverers.0.remove(&lease, session).is_some();
        if on && !was_on {
            limits::DISCOVERERS.check(self.discoverers.0.count(&lease) + 1)?;
            self.announce_existing_targets(lease, session, &filter);
        }
        if on {
            self.discoverers.0.insert(lease, session.clone(), filter);
        }
        self.answer(&call, object! {})
    }

    fn announce_existing_targets(
        &mut self,
        lease: LeaseId,
        session: &CdpSessionId,
        filter: &Filter,
    ) {
        if filter.admits("browser") {
            self.emit(
                session,
                "Target.targetCreated",
                &object! {"targetInfo": browser_info()},
            );
        }
        for target in self.matching_targets(lease, filter) {
            self.emit(session, "Target.targetCreated", &self.info_params(&target));
        }
    }

    pub(crate) fn get_targets(&mut self, call: Call) -> Result<(), CdpError> {
        let asked = Filter::of(&call.params)?;
        let filter = match self
            .discoverers
            .0
            .get(&call.caller.lease, &call.caller.session)
        {
            Some(of_discovery) if asked.is_default() => of_discovery,
            _ => &asked,
        };
        let targets = self.matching_targets(call.caller.lease, filter);
        let mut refreshes = Vec::new();
        for target in &targets {
            refreshes.push(self.refresh_target(target));
        }
        self.after(refreshes, move |mux| {
            let remaining = targets.iter().filter_map(|id| mux.targets.get(id));
            let infos: Vec<_> = remaining.map(Target::info_for_lease).collect();
            mux.reply(&call.caller, Ok(object! {"targetInfos": infos}));
        });
        Ok(())
    }

    pub(crate) fn get_target_info(&mut self, call: Call) -> Result<(), CdpError> {
        match self.target_named_in(&call)? {
            Some(id) if id.as_str() != BROWSER_TARGET => {
                self.targets.owned(call.caller.lease, &id)?;
                self.call(
                    None,
                    "Target.getTargetInfo",
                    object! {"targetId": id},
                    move |mux, outcome| {
                        let outcome = outcome.map(|result| {
                            mux.without_lent_opener(result.clone()).unwrap_or(result)
                        });
                        mux.reply(&call.caller, outcome);
                    },
                );
                Ok(())
            }
            _ => self.answer(&call, object! {"targetInfo": browser_info()}),
        }
    }

    /// The target that a call means: the one it names, else that of the session it came on.
    pub(super) fn target_named_in(&self, call: &Call) -> Result<Option<TargetId>, CdpError> {
        let named = call.params.optional("targetId")?;
        Ok(named.or(self.sessions.target_of(&call.caller.session).cloned()))
    }

    fn matching_targets(&self, lease: LeaseId, filter: &Filter) -> Vec<TargetId> {
        self.targets
            .select_of(lease, |target| filter.admits(target.info.type_name()))
    }

    /// Chrome sends no event when a title changes, or a tab's address.
    pub(crate) fn refresh_target(&mut self, id: &TargetId) -> JobId {
        self.call(
            None,
            "Target.getTargetInfo",
            object! {"targetId": id},
            |mux, outcome| {
                // It fails for a target that has just closed.
                if let Ok(result) = outcome
                    && let Some(info) = TargetInfo::of(&result)
                {
                    mux.update_target(info);
                }
            },
        )
    }

    pub(crate) fn announce_new_target(&mut self, lease: LeaseId, id: &TargetId) {
        self.emit_to_discoverers_in(lease, id, "Target.targetCreated", &self.info_params(id));
    }

    pub(crate) fn announce_changed_target(&mut self, id: &TargetId) {
        self.emit_to_discoverers(id, "Target.targetInfoChanged", &self.info_params(id));
    }

    pub(crate) fn announce_lost_target(&mut self, id: &TargetId) {
        self.emit_to_discoverers(id, "Target.targetDestroyed", &object! {"targetId": id});
    }

    /// Sends an event about a target to the leases that may see it.
    pub(crate) fn emit_to_discoverers(&mut self, id: &TargetId, method: &str, params: &Object) {
        let Some(target) = self.targets.get(id) else {
            return;
        };
        for lease in target.leases() {
            self.emit_to_discoverers_in(lease, id, method, params);
        }
    }

    fn emit_to_discoverers_in(
        &mut self,
        lease: LeaseId,
        id: &TargetId,
        method: &str,
        params: &Object,
    ) {
        let Some(target) = self.targets.get(id) else {
            return;
        };
        for session in self
            .discoverers
            .listening_for(lease, target.info.type_name())
        {
            self.emit(&session, method, params);
        }
    }

    fn info_params(&self, id: &TargetId) -> Object {
        let info = self.targets.get(id).map(Target::info_for_lease);
        object! {"targetInfo": info}
    }
}
