//! Downloads. Chrome has one download setting per context and tells everybody of every file, so we take that setting
//! ourselves: each file lands in a staging folder under its guid, and is moved to where its tab's client asked
//! before that client hears that it is complete.

use std::{path::PathBuf, time::Duration};

use crate::{
    Action, Delivery, LeaseId, Mux, Notice,
    ids::{CdpSessionId, ContextId, JobId, TargetId},
    mux::commands::Call,
    wire::{
        CdpError,
        object::{Object, object},
    },
};

/// How long a download is remembered after its end, for events that trail it.
const KEEP_AFTER_END: Duration = Duration::from_secs(2);

/// A host need not poll for notices, so beyond this many the oldest is dropped.
const MAX_NOTICES: usize = 1024;

/// What a session asked for with `setDownloadBehavior`.
#[derive(Clone)]
pub(crate) struct DownloadPreference {
    /// `None` is the shared jar.
    context: Option<ContextId>,
    /// Among a lease's sessions, the latest wish wins.
    order: u64,
    behavior: Behavior,
}

#[derive(Clone, Default)]
enum Behavior {
    #[default]
    Default,
    Deny,
    Allow(PathBuf),
    AllowAndName(PathBuf),
}

#[derive(Default)]
pub(crate) struct Download {
    /// `None` for the person's.
    lease: Option<LeaseId>,
    context: Option<ContextId>,
    behavior: Behavior,
    name: String,
    /// Whether Chrome has announced it on the root.
    began: bool,
    /// Whether it comes from a tab that the person has lent, and so may outlive the lease.
    from_lent_tab: bool,
    /// Chrome's last `Browser.downloadProgress`, once it says that the file is complete.
    completion: Option<Object>,
    /// Page sessions that are owed the same news.
    pages_waiting: Vec<(CdpSessionId, Object)>,
    /// The state that clients were told at the end.
    ended_as: Option<&'static str>,
}

impl Download {
    /// Where the file is to go. `None` if it is denied.
    fn delivery(&self, guid: &str, source: Option<PathBuf>) -> Option<Delivery> {
        let (folder, name) = match &self.behavior {
            Behavior::Deny => return None,
            Behavior::Default => (None, self.name.clone()),
            Behavior::Allow(folder) => (Some(folder.clone()), self.name.clone()),
            Behavior::AllowAndName(folder) => (Some(folder.clone()), guid.to_owned()),
        };
        Some(Delivery {
            lease: self.lease,
            guid: guid.to_owned(),
            source,
            folder,
            name,
        })
    }

    fn is_running(&self) -> bool {
        self.completion.is_none() && self.ended_as.is_none()
    }
}

impl Mux {
    /// Reports where an [`Action::Deliver`] put the file, or `None` if it could not.
    pub fn handle_delivered(&mut self, guid: &str, path: Option<&str>) {
        let Some(params) = self
            .downloads
            .get_mut(guid)
            .and_then(|download| download.completion.clone())
        else {
            return;
        };
        self.end_download(
            guid,
            if path.is_some() {
                "completed"
            } else {
                "canceled"
            },
            params.with("filePath", &path),
        );
    }

    pub(crate) fn stage_downloads(&mut self, context: Option<&ContextId>) -> JobId {
        let params = object! {
            "behavior": "allowAndName",
            "browserContextId": context,
            "downloadPath": self.settings.staging_dir.to_string_lossy(),
            "eventsEnabled": true,
        };
        self.call_and_forget(None, "Browser.setDownloadBehavior", params)
    }

    pub(crate) fn set_shared_staging(&mut self, on: bool) {
        self.root.stages_downloads = on;
        if on {
            self.stage_downloads(None);
        } else {
            self.call_and_forget(
                None,
                "Browser.setDownloadBehavior",
                object! {"behavior": "default", "eventsEnabled": true},
            );
        }
    }

    /// `Browser.setDownloadBehavior` and `Page.setDownloadBehavior`.
    pub(crate) fn set_download_behavior(&mut self, call: Call) -> Result<(), CdpError> {
        let folder = || call.params.required::<PathBuf>("downloadPath");
        let behavior = match call.params.required::<String>("behavior")?.as_str() {
            "default" => Behavior::Default,
            "deny" => Behavior::Deny,
            "allow" => Behavior::Allow(folder()?),
            "allowAndName" => Behavior::AllowAndName(folder()?),
            other => {
                return Err(CdpError::invalid_params(format!(
                    "unknown behavior {other:?}"
                )));
            }
        };
        let events = call.params.flag("eventsEnabled")?;
        let (order, context) = (self.next_serial(), self.context_named_in(&call)?);
        self.in_context(call.caller.lease, context, move |mux, context| {
            if let (Ok(context), Some(session)) =
                (&context, mux.sessions.get_mut(&call.caller.session))
            {
                session.wants_download_events = events;
                let live = |context: &ContextId| mux.contexts.contains_key(context);
                session.download_preferences.retain(|wish| {
                    wish.context != *context && wish.context.as_ref().is_none_or(live)
                });
                session.download_preferences.push(DownloadPreference {
                    context: context.clone(),
                    order,
                    behavior,
                });
            }
            mux.reply(&call.caller, context.map(|_| object! {}));
        });
        Ok(())
    }

    pub(crate) fn cancel_download(&mut self, call: Call) -> Result<(), CdpError> {
        let guid: String = call.params.required("guid")?;
        let download = self
            .downloads
            .get(&guid)
            .filter(|download| download.lease == Some(call.caller.lease));
        let download = download
            .ok_or_else(|| CdpError::invalid_params("no download of this lease has that guid"))?;
        let params = object! {"guid": guid, "browserContextId": download.context};
        self.relay(
            call.caller,
            None,
            "Browser.cancelDownload",
            &params.to_vec(),
        );
        Ok(())
    }

    /// The page's own event, which precedes the browser's and says where the download comes from.
    pub(crate) fn on_download_source(&mut self, source: &TargetId, params: &Object) {
        let page = self.page_of(source);
        let from_lent_tab =
            page.is_some_and(|page| self.targets.get(&page).is_some_and(|page| page.lent));
        let (Some(guid), Some(source)) = (params.get::<String>("guid"), self.targets.get(source))
        else {
            return;
        };
        let Some(lease) = source.owner() else { return };
        let context = source.context.clone().filter(|_| !self.is_shared(source));
        let wishes = self
            .sessions
            .values()
            .filter(|session| session.lease == lease);
        let wish = wishes
            .flat_map(|session| &session.download_preferences)
            .filter(|wish| wish.context == context);
        let behavior = wish
            .max_by_key(|wish| wish.order)
            .map(|wish| wish.behavior.clone())
            .unwrap_or_default();
        // Playwright cannot connect unless its folder is accepted, so a remote lease is refused here.
        let behavior = if self.is_local(lease) || self.is_linked(lease) {
            behavior
        } else {
            Behavior::Deny
        };
        self.downloads.entry(guid).or_insert(Download {
            lease: Some(lease),
            context,
            behavior,
            from_lent_tab,
            ..Download::default()
        });
    }

    pub(crate) fn on_download_begins(&mut self, params: Object) {
        let Some(guid) = params.get::<String>("guid") else {
            return;
        };
        if let Some(frame) = params.get("frameId") {
            self.on_download_source(&frame, &params);
        }
        let frame = params.get::<TargetId>("frameId");
        let frame = frame.and_then(|frame| self.targets.get(&frame));
        let context = match frame {
            Some(frame) if !self.is_shared(frame) => frame.context.clone(),
            _ => None,
        };
        let download = self.downloads.entry(guid.clone()).or_insert(Download {
            context,
            ..Download::default()
        });
        if download.began {
            return;
        }
        download.began = true;
        download.name = params.get("suggestedFilename").unwrap_or_default();
        let is_staged = download.context.is_some() || self.root.stages_downloads;
        if is_staged
            && self.capabilities.stages_downloads
            && let Some(delivery) = download.delivery(&guid, None)
        {
            if self.notices.len() == MAX_NOTICES {
                self.notices.pop_front();
            }
            self.notices.push_back(Notice::DownloadBegan(delivery));
        }
        if matches!(download.behavior, Behavior::Deny) {
            let params = object! {"guid": guid, "browserContextId": download.context};
            self.call_and_forget(None, "Browser.cancelDownload", params);
        }
        self.emit_download_event(&guid, "Browser.downloadWillBegin", &params);
    }

    pub(crate) fn on_download_progress(&mut self, params: Object) {
        let Some(guid) = params.get::<String>("guid") else {
            return;
        };
        let lease = self
            .downloads
            .get(&guid)
            .and_then(|download| download.lease);
        let linked = lease.is_some_and(|lease| self.is_linked(lease));
        let Some(download) = self.downloads.get_mut(&guid) else {
            return;
        };
        if !download.began || !download.is_running() {
            return;
        }
        let in_place = !self.capabilities.stages_downloads;
        let source = params.get::<PathBuf>("filePath").filter(|_| in_place);
        let delivery = download.delivery(&guid, source.clone());
        let is_default = matches!(download.behavior, Behavior::Default);
        match (params.get::<String>("state").as_deref(), delivery) {
            (Some("inProgress"), _) => {
                self.emit_download_event(&guid, "Browser.downloadProgress", &params)
            }
            // In the everyday Chrome a file is in the person's Downloads folder already, if Chrome has said where.
            (Some("completed"), _) if is_default && in_place && !linked => {
                self.end_download(&guid, "completed", params)
            }
            (Some("completed"), _) if in_place && source.is_none() => {
                self.end_download(&guid, "canceled", params)
            }
            (Some("completed"), Some(delivery)) => {
                download.completion = Some(params);
                self.actions.push_back(Action::Deliver(delivery));
            }
            _ => {
                self.actions.push_back(Action::Discard {
                    guid: guid.clone(),
                    source,
                });
                self.end_download(&guid, "canceled", params.with("filePath", &()));
            }
        }
    }

    /// Cancels what an ending lease is still downloading, as Chrome does when its launcher closes it.
    pub(crate) fn cancel_downloads_of(&mut self, lease: LeaseId) {
        if !self.capabilities.stages_downloads {
            return;
        }
        let mut doomed = Vec::new();
        for (guid, download) in &self.downloads {
            if download.lease == Some(lease) && download.is_running() && !download.from_lent_tab {
                doomed.push((guid.clone(), download.context.clone()));
            }
        }
        for (guid, context) in doomed {
            let params = object! {"guid": guid, "browserContextId": context};
            self.call(None, "Browser.cancelDownload", params, move |mux, _| {
                mux.give_up_download(&guid)
            });
        }
    }

    /// Chrome may say nothing more of the downloads of a context that is gone.
    pub(crate) fn give_up_downloads_in(&mut self, context: &ContextId) {
        let mut guids = Vec::new();
        for (guid, download) in &self.downloads {
            if download.context.as_ref() == Some(context) {
                guids.push(guid.clone());
            }
        }
        for guid in guids {
            self.give_up_download(&guid);
        }
    }

    fn give_up_download(&mut self, guid: &str) {
        if self.downloads.get(guid).is_some_and(Download::is_running) {
            self.actions.push_back(Action::Discard {
                guid: guid.to_owned(),
                source: None,
            });
            let params = object! {"guid": guid, "totalBytes": 0, "receivedBytes": 0};
            self.end_download(guid, "canceled", params);
        }
    }

    /// Keeps back a page's news that a download is complete until the file is delivered. True if it was taken.
    pub(crate) fn defer_page_progress(&mut self, session: &CdpSessionId, params: Object) -> bool {
        let download = params
            .get::<String>("guid")
            .and_then(|guid| self.downloads.get_mut(&guid));
        let Some(download) =
            download.filter(|_| params.get::<String>("state").as_deref() == Some("completed"))
        else {
            return false;
        };
        match download.ended_as {
            Some(state) => self.emit(
                session,
                "Page.downloadProgress",
                &params.with("state", &state),
            ),
            None => download.pages_waiting.push((session.clone(), params)),
        }
        true
    }

    fn end_download(&mut self, guid: &str, state: &'static str, params: Object) {
        let Some(download) = self.downloads.get_mut(guid) else {
            return;
        };
        download.ended_as = Some(state);
        for (session, params) in std::mem::take(&mut download.pages_waiting) {
            self.emit(
                &session,
                "Page.downloadProgress",
                &params.with("state", &state),
            );
        }
        self.emit_download_event(
            guid,
            "Browser.downloadProgress",
            &params.with("state", &state),
        );
        let guid = guid.to_owned();
        self.later(KEEP_AFTER_END, move |mux| _ = mux.downloads.remove(&guid));
    }

    fn emit_download_event(&mut self, guid: &str, method: &str, params: &Object) {
        let Some(lease) = self.downloads.get(guid).and_then(|download| download.lease) else {
            return;
        };
        for session in
            self.sessions_where(|session| session.lease == lease && session.wants_download_events)
        {
            self.emit(&session, method, params);
        }
    }
}
