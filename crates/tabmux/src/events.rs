//! The event log: one JSON object a line, only ever appended to. It holds no secret, cookie, address or page content.

use std::{io::Write, path::PathBuf};

use serde::Serialize;

pub struct EventLog {
    file: PathBuf,
}

#[derive(Serialize)]
struct Row<'a, T> {
    time: jiff::Timestamp,
    event: &'a str,
    #[serde(flatten)]
    details: T,
}

impl EventLog {
    pub fn new(file: PathBuf) -> Self {
        Self { file }
    }

    /// A failure is logged and no more, since a full disk must not end anybody's lease.
    pub fn record(&self, event: &str, details: impl Serialize) {
        let append = || -> std::io::Result<()> {
            let mut line = serde_json::to_vec(&Row { time: jiff::Timestamp::now(), event, details })?;
            line.push(b'\n');
            // One write to a file opened for appending, so that other writers' rows never interleave with ours.
            tabmux_os::private_file().append(true).create(true).open(&self.file)?.write_all(&line)
        };
        if let Err(error) = append() {
            tracing::error!("cannot append {event} to {}: {error}", self.file.display());
        }
    }
}
