//! A thread that does one kind of disk work, in the order in which it was asked for.

use tokio::sync::{mpsc, oneshot};

/// Only a disk that has hung for a long time lets this much pile up.
const CAPACITY: usize = 100_000;

enum Item<T> {
    Work(T),
    Flush(oneshot::Sender<()>),
}

#[derive(Debug, thiserror::Error)]
#[error("the disk has not kept up, and {CAPACITY} writes are waiting")]
pub struct QueueFull;

pub struct WorkQueue<T>(mpsc::Sender<Item<T>>);

impl<T> Clone for WorkQueue<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> WorkQueue<T> {
    /// The thread ends when the last handle to the queue is dropped.
    pub fn start(mut work: impl FnMut(T) + Send + 'static) -> Self {
        let (sender, mut items) = mpsc::channel(CAPACITY);
        std::thread::spawn(move || {
            while let Some(item) = items.blocking_recv() {
                match item {
                    Item::Work(input) => work(input),
                    // The one who waited may have given up.
                    Item::Flush(done) => _ = done.send(()),
                }
            }
        });
        Self(sender)
    }

    pub fn push(&self, input: T) -> Result<(), QueueFull> {
        self.0.try_send(Item::Work(input)).map_err(|_| QueueFull)
    }

    /// Returns when all that was pushed before is done.
    pub async fn flushed(&self) {
        let (done, waiting) = oneshot::channel();
        if self.0.send(Item::Flush(done)).await.is_ok() {
            // An error means that the thread has ended, and then there is nothing to wait for.
            _ = waiting.await;
        }
    }
}
