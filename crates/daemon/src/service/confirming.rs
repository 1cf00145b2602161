//! Getting the person's agreement to a login, in the dashboard.

use std::sync::Arc;

use tabmux_api::types::Outcome;
use tabmux_base::{
    name::Name,
    problem::{Code, Problem, Result},
};
use tabmux_logins::Endpoint;
use tabmux_mux::Jar;

use super::Service;
use crate::{
    leases::{Ask, Lease, lease_ended},
    principal::Principal,
};

impl Service {
    pub(super) fn awaits_consent(&self, principal: &Principal, session: &Name) -> bool {
        let leases = self.leases.matching(|lease| {
            lease.spec.principal == *principal && lease.spec.settings.session == *session
        });
        leases
            .iter()
            .any(|lease| lease.ask_view().is_some_and(|ask| ask.is_consent))
    }

    /// Fails unless the person agrees. The ask's link is told to nobody but them, since whoever has it can answer.
    pub(super) async fn confirm_logins(
        self: &Arc<Self>,
        lease: &Arc<Lease>,
        sites: &[Endpoint],
        source: &str,
    ) -> Result<()> {
        let names = Endpoint::join(sites, ", ");
        let mut question =
            format!("May it act as you on {names}? This copies your login into its browser.");
        if lease.record().spec.settings.jar == Jar::Shared {
            question += " Every agent in that browser shares it.";
        }
        question += &format!(" The source is {source:?}.");
        // A command that was cut short while it waited is run again, and goes on waiting for the same answer.
        let ask = match lease.open_ask() {
            Some(open) if open.view().is_consent && open.view().message == question => open,
            _ => self.begin_ask(lease, Ask::for_consent(question))?.0,
        };
        let why = match ask.wait_for_answer().await.outcome {
            Outcome::Done => return Ok(()),
            Outcome::Declined => format!("the person refused the login of {names}"),
            Outcome::Timeout => {
                format!("nobody agreed to the login of {names} in `tabmux dashboard`")
            }
            Outcome::Withdrawn => return Err(lease_ended()),
        };
        Err(Problem::new(
            Code::NeedsPerson,
            why,
            "Go on without it, or tell the user why you need it.",
        ))
    }
}
