//! A map of maps, for finding one lease's or one target's rows without looking at anybody else's.

use std::collections::BTreeMap;

/// Holds no empty group. With no value type it is an index from each group to its keys.
pub(crate) struct Grouped<G, K, V = ()>(BTreeMap<G, BTreeMap<K, V>>);

impl<G, K, V> Default for Grouped<G, K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<G: Ord, K: Ord + Clone, V> Grouped<G, K, V> {
    /// Gives the value that the key had before.
    pub(crate) fn insert(&mut self, group: G, key: K, value: V) -> Option<V> {
        self.0.entry(group).or_default().insert(key, value)
    }

    pub(crate) fn remove(&mut self, group: &G, key: &K) -> Option<V> {
        let members = self.0.get_mut(group)?;
        let value = members.remove(key);
        if members.is_empty() {
            self.0.remove(group);
        }
        value
    }

    pub(crate) fn remove_group(&mut self, group: &G) -> BTreeMap<K, V> {
        self.0.remove(group).unwrap_or_default()
    }

    pub(crate) fn get(&self, group: &G, key: &K) -> Option<&V> {
        self.0.get(group)?.get(key)
    }

    pub(crate) fn get_mut(&mut self, group: &G, key: &K) -> Option<&mut V> {
        self.0.get_mut(group)?.get_mut(key)
    }

    pub(crate) fn values_mut(&mut self, group: &G) -> impl Iterator<Item = &mut V> {
        self.0
            .get_mut(group)
            .into_iter()
            .flat_map(BTreeMap::values_mut)
    }

    /// How many keys one group has.
    pub(crate) fn count(&self, group: &G) -> usize {
        self.0.get(group).map_or(0, BTreeMap::len)
    }

    /// How many keys all groups have.
    pub(crate) fn len(&self) -> usize {
        self.0.values().map(BTreeMap::len).sum()
    }

    /// The group's keys in order, as a copy so that the caller may change the table while it goes through them.
    pub(crate) fn keys(&self, group: &G) -> Vec<K> {
        self.iter(group).map(|(key, _)| key.clone()).collect()
    }

    /// The keys of all groups, likewise.
    pub(crate) fn all_keys(&self) -> Vec<K> {
        self.0.values().flat_map(BTreeMap::keys).cloned().collect()
    }

    pub(crate) fn iter<'a>(
        &'a self,
        group: &G,
    ) -> impl Iterator<Item = (&'a K, &'a V)> + use<'a, G, K, V> {
        self.0.get(group).into_iter().flatten()
    }
}

/// Lists `root` and everything below it, each parent before its children. It does not recurse, since clients and pages
/// choose how deep their trees are.
pub(crate) fn subtree<T>(root: T, children: impl Fn(&T) -> Vec<T>) -> Vec<T> {
    let mut found = vec![root];
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children(parent));
        next += 1;
    }
    found
}
