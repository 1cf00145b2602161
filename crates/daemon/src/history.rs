//! What each session has done. A thread of its own keeps the file, so that no agent waits for the disk.

mod database;

use std::path::PathBuf;

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use tabmux_api::types::{Actor, Deed, HistoryEntry};
use tabmux_base::problem::{Context, Result};
use tokio::sync::oneshot;

pub use self::database::{Database, Limits, Scope};
use crate::queue::WorkQueue;

type Work = Box<dyn FnOnce(&mut Database) + Send>;

#[derive(Clone)]
pub struct History(WorkQueue<Work>);

impl History {
    /// The file is made with the first entry.
    pub fn new(file: PathBuf, limits: Limits) -> Self {
        let mut database = Database::new(file, limits);
        Self(WorkQueue::start(move |work: Work| work(&mut database)))
    }

    pub fn add(&self, actor: Actor, deed: Deed, by_person: bool) {
        let entry = new_entry(actor, deed, by_person);
        self.change(move |database| database.add(&entry));
    }

    /// `data` is a JPEG in base64.
    pub fn add_picture(&self, actor: Actor, url: String, data: String) {
        let page = new_entry(actor, Deed::Page { url }, false);
        self.change(move |database| database.add_picture(&page, &STANDARD.decode(data)?));
    }

    /// Removes what is past these limits, which hold from now on.
    pub fn set_limits(&self, limits: Limits) {
        self.change(move |database| database.set_limits(limits));
    }

    /// A failure is logged and no more, since a full disk must not end anybody's lease.
    fn change(&self, change: impl FnOnce(&mut Database) -> database::Result<()> + Send + 'static) {
        let pushed = self.0.push(Box::new(move |database| {
            if let Err(error) = database.recovering(change) {
                tracing::error!("cannot write the history: {error}");
            }
        }));
        if let Err(error) = pushed {
            tracing::error!("cannot write the history: {error}");
        }
    }

    /// The query sees every entry that was added before.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Database) -> database::Result<T> + Send + 'static,
    ) -> Result<T> {
        let what = "cannot read the history";
        let next =
            "Try again. It is history.db in tabmux's home, and daemon.log there may say more.";
        let (sender, answer) = oneshot::channel();
        let work: Work = Box::new(move |database| {
            // The caller may have given up.
            _ = sender.send(database.recovering(query));
        });
        self.0.push(work).or_explain(what, next)?;
        answer.await.or_explain(what, next)?.or_explain(what, next)
    }

    /// Returns when every entry that was added before is in the file.
    pub async fn flushed(&self) {
        self.0.flushed().await;
    }
}

fn new_entry(actor: Actor, deed: Deed, by_person: bool) -> HistoryEntry {
    HistoryEntry {
        id: 0,
        time: Timestamp::now(),
        actor,
        deed,
        by_person,
        summary: String::new(),
        pictures: Vec::new(),
    }
}

#[cfg(test)]
#[allow(clippy::disallowed_methods, reason = "no daemon runs this")]
mod tests;
