//! What a browser gets beyond a plain Chrome: an account's profile and login, a badge, and the card.

use std::{path::Path, sync::Arc};

use serde_json::json;
use tabmux_chrome::{Instance, Launch};

use super::{
    Daemon, Lease,
    browser::{Browser, BrowserRecord},
};
use crate::{
    accounts::Templates,
    api::types::BrowserKind,
    badge::Badge,
    files,
    problem::{Code, Context, Problem, Result},
    sources::Haul,
};

impl Daemon {
    fn templates_for(&self, record: &BrowserRecord) -> Result<Templates> {
        Ok(Templates { home: self.home.clone(), config: self.load_config(record.wishes.config_file.as_ref())? })
    }

    /// Prepares the profile. Gives how to start Chrome on it, and for an account the login that it must then get.
    pub(super) async fn outfit(
        &self,
        record: &BrowserRecord,
        instance: &Instance,
        profile: &Path,
    ) -> Result<(Launch, Option<Haul>)> {
        let (account, headed) = (record.wishes.account.clone(), !record.headless);
        let mut launch = record.launch.clone();
        if account.is_none() && !headed {
            return Ok((launch, None));
        }
        let templates = self.templates_for(record)?;
        let login = match &account {
            Some(account) => Some(templates.claude_login(account, &record.wishes.desktop_or_own()).await?),
            None => None,
        };
        let badge = Badge::new(account.as_ref().unwrap_or(&record.name), &templates.config);
        let (profile, card) = (profile.to_owned(), instance.card_dir());
        let prepare = move || {
            account.map(|account| templates.make_profile(&account, &profile)).transpose()?;
            if headed {
                badge.pin_on(&mut launch, &profile)?;
                let (page, script) = (include_str!("../../assets/card.html"), include_str!("../../assets/card.js"));
                let mut parts =
                    [("card.html", page.to_owned()), ("card.js", script.to_owned()), ("badge.svg", badge.svg())]
                        .into_iter();
                let written = parts.try_for_each(|(name, text)| files::write_whole(&card.join(name), text));
                written.or_explain("cannot write the card", "Check that the disk has room.")?;
            }
            Ok((launch, login))
        };
        tokio::task::spawn_blocking(prepare).await.map_err(|error| Problem::new(Code::Failed, error, "Try again."))?
    }

    /// An account's badge stays, since its template's windows wear it too.
    pub(super) fn remove_badge(&self, record: &BrowserRecord) {
        if let (false, None, Ok(templates)) = (record.headless, &record.wishes.account, self.templates_for(record)) {
            Badge::new(&record.name, &templates.config).remove();
        }
    }

    /// Call when a browser's leases have changed.
    pub(super) fn update_card(&self, browser: &Arc<Browser>) {
        let record = browser.record();
        let Some(running) =
            browser.state().running.clone().filter(|_| !record.headless && record.kind != BrowserKind::Mine)
        else {
            return;
        };
        let leases: Vec<_> = self.tables().leases_in(browser).map(|lease| describe(lease)).collect();
        let card =
            json!({"title": Badge::title_of(record.wishes.account.as_ref().unwrap_or(&record.name)), "leases": leases});
        if let Err(error) =
            files::write_whole(&self.instance(&running.instance).card_dir().join("leases.js"), format!("show({card})"))
        {
            tracing::error!("cannot write the card of {}: {error}", record.name);
        }
    }

    /// Refreshes the identity that is most overdue, if any is.
    pub(super) async fn refresh_an_identity(&self) -> Result<()> {
        let templates = Templates { home: self.home.clone(), config: self.load_config(None)? };
        templates.sweep();
        match templates.due()? {
            Some(account) => templates.refresh(&account).await,
            None => Ok(()),
        }
    }
}

fn describe(lease: &Lease) -> serde_json::Value {
    let record = lease.record();
    let list = |sites: Vec<String>| Some(sites.join(", ")).filter(|text| !text.is_empty());
    let facts = [
        ("Needs you", lease.ask_view().map(|ask| format!("{} (run `tabmux dashboard`)", ask.message))),
        ("Session", Some(record.session.to_string())),
        ("Label", record.label.as_ref().map(ToString::to_string)),
        ("Resume", record.resume.clone()),
        ("Origin", record.origin.clone()),
        ("Logins", list(record.logins.iter().map(|login| login.report.site.to_string()).collect())),
        ("Fence", list(record.only.iter().map(ToString::to_string).collect())),
    ];
    let facts: Vec<_> = facts.into_iter().filter(|(_, value)| value.is_some()).collect();
    json!({"heading": record.purpose.as_deref().unwrap_or("No purpose given"), "facts": facts})
}
