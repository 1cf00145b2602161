//! The state file: what a later daemon needs in order to adopt this one's leases and browsers.
//!
//! It is read once, at the start. After that a thread of its own writes the changes that owners send to a [`Writer`].
//! Every change also goes to a second file, from which a damaged file or a damaged row is restored.

#![allow(
    clippy::disallowed_methods,
    reason = "all of this runs in the background"
)]

mod files;
mod loading;
mod rows;

use std::{collections::BTreeMap, path::Path};

use rusqlite::{Connection, ToSql, params};
use tabmux_api::events::Event;
use tabmux_base::problem::{Context, Result};
use tabmux_mux::{Holding, LeaseId};

use self::{files::Files, loading::Loader, rows::Record};
use crate::writes::{Change, Table, Writer};

const NEXT: &str = "Check that the folder can be written and the disk has room.";

/// All that the state file held. The store does not know the types of the records, which are their owners'.
pub struct Contents<Lease, Browser, Token> {
    pub leases: Vec<(LeaseId, Lease)>,
    pub browsers: Vec<Browser>,
    pub tokens: Vec<Token>,
    /// The key names a Chrome of ours, or a profile of the everyday Chrome.
    pub holdings: BTreeMap<String, Vec<Holding>>,
    pub numbers: BTreeMap<String, u32>,
    /// No lease has ever had a higher id.
    pub last_lease: LeaseId,
    /// What was done about damaged rows.
    pub repairs: Vec<Event>,
}

/// Opens the file, mends what is damaged, and reads it. Blocks.
pub fn open<L: Record, B: Record, T: Record>(file: &Path) -> Result<(Writer, Contents<L, B, T>)> {
    let what = format!("cannot use the state file {}", file.display());
    let main = files::open_main(file, &what)?;
    let contents = Loader::new(file, &main).load().or_explain(&what, NEXT)?;
    let files = Files::with_fresh_copy(file, main);
    let writer = Writer::start(move |change| {
        files
            .change(|file| apply(file, &change))
            .or_explain(&what, NEXT)
    });
    Ok((writer, contents))
}

fn apply(file: &Connection, change: &Change) -> rusqlite::Result<()> {
    match change {
        Change::Put { table, key, json } => {
            let sql = format!("REPLACE INTO {} VALUES (?, ?)", name_of(*table));
            execute(file, &sql, params![key, rows::seal(key, json)])
        }
        Change::Delete { table, key } => {
            let sql = format!(
                "DELETE FROM {} WHERE {} = ?",
                name_of(*table),
                key_column(*table)
            );
            execute(file, &sql, params![key])
        }
        Change::PutHolding { upstream, holding } => execute(
            file,
            "REPLACE INTO holdings VALUES (?, ?, ?, ?)",
            params![
                holding.id,
                upstream,
                rows::name_of_kind(holding.kind),
                holding.lease.0
            ],
        ),
        Change::DeleteHolding { id } => {
            execute(file, "DELETE FROM holdings WHERE id = ?", params![id])
        }
        Change::DeleteHoldings { upstream } => execute(
            file,
            "DELETE FROM holdings WHERE instance = ?",
            params![upstream],
        ),
        Change::SetNumber { key, value } => {
            execute(file, "REPLACE INTO meta VALUES (?, ?)", params![key, value])
        }
    }
}

fn execute(file: &Connection, sql: &str, params: &[&dyn ToSql]) -> rusqlite::Result<()> {
    file.prepare_cached(sql)?.execute(params)?;
    Ok(())
}

fn name_of(table: Table) -> &'static str {
    match table {
        Table::Leases => "leases",
        Table::Browsers => "browsers",
        Table::Tokens => "tokens",
    }
}

fn key_column(table: Table) -> &'static str {
    match table {
        Table::Leases => "id",
        Table::Browsers | Table::Tokens => "name",
    }
}

#[cfg(test)]
mod tests;
