//! The multiplexer's part in a lease's fence: every context of the lease gets the proxy, and refusals say why.

use std::collections::BTreeMap;

use super::Mux;
use crate::{
    action::Action,
    address,
    ids::{LeaseId, TargetId},
    terms::Fence,
    wire::{
        CdpError,
        object::{Object, object},
    },
};

/// Without this rule, Chrome goes to loopback directly.
const PROXY_LOOPBACK: &str = "<-loopback>";

/// For each lease, Chrome's list of the hosts that it reaches without the proxy.
#[derive(Default)]
pub(crate) struct Fences(BTreeMap<LeaseId, String>);

impl Fences {
    pub(crate) fn forget(&mut self, lease: LeaseId) {
        self.0.remove(&lease);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl Mux {
    /// Internal to tabmux. Sets the `proxyBypassList` of the contexts that the lease gets from now on.
    #[doc(hidden)]
    pub fn set_bypass_list(&mut self, lease: LeaseId, list: String) {
        if self.leases.contains(lease) {
            self.fences.0.insert(lease, list);
        }
    }

    pub(crate) fn fence_of(&self, lease: LeaseId) -> Option<&Fence> {
        self.leases.terms(lease)?.fence.as_ref()
    }

    /// Puts the fence into the params of `Target.createBrowserContext`, over any proxy of the client's.
    pub(crate) fn with_fence(&self, lease: LeaseId, mut params: Object) -> Object {
        if let Some(fence) = self.fence_of(lease) {
            params.remove("originsWithUniversalNetworkAccess");
            params.set("proxyServer", &format!("http://127.0.0.1:{}", fence.port));
            let bypass = self.fences.0.get(&lease).map(String::as_str);
            params.set("proxyBypassList", &bypass.unwrap_or(PROXY_LOOPBACK));
        }
        params
    }

    /// Why the host is outside the lease's fence, if it is.
    fn objection_of_fence(&self, lease: LeaseId, host: &str) -> Option<String> {
        let fence = self.fence_of(lease)?;
        (fence.objection)(host)
    }

    /// The proxy would stop it too, but has no way to say why over HTTPS.
    pub(crate) fn check_fence(&mut self, lease: LeaseId, address: &str) -> Result<(), CdpError> {
        let Some(host) = address::web_host(address) else {
            return Ok(());
        };
        let Some(why) = self.objection_of_fence(lease, &host) else {
            return Ok(());
        };
        self.actions.push_back(Action::Blocked(lease, host));
        Err(CdpError::refused(why))
    }

    /// Writes the reason onto the error page that a link or redirect out of the fence ends on.
    pub(crate) fn explain_if_blocked(&mut self, page: &TargetId, frame: &Object) {
        if frame.raw("parentId").is_some() {
            return;
        }
        let Some(url) = frame.get::<String>("unreachableUrl") else {
            return;
        };
        let Some(host) = address::web_host(&url) else {
            return;
        };
        let Some(lease) = self.targets.owner(page) else {
            return;
        };
        let Some(why) = self.objection_of_fence(lease, &host) else {
            return;
        };
        let text = serde_json::Value::from(format!("tabmux: {why}"));
        let expression = format!(
            "{{ const say = () => (document.body.innerText = {text});
                document.readyState == 'complete' ? say() : addEventListener('load', say) }}"
        );
        self.call_on_watch(page, "Runtime.evaluate", object! {"expression": expression});
    }
}
