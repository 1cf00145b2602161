//! New targets wait, paused by Chrome, until their lease's clients are ready for them.
//!
//! A client that waits for the debugger (to intercept a popup's first request, say) gets its way, yet can hold up
//! only its own targets, and not for ever.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::Mux;
use crate::{
    grouped::Grouped,
    ids::{CdpSessionId, JobId, TargetId},
    tables::{
        helpers::{Helper, Parent, Role},
        timers::TargetTimer,
    },
    wire::{
        object::{Object, object},
        target_info::{Kind, TargetInfo},
    },
};

/// After this long, a stopped client's new target runs without it.
const LONGEST_HOLD: Duration = Duration::from_secs(10);
/// Other leases' pages may be waiting for the same worker.
const LONGEST_SHARED_HOLD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Holds {
    held: BTreeMap<TargetId, Hold>,
    /// For each target, the attaches in flight by which its lease's clients learn of it.
    announcing: Grouped<TargetId, JobId>,
}

#[derive(Default)]
struct Hold {
    /// Whether its owner, or that it has none, is known, and the owner's clients are attached.
    decided: bool,
    /// The sessions that have yet to send `Runtime.runIfWaitingForDebugger`.
    waiting_for: BTreeSet<CdpSessionId>,
}

impl Holds {
    pub(crate) fn is_held(&self, id: &TargetId) -> bool {
        self.held.contains_key(id)
    }

    /// Whether the target is new and may yet turn out to be a lease's.
    pub(crate) fn is_undecided(&self, id: &TargetId) -> bool {
        self.held.get(id).is_some_and(|hold| !hold.decided)
    }

    pub(crate) fn forget(&mut self, id: &TargetId) {
        self.held.remove(id);
    }

    pub(crate) fn len(&self) -> usize {
        self.held.len() + self.announcing.len()
    }
}

impl Mux {
    /// Chrome has attached the root to a new page or worker, and paused it.
    pub(crate) fn on_root_attached(&mut self, info: TargetInfo, params: &Object) {
        let id = info.id().clone();
        self.learn_target(info);
        let Some(session) = params.get::<CdpSessionId>("sessionId") else {
            return;
        };
        let Some(target) = self.targets.get(&id) else {
            return;
        };
        let serves_many = !target.is_page() && self.is_shared(target);
        let longest = if serves_many {
            LONGEST_SHARED_HOLD
        } else {
            LONGEST_HOLD
        };
        let may_be_created =
            target.owner().is_none() && matches!(target.kind, Kind::Page | Kind::Other);
        let creations = if may_be_created {
            self.ownership.creations()
        } else {
            Vec::new()
        };

        self.holds.held.insert(id.clone(), Hold::default());
        self.set_target_timer(&id, TargetTimer::EndHold, longest);
        self.helpers.insert(
            &session,
            Helper {
                target: id.clone(),
                role: Role::Watch,
                parent: Parent::Root,
            },
        );
        self.watch(&id);
        self.after(creations, move |mux| {
            mux.when_linked(&id.clone(), move |mux| {
                mux.match_click(&id);
                mux.when_announced(id, |_| {});
            });
        });
    }

    /// The target does not count as announced, and so does not run, until the job has finished.
    pub(crate) fn announce_after(&mut self, id: &TargetId, job: JobId) {
        self.holds.announcing.insert(id.clone(), job, ());
        let id = id.clone();
        self.after([job], move |mux| {
            mux.holds.announcing.remove(&id, &job);
        });
    }

    /// Runs `then` once the lease's clients have been told of the target and of its tab, and lets the target run
    /// unless one of them holds it.
    pub(crate) fn when_announced(
        &mut self,
        id: TargetId,
        then: impl FnOnce(&mut Mux) + Send + 'static,
    ) {
        self.when_linked(&id.clone(), move |mux| {
            let mut attaches = mux.holds.announcing.keys(&id);
            if let Some(tab) = mux.targets.twin(&id) {
                attaches.extend(mux.holds.announcing.keys(&tab));
            }
            mux.after(attaches, move |mux| {
                if let Some(hold) = mux.holds.held.get_mut(&id) {
                    hold.decided = true;
                }
                mux.invalidate_trace_if_others_show();
                mux.release_if_free(&id);
                then(mux);
            });
        });
    }

    /// Makes the target wait for this session too. False if it is already running.
    pub(crate) fn hold_for(&mut self, target: &TargetId, session: &CdpSessionId) -> bool {
        let held = self.paused_part_of(target);
        match self.holds.held.get_mut(&held) {
            Some(hold) => hold.waiting_for.insert(session.clone()),
            None => false,
        }
    }

    /// The session has resumed its target, or is gone.
    pub(crate) fn stop_waiting_for(&mut self, session: &CdpSessionId, target: &TargetId) {
        let held = self.paused_part_of(target);
        if let Some(hold) = self.holds.held.get_mut(&held)
            && hold.waiting_for.remove(session)
        {
            self.release_if_free(&held);
        }
    }

    /// A session on a tab holds and resumes the tab's page.
    fn paused_part_of(&self, id: &TargetId) -> TargetId {
        match self.targets.get(id) {
            Some(target) if target.kind == Kind::Tab => target.twin.as_ref().unwrap_or(id).clone(),
            _ => id.clone(),
        }
    }

    fn release_if_free(&mut self, id: &TargetId) {
        let hold = self.holds.held.get(id);
        if hold.is_some_and(|hold| hold.decided && hold.waiting_for.is_empty()) {
            self.release(id);
        }
    }

    /// Lets a held target run.
    pub(crate) fn release(&mut self, id: &TargetId) {
        if self.holds.held.remove(id).is_none() {
            return;
        }
        self.cancel_target_timer(id, TargetTimer::EndHold);
        let Some(watch) = self.helpers.watch_of(id) else {
            return;
        };
        let id = id.clone();
        // Detaching before the reply would lose the resume.
        self.call(
            Some(&watch.clone()),
            "Runtime.runIfWaitingForDebugger",
            object! {},
            move |mux, _| {
                let target = mux.targets.get(&id);
                let needs_watch =
                    target.is_some_and(|target| target.is_page() && target.owner().is_some());
                if !needs_watch {
                    mux.end_helper(&watch);
                }
            },
        );
    }
}
