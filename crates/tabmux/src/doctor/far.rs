//! The checks on the far side of a link, for Claude in Chrome's socket.

use std::path::Path;

use serde_json::Value;
use tabmux_api::{
    client::{Client, Start},
    types::LinkView,
};
use tabmux_link::sockets::is_claudes;

use super::{Doctor, Verdict};
use crate::claude_state::{FEATURES, FLAG, state_file};

impl Doctor<'_> {
    pub(super) async fn far_side(&mut self) {
        let client = Client {
            home: self.home,
            start: Start::Never,
        };
        let links = match client.get::<Vec<LinkView>>("links").await {
            Ok(Some(links)) => links,
            // Either way, the link is reported as down.
            Ok(None) | Err(_) => Vec::new(),
        };
        match links.first() {
            Some(link) => self.report("link", Verdict::Ok, format!("{} is up", link.name), ""),
            None => self.report(
                "link",
                Verdict::Fail,
                "it is down",
                "Run `tabmux link exec` on the desktop, or `tabmux link connect` here.",
            ),
        }
        let mirrors: Vec<_> = links.into_iter().flat_map(|link| link.sockets).collect();
        if !mirrors.iter().any(|mirror| is_claudes(&mirror.host_path)) {
            let remedy = "For Claude in Chrome: start Chrome with Claude's extension on the desktop, and put \
                /tmp/claude-mcp-browser-bridge-*/*.sock in `watch_paths` there. A dialled link's token needs --sockets.";
            self.report("Claude's socket", Verdict::Note, "none is mirrored", remedy);
        }
        for mirror in mirrors {
            self.mirrored_socket(&mirror.far_path, mirror.error);
        }
        self.claude_settings();
    }

    fn mirrored_socket(&mut self, path: &Path, error: Option<String>) {
        let name = format!("socket {}", path.display());
        let folder = path.parent().unwrap_or(path);
        if self.fix {
            // If this fails, so does the check below.
            _ = tabmux_os::claim_socket_folder(folder);
        }
        if let Some(why) = error {
            let remedy = "It is mirrored as soon as that is mended.";
            self.report(&name, Verdict::Fail, why, remedy);
        } else if tabmux_os::is_private_socket(path) {
            self.report(&name, Verdict::Ok, "yours, 0600, in a 0700 folder", "");
        } else {
            let detail = "it must be yours, 0600, in a 0700 folder";
            let remedy = format!("Run `chmod 700 {}`, and chmod 600 on it.", folder.display());
            self.report(&name, Verdict::Fail, detail, &remedy);
        }
    }

    fn claude_settings(&mut self) {
        // A file that is missing or damaged has neither setting, and each is reported as null.
        let text = std::fs::read_to_string(state_file()).unwrap_or_default();
        let state: Value =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();

        let remedy = "Start Claude Code with `tabmux claude-chrome`, again if it has set the flag back. Newer versions are reported to ignore it.";
        self.claude_setting(FLAG, &state[FEATURES][FLAG], false, remedy);

        let key = "cachedChromeExtensionInstalled";
        let remedy = "Install Claude's extension on the desktop, and restart Claude Code.";
        self.claude_setting(key, &state[key], true, remedy);
    }

    fn claude_setting(&mut self, name: &str, value: &Value, wanted: bool, remedy: &str) {
        let verdict = if *value == wanted {
            Verdict::Ok
        } else {
            Verdict::Note
        };
        let detail = format!("{value} in {}", state_file().display());
        self.report(name, verdict, detail, remedy);
    }
}
