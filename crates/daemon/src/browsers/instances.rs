//! The folders in `running`, one for each run of a Chrome. A folder that nobody has claimed is a leftover.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use tabmux_base::{
    blocking,
    home::subfolders,
    sync::{block_on, lock},
};
use tabmux_chrome::Instance;
use tabmux_os::Process;

use crate::writes::{Change, Writer};

/// How long Chrome gets to write its cookies and exit before it is killed.
pub(super) const EXIT_GRACE: Duration = Duration::from_secs(10);

pub(super) struct Instances {
    dir: PathBuf,
    claimed: Mutex<BTreeSet<String>>,
    writer: Writer,
}

impl Instances {
    pub fn new(dir: PathBuf, writer: Writer) -> Self {
        Self {
            dir,
            claimed: Mutex::default(),
            writer,
        }
    }

    pub fn get(&self, id: &str) -> Instance {
        Instance::at(self.dir.join(id))
    }

    /// Makes the caller responsible for the folder until it is removed. Gives false if somebody else is.
    pub fn claim(&self, id: &str) -> bool {
        lock(&self.claimed).insert(id.to_owned())
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.claimed).is_empty()
    }

    /// Gives Chrome `grace` to exit, kills what is left of it, and deletes its folder.
    pub async fn remove(&self, id: &str, process: Option<Process>, grace: Duration) {
        let folder = self.dir.join(id);
        if let Err(error) = blocking!(remove_folder(&folder, process, grace)).await {
            tracing::error!("cannot remove running/{id}, which gc will try again: {error}");
        }
        let upstream = id.to_owned();
        self.writer
            .write(Change::DeleteHoldings { upstream })
            .in_background();
        lock(&self.claimed).remove(id);
    }

    /// Like [`Self::remove`], for a Chrome that no driver is connected to. If it still runs, it is asked to exit.
    pub async fn close_and_remove(&self, id: &str, process: Option<Process>) {
        let instance = self.get(id);
        let was_asked = blocking!(block_on(instance.ask_to_exit())).await;
        let grace = if was_asked {
            EXIT_GRACE
        } else {
            Duration::ZERO
        };
        self.remove(id, process, grace).await;
    }

    pub async fn remove_leftovers(&self) -> usize {
        // A folder whose owner removes it while it is being listed is no leftover.
        let claimed_before = lock(&self.claimed).clone();
        let dir = self.dir.clone();
        let mut leftovers = blocking!({
            let mut found = subfolders(&dir);
            if let Some(caches) = tabmux_chrome::outside_cache(&dir) {
                found.extend(subfolders(&caches));
            }
            found
        })
        .await;
        leftovers.retain(|id| !claimed_before.contains(id) && self.claim(id));
        join_all(leftovers.iter().map(|id| self.close_and_remove(id, None))).await;
        leftovers.len()
    }
}

/// Blocks.
#[allow(
    clippy::disallowed_methods,
    reason = "it is only called in the background"
)]
fn remove_folder(folder: &Path, process: Option<Process>, grace: Duration) -> std::io::Result<()> {
    let instance = Instance::at(folder.to_owned());
    // The folder names its own process, unless somebody has deleted it.
    if let Some(chrome) = process
        && instance.process().is_none()
    {
        let asked = Instant::now();
        while chrome.is_alive() && asked.elapsed() < grace {
            std::thread::sleep(Duration::from_millis(10));
        }
        for member in chrome.family(&folder.to_string_lossy()) {
            member.kill();
        }
    }
    instance.remove(grace)
}
