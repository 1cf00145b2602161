//! `tabmux run`
//!
//! The command takes this process's place, and this process is the lease's owner. So nothing stands between the
//! command and its caller, and the lease ends however the command does.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::Command,
};

use tabmux_api::types::{LeaseGrant, LeaseKind};
use tabmux_base::{
    home::{Home, variable},
    problem::{Problem, Result},
};
use tabmux_os::Os;

use super::{
    block_on, chrome_path,
    lease_args::{self, LeaseArgs},
    output, playwright,
    stand_in::RUN_VARIABLE,
};

/// Where stock clients look for a WebSocket URL: @playwright/mcp and playwright-cli, agent-browser, browser-use.
const URL_VARIABLES: [&str; 4] = [
    "TABMUX_CDP",
    "PLAYWRIGHT_MCP_CDP_ENDPOINT",
    "AGENT_BROWSER_CDP",
    "BU_CDP_WS",
];

/// Where launchers look for Chrome: Puppeteer, Lighthouse, Karma, Selenium, agent-browser, @playwright/mcp.
const EXECUTABLE_VARIABLES: [&str; 7] = [
    "PUPPETEER_EXECUTABLE_PATH",
    "CHROME_PATH",
    "CHROME_BIN",
    "CHROMIUM_BIN",
    "SE_BROWSER_PATH",
    "AGENT_BROWSER_EXECUTABLE_PATH",
    "PLAYWRIGHT_MCP_EXECUTABLE_PATH",
];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    lease: LeaseArgs,
    /// The command. In its arguments, {cdp} becomes the lease's URL, and {port} a port as from --port
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(home: &Home, args: Args) -> Result<()> {
    let grant = block_on(take_lease(home, &args))?;
    if args.lease.json {
        // Stdout is the command's.
        eprintln!("{}", output::word(&grant));
    }
    let stand_in = chrome_path::install(home)?;
    let program = &args.command[0];
    let mut command = Command::new(find_program(program, &stand_in));
    for arg in &args.command[1..] {
        command.arg(fill_placeholders(arg, &grant));
    }
    set_lease_variables(&mut command, &grant);
    set_launch_variables(&mut command, home, &stand_in);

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

async fn take_lease(home: &Home, args: &Args) -> Result<LeaseGrant> {
    let mut request = args.lease.request(home, LeaseKind::Run).await?;
    if request.purpose.is_none()
        && let Some(name) = Path::new(&args.command[0]).file_name()
    {
        request.purpose = Some(name.to_string_lossy().into_owned());
    }
    let wants_port = args
        .command
        .iter()
        .any(|arg| arg.to_string_lossy().contains("{port}"));
    if wants_port && request.port.is_none() {
        request.port = Some(0);
    }
    lease_args::take(home, &request).await
}

fn find_program(program: &OsString, stand_in: &Path) -> PathBuf {
    if tabmux_guard::is_chromium(&program.to_string_lossy()) {
        return stand_in.to_owned();
    }
    // On Windows, `npx` is a script that only a search with PATHEXT finds.
    if Os::CURRENT == Os::Windows
        && let Ok(found) = which::which(program)
    {
        return found;
    }
    program.into()
}

fn fill_placeholders(arg: &OsString, grant: &LeaseGrant) -> OsString {
    let Some(text) = arg.to_str() else {
        return arg.clone();
    };
    let port = grant.port.map(|port| port.to_string()).unwrap_or_default();
    text.replace("{cdp}", &grant.cdp_ws)
        .replace("{port}", &port)
        .into()
}

/// Leads a client that connects to a browser to the lease.
fn set_lease_variables(command: &mut Command, grant: &LeaseGrant) {
    for name in URL_VARIABLES {
        command.env(name, &grant.cdp_ws);
    }
    command.env("BU_CDP_URL", &grant.cdp_http);
    command.env("TABMUX_SESSION", grant.settings.session.to_string());
    if let Some(port) = grant.port {
        command.env("TABMUX_PORT", port.to_string());
    }
    // These two keep a helper process per name, which two runs must not share.
    for name in ["AGENT_BROWSER_SESSION", "PLAYWRIGHT_CLI_SESSION"] {
        if variable(name).is_none() {
            command.env(name, format!("tabmux-{}", std::process::id()));
        }
    }
}

/// Leads a client that launches a browser to the stand-in.
fn set_launch_variables(command: &mut Command, home: &Home, stand_in: &Path) {
    for name in EXECUTABLE_VARIABLES {
        command.env(name, stand_in);
    }
    command.env(RUN_VARIABLE, std::process::id().to_string());
    match playwright::browsers_folder(home, stand_in) {
        Ok(folder) => {
            command.env(playwright::VARIABLE, folder);
        }
        Err(why) => output::warn(format!(
            "Playwright's launch() will start a Chrome of its own: {why}. \
             To share one, give it `tabmux chrome-path` as executablePath."
        )),
    }
}
