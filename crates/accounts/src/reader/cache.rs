//! The storage that was read last. Agents come in groups, and reading IndexedDB takes a Chrome.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant, SystemTime},
};

use tabmux_base::sync::lock;

use crate::{login_data::Wanted, storage::OriginStorage};

const MEMORY: Duration = Duration::from_secs(5 * 60);
const MOST_ENTRIES: usize = 8;

/// The size of each file, and when it was last changed.
type Fingerprint = BTreeMap<PathBuf, (u64, Option<SystemTime>)>;
/// It is locked during a read, so that those who come meanwhile wait for that one.
type Slot = Arc<Mutex<Option<(Fingerprint, Vec<OriginStorage>)>>>;

#[derive(Default)]
pub(super) struct StorageCache {
    /// Each has the time of its last use, and the latest comes last.
    entries: Mutex<Vec<(String, Instant, Slot)>>,
}

impl StorageCache {
    /// Reads again if any of the files, or any file directly in one that is a folder, has changed.
    pub(super) fn get_or_read<E>(
        &self,
        files: &[PathBuf],
        wanted: &Wanted,
        read: impl FnOnce() -> Result<Vec<OriginStorage>, E>,
    ) -> Result<Vec<OriginStorage>, E> {
        let slot = self.slot(format!("{files:?} {wanted:?}"));
        let mut slot = lock(&slot);
        // This is taken first, so that a change during the read counts as one after it.
        let present = fingerprint(files);
        if let Some((known, storage)) = &*slot
            && *known == present
        {
            return Ok(storage.clone());
        }
        let storage = read()?;
        *slot = Some((present, storage.clone()));
        Ok(storage)
    }

    fn slot(&self, key: String) -> Slot {
        let mut entries = lock(&self.entries);
        let slot = match entries.iter().position(|(own, ..)| *own == key) {
            Some(index) => entries.remove(index).2,
            None => Slot::default(),
        };
        if entries.len() == MOST_ENTRIES {
            entries.remove(0);
        }
        entries.push((key, Instant::now(), slot.clone()));
        slot
    }

    pub(super) fn forget_unused(&self) {
        lock(&self.entries).retain(|(_, used, _)| used.elapsed() < MEMORY);
    }
}

fn fingerprint(files: &[PathBuf]) -> Fingerprint {
    let mut all = files.to_vec();
    for folder in files {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        all.extend(entries.map(|entry| entry.path()));
    }
    let mut fingerprint = Fingerprint::new();
    for file in all {
        if let Ok(metadata) = file.metadata() {
            fingerprint.insert(file, (metadata.len(), metadata.modified().ok()));
        }
    }
    fingerprint
}
