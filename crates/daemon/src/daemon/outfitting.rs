//! What a browser gets beyond a plain Chrome: an account's profile and login, a badge, and the card.

use std::{path::Path, sync::Arc};

use serde_json::json;
use tabmux_accounts::{badge::Badge, sources::Haul, templates::Templates};
use tabmux_api::types::BrowserKind;
use tabmux_base::{
    files,
    problem::{Context, Result},
    sign_in,
};
use tabmux_chrome::{Instance, Launch};
use tabmux_os::Os;

use super::{
    Daemon, Lease,
    browser::{Browser, BrowserRecord},
};

pub(super) struct Outfit {
    pub launch: Launch,
    /// For an account, the login that Chrome must get once it runs.
    pub login: Option<Haul>,
    pub notices: Vec<String>,
}

impl Daemon {
    fn templates_for(&self, record: &BrowserRecord) -> Result<Templates> {
        Ok(Templates {
            home: self.home.clone(),
            config: self.load_config(record.wishes.config_file.as_ref())?,
        })
    }

    /// Prepares the profile for this executable.
    pub(super) async fn outfit(
        &self,
        record: &BrowserRecord,
        executable: &Path,
        instance: &Instance,
        profile: &Path,
    ) -> Result<Outfit> {
        let (account, headed) = (record.wishes.account.clone(), !record.headless);
        let launch = Launch {
            executable: executable.to_owned(),
            ..record.launch.clone()
        };
        let mut outfit = Outfit {
            launch,
            login: None,
            notices: Vec::new(),
        };
        let is_kept = record.kind == BrowserKind::Kept;
        if account.is_none() && !headed && !is_kept {
            return Ok(outfit);
        }
        let templates = self.templates_for(record)?;
        if let Some(account) = &account {
            outfit.login = Some(
                templates
                    .claude_login(account, &self.keyring, &record.wishes.desktop_or_own())
                    .await?,
            );
        }
        let badge = Badge::new(account.as_ref().unwrap_or(&record.name), &templates.config);
        // On macOS any other browser runs on the agents' own copy of the app.
        let has_own_app = Os::CURRENT != Os::MacOs || account.is_some() || is_kept;
        let (profile, card) = (profile.to_owned(), instance.card_dir());
        tabmux_base::sync::in_background(move || {
            if let Some(account) = account {
                templates.make_profile(&account, &profile)?;
            }
            if is_kept {
                sign_in::keep_session_cookies(&mut outfit.launch, &profile)
                    .or_explain("cannot prepare the profile", "Check its permissions.")?;
            }
            if headed {
                if has_own_app {
                    outfit.notices.extend(badge.use_app(&mut outfit.launch));
                }
                badge.mark_profile(&mut outfit.launch, &profile);
                write_card(&card, &badge)
                    .or_explain("cannot write the card", "Check that the disk has room.")?;
            }
            Ok(outfit)
        })
        .await
    }

    /// An account's badge stays, since its template's windows wear it too.
    pub(super) fn remove_badge(&self, record: &BrowserRecord) {
        if let (false, None, Ok(templates)) = (
            record.headless,
            &record.wishes.account,
            self.templates_for(record),
        ) {
            Badge::new(&record.name, &templates.config).remove();
        }
    }

    /// Call when a browser's leases have changed.
    pub(super) fn update_card(&self, browser: &Arc<Browser>) {
        let record = browser.record();
        let Some(running) = browser
            .state()
            .running
            .clone()
            .filter(|_| !record.headless && record.kind != BrowserKind::Mine)
        else {
            return;
        };
        let leases: Vec<_> = self
            .tables()
            .leases_in(browser)
            .map(|lease| describe(lease))
            .collect();
        let card = json!({"title": Badge::title_of(record.wishes.account.as_ref().unwrap_or(&record.name)), "leases": leases});
        if let Err(error) = files::write_whole(
            &self
                .instance(&running.instance)
                .card_dir()
                .join("leases.js"),
            format!("show({card})"),
        ) {
            tracing::error!("cannot write the card of {}: {error}", record.name);
        }
    }

    /// Refreshes the identity that is most overdue, if any is.
    pub(super) async fn refresh_an_identity(&self) -> Result<()> {
        let templates = Templates {
            home: self.home.clone(),
            config: self.load_config(None)?,
        };
        templates.sweep();
        match templates.due()? {
            Some(account) => templates.refresh(&account).await,
            None => Ok(()),
        }
    }
}

fn write_card(folder: &Path, badge: &Badge) -> std::io::Result<()> {
    files::write_whole(
        &folder.join("card.html"),
        include_str!("../../assets/card.html"),
    )?;
    files::write_whole(
        &folder.join("card.js"),
        include_str!("../../assets/card.js"),
    )?;
    files::write_whole(&folder.join("badge.svg"), badge.svg())
}

fn describe(lease: &Lease) -> serde_json::Value {
    let record = lease.record();
    let list = |sites: Vec<String>| Some(sites.join(", ")).filter(|text| !text.is_empty());
    let facts = [
        (
            "Needs you",
            lease
                .ask_view()
                .map(|ask| format!("{} (run `tabmux dashboard`)", ask.message)),
        ),
        ("Session", Some(record.session.to_string())),
        ("Label", record.label.as_ref().map(ToString::to_string)),
        ("Resume", record.resume.clone()),
        ("Origin", record.origin.clone()),
        (
            "Logins",
            list(
                record
                    .logins
                    .iter()
                    .map(|login| login.report.site.to_string())
                    .collect(),
            ),
        ),
        (
            "Fence",
            list(record.only.iter().map(ToString::to_string).collect()),
        ),
    ];
    let facts: Vec<_> = facts
        .into_iter()
        .filter(|(_, value)| value.is_some())
        .collect();
    json!({"heading": record.purpose.as_deref().unwrap_or("No purpose given"), "facts": facts})
}
