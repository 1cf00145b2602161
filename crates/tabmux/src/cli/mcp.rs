//! `tabmux mcp`

use std::{ffi::OsString, path::PathBuf, process::Command};

use tabmux_api::types::LeaseKind;
use tabmux_base::{
    config::Config,
    home::{Home, variable},
    name::Name,
    problem::{Context, Problem, Result},
    units::Minutes,
};
use tabmux_mcp::{Endpoint, Settings, System, server_flags};
use tabmux_os::Process;

use super::{lease_args::LeaseArgs, leased_command, load_config};
use crate::{agent_process::Lineage, identity::Identity};

/// Node.js would keep 15 MB more for new objects, in each caller's server.
const SMALL_NURSERY: &str = "--max-semi-space-size=1";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    lease: LeaseArgs,
    /// The stock server, with {cdp} and {port} as under `run`, or only more flags for it [default: mcp_command]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

struct ThisProgram {
    home: Home,
    program: PathBuf,
    session: Option<Name>,
    agent: Option<Process>,
    server: Vec<OsString>,
    /// Whether @playwright/mcp must make a browser context of its own, for its flags to hold.
    needs_own_context: bool,
    /// Whether the server is one of the two that are known to run on Node.js.
    is_node: bool,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    refuse_meaningless_flags(&args.lease)?;
    let config = load_config(home)?;
    let mut server = server_words(args.command, &config);
    let review = server_flags::review(&server, &variable)?;
    review.require_all_hold()?;
    if review.needs_endpoint {
        add_endpoint(&mut server)?;
    }

    let mut request = args
        .lease
        .request_with(home, &config, LeaseKind::Mcp)
        .await?;
    request.purpose.get_or_insert("MCP tools".to_owned());
    if review.wants_headless {
        if args.lease.headed {
            return Err(Problem::invalid(
                "--headed cannot go with the server's --headless",
                "Leave out one of them.",
            ));
        }
        request.headless = Some(true);
    }
    let system = ThisProgram {
        home: home.clone(),
        program: std::env::current_exe()
            .or_explain("cannot find tabmux's own program", "Install it again.")?,
        session: args.lease.session.clone(),
        agent: args.lease.agent(&config, &Lineage::of_this_process())?,
        server: server.iter().map(OsString::from).collect(),
        needs_own_context: !review.need_own_context.is_empty(),
        is_node: review.is_known,
    };
    if leased_command::wants_port(&system.server) {
        request.port.get_or_insert(0);
    }
    let mut idle_limit = None;
    if !config.idle_minutes.is_zero() {
        let hold = args.lease.hold.map(Minutes::duration).unwrap_or_default();
        idle_limit = Some(config.idle_minutes.duration().max(hold));
    }
    let settings = Settings {
        home: home.clone(),
        request,
        names_session: args.lease.session.is_some(),
        idle_limit,
        server,
        connects_lazily: review.is_known,
        system: Box::new(system),
    };
    tabmux_mcp::serve(settings).await
}

fn refuse_meaningless_flags(lease: &LeaseArgs) -> Result<()> {
    if lease.json {
        return Err(Problem::invalid(
            "--json cannot go with `mcp`, whose stdout is the protocol's",
            "Leave it out.",
        ));
    }
    if lease.owner.is_some() {
        return Err(Problem::invalid(
            "--owner cannot go with `mcp`, whose leases end when it does",
            "Leave it out.",
        ));
    }
    Ok(())
}

fn server_words(given: Vec<String>, config: &Config) -> Vec<String> {
    match given.first() {
        Some(first) if !first.starts_with('-') => given,
        _ => [config.mcp_command.clone(), given].concat(),
    }
}

fn add_endpoint(server: &mut Vec<String>) -> Result<()> {
    // A word after a shell's line would not reach the server.
    if server_flags::shell_line(server).is_some() {
        return Err(Problem::invalid(
            "chrome-devtools-mcp would start a Chrome of its own",
            "Add `--wsEndpoint {cdp}` to its command.",
        ));
    }
    server.extend(["--wsEndpoint", "{cdp}"].map(String::from));
    Ok(())
}

impl System for ThisProgram {
    fn session(&self) -> Result<Name> {
        let identity = Identity::find(
            self.session.clone(),
            self.agent,
            &Lineage::of_this_process(),
        )?;
        Ok(identity.session)
    }

    fn server_command(&self, endpoint: &Endpoint, owner: u32) -> Result<Command> {
        let mut command = leased_command::build(&self.home, &self.server, endpoint, owner)?;
        if self.needs_own_context {
            command.env("PLAYWRIGHT_MCP_ISOLATED", "true");
        }
        if self.is_node {
            // Of two such flags Node.js takes the last, which is then the person's.
            let theirs = variable("NODE_OPTIONS").unwrap_or_default();
            command.env("NODE_OPTIONS", format!("{SMALL_NURSERY} {theirs}"));
            // The C library would keep 3 MB more for the threads that compile the server's code.
            let arenas = variable("MALLOC_ARENA_MAX").unwrap_or("1".to_owned());
            command.env("MALLOC_ARENA_MAX", arenas);
        }
        Ok(command)
    }

    fn watchdog_command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.arg("watchdog");
        command
    }
}
