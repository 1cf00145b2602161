//! `Security.setIgnoreCertificateErrors` on a browser session. Chrome would apply it to every tab, so here it is set
//! on the watch of each of the lease's documents, present and future.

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
pub(crate) struct Certificates(Grouped<LeaseId, CdpSessionId>);

impl Certificates {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    fn are_ignored_by(&self, lease: LeaseId) -> bool {
        self.0.count(&lease) > 0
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
            self.certificates.0.insert(lease, session.clone(), ());
        } else {
            self.certificates.0.remove(&lease, session);
        }
        if self.certificates.are_ignored_by(lease) == ignored_before {
            return;
        }
        for document in self.targets.select_of(lease, Target::shows_document) {
            self.call_on_watch(&document, METHOD, object! {"ignore": ignore});
        }
    }

    /// Call for each new watch.
    pub(crate) fn apply_certificate_setting(&mut self, lease: LeaseId, watch: &CdpSessionId) {
        if self.certificates.are_ignored_by(lease) {
            self.call_and_forget(Some(watch), METHOD, object! {"ignore": true});
        }
    }
}
