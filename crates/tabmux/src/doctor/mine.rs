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
    pub(super) async fn mine(&mut self, config: &Config, status: Option<Status>) {
        let installed = self.home.extension_dir().exists();
        let chrome = EverydayChrome::running(config);
        let build = extension::build();
        if self.fix {
            // A reload that fails shows below, as a stale extension.
            _ = self.client().post::<()>("extension/reload", &build).await;
        }
        // A Chrome that is known to run is worth a longer wait for its extension.
        let most_looks = match (installed, &chrome) {
            (false, _) => 0,
            (true, None) => 8,
            (true, Some(_)) => 80,
        };
        let status = self.wait_for_profiles(status, &build, most_looks).await;

        let has_profiles = status
            .as_ref()
            .is_some_and(|status| !status.mine.is_empty());
        if let Some(status) = &status {
            self.report_profiles(status, &build);
        }
        if !installed {
            return;
        }
        if !has_profiles {
            let remedy = format!(
                "Start your Chrome, and at chrome://extensions load {} unpacked.",
                self.home.extension_dir().display()
            );
            self.report("extension", Verdict::Fail, "not connected", &remedy);
        }
        if let Some(chrome) = chrome {
            self.report_debugging_bar(&chrome);
        }
    }

    fn client(&self) -> Client<'_> {
        Client {
            home: self.home,
            start: Start::Never,
        }
    }

    /// Gives the last status, or `None` if no daemon answers.
    async fn wait_for_profiles(
        &self,
        status: Option<Status>,
        build: &str,
        most_looks: u32,
    ) -> Option<Status> {
        let mut status = status?;
        for _ in 0..most_looks {
            if self.has_settled(&status, build) {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
            let Ok(Some(newer)) = self.client().get("status").await else {
                return None;
            };
            status = newer;
        }
        Some(status)
    }

    /// Whether a profile has connected, and with `fix` whether all have reloaded.
    fn has_settled(&self, status: &Status, build: &str) -> bool {
        let has_outdated = status.mine.iter().any(|profile| {
            profile.state == ProfileState::Stale
                || profile.build.as_ref().is_some_and(|own| own != build)
        });
        let awaits_reload = self.fix && has_outdated;
        !status.mine.is_empty() && !awaits_reload
    }

    fn report_profiles(&mut self, status: &Status, build: &str) {
        for profile in &status.mine {
            let is_old = profile.build.as_ref().is_some_and(|own| own != build);
            let (verdict, detail) = match profile.state {
                ProfileState::Connected if is_old => {
                    (Verdict::Fail, "it runs a stale version of the extension")
                }
                ProfileState::Connected => (Verdict::Ok, "connected"),
                state => (Verdict::Fail, state.describe()),
            };
            let detail = format!("{}: {detail}", profile.name);
            // Only the extension reports a build.
            if profile.build.is_some() {
                let remedy = "Run `tabmux doctor --fix`, or reload it at chrome://extensions.";
                self.report("extension", verdict, detail, remedy);
            } else {
                let remedy = "Click Allow when Chrome asks.";
                self.report("remote debugging", verdict, detail, remedy);
            }
        }
    }

    fn report_debugging_bar(&mut self, chrome: &EverydayChrome) {
        if chrome.is_silent {
            return self.report("debugging bar", Verdict::Ok, "hidden", "");
        }
        self.report(
            "debugging bar",
            Verdict::Note,
            "Chrome shows it while agents work",
            "Quit Chrome and run `tabmux mine start`, or see `tabmux setup launcher`.",
        );
    }
}
