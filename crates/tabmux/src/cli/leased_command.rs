//! A command that is led to a lease, by its arguments and by the variables that stock clients read.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::Command,
};

use tabmux_base::{
    chrome_choice::is_stand_in,
    home::{Home, variable},
    problem::Result,
};
use tabmux_mcp::Endpoint;
use tabmux_os::Os;

use super::{
    chrome_path, output, playwright, proxy_variables,
    stand_in::{LEASE_VARIABLE, RUN_VARIABLE},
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

/// `owner` is the pid of the lease's owner, by which a launch finds the lease.
pub fn build(home: &Home, words: &[OsString], endpoint: &Endpoint, owner: u32) -> Result<Command> {
    let stand_in = chrome_path::install(home)?;
    let mut command = Command::new(find_program(home, &words[0], &stand_in)?);
    for arg in &words[1..] {
        command.arg(fill_placeholders(arg, endpoint));
    }
    set_lease_variables(&mut command, endpoint);
    bypass_proxy(&mut command, endpoint);
    set_launch_variables(&mut command, home, &stand_in)?;
    command.env(RUN_VARIABLE, owner.to_string());
    command.env_remove(LEASE_VARIABLE);
    Ok(command)
}

pub fn wants_port(words: &[OsString]) -> bool {
    words
        .iter()
        .any(|word| word.to_string_lossy().contains("{port}"))
}

/// The stand-in for the browser that a name or a path means, or the plain one if it means none.
fn stand_in_for(home: &Home, browser: &OsStr, plain: &Path) -> Result<PathBuf> {
    match which::which(browser) {
        // A `tabmux run` above this one has put it there.
        Ok(found) if is_stand_in(&found) => Ok(found),
        Ok(found) => chrome_path::install_for(home, &found),
        Err(_) => Ok(plain.to_owned()),
    }
}

fn find_program(home: &Home, program: &OsString, stand_in: &Path) -> Result<PathBuf> {
    if tabmux_guard::is_chromium(&program.to_string_lossy()) {
        return stand_in_for(home, program, stand_in);
    }
    // On Windows, `npx` is a script that only a search with PATHEXT finds.
    if Os::CURRENT == Os::Windows
        && let Ok(found) = which::which(program)
    {
        return Ok(found);
    }
    Ok(program.into())
}

fn fill_placeholders(arg: &OsString, endpoint: &Endpoint) -> OsString {
    let Some(text) = arg.to_str() else {
        return arg.clone();
    };
    let port = endpoint
        .port
        .map(|port| port.to_string())
        .unwrap_or_default();
    text.replace("{cdp}", &endpoint.cdp_ws)
        .replace("{port}", &port)
        .into()
}

/// Leads a client that connects to a browser to the lease.
fn set_lease_variables(command: &mut Command, endpoint: &Endpoint) {
    for name in URL_VARIABLES {
        command.env(name, &endpoint.cdp_ws);
    }
    command.env("BU_CDP_URL", &endpoint.cdp_http);
    if let Some(port) = endpoint.port {
        command.env("TABMUX_PORT", port.to_string());
    }
}

/// Leads a client that launches a browser to the stand-in.
fn set_launch_variables(command: &mut Command, home: &Home, stand_in: &Path) -> Result<()> {
    for name in EXECUTABLE_VARIABLES {
        match variable(name) {
            // Puppeteer and Selenium use their variable for Firefox too.
            Some(chosen) if is_other_browser(&chosen) => {}
            Some(chosen) => {
                command.env(name, stand_in_for(home, chosen.as_ref(), stand_in)?);
            }
            None => {
                command.env(name, stand_in);
            }
        }
    }
    match playwright::browsers_folder(home, stand_in) {
        Ok(folder) => {
            command.env(playwright::VARIABLE, folder);
        }
        Err(why) => output::warn(format!(
            "Playwright's launch() will start a Chrome of its own: {why}. \
             To share one, give it `tabmux chrome-path` as executablePath."
        )),
    }
    Ok(())
}

fn is_other_browser(program: &str) -> bool {
    tabmux_guard::is_browser(program) && !tabmux_guard::is_chromium(program)
}

/// A client that obeys a proxy variable would send the lease's URL, with its secret, to that proxy.
fn bypass_proxy(command: &mut Command, endpoint: &Endpoint) {
    if let Some(list) = proxy_variables::exemptions_for(&endpoint.cdp_http, &variable) {
        for name in proxy_variables::EXEMPTIONS {
            command.env(name, &list);
        }
    }
}
