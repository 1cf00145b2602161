//! Who and where this process is.

use std::io::{self, IsTerminal};

use windows_sys::Win32::System::Console::GetConsoleProcessList;

pub fn is_root() -> bool {
    false
}

pub fn terminal_name() -> Option<String> {
    (io::stdin().is_terminal() || io::stderr().is_terminal()).then(|| "console".to_owned())
}

/// The outermost ancestor on this console, or else the parent. npm's launcher and its `.cmd` file put new processes
/// between the shell and each command.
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

pub fn host_name() -> String {
    sysinfo::System::host_name().unwrap_or_default()
}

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
