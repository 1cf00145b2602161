//! Helpers: the CDP sessions that the multiplexer keeps for itself, and that no client sees.

use std::collections::BTreeMap;

use crate::{
    grouped::Grouped,
    ids::{CdpSessionId, TargetId},
};

#[derive(Clone)]
pub(crate) struct Helper {
    pub target: TargetId,
    pub role: Role,
    pub parent: Parent,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Role {
    /// Keeps a page awake, and hears what a page or frame opens and downloads.
    Watch,
    /// Holds a new target until it may run, unless it is handed to the client that waits for that.
    Holder,
    /// Finds out which page a tab holds, and stays for as long as that page's watch hangs below it.
    Link,
    /// Intercepts a target's requests for this browser session of a client.
    Intercept(CdpSessionId),
    /// Runs scripts of the host's in a page of our own.
    Script,
    /// It is no longer a client's, or would have been one but for a limit, and is about to be detached.
    Rejected,
}

/// The session that it hangs below in Chrome, which is the only one that can detach it.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Parent {
    Root,
    Hub,
    /// Chrome ends it with this other session, and sends no event for that.
    Session(CdpSessionId),
}

#[derive(Default)]
pub(crate) struct Helpers {
    rows: BTreeMap<CdpSessionId, Helper>,
    watches: BTreeMap<TargetId, CdpSessionId>,
    by_parent: Grouped<CdpSessionId, CdpSessionId>,
    by_client: Grouped<CdpSessionId, CdpSessionId, TargetId>,
}

impl Helpers {
    pub(crate) fn insert(&mut self, id: &CdpSessionId, helper: Helper) {
        if helper.role == Role::Watch {
            self.watches.insert(helper.target.clone(), id.clone());
        }
        if let Role::Intercept(client) = &helper.role {
            self.by_client
                .insert(client.clone(), id.clone(), helper.target.clone());
        }
        if let Parent::Session(parent) = &helper.parent {
            self.by_parent.insert(parent.clone(), id.clone(), ());
        }
        self.rows.insert(id.clone(), helper);
    }

    pub(crate) fn remove(&mut self, id: &CdpSessionId) {
        let Some(helper) = self.rows.remove(id) else {
            return;
        };
        if self.watches.get(&helper.target) == Some(id) {
            self.watches.remove(&helper.target);
        }
        if let Role::Intercept(client) = &helper.role {
            self.by_client.remove(client, id);
        }
        if let Parent::Session(parent) = &helper.parent {
            self.by_parent.remove(parent, id);
        }
    }

    pub(crate) fn get(&self, id: &CdpSessionId) -> Option<&Helper> {
        self.rows.get(id)
    }

    /// Turns the id in a message into ours, without allocating.
    pub(crate) fn id_of(&self, id: &str) -> Option<CdpSessionId> {
        Some(self.rows.get_key_value(id)?.0.clone())
    }

    pub(crate) fn watch_of(&self, target: &TargetId) -> Option<CdpSessionId> {
        self.watches.get(target).cloned()
    }

    pub(crate) fn children(&self, parent: &CdpSessionId) -> Vec<CdpSessionId> {
        self.by_parent.keys(parent)
    }

    pub(crate) fn interceptors(&self) -> Vec<CdpSessionId> {
        self.by_client.all_keys()
    }

    pub(crate) fn interceptors_of(&self, client: &CdpSessionId) -> Vec<CdpSessionId> {
        self.by_client.keys(client)
    }

    pub(crate) fn intercepts(&self, client: &CdpSessionId, target: &TargetId) -> bool {
        self.by_client
            .iter(client)
            .any(|(_, intercepted)| intercepted == target)
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }
}
