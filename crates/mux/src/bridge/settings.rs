//! The calls of one view that stay in force: which events it hears, and what a new real session must be told.

use serde_json::value::RawValue;

use crate::wire::object::{Object, object};

const MOST_BYTES: usize = 8 << 20;
/// In these, a method whose name starts with `set` or `emulate` changes the session and not the page.
const DOMAINS: [&str; 5] = ["Emulation", "Network", "Page", "Runtime", "Target"];
/// These add to one another, where the others replace their like.
const CUMULATIVE: [&str; 4] = [
    "Page.addScriptToEvaluateOnNewDocument",
    "Page.removeScriptToEvaluateOnNewDocument",
    "Runtime.addBinding",
    "Runtime.removeBinding",
];

#[derive(Default)]
pub(super) struct Settings(Vec<(String, Vec<u8>)>);

pub(super) fn is_switch_off(method: &str, params: &[u8]) -> bool {
    let key = match method {
        "Target.setAutoAttach" => "autoAttach",
        "Emulation.setFocusEmulationEnabled"
        | "Page.setInterceptFileChooserDialog"
        | "Page.setLifecycleEventsEnabled" => "enabled",
        _ => return false,
    };
    serde_json::from_slice::<Object>(params).is_ok_and(|params| params.get(key) == Some(false))
}

impl Settings {
    /// Gives whether the call turns on something that was off.
    pub(super) fn record(&mut self, method: &str, params: &[u8]) -> bool {
        let (domain, name) = method.split_once('.').unwrap_or_default();
        let undone = match name {
            "disable" => Some(format!("{domain}.enable")),
            "stopScreencast" => Some("Page.startScreencast".to_owned()),
            _ if is_switch_off(method, params) => Some(method.to_owned()),
            _ => name
                .strip_prefix("clear")
                .map(|what| format!("{domain}.set{what}")),
        };
        if let Some(undone) = undone {
            self.0.retain(|(known, _)| *known != undone);
            return false;
        }
        let sets = DOMAINS.contains(&domain)
            && ["set", "emulate"].iter().any(|verb| name.starts_with(verb))
            && name != "setDocumentContent";
        let lasts = sets || name == "enable" || name == "startScreencast";
        let adds = CUMULATIVE.contains(&method)
            && self
                .0
                .iter()
                .map(|(_, params)| params.len() + 64)
                .sum::<usize>()
                < MOST_BYTES;
        match self
            .0
            .iter_mut()
            .find(|(known, _)| lasts && known == method)
        {
            Some((_, old)) => *old = params.to_vec(),
            None if lasts || adds => {
                self.0.push((method.to_owned(), params.to_vec()));
                return true;
            }
            None => {}
        }
        false
    }

    pub(super) fn get(&self, method: &str) -> Option<&[u8]> {
        self.0
            .iter()
            .find(|(known, _)| known == method)
            .map(|(_, params)| &params[..])
    }

    pub(super) fn domains(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter_map(|(method, _)| method.strip_suffix(".enable"))
    }

    pub(super) fn auto_attaches(&self) -> bool {
        self.get("Target.setAutoAttach").is_some()
    }

    pub(super) fn hears(&self, event: &str) -> bool {
        match event.split_once('.').unwrap_or_default() {
            (_, "screencastFrame") => self.get("Page.startScreencast").is_some(),
            (_, "bindingCalled") => self.get("Runtime.addBinding").is_some(),
            ("Inspector" | "Input" | "Emulation", _) | (_, "fileChooserOpened") => true,
            (domain, _) => self.domains().any(|enabled| enabled == domain),
        }
    }

    pub(super) fn replay(&self) -> impl Iterator<Item = Object> {
        self.0.iter().map(
            |(method, params)| object! {"method": method, "params": serde_json::from_slice::<&RawValue>(params).ok()},
        )
    }
}
