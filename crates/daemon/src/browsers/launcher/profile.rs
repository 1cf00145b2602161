//! What a browser gets beyond a plain Chrome: an account's profile and login, a badge, and the card.

use std::path::{Path, PathBuf};

use tabmux_accounts::{badge::Badge, login_data::CopiedCookies, templates::Templates};
use tabmux_api::types::BrowserKind;
use tabmux_base::{
    blocking,
    config::Config,
    problem::{Context, Result},
    sign_in,
    sync::block_on,
};
use tabmux_chrome::{Instance, Launch};
use tabmux_os::Os;

use super::Launcher;
use crate::browsers::{BrowserRecord, card};

pub(super) struct PreparedProfile {
    pub launch: Launch,
    /// For an account, the login that Chrome must get once it runs.
    pub login: Option<CopiedCookies>,
    pub notices: Vec<String>,
}

impl Launcher {
    /// The profile folder of a kept browser. The first release's records may not name it.
    pub(in crate::browsers) async fn kept_profile(
        &self,
        record: &BrowserRecord,
    ) -> Option<PathBuf> {
        if record.kind != BrowserKind::Kept || record.profile.is_some() {
            return record.profile.clone();
        }
        let home = self.home.clone();
        let name = record.name.clone();
        Some(blocking!(home.kept_profile(&name)).await)
    }

    /// Prepares the profile for this executable.
    pub(super) async fn prepare_profile(
        &self,
        record: &BrowserRecord,
        config: &Config,
        executable: &Path,
        instance: &Instance,
        profile: &Path,
    ) -> Result<PreparedProfile> {
        let mut prepared = PreparedProfile {
            launch: Launch {
                executable: executable.to_owned(),
                ..record.launch.clone()
            },
            login: None,
            notices: Vec::new(),
        };
        let record = record.clone();
        let templates = Templates {
            home: self.home.clone(),
            config: config.clone(),
        };
        let keyring = self.keyring.clone();
        let profile = profile.to_owned();
        let card_dir = instance.card_dir();
        blocking!({
            let account = record.options.account.as_ref();
            if let Some(account) = account {
                let desktop = record.options.desktop_or_own();
                prepared.login = Some(block_on(
                    templates.claude_login(account, &keyring, &desktop),
                )?);
                templates.make_profile(account, &profile)?;
            }
            if record.kind == BrowserKind::Kept {
                // A browser that is dialled by name closes whenever it is idle, which must sign nobody out.
                if record.options.named {
                    sign_in::mark(&profile)
                        .or_explain("cannot prepare the profile", "Check its permissions.")?;
                }
                let kept = sign_in::keep_session_cookies(&mut prepared.launch, &profile);
                kept.or_explain("cannot prepare the profile", "Check its permissions.")?;
            }
            if record.headless {
                let written = card::write_blank_page(&card_dir);
                written.or_explain("cannot write the card", "Check that the disk has room.")?;
            } else if !record.options.is_launchers_own() {
                let badge = Badge::new(account.unwrap_or(&record.name), &templates.config);
                // On macOS any other browser runs on the agents' own copy of the app.
                if Os::CURRENT != Os::MacOs || account.is_some() || record.kind == BrowserKind::Kept
                {
                    prepared.notices.extend(badge.use_app(&mut prepared.launch));
                }
                badge.mark_profile(&mut prepared.launch, &profile);
                let written = card::write_page(&card_dir, &badge);
                written.or_explain("cannot write the card", "Check that the disk has room.")?;
            }
            Ok(prepared)
        })
        .await
    }

    /// An account's badge stays, since its template's windows wear it too.
    pub(in crate::browsers) async fn remove_badge(&self, record: &BrowserRecord) {
        if record.headless || record.options.account.is_some() {
            return;
        }
        let name = record.name.clone();
        match self.config.load(record.options.config_file.clone()).await {
            Ok(config) => blocking!(Badge::new(&name, &config).remove()).await,
            Err(problem) => tracing::warn!("the browser's badge stays: {}", problem.error),
        }
    }
}
