//! `tabmux hook`. Whatever happens in here, the process soon exits 0, with nothing or JSON on stdout.

use std::{
    io::{self, Read, Write},
    process::exit,
    sync::OnceLock,
    time::Duration,
};

use serde_json::Value;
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

/// What is printed if the hook fails or runs out of time.
static FALLBACK: OnceLock<Value> = OnceLock::new();

pub fn run(event: &str) -> ! {
    std::panic::set_hook(Box::new(|panic| {
        note(panic);
        finish(FALLBACK.get())
    }));
    std::thread::spawn(|| {
        std::thread::sleep(DEADLINE);
        finish(FALLBACK.get())
    });
    match answer(event) {
        Ok(reply) => finish(reply.as_ref()),
        Err(problem) => {
            note(problem);
            finish(FALLBACK.get())
        }
    }
}

fn finish(reply: Option<&Value>) -> ! {
    // The lock is never given back, so that only one thread replies, and whole.
    let mut stdout = io::stdout().lock();
    if let Some(reply) = reply {
        // A host that has stopped reading wants no reply, and no error either.
        _ = writeln!(stdout, "{reply}");
    }
    exit(0)
}

fn answer(event: &str) -> Result<Option<Value>> {
    let mut input = Vec::new();
    let next = "An agent runs this, with its JSON on stdin; see `tabmux setup`.";
    io::stdin()
        .take(LARGEST_INPUT)
        .read_to_end(&mut input)
        .or_explain("cannot read stdin", next)?;
    // The host may take a closed pipe for a failure.
    let is_too_long = io::copy(&mut io::stdin(), &mut io::sink()).is_ok_and(|more| more > 0);
    let event = parse_event(event)?;
    let text = String::from_utf8_lossy(&input);
    if let Some(reply) = hooks::reply_in_any_case(event, &text) {
        FALLBACK.get_or_init(|| reply);
    }
    if is_too_long {
        return Err(Problem::invalid(
            "the hook's input is over 32 MB",
            "The call goes on unchecked.",
        ));
    }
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
