//! The record of the permissions that clients have set, and the calls that bring Chrome in line with it.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    grouped::Grouped,
    ids::{CdpSessionId, ContextId, LeaseId},
    wire::object::{Object, object},
};

#[derive(Clone)]
pub(super) struct Entry {
    pub session: CdpSessionId,
    /// `None` is the shared jar.
    pub context: Option<ContextId>,
    /// `None` is every origin.
    pub origin: Option<String>,
    pub change: Change,
    /// False until Chrome has found the call valid.
    pub accepted: bool,
}

#[derive(Clone)]
pub(super) enum Change {
    /// `Browser.grantPermissions`, which also denies all that it does not name.
    Grant(BTreeSet<String>),
    /// `Browser.setPermission`, with these params.
    Set(Object),
}

/// Each lease's entries, by a number that grows with time.
#[derive(Default)]
pub(super) struct Ledger(Grouped<LeaseId, u64, Entry>);

impl Entry {
    /// Whether `old` is in force, is the same session's, and has no effect after this one.
    pub(super) fn replaces(&self, old: &Self) -> bool {
        let same_place = old.context == self.context && old.origin == self.origin;
        old.accepted
            && old.session == self.session
            && same_place
            && self.change.replaces(&old.change)
    }
}

impl Change {
    /// The method and params that make this change for an origin, or for all.
    pub(super) fn to_call(&self, origin: Option<&str>) -> (&'static str, Object) {
        match self {
            Self::Grant(names) => (
                "Browser.grantPermissions",
                object! {"permissions": names, "origin": origin},
            ),
            Self::Set(params) => (
                "Browser.setPermission",
                params.clone().with("origin", &origin),
            ),
        }
    }

    /// Whether nothing of `earlier` is left after this change to the same origin.
    fn replaces(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Grant(_), _) => true,
            (Self::Set(_), Self::Grant(_)) => false,
            (Self::Set(new), Self::Set(old)) => {
                let subject = |params: &Object| params.clone().with("setting", &()).to_vec();
                subject(new) == subject(old)
            }
        }
    }
}

impl Ledger {
    pub(super) fn add(&mut self, lease: LeaseId, serial: u64, entry: Entry) {
        self.0.insert(lease, serial, entry);
    }

    /// Puts an entry in force, and drops those of its session that it replaces. False if it has been removed meanwhile.
    pub(super) fn accept(&mut self, lease: LeaseId, serial: u64) -> bool {
        let Some(mut new) = self.0.remove(&lease, &serial) else {
            return false;
        };
        self.remove_where(lease, |old| new.replaces(old));
        new.accepted = true;
        self.0.insert(lease, serial, new);
        true
    }

    pub(super) fn remove(&mut self, lease: LeaseId, serial: u64) {
        self.0.remove(&lease, &serial);
    }

    /// Gives the contexts that have lost an entry.
    pub(super) fn remove_where(
        &mut self,
        lease: LeaseId,
        doomed: impl Fn(&Entry) -> bool,
    ) -> BTreeSet<Option<ContextId>> {
        let picked = self.0.iter(&lease).filter(|(_, entry)| doomed(entry));
        let serials: Vec<u64> = picked.map(|(serial, _)| *serial).collect();
        let mut contexts = BTreeSet::new();
        for serial in serials {
            if let Some(entry) = self.0.remove(&lease, &serial) {
                contexts.insert(entry.context);
            }
        }
        contexts
    }

    /// The lease's entries, oldest first.
    pub(super) fn of(&self, lease: LeaseId) -> impl Iterator<Item = &Entry> {
        self.0.iter(&lease).map(|(_, entry)| entry)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// What to tell Chrome of one origin, or with `None` of all, so that no lease's grant denies another's.
    ///
    /// `leases` are the context's users, each with whether its entries for every origin count for this one.
    pub(super) fn changes_for(
        &self,
        context: &Option<ContextId>,
        origin: Option<&str>,
        leases: &BTreeMap<LeaseId, bool>,
    ) -> Vec<Change> {
        let mut granted: Option<BTreeSet<String>> = None;
        let mut singles = Vec::new();
        for (&lease, &with_general) in leases {
            let in_force = || {
                self.of(lease)
                    .filter(|entry| entry.accepted && entry.context == *context)
            };
            // In Chrome, what is set for one origin wins over what is set for all.
            let mut entries = Vec::new();
            if with_general {
                entries.extend(in_force().filter(|entry| entry.origin.is_none()));
            }
            entries.extend(in_force().filter(|entry| entry.origin.as_deref() == origin));
            // A grant overrides all that its lease has set before it.
            for entry in entries.into_iter().rev() {
                match &entry.change {
                    Change::Set(_) => singles.push(entry.change.clone()),
                    Change::Grant(names) => {
                        granted
                            .get_or_insert_default()
                            .extend(names.iter().cloned());
                        break;
                    }
                }
            }
        }
        let mut changes = Vec::new();
        changes.extend(granted.map(Change::Grant));
        changes.extend(singles.into_iter().rev());
        changes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is a lease, an origin (`*` for all), and names to grant or one `name=setting`.
    fn changes_at_origin_a(steps: &[(i64, &str, &str)], covered: &[i64]) -> String {
        let mut ledger = Ledger::default();
        let mut leases = BTreeMap::new();
        for (serial, &(lease, origin, what)) in steps.iter().enumerate() {
            let change = match what.split_once('=') {
                Some((name, setting)) => {
                    Change::Set(object! {"permission": name, "setting": setting})
                }
                None => Change::Grant(what.split('+').map(str::to_owned).collect()),
            };
            let origin = if origin == "*" {
                None
            } else {
                Some(origin.to_owned())
            };
            let entry = Entry {
                session: "S".into(),
                context: None,
                origin,
                change,
                accepted: false,
            };
            ledger.add(LeaseId(lease), serial as u64, entry);
            assert!(ledger.accept(LeaseId(lease), serial as u64));
            leases.insert(LeaseId(lease), covered.contains(&lease));
        }
        let mut words = Vec::new();
        for change in ledger.changes_for(&None, Some("a"), &leases) {
            words.push(match change {
                Change::Grant(names) => Vec::from_iter(names).join("+"),
                Change::Set(params) => {
                    let name: String = params.get("permission").unwrap();
                    let setting: String = params.get("setting").unwrap();
                    format!("{name}={setting}")
                }
            });
        }
        words.join(" ")
    }

    #[test]
    fn leases_add_to_each_other_and_each_overrides_itself() {
        for (steps, covered, expected) in [
            (&[(1, "a", "geo"), (1, "a", "cam")][..], &[][..], "cam"),
            (&[(1, "a", "geo"), (2, "a", "cam")], &[], "cam+geo"),
            (&[(1, "a", "geo=on"), (2, "a", "cam")], &[], "cam geo=on"),
            (&[(1, "a", "geo=on"), (1, "a", "cam")], &[], "cam"),
            (&[(1, "a", "geo=on"), (1, "a", "geo=off")], &[], "geo=off"),
            (
                &[(1, "a", "geo=on"), (1, "a", "cam=on")],
                &[],
                "geo=on cam=on",
            ),
            (&[(1, "b", "geo")], &[], ""),
            (&[(1, "*", "geo")], &[], ""),
            (&[(1, "*", "geo")], &[1], "geo"),
            (&[(1, "a", "cam"), (1, "*", "geo")], &[1], "cam"),
            (&[(1, "a", "cam=on"), (1, "*", "geo")], &[1], "geo cam=on"),
        ] {
            assert_eq!(changes_at_origin_a(steps, covered), expected, "{steps:?}");
        }
    }
}
