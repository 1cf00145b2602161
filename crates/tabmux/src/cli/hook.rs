//! `tabmux hook`. Whatever happens in here, the process soon exits 0, with nothing or JSON on stdout.

use std::{
    io::{self, Read, Write},
    process::exit,
    time::Duration,
};

use tabmux_base::{
    home::Home,
    problem::{Context, Problem, Result},
};

use super::output::note;
use crate::{hooks, hooks::Event};

const LARGEST_INPUT: u64 = 32 << 20;
/// Below the timeout that `setup` gives the hosts.
const DEADLINE: Duration = Duration::from_secs(3);

/// What follows `hook`, unless that asks for help.
pub fn event_named() -> Option<String> {
    let mut args = std::env::args_os()
        .skip(1)
        .map(|arg| arg.to_string_lossy().into_owned());
    if args.next()? != "hook" {
        return None;
    }
    let event = args.next().unwrap_or_default();
    if event == "--help" || event == "-h" {
        return None;
    }
    Some(event)
}

pub fn run(event: &str) -> ! {
    std::panic::set_hook(Box::new(|panic| {
        note(panic);
        exit(0)
    }));
    std::thread::spawn(|| {
        std::thread::sleep(DEADLINE);
        // Waits for a reply that is being written, so as not to cut it.
        let _stdout = io::stdout().lock();
        exit(0)
    });
    match answer(event) {
        // A host that has stopped reading wants no reply, and no error either.
        Ok(Some(reply)) => _ = writeln!(io::stdout().lock(), "{reply}"),
        Ok(None) => {}
        Err(problem) => note(problem),
    }
    exit(0)
}

fn answer(event: &str) -> Result<Option<serde_json::Value>> {
    let mut input = Vec::new();
    let next = "An agent runs this, with its JSON on stdin; see `tabmux setup`.";
    io::stdin()
        .take(LARGEST_INPUT)
        .read_to_end(&mut input)
        .or_explain("cannot read stdin", next)?;
    // The host may take a closed pipe for a failure.
    if io::copy(&mut io::stdin(), &mut io::sink()).is_ok_and(|more| more > 0) {
        return Err(Problem::invalid(
            "the hook's input is over 32 MB",
            "The call goes on unchecked.",
        ));
    }
    let event = parse_event(event)?;
    let text = String::from_utf8_lossy(&input);
    let payload = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .or_explain("bad input for a hook", next)?;
    Ok(hooks::answer(
        &Home::locate()?,
        event,
        &hooks::Payload(payload),
    ))
}

fn parse_event(name: &str) -> Result<Event> {
    for event in Event::ALL {
        if event.name().eq_ignore_ascii_case(name.trim()) {
            return Ok(event);
        }
    }
    let known = Event::ALL.map(Event::name).join(", ");
    Err(Problem::invalid(
        format!("there is no hook {name:?}"),
        format!("Use {known}."),
    ))
}
