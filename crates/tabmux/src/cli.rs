//! The command line. Each command has a file with its `Args` and its `run`.

mod allow;
mod app;
mod ask;
mod block;
mod caller;
mod chrome_path;
mod claude_chrome;
mod config;
mod dashboard;
mod device;
mod doctor;
mod down;
mod events;
mod gc;
mod guard;
mod helper_tools;
mod history;
mod hook;
mod lease_args;
mod leased_command;
mod link;
mod list;
mod logins;
mod manual;
mod mcp;
mod mine;
mod named;
mod native_host;
mod output;
mod playwright;
mod proxy_variables;
mod report;
mod run;
mod serve;
mod setup;
mod sign_in;
mod stand_in;
mod status;
mod stop;
mod template;
mod token;
mod unmanaged;
mod up;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tabmux_base::{
    config::Config,
    home::Home,
    problem::{Context, Result},
};

/// Lets many coding agents share one real Chrome. Each gets a URL that any CDP client takes, and sees only its own tabs.
#[derive(Parser)]
#[command(name = "tabmux", version, max_term_width = 110)]
#[command(
    after_help = "Start with `tabmux up`, or put `tabmux run --` in front of a command that needs a browser."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Take a lease on a browser and print its URL
    Up(up::Args),
    /// Run a command with a lease that lasts as long as it does
    ///
    /// agent-browser, playwright-cli and browser-use get the lease that `up` would give, so their page stays until `down`.
    Run(run::Args),
    /// Serve a browser's tools over MCP on stdio, with a lease for each agent and subagent that calls them
    Mcp(mcp::Args),
    /// End this process's group when stdin closes. `tabmux mcp` runs this
    #[command(hide = true)]
    Watchdog,
    /// Tell of the browsers that a command starts past tabmux. `tabmux run` runs this
    #[command(hide = true)]
    WatchRun(unmanaged::Args),
    /// Print the path of a stand-in for Chrome: a script that launches it gets a lease on a shared one
    ChromePath,
    /// End leases and close their tabs
    Down(down::Args),
    /// End a session's leases, and keep it from new ones until `unblock`
    Block(block::Args),
    /// Let a blocked session take leases again
    Unblock(block::Args),
    /// Show what each session did: its pages, downloads, uploads, logins and asks, and how it ended
    History(history::Args),
    /// Show the browsers and who is using them
    #[command(visible_alias = "ls")]
    List(list::Args),
    /// Ask the person for help in a lease's tabs, and wait for the answer. Exits 2 unless they press Done
    Ask(ask::Args),
    /// Open the dashboard, signed in
    Dashboard(dashboard::Args),
    #[command(flatten)]
    Named(named::Args),
    /// Print the admin token, or manage tokens for other machines
    Token(token::Args),
    /// Bring tabmux into a container, WSL or another machine
    #[command(subcommand)]
    Link(link::Args),
    /// Make Claude Code use Claude in Chrome's local socket, and run it. Newer versions are reported to ignore this
    ///
    /// Sets cachedGrowthBookFeatures.tengu_copper_bridge to false in ~/.claude.json. Claude Code from about 2.1.80 is
    /// reported to ignore that flag and to use its cloud bridge, which needs no socket.
    ClaudeChrome(claude_chrome::Args),
    /// Copy logins into a live lease, save a lease's, or list where they can come from
    #[command(subcommand)]
    Logins(logins::Args),
    /// Widen a live lease's fence, or see which hosts it has blocked
    Allow(allow::Args),
    /// Open a kept browser with no debugging, for you to sign in. Returns when you close it
    SignIn(sign_in::Args),
    /// Prepare Claude accounts: the base profile, pairings and identities
    #[command(subcommand)]
    Template(template::Args),
    /// Take a lease on the account's browser that has this device id
    Attach(device::AttachArgs),
    /// Tell whose browser a device id is
    Resolve(device::ResolveArgs),
    /// Manage the badged apps of accounts' browsers
    #[command(subcommand)]
    App(app::Args),
    /// Install or remove an agent's hooks and MCP server, the extension, or the service
    Setup(setup::Args),
    /// Check every part, and say how to mend it
    Doctor(doctor::Args),
    /// Write one text for a bug report, with no secrets or addresses in it
    Report(report::Args),
    /// Start your everyday Chrome without its debugging bar
    #[command(subcommand)]
    Mine(mine::Args),
    /// Relay between the extension and the daemon. Chrome runs this
    #[command(hide = true)]
    NativeHost {
        /// Chrome's
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Answer an agent's hook, whose JSON is on stdin. Always exits 0
    Hook {
        /// session-start, session-end, subagent-start, subagent-stop, pre-tool or post-tool
        event: String,
    },
    /// See how the launch warning decides
    #[command(subcommand)]
    Guard(guard::Args),
    /// Show whether the daemon is running
    Status(status::Args),
    /// Print the event log
    Events(events::Args),
    /// Remove dead leases, unused browsers and leftovers now
    Gc(gc::Args),
    /// Print the settings in force, or import claude-browser's or dbr's
    Config(config::Args),
    /// Run the daemon in the foreground until it is stopped
    Serve(serve::Args),
    /// End the daemon and its browsers
    Stop(stop::Args),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the manual page, for `man -l -`
    Man,
}

pub fn main() -> ExitCode {
    // Before anything that could fail: to an agent host, a hook's exit code is a verdict on the tool call.
    if let Some(event) = hook::event_named() {
        hook::run(&event);
    }
    if let Some(args) = stand_in::arguments() {
        return conclude(Home::locate().and_then(|home| stand_in::run(&home, args)));
    }
    let cli = match Cli::try_parse_from(serve::with_two_dashes(std::env::args_os())) {
        Ok(cli) => cli,
        // clap's own code for a usage error is 2, which here means that a person must act.
        Err(error) => {
            // If this cannot be printed, neither could the reason.
            _ = error.print();
            return ExitCode::from(u8::from(error.use_stderr()));
        }
    };
    conclude(dispatch(cli.command))
}

fn conclude(outcome: Result<()>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            output::note(&problem);
            ExitCode::from(problem.exit_code())
        }
    }
}

fn dispatch(command: Command) -> Result<()> {
    let home = Home::locate()?;
    // In a sandbox the home cannot be written, and that is no news.
    if let Err(problem) = tabmux_base::program::refresh_copy(&home)
        && tabmux_base::host_sandbox::require_outside().is_ok()
    {
        output::warn(format!(
            "hooks and the service still run the tabmux that they had: {}",
            problem.error
        ));
    }
    match command {
        Command::Up(args) => block_on(up::run(&home, args)),
        Command::Run(args) => run::run(&home, args),
        Command::Mcp(args) => block_on(mcp::run(&home, args)),
        Command::Watchdog => {
            tabmux_os::watch_over_group().or_explain("cannot watch", "Only `tabmux mcp` runs this.")
        }
        Command::WatchRun(args) => unmanaged::run(&home, args),
        Command::ChromePath => chrome_path::run(&home),
        Command::Down(args) => block_on(output::waiting(
            "tabs and browsers to close",
            down::run(&home, args),
        )),
        Command::Block(args) => block_on(block::block(&home, args)),
        Command::Unblock(args) => block_on(block::unblock(&home, args)),
        Command::History(args) => block_on(history::run(&home, args)),
        Command::List(args) => block_on(list::run(&home, args)),
        Command::Ask(args) => block_on(ask::run(&home, args)),
        Command::Dashboard(args) => block_on(dashboard::run(&home, args)),
        Command::Named(args) => block_on(named::run(&home, args)),
        Command::Token(args) => block_on(token::run(&home, args)),
        Command::Link(args) => block_on(link::run(&home, args)),
        Command::ClaudeChrome(args) => claude_chrome::run(args),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man => manual::man(),
        Command::Allow(args) => block_on(allow::run(&home, args)),
        Command::Logins(args) => block_on(logins::run(&home, args)),
        Command::SignIn(args) => block_on(sign_in::run(&home, args)),
        Command::Template(args) => block_on(template::run(&home, args)),
        Command::Attach(args) => block_on(device::attach(&home, args)),
        Command::Resolve(args) => block_on(device::resolve(&home, args)),
        Command::App(args) => app::run(&home, args),
        Command::Setup(args) => setup::run(&home, args),
        Command::Doctor(args) => block_on(output::waiting("the checks", doctor::run(&home, args))),
        Command::Report(args) => block_on(report::run(&home, args)),
        Command::Mine(args) => mine::run(&home, args),
        Command::NativeHost { .. } => block_on(native_host::run(&home)),
        Command::Hook { event } => hook::run(&event),
        Command::Guard(args) => guard::run(&home, args),
        Command::Status(args) => block_on(status::run(&home, args)),
        Command::Events(args) => events::run(&home, args),
        Command::Gc(args) => block_on(gc::run(&home, args)),
        Command::Config(args) => config::run(&home, args),
        Command::Serve(args) => serve::run(home, args),
        Command::Stop(args) => block_on(output::waiting(
            "the browsers to close",
            stop::run(&home, args),
        )),
    }
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.or_explain("cannot start", "Check the limit on open files.")?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

/// The config, with its warnings shown.
fn load_config(home: &Home) -> Result<Config> {
    let (config, warnings) = Config::load(home)?;
    for warning in warnings {
        output::warn(warning);
    }
    Ok(config)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_and_flag_has_help() {
        let cli = super::Cli::command();
        assert_has_help(&cli, "tabmux");
        cli.debug_assert();
    }

    fn assert_has_help(command: &clap::Command, path: &str) {
        assert!(command.get_about().is_some(), "{path}");
        for arg in command.get_arguments() {
            assert!(arg.get_help().is_some(), "{path} {}", arg.get_id());
        }
        for subcommand in command.get_subcommands() {
            assert_has_help(subcommand, &format!("{path} {subcommand}"));
        }
    }
}
