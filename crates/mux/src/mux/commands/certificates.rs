//! `Security.setIgnoreCertificateErrors` on a browser session. Chrome would apply it to every tab, so here it is set
//! on the watch of each of the lease's documents, present and future.

use std::collections::BTreeSet;

use crate::{
    ids::{CdpSessionId, LeaseId},
    mux::{Mux, call::Call},
    tables::targets::Target,
    wire::{CdpError, object::object},
};

const METHOD: &str = "Security.setIgnoreCertificateErrors";

/// The leases that ignore certificate errors.
#[derive(Default)]
pub(crate) struct Certificates(BTreeSet<LeaseId>);

impl Certificates {
    pub(crate) fn forget(&mut self, lease: LeaseId) {
        self.0.remove(&lease);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl Mux {
    pub(crate) fn ignore_certificate_errors(&mut self, call: Call) -> Result<(), CdpError> {
        let lease = call.caller.lease;
        let ignore = call.params.required("ignore")?;
        if ignore {
            self.certificates.0.insert(lease);
        } else {
            self.certificates.0.remove(&lease);
        }
        self.set_on_all_watches(lease, ignore);
        self.answer(&call, object! {})
    }

    fn set_on_all_watches(&mut self, lease: LeaseId, ignore: bool) {
        for document in self.targets.select_of(lease, Target::shows_document) {
            self.call_on_watch(&document, METHOD, object! {"ignore": ignore});
        }
    }

    /// Call for each new watch.
    pub(crate) fn apply_certificate_setting(&mut self, lease: LeaseId, watch: &CdpSessionId) {
        if self.certificates.0.contains(&lease) {
            self.call_and_forget(Some(watch), METHOD, object! {"ignore": true});
        }
    }
}
