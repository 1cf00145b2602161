//! Downloads. Chrome has one download setting per context and tells everybody of every file, so we take that setting
//! ourselves: each file lands in a staging folder under its guid, and is moved to where its tab's client asked
//! before that client hears that it is complete.

pub(crate) mod preferences;
mod staging;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use self::preferences::Behavior;
use super::{Mux, call::Call};
use crate::{
    action::{Action, Delivery, Notice},
    ids::{CdpSessionId, ContextId, LeaseId, TargetId},
    limits, log,
    tables::timers::Timer,
    wire::{
        CdpError,
        message::Message,
        object::{Object, object},
    },
};

/// How long a download is remembered after its end, for events that trail it.
const KEEP_AFTER_END: Duration = Duration::from_secs(2);

/// How long a download is remembered that its page has told of, if the browser does not.
const KEEP_WHILE_EXPECTED: Duration = Duration::from_secs(60);

const COMPLETED: &str = "completed";
const CANCELED: &str = "canceled";

#[derive(Default)]
pub(crate) struct Downloads {
    by_guid: BTreeMap<String, Download>,
    /// Whether downloads in the shared jar go to the staging folder.
    stages_shared_jar: bool,
}

#[derive(Default)]
struct Download {
    /// `None` for the person's.
    lease: Option<LeaseId>,
    /// `None` is the shared jar.
    context: Option<ContextId>,
    behavior: Behavior,
    name: String,
    /// Whether it comes from a tab that the person has lent, and so may outlive the lease.
    from_lent_tab: bool,
    belongs_in_history: bool,
    state: State,
    /// The page sessions that are owed the news that it is complete, each with Chrome's params for that.
    pages_waiting: Vec<(CdpSessionId, Object)>,
}

#[derive(Default)]
enum State {
    /// Its page has told of it, and the browser has not yet.
    #[default]
    Expected,
    Running,
    /// The host is moving the file. These are the params of Chrome's last `Browser.downloadProgress`.
    Delivering(Object),
    /// Clients have been told that it ended in this state.
    Ended(&'static str),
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

    fn is_unfinished(&self) -> bool {
        matches!(self.state, State::Expected | State::Running)
    }
}

impl Downloads {
    pub(crate) fn forget(&mut self, guid: &str) {
        self.by_guid.remove(guid);
    }

    pub(crate) fn len(&self) -> usize {
        self.by_guid.len()
    }

    /// The guids of the unfinished downloads that `wanted` picks.
    fn select_unfinished(&self, wanted: impl Fn(&Download) -> bool) -> Vec<String> {
        let picked = self
            .by_guid
            .iter()
            .filter(|(_, download)| download.is_unfinished() && wanted(download));
        picked.map(|(guid, _)| guid.clone()).collect()
    }

    fn has_room_for(&self, lease: LeaseId) -> bool {
        let is_running = |download: &&Download| {
            download.lease == Some(lease)
                && matches!(download.state, State::Running)
                && download.behavior != Behavior::Deny
        };
        limits::DOWNLOADS.allows(self.by_guid.values().filter(is_running).count() + 1)
    }
}

impl Mux {
    /// Reports where an [`Action::Deliver`] put the file, or `None` if it could not.
    pub fn handle_delivered(&mut self, guid: &str, path: Option<&str>) {
        let Some(download) = self.downloads.by_guid.get(guid) else {
            return;
        };
        let State::Delivering(params) = &download.state else {
            return;
        };
        let params = params.clone().with("filePath", &path);
        let state = if path.is_some() { COMPLETED } else { CANCELED };
        self.end_download(guid, state, params);
    }

    pub(crate) fn cancel_download(&mut self, call: Call) -> Result<(), CdpError> {
        let guid: String = call.params.required("guid")?;
        let context = match self.downloads.by_guid.get(&guid) {
            Some(download) if download.lease == Some(call.caller.lease) => &download.context,
            _ => {
                return Err(CdpError::invalid_params(
                    "no download of this lease has that guid",
                ));
            }
        };
        let params = object! {"guid": guid, "browserContextId": context};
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
        let Some(guid) = params.get::<String>("guid") else {
            return;
        };
        if self.targets.owner(source).is_some() && !self.downloads.by_guid.contains_key(&guid) {
            let download = self.new_download(source);
            self.downloads.by_guid.insert(guid.clone(), download);
            self.set_timer(Timer::ForgetDownload(guid), KEEP_WHILE_EXPECTED);
        }
    }

    fn new_download(&self, source_id: &TargetId) -> Download {
        // A frame in its page's process is no target. Had the page been a lease's, its watch would have told us.
        let Some(source) = self.targets.get(source_id) else {
            return Download::default();
        };
        let context = self.context_of(source);
        let behavior = match source.owner() {
            None => Behavior::Default,
            // Playwright cannot connect unless its folder is accepted, so a remote lease is refused only here.
            Some(lease) if !self.leases.is_local(lease) && !self.leases.is_linked(lease) => {
                Behavior::Deny
            }
            Some(lease) => self.download_preferences.behavior(lease, &context),
        };
        let page = self.targets.page_of(source_id);
        Download {
            lease: source.owner(),
            context,
            behavior,
            from_lent_tab: page.is_some_and(|page| self.targets.is_lent(page)),
            belongs_in_history: self.historian_of(source_id).is_some(),
            ..Download::default()
        }
    }

    pub(crate) fn on_download_begins(&mut self, params: &Object) {
        let Some(guid) = params.get::<String>("guid") else {
            return;
        };
        let expected = self.downloads.by_guid.get(&guid);
        if expected.is_some_and(|download| !matches!(download.state, State::Expected)) {
            return;
        }
        self.timers.cancel(&Timer::ForgetDownload(guid.clone()));
        let mut download = match (self.downloads.by_guid.remove(&guid), params.get("frameId")) {
            (Some(expected), _) => expected,
            (None, Some(frame)) => self.new_download(&frame),
            (None, None) => Download::default(),
        };
        // An upstream that shows us only the leases' tabs would not tell of its end.
        if download.lease.is_none() && self.capabilities.assigns_tabs {
            return;
        }
        if let Some(lease) = download.lease
            && !self.downloads.has_room_for(lease)
        {
            log::over_limit(lease, limits::DOWNLOADS.what());
            download.behavior = Behavior::Deny;
        }
        let is_too_late = download
            .lease
            .is_some_and(|lease| !self.leases.is_live(lease));
        if is_too_late && self.capabilities.stages_downloads && !download.from_lent_tab {
            download.behavior = Behavior::Deny;
        }
        download.state = State::Running;
        download.name = params.get("suggestedFilename").unwrap_or_default();
        if let Some(lease) = download.lease
            && download.belongs_in_history
            && download.behavior != Behavior::Deny
        {
            let url: String = params.get("url").unwrap_or_default();
            self.note_download(lease, &url, &download.name);
        }
        let in_staged_context = download.context.is_some() || self.downloads.stages_shared_jar;
        let is_staged = self.capabilities.stages_downloads && in_staged_context;
        match download.delivery(&guid, None) {
            Some(delivery) if is_staged => self.notify(Notice::DownloadBegan(delivery)),
            Some(_) => {}
            None => {
                let params = object! {"guid": guid, "browserContextId": download.context};
                self.call_and_forget(None, "Browser.cancelDownload", params);
            }
        }
        self.downloads.by_guid.insert(guid.clone(), download);
        self.emit_download_event(&guid, "Browser.downloadWillBegin", params);
    }

    pub(crate) fn on_download_progress(&mut self, params: Object) {
        let Some(guid) = params.get::<String>("guid") else {
            return;
        };
        // One that began under an earlier run is left to the host.
        let Some(download) = self.downloads.by_guid.get(&guid) else {
            return;
        };
        if !matches!(download.state, State::Running) {
            return;
        }
        let state: String = params.get("state").unwrap_or_default();
        match state.as_str() {
            "inProgress" => self.emit_download_event(&guid, "Browser.downloadProgress", &params),
            COMPLETED if self.capabilities.stages_downloads => self.deliver(&guid, None, params),
            COMPLETED => self.deliver_from_persons_folder(&guid, params),
            _ => self.discard_download(&guid, None, params),
        }
    }

    /// Where downloads are not staged, a file is in the person's Downloads folder already.
    fn deliver_from_persons_folder(&mut self, guid: &str, params: Object) {
        let Some(download) = self.downloads.by_guid.get(guid) else {
            return;
        };
        let is_linked = download
            .lease
            .is_some_and(|lease| self.leases.is_linked(lease));
        if download.behavior == Behavior::Default && !is_linked {
            self.end_download(guid, COMPLETED, params);
        } else if let Some(source) = params.get("filePath") {
            self.deliver(guid, Some(source), params);
        } else {
            // Chrome has not said where it is.
            self.end_download(guid, CANCELED, params);
        }
    }

    fn deliver(&mut self, guid: &str, source: Option<PathBuf>, params: Object) {
        let Some(download) = self.downloads.by_guid.get_mut(guid) else {
            return;
        };
        match download.delivery(guid, source.clone()) {
            Some(delivery) => {
                download.state = State::Delivering(params);
                self.actions.push_back(Action::Deliver(delivery));
            }
            // It was complete before our cancel reached Chrome.
            None => self.discard_download(guid, source, params),
        }
    }

    fn discard_download(&mut self, guid: &str, source: Option<PathBuf>, mut params: Object) {
        self.actions.push_back(Action::Discard {
            guid: guid.to_owned(),
            source,
        });
        params.remove("filePath");
        self.end_download(guid, CANCELED, params);
    }

    /// Cancels what an ending lease is still downloading, as Chrome does when its launcher closes it.
    pub(crate) fn cancel_downloads_of(&mut self, lease: LeaseId) {
        if self.capabilities.stages_downloads {
            let is_doomed =
                |download: &Download| download.lease == Some(lease) && !download.from_lent_tab;
            for guid in self.downloads.select_unfinished(is_doomed) {
                self.cancel_and_give_up(guid);
            }
        }
    }

    /// An upstream that shows us only the leases' tabs says no more of a download once its lease is gone.
    pub(crate) fn forget_unseen_downloads_of(&mut self, lease: LeaseId) {
        if self.capabilities.assigns_tabs {
            for guid in self
                .downloads
                .select_unfinished(|download| download.lease == Some(lease))
            {
                self.downloads.forget(&guid);
                self.timers.cancel(&Timer::ForgetDownload(guid));
            }
        }
    }

    fn cancel_and_give_up(&mut self, guid: String) {
        let Some(download) = self.downloads.by_guid.get(&guid) else {
            return;
        };
        let params = object! {"guid": guid, "browserContextId": download.context};
        // This fails if the download has ended meanwhile, which serves as well.
        self.call(None, "Browser.cancelDownload", params, move |mux, _| {
            mux.give_up_download(&guid)
        });
    }

    /// Chrome need not say anything more of the downloads of a context that is gone.
    pub(crate) fn give_up_downloads_in(&mut self, context: &ContextId) {
        for guid in self
            .downloads
            .select_unfinished(|download| download.context.as_ref() == Some(context))
        {
            self.give_up_download(&guid);
        }
    }

    fn give_up_download(&mut self, guid: &str) {
        if self
            .downloads
            .by_guid
            .get(guid)
            .is_some_and(Download::is_unfinished)
        {
            let params = object! {"guid": guid, "totalBytes": 0, "receivedBytes": 0};
            self.discard_download(guid, None, params);
        }
    }

    /// Keeps back a page's news that a download is complete until the file is delivered.
    pub(crate) fn on_page_download_progress(&mut self, session: &CdpSessionId, message: Message) {
        let params = message.params();
        let guid: String = params.get("guid").unwrap_or_default();
        let is_complete = params.get::<String>("state").as_deref() == Some(COMPLETED);
        match self.downloads.by_guid.get_mut(&guid) {
            Some(download) if is_complete => match download.state {
                State::Ended(state) => self.emit(
                    session,
                    "Page.downloadProgress",
                    &params.with("state", &state),
                ),
                _ => download.pages_waiting.push((session.clone(), params)),
            },
            _ => self.pass_event(session, message),
        }
    }

    fn end_download(&mut self, guid: &str, state: &'static str, params: Object) {
        let Some(download) = self.downloads.by_guid.get_mut(guid) else {
            return;
        };
        download.state = State::Ended(state);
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
        let timer = Timer::ForgetDownload(guid.to_owned());
        self.timers.cancel(&timer);
        self.set_timer(timer, KEEP_AFTER_END);
    }

    fn emit_download_event(&mut self, guid: &str, method: &str, params: &Object) {
        let Some(download) = self.downloads.by_guid.get(guid) else {
            return;
        };
        let Some(lease) = download.lease else { return };
        for session in self.download_preferences.listeners(lease) {
            self.emit(&session, method, params);
        }
    }
}
