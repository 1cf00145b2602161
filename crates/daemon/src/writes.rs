//! How an owner has its rows stored, without knowing the store or waiting for the disk.
//!
//! Changes reach the state file in the order in which they were asked for.

use serde::Serialize;
use tabmux_base::problem::{Code, Context, Problem, Result};
use tabmux_mux::Holding;
use tokio::sync::oneshot;

use crate::queue::WorkQueue;

/// The tables that hold one JSON record for each key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    Leases,
    Browsers,
    Tokens,
}

#[derive(Debug)]
pub enum Change {
    Put {
        table: Table,
        key: String,
        json: String,
    },
    Delete {
        table: Table,
        key: String,
    },
    /// `upstream` names a Chrome of ours by its folder, or a profile of the everyday Chrome by its id.
    PutHolding {
        upstream: String,
        holding: Holding,
    },
    DeleteHolding {
        id: String,
    },
    DeleteHoldings {
        upstream: String,
    },
    SetNumber {
        key: &'static str,
        value: u32,
    },
}

#[derive(Clone)]
pub struct Writer(WorkQueue<(Change, oneshot::Sender<Result<()>>)>);

/// A change that is on its way. It is made whether or not anybody waits for it, and a failure is logged.
#[must_use = "call `stored` to wait for it, or `in_background` not to"]
pub struct Pending(Result<oneshot::Receiver<Result<()>>>);

impl Writer {
    /// `apply` makes each change, on a thread of its own.
    pub fn start(mut apply: impl FnMut(Change) -> Result<()> + Send + 'static) -> Self {
        Self(WorkQueue::start(
            move |(change, done): (Change, oneshot::Sender<Result<()>>)| {
                let outcome = apply(change);
                if let Err(problem) = &outcome {
                    tracing::error!("{}", problem.error);
                }
                // Most changes have nobody waiting.
                _ = done.send(outcome);
            },
        ))
    }

    pub fn write(&self, change: Change) -> Pending {
        let (done, waiting) = oneshot::channel();
        let pushed = self.0.push((change, done));
        match pushed.or_explain("cannot write the state file", "Check the disk.") {
            Ok(()) => Pending(Ok(waiting)),
            Err(problem) => Pending::failed(problem),
        }
    }

    pub fn put(&self, table: Table, key: String, record: &impl Serialize) -> Pending {
        match serde_json::to_string(record)
            .or_explain("cannot write the state file", "Use UTF-8 paths.")
        {
            Ok(json) => self.write(Change::Put { table, key, json }),
            Err(problem) => Pending::failed(problem),
        }
    }

    pub fn delete(&self, table: Table, key: String) -> Pending {
        self.write(Change::Delete { table, key })
    }

    /// Returns when every change that was asked for before has been tried.
    pub async fn flushed(&self) {
        self.0.flushed().await;
    }
}

impl Pending {
    /// Stands for a change that was not made.
    pub fn refused(problem: Problem) -> Self {
        Self(Err(problem))
    }

    fn failed(problem: Problem) -> Self {
        tracing::error!("{}", problem.error);
        Self::refused(problem)
    }

    pub async fn stored(self) -> Result<()> {
        match self.0?.await {
            Ok(outcome) => outcome,
            Err(_) => Err(Problem::new(
                Code::Failed,
                "the state file's writer has failed",
                "See daemon.log in tabmux's home.",
            )),
        }
    }

    /// For a change that has happened whether or not it can be stored.
    pub fn in_background(self) {}
}
