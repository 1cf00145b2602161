//! The simulation's model of Chrome, as a program that a real daemon can start. `scripts/soak` uses it to run more
//! leases than a real Chrome could in that time.

#![allow(
    dead_code,
    clippy::disallowed_types,
    reason = "this uses a part of the model, on a real pipe"
)]

#[path = "../tests/simulation"]
mod simulation {
    pub mod chrome;
    pub mod names;
}

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use serde_json::Value;
use simulation::{chrome::Chrome, names};

#[cfg(unix)]
fn main() -> io::Result<()> {
    let (input, output) = tabmux_os::inherited_debug_pipe().expect("tabmux starts this program");
    serve(input, output)
}

#[cfg(not(unix))]
fn main() -> io::Result<()> {
    Err(io::Error::other("the soak runs on Linux"))
}

fn serve(input: impl Read, output: impl Write) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    let mut chrome = Chrome::new(false);
    for message in BufReader::new(input).split(0) {
        // A new daemon spoils the command that the last one had half written.
        let Ok(command) = serde_json::from_slice::<Value>(&message?) else {
            continue;
        };
        if command["method"] == "Browser.close" {
            break;
        }
        chrome.inbox.push_back(command);
        chrome.step();
        chrome.effects.clear();
        for message in chrome.outbox.drain(..) {
            write!(output, "{message}\0")?;
        }
        output.flush()?;
    }
    Ok(())
}
