//! Asking the person for help with a lease.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tabmux_api::types::{Answer, AskRequest, AskView, Outcome};
use tabmux_base::problem::{Problem, Result};
use tabmux_mux::LeaseId;
use tokio::task::JoinHandle;

use super::{Phase, Service};
use crate::{
    leases::{Ask, Lease, lease_ended},
    notifier::{Notification, Permit},
    principal::Principal,
};

/// A program that notifies the person and has not failed by this time counts as having reached them.
const NOTIFYING_PATIENCE: Duration = Duration::from_secs(1);
const NOBODY_NOTIFIED: &str = "nobody could be notified: no desktop notification was shown, no ask_command \
    succeeded, and no dashboard is open. Tell the user yourself that you need them in `tabmux dashboard`.";

/// Gives whether the person was notified.
type Notifying = JoinHandle<bool>;

impl Service {
    pub async fn ask(
        self: &Arc<Self>,
        principal: &Principal,
        id: i64,
        request: AskRequest,
    ) -> Result<AskView> {
        // This refuses the link of an earlier ask, which sees the lease but may only answer.
        self.rights_of(principal)?;
        let (ask, notifying) = self.begin_agents_ask(&self.lease_for(principal, id)?, request)?;
        let view = self.view_for_asker(&ask, notifying).await;
        self.flush().await;
        Ok(view)
    }

    /// Serves `Tabmux.ask`. `announce` is given the link at which the person can answer.
    pub(super) async fn ask_over_cdp(
        self: &Arc<Self>,
        lease: LeaseId,
        params: &[u8],
        announce: impl FnOnce(AskView),
    ) -> Result<Value> {
        let request = serde_json::from_slice(params)
            .map_err(|error| Problem::invalid(error, "Pass message, and timeout in seconds."))?;
        let lease = self.leases.get(lease).ok_or_else(lease_ended)?;
        let (ask, notifying) = self.begin_agents_ask(&lease, request)?;
        let announcing = async { announce(self.view_for_asker(&ask, notifying).await) };
        // The wait begins at once, so that a client that leaves during the announcement withdraws its ask.
        let (answer, ()) = tokio::join!(ask.wait_for_answer(), announcing);
        Ok(json!(answer))
    }

    /// An ask that goes on from an earlier daemon needs no new notification.
    fn begin_agents_ask(
        self: &Arc<Self>,
        lease: &Arc<Lease>,
        request: AskRequest,
    ) -> Result<(Arc<Ask>, Option<Notifying>)> {
        let mut overview = self.overview_of(lease);
        let tab = overview
            .present
            .map(|index| overview.pages.swap_remove(index).id);
        let ask = Ask::new(request, tab)?;
        if let Some(open) = lease.open_ask()
            && open.is_resumed_by(&ask)
        {
            return Ok((open, None));
        }
        let (ask, notifying) = self.begin_ask(lease, ask)?;
        Ok((ask, Some(notifying)))
    }

    pub(super) fn begin_ask(
        self: &Arc<Self>,
        lease: &Arc<Lease>,
        ask: Ask,
    ) -> Result<(Arc<Ask>, Notifying)> {
        let ask = Arc::new(ask);
        let permit = self.notifier.reserve()?;
        lease.begin_ask(ask.clone())?.in_background();
        self.update_card(&lease.record().browser);
        let notifying = tokio::spawn(self.clone().notify(lease.clone(), ask.clone(), permit));
        tokio::spawn(self.clone().finish_ask(lease.clone(), ask.clone()));
        Ok((ask, notifying))
    }

    pub(super) fn restore_ask(self: &Arc<Self>, lease: &Arc<Lease>) {
        if let Some(ask) = lease.restore_ask() {
            tokio::spawn(self.clone().finish_ask(lease.clone(), ask));
        }
    }

    async fn view_for_asker(&self, ask: &Ask, notifying: Option<Notifying>) -> AskView {
        let mut view = ask.view();
        view.link = Some(self.link_to(ask));
        if let Some(notifying) = notifying
            && !self.notifier.is_dashboard_open()
            && let Ok(Ok(false)) = tokio::time::timeout(NOTIFYING_PATIENCE, notifying).await
        {
            view.notice = Some(NOBODY_NOTIFIED.to_owned());
        }
        view
    }

    fn link_to(&self, ask: &Ask) -> String {
        ask.link(&self.addresses.base_urls(None).ui)
    }

    async fn notify(self: Arc<Self>, lease: Arc<Lease>, ask: Arc<Ask>, permit: Permit) -> bool {
        let Ok(browser) = self.browser_of(&lease) else {
            return false;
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
        permit.send(notification).await
    }

    async fn finish_ask(self: Arc<Self>, lease: Arc<Lease>, ask: Arc<Ask>) {
        let outcome = ask.run_to_end().await;
        // A daemon that leaves its leases to the next one drops their clients, and the next goes on with the ask.
        if outcome == Outcome::Withdrawn
            && lease.is_live()
            && self.require_before(Phase::Stopping).is_err()
        {
            return;
        }
        lease.touch();
        lease.record_end_of_ask(&ask, outcome);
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
        // This comes before the agent can hear the answer, so that its next call does not wait.
        if !ask.view().is_consent
            && let Some(driver) = self.driver_of(&lease)
        {
            driver.with(|mux| mux.end_help(lease.id));
        }
        Ok(answer)
    }
}
