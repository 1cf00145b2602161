//! Handing a kept browser to the person for `tabmux sign-in`, and keeping agents off it meanwhile.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use tabmux_api::{
    events::{Event, StopReason},
    types::{LeaseRequest, SignInPlan},
};
use tabmux_base::{
    blocking,
    name::{DEFAULT_BROWSER, Name},
    problem::{Code, Problem, Result},
    sign_in,
    units::Seconds,
};

use super::Service;
use crate::{
    principal::Principal,
    spec::{self, AllowedRequest, Facts},
};

/// Only a lock file tells of a sign-in, so a request that waits for its end looks again this often.
const LOOK_INTERVAL: Duration = Duration::from_millis(200);

impl Service {
    /// Closes the browser if nobody uses it, and says how to open its profile. The caller has reserved it already.
    pub async fn release_for_sign_in(
        self: &Arc<Self>,
        request: LeaseRequest,
    ) -> Result<SignInPlan> {
        self.run_to_end(|service| async move { service.release(request).await })
            .await
    }

    async fn release(&self, request: LeaseRequest) -> Result<SignInPlan> {
        let Some(name) = request.browser.clone() else {
            return Err(Problem::invalid("no browser is named", "Add --browser."));
        };
        let browser = self
            .require_kept_browser(&Principal::Local, &name)
            .await
            .map_err(|problem| {
                Problem::invalid(
                    problem.error,
                    "Choose a name for a kept browser, as in `--browser work`.",
                )
            })?;
        let facts = Facts {
            config: &self.config,
            browser,
            owner_is_alive: false,
            run: None,
        };
        let allowed = spec::resolve(request, &self.rights_of(&Principal::Local)?, &facts)?;
        let record = self
            .browsers
            .plan(name.clone(), allowed.browser_options)
            .await?;
        let Some(profile) = record.profile else {
            return Err(Problem::invalid(
                format!("browser {name} keeps no profile"),
                "Ask for a kept one.",
            ));
        };

        self.sweep_leases().await;
        self.require_unused(&name)?;
        self.close_unused(Vec::from_iter(self.browsers.get(&name)), StopReason::SignIn)
            .await;
        // Another task may still be closing it.
        self.browsers.reserve_name(&name).await?;
        self.events.record(Event::SignIn { browser: name });
        Ok(SignInPlan {
            profile,
            launch: record.launch,
            fallbacks: record.fallbacks,
        })
    }

    fn require_unused(&self, name: &Name) -> Result<()> {
        let mut sessions = BTreeSet::new();
        for lease in self.leases.matching(|lease| lease.browser == *name) {
            sessions.insert(lease.record().spec.settings.session.to_string());
        }
        if sessions.is_empty() {
            return Ok(());
        }
        let sessions = Vec::from_iter(sessions).join(", ");
        Err(Problem::conflict(
            format!(
                "agents are using browser {name}, so it was left as it is. Their sessions: {sessions}"
            ),
            format!(
                "Wait until `tabmux list` shows none, end their leases with `tabmux down --browser {name}`, or choose \
                 another name."
            ),
        ))
    }

    /// Waits, for as long as the request allows, while the person is signing in to its browser.
    pub(super) async fn wait_for_sign_in(&self, request: &AllowedRequest) -> Result<()> {
        let asked = Instant::now();
        let patience = request.wait.map(Seconds::duration).unwrap_or_default();
        loop {
            let outcome = self.refuse_during_sign_in(&request.browser).await;
            if outcome.is_ok() || asked.elapsed() >= patience {
                return outcome;
            }
            let _counted = self.admission.open_request(&request.spec.principal)?;
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
    }

    pub(super) async fn refuse_during_sign_in(&self, browser: &Name) -> Result<()> {
        // Nobody can sign in to this one, so the usual request need not look at the disk.
        if browser.is(DEFAULT_BROWSER) {
            return Ok(());
        }
        let home = self.home.clone();
        let name = browser.clone();
        if !blocking!(sign_in::is_under_way(&home, &name)).await {
            return Ok(());
        }
        Err(Problem::new(
            Code::NeedsPerson,
            format!("a person is signing in to browser {browser}"),
            "Try again when they have closed its window, or queue with --wait SECONDS.",
        ))
    }
}
