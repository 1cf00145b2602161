//! What to make of a key in the config file that is no setting.
//!
//! Most such keys get a warning. One that looks like a site rule is worse: the person believes that a site is
//! protected, and it is not.

use std::path::Path;

use serde_json::{Map, Value};
use toml::Table;

use crate::spelling;

const SITE_RULES: [&str; 3] = ["allowed_sites", "denied_sites", "confirm_logins"];
/// The one table whose keys are fixed.
const SECTION: &str = "socket_forwarding";
/// A key this few typing errors away from a rule's name is taken for that rule.
const MOST_TYPOS: usize = 3;
/// Words that begin the name of a rule, each with the rule that it suggests.
const VERBS: [(&str, &str); 13] = [
    ("disallow", "denied_sites"),
    ("deny", "denied_sites"),
    ("denied", "denied_sites"),
    ("block", "denied_sites"),
    ("blacklist", "denied_sites"),
    ("forbid", "denied_sites"),
    ("exclude", "denied_sites"),
    ("banned", "denied_sites"),
    ("never", "denied_sites"),
    ("allow", "allowed_sites"),
    ("whitelist", "allowed_sites"),
    ("permit", "allowed_sites"),
    ("only", "allowed_sites"),
];
const NOUNS: [&str; 7] = ["site", "host", "domain", "url", "origin", "login", "list"];

/// A warning for each key that is not among the `known` ones.
pub(super) fn warnings(given: &Table, known: &Map<String, Value>, file: &Path) -> Vec<String> {
    let mut known_names: Vec<String> = known.keys().cloned().collect();
    if let Some(Value::Object(section)) = known.get(SECTION) {
        known_names.extend(section.keys().map(|key| format!("{SECTION}.{key}")));
    }
    let mut entries = given.clone();
    if let Some(toml::Value::Table(section)) = given.get(SECTION) {
        for (key, value) in section {
            entries.insert(format!("{SECTION}.{key}"), value.clone());
        }
    }

    let file = file.display();
    let mut warnings = Vec::new();
    for (key, value) in entries {
        if known_names.contains(&key) {
            continue;
        }
        if let toml::Value::Table(table) = value
            && table.keys().any(|inner| known_names.contains(inner))
        {
            warnings.push(format!(
                "the keys under [{key}] in {file} are ignored. Remove that heading."
            ));
            continue;
        }
        let nearest =
            spelling::nearest(&key, known_names.iter().map(String::as_str)).unwrap_or_default();
        warnings.push(format!(
            "unknown key {key:?} in {file} is ignored. The nearest known key is {nearest:?}."
        ));
    }
    warnings
}

/// Says which key looks like a site rule but is misspelt or misplaced, if any does.
pub(super) fn doubtful_site_rule(given: &Table, file: &Path) -> Option<String> {
    let file = file.display();
    for (key, value) in given {
        if SITE_RULES.contains(&key.as_str()) {
            continue;
        }
        if let Some(rule) = rule_meant_by(key) {
            return Some(format!(
                "{file} has the key {key:?}, which looks like {rule:?} misspelt"
            ));
        }
        if let Some(inner) = rule_within(key, value) {
            return Some(format!(
                "{file} has {inner:?} below [{key}], where it is no site rule; those go above every [heading]"
            ));
        }
    }
    None
}

/// A key at any depth within the value of `key` that looks like a site rule.
fn rule_within<'a>(key: &str, value: &'a toml::Value) -> Option<&'a str> {
    match value {
        toml::Value::Array(items) => items.iter().find_map(|item| rule_within(key, item)),
        toml::Value::Table(table) => {
            for (inner, value) in table {
                // An account may be called anything. Only a key with the very name of a rule is doubted there.
                let is_rule = if key == "accounts" {
                    SITE_RULES.contains(&inner.as_str())
                } else {
                    rule_meant_by(inner).is_some()
                        || rule_meant_by(&format!("{key}{inner}")).is_some()
                };
                if is_rule {
                    return Some(inner);
                }
                if let Some(deeper) = rule_within(inner, value) {
                    return Some(deeper);
                }
            }
            None
        }
        _ => None,
    }
}

fn rule_meant_by(key: &str) -> Option<&'static str> {
    let letters = key
        .to_lowercase()
        .replace(|c: char| !c.is_alphanumeric(), "");
    for rule in SITE_RULES {
        if strsim::damerau_levenshtein(&letters, &rule.replace('_', "")) <= MOST_TYPOS {
            return Some(rule);
        }
    }
    let has_noun = NOUNS.iter().any(|noun| letters.contains(noun));
    for (verb, rule) in VERBS {
        let is_verb_alone = letters
            .strip_prefix(verb)
            .is_some_and(|ending| ["", "d", "ed"].contains(&ending));
        if is_verb_alone || has_noun && letters.contains(verb) {
            return Some(rule);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::config::Config;

    fn has_rules(text: &str) -> bool {
        let (config, _) = Config::parse(text, "/c/config.toml".as_ref()).unwrap();
        config.rules().is_ok()
    }

    #[test]
    fn a_misspelt_or_misplaced_rule_leaves_the_rules_unknown() {
        let texts = [
            "denied_site = ['bank.test']",
            "Denied_Sites = ['bank.test']",
            "denied-sites = ['bank.test']",
            "deniedSites = ['bank.test']",
            "dneied_sites = ['bank.test']",
            "deny = ['bank.test']",
            "sites_denied = ['bank.test']",
            "blocked_domains = ['bank.test']",
            "denylist = ['bank.test']",
            "allow_sites = ['work.test']",
            "whitelist = ['work.test']",
            "denied_sites = []\ndenied_hosts = ['bank.test']",
            "[socket_forwarding]\ndenied_sites = ['bank.test']",
            "[logins]\nallowed_site = ['work.test']",
            "[sites]\ndenied = ['bank.test']",
            "[accounts]\ndenied_sites = 'bank.test'",
            "[[rules]]\ndenied_sites = ['bank.test']",
            "[a.b.c]\ndenied_sites = ['bank.test']",
        ];
        for text in texts {
            assert!(!has_rules(text), "{text}");
        }
    }

    #[test]
    fn other_unknown_keys_leave_them_in_force() {
        let texts = [
            "denied_sites = ['bank.test']\nallowed_sites = ['work.test']",
            "# denied_site = ['bank.test']",
            "linger_secs = 1",
            "allow_unproxied = true",
            "[accounts]\nblocked = 'Profile 1'",
        ];
        for text in texts {
            assert!(has_rules(text), "{text}");
        }
    }

    #[test]
    fn no_setting_is_taken_for_a_rule() {
        for (key, value) in Config::default().entries() {
            assert_eq!(
                rule_meant_by(&key).is_some(),
                SITE_RULES.contains(&key.as_str()),
                "{key}"
            );
            for inner in value.as_object().into_iter().flat_map(Map::keys) {
                assert_eq!(
                    rule_meant_by(&format!("{key}{inner}")),
                    None,
                    "{key}.{inner}"
                );
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..Default::default() })]

        #[test]
        fn any_slip_of_the_finger_in_a_rule_is_noticed(rule in 0..2_usize, at in 0..12_usize, typed in "[a-zA-Z_-]{0,2}") {
            let mut key = SITE_RULES[rule].to_owned();
            key.replace_range(at..=at, &typed);
            prop_assert_eq!(has_rules(&format!("{key} = ['bank.test']")), key == SITE_RULES[rule]);
        }
    }
}
