//! `tabmux events`. Reads the log itself, so it needs no daemon.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Seek, SeekFrom},
    path::Path,
    time::Duration,
};

use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Map, Value};
use tabmux_api::events::older;
use tabmux_base::{
    home::{Home, variable},
    problem::{Context, Result},
    units::Hours,
};

use super::output::{note, printable, say, word};

#[derive(clap::Args)]
pub struct Args {
    /// Only the last H hours
    #[arg(long, value_name = "H")]
    since: Option<Hours>,
    /// Keep printing events as they happen
    #[arg(long, short)]
    follow: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(home: &Home, args: Args) -> Result<()> {
    let file = home.events_file();
    let since = args.since.map(|hours| Timestamp::now() - hours.duration());
    if variable("TABMUX_URL").is_some() {
        note(
            "these are this machine's events. Those of the daemon at TABMUX_URL are in `tabmux dashboard`.",
        );
    }
    let mut offset = None;
    let mut has_printed = false;
    loop {
        let mut show = |line: &str| has_printed |= print_row(line, since, args.json);
        let end = read_new_lines(&file, offset, &mut show).or_explain(
            format!("cannot read {}", file.display()),
            "Check its permissions.",
        )?;
        offset = Some(end);
        if !args.follow {
            break;
        }
        std::thread::sleep(Duration::from_millis(200));
    }
    if !has_printed && !args.json {
        say("No events.");
    }
    Ok(())
}

/// Gives whether the row was printed. One that is torn or too old is not.
fn print_row(line: &str, since: Option<Timestamp>, json: bool) -> bool {
    let Ok(mut row) = serde_json::from_str::<Map<String, Value>>(line) else {
        return false;
    };
    let time = row
        .remove("time")
        .and_then(|time| serde_json::from_value::<Timestamp>(time).ok());
    if time < since {
        return false;
    }
    if json {
        say(line);
    } else {
        say(describe(time, row));
    }
    true
}

/// Like [`read_from`], but across a rotation of the log. `offset` is `None` at the start.
fn read_new_lines(
    file: &Path,
    offset: Option<u64>,
    each: &mut impl FnMut(&str),
) -> io::Result<u64> {
    let length = file.metadata().map_or(0, |metadata| metadata.len());
    if let Some(offset) = offset
        && offset <= length
    {
        return read_from(file, offset, each);
    }
    // At the start, and when the log has been rotated, the older file has rows that we have not shown.
    read_from(&older(file), offset.unwrap_or(0), each)?;
    read_from(file, 0, each)
}

/// Passes on the whole lines after `offset`, and gives the offset after the last.
fn read_from(path: &Path, offset: u64, each: &mut impl FnMut(&str)) -> io::Result<u64> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(0),
        opened => BufReader::new(opened?),
    };
    let mut offset = file.seek(SeekFrom::Start(offset))?;
    let mut line = Vec::new();
    while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        offset += line.len() as u64;
        each(String::from_utf8_lossy(&line).trim());
        line.clear();
    }
    Ok(offset)
}

fn describe(time: Option<Timestamp>, mut row: Map<String, Value>) -> String {
    let time = match time {
        Some(time) => time
            .to_zoned_datetime(TimeZone::system())
            .strftime("%F %T")
            .to_string(),
        None => String::new(),
    };
    let event = row
        .remove("event")
        .map(|event| word(&event))
        .unwrap_or_default();
    // Other tools append rows too, and some say who acted as `label : email uuid`.
    if let Some(Value::String(who)) = row.get_mut("whoami") {
        *who = who
            .split_whitespace()
            .find(|word| word.contains('@'))
            .unwrap_or(who)
            .to_owned();
    }
    let mut line = format!("{time:19}  {event:13}");
    for (key, value) in &row {
        if value.is_null() {
            continue;
        }
        let plain = word(value);
        if plain.contains(' ') {
            line += &format!(" {key}={value}");
        } else {
            line += &format!(" {key}={plain}");
        }
    }
    printable(&line)
}
