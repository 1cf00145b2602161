//! The daemon's log, `daemon.log`. `TABMUX_LOG` chooses what goes into it.
//!
//! No line may hold a parameter or a result of a CDP call, a cookie, or a secret.

#![allow(
    clippy::disallowed_methods,
    reason = "this runs before the daemon does, or in the background"
)]

use std::{
    fs::{self, File},
    io::{self, Write},
};

use same_file::Handle;
use tabmux_api::events::{ROTATE_AT, older};
use tabmux_base::{
    home::{Home, variable},
    problem::{Context, Problem, Result},
};
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{EnvFilter, filter::filter_fn, fmt, prelude::*};

/// While the disk is this many lines behind, further lines are dropped.
const MOST_WAITING_LINES: usize = 4096;

/// Starts the log. Dropping the guard writes what is still waiting. Blocks.
pub fn start(home: &Home) -> Result<WorkerGuard> {
    let filter = parse_filter(&variable("TABMUX_LOG").unwrap_or_default())?;
    home.create()?;
    let path = home.log_file();
    let file = tabmux_os::private_file()
        .append(true)
        .create(true)
        .open(&path);
    let file = file.or_explain(
        format!("cannot open {}", path.display()),
        "Check its permissions.",
    )?;
    let is_stderr = matches!((Handle::stderr(), Handle::from_path(&path)), (Ok(one), Ok(other)) if one == other);
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(MOST_WAITING_LINES)
        .finish(Output {
            file,
            copies_to_stderr: !is_stderr,
        });
    // Other crates make no promise about what they log. The keyring's D-Bus client could show a password.
    let own_lines = filter_fn(|line| line.target().starts_with("tabmux"));
    tracing_subscriber::registry()
        .with(fmt::layer().with_writer(writer).log_internal_errors(false))
        .with(filter)
        .with(own_lines)
        .init();
    Ok(guard)
}

/// Warnings and errors are logged unless the text says otherwise.
fn parse_filter(text: &str) -> Result<EnvFilter> {
    let bad = |why: String| {
        Problem::invalid(
            format!("bad TABMUX_LOG: {why}"),
            "Give a level (error, warn, info, debug or trace), or a filter such as `info,tabmux_mux=trace`.",
        )
    };
    let mut directives = Vec::new();
    let mut has_level = false;
    for directive in text.split(',').map(str::trim) {
        if directive.is_empty() {
            continue;
        }
        // Any other word would be taken for the name of a crate, and turn on nothing.
        let is_level = directive.parse::<LevelFilter>().is_ok();
        if !is_level && !directive.starts_with("tabmux") && !directive.starts_with('[') {
            return Err(bad(format!(
                "{directive:?} is neither a level nor a part of tabmux"
            )));
        }
        has_level |= is_level;
        directives.push(directive);
    }
    if !has_level {
        directives.push("warn");
    }
    EnvFilter::builder()
        .parse(directives.join(","))
        .map_err(|error| bad(error.to_string()))
}

struct Output {
    file: File,
    /// A daemon that runs in a terminal or under a service manager logs there too.
    copies_to_stderr: bool,
}

impl Write for Output {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.copies_to_stderr {
            // A terminal that has gone away must not keep the line from the file.
            _ = io::stderr().write_all(line);
        }
        self.file.write_all(line)?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Moves a log that has grown too large to its one older file. Blocks.
pub(crate) fn rotate(home: &Home) {
    let log = home.log_file();
    if !log.metadata().is_ok_and(|file| file.len() > ROTATE_AT) {
        return;
    }
    // The file is open for appending here and as stderr, so it is copied and emptied, not renamed.
    if let Err(error) = fs::copy(&log, older(&log)) {
        tracing::warn!("cannot keep the older part of the log: {error}");
    }
    if let Err(error) = File::create(&log) {
        tracing::warn!("cannot empty the log: {error}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_is_taken_as_people_type_it_or_refused_by_name() {
        let cases = [
            ("", Some(LevelFilter::WARN)),
            ("DEBUG", Some(LevelFilter::DEBUG)),
            ("error", Some(LevelFilter::ERROR)),
            ("info, tabmux_mux=trace,", Some(LevelFilter::TRACE)),
            ("verbose", None),
            ("tabmux=loud", None),
        ];
        for (text, expected) in cases {
            let level = parse_filter(text)
                .ok()
                .and_then(|filter| filter.max_level_hint());
            assert_eq!(level, expected, "{text}");
        }
    }
}
