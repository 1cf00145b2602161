//! Speaking to the person through their desktop. The text goes in an argument or a variable, never into a script.

use std::process::Command;

use tabmux_os::Os;

/// A yes-or-no box. The command succeeds on yes. Blocks.
pub fn question(os: Os, text: &str) -> Command {
    let (program, args): (_, &[&str]) = match os {
        Os::Linux if which::which("zenity").is_err() => {
            ("kdialog", &["--title", "tabmux", "--yesno", text])
        }
        Os::Linux => (
            "zenity",
            &[
                "--question",
                "--no-markup",
                "--title",
                "tabmux",
                "--text",
                text,
            ],
        ),
        Os::MacOs => (
            "osascript",
            &[
                "-e",
                r#"display dialog (system attribute "TABMUX_TEXT") with title "tabmux""#,
            ],
        ),
        Os::Windows => (
            "powershell",
            &[
                "-NoProfile",
                "-Command",
                "exit [int]((New-Object -ComObject WScript.Shell).Popup($env:TABMUX_TEXT, 0, 'tabmux', 4) -ne 6)",
            ],
        ),
    };
    command(program, args, text)
}

pub fn notification(os: Os, text: &str) -> Command {
    let balloon = "Add-Type -AssemblyName System.Windows.Forms, System.Drawing; $it = New-Object Windows.Forms.NotifyIcon; \
        $it.Icon = [Drawing.SystemIcons]::Information; $it.Visible = $true; \
        $it.ShowBalloonTip(20000, 'tabmux', $env:TABMUX_TEXT, 'Info'); Start-Sleep 20; $it.Dispose()";
    // notify-send reads markup.
    let escaped = crate::dialog::xml(text);
    match os {
        Os::Linux => command(
            "notify-send",
            &["--app-name=tabmux", "--", "An agent needs you", &escaped],
            text,
        ),
        Os::MacOs => command(
            "osascript",
            &[
                "-e",
                r#"display notification (system attribute "TABMUX_TEXT") with title "tabmux""#,
            ],
            text,
        ),
        Os::Windows => command("powershell", &["-NoProfile", "-Command", balloon], text),
    }
}

/// Opens a file in the program that the person uses for its kind.
pub fn opener(os: Os, file: &str) -> Command {
    command(
        match os {
            Os::Linux => "xdg-open",
            Os::MacOs => "open",
            Os::Windows => "explorer",
        },
        &[file],
        "",
    )
}

fn command(program: &str, args: &[&str], text: &str) -> Command {
    let mut command = Command::new(program);
    command.args(args).env("TABMUX_TEXT", text);
    tabmux_os::hide_console(&mut command);
    command
}

pub fn xml(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
