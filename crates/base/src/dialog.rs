//! Speaking to the person through their desktop. The text goes in an argument or a variable, never into a script.

use std::process::Command;

use tabmux_os::Os;

/// A yes-or-no box. The command succeeds on yes. Blocks.
pub fn question(os: Os, text: &str) -> Command {
    match os {
        Os::Linux if which::which("zenity").is_err() => {
            command("kdialog", &["--title", "tabmux", "--yesno", text], text)
        }
        Os::Linux => {
            let args = [
                "--question",
                "--no-markup",
                "--title",
                "tabmux",
                "--text",
                text,
            ];
            command("zenity", &args, text)
        }
        Os::MacOs => {
            let script = r#"display dialog (system attribute "TABMUX_TEXT") with title "tabmux""#;
            command("osascript", &["-e", script], text)
        }
        Os::Windows => {
            let script = "exit [int]((New-Object -ComObject WScript.Shell).Popup($env:TABMUX_TEXT, 0, 'tabmux', 4) -ne 6)";
            command("powershell", &["-NoProfile", "-Command", script], text)
        }
    }
}

pub fn notification(os: Os, text: &str) -> Command {
    let balloon = "Add-Type -AssemblyName System.Windows.Forms, System.Drawing; $it = New-Object Windows.Forms.NotifyIcon; \
        $it.Icon = [Drawing.SystemIcons]::Information; $it.Visible = $true; \
        $it.ShowBalloonTip(20000, 'tabmux', $env:TABMUX_TEXT, 'Info'); Start-Sleep 20; $it.Dispose()";
    // notify-send reads markup.
    let escaped = xml(text);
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
    let program = match os {
        Os::Linux => "xdg-open",
        Os::MacOs => "open",
        Os::Windows => "explorer",
    };
    command(program, &[file], "")
}

fn command(program: &str, args: &[&str], text: &str) -> Command {
    let mut command = Command::new(program);
    command.args(args).env("TABMUX_TEXT", text);
    tabmux_os::hide_console(&mut command);
    command
}

/// Escapes text for the content of an XML or HTML element.
pub fn xml(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
