//! Waiting for Chrome's main process to end.

use std::{
    process::{Child, ExitStatus},
    time::Duration,
};

use tabmux_os::Process;
use tokio::sync::watch;

/// How often an adopted Chrome is looked for. The end of its pipe usually tells sooner.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// A handle with which any number of tasks can wait for one Chrome to end. Internal to tabmux.
#[doc(hidden)]
#[derive(Clone)]
pub struct Exit(Source);

#[derive(Clone)]
enum Source {
    Child(watch::Receiver<Option<ExitStatus>>),
    Adopted(Process),
}

impl Exit {
    /// Reaps the child on a thread of its own.
    pub fn of_child(mut child: Child) -> Self {
        let (sender, receiver) = watch::channel(None);
        std::thread::spawn(move || {
            // If the wait fails, dropping the sender tells the waiters that the status is unknown.
            if let Ok(status) = child.wait() {
                sender.send_replace(Some(status));
            }
        });
        Self(Source::Child(receiver))
    }

    /// For a Chrome that another process started, whose status the system does not give us.
    pub fn of_adopted(process: Process) -> Self {
        Self(Source::Adopted(process))
    }

    /// Returns when the process has ended, with its status if that is known.
    pub async fn wait(&self) -> Option<ExitStatus> {
        match self.0.clone() {
            Source::Child(mut receiver) => match receiver.wait_for(Option::is_some).await {
                Ok(status) => *status,
                Err(_sender_dropped) => None,
            },
            Source::Adopted(process) => {
                while process.is_alive() {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                None
            }
        }
    }
}
