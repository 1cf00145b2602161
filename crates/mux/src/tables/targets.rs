//! Chrome's targets, and which leases may see each.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter,
    time::Duration,
};

use crate::{
    grouped::Grouped,
    ids::{ContextId, LeaseId, TargetId},
    wire::{
        CdpError,
        target_info::{Kind, TargetInfo},
    },
};

pub(crate) struct Target {
    pub info: TargetInfo,
    pub kind: Kind,
    pub context: Option<ContextId>,
    /// The page or frame that a frame or worker is part of.
    pub parent: Option<TargetId>,
    /// A page's tab, or a tab's page.
    pub twin: Option<TargetId>,
    /// The address it appeared with, which Chrome blanks a moment later.
    pub first_url: String,
    pub appeared: Duration,
    /// Whether it is a page of the person's that a lease has the use of.
    pub lent: bool,
    /// Whether it is or was such a page, or comes from one. The person may be the one who uses it.
    pub is_persons: bool,
    /// Who may see it: at most one lease, except for a service worker in the shared jar.
    leases: BTreeSet<LeaseId>,
}

impl Target {
    pub(crate) fn url(&self) -> &str {
        self.info.url()
    }

    /// What its lease may know of it. A lent page's opener is another of the person's pages.
    pub(crate) fn info_for_lease(&self) -> TargetInfo {
        let mut info = self.info.clone();
        if self.lent {
            info.hide_opener();
        }
        info
    }

    pub(crate) fn owner(&self) -> Option<LeaseId> {
        self.leases.first().copied()
    }

    pub(crate) fn leases(&self) -> Vec<LeaseId> {
        self.leases.iter().copied().collect()
    }

    pub(crate) fn is_page(&self) -> bool {
        self.kind == Kind::Page
    }

    pub(crate) fn is_unowned_page(&self) -> bool {
        self.is_page() && self.leases.is_empty()
    }

    pub(crate) fn shows_document(&self) -> bool {
        matches!(self.kind, Kind::Page | Kind::Frame)
    }

    /// The target that made this one: a frame's or worker's parent, or a popup's opener.
    pub(crate) fn source(&self) -> Option<&TargetId> {
        match &self.parent {
            None if self.is_page() => self.info.opener(),
            parent => parent.as_ref(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Targets {
    rows: BTreeMap<TargetId, Target>,
    by_lease: Grouped<LeaseId, TargetId>,
}

impl Targets {
    pub(crate) fn insert(&mut self, info: TargetInfo, now: Duration) {
        let opener = info.opener().and_then(|opener| self.rows.get(opener));
        let target = Target {
            kind: info.kind(),
            context: info.context(),
            parent: info.parent(),
            twin: None,
            first_url: info.url().to_owned(),
            appeared: now,
            lent: false,
            is_persons: opener.is_some_and(|opener| opener.is_persons),
            leases: BTreeSet::new(),
            info,
        };
        self.rows.insert(target.info.id().clone(), target);
    }

    pub(crate) fn remove(&mut self, id: &TargetId) {
        self.disown(id);
        self.rows.remove(id);
    }

    pub(crate) fn get(&self, id: &TargetId) -> Option<&Target> {
        self.rows.get(id)
    }

    pub(crate) fn get_mut(&mut self, id: &TargetId) -> Option<&mut Target> {
        self.rows.get_mut(id)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &Target> {
        self.rows.values()
    }

    /// Lets the lease see the target. False if it does already, or if the target is another lease's alone.
    pub(crate) fn assign(&mut self, id: &TargetId, lease: LeaseId) -> bool {
        let Some(target) = self.rows.get_mut(id) else {
            return false;
        };
        if !target.leases.is_empty() && target.kind != Kind::ServiceWorker {
            return false;
        }
        self.by_lease.insert(lease, id.clone(), ());
        target.leases.insert(lease)
    }

    /// Makes the target nobody's.
    pub(crate) fn disown(&mut self, id: &TargetId) {
        let Some(target) = self.rows.get_mut(id) else {
            return;
        };
        target.lent = false;
        for lease in std::mem::take(&mut target.leases) {
            self.by_lease.remove(&lease, id);
        }
    }

    pub(crate) fn forget_lease(&mut self, lease: LeaseId) {
        for id in self.by_lease.remove_group(&lease).keys() {
            if let Some(target) = self.rows.get_mut(id) {
                target.leases.remove(&lease);
            }
        }
    }

    pub(crate) fn mark_lent(&mut self, id: &TargetId, lent: bool) {
        if let Some(page) = self.rows.get_mut(id) {
            page.lent = lent;
            page.is_persons |= lent;
        }
    }

    pub(crate) fn is_lent(&self, id: &TargetId) -> bool {
        self.rows.get(id).is_some_and(|page| page.lent)
    }

    pub(crate) fn owner(&self, id: &TargetId) -> Option<LeaseId> {
        self.rows.get(id)?.owner()
    }

    pub(crate) fn twin(&self, id: &TargetId) -> Option<TargetId> {
        self.rows.get(id)?.twin.clone()
    }

    /// The target, if the lease may see it.
    pub(crate) fn owned(&self, lease: LeaseId, id: &TargetId) -> Result<&Target, CdpError> {
        match self.rows.get(id) {
            Some(target) if target.leases.contains(&lease) => Ok(target),
            _ => Err(CdpError::no_target()),
        }
    }

    /// The targets that the lease may see, in no useful order.
    pub(crate) fn of(&self, lease: LeaseId) -> impl Iterator<Item = &Target> {
        self.by_lease
            .iter(&lease)
            .filter_map(|(id, ())| self.rows.get(id))
    }

    /// The ids of the targets that `wanted` picks, oldest first.
    pub(crate) fn select(&self, wanted: impl Fn(&Target) -> bool) -> Vec<TargetId> {
        oldest_first(self.values().filter(|target| wanted(target)))
    }

    /// Like [`Self::select`], among one lease's targets.
    pub(crate) fn select_of(
        &self,
        lease: LeaseId,
        wanted: impl Fn(&Target) -> bool,
    ) -> Vec<TargetId> {
        oldest_first(self.of(lease).filter(|target| wanted(target)))
    }

    /// The target, its parent, and so on up to its page.
    pub(crate) fn upwards(&self, id: &TargetId) -> impl Iterator<Item = &Target> {
        let line = iter::successors(self.rows.get(id), |target| {
            self.rows.get(target.parent.as_ref()?)
        });
        // The parents come from Chrome, so a circle among them must not hang us.
        line.take(self.rows.len())
    }

    /// The page that a tab holds, or that a frame or dedicated worker is part of.
    pub(crate) fn page_of(&self, id: &TargetId) -> Option<&TargetId> {
        for target in self.upwards(id) {
            match target.kind {
                Kind::Page => return Some(target.info.id()),
                Kind::Tab => return target.twin.as_ref(),
                _ => {}
            }
        }
        None
    }

    /// The page itself, its tab, and its frames and dedicated workers.
    pub(crate) fn parts_of(&self, page: &TargetId) -> Vec<TargetId> {
        let is_part = |target: &Target| self.page_of(target.info.id()) == Some(page);
        match self.owner(page) {
            Some(lease) => self.select_of(lease, is_part),
            None => self.select(is_part),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }
}

fn oldest_first<'a>(targets: impl Iterator<Item = &'a Target>) -> Vec<TargetId> {
    let mut targets: Vec<_> = targets.collect();
    targets.sort_by_key(|target| target.appeared);
    targets
        .iter()
        .map(|target| target.info.id().clone())
        .collect()
}
