//! Speaking to the person through their desktop. The text goes in an argument or a variable, never into a script.

use std::process::Command;

use tabmux_os::Os;

/// A yes-or-no box. The command succeeds on yes.
pub fn question(os: Os, text: &str) -> Command {
    let (program, args): (_, &[&str]) = match os {
        Os::Linux if which::which("zenity").is_err() => ("kdialog", &["--title", "tabmux", "--yesno", text]),
        Os::Linux => ("zenity", &["--question", "--no-markup", "--title", "tabmux", "--text", text]),
        Os::MacOs => ("osascript", &["-e", r#"display dialog (system attribute "TABMUX_TEXT") with title "tabmux""#]),
        Os::Windows => (
            "powershell",
            &["-NoProfile", "-Command", "exit [int]((New-Object -ComObject WScript.Shell).Popup($env:TABMUX_TEXT, 0, 'tabmux', 4) -ne 6)"],
        ),
    };
    let mut command = Command::new(program);
    command.args(args).env("TABMUX_TEXT", text);
    command
}
