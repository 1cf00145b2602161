//! What the host tells the multiplexer about a lease.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The cookies and storage that a lease uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Jar {
    /// The browser's own.
    Shared,
    /// A browser context of the lease's own.
    Private,
}

/// What a lease may do.
#[derive(Clone)]
pub struct LeaseTerms {
    pub jar: Jar,
    /// Whether its holder may name files on the browser's machine.
    pub local: bool,
    /// Whether its holder's files are on another machine, to and from which the host carries them.
    pub linked: bool,
    /// Whether the tabs that the person opens join it.
    pub adopts: bool,
    pub max_tabs: usize,
    /// Whether its first client finds a blank tab.
    pub first_tab: bool,
    pub fence: Option<Fence>,
    /// In the everyday Chrome: which hosts its tabs may not be at, and the name of its tab group.
    pub bounds: Option<Objection>,
    pub title: String,
}

impl LeaseTerms {
    /// Those of a lease with no rights and no limits.
    pub fn new(jar: Jar) -> Self {
        Self {
            jar,
            local: false,
            linked: false,
            adopts: false,
            max_tabs: usize::MAX,
            first_tab: false,
            fence: None,
            bounds: None,
            title: String::new(),
        }
    }
}

/// Says why a host is outside the fence, if it is.
pub type Objection = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// Only for a lease with a private jar, since the shared one has no proxy of its own.
#[derive(Clone)]
pub struct Fence {
    /// The filtering proxy, on loopback.
    pub port: u16,
    pub objection: Objection,
}
