//! News for the host that needs no answer.

use super::{Mux, call::Caller};
use crate::{Notice, wire::CdpError};

/// A host need not poll for notices, so beyond this many the oldest is dropped.
const MAX_NOTICES: usize = 1024;

impl Mux {
    /// Internal to tabmux. Poll this before [`Self::poll_action`], so that a download's beginning is seen before its end.
    #[doc(hidden)]
    pub fn poll_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    pub(crate) fn notify(&mut self, notice: Notice) {
        if self.notices.len() == MAX_NOTICES {
            self.notices.pop_front();
        }
        self.notices.push_back(notice);
    }

    /// Many libraries hide the error that a call got, so the host hears of those that are tabmux's own.
    pub(crate) fn notify_if_refused(&mut self, caller: &Caller, error: &CdpError) {
        if let Some(reason) = error.refusal() {
            self.notify(Notice::Refused {
                lease: caller.lease,
                method: caller.method.clone(),
                reason: reason.to_owned(),
            });
        }
    }
}
