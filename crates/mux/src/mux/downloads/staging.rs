//! Chrome's own download setting, which sends each context's files to the staging folder.

use crate::{ids::ContextId, mux::Mux, wire::object::object};

impl Mux {
    /// `None` is the shared jar.
    pub(crate) fn stage_downloads(&mut self, context: Option<&ContextId>) {
        let params = object! {
            "behavior": "allowAndName",
            "browserContextId": context,
            "downloadPath": self.settings.staging_dir.to_string_lossy(),
            "eventsEnabled": true,
        };
        self.call_and_forget(None, "Browser.setDownloadBehavior", params);
    }

    pub(crate) fn wants_shared_staging(&self) -> bool {
        self.capabilities.stages_downloads && !self.leases.in_shared_jar().is_empty()
    }

    pub(crate) fn set_shared_staging(&mut self, on: bool) {
        self.downloads.stages_shared_jar = on;
        if on {
            self.stage_downloads(None);
        } else {
            let params = object! {"behavior": "default", "eventsEnabled": true};
            self.call_and_forget(None, "Browser.setDownloadBehavior", params);
        }
    }

    /// While no lease uses the shared jar, it behaves as in any Chrome.
    pub(crate) fn follow_use_of_shared_jar(&mut self) {
        let wanted = self.wants_shared_staging();
        if self.root.has_started() && wanted != self.downloads.stages_shared_jar {
            self.set_shared_staging(wanted);
        }
    }
}
