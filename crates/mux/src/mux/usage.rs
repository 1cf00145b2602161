//! What a browser is used for, and what its leases may do for that reason.

use super::Mux;
use crate::ids::{ContextId, LeaseId};

/// Internal to tabmux. By default a browser is shared by any leases.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Its leases are those of launchers, which expect a Chrome that they have started themselves.
    pub serves_launches: bool,
    /// It was started for one lease, and ends with that lease.
    pub has_one_lease: bool,
    /// It gives a new window the bounds of the last one, as every build but the headless shell does.
    pub copies_window_bounds: bool,
}

impl Mux {
    /// Internal to tabmux. Call it right after [`Self::new`].
    #[doc(hidden)]
    pub fn set_usage(&mut self, usage: Usage) {
        self.usage = usage;
    }

    /// The lease that has the browser to itself, if one has.
    pub(crate) fn sole_lease(&self) -> Option<LeaseId> {
        if !self.usage.has_one_lease {
            return None;
        }
        self.leases.ids().first().copied()
    }

    /// Whether the person may have tabs here that are no lease's.
    pub(crate) fn has_person(&self) -> bool {
        self.capabilities.confines_leases || (self.settings.headed && !self.usage.has_one_lease)
    }

    /// Whether the lease may make the calls that concern the browser as a whole. Some of those read files.
    pub(crate) fn has_whole_browser(&self, lease: LeaseId) -> bool {
        self.usage.has_one_lease && self.leases.is_local(lease)
    }

    /// Whether tabs, windows and focus are left to Chrome and its clients. In any other browser, windows are imaginary
    /// and tabs are kept awake.
    pub(crate) fn has_real_windows(&self) -> bool {
        self.usage.serves_launches && (!self.settings.headed || self.usage.has_one_lease)
    }

    /// Whether a tab may come to the front in this context, since it would cover nobody else's. `None` is the shared
    /// jar.
    pub(crate) fn may_come_to_front(&self, context: Option<&ContextId>) -> bool {
        let has_own_windows = context.is_some() || self.usage.has_one_lease;
        has_own_windows && !self.guards_focus()
    }

    /// Whether the person's active tab and keyboard must be kept from the leases.
    pub(crate) fn guards_focus(&self) -> bool {
        self.settings.headed && !self.has_real_windows()
    }
}
