//! One row of `tabmux list`: a lease, with the launches that are part of it.

use std::collections::BTreeSet;

use tabmux_api::types::{BrowserView, LeaseView};

use crate::cli::output::{self, printable, word};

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

    pub fn row(&self) -> [String; 10] {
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
            output::lease_name(&settings.session, settings.label.as_ref()),
            settings.host.clone().unwrap_or_default(),
            settings
                .folder
                .as_deref()
                .map(output::folder)
                .unwrap_or_default(),
            self.states().join(","),
            idle,
            self.leases()
                .map(|lease| lease.tabs)
                .sum::<usize>()
                .to_string(),
            memory
                .map(|megabytes| format!("{megabytes} MB"))
                .unwrap_or_default(),
            output::sites(&self.lease.sites),
            page.map(|page| page.url.clone()).unwrap_or_default(),
        ]
        .map(|cell| {
            if cell.is_empty() {
                "-".to_owned()
            } else {
                printable(&cell)
            }
        })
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

    /// What would make the row too wide.
    pub fn details(&self) -> String {
        let lease = self.lease;
        let settings = &lease.settings;
        let mut parts = Vec::from_iter(settings.purpose.clone());
        if let Some(subagent) = &settings.subagent {
            parts.push(format!("subagent {}", subagent.id));
        }
        if lease.principal != "local" {
            parts.push(lease.principal.clone());
        }
        parts.extend(settings.origin.clone());
        parts.extend(lease.owner_pid.map(|pid| format!("owner {pid}")));
        if settings.only.is_empty() {
            parts.push(format!(
                "{} jar",
                word(&self.launches.last().unwrap_or(&lease).settings.jar)
            ));
        } else {
            parts.push("fenced".to_owned());
        }
        parts.push(output::count(
            self.leases().map(|lease| lease.connections).sum(),
            "client",
        ));
        if settings.record {
            parts.push("recorded".to_owned());
        }
        parts.join(" · ")
    }
}
