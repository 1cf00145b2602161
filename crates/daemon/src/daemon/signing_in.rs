//! Handing a kept browser to the person for `tabmux sign-in`, and keeping agents off it meanwhile.

use std::time::{Duration, Instant};

use serde_json::json;
use tabmux_api::types::{LeaseRequest, SignInPlan};
use tabmux_base::{
    problem::{Code, Problem, Result},
    sign_in,
};

use super::{Daemon, Principal};

impl Daemon {
    /// Closes the browser if nobody uses it, and says how to open its profile. The caller has reserved it already.
    /// Must be polled to its end.
    pub async fn release_for_sign_in(&self, request: &LeaseRequest) -> Result<SignInPlan> {
        let name = request
            .browser
            .as_ref()
            .ok_or_else(|| Problem::invalid("no browser is named", "Add --browser."))?;
        self.require_keepable(&Principal::Local, name)
            .map_err(|problem| {
                Problem::invalid(
                    problem.error,
                    "Choose a name for a kept browser, as in `--browser work`.",
                )
            })?;
        let record = self.plan_afresh(name, request)?;

        self.sweep_leases();
        let mut users = Vec::new();
        for lease in self.all_leases() {
            let lease = lease.record();
            if lease.browser == *name && !users.contains(&lease.session.to_string()) {
                users.push(lease.session.to_string());
            }
        }
        if !users.is_empty() {
            return Err(Problem::conflict(
                format!(
                    "agents are using browser {name}, so it was left as it is. Their sessions: {}",
                    users.join(", ")
                ),
                format!(
                    "Wait until `tabmux list` shows none, end their leases with `tabmux down --browser {name}`, or choose another name."
                ),
            ));
        }
        let lingering = self.tables().browsers.get(name).cloned();
        self.retire_unused(lingering.as_slice(), "sign-in", &mut Default::default())
            .await;
        // Another task may still be closing it.
        let gate = self
            .tables()
            .gates
            .get(name)
            .and_then(|gate| gate.upgrade())
            .unwrap_or_default();
        let _closed = gate.lock().await;

        self.events.record("sign-in", json!({"browser": name}));
        let profile = record
            .profile
            .unwrap_or_else(|| self.home.kept_profile(name));
        Ok(SignInPlan {
            profile,
            launch: record.launch,
            fallbacks: record.fallbacks,
        })
    }

    /// Waits for as long as the request allows while the person is signing in to its browser.
    pub(super) async fn wait_for_sign_in(&self, request: &LeaseRequest) -> Result<()> {
        let asked = Instant::now();
        let patience = request
            .wait_seconds
            .map(|wait| wait.duration())
            .unwrap_or_default();
        while self.refuse_during_sign_in(request).is_err() && asked.elapsed() < patience {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        self.refuse_during_sign_in(request)
    }

    pub(super) fn refuse_during_sign_in(&self, request: &LeaseRequest) -> Result<()> {
        match &request.browser {
            Some(name) if sign_in::is_under_way(&self.home, name) => Err(Problem::new(
                Code::NeedsPerson,
                format!("a person is signing in to browser {name}"),
                "Try again when they have closed its window, or queue with --wait SECONDS.",
            )),
            _ => Ok(()),
        }
    }
}
