//! What each of a lease's sessions has asked of downloads. None of it reaches Chrome.

use std::{collections::BTreeMap, path::PathBuf};

use crate::{
    grouped::Grouped,
    ids::{CdpSessionId, ContextId, LeaseId},
    limits,
    mux::{
        Mux,
        call::{Call, Caller},
    },
    wire::{
        CdpError,
        object::{Object, object},
    },
};

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) enum Behavior {
    #[default]
    Default,
    Deny,
    Allow(PathBuf),
    AllowAndName(PathBuf),
}

#[derive(Default)]
pub(crate) struct DownloadPreferences(Grouped<LeaseId, CdpSessionId, SessionPreferences>);

#[derive(Default)]
struct SessionPreferences {
    wants_events: bool,
    /// `None` is the shared jar.
    by_context: BTreeMap<Option<ContextId>, Preference>,
}

struct Preference {
    /// Among a lease's sessions, the latest preference wins.
    order: u64,
    behavior: Behavior,
}

impl Behavior {
    fn of(params: &Object) -> Result<Self, CdpError> {
        match params.required::<String>("behavior")?.as_str() {
            "default" => Ok(Self::Default),
            "deny" => Ok(Self::Deny),
            "allow" => Ok(Self::Allow(params.required("downloadPath")?)),
            "allowAndName" => Ok(Self::AllowAndName(params.required("downloadPath")?)),
            other => Err(CdpError::invalid_params(format!(
                "unknown behavior {other:?}"
            ))),
        }
    }
}

impl DownloadPreferences {
    pub(super) fn behavior(&self, lease: LeaseId, context: &Option<ContextId>) -> Behavior {
        let preferences = self
            .0
            .iter(&lease)
            .filter_map(|(_, session)| session.by_context.get(context));
        match preferences.max_by_key(|preference| preference.order) {
            Some(latest) => latest.behavior.clone(),
            None => Behavior::Default,
        }
    }

    /// The lease's sessions that have asked for the browser's download events.
    pub(super) fn listeners(&self, lease: LeaseId) -> Vec<CdpSessionId> {
        let listening = self
            .0
            .iter(&lease)
            .filter(|(_, session)| session.wants_events);
        listening.map(|(id, _)| id.clone()).collect()
    }

    pub(crate) fn forget_session(&mut self, lease: LeaseId, session: &CdpSessionId) {
        self.0.remove(&lease, session);
    }

    pub(crate) fn forget_context(&mut self, lease: LeaseId, context: &ContextId) {
        let context = Some(context.clone());
        for session in self.0.values_mut(&lease) {
            session.by_context.remove(&context);
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    fn set(
        &mut self,
        caller: &Caller,
        context: Option<ContextId>,
        preference: Preference,
        wants_events: bool,
    ) -> Result<(), CdpError> {
        let own = self.0.get(&caller.lease, &caller.session);
        if !own.is_some_and(|session| session.by_context.contains_key(&context)) {
            let counts = self
                .0
                .iter(&caller.lease)
                .map(|(_, session)| session.by_context.len());
            limits::DOWNLOAD_PREFERENCES.check(counts.sum::<usize>() + 1)?;
        }
        let mut session = self
            .0
            .remove(&caller.lease, &caller.session)
            .unwrap_or_default();
        session.wants_events = wants_events;
        session.by_context.insert(context, preference);
        self.0.insert(caller.lease, caller.session.clone(), session);
        Ok(())
    }
}

impl Mux {
    /// `Browser.setDownloadBehavior` and `Page.setDownloadBehavior`.
    pub(crate) fn set_download_behavior(&mut self, call: Call) -> Result<(), CdpError> {
        let preference = Preference {
            behavior: Behavior::of(&call.params)?,
            order: self.next_serial(),
        };
        let wants_events = call.params.flag("eventsEnabled")?;
        self.in_named_context(call, move |mux, call, context| {
            mux.download_preferences
                .set(&call.caller, context, preference, wants_events)?;
            mux.answer(&call, object! {})
        })
    }
}
