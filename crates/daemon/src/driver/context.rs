//! What a multiplexer is built from.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use tabmux_mux::{LeaseId, LeaseTerms, Mux, Settings, Usage, Way};
use tokio::sync::mpsc;

use super::{Holdings, MuxDriver, Notices};
use crate::writes::{Change, Pending, Writer};

/// What all drivers of one daemon share.
pub struct DriverContext {
    pub own_addresses: Vec<(String, u16)>,
    pub command_log_size: u16,
    pub max_backlog_bytes: usize,
    pub writer: Writer,
    /// How many multiplexers have taken over running Chromes in this home. Each daemon counts as one.
    pub run: AtomicU32,
    /// Each new driver is sent here, with the receiver of its notices.
    pub new_drivers: mpsc::UnboundedSender<(Arc<MuxDriver>, Notices)>,
}

/// What a driver is connected to.
pub enum Upstream {
    /// A Chrome that tabmux started.
    Launched {
        headed: bool,
        usage: Usage,
        card_url: String,
        staging_dir: PathBuf,
        /// The folder that takes the place of the person's Downloads folder.
        downloads_dir: Option<PathBuf>,
    },
    /// A profile of the everyday Chrome.
    Mine(Way),
}

impl DriverContext {
    /// Chrome may still answer the calls of the last multiplexer, so each new one gets its own range of request ids.
    pub fn begin_run(&self) -> Pending {
        let value = self.run.load(Relaxed).wrapping_add(1);
        self.run.store(value, Relaxed);
        self.writer.write(Change::SetNumber { key: "run", value })
    }

    pub(super) fn build_mux(
        &self,
        upstream: &Upstream,
        leases: &BTreeMap<LeaseId, LeaseTerms>,
        holdings: &Holdings,
    ) -> Mux {
        let run = self.run.load(Relaxed);
        let own_addresses = self.own_addresses.clone();
        let settings = match upstream {
            Upstream::Launched {
                headed,
                card_url,
                staging_dir,
                downloads_dir: _,
                usage: _,
            } => Settings {
                run,
                headed: *headed,
                // macOS keeps an application active when its window is minimised.
                minimising_returns_focus: tabmux_os::Os::CURRENT != tabmux_os::Os::MacOs,
                card_url: card_url.clone(),
                staging_dir: staging_dir.clone(),
                own_addresses,
                mine: None,
            },
            // The everyday Chrome has no card and no staging folder, but `Settings` needs values for them.
            Upstream::Mine(way) => Settings {
                run,
                headed: true,
                minimising_returns_focus: false,
                card_url: "tabmux:".to_owned(),
                staging_dir: PathBuf::new(),
                own_addresses,
                mine: Some(*way),
            },
        };
        let mut mux = Mux::new(
            settings,
            leases.clone().into_iter().collect(),
            holdings.all(),
        );
        if let Upstream::Launched { usage, .. } = upstream {
            mux.set_usage(*usage);
        }
        mux
    }
}
