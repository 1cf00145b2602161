//! Folders to work in, which go when the work is done, or else at the next sweep.

use std::{fs::File, path::Path, time::Duration};

use tabmux_base::{
    files,
    home::subfolders,
    problem::{Context, Result},
};
use tabmux_os::Process;
use tempfile::TempDir;

pub(crate) const WRITABLE: &str = "Check that tabmux's home can be written and the disk has room.";

/// A folder is not swept until it is this old, since its maker may not have locked it yet.
pub const MAKERS_GRACE: Duration = Duration::from_secs(2);

/// The folder goes when this is dropped.
pub(crate) struct Scratch {
    pub dir: TempDir,
    _in_use: File,
}

impl Scratch {
    pub(crate) fn within(parent: &Path) -> Result<Self> {
        sweep(parent);
        let make = || -> std::io::Result<Self> {
            tabmux_os::create_private_dir(parent)?;
            let dir = TempDir::with_prefix_in("", parent)?;
            let in_use = File::create(dir.path().join("in-use"))?;
            in_use.lock()?;
            Ok(Self {
                dir,
                _in_use: in_use,
            })
        };
        make().or_explain("cannot make a folder to work in", WRITABLE)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = tabmux_chrome::remove_outside_cache(self.dir.path()) {
            tracing::error!("cannot remove the cache of a scratch profile: {error}");
        }
    }
}

/// Removes what a killed process has left in `parent`. Blocks.
pub fn sweep(parent: &Path) {
    for name in subfolders(parent) {
        let dir = parent.join(name);
        if !is_abandoned(&dir) {
            continue;
        }
        if let Err(error) = files::remove_tree(&dir) {
            tracing::warn!("cannot remove {}: {error}", dir.display());
        }
        if let Err(error) = tabmux_chrome::remove_outside_cache(&dir) {
            tracing::warn!("cannot remove the cache of {}: {error}", dir.display());
        }
    }
}

/// Whether neither a command nor a Chrome uses this scratch folder.
fn is_abandoned(dir: &Path) -> bool {
    let Ok(modified) = dir.metadata().and_then(|metadata| metadata.modified()) else {
        return false;
    };
    let is_old = modified.elapsed().is_ok_and(|age| age > MAKERS_GRACE);
    let is_locked = File::open(dir.join("in-use")).is_ok_and(|file| file.try_lock().is_err());
    is_old && !is_locked && !is_open(dir)
}

/// Whether a Chrome runs on a profile in or at `dir`.
pub(crate) fn is_open(dir: &Path) -> bool {
    !Process::all_mentioning(&format!("--user-data-dir={}", dir.display())).is_empty()
}
