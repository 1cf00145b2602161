//! The bridge's two tables: the extension's real sessions, and the views of them that the multiplexer holds.

use std::collections::BTreeMap;

use super::settings::Settings;
use crate::{
    grouped::Grouped,
    ids::CdpSessionId,
    wire::{CdpError, object::Object},
};

/// An extension cannot see a tab's target, which Puppeteer needs. So one is made up above each page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Level {
    /// The made-up tab, which can do nothing but lead to the page.
    Tab,
    /// The page, frame or worker itself.
    Content,
}

pub(super) struct RealSession {
    pub info: Object,
    /// The session that a frame or worker hangs below.
    parent: Option<CdpSessionId>,
    /// The page's session: this one, or the topmost above it.
    page: CdpSessionId,
    pub attached: bool,
    /// Chrome announces each JavaScript context once, and a view that comes later needs them too.
    pub contexts: Vec<Object>,
}

impl RealSession {
    pub(super) fn target_id(&self, level: Level) -> String {
        let id: String = self.info.get("targetId").unwrap_or_default();
        match level {
            Level::Tab => id.chars().rev().collect(),
            Level::Content => id,
        }
    }

    pub(super) fn info(&self, level: Level) -> Object {
        let mut info = self.info.clone();
        if level == Level::Tab {
            info.set("type", &"tab");
            info.set("targetId", &self.target_id(level));
            info.remove("openerId");
            info.remove("openerFrameId");
        }
        info
    }

    /// The targets that stand for it, in the order in which Chrome announces them.
    pub(super) fn levels(&self) -> &'static [Level] {
        match self.parent {
            None => &[Level::Tab, Level::Content],
            Some(_) => &[Level::Content],
        }
    }
}

/// A page's is known by its target id, and a frame's or worker's by Chrome's session id.
#[derive(Default)]
pub(super) struct RealSessions {
    rows: BTreeMap<CdpSessionId, RealSession>,
    by_parent: Grouped<Option<CdpSessionId>, CdpSessionId>,
    by_target: BTreeMap<String, (CdpSessionId, Level)>,
}

impl RealSessions {
    pub(super) fn insert(
        &mut self,
        id: &CdpSessionId,
        info: Object,
        parent: Option<&CdpSessionId>,
    ) {
        let real = RealSession {
            info,
            parent: parent.cloned(),
            page: self.page_of(parent.unwrap_or(id)),
            attached: true,
            contexts: Vec::new(),
        };
        for &level in real.levels() {
            self.by_target
                .insert(real.target_id(level), (id.clone(), level));
        }
        self.by_parent.insert(parent.cloned(), id.clone(), ());
        self.rows.insert(id.clone(), real);
    }

    pub(super) fn remove(&mut self, id: &CdpSessionId) -> Option<RealSession> {
        let real = self.rows.remove(id)?;
        self.by_parent.remove(&real.parent, id);
        for &level in real.levels() {
            let target = real.target_id(level);
            if self
                .by_target
                .get(&target)
                .is_some_and(|(session, _)| session == id)
            {
                self.by_target.remove(&target);
            }
        }
        Some(real)
    }

    pub(super) fn get(&self, id: &CdpSessionId) -> Option<&RealSession> {
        self.rows.get(id)
    }

    pub(super) fn get_mut(&mut self, id: &CdpSessionId) -> Option<&mut RealSession> {
        self.rows.get_mut(id)
    }

    /// The session of the `targetId` in a call.
    pub(super) fn find(&self, params: &Object) -> Result<(CdpSessionId, Level), CdpError> {
        let target: String = params.required("targetId")?;
        self.by_target
            .get(&target)
            .cloned()
            .ok_or_else(CdpError::no_target)
    }

    pub(super) fn pages(&self) -> Vec<CdpSessionId> {
        self.by_parent.keys(&None)
    }

    pub(super) fn children(&self, parent: &CdpSessionId) -> Vec<CdpSessionId> {
        self.by_parent.keys(&Some(parent.clone()))
    }

    pub(super) fn page_of(&self, id: &CdpSessionId) -> CdpSessionId {
        self.get(id).map_or(id, |real| &real.page).clone()
    }

    /// The `sessionId` by which the extension knows it.
    pub(super) fn address_of(&self, id: &CdpSessionId) -> CdpSessionId {
        let page = self.page_of(id);
        if page == *id {
            return page;
        }
        format!("{page}/{id}").as_str().into()
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }
}

pub(super) struct View {
    pub real: CdpSessionId,
    pub level: Level,
    pub parent: CdpSessionId,
    pub settings: Settings,
}

#[derive(Default)]
pub(super) struct Views {
    rows: BTreeMap<CdpSessionId, View>,
    by_real: Grouped<CdpSessionId, CdpSessionId>,
    by_parent: Grouped<CdpSessionId, CdpSessionId>,
    serial: u64,
}

impl Views {
    pub(super) fn add(
        &mut self,
        parent: &CdpSessionId,
        real: &CdpSessionId,
        level: Level,
    ) -> CdpSessionId {
        self.serial += 1;
        let id = CdpSessionId::from(format!("B{:031X}", self.serial).as_str());
        self.by_real.insert(real.clone(), id.clone(), ());
        self.by_parent.insert(parent.clone(), id.clone(), ());
        let view = View {
            real: real.clone(),
            level,
            parent: parent.clone(),
            settings: Settings::default(),
        };
        self.rows.insert(id.clone(), view);
        id
    }

    pub(super) fn remove(&mut self, id: &CdpSessionId) -> Option<View> {
        let view = self.rows.remove(id)?;
        self.by_real.remove(&view.real, id);
        self.by_parent.remove(&view.parent, id);
        Some(view)
    }

    pub(super) fn get(&self, id: &CdpSessionId) -> Option<&View> {
        self.rows.get(id)
    }

    pub(super) fn get_mut(&mut self, id: &CdpSessionId) -> Option<&mut View> {
        self.rows.get_mut(id)
    }

    /// The views of one real session, oldest first.
    pub(super) fn of(&self, real: &CdpSessionId) -> impl Iterator<Item = (&CdpSessionId, &View)> {
        self.by_real
            .iter(real)
            .filter_map(|(id, ())| self.rows.get_key_value(id))
    }

    /// The ids of those views of one real session that `wanted` picks, oldest first.
    pub(super) fn select(
        &self,
        real: &CdpSessionId,
        wanted: impl Fn(&View) -> bool,
    ) -> Vec<CdpSessionId> {
        self.of(real)
            .filter(|(_, view)| wanted(view))
            .map(|(id, _)| id.clone())
            .collect()
    }

    pub(super) fn children(&self, parent: &CdpSessionId) -> Vec<CdpSessionId> {
        self.by_parent.keys(parent)
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }
}
