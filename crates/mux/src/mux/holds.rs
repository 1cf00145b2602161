//! New targets wait, paused by Chrome, until their lease's clients are ready for them.
//!
//! A client that waits for the debugger (to intercept a popup's first request, say) gets its way, yet can hold up
//! only its own targets, and not for ever.

use std::{collections::BTreeSet, time::Duration};

use crate::{
    Mux,
    ids::{CdpSessionId, TargetId},
    mux::sessions::{Helper, Role},
    mux::targets::Kind,
    wire::object::{Object, object},
};

/// After this long, a stopped client's new target runs without it.
const LONGEST_HOLD: Duration = Duration::from_secs(10);
/// Other leases' pages may be waiting for the same worker.
const LONGEST_SHARED_HOLD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Hold {
    /// Whether its owner, or that it has none, is known, and the owner's clients are attached.
    pub decided: bool,
    /// The sessions that have yet to send `Runtime.runIfWaitingForDebugger`.
    waiting_for: BTreeSet<CdpSessionId>,
}

impl Mux {
    /// Chrome has attached the root to a new page or worker.
    pub(crate) fn on_auto_attached(&mut self, params: &Object) {
        let (Some(id), Some(session)) = (
            self.learn_target(params),
            params.get::<CdpSessionId>("sessionId"),
        ) else {
            return;
        };
        let Some(target) = self.targets.get_mut(&id) else {
            return;
        };
        target.watch = Some(session.clone());
        target.hold = Some(Hold::default());
        let (kind, owned) = (target.kind, !target.leases.is_empty());
        self.helpers.insert(
            session,
            Helper {
                target: id.clone(),
                role: Role::Watch,
                parent: None,
            },
        );
        self.watch(&id);

        let shared_worker = kind != Kind::Page && self.is_shared(&self.targets[&id]);
        let overdue = id.clone();
        self.later(
            if shared_worker {
                LONGEST_SHARED_HOLD
            } else {
                LONGEST_HOLD
            },
            move |mux| mux.release(&overdue),
        );

        let may_be_created = !owned && matches!(kind, Kind::Page | Kind::Other);
        let creations = if may_be_created {
            self.ownership.creating.clone()
        } else {
            BTreeSet::new()
        };
        self.after(creations, move |mux| {
            mux.when_linked(id.clone(), move |mux| {
                mux.match_click(&id);
                mux.when_announced(id, |_| {});
            });
        });
    }

    pub(crate) fn when_linked(
        &mut self,
        id: TargetId,
        then: impl FnOnce(&mut Mux) + Send + 'static,
    ) {
        let unlinked = self
            .targets
            .get(&id)
            .is_some_and(|target| target.kind == Kind::Page && target.twin.is_none());
        self.after(
            if unlinked {
                self.ownership.linking.clone()
            } else {
                BTreeSet::new()
            },
            then,
        );
    }

    /// Runs `then` once the lease's clients have been told of the target and of its tab, and lets the target run
    /// unless one of them holds it.
    pub(crate) fn when_announced(
        &mut self,
        id: TargetId,
        then: impl FnOnce(&mut Mux) + Send + 'static,
    ) {
        self.when_linked(id.clone(), move |mux| {
            let target = mux.targets.get(&id);
            let tab = target.and_then(|target| mux.targets.get(target.twin.as_ref()?));
            let attaches: Vec<_> = target
                .into_iter()
                .chain(tab)
                .flat_map(|target| target.attaching.clone())
                .collect();
            mux.after(attaches, move |mux| {
                if let Some(hold) = mux.hold_mut(&id) {
                    hold.decided = true;
                }
                mux.invalidate_trace_if_others_show();
                mux.release_if_free(&id);
                then(mux);
            });
        });
    }

    /// The hold on a target, or on a tab's page.
    fn hold_mut(&mut self, id: &TargetId) -> Option<&mut Hold> {
        let held = self.held_by(id)?;
        self.targets.get_mut(&held)?.hold.as_mut()
    }

    fn held_by(&self, id: &TargetId) -> Option<TargetId> {
        let target = self.targets.get(id)?;
        if target.kind == Kind::Tab {
            target.twin.clone()
        } else {
            Some(id.clone())
        }
    }

    /// Makes the target wait for this session too. False if it is already running.
    pub(crate) fn hold_for(&mut self, target: &TargetId, session: &CdpSessionId) -> bool {
        self.hold_mut(target)
            .is_some_and(|hold| hold.waiting_for.insert(session.clone()))
    }

    /// The session has resumed its target, or is gone.
    pub(crate) fn stop_waiting_for(&mut self, session: &CdpSessionId, target: Option<&TargetId>) {
        let Some(held) = target.and_then(|target| self.held_by(target)) else {
            return;
        };
        if self
            .hold_mut(&held)
            .is_some_and(|hold| hold.waiting_for.remove(session))
        {
            self.release_if_free(&held);
        }
    }

    fn release_if_free(&mut self, id: &TargetId) {
        if self
            .hold_mut(id)
            .is_some_and(|hold| hold.decided && hold.waiting_for.is_empty())
        {
            self.release(id);
        }
    }

    fn release(&mut self, id: &TargetId) {
        let Some(target) = self.targets.get_mut(id) else {
            return;
        };
        let (Some(_), Some(watch)) = (target.hold.take(), target.watch.clone()) else {
            return;
        };
        let id = id.clone();
        // Detaching before the reply would lose the resume.
        self.call(
            Some(&watch.clone()),
            "Runtime.runIfWaitingForDebugger",
            object! {},
            move |mux, _| {
                let needed = mux
                    .targets
                    .get(&id)
                    .is_some_and(|target| target.kind == Kind::Page && target.owner().is_some());
                if !needed && mux.helpers.contains_key(&watch) {
                    mux.forget_helper(&watch);
                    mux.call_and_forget(
                        None,
                        "Target.detachFromTarget",
                        object! {"sessionId": watch},
                    );
                }
            },
        );
    }
}
