//! What a lease that is recorded adds to its history: the requests that can change something, and pictures.

use std::{collections::BTreeMap, time::Duration};

use super::Mux;
use crate::{
    Notice, Step, address,
    grouped::Grouped,
    ids::{CdpSessionId, LeaseId, TargetId},
    tables::{targets::Target, timers::TargetTimer},
    wire::{
        message::Message,
        object::{Object, object},
    },
};

const SAFE_METHODS: [&str; 3] = ["GET", "HEAD", "OPTIONS"];
const LONGEST_METHOD: usize = 20;
/// A further request is noted at once, with no status.
const MOST_OPEN_REQUESTS: usize = 256;

/// A page has this long to show the result of an agent's input.
const SETTLE: Duration = Duration::from_millis(400);
/// A picture costs Chrome about as much as loading a small page. So a lease earns one at this interval, and can save
/// up a few for a quick run of pages.
const PICTURE_INTERVAL: Duration = Duration::from_secs(3);
const SAVED_PICTURES: u32 = 5;
/// Chrome never answers for a page that changes its process meanwhile.
const LONGEST_POSE: Duration = Duration::from_secs(3);
const JPEG_QUALITY: u8 = 45;

#[derive(Default)]
pub(crate) struct Recordings {
    /// Each lease that is recorded, with the time by which it will have earned back the pictures that it has had.
    leases: BTreeMap<LeaseId, Duration>,
    /// The requests that have no response yet, by Chrome's id.
    requests: Grouped<LeaseId, String, OpenRequest>,
    /// The pages of which a picture is being taken, and since when. One leaves when the person takes control, to spoil
    /// that picture.
    posing: BTreeMap<TargetId, Duration>,
    /// For each page, the addresses at which it may show what the person has typed.
    typed_at: Grouped<TargetId, String>,
}

struct OpenRequest {
    source: TargetId,
    method: String,
    url: String,
    by_person: bool,
}

impl OpenRequest {
    fn into_step(self, status: Option<u16>) -> (Step, bool) {
        let Self {
            method,
            url,
            by_person,
            source: _,
        } = self;
        (
            Step::Request {
                method,
                url,
                status,
            },
            by_person,
        )
    }
}

impl Recordings {
    pub(crate) fn is_on(&self, lease: LeaseId) -> bool {
        self.leases.contains_key(&lease)
    }

    pub(crate) fn forget_lease(&mut self, lease: LeaseId) {
        self.leases.remove(&lease);
        self.requests.remove_group(&lease);
    }

    pub(crate) fn len(&self) -> usize {
        self.leases.len() + self.requests.len() + self.posing.len() + self.typed_at.len()
    }
}

impl Mux {
    /// Internal to tabmux. Records the lease from now until its end.
    #[doc(hidden)]
    pub fn record(&mut self, lease: LeaseId) {
        if !self.leases.is_live(lease) || self.recordings.is_on(lease) {
            return;
        }
        self.recordings.leases.insert(lease, Duration::ZERO);
        for id in self.targets.select_of(lease, Target::shows_document) {
            if let Some(watch) = self.helpers.watch_of(&id) {
                self.listen_to_requests(&id, &watch);
            }
        }
    }

    fn recorder_of(&self, id: &TargetId) -> Option<LeaseId> {
        if self.recordings.leases.is_empty() {
            return None;
        }
        self.historian_of(id)
            .filter(|lease| self.recordings.is_on(*lease))
    }

    /// Only a worker's own session hears of its requests.
    pub(crate) fn is_recorded_worker(&self, target: &Target) -> bool {
        target.info.type_name() == "worker"
            && self.capabilities.has_browser_session
            && self.recorder_of(target.info.id()).is_some()
    }

    /// Call when a page, a frame or a worker has got its watch.
    pub(crate) fn listen_to_requests(&mut self, id: &TargetId, watch: &CdpSessionId) {
        if self.recorder_of(id).is_none() {
            return;
        }
        // Through the extension the agent shares this session, and needs Chrome to keep the bodies.
        let params = if self.capabilities.has_browser_session {
            object! {"maxTotalBufferSize": 1, "maxResourceBufferSize": 1, "maxPostDataSize": 1}
        } else {
            object! {}
        };
        self.call_and_forget(Some(watch), "Network.enable", params);
    }

    pub(crate) fn on_network_event(&mut self, source: &TargetId, message: &Message) {
        let Some(lease) = self.recorder_of(source) else {
            return;
        };
        let has_open_requests = self.recordings.requests.count(&lease) > 0;
        match message.method() {
            "Network.requestWillBeSent" => {
                // Nearly every request is a GET, and is not worth parsing. A quote within a string would be escaped.
                let is_plain_get = message.mentions(r#"","method":"GET","headers":"#);
                if has_open_requests || !is_plain_get {
                    self.on_request_sent(lease, source, &message.params());
                }
            }
            "Network.responseReceived" | "Network.loadingFailed" if has_open_requests => {
                let params = message.params();
                let response: Object = params.get("response").unwrap_or_default();
                let id: String = params.get("requestId").unwrap_or_default();
                self.finish_request(lease, &id, response.get("status"));
            }
            _ => {}
        }
    }

    fn on_request_sent(&mut self, lease: LeaseId, source: &TargetId, params: &Object) {
        let id: String = params.get("requestId").unwrap_or_default();
        // A redirect is told as a new request with the same id.
        if let Some(redirect) = params.get::<Object>("redirectResponse") {
            self.finish_request(lease, &id, redirect.get("status"));
        }
        let request: Object = params.get("request").unwrap_or_default();
        let method: String = request.get("method").unwrap_or_default();
        if SAFE_METHODS.contains(&method.as_str()) {
            return;
        }
        let open = OpenRequest {
            source: source.clone(),
            method: method.chars().take(LONGEST_METHOD).collect(),
            url: address::without_secrets(&request.get::<String>("url").unwrap_or_default()),
            by_person: self.is_controlled(lease),
        };
        self.recordings.requests.insert(lease, id.clone(), open);
        if self.recordings.requests.count(&lease) > MOST_OPEN_REQUESTS {
            self.finish_request(lease, &id, None);
        }
    }

    fn finish_request(&mut self, lease: LeaseId, id: &String, status: Option<u16>) {
        let Some(request) = self.recordings.requests.remove(&lease, id) else {
            return;
        };
        let (step, by_person) = request.into_step(status);
        self.notify(Notice::Step {
            lease,
            step,
            by_person,
        });
    }

    /// Internal to tabmux. Call before a lease ends. A request may have had its effect, though nobody stays for the
    /// response. Each comes with whether the person had control.
    #[doc(hidden)]
    pub fn take_open_requests(&mut self, lease: LeaseId) -> Vec<(Step, bool)> {
        let requests = self.recordings.requests.remove_group(&lease);
        requests
            .into_values()
            .map(|request| request.into_step(None))
            .collect()
    }

    pub(crate) fn stop_recording_target(&mut self, id: &TargetId) {
        self.recordings.posing.remove(id);
        self.recordings.typed_at.remove_group(id);
        let Some(lease) = self.targets.owner(id) else {
            return;
        };
        for request_id in self.recordings.requests.keys(&lease) {
            let request = self.recordings.requests.get(&lease, &request_id);
            if request.is_some_and(|request| request.source == *id) {
                self.finish_request(lease, &request_id, None);
            }
        }
    }

    /// Call when the person has typed into the page. It is not pictured at this address again, whatever its query.
    pub(crate) fn note_typing(&mut self, session: &CdpSessionId) {
        if let Some(page) = self.page_of_session(session) {
            let address = self.address_of_page(&page);
            self.recordings.typed_at.insert(page, address, ());
        }
    }

    /// Call when control of the lease has changed.
    pub(crate) fn spoil_pictures_of(&mut self, lease: LeaseId) {
        let targets = &self.targets;
        self.recordings
            .posing
            .retain(|page, _| targets.owner(page) != Some(lease));
    }

    /// Call when the page is about to change.
    pub(crate) fn take_picture_soon(&mut self, page: &TargetId) {
        if self.recorder_of(page).is_some() {
            self.set_target_timer(page, TargetTimer::TakePicture, SETTLE);
        }
    }

    pub(crate) fn take_picture(&mut self, page: &TargetId) {
        let Some(lease) = self.recorder_of(page) else {
            return;
        };
        let url = self.address_of_page(page);
        let is_page = self.targets.get(page).is_some_and(Target::is_page);
        let is_private = self.is_controlled(lease)
            || self.recordings.typed_at.get(page, &url).is_some()
            || self.bounds.is_outside(page);
        if !is_page || is_private || address::is_blank(&url) {
            return;
        }
        let (Some(watch), Some(paid_by)) = (
            self.helpers.watch_of(page),
            self.recordings.leases.get_mut(&lease),
        ) else {
            return;
        };
        let mut wait = paid_by.saturating_sub(self.now + PICTURE_INTERVAL * (SAVED_PICTURES - 1));
        // Agents that load pages together take turns, so that their pictures do not hold them all up.
        for (posing, since) in &self.recordings.posing {
            let longest = if posing == page { LONGEST_POSE } else { SETTLE };
            if self.now < *since + longest {
                wait = wait.max(SETTLE);
            }
        }
        if !wait.is_zero() {
            self.set_target_timer(page, TargetTimer::TakePicture, wait);
            return;
        }
        let since = self.now;
        self.recordings.posing.insert(page.clone(), since);
        *paid_by = self.now.max(*paid_by) + PICTURE_INTERVAL;
        self.cancel_target_timer(page, TargetTimer::TakePicture);
        // A clip or a scale would resize the page under its agent.
        let params = object! {"format": "jpeg", "quality": JPEG_QUALITY, "optimizeForSpeed": true};
        let page = page.clone();
        self.call(
            Some(&watch),
            "Page.captureScreenshot",
            params,
            move |mux, outcome| {
                if mux.recordings.posing.get(&page) != Some(&since) {
                    return;
                }
                mux.recordings.posing.remove(&page);
                // A picture that was taken while the page moved could be of either address.
                if mux.address_of_page(&page) != url {
                    mux.take_picture_soon(&page);
                } else if let Some(data) = outcome.unwrap_or_default().get("data") {
                    mux.note_step(&page, Step::Picture { url, data });
                }
            },
        );
    }
}
