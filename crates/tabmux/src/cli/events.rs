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
    let (file, since) = (
        home.events_file(),
        args.since.map(|hours| Timestamp::now() - hours.duration()),
    );
    if variable("TABMUX_URL").is_some() {
        note(
            "these are this machine's events. Those of the daemon at TABMUX_URL are in `tabmux dashboard`.",
        );
    }
    let (mut offset, mut any) = (None, false);
    loop {
        let mut show = |line: &str| {
            // A torn line is passed over.
            let Ok(mut row) = serde_json::from_str::<Map<String, Value>>(line) else {
                return;
            };
            let time = row
                .remove("time")
                .and_then(|time| serde_json::from_value::<Timestamp>(time).ok());
            if time >= since {
                any = true;
                say(if args.json {
                    line.to_owned()
                } else {
                    describe(time, row)
                });
            }
        };
        let mut read = || {
            // At the start, and when the log has been rotated, the older file has rows that we have not shown.
            if offset.is_none_or(|offset| file.metadata().map_or(0, |now| now.len()) < offset) {
                read_from(&older(&file), offset.take().unwrap_or(0), &mut show)?;
            }
            read_from(&file, offset.unwrap_or(0), &mut show)
        };
        offset = Some(read().or_explain(
            format!("cannot read {}", file.display()),
            "Check its permissions.",
        )?);
        if !args.follow {
            if !any && !args.json {
                say("No events.");
            }
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// Passes on the whole lines after `offset`, and gives the offset after the last.
fn read_from(path: &Path, offset: u64, each: &mut impl FnMut(&str)) -> io::Result<u64> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(0),
        opened => BufReader::new(opened?),
    };
    let (mut offset, mut line) = (file.seek(SeekFrom::Start(offset))?, Vec::new());
    while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        offset += line.len() as u64;
        each(String::from_utf8_lossy(&line).trim());
        line.clear();
    }
    Ok(offset)
}

fn describe(time: Option<Timestamp>, mut row: Map<String, Value>) -> String {
    let time = time
        .map(|time| {
            time.to_zoned_datetime(TimeZone::system())
                .strftime("%F %T")
                .to_string()
        })
        .unwrap_or_default();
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
    let details = row
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| match word(value) {
            spaced if spaced.contains(' ') => format!(" {key}={value}"),
            plain => format!(" {key}={plain}"),
        });
    printable(&format!(
        "{time:19}  {event:13}{}",
        details.collect::<String>()
    ))
}
