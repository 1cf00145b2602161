//! `tabmux serve`

use std::{
    cell::Cell,
    io::{self, Write},
};

use super::{block_on, load_config, output};
use crate::{
    daemon::{self, Mode, VERSION},
    home::Home,
    problem::{Problem, Result},
};

#[derive(clap::Args)]
pub struct Args {
    /// Report on stdout to the command that started this, and exit when idle
    #[arg(long, hide = true)]
    on_demand: bool,
    /// Replace a daemon that is running, and adopt its browsers
    #[arg(long)]
    take_over: bool,
}

pub fn run(home: Home, args: Args) -> Result<()> {
    tabmux_os::prepare_daemon_process(args.on_demand);
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false).init();
    if !args.on_demand {
        let config = load_config(&home)?;
        if args.take_over {
            block_on(super::stop::run(&home, super::stop::Args { keep_browsers: true }))?;
        }
        let ready = |address| {
            output::note(format!("version {VERSION} is serving http://{address}. Ctrl-C stops it and its browsers."))
        };
        return block_on(daemon::serve(home, config, Mode::Foreground, ready));
    }
    let reported = Cell::new(false);
    // The starter may be gone already, which is no reason to exit.
    let report = |problem: Option<&Problem>| {
        if !reported.replace(true) {
            _ = writeln!(io::stdout(), "{}", output::word(&problem));
        }
    };
    let serve = |config| block_on(daemon::serve(home.clone(), config, Mode::OnDemand, |_| report(None)));
    let outcome = load_config(&home).and_then(serve);
    report(outcome.as_ref().err());
    outcome
}
