//! Cookies, storage and permissions, kept to the lease's own jar and contexts.

use super::Call;
use crate::{Jar, LeaseId, Mux, address, ids::ContextId, wire::CdpError};

impl Mux {
    /// Makes a call that takes `browserContextId` on the root, in the context that the caller means.
    pub(crate) fn call_in_jar(&mut self, call: Call) -> Result<(), CdpError> {
        let context = self.context_named_in(&call)?;
        self.in_context(
            call.caller.lease,
            context,
            move |mux, context| match context {
                Ok(context) => {
                    let params = call.params.with("browserContextId", &context);
                    mux.relay(call.caller, None, &call.method, &params.to_vec());
                }
                Err(error) => mux.reply(&call.caller, Err(error)),
            },
        );
        Ok(())
    }

    pub(crate) fn clear_cookies(&mut self, call: Call) -> Result<(), CdpError> {
        self.require_alone(&call, self.context_named_in(&call)?, |_| true)?;
        self.call_in_jar(call)
    }

    pub(crate) fn forward_if_alone_in_jar(&mut self, call: Call) -> Result<(), CdpError> {
        self.require_alone(&call, self.context_of_session(&call.caller.session), |_| {
            true
        })?;
        self.forward(call)
    }

    /// One site's data may be cleared unless another lease has that site open. Chrome takes anything that is no
    /// origin, such as `*`, to mean all of them.
    pub(crate) fn forward_if_alone_at_site(&mut self, call: Call) -> Result<(), CdpError> {
        let key = if call.method == "Storage.clearDataForOrigin" {
            "origin"
        } else {
            "storageKey"
        };
        let host = host_of(&call.params.required::<String>(key)?);
        self.require_alone(
            &call,
            self.context_of_session(&call.caller.session),
            |other| {
                host.is_none()
                    || self
                        .targets_of(other)
                        .any(|(_, tab)| self.is_shared(tab) && host_of(&tab.url()) == host)
            },
        )?;
        self.forward(call)
    }

    /// Fails if the call is for the shared jar and `harms` another lease that uses it.
    fn require_alone(
        &self,
        call: &Call,
        context: Option<ContextId>,
        harms: impl Fn(LeaseId) -> bool,
    ) -> Result<(), CdpError> {
        let sharing = || {
            self.leases
                .iter()
                .filter(|(_, lease)| lease.terms.jar == Jar::Shared && !lease.ending)
        };
        let caller = call.caller.lease;
        let in_shared_jar = context.is_none() && sharing().any(|(id, _)| *id == caller);
        if in_shared_jar && sharing().any(|(id, _)| *id != caller && harms(*id)) {
            return Err(CdpError::refused(format!(
                "{} would destroy what another lease uses in the shared jar. \
                 For a jar of your own, take the lease with `tabmux up --private`",
                call.method
            )));
        }
        Ok(())
    }
}

/// Cookies are shared by all of a host's ports and schemes.
fn host_of(address: &str) -> Option<url::Host> {
    match address::origin(address)? {
        url::Origin::Tuple(_, host, _) => Some(host),
        url::Origin::Opaque(_) => None,
    }
}
