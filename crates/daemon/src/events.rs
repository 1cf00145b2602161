//! Recording events: in the log file, and for those who follow them over the API.

use std::{
    collections::{BTreeMap, VecDeque},
    fs::File,
    io::{self, BufRead, BufReader, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tabmux_api::events::{self, Event, LeaseIdentity, Row};
use tabmux_base::{blocking, sync::lock};
use tokio::sync::broadcast;

use crate::queue::WorkQueue;

/// How many rows a new follower is given first.
const RECENT: usize = 200;
/// This much of the file holds over a thousand rows.
const TAIL_BYTES: u64 = 256 << 10;
/// A follower that falls further behind than this is dropped.
const LONGEST_LAG: usize = 256;

#[derive(Clone)]
pub struct EventLog(Arc<Mutex<State>>);

struct State {
    file: Option<WorkQueue<Row>>,
    recent: VecDeque<Arc<Value>>,
    counts: BTreeMap<String, u64>,
    live: broadcast::Sender<Arc<Value>>,
}

impl EventLog {
    /// With no `file`, events are kept only in memory.
    pub fn new(file: Option<PathBuf>) -> Self {
        #[allow(
            clippy::disallowed_methods,
            reason = "the queue has a thread of its own"
        )]
        let file = file.map(|file| WorkQueue::start(move |row| events::append(&file, &row)));
        Self(Arc::new(Mutex::new(State {
            file,
            recent: VecDeque::new(),
            counts: BTreeMap::new(),
            live: broadcast::Sender::new(LONGEST_LAG),
        })))
    }

    pub fn record(&self, event: Event) {
        self.add(Row::now(event, None));
    }

    pub fn record_for(&self, lease: LeaseIdentity, event: Event) {
        self.add(Row::now(event, Some(lease)));
    }

    fn add(&self, row: Row) {
        let value = Arc::new(json!(row));
        let name = value["event"].as_str().unwrap_or_default();
        tracing::info!(event = name, reason = value["reason"].as_str());

        let mut state = lock(&self.0);
        if let Some(file) = &state.file
            && let Err(error) = file.push(row)
        {
            tracing::error!("cannot append {name} to the event log: {error}");
        }
        *state.counts.entry(name.to_owned()).or_default() += 1;
        if state.recent.len() == RECENT {
            state.recent.pop_front();
        }
        state.recent.push_back(value.clone());
        // This fails when nobody is following.
        _ = state.live.send(value);
    }

    /// The latest rows of this run, and those to come.
    pub fn follow(&self) -> (Vec<Arc<Value>>, broadcast::Receiver<Arc<Value>>) {
        let state = lock(&self.0);
        (
            state.recent.iter().cloned().collect(),
            state.live.subscribe(),
        )
    }

    /// The latest rows that are later than `since`. The `file` is read only if those in memory do not go back so far.
    pub async fn after(&self, since: Timestamp, file: PathBuf) -> Vec<Arc<Value>> {
        let is_later =
            |row: &Arc<Value>| Timestamp::deserialize(&row["time"]).is_ok_and(|time| time > since);
        let (mut rows, _) = self.follow();
        if rows.iter().all(is_later) {
            self.flushed().await;
            match blocking!(read_tail(&file)).await {
                Ok(stored) => rows = stored,
                Err(error) => tracing::debug!("cannot read the event log: {error}"),
            }
        }
        rows.retain(is_later);
        rows
    }

    /// How many events of each kind this run has had.
    pub fn counts(&self) -> BTreeMap<String, u64> {
        lock(&self.0).counts.clone()
    }

    /// Returns when every row recorded so far is in the file.
    pub async fn flushed(&self) {
        let file = lock(&self.0).file.clone();
        if let Some(file) = file {
            file.flushed().await;
        }
    }

    /// From now on, events are kept only in memory.
    pub fn close_file(&self) {
        lock(&self.0).file = None;
    }
}

/// A line that is torn, as the first may be, is left out. Blocks.
#[allow(
    clippy::disallowed_methods,
    reason = "it is only called in the background"
)]
fn read_tail(path: &Path) -> io::Result<Vec<Arc<Value>>> {
    let mut file = File::open(path)?;
    let start = file.metadata()?.len().saturating_sub(TAIL_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut rows = Vec::new();
    for line in BufReader::new(file).split(b'\n') {
        rows.extend(serde_json::from_slice(&line?).map(Arc::new));
    }
    Ok(rows)
}
