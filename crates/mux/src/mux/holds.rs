//! New targets wait, paused by Chrome, until their lease's clients are ready for them.
//!
//! A client that waits for the debugger (to intercept a popup's first request, say) gets its way, yet can hold up
//! only its own targets, and not for ever.
//!
//! A page that opens with an address starts to load when the session that holds it resumes it, whatever other sessions
//! still have on their way. So a client that alone waits for such a page is handed that very session.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::Mux;
use crate::{
    address::BLANK,
    grouped::Grouped,
    ids::{CdpSessionId, JobId, TargetId},
    tables::sessions::Place,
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
    /// The pages that open with an address and that Chrome is about to attach the root to, each with a job that ends
    /// when it has.
    expected: BTreeMap<TargetId, JobId>,
}

struct Hold {
    /// The session that Chrome waits for.
    holder: CdpSessionId,
    /// Whether that may still be handed to a client, since nothing has been sent on it.
    is_fresh: bool,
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

    pub(crate) fn len(&self) -> usize {
        self.held.len() + self.announcing.len() + self.expected.len()
    }
}

impl Mux {
    /// Call when a target has appeared, before it has an owner.
    pub(crate) fn expect_root_to_attach(&mut self, id: &TargetId) {
        let Some(page) = self.targets.get(id) else {
            return;
        };
        let loads_at_once = page.source().is_some() || page.first_url != BLANK;
        let is_ordinary = page.is_page() && !page.info.has_subtype();
        if is_ordinary
            && loads_at_once
            && self.capabilities.auto_attaches_root
            && self.root.has_started()
        {
            let job = self.begin_job();
            self.holds.expected.insert(id.clone(), job);
        }
    }

    pub(crate) fn forget_hold(&mut self, id: &TargetId) {
        self.holds.held.remove(id);
        if let Some(job) = self.holds.expected.remove(id) {
            self.finish_job(job);
        }
    }

    /// Whether the session that holds this page, now or in a moment, can go to a client.
    pub(crate) fn has_fresh_holder(&self, id: &TargetId) -> bool {
        self.holds.expected.contains_key(id)
            || self.holds.held.get(id).is_some_and(|hold| hold.is_fresh)
    }

    /// Gives the session that holds a new page to the one client that waits for it, once our own sessions on the page
    /// are ready. The job ends when the client has been told.
    pub(crate) fn hand_over_holder(&mut self, parent: &CdpSessionId, id: &TargetId) -> JobId {
        let job = self.begin_job();
        let mut preparations = self.holds.announcing.keys(id);
        preparations.extend(self.holds.expected.get(id));
        preparations.extend(self.tab_links.lookups());
        let parent = parent.clone();
        let id = id.clone();
        self.after(preparations, move |mux| {
            if let Some(hold) = mux.holds.held.get_mut(&id)
                && hold.is_fresh
                && mux.sessions.contains(&parent)
                && mux.targets.owner(&id).is_some()
            {
                hold.is_fresh = false;
                let holder = hold.holder.clone();
                mux.helpers.remove(&holder);
                // Neither the page nor the parent can be missing here.
                _ = mux.hand_session_to_client(holder, Place::Root, &parent, &id, true);
            } else if let Some(lease) = mux.targets.owner(&id) {
                // The hold has run out meanwhile.
                mux.attach_client(lease, &parent, &id, true, |_, _| {});
            }
            mux.finish_job(job);
        });
        job
    }

    /// Detaches a session that was handed to a client, which no longer has it.
    pub(crate) fn take_back_holder(&mut self, id: CdpSessionId, target: TargetId, was_held: bool) {
        let helper = Helper {
            target,
            role: Role::Rejected,
            parent: Parent::Root,
        };
        self.helpers.insert(&id, helper);
        if was_held {
            self.resume_and_detach(id);
        } else {
            self.end_helper(&id);
        }
    }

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

        let expectation = self.holds.expected.remove(&id);
        let hold = Hold {
            holder: session.clone(),
            is_fresh: expectation.is_some(),
            decided: false,
            waiting_for: BTreeSet::new(),
        };
        let helper = Helper {
            target: id.clone(),
            role: Role::Holder,
            parent: Parent::Root,
        };
        self.holds.held.insert(id.clone(), hold);
        self.set_target_timer(&id, TargetTimer::EndHold, longest);
        self.helpers.insert(&session, helper);
        if let Some(job) = expectation {
            self.finish_job(job);
        }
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
                mux.end_watch_if_unowned(&id);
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
        if let Some(holder) = self.end_hold(id) {
            self.resume_and_detach(holder);
        }
    }

    /// Gives the session that holds the target, if one does. The caller must resume it.
    pub(crate) fn end_hold(&mut self, id: &TargetId) -> Option<CdpSessionId> {
        let hold = self.holds.held.remove(id)?;
        self.cancel_target_timer(id, TargetTimer::EndHold);
        Some(hold.holder)
    }

    /// The session stays if it is a client's.
    fn resume_and_detach(&mut self, holder: CdpSessionId) {
        if self.helpers.get(&holder).is_none() && !self.sessions.contains(&holder) {
            return;
        }
        // Detaching before the reply would lose the resume.
        self.call(
            Some(&holder.clone()),
            "Runtime.runIfWaitingForDebugger",
            object! {},
            move |mux, _| mux.end_helper(&holder),
        );
    }
}
