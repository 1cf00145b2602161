//! `Security.setIgnoreCertificateErrors` on a browser session. Chrome would apply it to every tab, so here it is set
//! on the watch of each of the lease's documents, present and future.
//!
//! A service worker obeys only the setting of the whole browser. That is made while every lease there wants it.

use crate::{
    grouped::Grouped,
    ids::{CdpSessionId, LeaseId},
    mux::{Mux, call::Call},
    tables::targets::Target,
    wire::{CdpError, object::object},
};

const METHOD: &str = "Security.setIgnoreCertificateErrors";

/// The browser sessions that ignore certificate errors. As in Chrome, one is enough.
#[derive(Default)]
pub(crate) struct Certificates {
    sessions: Grouped<LeaseId, CdpSessionId>,
    are_ignored_in_browser: bool,
}

impl Certificates {
    pub(crate) fn len(&self) -> usize {
        self.sessions.len()
    }

    fn are_ignored_by(&self, lease: LeaseId) -> bool {
        self.sessions.count(&lease) > 0
    }
}

impl Mux {
    pub(crate) fn ignore_certificate_errors(&mut self, call: Call) -> Result<(), CdpError> {
        let ignore = call.params.required("ignore")?;
        self.set_ignoring_certificate_errors(call.caller.lease, &call.caller.session, ignore);
        self.answer(&call, object! {})
    }

    pub(crate) fn set_ignoring_certificate_errors(
        &mut self,
        lease: LeaseId,
        session: &CdpSessionId,
        ignore: bool,
    ) {
        let ignored_before = self.certificates.are_ignored_by(lease);
        if ignore {
            self.certificates
                .sessions
                .insert(lease, session.clone(), ());
        } else {
            self.certificates.sessions.remove(&lease, session);
        }
        if self.certificates.are_ignored_by(lease) == ignored_before {
            return;
        }
        self.follow_certificate_setting_in_browser();
        for document in self.targets.select_of(lease, Target::shows_document) {
            self.call_on_watch(&document, METHOD, object! {"ignore": ignore});
        }
    }

    /// Call when a lease has come or gone, before a new one can have a tab.
    pub(crate) fn follow_certificate_setting_in_browser(&mut self) {
        if self.certificates.len() == 0 && !self.certificates.are_ignored_in_browser {
            return;
        }
        let leases = self.leases.ids();
        let all_ignore = leases
            .iter()
            .all(|lease| self.certificates.are_ignored_by(*lease));
        let ignore = !leases.is_empty() && all_ignore && !self.has_person();
        if ignore != self.certificates.are_ignored_in_browser
            && let Some(hub) = self.root.hub()
        {
            self.certificates.are_ignored_in_browser = ignore;
            self.call_and_forget(Some(&hub), METHOD, object! {"ignore": ignore});
        }
    }

    /// Call for each new watch.
    pub(crate) fn apply_certificate_setting(&mut self, lease: LeaseId, watch: &CdpSessionId) {
        if self.certificates.are_ignored_by(lease) {
            self.call_and_forget(Some(watch), METHOD, object! {"ignore": true});
        }
    }
}
