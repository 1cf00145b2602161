//! Cookies and storage, kept to the lease's own jar and contexts.

use crate::{
    address,
    ids::{ContextId, LeaseId},
    mux::{Mux, call::Call},
    terms::Jar,
    wire::CdpError,
};

impl Mux {
    /// Makes a call that takes `browserContextId` on the root, in the context that the caller means.
    pub(crate) fn call_in_jar(&mut self, call: Call) -> Result<(), CdpError> {
        let context = self.context_named_in(&call)?;
        // The call is made even if its session ends meanwhile, as Chrome would have made it at once.
        self.in_context(
            call.caller.lease,
            context,
            move |mux, context| match context {
                Ok(context) => {
                    let method = call.caller.method.clone();
                    let params = call.params.with("browserContextId", &context);
                    mux.relay(call.caller, None, &method, &params.to_vec());
                }
                Err(error) => mux.reply(&call.caller, Err(error)),
            },
        );
        Ok(())
    }

    pub(crate) fn clear_cookies(&mut self, call: Call) -> Result<(), CdpError> {
        let context = self.context_named_in(&call)?;
        if !self.others_in_jar(call.caller.lease, context).is_empty() {
            return Err(would_harm_others(&call));
        }
        self.call_in_jar(call)
    }

    pub(crate) fn forward_if_alone_in_jar(&mut self, call: Call) -> Result<(), CdpError> {
        let context = self.context_of_session(&call.caller.session);
        if !self.others_in_jar(call.caller.lease, context).is_empty() {
            return Err(would_harm_others(&call));
        }
        self.forward(call)
    }

    /// One site's data may be cleared unless another lease has that site open.
    pub(crate) fn forward_if_alone_at_site(&mut self, call: Call) -> Result<(), CdpError> {
        let key = if call.method() == "Storage.clearDataForOrigin" {
            "origin"
        } else {
            "storageKey"
        };
        let host = host_of(&call.params.required::<String>(key)?);
        let context = self.context_of_session(&call.caller.session);
        for other in self.others_in_jar(call.caller.lease, context) {
            // Chrome takes anything that is no origin, such as `*`, to mean all of them.
            if host
                .as_ref()
                .is_none_or(|host| self.has_open_in_shared_jar(other, host))
            {
                return Err(would_harm_others(&call));
            }
        }
        self.forward(call)
    }

    /// The other leases that use a context of this lease's. `None` is its jar.
    fn others_in_jar(&self, lease: LeaseId, context: Option<ContextId>) -> Vec<LeaseId> {
        let mut sharers = self.leases.select_live(|terms| terms.jar == Jar::Shared);
        if context.is_some() || !sharers.contains(&lease) {
            return Vec::new();
        }
        sharers.retain(|other| *other != lease);
        sharers
    }

    fn has_open_in_shared_jar(&self, lease: LeaseId, host: &url::Host) -> bool {
        self.targets
            .of(lease)
            .any(|target| self.is_shared(target) && host_of(target.url()).as_ref() == Some(host))
    }
}

fn would_harm_others(call: &Call) -> CdpError {
    CdpError::refused(format!(
        "{} would destroy what another lease uses in the shared jar. \
         For a jar of your own, take the lease with `tabmux up --private`",
        call.method()
    ))
}

/// Cookies are shared by all of a host's ports and schemes.
fn host_of(address: &str) -> Option<url::Host> {
    match address::origin(address)? {
        url::Origin::Tuple(_, host, _) => Some(host),
        url::Origin::Opaque(_) => None,
    }
}
