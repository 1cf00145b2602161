//! One row of `tabmux list`: a lease, with the launches that are part of it.

use std::collections::BTreeSet;

use tabmux_api::types::{BrowserView, LeaseView};

use crate::cli::output::{self, word};

/// What tells agents apart comes first, since a narrow terminal wraps the rest.
pub const HEADINGS: [&str; 15] = [
    "ID", "SESSION", "HOST", "FOLDER", "STATE", "IDLE", "MEMORY", "SITES", "PAGE", "TABS",
    "CLIENTS", "JAR", "OWNER", "ORIGIN", "PURPOSE",
];

/// A cell is empty if there is nothing to say.
pub type Row = [String; HEADINGS.len()];

pub struct Agent<'a> {
    lease: &'a LeaseView,
    launches: Vec<&'a LeaseView>,
}

impl<'a> Agent<'a> {
    /// The agents that are shown under this browser. One that has launched a browser is shown under its latest.
    pub fn all_in(browser: &BrowserView, all: &'a [BrowserView]) -> Vec<Self> {
        let mut leases: Vec<_> = all.iter().flat_map(|browser| &browser.leases).collect();
        leases.sort_by_key(|lease| lease.id);
        let mut agents: Vec<Self> = Vec::new();
        for lease in leases {
            match agents
                .iter_mut()
                .find(|agent| Some(agent.lease.id) == lease.part_of)
            {
                Some(agent) => agent.launches.push(lease),
                None => agents.push(Self {
                    lease,
                    launches: Vec::new(),
                }),
            }
        }
        agents.retain(|agent| {
            let latest = agent.launches.last().unwrap_or(&agent.lease);
            browser.leases.iter().any(|lease| lease.id == latest.id)
        });
        agents
    }

    pub fn leases(&self) -> impl Iterator<Item = &LeaseView> {
        std::iter::once(self.lease).chain(self.launches.iter().copied())
    }

    pub fn row(&self) -> Row {
        let settings = &self.lease.settings;
        let mut idle = match self
            .leases()
            .map(|lease| lease.idle_seconds)
            .min()
            .unwrap_or_default()
        {
            seconds @ ..120 => format!("{seconds}s"),
            seconds => format!("{}m", seconds / 60),
        };
        if self.lease.held_until.is_some() {
            idle += " (held)";
        }
        let memory = self
            .leases()
            .filter_map(|lease| lease.memory_mb)
            .reduce(u64::saturating_add);
        let pages = self.leases().flat_map(|lease| &lease.pages);
        let page = pages.filter(|page| page.present).last();
        [
            self.lease.id.to_string(),
            self.session(),
            settings.host.clone().unwrap_or_default(),
            settings
                .folder
                .as_deref()
                .map(output::folder)
                .unwrap_or_default(),
            self.states().join(","),
            idle,
            memory
                .map(|megabytes| format!("{megabytes} MB"))
                .unwrap_or_default(),
            output::sites(&self.lease.sites),
            page.map(|page| page.url.clone()).unwrap_or_default(),
            self.leases()
                .map(|lease| lease.tabs)
                .sum::<usize>()
                .to_string(),
            self.leases()
                .map(|lease| lease.connections)
                .sum::<usize>()
                .to_string(),
            self.jar(),
            self.lease
                .owner_pid
                .map(|pid| pid.to_string())
                .unwrap_or_default(),
            self.origin(),
            settings.purpose.clone().unwrap_or_default(),
        ]
    }

    /// A subagent's id is mostly its label too.
    fn session(&self) -> String {
        let settings = &self.lease.settings;
        let name = output::lease_name(&settings.session, settings.label.as_ref());
        match &settings.subagent {
            Some(subagent) if subagent.parent != settings.session => {
                format!("{name}, subagent of {}", subagent.parent)
            }
            Some(subagent) if Some(&subagent.id) == settings.label.as_ref() => {
                format!("{} (subagent {})", settings.session, subagent.id)
            }
            Some(subagent) => format!("{name}, subagent {}", subagent.id),
            None => name,
        }
    }

    fn jar(&self) -> String {
        let settings = &self.launches.last().unwrap_or(&self.lease).settings;
        if settings.only.is_empty() {
            word(&settings.jar)
        } else {
            "fenced".to_owned()
        }
    }

    fn origin(&self) -> String {
        let place = self.lease.settings.origin.as_deref().unwrap_or_default();
        if self.lease.principal == "local" {
            place.to_owned()
        } else {
            format!("{} {place}", self.lease.principal)
        }
    }

    fn states(&self) -> Vec<String> {
        let mut states = BTreeSet::new();
        for lease in self.leases() {
            if lease.ask.is_some() {
                states.insert("asking".to_owned());
            }
            if lease.controlled {
                states.insert("controlled".to_owned());
            }
            states.extend(
                lease
                    .pages
                    .iter()
                    .filter_map(|page| page.trouble.as_ref().map(word)),
            );
        }
        states.into_iter().collect()
    }
}
