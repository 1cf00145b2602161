//! Has `tabmux mcp` learn its tools before any host asks for them.
//!
//! Codex begins a turn without the tools of a server that has not started within a second. The first start takes longer,
//! since it downloads and runs the stock server.

use std::{
    env,
    io::{self, BufRead, BufReader, Write},
    process::{Command, Stdio},
};

use serde_json::json;

/// The server prints why its stock server does not start, if it does not. Blocks.
pub fn run() -> io::Result<()> {
    let mut server = Command::new(env::current_exe()?)
        .arg("mcp")
        // With no network, npm would try for over a minute.
        .env("npm_config_fetch_retries", "0")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let params = json!({
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "tabmux-setup", "version": tabmux_base::VERSION},
    });
    let greeting = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
    let mut input = server.stdin.take().expect("stdin is piped");
    let mut output = BufReader::new(server.stdout.take().expect("stdout is piped"));
    writeln!(input, "{greeting}")?;
    output.read_line(&mut String::new())?;
    drop(input);
    server.wait()?;
    Ok(())
}
