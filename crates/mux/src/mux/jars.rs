//! Making and disposing of browser contexts: private jars, and the contexts that clients make.
//!
//! All are made on the root and never with `disposeOnDetach`, so that they survive a restart of the daemon.

use std::collections::BTreeMap;

use super::{Mux, call::Call, leases::SPARES, upstream::Then};
use crate::{
    action::{Action, Holding, HoldingKind},
    grouped::Grouped,
    ids::{CdpSessionId, ContextId, JobId, LeaseId},
    limits,
    terms::Jar,
    wire::{
        CdpError,
        object::{Object, object},
    },
};

#[derive(Default)]
pub(crate) struct Jars {
    /// A private jar is made when it is first needed.
    private: BTreeMap<LeaseId, ContextId>,
    making: BTreeMap<LeaseId, JobId>,
    /// Every context that is on its way, since those count toward the limit.
    making_contexts: Grouped<LeaseId, JobId>,
}

/// What a context is for, which decides how long it lasts.
pub(crate) enum Purpose {
    /// It is the lease's private jar.
    Jar,
    /// It lasts until it is disposed of, or until the lease ends.
    Context,
    /// It also ends with this session, as `disposeOnDetach` asks.
    UntilDetach(CdpSessionId),
}

impl Jars {
    pub(crate) fn forget(&mut self, lease: LeaseId) {
        self.private.remove(&lease);
    }

    pub(crate) fn count_making(&self) -> usize {
        self.making_contexts.len()
    }

    pub(crate) fn len(&self) -> usize {
        self.private.len() + self.making.len() + self.making_contexts.len()
    }
}

impl Mux {
    /// The id under which the lease's clients know its jar, once there is one.
    pub(crate) fn jar_id(&self, lease: LeaseId) -> Option<&ContextId> {
        match self.leases.terms(lease)?.jar {
            Jar::Shared => self.root.default_context(),
            Jar::Private => self.jars.private.get(&lease),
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
            Some(id) if self.contexts.owner(&id) == Some(lease) => Ok(Some(id)),
            Some(_) => Err(CdpError::no_context()),
        }
    }

    /// The context that a call means: the one it names, else that of the page it came on. `None` is the lease's jar.
    pub(crate) fn context_named_in(&self, call: &Call) -> Result<Option<ContextId>, CdpError> {
        let context = match call.params.optional("browserContextId")? {
            Some(named) => Some(named),
            None => self.context_of_session(&call.caller.session),
        };
        self.own_context(call.caller.lease, context)
    }

    /// `None` for a browser session, and in the shared jar.
    pub(crate) fn context_of_session(&self, session: &CdpSessionId) -> Option<ContextId> {
        let target = self.sessions.target_of(session)?;
        self.context_of(self.targets.get(target)?)
    }

    /// Turns "the lease's jar" into what Chrome needs, making a private jar if it is the first use. Only the shared
    /// jar is `None` for `then`.
    pub(crate) fn in_context(
        &mut self,
        lease: LeaseId,
        context: Option<ContextId>,
        then: impl Then<Result<Option<ContextId>, CdpError>>,
    ) {
        if !self.leases.is_live(lease) {
            then(self, Err(CdpError::refused("the lease has ended")));
            return;
        }
        let shares = self
            .leases
            .terms(lease)
            .is_some_and(|terms| terms.jar == Jar::Shared);
        if context.is_some() || shares {
            then(self, Ok(context));
            return;
        }
        if !self.jars.private.contains_key(&lease) && !self.jars.making.contains_key(&lease) {
            self.make_private_jar(lease);
        }
        let making = self.jars.making.get(&lease).copied();
        self.after(making, move |mux| {
            match mux.jars.private.get(&lease).cloned() {
                Some(jar) => then(mux, Ok(Some(jar))),
                None => then(
                    mux,
                    Err(CdpError::refused("Chrome would not make a private jar")),
                ),
            }
        });
    }

    fn make_private_jar(&mut self, lease: LeaseId) {
        let job = self.begin_job();
        self.jars.making.insert(lease, job);
        // Those who wait for the job report a failure, when they find no jar.
        self.make_context(lease, object! {}, Purpose::Jar, move |mux, _| {
            mux.jars.making.remove(&lease);
            mux.finish_job(job);
        });
    }

    /// A private jar does not count.
    pub(crate) fn require_room_for_context(&self, lease: LeaseId) -> Result<(), CdpError> {
        let all = self.contexts.count(lease) + self.jars.making_contexts.count(&lease);
        let has_jar =
            self.jars.private.contains_key(&lease) || self.jars.making.contains_key(&lease);
        limits::CONTEXTS.check(all + 1 - usize::from(has_jar))
    }

    /// Gives the lease a new context: the spare one, if `params` ask for nothing special.
    pub(crate) fn make_context(
        &mut self,
        lease: LeaseId,
        params: Object,
        purpose: Purpose,
        then: impl Then<Result<ContextId, CdpError>>,
    ) {
        let job = self.begin_creation(lease);
        self.jars.making_contexts.insert(lease, job, ());
        let is_plain = params.is_empty();
        let params = self.with_fence(lease, params);
        let finish = move |mux: &mut Mux, made: Result<ContextId, CdpError>| {
            mux.jars.making_contexts.remove(&lease, &job);
            if let Ok(id) = &made {
                mux.give_context(id, lease, purpose);
            }
            then(mux, made);
            mux.finish_job(job);
        };
        if !is_plain {
            self.create_context(params, finish);
            return;
        }
        self.take_spare_context(lease, |mux, spare| match spare {
            Some(id) => finish(mux, Ok(id)),
            None => mux.create_context(params, finish),
        });
    }

    /// Has Chrome make a context, which `then` must give to a lease.
    pub(crate) fn create_context(
        &mut self,
        params: Object,
        then: impl Then<Result<ContextId, CdpError>>,
    ) {
        self.call(
            None,
            "Target.createBrowserContext",
            params,
            move |mux, outcome| {
                let made = outcome.and_then(|result| result.required("browserContextId"));
                if let Ok(id) = &made {
                    mux.stage_downloads(Some(id));
                }
                then(mux, made);
            },
        );
    }

    pub(crate) fn give_context(&mut self, id: &ContextId, lease: LeaseId, purpose: Purpose) {
        let kind = match purpose {
            Purpose::Jar => HoldingKind::Jar,
            Purpose::Context => HoldingKind::Context,
            // It is not remembered, so it is disposed of after a restart, which ends its session too.
            Purpose::UntilDetach(session) => {
                let is_orphan = !self.sessions.contains(&session);
                self.contexts.insert(id, lease, Some(session));
                if is_orphan {
                    self.discard_context(lease, id);
                }
                return;
            }
        };
        let holding = Holding {
            id: id.to_string(),
            kind,
            lease,
        };
        self.restore_context(&holding);
        if lease != SPARES {
            self.actions.push_back(Action::Remember(holding));
        }
    }

    /// Enters a context in the tables.
    pub(crate) fn restore_context(&mut self, holding: &Holding) {
        let id = ContextId::from(holding.id.as_str());
        self.contexts.insert(&id, holding.lease, None);
        if holding.kind == HoldingKind::Jar {
            self.jars.private.insert(holding.lease, id);
        }
    }
}
