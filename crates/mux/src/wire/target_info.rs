//! CDP's `TargetInfo`, with the members that are read often parsed once.

use serde::{Serialize, Serializer};

use super::object::Object;
use crate::ids::{ContextId, TargetId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Browser,
    Tab,
    Page,
    Frame,
    SharedWorker,
    ServiceWorker,
    /// Dedicated workers, worklets, and Chrome's own interface.
    Other,
}

/// It serialises to what Chrome wrote, with the members that we do not know.
#[derive(Clone)]
pub(crate) struct TargetInfo {
    raw: Object,
    id: TargetId,
    type_name: String,
    url: String,
    opener: Option<TargetId>,
}

impl TargetInfo {
    /// Reads the `targetInfo` member of an event's params or of a result.
    pub(crate) fn of(params: &Object) -> Option<Self> {
        let raw: Object = params.get("targetInfo")?;
        Some(Self {
            id: raw.get("targetId")?,
            type_name: raw.get("type")?,
            url: raw.get("url").unwrap_or_default(),
            opener: raw.get("openerId"),
            raw,
        })
    }

    pub(crate) fn id(&self) -> &TargetId {
        &self.id
    }

    pub(crate) fn type_name(&self) -> &str {
        &self.type_name
    }

    pub(crate) fn kind(&self) -> Kind {
        match self.type_name.as_str() {
            "browser" => Kind::Browser,
            "tab" => Kind::Tab,
            "page" => Kind::Page,
            "iframe" => Kind::Frame,
            "shared_worker" => Kind::SharedWorker,
            "service_worker" => Kind::ServiceWorker,
            _ => Kind::Other,
        }
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// This is empty for a page with no title, to which Chrome gives its address as one.
    pub(crate) fn own_title(&self) -> String {
        let title: String = self.raw.get("title").unwrap_or_default();
        let start = title.split(['/', '?', '#']).next().unwrap_or_default();
        let is_address =
            self.url.contains(&title) || (start.len() < title.len() && self.url.contains(start));
        if is_address { String::new() } else { title }
    }

    pub(crate) fn opener(&self) -> Option<&TargetId> {
        self.opener.as_ref()
    }

    pub(crate) fn context(&self) -> Option<ContextId> {
        self.raw.get("browserContextId")
    }

    pub(crate) fn parent(&self) -> Option<TargetId> {
        self.raw
            .get("parentId")
            .or_else(|| self.raw.get("parentFrameId"))
    }

    /// A page with a subtype, such as a prerendered one, is not the page that its tab shows.
    pub(crate) fn has_subtype(&self) -> bool {
        self.raw.raw("subtype").is_some()
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.raw.to_vec() == other.raw.to_vec()
    }

    pub(crate) fn hide_url(&mut self) {
        self.url.clear();
        self.raw.set("url", &"");
    }

    pub(crate) fn hide_opener(&mut self) {
        self.opener = None;
        self.raw.remove("openerId");
        self.raw.remove("openerFrameId");
    }

    pub(crate) fn hide_title(&mut self) {
        self.raw.set("title", &"");
    }
}

impl Serialize for TargetInfo {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.raw.serialize(serializer)
    }
}
