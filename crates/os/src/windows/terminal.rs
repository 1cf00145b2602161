//! Who and where this process is.

use std::io::{self, IsTerminal};

pub fn is_root() -> bool {
    false
}

pub fn terminal_name() -> Option<String> {
    (io::stdin().is_terminal() || io::stderr().is_terminal()).then(|| "console".to_owned())
}

pub fn shell_id() -> u32 {
    crate::ancestors().next().map_or(0, |parent| parent.process.pid)
}

pub fn host_name() -> String {
    sysinfo::System::host_name().unwrap_or_default()
}

pub fn user_name() -> Option<String> {
    std::env::var("USERNAME").ok()
}

pub fn stdio() -> io::Result<(tokio::io::Stdin, tokio::io::Stdout)> {
    Ok((tokio::io::stdin(), tokio::io::stdout()))
}
