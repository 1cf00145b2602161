//! Every timer that the multiplexer has. A timer is named by its purpose and its subject, and is set at most once.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    grouped::Grouped,
    ids::{LeaseId, TargetId},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    /// It is cancelled when the target goes.
    Target(TargetId, TargetTimer),
    /// An ending lease asks Chrome again to close what it still has.
    ClearLease(LeaseId),
    /// The view that has control of this lease may have gone silent.
    Control(LeaseId),
    /// The oldest call that waits for the person gets an error.
    FailHeldCalls(LeaseId),
    /// The call with this number is answered.
    LateReply(u64),
    /// The oldest ctrl-click can no longer explain a new tab.
    ForgetClicks,
    /// No more events are expected of the download with this guid.
    ForgetDownload(String),
    /// The oldest call that waits for another lease's trace is refused.
    StopAwaitingTrace,
    /// The lease that has the clipboard may have finished with it.
    PassClipboard,
    /// The page that swaps clipboards has not answered.
    GiveUpClipboardSwap,
    /// The page that runs this script of the host's has not answered.
    GiveUpScript(u64),
    /// A spare that was given away is replaced.
    RefillSpare(SpareKind),
    /// A spare that nobody has wanted is closed.
    ExpireSpare(SpareKind),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TargetTimer {
    /// A new target runs without the client that holds it.
    EndHold,
    /// A popup that is one more than its lease may have is closed.
    CloseExtraTab,
    /// A page that Chrome has not closed stops holding up the closing of others.
    StopAwaitingClose,
    /// A page that no lease has claimed goes to the lease that adopts.
    Adopt,
    /// A page whose client has gone quiet becomes a background tab again.
    Sleep,
    /// Chrome has refused the screencast that keeps a page awake.
    RetryScreencast,
    /// A popup that was not shown yet is looked at again.
    LookAtPopup,
    /// A print preview is cancelled if an agent's page has opened it.
    LookAtPreview,
    /// The extension tries again to attach to a page that it has lost.
    Reattach,
    /// A page of a lease that is recorded may have changed.
    TakePicture,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SpareKind {
    /// A tab in the shared jar.
    Tab,
    /// A context, with a tab in it if the browser is headless.
    Context,
    /// The same, behind this lease's fence.
    Fenced(LeaseId),
}

#[derive(Default)]
pub(crate) struct Timers {
    due: BTreeMap<Timer, Duration>,
    queue: BTreeSet<(Duration, Timer)>,
    by_target: Grouped<TargetId, TargetTimer>,
}

impl Timers {
    /// A timer that is set already keeps its time.
    pub(crate) fn set(&mut self, timer: Timer, due: Duration) {
        if self.due.contains_key(&timer) {
            return;
        }
        if let Timer::Target(target, purpose) = &timer {
            self.by_target.insert(target.clone(), *purpose, ());
        }
        self.due.insert(timer.clone(), due);
        self.queue.insert((due, timer));
    }

    pub(crate) fn cancel(&mut self, timer: &Timer) {
        let Some(due) = self.due.remove(timer) else {
            return;
        };
        self.queue.remove(&(due, timer.clone()));
        if let Timer::Target(target, purpose) = timer {
            self.by_target.remove(target, purpose);
        }
    }

    pub(crate) fn cancel_all_of(&mut self, target: &TargetId) {
        for purpose in self.by_target.keys(target) {
            self.cancel(&Timer::Target(target.clone(), purpose));
        }
    }

    pub(crate) fn next_due(&self) -> Option<Duration> {
        Some(self.queue.first()?.0)
    }

    /// Takes the earliest timer, if its time has come.
    pub(crate) fn pop_due(&mut self, now: Duration) -> Option<Timer> {
        let (due, timer) = self.queue.first()?;
        if *due > now {
            return None;
        }
        let timer = timer.clone();
        self.cancel(&timer);
        Some(timer)
    }

    /// How many timers have a target or a lease as their subject.
    pub(crate) fn len_with_subject(&self) -> usize {
        let has_subject =
            |timer: &&Timer| matches!(timer, Timer::Target(..) | Timer::ClearLease(_));
        self.due.keys().filter(has_subject).count()
    }

    pub(crate) fn len(&self) -> usize {
        self.due.len()
    }
}
