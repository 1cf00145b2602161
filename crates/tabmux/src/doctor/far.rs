//! The checks on the far side of a link, for Claude in Chrome's socket.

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
        let links: Vec<LinkView> = Client {
            home: self.home,
            start: Start::Never,
        }
        .get("links")
        .await
        .ok()
        .flatten()
        .unwrap_or_default();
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
            let (name, folder) = (
                format!("socket {}", mirror.far_path.display()),
                mirror.far_path.parent().unwrap_or(&mirror.far_path),
            );
            if self.fix {
                _ = tabmux_os::claim_socket_folder(folder);
            }
            match mirror.error {
                Some(why) => self.report(
                    &name,
                    Verdict::Fail,
                    why,
                    "It is mirrored as soon as that is mended.",
                ),
                None if tabmux_os::is_private_socket(&mirror.far_path) => {
                    self.report(&name, Verdict::Ok, "yours, 0600, in a 0700 folder", "")
                }
                None => self.report(
                    &name,
                    Verdict::Fail,
                    "it must be yours, 0600, in a 0700 folder",
                    &format!("Run `chmod 700 {}`, and chmod 600 on it.", folder.display()),
                ),
            }
        }
        let state = std::fs::read_to_string(state_file())
            .ok()
            .and_then(|text| {
                serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}')).ok()
            })
            .unwrap_or_default();
        let wrapper = "Start Claude Code with `tabmux claude-chrome`, again if it has set the flag back. Newer versions are reported to ignore it.";
        let install = "Install Claude's extension on the desktop, and restart Claude Code.";
        for (name, value, wanted, remedy) in [
            (FLAG, &state[FEATURES][FLAG], false, wrapper),
            (
                "cachedChromeExtensionInstalled",
                &state["cachedChromeExtensionInstalled"],
                true,
                install,
            ),
        ] {
            self.report(
                name,
                if *value == wanted {
                    Verdict::Ok
                } else {
                    Verdict::Note
                },
                format!("{value} in {}", state_file().display()),
                remedy,
            );
        }
    }
}
