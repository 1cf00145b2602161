//! `tabmux serve`

use std::{
    cell::Cell,
    ffi::OsString,
    io::{self, Write},
    net::SocketAddr,
};

use tabmux_api::{
    client::{Client, Start},
    types::Status,
};
use tabmux_base::{
    VERSION,
    chrome_choice::Purpose,
    config::Overrides,
    home::Home,
    problem::{Context, Problem, Result},
};
use tabmux_daemon::{
    daemon,
    daemon::{Daemon, Mode},
};

use super::{block_on, load_config, output};

#[derive(clap::Args)]
pub struct Args {
    /// Report on stdout to the command that started this, and exit when idle
    #[arg(long, hide = true)]
    on_demand: bool,
    /// Start the daemon as a grandchild and exit, so that ending the caller's process tree spares it
    #[arg(long, hide = true, requires = "on_demand")]
    relaunch: bool,
    /// Replace a daemon that is running, and adopt its browsers
    #[arg(long)]
    take_over: bool,
    #[command(flatten)]
    flags: Overrides,
}

pub fn run(home: Home, args: Args) -> Result<()> {
    if args.relaunch {
        return relaunch().or_explain("cannot start the daemon", "Try again.");
    }
    tabmux_os::prepare_daemon_process(args.on_demand);
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    if !args.on_demand {
        let config = load_config(&home)?;
        // Such as the one that `tabmux token create` has just started.
        let is_idle = |status: Status| status.on_demand && status.browsers == 0;
        if args.take_over
            || block_on(
                Client {
                    home: &home,
                    start: Start::Never,
                }
                .get("status"),
            )
            .ok()
            .flatten()
            .is_some_and(is_idle)
        {
            block_on(super::stop::stop(&home, true))?;
        }
        let daemon_home = home.clone();
        let ready = |daemon: &Daemon| {
            let Daemon {
                config,
                address,
                ui_address,
                ..
            } = daemon;
            let [cdp, ui] = [
                (config.listen, address),
                (config.ui_listen.unwrap_or(config.listen), ui_address),
            ]
            .map(|(asked, got)| {
                format!(
                    "http{}://{}",
                    if config.tls_cert.is_some() { "s" } else { "" },
                    SocketAddr::new(asked.ip(), got.port())
                )
            });
            let second = if cdp == ui {
                String::new()
            } else {
                format!(", with the API and the dashboard on {ui}")
            };
            output::note(format!(
                "version {VERSION} is serving {cdp}{second}. `tabmux dashboard` shows it, and Ctrl-C stops it."
            ));
            if let Err(problem) = config.find_chrome(
                &tabmux_chrome::own_env(),
                &daemon_home,
                Purpose::HeadlessThrowaway,
            ) {
                output::note(format!("warning: {problem}"));
            }
            if daemon.flags.no_auth {
                output::note(
                    "warning: with --no-auth, anybody who can reach this port can browse from this machine, with no token.",
                );
            } else if !config.listen.ip().is_loopback() && config.tls_cert.is_none() {
                output::note(
                    "warning: without TLS or a tunnel, others on the network can read tokens and pages.",
                );
            }
        };
        return block_on(daemon::serve(
            home,
            config,
            args.flags,
            Mode::Foreground,
            ready,
        ));
    }
    let reported = Cell::new(false);
    // The starter may be gone already, which is no reason to exit.
    let report = |problem: Option<&Problem>| {
        if !reported.replace(true) {
            _ = writeln!(io::stdout(), "{}", output::word(&problem));
        }
    };
    let serve = |config| {
        block_on(daemon::serve(
            home.clone(),
            config,
            Overrides::default(),
            Mode::OnDemand,
            |_| report(None),
        ))
    };
    let outcome = load_config(&home).and_then(serve);
    report(outcome.as_ref().err());
    outcome
}

/// The daemon gets this process's stdio, and so reports to the command that started this.
fn relaunch() -> io::Result<()> {
    let mut command = std::process::Command::new(std::env::current_exe()?);
    command.args(["serve", "--on-demand"]);
    tabmux_os::spawn_detached(command).map(drop)
}

/// The arguments, with a second dash on each of `serve`'s flags that has only one, as a Go program would take them.
pub fn with_two_dashes(args: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut args: Vec<_> = args.collect();
    if args.get(1).is_some_and(|command| command == "serve") {
        for arg in &mut args {
            if let Some(flag) = arg.to_str().filter(|flag| {
                flag.len() > 2
                    && flag
                        .strip_prefix('-')
                        .is_some_and(|name| name.starts_with(char::is_alphabetic))
            }) {
                *arg = format!("-{flag}").into();
            }
        }
    }
    args
}
