//! The calls of one view that stay in force: which events it hears, and what a new real session must be told.

use serde_json::value::RawValue;

use crate::wire::object::{Object, object};

pub(super) const START_SCREENCAST: &str = "Page.startScreencast";
pub(super) const STOP_SCREENCAST: &str = "Page.stopScreencast";

/// In these, a method whose name starts with `set` or `emulate` changes the session and not the page.
const DOMAINS: [&str; 5] = ["Emulation", "Network", "Page", "Runtime", "Target"];
/// These add to one another, where the others replace their like.
const CUMULATIVE: [&str; 4] = [
    "Page.addScriptToEvaluateOnNewDocument",
    "Page.removeScriptToEvaluateOnNewDocument",
    "Runtime.addBinding",
    "Runtime.removeBinding",
];

/// In the order in which they were first made.
#[derive(Default)]
pub(super) struct Settings(Vec<Setting>);

struct Setting {
    method: String,
    params: Vec<u8>,
}

impl Settings {
    pub(super) fn record(&mut self, method: &str, params: &[u8]) {
        if let Some(undone) = undone_by(method, params).or_else(|| cleared_by(method)) {
            self.0.retain(|setting| setting.method != undone);
            return;
        }
        if !is_kept(method) {
            return;
        }
        let earlier = self.0.iter_mut().find(|setting| setting.method == method);
        match earlier {
            Some(setting) if replaces_its_like(method) => setting.params = params.to_vec(),
            _ => self.0.push(Setting {
                method: method.to_owned(),
                params: params.to_vec(),
            }),
        }
    }

    /// The size of each setting that would still be kept after a call of this method.
    pub(super) fn sizes_besides(&self, method: &str) -> impl Iterator<Item = usize> {
        let replaced = if replaces_its_like(method) {
            method
        } else {
            ""
        };
        let staying = self
            .0
            .iter()
            .filter(move |setting| setting.method != replaced);
        staying.map(|setting| setting.params.len())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The params with which the method was called, if that call is in force.
    pub(super) fn get(&self, method: &str) -> Option<&[u8]> {
        let setting = self.0.iter().find(|setting| setting.method == method)?;
        Some(&setting.params)
    }

    /// The domains that are enabled.
    pub(super) fn domains(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter_map(|setting| setting.method.strip_suffix(".enable"))
    }

    pub(super) fn auto_attaches(&self) -> bool {
        self.get("Target.setAutoAttach").is_some()
    }

    pub(super) fn hears(&self, event: &str) -> bool {
        match event.split_once('.').unwrap_or_default() {
            (_, "screencastFrame") => self.get(START_SCREENCAST).is_some(),
            (_, "bindingCalled") => self.get("Runtime.addBinding").is_some(),
            ("Inspector" | "Input" | "Emulation", _) | (_, "fileChooserOpened") => true,
            (domain, _) => self.domains().any(|enabled| enabled == domain),
        }
    }

    /// The calls that give a new session these settings.
    pub(super) fn replay(&self) -> impl Iterator<Item = Object> {
        self.0.iter().map(|setting| {
            // The params were checked when they came from the client.
            let params = serde_json::from_slice::<&RawValue>(&setting.params).ok();
            object! {"method": setting.method, "params": params}
        })
    }
}

/// Whether a call of this method may have to be made again on a new session.
pub(super) fn is_kept(method: &str) -> bool {
    CUMULATIVE.contains(&method) || replaces_its_like(method)
}

/// The method whose effect this call switches off, if it is such a call.
pub(super) fn undone_by(method: &str, params: &[u8]) -> Option<String> {
    if let Some(domain) = method.strip_suffix(".disable") {
        return Some(format!("{domain}.enable"));
    }
    let switch = match method {
        STOP_SCREENCAST => return Some(START_SCREENCAST.to_owned()),
        "Target.setAutoAttach" => "autoAttach",
        "Emulation.setFocusEmulationEnabled"
        | "Page.setInterceptFileChooserDialog"
        | "Page.setLifecycleEventsEnabled" => "enabled",
        _ => return None,
    };
    if Object::parse_or_empty(params).get(switch) == Some(false) {
        Some(method.to_owned())
    } else {
        None
    }
}

/// `Domain.setThing`, for a `Domain.clearThing`.
fn cleared_by(method: &str) -> Option<String> {
    let (domain, thing) = method.split_once(".clear")?;
    Some(format!("{domain}.set{thing}"))
}

/// Whether the call stays in force until the same method is called again.
fn replaces_its_like(method: &str) -> bool {
    let (domain, name) = method.split_once('.').unwrap_or_default();
    match name {
        "enable" | "startScreencast" => true,
        "setDocumentContent" => false,
        _ => DOMAINS.contains(&domain) && (name.starts_with("set") || name.starts_with("emulate")),
    }
}
