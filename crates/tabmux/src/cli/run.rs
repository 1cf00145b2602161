//! `tabmux run`
//!
//! The command takes this process's place, and this process is the lease's owner. So nothing stands between the
//! command and its caller, and the lease ends however the command does.

use std::{ffi::OsString, path::Path, process::Command};

use tabmux_api::types::LeaseKind;
use tabmux_base::{
    home::Home,
    problem::{Problem, Result},
};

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
    let grant = block_on(async {
        let mut request = args.lease.request(home, LeaseKind::Run).await?;
        let program = args
            .command
            .first()
            .and_then(|program| Path::new(program).file_name());
        request.purpose = request
            .purpose
            .or(program.map(|name| name.to_string_lossy().into_owned()));
        let wants_port = args
            .command
            .iter()
            .any(|arg| arg.to_string_lossy().contains("{port}"));
        request.port = request.port.or(wants_port.then_some(0));
        lease_args::take(home, &request).await
    })?;
    if args.lease.json {
        // Stdout is the command's.
        eprintln!("{}", output::word(&grant));
    }
    let port = grant.port.map(|port| port.to_string());
    let fill = |arg: &OsString| match arg.to_str() {
        Some(text) => text
            .replace("{cdp}", &grant.cdp_ws)
            .replace("{port}", port.as_deref().unwrap_or_default())
            .into(),
        None => arg.clone(),
    };
    let program = &args.command[0];
    // On Windows, `npx` is a script that only a search with PATHEXT finds.
    let windows = tabmux_os::Os::CURRENT == tabmux_os::Os::Windows;
    let found = windows.then(|| which::which(program).ok()).flatten();
    let stand_in = chrome_path::install(home)?;
    let found = if tabmux_guard::is_chromium(&program.to_string_lossy()) {
        Some(stand_in.clone())
    } else {
        found
    };
    let mut command = Command::new(
        found
            .as_deref()
            .map_or(program.as_os_str(), Path::as_os_str),
    );
    command.args(args.command[1..].iter().map(fill));
    command
        .envs(URL_VARIABLES.map(|name| (name, &grant.cdp_ws)))
        .env("BU_CDP_URL", &grant.cdp_http);
    command
        .env("TABMUX_SESSION", grant.settings.session.to_string())
        .envs(port.map(|port| ("TABMUX_PORT", port)));
    // These two keep a helper process per name, which two runs must not share.
    for name in ["AGENT_BROWSER_SESSION", "PLAYWRIGHT_CLI_SESSION"] {
        if tabmux_base::home::variable(name).is_none() {
            command.env(name, format!("tabmux-{}", std::process::id()));
        }
    }
    command
        .envs(EXECUTABLE_VARIABLES.map(|name| (name, &stand_in)))
        .env(RUN_VARIABLE, std::process::id().to_string());
    match playwright::browsers_folder(home, &stand_in) {
        Ok(folder) => _ = command.env(playwright::VARIABLE, folder),
        Err(why) => output::note(format!(
            "warning: Playwright's launch() will start a Chrome of its own: {why}. \
             To share one, give it `tabmux chrome-path` as executablePath."
        )),
    }
    let error = tabmux_os::become_command(command);
    let next = "Check that it is installed and on PATH. The command goes after `--`, with each argument on its own.";
    output::note(Problem::invalid(
        format!("cannot run {}: {error}", program.display()),
        next,
    ));
    // As a shell would.
    std::process::exit(if error.kind() == std::io::ErrorKind::NotFound {
        127
    } else {
        126
    })
}
