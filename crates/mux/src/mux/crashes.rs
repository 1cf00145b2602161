//! A page whose renderer has died. Chrome keeps its calls until the page is loaded again, which may be never.

use crate::{
    Mux,
    ids::{CdpSessionId, TargetId},
    wire::CdpError,
};

fn crashed() -> CdpError {
    CdpError::new(
        -32000,
        "Target crashed. tabmux: reload, navigate or close this tab",
    )
}

impl Mux {
    pub(crate) fn set_crashed(&mut self, id: &TargetId, is_crashed: bool) {
        let Some(target) = self
            .targets
            .get_mut(id)
            .filter(|target| target.shows_document())
        else {
            return;
        };
        target.crashed = is_crashed;
        let sessions =
            self.sessions_where(|session| is_crashed && session.target.as_ref() == Some(id));
        self.fail_calls(
            |its| its.is_some_and(|its| sessions.contains(its)),
            &crashed(),
        );
    }

    /// Call before forwarding on the session.
    pub(crate) fn require_renderer(
        &mut self,
        session: &CdpSessionId,
        method: &str,
    ) -> Result<(), CdpError> {
        let target = self
            .sessions
            .get(session)
            .and_then(|session| self.targets.get_mut(session.target.as_ref()?));
        let Some(target) = target.filter(|target| target.crashed) else {
            return Ok(());
        };
        target.crashed = ![
            "Page.navigate",
            "Page.reload",
            "Page.navigateToHistoryEntry",
        ]
        .contains(&method);
        if target.crashed && method != "Page.close" && !method.starts_with("Target.") {
            Err(crashed())
        } else {
            Ok(())
        }
    }
}
