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
use tabmux_daemon::{Mode, Serving, logging};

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
    // The command that starts a daemon on demand has looked already, and could still see its host.
    if !args.on_demand {
        tabmux_base::host_sandbox::require_outside()?;
    }
    if args.relaunch {
        return relaunch().or_explain("cannot start the daemon", "Try again.");
    }
    tabmux_os::prepare_daemon_process(args.on_demand);
    if args.on_demand {
        serve_on_demand(&home)
    } else {
        serve_in_foreground(&home, args)
    }
}

/// The arguments, with a second dash on each of `serve`'s flags that has only one, as a Go program would take them.
pub fn with_two_dashes(args: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut args: Vec<_> = args.collect();
    if args.get(1).is_none_or(|command| command != "serve") {
        return args;
    }
    for arg in &mut args {
        if let Some(flag) = arg.to_str()
            && is_long_flag_with_one_dash(flag)
        {
            *arg = format!("-{flag}").into();
        }
    }
    args
}

fn serve_in_foreground(home: &Home, args: Args) -> Result<()> {
    let config = load_config(home)?;
    let _log = logging::start(home)?;
    if args.take_over || is_idle_daemon_running(home) {
        block_on(super::stop::stop(home, true))?;
    }
    let no_auth = args.flags.no_auth;
    let ready = |serving: Serving<'_>| announce(home, &serving, no_auth);
    let serving = tabmux_daemon::serve(home.clone(), config, args.flags, Mode::Foreground, ready);
    block_on(serving)
}

/// Whether a command such as `tabmux token create` has started a daemon that has nothing to do.
fn is_idle_daemon_running(home: &Home) -> bool {
    let client = Client {
        home,
        start: Start::Never,
    };
    match block_on(client.get::<Status>("status")) {
        Ok(Some(status)) => status.on_demand && status.browsers == 0,
        // A daemon that does not answer is named when its lock cannot be taken.
        Ok(None) | Err(_) => false,
    }
}

fn announce(home: &Home, serving: &Serving<'_>, no_auth: bool) {
    let config = serving.config;
    let scheme = if config.tls_cert.is_some() {
        "https"
    } else {
        "http"
    };
    let ui_listen = config.ui_listen.unwrap_or(config.listen);
    let cdp = SocketAddr::new(config.listen.ip(), serving.cdp_address.port());
    let ui = SocketAddr::new(ui_listen.ip(), serving.ui_address.port());
    let mut places = format!("{scheme}://{cdp}");
    if ui != cdp {
        places += &format!(", with the API and the dashboard on {scheme}://{ui}");
    }
    output::note(format!(
        "version {VERSION} is serving {places}. `tabmux dashboard` shows it, and Ctrl-C stops it."
    ));
    let env = tabmux_chrome::own_env();
    if let Err(problem) = config.find_chrome(&env, home, Purpose::HeadlessThrowaway) {
        output::warn(problem);
    }
    if no_auth {
        output::warn(
            "with --no-auth, anybody who can reach this port can browse from this machine, with no token.",
        );
    } else if !config.listen.ip().is_loopback() && config.tls_cert.is_none() {
        output::warn("without TLS or a tunnel, others on the network can read tokens and pages.");
    }
}

/// Tells the command that started this, in one line on stdout, that the daemon answers or why it does not.
fn serve_on_demand(home: &Home) -> Result<()> {
    let has_reported = Cell::new(false);
    let report = |problem: Option<&Problem>| {
        if !has_reported.replace(true) {
            // The starter may be gone already, which is no reason to exit.
            _ = writeln!(io::stdout(), "{}", output::word(&problem));
        }
    };
    let outcome = serve_until_idle(home, || report(None));
    report(outcome.as_ref().err());
    outcome
}

fn serve_until_idle(home: &Home, on_ready: impl FnOnce()) -> Result<()> {
    let config = load_config(home)?;
    let _log = logging::start(home)?;
    let flags = Overrides::default();
    block_on(tabmux_daemon::serve(
        home.clone(),
        config,
        flags,
        Mode::OnDemand,
        |_| on_ready(),
    ))
}

/// The daemon gets this process's stdio, and so reports to the command that started this.
fn relaunch() -> io::Result<()> {
    let mut command = std::process::Command::new(std::env::current_exe()?);
    command.args(["serve", "--on-demand"]);
    tabmux_os::spawn_detached(command)?;
    Ok(())
}

fn is_long_flag_with_one_dash(arg: &str) -> bool {
    let Some(name) = arg.strip_prefix('-') else {
        return false;
    };
    name.len() > 1 && name.starts_with(char::is_alphabetic)
}
