//! Reading every row at the start. A damaged row is restored from the copy, or else set aside, and never keeps the
//! daemon from starting.

use std::{collections::BTreeMap, io::Write, path::Path};

use axum::BoxError;
use rusqlite::{Connection, params_from_iter, types::ValueRef};
use serde_json::json;
use tabmux_api::events::Event;
use tabmux_mux::{Holding, LeaseId};

use super::{
    Contents, files, name_of,
    rows::{self, Record},
};
use crate::writes::Table;

/// The columns of one row, as text. The first is its key.
type Row = Vec<String>;

pub struct Loader<'a> {
    file: &'a Path,
    main: &'a Connection,
    repairs: Vec<Event>,
}

impl<'a> Loader<'a> {
    pub fn new(file: &'a Path, main: &'a Connection) -> Self {
        Self {
            file,
            main,
            repairs: Vec::new(),
        }
    }

    pub fn load<L: Record, B: Record, T: Record>(mut self) -> Result<Contents<L, B, T>, BoxError> {
        let leases = self.load_table(name_of(Table::Leases), decode_lease)?;
        let browsers = self.load_table(name_of(Table::Browsers), decode_record)?;
        let tokens = self.load_table(name_of(Table::Tokens), decode_record)?;
        let numbers = self.load_table("meta", decode_number)?;
        let mut holdings: BTreeMap<String, Vec<Holding>> = BTreeMap::new();
        self.set_aside_disputed_holdings()?;
        for (upstream, holding) in self.load_table("holdings", decode_holding)? {
            holdings.entry(upstream).or_default().push(holding);
        }
        let highest = "SELECT CAST(coalesce(max(seq), 0) AS INTEGER) FROM sqlite_sequence";
        let mut last_lease = LeaseId(self.main.query_row(highest, [], |row| row.get(0))?);
        for (id, _) in &leases {
            last_lease = last_lease.max(*id);
        }
        Ok(Contents {
            leases,
            browsers,
            tokens,
            holdings,
            numbers: numbers.into_iter().collect(),
            last_lease,
            repairs: self.repairs,
        })
    }

    fn load_table<T>(
        &mut self,
        table: &'static str,
        decode: fn(&Row) -> Option<T>,
    ) -> Result<Vec<T>, BoxError> {
        let mut loaded = Vec::new();
        for (rowid, row) in read_rows(self.main, table)? {
            if let Some(value) = decode(&row) {
                loaded.push(value);
                continue;
            }
            let key = row[0].clone();
            if let Some(sound) = self.row_in_copy(table, &key)
                && let Some(value) = decode(&sound)
            {
                tracing::error!(
                    "row {key:?} of {table} was damaged, and is restored from the copy"
                );
                let marks = vec!["?"; sound.len()].join(", ");
                self.main.execute(
                    &format!("REPLACE INTO {table} VALUES ({marks})"),
                    params_from_iter(sound),
                )?;
                self.repairs.push(Event::RowRestored { table, key });
                loaded.push(value);
            } else {
                tracing::error!("row {key:?} of {table} cannot be read, and is set aside");
                self.set_aside(table, rowid, &row)?;
            }
        }
        Ok(loaded)
    }

    /// A holding has no checksum, and one flipped bit would give its page or jar to another lease. If the two files
    /// name different leases, nothing tells which is right, so it goes to neither.
    fn set_aside_disputed_holdings(&mut self) -> Result<(), BoxError> {
        let mut leases_in_copy = BTreeMap::new();
        for row in self.rows_in_copy("holdings") {
            if let Some((_, holding)) = decode_holding(&row) {
                leases_in_copy.insert(holding.id, holding.lease);
            }
        }
        for (rowid, row) in read_rows(self.main, "holdings")? {
            if let Some((_, holding)) = decode_holding(&row)
                && leases_in_copy
                    .get(&holding.id)
                    .is_some_and(|lease| *lease != holding.lease)
            {
                tracing::error!(
                    "the state file and its copy differ on whose {} is",
                    holding.id
                );
                self.set_aside("holdings", rowid, &row)?;
            }
        }
        Ok(())
    }

    fn row_in_copy(&self, table: &str, key: &str) -> Option<Row> {
        self.rows_in_copy(table)
            .into_iter()
            .find(|row| row[0] == key)
    }

    fn rows_in_copy(&self, table: &str) -> Vec<Row> {
        match files::open_copy(self.file).and_then(|copy| read_rows(&copy, table)) {
            Ok(rows) => rows.into_iter().map(|(_, row)| row).collect(),
            Err(error) => {
                // A new home has none.
                tracing::debug!("cannot read the copy of the state file: {error}");
                Vec::new()
            }
        }
    }

    /// Moves the row to a file beside the state file, where a person can still read it.
    fn set_aside(&mut self, table: &'static str, rowid: i64, row: &Row) -> Result<(), BoxError> {
        let path = self.file.with_extension("set-aside.jsonl");
        let mut file = tabmux_os::private_file()
            .append(true)
            .create(true)
            .open(path)?;
        let line = json!({"time": jiff::Timestamp::now(), "table": table, "row": row});
        writeln!(file, "{line}")?;
        self.main
            .execute(&format!("DELETE FROM {table} WHERE rowid = ?"), [rowid])?;
        let key = row[0].clone();
        self.repairs.push(Event::RowSetAside { table, key });
        Ok(())
    }
}

fn read_rows(file: &Connection, table: &str) -> rusqlite::Result<Vec<(i64, Row)>> {
    let mut statement = file.prepare(&format!("SELECT rowid, * FROM {table}"))?;
    let columns = statement.column_count();
    let rows = statement.query_map([], |found| {
        let mut row = Row::new();
        for column in 1..columns {
            row.push(match found.get_ref(column)? {
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                    String::from_utf8_lossy(bytes).into_owned()
                }
                ValueRef::Integer(number) => number.to_string(),
                ValueRef::Real(_) | ValueRef::Null => String::new(),
            });
        }
        Ok((found.get(0)?, row))
    })?;
    rows.collect()
}

fn decode_record<T: Record>(row: &Row) -> Option<T> {
    let [key, record] = &row[..] else { return None };
    rows::unseal(key, record)
}

fn decode_lease<T: Record>(row: &Row) -> Option<(LeaseId, T)> {
    let id = row[0].parse().ok()?;
    Some((LeaseId(id), decode_record(row)?))
}

fn decode_number(row: &Row) -> Option<(String, u32)> {
    let [key, value] = &row[..] else { return None };
    Some((key.clone(), value.parse().ok()?))
}

fn decode_holding(row: &Row) -> Option<(String, Holding)> {
    let [id, upstream, kind, lease] = &row[..] else {
        return None;
    };
    let holding = Holding {
        id: id.clone(),
        kind: rows::kind_named(kind)?,
        lease: LeaseId(lease.parse().ok()?),
    };
    Some((upstream.clone(), holding))
}
