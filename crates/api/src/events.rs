//! The event log: one JSON object a line, only ever appended to. It holds no secret, cookie, address or page content.

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use serde::Serialize;
use serde_json::Value;
use tabmux_base::sync::lock;
use tokio::sync::broadcast;

/// Past this size a log moves to its one older file.
pub const ROTATE_AT: u64 = 8 << 20;
const RECENT: usize = 200;

pub struct EventLog {
    file: PathBuf,
    recent: Mutex<VecDeque<Arc<Value>>>,
    counts: Mutex<BTreeMap<String, u64>>,
    live: broadcast::Sender<Arc<Value>>,
}

#[derive(Serialize)]
struct Row<'a, T> {
    time: jiff::Timestamp,
    event: &'a str,
    #[serde(flatten)]
    details: T,
}

pub fn older(file: &Path) -> PathBuf {
    file.with_added_extension("1")
}

impl EventLog {
    pub fn new(file: PathBuf) -> Self {
        Self {
            file,
            recent: Mutex::default(),
            counts: Mutex::default(),
            live: broadcast::Sender::new(256),
        }
    }

    /// A failure is logged and no more, since a full disk must not end anybody's lease.
    pub fn record(&self, event: &str, details: impl Serialize) {
        let row = Row {
            time: jiff::Timestamp::now(),
            event,
            details,
        };
        if let Err(error) = self.append(&row) {
            tracing::error!("cannot append {event} to {}: {error}", self.file.display());
        }
        *lock(&self.counts).entry(event.to_owned()).or_default() += 1;
        let (row, mut recent) = (
            Arc::new(serde_json::to_value(row).unwrap_or_default()),
            lock(&self.recent),
        );
        if recent.len() == RECENT {
            recent.pop_front();
        }
        recent.push_back(row.clone());
        _ = self.live.send(row);
    }

    fn append(&self, row: &impl Serialize) -> io::Result<()> {
        if self
            .file
            .metadata()
            .is_ok_and(|file| file.len() > ROTATE_AT)
        {
            fs::rename(&self.file, older(&self.file))?;
        }
        let mut file = tabmux_os::private_file()
            .read(true)
            .append(true)
            .create(true)
            .open(&self.file)?;
        let mut last = *b"\n";
        _ = file
            .seek(SeekFrom::End(-1))
            .and_then(|_| file.read(&mut last));
        let mend = if last == *b"\n" { "" } else { "\n" };
        // One write to a file opened for appending, so that other writers' rows never interleave with ours.
        file.write_all(format!("{mend}{}\n", serde_json::to_string(row)?).as_bytes())
    }

    /// The latest rows of this run, and those to come.
    pub fn follow(&self) -> (Vec<Arc<Value>>, broadcast::Receiver<Arc<Value>>) {
        (
            lock(&self.recent).iter().cloned().collect(),
            self.live.subscribe(),
        )
    }

    pub fn counts(&self) -> BTreeMap<String, u64> {
        lock(&self.counts).clone()
    }
}
