//! Asking the person for help with a lease.

use std::sync::Arc;

use serde_json::{Value, json};
use tabmux_api::{
    events::Event,
    types::{Answer, AskRequest, AskView},
};
use tabmux_base::problem::{Problem, Result};
use tabmux_mux::LeaseId;

use super::Service;
use crate::{
    leases::{Ask, Lease, lease_ended},
    notifier::{Notification, Permit},
    principal::Principal,
};

impl Service {
    pub fn ask(
        self: &Arc<Self>,
        principal: &Principal,
        id: i64,
        request: AskRequest,
    ) -> Result<AskView> {
        // This refuses the link of an earlier ask, which sees the lease but may only answer.
        self.rights_of(principal)?;
        let ask = self.begin_ask(&self.lease_for(principal, id)?, Ask::new(request)?)?;
        Ok(AskView {
            link: Some(self.link_to(&ask)),
            ..ask.view()
        })
    }

    /// Serves `Tabmux.ask`. `announce` is given the link at which the person can answer.
    pub(super) async fn ask_over_cdp(
        self: &Arc<Self>,
        lease: LeaseId,
        params: &[u8],
        announce: impl FnOnce(&str),
    ) -> Result<Value> {
        let request = serde_json::from_slice(params)
            .map_err(|error| Problem::invalid(error, "Pass message, and timeout in seconds."))?;
        let lease = self.leases.get(lease).ok_or_else(lease_ended)?;
        let ask = self.begin_ask(&lease, Ask::new(request)?)?;
        announce(&self.link_to(&ask));
        Ok(json!(ask.wait_for_answer().await))
    }

    pub(super) fn begin_ask(self: &Arc<Self>, lease: &Arc<Lease>, ask: Ask) -> Result<Arc<Ask>> {
        let ask = Arc::new(ask);
        let permit = self.notifier.reserve()?;
        lease.begin_ask(ask.clone())?;
        self.update_card(&lease.record().browser);
        tokio::spawn(self.clone().notify(lease.clone(), ask.clone(), permit));
        tokio::spawn(self.clone().finish_ask(lease.clone(), ask.clone()));
        Ok(ask)
    }

    fn link_to(&self, ask: &Ask) -> String {
        ask.link(&self.addresses.base_urls(None).ui)
    }

    async fn notify(self: Arc<Self>, lease: Arc<Lease>, ask: Arc<Ask>, permit: Permit) {
        let Ok(browser) = self.browser_of(&lease) else {
            return;
        };
        let record = lease.record();
        let ask_command = match self
            .config_source
            .load(record.spec.config_file.clone())
            .await
        {
            Ok(config) => config.ask_command,
            Err(problem) => {
                tracing::error!("ask_command is not run: {}", problem.error);
                None
            }
        };
        let notification = Notification {
            session: record.spec.settings.session.clone(),
            message: ask.view().message,
            link: self.link_to(&ask),
            ask_command,
            desktop: browser.record().options.desktop_or_own(),
        };
        permit.send(notification).await;
    }

    async fn finish_ask(self: Arc<Self>, lease: Arc<Lease>, ask: Arc<Ask>) {
        let outcome = ask.run_to_end().await;
        lease.touch();
        lease.record_event(Event::AskEnd { outcome });
        self.update_card(&lease.record().browser);
        // The ask's link has stopped working, so the views that were opened with it must close.
        self.credentials.announce_revocation();
        self.client_left.send_replace(());
    }

    /// The answer to the lease's latest ask. If this is to `wait`, dropping the future withdraws the ask.
    pub async fn answer_to_ask(
        &self,
        principal: &Principal,
        id: i64,
        wait: bool,
    ) -> Result<Answer> {
        let lease = self.lease_for(principal, id)?;
        if !wait && lease.open_ask().is_some() {
            return Err(Problem::conflict(
                "there is no answer yet",
                "Add ?wait to wait for it.",
            ));
        }
        let _counted = self.admission.open_request(principal)?;
        Ok(lease.latest_ask()?.wait_for_answer().await)
    }

    /// Takes the person's answer, and gives it back with any notices.
    pub async fn answer(
        &self,
        principal: &Principal,
        id: i64,
        mut answer: Answer,
    ) -> Result<Answer> {
        if !matches!(principal, Principal::Helper(_)) {
            principal.require_person()?;
        }
        let lease = self.lease_for(principal, id)?;
        let ask = lease.require_open_ask()?;
        answer.notices.clear();
        // The agent may end its lease as soon as it has the answer. If saving fails, the ask stays open.
        if let Some(name) = answer.keep.clone() {
            ask.check(&answer)?;
            answer.notices = self.keep_login(principal, &lease, name).await?;
        }
        ask.answer(answer.clone())?;
        Ok(answer)
    }
}
