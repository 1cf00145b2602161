//! Telling the person who runs a command what is going on.

use std::{
    fmt::Display,
    io::{self, Write},
};

/// Prints on stderr.
pub fn note(text: impl Display) {
    // A failure to write on stderr has nowhere to be reported.
    _ = io::stderr().write_all(format!("tabmux: {text}\n").as_bytes());
}

/// Asks `progress` at intervals while `work` runs, and says each new thing that it is waiting for.
pub async fn with_progress<T>(
    work: impl Future<Output = T>,
    progress: impl AsyncFn() -> Option<String>,
) -> T {
    let report = async {
        let mut said = None;
        loop {
            tokio::time::sleep(std::time::Duration::from_millis(700)).await;
            let waiting_for = progress().await;
            if let Some(text) = &waiting_for
                && waiting_for != said
            {
                note(text);
            }
            said = waiting_for;
        }
    };
    tokio::select! {
        done = work => done,
        never = report => never,
    }
}
