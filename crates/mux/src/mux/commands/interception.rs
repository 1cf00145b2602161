//! `Fetch` on a browser session. In Chrome that would pause every lease's requests, so it is served by *taps*:
//! sessions of our own on each of the caller's targets, whose events reach the client as the browser's.

use super::Call;
use crate::{
    LeaseId, Mux,
    ids::{CdpSessionId, JobId, TargetId},
    mux::sessions::{Helper, Role},
    mux::targets::Kind,
    wire::{
        CdpError,
        message::Message,
        object::{Object, object},
    },
};

impl Mux {
    pub(crate) fn intercepts(&self, lease: LeaseId) -> bool {
        self.sessions
            .values()
            .any(|session| session.lease == lease && session.intercept.is_some())
    }

    pub(crate) fn enable_interception(&mut self, call: Call) -> Result<(), CdpError> {
        call.params.optional::<Vec<Object>>("patterns")?;
        call.params.flag("handleAuthRequests")?;
        let id = call.caller.session.clone();
        self.sessions
            .entry(id.clone())
            .and_modify(|session| session.intercept = Some(call.params.clone()));
        let mut jobs: Vec<_> = self
            .taps_of(&id)
            .iter()
            .map(|tap| self.call_and_forget(Some(tap), &call.method, call.params.clone()))
            .collect();
        for target in self.targets_where(|target| target.leases.contains(&call.caller.lease)) {
            jobs.extend(self.tap(&id, &target));
        }
        self.after(jobs, move |mux| mux.reply(&call.caller, Ok(object! {})));
        Ok(())
    }

    pub(crate) fn disable_interception(&mut self, call: Call) -> Result<(), CdpError> {
        self.sessions
            .entry(call.caller.session.clone())
            .and_modify(|session| session.intercept = None);
        self.remove_taps(&call.caller.session);
        self.answer(&call, object! {})
    }

    fn taps_of(&self, session: &CdpSessionId) -> Vec<CdpSessionId> {
        let taps = self
            .helpers
            .iter()
            .filter(|(_, tap)| matches!(&tap.role, Role::Tap(client) if client == session));
        taps.map(|(id, _)| id.clone()).collect()
    }

    /// Chrome lets a session's paused requests go on when it ends.
    pub(crate) fn remove_taps(&mut self, session: &CdpSessionId) {
        for tap in self.taps_of(session) {
            if self
                .helpers
                .get(&tap)
                .is_some_and(|tap| tap.parent.is_none())
            {
                self.detach(&tap);
                self.forget_helper(&tap);
            }
        }
    }

    /// Taps one of the session's targets if it intercepts. The target, if new, waits for that.
    pub(crate) fn tap(&mut self, session: &CdpSessionId, id: &TargetId) -> Option<JobId> {
        self.sessions.get(session)?.intercept.as_ref()?;
        let target = self.targets.get(id)?;
        // A page's tap covers its dedicated workers. The shared jar's other workers make requests for any lease.
        let own_worker = matches!(target.kind, Kind::SharedWorker | Kind::ServiceWorker)
            && !self.is_shared(target);
        if target.kind != Kind::Page && !own_worker {
            return None;
        }
        let (job, session, target) = (self.begin_job(), session.clone(), id.clone());
        self.targets.get_mut(id)?.attaching.push(job);
        self.attach(id, move |mux, tap| {
            let tapped = mux
                .taps_of(&session)
                .iter()
                .any(|other| mux.helpers[other].target == target);
            let helper = Helper {
                target,
                role: Role::Tap(session),
                parent: None,
            };
            let enabling = tap.ok().map(|tap| {
                let enabling = if tapped {
                    None
                } else {
                    mux.start_tap(&tap, helper)
                };
                enabling.unwrap_or_else(|| mux.detach(&tap))
            });
            mux.after(enabling, move |mux| mux.finish_job(job));
        });
        Some(job)
    }

    /// `None` if the client no longer intercepts.
    fn start_tap(&mut self, tap: &CdpSessionId, helper: Helper) -> Option<JobId> {
        let Role::Tap(client) = &helper.role else {
            return None;
        };
        let params = self.sessions.get(client)?.intercept.clone()?;
        self.helpers.insert(tap.clone(), helper);
        // Only frames need a tap, but a dedicated worker that the filter left out would stay paused.
        let filter = [
            object! {"type": "service_worker", "exclude": true},
            object! {},
        ];
        let auto_attach = object! {"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": filter};
        self.call_and_forget(Some(tap), "Target.setAutoAttach", auto_attach);
        Some(self.call_and_forget(Some(tap), "Fetch.enable", params))
    }

    pub(crate) fn on_tap_event(
        &mut self,
        tap: &CdpSessionId,
        client: CdpSessionId,
        message: &Message,
    ) {
        let mut params = message.params();
        match message.method() {
            "Target.attachedToTarget" => {
                let (Some(child), Some(target)) =
                    (params.get("sessionId"), self.learn_target(&params))
                else {
                    return;
                };
                let is_frame = self
                    .targets
                    .get(&target)
                    .is_some_and(|target| target.kind == Kind::Frame);
                let helper = Helper {
                    target,
                    role: Role::Tap(client),
                    parent: Some(tap.clone()),
                };
                if is_frame {
                    self.start_tap(&child, helper);
                } else {
                    self.helpers.insert(child.clone(), helper);
                }
                self.call_and_forget(Some(&child), "Runtime.runIfWaitingForDebugger", object! {});
            }
            "Target.detachedFromTarget" => self.on_detached(&params),
            method @ ("Fetch.requestPaused" | "Fetch.authRequired") => {
                for key in ["requestId", "redirectedRequestId"] {
                    params.set(
                        key,
                        &params.get::<String>(key).map(|id| format!("{tap}/{id}")),
                    );
                }
                self.emit(&client, method, &params);
            }
            _ => {}
        }
    }

    /// The calls that name a paused request.
    pub(crate) fn call_on_tap(&mut self, mut call: Call) -> Result<(), CdpError> {
        if let Some(url) = call.params.optional::<String>("url")? {
            self.check_address(call.caller.lease, &url)?;
        }
        let named: String = call.params.required("requestId")?;
        let (tap, request) = named.split_once('/').unwrap_or_default();
        let tap = self
            .taps_of(&call.caller.session)
            .into_iter()
            .find(|own| own.as_str() == tap);
        let tap = tap.ok_or_else(|| CdpError::new(-32602, "Invalid InterceptionId."))?;
        call.params.set("requestId", &request);
        if call.method != "Fetch.takeResponseBodyAsStream" {
            self.relay(call.caller, Some(&tap), &call.method, &call.params.to_vec());
            return Ok(());
        }
        self.call(
            Some(&tap.clone()),
            &call.method,
            call.params,
            move |mux, outcome| {
                let outcome =
                    outcome.map(|result| mux.register_stream(&call.caller.session, &tap, result));
                mux.reply(&call.caller, outcome);
            },
        );
        Ok(())
    }
}
