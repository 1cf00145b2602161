//! The multiplexer's part in a lease's fence: every context of the lease gets the proxy, and refusals say why.

use std::{collections::BTreeMap, sync::Arc};

use super::Mux;
use crate::{
    Notice,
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

/// Says why a host and port are outside the fence, if they are.
type PortObjection = Arc<dyn Fn(&str, u16) -> Option<String> + Send + Sync>;

/// Internal to tabmux. What a [`Fence`] does not say of itself, and what may change while its lease lasts.
#[doc(hidden)]
pub struct FenceDetails {
    /// Chrome's list of the hosts that it reaches without the proxy.
    pub bypass_list: String,
    /// This takes the place of the fence's own. With none, the lease has the proxy and may reach any host.
    pub objection: Option<PortObjection>,
    /// The host and port of the person's proxy, if all that passes the fence goes on to one.
    pub upstream: Option<String>,
}

#[derive(Default)]
pub(crate) struct Fences(BTreeMap<LeaseId, FenceDetails>);

impl Fences {
    pub(crate) fn forget(&mut self, lease: LeaseId) {
        self.0.remove(&lease);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl Mux {
    /// Internal to tabmux. The list holds for the contexts that the lease gets from now on, and the rest at once.
    #[doc(hidden)]
    pub fn set_fence_details(&mut self, lease: LeaseId, details: FenceDetails) {
        if self.leases.contains(lease) {
            self.fences.0.insert(lease, details);
        }
    }

    /// Whether there is any host that the lease may not reach.
    pub(crate) fn is_fenced_in(&self, lease: LeaseId) -> bool {
        match self.fences.0.get(&lease) {
            Some(details) => details.objection.is_some(),
            None => self.fence_of(lease).is_some(),
        }
    }

    pub(crate) fn fence_of(&self, lease: LeaseId) -> Option<&Fence> {
        self.leases.terms(lease)?.fence.as_ref()
    }

    /// A context has one proxy, which is the fence's. So a client that names another would pass it by, and not know.
    pub(crate) fn refuse_other_proxy(
        &self,
        lease: LeaseId,
        params: &Object,
    ) -> Result<(), CdpError> {
        let Some(details) = self.fences.0.get(&lease) else {
            return Ok(());
        };
        let wanted: String = params.optional("proxyServer")?.unwrap_or_default();
        let bypass: String = params.optional("proxyBypassList")?.unwrap_or_default();
        let is_unused = matches!(wanted.as_str(), "" | "direct://")
            || bypass.split([',', ';']).any(|rule| rule.trim() == "*");
        let authority = wanted.trim_end_matches('/').rsplit('/').next();
        if is_unused || authority == details.upstream.as_deref() {
            return Ok(());
        }
        Err(CdpError::refused(
            "a context cannot have a proxy of its own in a lease with --only, --expose or --proxy; \
             give the lease this proxy with --proxy URL",
        ))
    }

    /// Puts the fence into the params of `Target.createBrowserContext`, over any proxy of the client's.
    pub(crate) fn with_fence(&self, lease: LeaseId, mut params: Object) -> Object {
        if let Some(fence) = self.fence_of(lease) {
            params.remove("originsWithUniversalNetworkAccess");
            params.set("proxyServer", &format!("http://127.0.0.1:{}", fence.port));
            let details = self.fences.0.get(&lease);
            let bypass = details.map(|details| details.bypass_list.as_str());
            params.set("proxyBypassList", &bypass.unwrap_or(PROXY_LOOPBACK));
        }
        params
    }

    /// Why the address is outside the lease's fence, if it is. The host is told of that.
    fn note_if_blocked(&mut self, lease: LeaseId, address: &str) -> Option<String> {
        let (host, port) = address::web_host_and_port(address)?;
        let why = match self.fences.0.get(&lease) {
            Some(details) => details.objection.as_ref()?(&host, port)?,
            None => (self.fence_of(lease)?.objection)(&host)?,
        };
        self.notify(Notice::Blocked { lease, host, port });
        Some(why)
    }

    /// The proxy would stop it too, but has no way to say why over HTTPS.
    pub(crate) fn check_fence(&mut self, lease: LeaseId, address: &str) -> Result<(), CdpError> {
        let Some(why) = self.note_if_blocked(lease, address) else {
            return Ok(());
        };
        let host = address::web_host(address).unwrap_or_default();
        self.actions.push_back(Action::Blocked(lease, host));
        Err(CdpError::refused(why))
    }

    /// The proxy cannot tell a page's requests from Chrome's own. A page's log has only those of the page.
    pub(crate) fn on_log_entry(&mut self, target: &TargetId, params: &Object) {
        let entry: Object = params.get("entry").unwrap_or_default();
        if entry.get::<String>("source").as_deref() == Some("network")
            && let Some(url) = entry.get::<String>("url")
            && let Some(lease) = self.targets.owner(target)
        {
            self.note_if_blocked(lease, &url);
        }
    }

    /// Writes the reason onto the error page that a link or redirect out of the fence ends on.
    pub(crate) fn explain_if_blocked(&mut self, page: &TargetId, frame: &Object) {
        let Some(url) = frame.get::<String>("unreachableUrl") else {
            return;
        };
        let Some(lease) = self.targets.owner(page) else {
            return;
        };
        let Some(why) = self.note_if_blocked(lease, &url) else {
            return;
        };
        if frame.raw("parentId").is_some() {
            return;
        }
        let text = serde_json::Value::from(format!("tabmux: {why}"));
        let expression = format!(
            "{{ const say = () => (document.body.innerText = {text});
                document.readyState == 'complete' ? say() : addEventListener('load', say) }}"
        );
        self.call_on_watch(page, "Runtime.evaluate", object! {"expression": expression});
    }
}
