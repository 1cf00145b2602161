//! What the host tells the multiplexer about its browser.

use std::path::PathBuf;

/// What the multiplexer must know about its browser and its daemon.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Counts daemon runs. Each run uses its own request ids, since Chrome may still answer the last run's.
    pub run: u32,
    /// Whether a person can see the browser's windows.
    pub headed: bool,
    /// Whether minimising a window gives the keyboard back to the one that had it before.
    pub minimising_returns_focus: bool,
    /// The page that stays in front of the agents' tabs in a headed window, and belongs to no lease.
    pub card_url: String,
    /// Where Chrome puts downloads until they are delivered.
    pub staging_dir: PathBuf,
    /// The hosts and ports of tabmux's own pages, which leases may not open. An empty host is loopback, and
    /// `*` is any IP address.
    pub own_addresses: Vec<(String, u16)>,
    /// Set if this is the person's everyday Chrome.
    pub mine: Option<Way>,
}

/// How the everyday Chrome is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Way {
    Extension,
    /// The switch at chrome://inspect/#remote-debugging.
    Inspect,
}
