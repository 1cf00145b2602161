//! `Fetch` on a browser session. In Chrome that would pause every lease's requests, so it is served by *interceptors*:
//! sessions of our own on each of the caller's targets, whose events reach the client as the browser's.

use crate::{
    grouped::Grouped,
    ids::{CdpSessionId, JobId, LeaseId, TargetId},
    limits,
    mux::{Mux, call::Call},
    tables::helpers::{Helper, Parent, Role},
    tables::targets::Target,
    wire::{
        CdpError,
        message::Message,
        object::{Object, object},
        target_info::Kind,
    },
};

#[derive(Default)]
pub(crate) struct Interception {
    /// The browser sessions that intercept, each with the params of its `Fetch.enable`.
    clients: Grouped<LeaseId, CdpSessionId, Object>,
    /// For each of those, the targets whose interceptor is on its way.
    opening: Grouped<CdpSessionId, TargetId, JobId>,
}

impl Interception {
    pub(crate) fn is_used_by(&self, lease: LeaseId) -> bool {
        self.clients.count(&lease) > 0
    }

    pub(crate) fn len(&self) -> usize {
        self.clients.len() + self.opening.len()
    }
}

impl Mux {
    pub(crate) fn enable_interception(&mut self, call: Call) -> Result<(), CdpError> {
        // No reply of Chrome's reaches the client, so the params are checked here.
        call.params.optional::<Vec<Object>>("patterns")?;
        call.params.flag("handleAuthRequests")?;
        let lease = call.caller.lease;
        let client = &call.caller.session;
        if self.interception.clients.get(&lease, client).is_none() {
            limits::INTERCEPTORS.check(self.interception.clients.count(&lease) + 1)?;
        }
        self.interception
            .clients
            .insert(lease, client.clone(), call.params.clone());
        let mut jobs = Vec::new();
        for interceptor in self.helpers.interceptors_of(client) {
            jobs.push(self.call_and_forget(
                Some(&interceptor),
                "Fetch.enable",
                call.params.clone(),
            ));
        }
        for target in self.targets.select_of(lease, |_| true) {
            jobs.extend(self.intercept_target(client, &target));
        }
        self.answer_after(jobs, call)
    }

    pub(crate) fn disable_interception(&mut self, call: Call) -> Result<(), CdpError> {
        self.stop_intercepting(call.caller.lease, &call.caller.session);
        self.answer(&call, object! {})
    }

    /// Chrome lets a session's paused requests go on when it ends.
    pub(crate) fn stop_intercepting(&mut self, lease: LeaseId, client: &CdpSessionId) {
        self.interception.clients.remove(&lease, client);
        for interceptor in self.helpers.interceptors_of(client) {
            self.end_helper(&interceptor);
        }
    }

    pub(crate) fn intercept_given_target(&mut self, lease: LeaseId, target: &TargetId) {
        for client in self.interception.clients.keys(&lease) {
            self.intercept_target(&client, target);
        }
    }

    /// A worker of the shared jar makes requests for anybody who may have a tab there.
    fn serves_one_lease(&self, worker: &Target) -> bool {
        !self.is_shared(worker) || (self.leases.in_shared_jar().len() == 1 && !self.has_person())
    }

    /// Call when a lease has come, before it can have a tab.
    pub(crate) fn stop_intercepting_common_workers(&mut self) {
        for interceptor in self.helpers.interceptors() {
            let helper = self.helpers.get(&interceptor);
            let target = helper.and_then(|helper| self.targets.get(&helper.target));
            if target.is_some_and(|target| self.is_common_worker(target)) {
                self.end_helper(&interceptor);
            }
        }
    }

    fn is_common_worker(&self, target: &Target) -> bool {
        matches!(target.kind, Kind::SharedWorker | Kind::ServiceWorker)
            && !self.serves_one_lease(target)
    }

    /// Opens an interceptor on one of the client's targets, if it needs one. The target, if new, waits for that.
    fn intercept_target(&mut self, client: &CdpSessionId, id: &TargetId) -> Option<JobId> {
        let target = self.targets.get(id)?;
        let needs_one = match target.kind {
            // A page's interceptor covers its dedicated workers.
            Kind::Page => true,
            Kind::SharedWorker | Kind::ServiceWorker => self.serves_one_lease(target),
            _ => false,
        };
        if !needs_one || self.helpers.intercepts(client, id) {
            return None;
        }
        if let Some(job) = self.interception.opening.get(client, id) {
            return Some(*job);
        }
        let job = self.begin_job();
        self.interception
            .opening
            .insert(client.clone(), id.clone(), job);
        self.announce_after(id, job);
        let client = client.clone();
        let target = id.clone();
        self.attach(id, move |mux, session| {
            mux.interception.opening.remove(&client, &target);
            let enabling = match session {
                Ok(session) => mux.make_interceptor(&session, client, target),
                // The target has closed.
                Err(_) => None,
            };
            mux.after(enabling, move |mux| mux.finish_job(job));
        });
        Some(job)
    }

    /// Puts a new session below the hub to work, or detaches it if it is no longer needed.
    fn make_interceptor(
        &mut self,
        session: &CdpSessionId,
        client: CdpSessionId,
        target: TargetId,
    ) -> Option<JobId> {
        let is_common = self
            .targets
            .get(&target)
            .is_some_and(|target| self.is_common_worker(target));
        if is_common || self.fetch_params_of(&client).is_none() {
            self.detach(session);
            return None;
        }
        self.helpers.insert(
            session,
            Helper {
                target,
                role: Role::Intercept(client.clone()),
                parent: Parent::Hub,
            },
        );
        self.enable_fetch(session, &client)
    }

    /// `None` if the client no longer intercepts.
    fn fetch_params_of(&self, client: &CdpSessionId) -> Option<&Object> {
        let lease = self.sessions.get(client)?.lease;
        self.interception.clients.get(&lease, client)
    }

    fn enable_fetch(&mut self, interceptor: &CdpSessionId, client: &CdpSessionId) -> Option<JobId> {
        let params = self.fetch_params_of(client)?.clone();
        // Only frames need an interceptor, but a dedicated worker that the filter left out would stay paused.
        let filter = [
            object! {"type": "service_worker", "exclude": true},
            object! {},
        ];
        let auto_attach = object! {"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": filter};
        self.call_and_forget(Some(interceptor), "Target.setAutoAttach", auto_attach);
        Some(self.call_and_forget(Some(interceptor), "Fetch.enable", params))
    }

    pub(crate) fn on_interceptor_event(
        &mut self,
        interceptor: &CdpSessionId,
        client: &CdpSessionId,
        message: &Message,
    ) {
        let mut params = message.params();
        match message.method() {
            "Target.attachedToTarget" => {
                self.on_attached_below_interceptor(interceptor, client, &params)
            }
            "Target.detachedFromTarget" => self.on_detached(&params),
            method @ ("Fetch.requestPaused" | "Fetch.authRequired") => {
                // The client's answer must find its way back to this interceptor.
                for key in ["requestId", "redirectedRequestId"] {
                    if let Some(id) = params.get::<String>(key) {
                        params.set(key, &format!("{interceptor}/{id}"));
                    }
                }
                self.emit(client, method, &params);
            }
            _ => {}
        }
    }

    fn on_attached_below_interceptor(
        &mut self,
        parent: &CdpSessionId,
        client: &CdpSessionId,
        params: &Object,
    ) {
        let Some(child) = params.get("sessionId") else {
            return;
        };
        let Some(target) = self.learn_target_in(params) else {
            return;
        };
        let is_frame = self
            .targets
            .get(&target)
            .is_some_and(|target| target.kind == Kind::Frame);
        let helper = Helper {
            target,
            role: Role::Intercept(client.clone()),
            parent: Parent::Session(parent.clone()),
        };
        self.helpers.insert(&child, helper);
        if is_frame {
            self.enable_fetch(&child, client);
        }
        self.call_and_forget(Some(&child), "Runtime.runIfWaitingForDebugger", object! {});
    }

    /// The calls that name a paused request.
    pub(crate) fn call_on_interceptor(&mut self, mut call: Call) -> Result<(), CdpError> {
        if let Some(url) = call.params.optional::<String>("url")? {
            self.check_address(call.caller.lease, &url)?;
        }
        let named: String = call.params.required("requestId")?;
        let (interceptor, request) = named.split_once('/').unwrap_or_default();
        let interceptor = CdpSessionId::from(interceptor);
        let callers_role = Role::Intercept(call.caller.session.clone());
        if self
            .helpers
            .get(&interceptor)
            .is_none_or(|helper| helper.role != callers_role)
        {
            return Err(CdpError::new(-32602, "Invalid InterceptionId."));
        }
        call.params.set("requestId", &request);
        if call.method() == "Fetch.takeResponseBodyAsStream" {
            return self.open_stream(interceptor, call);
        }
        self.forward_to(Some(&interceptor), call)
    }
}
