//! A page whose renderer has died. Chrome keeps its calls until the page is loaded again, which may be never.

use std::collections::BTreeSet;

use super::Mux;
use crate::{
    ids::{CdpSessionId, TargetId},
    tables::targets::Target,
    wire::CdpError,
};

#[derive(Default)]
pub(crate) struct Crashes(BTreeSet<TargetId>);

impl Crashes {
    pub(crate) fn forget(&mut self, id: &TargetId) {
        self.0.remove(id);
    }

    pub(crate) fn contains(&self, id: &TargetId) -> bool {
        self.0.contains(id)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl Mux {
    pub(crate) fn note_crash(&mut self, id: &TargetId) {
        if !self.targets.get(id).is_some_and(Target::shows_document) {
            return;
        }
        self.crashes.0.insert(id.clone());
        for session in self.sessions.on_target(id) {
            self.fail_calls_on_with(&session, &crashed());
        }
    }

    /// Call before forwarding on the session.
    pub(crate) fn require_renderer(
        &mut self,
        session: &CdpSessionId,
        method: &str,
    ) -> Result<(), CdpError> {
        if self.crashes.0.is_empty() {
            return Ok(());
        }
        let Some(target) = self.sessions.target_of(session) else {
            return Ok(());
        };
        if !self.crashes.0.contains(target) {
            return Ok(());
        }
        match method {
            "Page.navigate" | "Page.reload" | "Page.navigateToHistoryEntry" => {
                self.crashes.forget(target);
                Ok(())
            }
            "Page.close" => Ok(()),
            _ if method.starts_with("Target.") => Ok(()),
            _ => Err(crashed()),
        }
    }
}

fn crashed() -> CdpError {
    CdpError::new(
        -32000,
        "Target crashed. tabmux: reload, navigate or close this tab",
    )
}
