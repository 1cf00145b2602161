//! The user, the host, the terminal and the standard streams of this process.

use std::io::{self, IsTerminal};

use windows_sys::Win32::System::Console::GetConsoleProcessList;

pub fn is_root() -> bool {
    false
}

pub fn terminal_name() -> Option<String> {
    if io::stdin().is_terminal() || io::stderr().is_terminal() {
        Some("console".to_owned())
    } else {
        None
    }
}

/// The outermost ancestor on this console, or else the parent. npm's launcher and its `.cmd` file put new processes
/// between the shell and each command. Blocks.
pub fn shell_id() -> u32 {
    let mut on_console = [0; 256];
    // SAFETY: the length is the buffer's. With no console, or with too many processes on it, the buffer stays as it is.
    unsafe { GetConsoleProcessList(on_console.as_mut_ptr(), on_console.len() as u32) };

    let mut shell = None;
    for ancestor in crate::ancestors() {
        if shell.is_none() || on_console.contains(&ancestor.process.pid) {
            shell = Some(ancestor.process.pid);
        }
    }
    shell.unwrap_or(0)
}

/// The name is empty if the system does not tell it.
pub fn host_name() -> String {
    sysinfo::System::host_name().unwrap_or_default()
}

/// Gives `None` if the variable is not set, or is not Unicode.
pub fn user_name() -> Option<String> {
    std::env::var("USERNAME").ok()
}

pub fn stdio() -> io::Result<(tokio::io::Stdin, tokio::io::Stdout)> {
    Ok((tokio::io::stdin(), tokio::io::stdout()))
}

/// Windows has no such number. Internal to tabmux.
#[doc(hidden)]
pub fn user_id() -> u32 {
    0
}
