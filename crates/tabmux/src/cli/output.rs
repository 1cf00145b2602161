//! Printing, for people and for programs.

use std::{
    fmt::Display,
    io::{self, Write},
    path::Path,
};

use serde::Serialize;
use tabmux_api::types::{BrowserKind, Cleanup, EndReason};
pub use tabmux_base::terminal::{note, with_progress};
use tabmux_base::{home::expand_tilde, name::Name};

use crate::text::json_text;
pub use crate::text::{count, printable, word};

/// Prints a line on stdout. A reader that has gone away, as with `| head`, is a quiet success.
pub fn say(line: impl Display) {
    if let Err(error) = writeln!(io::stdout(), "{line}") {
        if error.kind() == io::ErrorKind::BrokenPipe {
            std::process::exit(0);
        }
        note(format!("cannot write the output: {error}"));
        std::process::exit(1);
    }
}

/// Prints a warning on stderr.
pub fn warn(text: impl Display) {
    note(format!("warning: {text}"));
}

pub fn json(value: &impl Serialize) {
    say(json_text(value));
}

pub fn sites(sites: &[impl ToString]) -> String {
    let names: Vec<_> = sites.iter().map(ToString::to_string).collect();
    names.join(",")
}

pub fn lease_name(session: &Name, label: Option<&Name>) -> String {
    match label {
        Some(label) => format!("{session} ({label})"),
        None => session.to_string(),
    }
}

/// A path with `~` for the home folder.
pub fn folder(path: &str) -> String {
    match Path::new(path).strip_prefix(expand_tilde("~")) {
        Ok(below) => Path::new("~").join(below).display().to_string(),
        Err(_) => path.to_owned(),
    }
}

/// Prints rows in aligned columns.
pub fn table(indent: &str, rows: &[impl AsRef<[String]>]) {
    let mut widths = vec![0; rows.first().map_or(0, |row| row.as_ref().len())];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row.as_ref()) {
            *width = cell.chars().count().max(*width);
        }
    }
    for row in rows {
        let mut line = String::new();
        for (cell, width) in row.as_ref().iter().zip(&widths) {
            line += &format!("{cell:width$}  ");
        }
        say(format!("{indent}{}", line.trim_end()));
    }
}

/// Says what was ended and closed, or `otherwise`.
pub fn cleanup(done: &Cleanup, as_json: bool, otherwise: &str) {
    if as_json {
        return json(done);
    }
    for lease in &done.ended {
        let why = if matches!(
            lease.reason,
            EndReason::Down | EndReason::Stop | EndReason::Blocked
        ) {
            String::new()
        } else {
            format!(" ({})", word(&lease.reason))
        };
        say(format!(
            "Ended the lease of {} on browser {}{why}.",
            lease_name(&lease.session, lease.label.as_ref()),
            lease.browser
        ));
    }
    for browser in &done.closed {
        let profile = if browser.kind == BrowserKind::Kept {
            "kept"
        } else {
            "removed"
        };
        say(format!(
            "Closed browser {} and {profile} its profile.",
            browser.name
        ));
    }
    if done.leftovers > 0 {
        say(format!(
            "Removed {} that an earlier daemon left.",
            count(done.leftovers, "browser folder")
        ));
    }
    if let Some(account) = &done.refreshed {
        say(format!("Refreshed the identity of {account}."));
    }
    if done.refreshed.is_none()
        && done.ended.is_empty()
        && done.closed.is_empty()
        && done.leftovers == 0
        && !otherwise.is_empty()
    {
        say(otherwise);
    }
}

/// Says what it is waiting for, if that takes over two seconds.
pub async fn waiting<T>(what: &str, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(done) = tokio::time::timeout(std::time::Duration::from_secs(2), &mut work).await {
        return done;
    }
    note(format!("waiting for {what}…"));
    work.await
}
