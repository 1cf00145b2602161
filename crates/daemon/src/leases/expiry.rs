//! When a lease ends by itself.

use std::time::Duration;

use jiff::Timestamp;
use tabmux_api::types::{EndReason, LeaseKind};

use super::LeaseRecord;

/// What is going on in and around a lease.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    pub idle: Duration,
    pub owner_has_exited: bool,
    /// Whether its link has been down for too long.
    pub has_lost_link: bool,
    pub connections: usize,
    /// Whether it waits for its Chrome or for the person, or the person has control of it.
    pub is_waiting: bool,
}

impl LeaseRecord {
    /// Why the lease should end now, if it should.
    pub fn expiry(&self, activity: Activity, now: Timestamp) -> Option<EndReason> {
        if activity.owner_has_exited {
            return Some(EndReason::OwnerGone);
        }
        if self.is_idle(activity, now) {
            return Some(EndReason::Idle);
        }
        if activity.has_lost_link {
            return Some(EndReason::LinkGone);
        }
        None
    }

    fn is_idle(&self, activity: Activity, now: Timestamp) -> bool {
        let Some(limit) = self.spec.idle_minutes else {
            return false;
        };
        let is_held = self.held_until.is_some_and(|until| until > now);
        // A named lease's limit is on time with no connection. For the others, a connection that says nothing is idle.
        let is_connected = self.spec.settings.kind == LeaseKind::Named && activity.connections > 0;
        activity.idle > limit.duration() && !is_held && !is_connected && !activity.is_waiting
    }
}
