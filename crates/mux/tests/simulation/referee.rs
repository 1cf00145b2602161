//! Knows whose everything really is, and fails at the first message or effect that crosses a lease.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::chrome::{Chrome, DEFAULT_CONTEXT, Effect};

/// The owner of what no lease may see.
pub const PERSON: i64 = 0;

#[derive(Default)]
pub struct Referee {
    /// Outlives the targets, since news of them may too.
    families: BTreeMap<String, String>,
    /// By family or context. A blank tab or a context goes to the first lease that hears of it.
    owners: BTreeMap<String, i64>,
    /// What its owner has asked to be rid of.
    pub doomed: BTreeSet<String>,
    pub sharing: BTreeSet<i64>,
    pub ended: BTreeSet<i64>,
}

pub fn url_of(owner: i64, serial: u32) -> String {
    format!("http://{owner}.test/{serial}")
}

impl Referee {
    fn key<'a>(&'a self, id: &'a str) -> &'a str {
        self.families.get(id).map_or(id, String::as_str)
    }

    pub fn owner(&self, id: &str) -> Option<i64> {
        self.owners.get(self.key(id)).copied()
    }

    pub fn claim(&mut self, id: &str, lease: i64) {
        if id == DEFAULT_CONTEXT {
            return assert!(
                self.sharing.contains(&lease),
                "private lease {lease} reached the shared jar"
            );
        }
        let owner = *self.owners.entry(self.key(id).to_owned()).or_insert(lease);
        assert_eq!(
            owner, lease,
            "lease {lease} reached {id}, which is {owner}'s"
        );
    }

    /// Call after anything has happened in Chrome.
    pub fn follow(&mut self, chrome: &mut Chrome) {
        for (id, target) in &chrome.targets {
            if !self.families.contains_key(id) {
                self.families.insert(id.clone(), target.family.clone());
            }
        }
        for effect in chrome.effects.drain(..).collect::<Vec<_>>() {
            match effect {
                Effect::Created { page, url } => {
                    if let Some((owner, _)) = url
                        .strip_prefix("http://")
                        .and_then(|rest| rest.split_once('.'))
                    {
                        self.claim(&page, owner.parse().unwrap());
                        self.claim(&chrome.targets[&page].context, owner.parse().unwrap());
                    }
                }
                Effect::Touched { id, by } => self.claim(&id, by),
                Effect::Removed(id) => {
                    let allowed = self
                        .owner(&id)
                        .is_none_or(|owner| self.ended.contains(&owner));
                    assert!(
                        allowed || self.doomed.contains(&id),
                        "{id} was removed behind its owner's back"
                    );
                }
            }
        }
    }

    /// Checks a message to a client, and gives the targets and contexts that it names.
    pub fn overhear(&mut self, lease: i64, message: &Value) -> Vec<String> {
        let text = message.to_string();
        let words = text
            .split(['"', '/'])
            .filter(|word| word.starts_with("tgt-") || word.starts_with("ctx-"));
        words
            .inspect(|id| self.claim(id, lease))
            .map(str::to_owned)
            .collect()
    }
}
