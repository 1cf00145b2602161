//! Permissions that end with the session that set them, as they do in Chrome.
//!
//! Chrome keeps one table of overrides for each context, ties it to our root session, and can only empty it as a whole.
//! So we keep a ledger of who set what. To take something back, we empty the table and fill it again from the rest.
//!
//! A permission that names no origin is for every page of its jar. While several leases use the shared jar, it is
//! *narrowed*: given only to the origins that its own lease's pages go to.

mod ledger;

use std::collections::{BTreeMap, BTreeSet};

use self::ledger::{Change, Entry, Ledger};
use super::{
    Mux,
    call::{Call, Caller},
    leases::SPARES,
    pacing::Work,
};
use crate::{
    address,
    grouped::Grouped,
    ids::{CdpSessionId, ContextId, JobId, LeaseId, TargetId},
    limits,
    wire::{CdpError, object::object},
};

/// A call is first made for this origin, which no page has, so that Chrome checks it while it changes nothing.
const TRIAL_ORIGIN: &str = "https://tabmux.invalid";

/// When a lease's narrowed permissions have gone to this many more origins than it has tabs, they are set afresh.
const MAX_PAST_ORIGINS: usize = 128;

#[derive(Default)]
pub(crate) struct Permissions {
    ledger: Ledger,
    narrowed: bool,
    /// The origins that each lease's narrowed permissions have gone to.
    covered: Grouped<LeaseId, String>,
    /// The contexts where Chrome still has something that has left the ledger.
    stale: BTreeSet<Option<ContextId>>,
    /// The origins that wait in a lease's queue to be set in Chrome, each with a job that ends when it has been.
    queued: Grouped<LeaseId, (Option<ContextId>, String), JobId>,
}

impl Permissions {
    pub(crate) fn forget_session(&mut self, lease: LeaseId, session: &CdpSessionId) {
        let contexts = self
            .ledger
            .remove_where(lease, |entry| entry.session == *session);
        self.stale.extend(contexts);
    }

    pub(crate) fn forget_context(&mut self, lease: LeaseId, context: &ContextId) {
        self.ledger
            .remove_where(lease, |entry| entry.context.as_ref() == Some(context));
    }

    pub(crate) fn len(&self) -> usize {
        self.ledger.len() + self.covered.len() + self.stale.len() + self.queued.len()
    }

    fn require_room_for(&self, lease: LeaseId, new: &Entry) -> Result<(), CdpError> {
        let staying = || self.ledger.of(lease).filter(|old| !new.replaces(old));
        limits::PERMISSIONS.check(staying().count() + 1)?;
        if new.context.is_some() || new.origin.is_some() {
            return Ok(());
        }
        let general = staying().filter(|old| old.context.is_none() && old.origin.is_none());
        limits::GENERAL_PERMISSIONS.check(general.count() + 1)
    }

    /// Whether the lease has set something for every origin of the shared jar.
    fn has_general_entry(&self, lease: LeaseId) -> bool {
        self.ledger
            .of(lease)
            .any(|entry| entry.accepted && entry.context.is_none() && entry.origin.is_none())
    }

    fn is_narrowed_in(&self, context: &Option<ContextId>) -> bool {
        self.narrowed && context.is_none()
    }
}

impl Mux {
    /// `Browser.grantPermissions` and `Browser.setPermission`.
    pub(crate) fn set_permissions(&mut self, call: Call) -> Result<(), CdpError> {
        // Another lease's context is refused as such, whatever else is wrong with the call.
        self.context_named_in(&call)?;
        let change = if call.method() == "Browser.grantPermissions" {
            Change::Grant(call.params.required("permissions")?)
        } else {
            Change::Set(object! {
                "permission": call.params.raw("permission"),
                "setting": call.params.raw("setting"),
                "embeddedOrigin": call.params.raw("embeddedOrigin"),
            })
        };
        let named: Option<String> = call.params.optional("origin")?;
        // Chrome is the judge of what we cannot read as an origin.
        let (origin, trial_origin) = match named {
            None => (None, TRIAL_ORIGIN.to_owned()),
            Some(named) => match origin_of(&named) {
                Some(origin) => (Some(origin), TRIAL_ORIGIN.to_owned()),
                None => (Some(named.clone()), named),
            },
        };
        self.in_named_context(call, move |mux, call, context| {
            let entry = Entry {
                session: call.caller.session.clone(),
                context,
                origin,
                change,
                accepted: false,
            };
            mux.permissions
                .require_room_for(call.caller.lease, &entry)?;
            mux.try_entry(call.caller, entry, &trial_origin);
            Ok(())
        })
    }

    /// The entry is in the ledger from the start, so that a reset or a disconnect that follows at once removes it.
    fn try_entry(&mut self, caller: Caller, entry: Entry, trial_origin: &str) {
        let serial = self.next_serial();
        self.permissions
            .ledger
            .add(caller.lease, serial, entry.clone());
        let (method, mut params) = entry.change.to_call(Some(trial_origin));
        params.set("browserContextId", &entry.context);
        self.call(None, method, params, move |mux, outcome| {
            let mut jobs = Vec::new();
            if outcome.is_err() {
                mux.permissions.ledger.remove(caller.lease, serial);
            } else if mux.permissions.ledger.accept(caller.lease, serial) {
                jobs = mux.apply_entry(caller.lease, &entry);
            }
            mux.after(jobs, move |mux| mux.reply(&caller, outcome));
        });
    }

    fn apply_entry(&mut self, lease: LeaseId, entry: &Entry) -> Vec<JobId> {
        if entry.origin.is_some() || !self.permissions.is_narrowed_in(&entry.context) {
            return self.apply_ledger(&entry.context, entry.origin.as_deref());
        }
        self.cover_open_pages(lease);
        let mut jobs = Vec::new();
        for origin in self.permissions.covered.keys(&lease) {
            jobs.push(self.apply_ledger_in_turn(lease, &None, origin));
        }
        jobs
    }

    /// Takes back what any of the lease's sessions has set in the context, and nothing of another lease's.
    pub(crate) fn reset_permissions(&mut self, call: Call) -> Result<(), CdpError> {
        self.in_named_context(call, |mux, call, context| {
            let contexts = mux
                .permissions
                .ledger
                .remove_where(call.caller.lease, |entry| entry.context == context);
            mux.permissions.stale.extend(contexts);
            let jobs = mux.refresh_stale_permissions();
            mux.answer_after(jobs, call)
        })
    }

    /// Call after sessions have ended. However many they were, each context is emptied and filled once.
    pub(crate) fn refresh_stale_permissions(&mut self) -> Vec<JobId> {
        let mut jobs = Vec::new();
        while let Some(context) = self.permissions.stale.pop_first() {
            let is_doomed = context
                .as_ref()
                .is_some_and(|id| self.closing.has_context(id));
            if !is_doomed {
                jobs.extend(self.refill_permissions(&context));
            }
        }
        jobs
    }

    /// Call when a lease has come or gone.
    pub(crate) fn narrow_permissions_if_shared(&mut self) {
        let sharers = self.leases.in_shared_jar();
        let narrowed = sharers.len() > 1;
        if narrowed == self.permissions.narrowed {
            return;
        }
        self.permissions.narrowed = narrowed;
        if sharers
            .into_iter()
            .any(|lease| self.permissions.has_general_entry(lease))
        {
            self.refill_permissions(&None);
        }
    }

    /// Call when a lease gains a page, or one has moved.
    pub(crate) fn extend_permissions_to_page(&mut self, id: &TargetId) {
        if let Some(page) = self.targets.get(id)
            && let Some(lease) = page.owner()
            && page.is_page()
            && self.is_shared(page)
        {
            let address = page.url().to_owned();
            self.extend_permissions_to(lease, &address);
        }
    }

    /// Call before a lease's page in the shared jar is sent to an address, so that its first script finds them.
    pub(crate) fn extend_permissions_to(&mut self, lease: LeaseId, address: &str) {
        if !self.permissions.narrowed || !self.permissions.has_general_entry(lease) {
            return;
        }
        let Some(origin) = origin_of(address) else {
            return;
        };
        if self.permissions.covered.get(&lease, &origin).is_some() {
            return;
        }
        if self.permissions.covered.count(&lease) >= self.tab_count(lease) + MAX_PAST_ORIGINS {
            self.refill_permissions(&None);
        }
        self.permissions.covered.insert(lease, origin.clone(), ());
        self.apply_ledger(&None, Some(&origin));
    }

    /// Empties Chrome's tables, at the start and the end of a run. No client is connected at either.
    pub(crate) fn reset_all_permissions(&mut self) {
        if !self.capabilities.may_remove_leftovers {
            return;
        }
        self.empty_permissions(&None);
        for context in self.contexts.ids() {
            self.empty_permissions(&Some(context));
        }
    }

    fn empty_permissions(&mut self, context: &Option<ContextId>) -> JobId {
        self.call_and_forget(
            None,
            "Browser.resetPermissions",
            object! {"browserContextId": context},
        )
    }

    /// Empties the context's table in Chrome, and fills it from the ledger. The jobs do not wait for single origins.
    fn refill_permissions(&mut self, context: &Option<ContextId>) -> Vec<JobId> {
        let mut origins = BTreeSet::new();
        if context.is_none() {
            self.permissions.covered = Grouped::default();
        }
        for lease in self.users_of(context) {
            let entries = self
                .permissions
                .ledger
                .of(lease)
                .filter(|entry| entry.context == *context);
            origins.extend(entries.filter_map(|entry| entry.origin.clone()));
            if self.permissions.is_narrowed_in(context) && self.permissions.has_general_entry(lease)
            {
                self.cover_open_pages(lease);
                origins.extend(self.permissions.covered.keys(&lease));
            }
        }
        let mut jobs = vec![self.empty_permissions(context)];
        if !self.permissions.is_narrowed_in(context) {
            jobs.extend(self.apply_ledger(context, None));
        }
        // The origins that are open come first, so that their pages are without permissions for the shortest time.
        let pages = self.targets.values().filter(|target| target.is_page());
        let open: BTreeSet<_> = pages.filter_map(|page| origin_of(page.url())).collect();
        // The shared jar is no one lease's work.
        let owner = context.as_ref().and_then(|id| self.contexts.owner(id));
        for origin in origins.intersection(&open).chain(origins.difference(&open)) {
            self.apply_ledger_in_turn(owner.unwrap_or(SPARES), context, origin.clone());
        }
        jobs
    }

    /// A grant takes Chrome about 2 ms, so many are paced. Each step reads the ledger as it is by then.
    fn apply_ledger_in_turn(
        &mut self,
        queue: LeaseId,
        context: &Option<ContextId>,
        origin: String,
    ) -> JobId {
        let key = (context.clone(), origin);
        if let Some(job) = self.permissions.queued.get(&queue, &key) {
            return *job;
        }
        let job = self.begin_job();
        self.permissions.queued.insert(queue, key.clone(), job);
        self.pace(queue, Work::SetPermissions, move |mux| {
            mux.permissions.queued.remove(&queue, &key);
            let (context, origin) = key;
            let calls = mux.apply_ledger(&context, Some(&origin));
            mux.after(calls, move |mux| mux.finish_job(job));
            Some(job)
        });
        job
    }

    fn cover_open_pages(&mut self, lease: LeaseId) {
        let pages = self
            .targets
            .of(lease)
            .filter(|target| target.is_page() && self.is_shared(target));
        let origins: Vec<_> = pages.filter_map(|page| origin_of(page.url())).collect();
        for origin in origins {
            self.permissions.covered.insert(lease, origin, ());
        }
    }

    /// Tells Chrome all that the ledger has for one origin, or with `None` for every origin.
    fn apply_ledger(&mut self, context: &Option<ContextId>, origin: Option<&str>) -> Vec<JobId> {
        let covered_origin = match origin {
            Some(origin) if context.is_none() => Some(origin.to_owned()),
            _ => None,
        };
        let mut leases = BTreeMap::new();
        for lease in self.users_of(context) {
            let is_covered = covered_origin
                .as_ref()
                .is_some_and(|origin| self.permissions.covered.get(&lease, origin).is_some());
            leases.insert(lease, is_covered);
        }
        let mut jobs = Vec::new();
        for change in self
            .permissions
            .ledger
            .changes_for(context, origin, &leases)
        {
            let (method, mut params) = change.to_call(origin);
            params.set("browserContextId", context);
            jobs.push(self.call_and_forget(None, method, params));
        }
        jobs
    }

    fn users_of(&self, context: &Option<ContextId>) -> Vec<LeaseId> {
        match context {
            Some(context) => Vec::from_iter(self.contexts.owner(context)),
            None => self.leases.in_shared_jar(),
        }
    }
}

/// The address's origin, in the one spelling that the ledger uses.
fn origin_of(address: &str) -> Option<String> {
    if address.starts_with("file:") {
        // Chrome takes all files for one origin here.
        return Some("file:///".to_owned());
    }
    Some(address::origin(address)?.ascii_serialization())
}
