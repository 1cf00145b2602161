//! `tabmux run`
//!
//! The command takes this process's place, and this process is the lease's owner. So nothing stands between the
//! command and its caller, and the lease ends however the command does. A tool whose helper process keeps
//! the page is the exception: it gets the lease that `up` would give.

use std::{ffi::OsString, io, path::Path};

use tabmux_api::types::{LeaseGrant, LeaseKind};
use tabmux_base::{
    home::{Home, variable},
    problem::{Problem, Result},
};
use tabmux_mcp::{Endpoint, server_flags};

use super::{
    block_on, helper_tools,
    lease_args::{self, LeaseArgs},
    leased_command, load_config, output,
    stand_in::LEASE_VARIABLE,
    unmanaged,
};
use crate::agent_process::Lineage;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    lease: LeaseArgs,
    /// The command. In its arguments, {cdp} becomes the lease's URL, and {port} a port as from --port
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(home: &Home, args: Args) -> Result<()> {
    let words: Vec<_> = args
        .command
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let keeps_page = helper_tools::is_one_step(&words)?;
    let grant = block_on(take_lease(home, &args, keeps_page))?;
    warn_of_ignored_flags(&words);
    if args.lease.json {
        // Stdout is the command's.
        eprintln!("{}", output::word(&grant));
    }
    let program = &args.command[0];
    let mut command = leased_command::build(
        home,
        &args.command,
        &Endpoint::of(&grant),
        std::process::id(),
    )?;
    command.env("TABMUX_SESSION", grant.settings.session.to_string());
    if keeps_page {
        command.env(LEASE_VARIABLE, grant.id.to_string());
    }
    helper_tools::keep_apart(&mut command, home, &grant)?;

    unmanaged::start_watching(home, &grant)?;

    let error = tabmux_os::become_command(command);
    let next = "Check that it is installed and on PATH. The command goes after `--`, with each argument on its own.";
    output::note(Problem::invalid(
        format!("cannot run {}: {error}", program.display()),
        next,
    ));
    // These are the codes that a shell would give.
    let is_missing = error.kind() == io::ErrorKind::NotFound;
    std::process::exit(if is_missing { 127 } else { 126 })
}

async fn take_lease(home: &Home, args: &Args, keeps_page: bool) -> Result<LeaseGrant> {
    let config = load_config(home)?;
    let mut request = args
        .lease
        .request_with(home, &config, LeaseKind::Run)
        .await?;
    if keeps_page {
        request.kind = LeaseKind::Up;
        request.owner = args.lease.agent(&config, &Lineage::of_this_process())?;
    } else if request.purpose.is_none()
        && let Some(name) = Path::new(&args.command[0]).file_name()
    {
        request.purpose = Some(name.to_string_lossy().into_owned());
    }
    if leased_command::wants_port(&args.command) && request.port.is_none() {
        request.port = Some(0);
    }
    lease_args::take(home, &request).await
}

/// A server that is given a URL passes over its flags for starting a browser, and says nothing.
fn warn_of_ignored_flags(words: &[String]) {
    // The server itself reports a config file that it cannot read.
    let Ok(review) = server_flags::review(words, &variable) else {
        return;
    };
    let mut ignored: Vec<_> = review.refused.into_iter().map(|(flag, _)| flag).collect();
    if !words.iter().any(|word| word == "--isolated") {
        ignored.extend(review.need_own_context);
    }
    if review.wants_headless {
        ignored.push("--headless".to_owned());
    }
    if review.needs_endpoint {
        output::warn(
            "this server will start a Chrome of its own. `tabmux mcp -- COMMAND` gives it the shared one.",
        );
    } else if !ignored.is_empty() {
        output::warn(format!(
            "in a shared browser this server ignores {}. `tabmux mcp -- COMMAND` makes such flags work, or says what to use.",
            ignored.join(", ")
        ));
    }
}
