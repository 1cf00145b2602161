//! Browser contexts: private jars, and the contexts that clients make.
//!
//! All are made on the root and never with `disposeOnDetach`, so that they survive a restart of the daemon.

use super::Call;
use crate::{
    Action, Holding, HoldingKind, Jar, LeaseId, Mux,
    ids::{CdpSessionId, ContextId, JobId},
    mux::spares::SPARES,
    mux::upstream::Outcome,
    wire::{
        CdpError,
        object::{Object, object},
    },
};

pub(crate) struct Context {
    pub lease: LeaseId,
    /// The session that made it with `disposeOnDetach`.
    pub dies_with: Option<CdpSessionId>,
}

impl Mux {
    pub(crate) fn contexts_of(&self, lease: LeaseId) -> Vec<ContextId> {
        self.contexts
            .iter()
            .filter(|(_, context)| context.lease == lease)
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// The id under which the lease's clients know its jar, once there is one.
    fn jar_id(&self, lease: LeaseId) -> Option<&ContextId> {
        let lease = self.leases.get(&lease)?;
        match lease.terms.jar {
            Jar::Shared => self.root.default_context.as_ref(),
            Jar::Private => lease.private_jar.as_ref(),
        }
    }

    /// Checks a context id from a client. `None` is the lease's jar.
    pub(crate) fn own_context(
        &self,
        lease: LeaseId,
        id: Option<ContextId>,
    ) -> Result<Option<ContextId>, CdpError> {
        match id {
            None => Ok(None),
            Some(id) if Some(&id) == self.jar_id(lease) => Ok(None),
            Some(id)
                if self
                    .contexts
                    .get(&id)
                    .is_some_and(|context| context.lease == lease) =>
            {
                Ok(Some(id))
            }
            Some(_) => Err(CdpError::no_context()),
        }
    }

    /// The context that a call means: the one it names, else that of the page it came on. `None` is the lease's jar.
    pub(crate) fn context_named_in(&self, call: &Call) -> Result<Option<ContextId>, CdpError> {
        let named = call.params.optional::<ContextId>("browserContextId")?;
        self.own_context(
            call.caller.lease,
            named.or_else(|| self.context_of_session(&call.caller.session)),
        )
    }

    /// `None` for a browser session, and in the shared jar.
    pub(crate) fn context_of_session(&self, session: &CdpSessionId) -> Option<ContextId> {
        let target = self
            .targets
            .get(self.sessions.get(session)?.target.as_ref()?)?;
        target.context.clone().filter(|_| !self.is_shared(target))
    }

    /// Turns "the lease's jar" into what Chrome needs, making a private jar if it is the first use. Only the shared
    /// jar is `None` for `then`.
    pub(crate) fn in_context(
        &mut self,
        id: LeaseId,
        context: Option<ContextId>,
        then: impl FnOnce(&mut Mux, Result<Option<ContextId>, CdpError>) + Send + 'static,
    ) {
        let Some(lease) = self.leases.get(&id).filter(|lease| !lease.ending) else {
            return then(self, Err(CdpError::refused("the lease has ended")));
        };
        if context.is_some() || lease.terms.jar == Jar::Shared {
            return then(self, Ok(context));
        }
        let mut making = lease.making_jar.filter(|job| self.is_running(*job));
        if lease.private_jar.is_none() && making.is_none() {
            making =
                Some(
                    self.make_context(id, object! {}, HoldingKind::Jar, None, move |mux, jar| {
                        mux.leases
                            .entry(id)
                            .and_modify(|lease| lease.private_jar = jar.ok());
                    }),
                );
            self.leases
                .entry(id)
                .and_modify(|lease| lease.making_jar = making);
        }
        self.after(making, move |mux| {
            let jar = mux
                .leases
                .get(&id)
                .and_then(|lease| lease.private_jar.clone());
            then(
                mux,
                jar.map(Some)
                    .ok_or_else(|| CdpError::refused("Chrome would not make a private jar")),
            );
        });
    }

    fn make_context(
        &mut self,
        lease: LeaseId,
        params: Object,
        kind: HoldingKind,
        dies_with: Option<CdpSessionId>,
        then: impl FnOnce(&mut Mux, Result<ContextId, CdpError>) + Send + 'static,
    ) -> JobId {
        let (job, params) = (self.begin_creation(lease), self.fenced(lease, params));
        let give = move |mux: &mut Mux, made: Result<ContextId, CdpError>| {
            made.iter()
                .for_each(|id| mux.give_context(id, lease, kind, dies_with.clone()));
            then(mux, made);
            mux.finish_job(job);
        };
        if params.is_empty() {
            self.take_spare_context(|mux, spare| match spare {
                Some(id) => give(mux, Ok(id)),
                None => mux.create_context(params, give),
            });
        } else {
            self.create_context(params, give);
        }
        job
    }

    /// Has Chrome make a context, which `then` must give to a lease.
    pub(crate) fn create_context(
        &mut self,
        params: Object,
        then: impl FnOnce(&mut Mux, Result<ContextId, CdpError>) + Send + 'static,
    ) {
        self.call(
            None,
            "Target.createBrowserContext",
            params,
            move |mux, outcome| {
                let made =
                    outcome.and_then(|result| result.required::<ContextId>("browserContextId"));
                made.iter().for_each(|id| _ = mux.stage_downloads(Some(id)));
                then(mux, made);
            },
        );
    }

    pub(crate) fn give_context(
        &mut self,
        id: &ContextId,
        lease: LeaseId,
        kind: HoldingKind,
        dies_with: Option<CdpSessionId>,
    ) {
        // What is not remembered is disposed of after a restart, which is what `disposeOnDetach` asks for.
        if dies_with.is_none() && lease != SPARES {
            self.actions.push_back(Action::Remember(Holding {
                id: id.to_string(),
                kind,
                lease,
            }));
        }
        let orphan = dies_with
            .as_ref()
            .is_some_and(|session| !self.sessions.contains_key(session));
        self.contexts
            .insert(id.clone(), Context { lease, dies_with });
        if orphan {
            self.dispose_context(id, |_, _| {});
        }
    }

    pub(crate) fn dispose_context(
        &mut self,
        id: &ContextId,
        then: impl FnOnce(&mut Mux, Outcome) + Send + 'static,
    ) {
        let id = id.clone();
        self.call(
            None,
            "Target.disposeBrowserContext",
            object! {"browserContextId": id},
            move |mux, outcome| {
                mux.give_up_downloads_in(&id);
                if let Some(context) = mux.contexts.remove(&id) {
                    mux.actions.push_back(Action::Forget(id.to_string()));
                    mux.forget_if_cleared(context.lease);
                }
                then(mux, outcome);
            },
        );
    }

    pub(crate) fn get_browser_contexts(&mut self, call: Call) -> Result<(), CdpError> {
        let jar = self.jar_id(call.caller.lease);
        let mut made = self.contexts_of(call.caller.lease);
        made.retain(|id| Some(id) != jar);
        self.answer(
            &call,
            object! {"browserContextIds": made, "defaultBrowserContextId": jar},
        )
    }

    pub(crate) fn create_browser_context(&mut self, mut call: Call) -> Result<(), CdpError> {
        let dies_with = call
            .params
            .flag("disposeOnDetach")?
            .then(|| call.caller.session.clone());
        call.params.remove("disposeOnDetach");
        if call
            .params
            .raw("originsWithUniversalNetworkAccess")
            .is_some()
        {
            self.require_local(call.caller.lease, "originsWithUniversalNetworkAccess")?;
        }
        self.make_context(
            call.caller.lease,
            call.params,
            HoldingKind::Context,
            dies_with,
            move |mux, made| {
                let setting_cookies = made
                    .as_ref()
                    .map(|id| mux.set_initial_cookies(call.caller.lease, id))
                    .unwrap_or_default();
                mux.after(setting_cookies, move |mux| {
                    mux.reply(
                        &call.caller,
                        made.map(|id| object! {"browserContextId": id}),
                    )
                });
            },
        );
        Ok(())
    }

    pub(crate) fn dispose_browser_context(&mut self, call: Call) -> Result<(), CdpError> {
        let id = self.own_context(
            call.caller.lease,
            Some(call.params.required("browserContextId")?),
        )?;
        let id = id.ok_or_else(|| {
            CdpError::refused("this context is the lease's jar; `tabmux down` ends the lease")
        })?;
        self.dispose_context(&id, move |mux, outcome| mux.reply(&call.caller, outcome));
        Ok(())
    }
}
