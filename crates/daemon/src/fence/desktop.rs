//! Whether the desktop's own network settings name a proxy. Chrome follows those, and a lease's proxy cannot.

#![allow(
    clippy::disallowed_methods,
    reason = "it is only called in the background"
)]

use std::process::Command;

use tabmux_chrome::Env;
use tabmux_os::Os;

/// On these desktops Chrome reads GNOME's settings.
const LIKE_GNOME: [&str; 6] = ["GNOME", "Unity", "Cinnamon", "Pantheon", "Deepin", "UKUI"];

/// A program that prints the settings, and the lines of its output that mean a proxy, without their spaces.
struct Query {
    command: &'static [&'static str],
    signs: &'static [&'static str],
}

const MACOS: Query = Query {
    command: &["/usr/sbin/scutil", "--proxy"],
    signs: &[
        "HTTPEnable:1",
        "HTTPSEnable:1",
        "SOCKSEnable:1",
        "ProxyAutoConfigEnable:1",
    ],
};
const WINDOWS: Query = Query {
    command: &[
        "reg",
        "query",
        r"HKCU\Software\Microsoft\Windows\CurrentVersion\Internet Settings",
    ],
    signs: &["ProxyEnableREG_DWORD0x1", "AutoConfigURLREG_SZhttp"],
};
const GNOME: Query = Query {
    command: &["gsettings", "get", "org.gnome.system.proxy", "mode"],
    signs: &["'manual'", "'auto'"],
};
const KDE_SIGNS: &[&str] = &["1", "2", "3"];
const KDE_5: Query = Query {
    command: &[
        "kreadconfig5",
        "--file=kioslaverc",
        "--group=Proxy Settings",
        "--key=ProxyType",
    ],
    signs: KDE_SIGNS,
};
const KDE_6: Query = Query {
    command: &[
        "kreadconfig6",
        "--file=kioslaverc",
        "--group=Proxy Settings",
        "--key=ProxyType",
    ],
    signs: KDE_SIGNS,
};

/// `env` leads to the desktop. Blocks.
pub fn desktop_has_proxy(env: &Env) -> bool {
    let desktop = env.get("XDG_CURRENT_DESKTOP").map_or("", String::as_str);
    for query in queries_for(Os::CURRENT, desktop) {
        let mut command = Command::new(query.command[0]);
        command.args(&query.command[1..]).envs(env);
        // A desktop that lacks the program has no such settings.
        if let Ok(output) = command.output()
            && query.shows_proxy(&String::from_utf8_lossy(&output.stdout))
        {
            return true;
        }
    }
    false
}

fn queries_for(os: Os, desktop: &str) -> &'static [Query] {
    match os {
        Os::MacOs => &[MACOS],
        Os::Windows => &[WINDOWS],
        Os::Linux if desktop.contains("KDE") => &[KDE_6, KDE_5],
        Os::Linux if LIKE_GNOME.iter().any(|name| desktop.contains(name)) => &[GNOME],
        Os::Linux => &[],
    }
}

impl Query {
    fn shows_proxy(&self, output: &str) -> bool {
        output.lines().any(|line| {
            let line: String = line.split_whitespace().collect();
            self.signs.iter().any(|sign| line.starts_with(sign))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_that_is_turned_on_is_seen() {
        for (os, desktop, output, expected) in [
            (Os::MacOs, "", "<dictionary> {\n  HTTPSEnable : 1\n}", true),
            (Os::MacOs, "", "  FTPPassive : 1\n  HTTPEnable : 0", false),
            (
                Os::Windows,
                "",
                "  ProxyEnable    REG_DWORD    0x1\r\n",
                true,
            ),
            (
                Os::Windows,
                "",
                "  ProxyEnable    REG_DWORD    0x0\r\n",
                false,
            ),
            (Os::Linux, "ubuntu:GNOME", "'manual'\n", true),
            (Os::Linux, "ubuntu:GNOME", "'none'\n", false),
            (Os::Linux, "KDE", "1\n", true),
        ] {
            let query = &queries_for(os, desktop)[0];
            assert_eq!(query.shows_proxy(output), expected, "{output}");
        }
    }
}
