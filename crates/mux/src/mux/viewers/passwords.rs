//! HTTP's own sign-in, for which Chrome would show a prompt that is not in the picture.
//!
//! Chrome tells of a challenge only for a request that is intercepted. So while the person has control, the watch of
//! each of the lease's pages intercepts its documents, and lets each go on at once.

use std::collections::BTreeMap;

use crate::{
    ids::{LeaseId, TargetId},
    limits,
    mux::{Mux, call::Caller},
    wire::{
        CdpError,
        object::{Object, object},
        request::Request,
    },
};

/// For each lease, the page that waits for a password, and the id of its request.
#[derive(Default)]
pub(crate) struct Challenges(BTreeMap<LeaseId, (TargetId, String)>);

impl Challenges {
    pub(crate) fn forget(&mut self, lease: LeaseId) {
        self.0.remove(&lease);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl Mux {
    pub(super) fn intercept_challenges(&mut self, page: &TargetId, enabled: bool) {
        // Through the extension a tab has one session, where this would replace the agent's own interception.
        if !self.capabilities.has_browser_session {
            return;
        }
        if enabled {
            let patterns = [object! {"resourceType": "Document"}];
            let params = object! {"patterns": patterns, "handleAuthRequests": true};
            self.call_on_watch(page, "Fetch.enable", params);
        } else {
            self.call_on_watch(page, "Fetch.disable", object! {});
        }
    }

    pub(crate) fn continue_paused_request(&mut self, page: &TargetId, params: &Object) {
        if self.capabilities.has_browser_session {
            let request = object! {"requestId": params.raw("requestId")};
            self.call_on_watch(page, "Fetch.continueRequest", request);
        }
    }

    pub(crate) fn on_challenge(&mut self, page: &TargetId, params: &Object) {
        let Some(request) = params.get::<String>("requestId") else {
            return;
        };
        let challenge: Object = params.get("authChallenge").unwrap_or_default();
        let is_from_proxy = challenge.get::<String>("source").as_deref() == Some("Proxy");
        let lease = self
            .targets
            .owner(page)
            .filter(|lease| self.is_controlled(*lease));
        let Some(lease) = lease.filter(|_| !is_from_proxy) else {
            self.answer_challenge(page, &request, object! {"response": "Default"});
            return;
        };
        let earlier = self
            .viewers
            .challenges
            .0
            .insert(lease, (page.clone(), request));
        if let Some((page, request)) = earlier {
            self.answer_challenge(&page, &request, object! {"response": "CancelAuth"});
        }
        let wanted = object! {"targetId": page, "origin": challenge.raw("origin")};
        self.emit_to_controller(lease, "Tabmux.passwordWanted", &wanted);
    }

    /// `Tabmux.givePassword`. With no user name, it cancels.
    pub(super) fn give_password(
        &mut self,
        caller: &Caller,
        request: &Request,
    ) -> Result<(), CdpError> {
        limits::SETTING_BYTES.check(request.params.len())?;
        let params = request.object()?;
        let username: Option<String> = params.optional("username")?;
        let password: Option<String> = params.optional("password")?;
        let Some((page, request)) = self.viewers.challenges.0.remove(&caller.lease) else {
            return Err(CdpError::refused(
                "no page is waiting for a password; reload it",
            ));
        };
        let response = if username.is_some() {
            "ProvideCredentials"
        } else {
            "CancelAuth"
        };
        let answer = object! {"response": response, "username": username, "password": password};
        self.answer_challenge(&page, &request, answer);
        self.reply(caller, Ok(object! {}));
        Ok(())
    }

    fn answer_challenge(&mut self, page: &TargetId, request: &str, answer: Object) {
        let params = object! {"requestId": request, "authChallengeResponse": answer};
        self.call_on_watch(page, "Fetch.continueWithAuth", params);
    }
}
