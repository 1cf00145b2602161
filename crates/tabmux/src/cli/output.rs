//! Printing, for people and for programs.

use std::{
    fmt::Display,
    io::{self, Write},
};

use serde::Serialize;
use tabmux_api::types::{BrowserKind, Cleanup, EndReason};
use tabmux_base::name::Name;
pub use tabmux_base::terminal::{note, with_progress};
use tabmux_logins::Site;

use crate::text::word_or_json;
pub use crate::text::{count, printable, word};

/// Prints a line on stdout. A reader that has gone away, as with `| head`, is a quiet success.
pub fn say(line: impl Display) {
    if let Err(error) = writeln!(io::stdout(), "{line}") {
        let closed = error.kind() == io::ErrorKind::BrokenPipe;
        if !closed {
            note(format!("cannot write the output: {error}"));
        }
        std::process::exit(i32::from(!closed));
    }
}

pub fn json(value: &impl Serialize) {
    say(word_or_json(value, false));
}

pub fn sites(sites: &[Site]) -> String {
    sites.iter().map(Site::as_str).collect::<Vec<_>>().join(",")
}

pub fn lease_name(session: &Name, label: Option<&Name>) -> String {
    label.map_or_else(
        || session.to_string(),
        |label| format!("{session} ({label})"),
    )
}

/// Prints rows in aligned columns.
pub fn table<const N: usize>(indent: &str, rows: &[[String; N]]) {
    let widths: [_; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max());
    for row in rows {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:0$}", width.unwrap_or(0)));
        say(format!(
            "{indent}{}",
            cells.collect::<Vec<_>>().join("  ").trim_end()
        ));
    }
}

/// Says what was ended and closed, or `otherwise`.
pub fn cleanup(done: &Cleanup, as_json: bool, otherwise: &str) {
    if as_json {
        return json(done);
    }
    for lease in &done.ended {
        let why = if matches!(lease.reason, EndReason::Down | EndReason::Stop) {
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
    done.refreshed
        .iter()
        .for_each(|account| say(format!("Refreshed the identity of {account}.")));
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
