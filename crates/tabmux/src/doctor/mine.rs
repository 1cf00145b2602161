//! The checks of the person's everyday Chrome: its extension, and its debugging bar.

use std::time::Duration;

use tabmux_api::{
    client::{Client, Start},
    types::{ProfileState, Status},
};
use tabmux_base::config::Config;

use super::{Doctor, Verdict};
use crate::{everyday::EverydayChrome, setup::extension};

impl Doctor<'_> {
    pub(super) async fn mine(&mut self, config: &Config, mut status: Option<Status>) {
        let (client, build) = (
            Client {
                home: self.home,
                start: Start::Never,
            },
            extension::build(),
        );
        let (installed, chrome) = (
            self.home.extension_dir().exists(),
            EverydayChrome::running(config),
        );
        if self.fix {
            _ = client.post::<()>("extension/reload", &build).await;
        }
        let is_settled = |status: &Status| {
            !status.mine.is_empty()
                && status.mine.iter().all(|it| {
                    !self.fix
                        || it.state != ProfileState::Stale
                            && it.build.as_ref().is_none_or(|its| *its == build)
                })
        };
        for _ in 0..if installed && chrome.is_some() {
            80
        } else {
            8 * u32::from(installed)
        } {
            if status.as_ref().is_none_or(is_settled) {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
            status = client.get("status").await.ok().flatten();
        }
        let profiles = status.map(|status| status.mine).unwrap_or_default();
        for profile in &profiles {
            let is_old = profile.build.as_ref().is_some_and(|its| *its != build)
                && profile.state == ProfileState::Connected;
            let (verdict, detail) = match profile.state {
                _ if is_old => (Verdict::Fail, "it runs a stale version of the extension"),
                ProfileState::Connected => (Verdict::Ok, "connected"),
                state => (Verdict::Fail, state.describe()),
            };
            let remedy = if profile.build.is_some() {
                "Run `tabmux doctor --fix`, or reload it at chrome://extensions."
            } else {
                "Click Allow when Chrome asks."
            };
            self.report(
                if profile.build.is_some() {
                    "extension"
                } else {
                    "remote debugging"
                },
                verdict,
                format!("{}: {detail}", profile.name),
                remedy,
            );
        }
        if installed && profiles.is_empty() {
            let remedy = format!(
                "Start your Chrome, and at chrome://extensions load {} unpacked.",
                self.home.extension_dir().display()
            );
            self.report("extension", Verdict::Fail, "not connected", &remedy);
        }
        if let Some(chrome) = chrome.filter(|_| installed) {
            let (verdict, detail) = if chrome.is_silent {
                (Verdict::Ok, "hidden")
            } else {
                (Verdict::Note, "Chrome shows it while agents work")
            };
            self.report(
                "debugging bar",
                verdict,
                detail,
                "Quit Chrome and run `tabmux mine start`, or see `tabmux setup launcher`.",
            );
        }
    }
}
