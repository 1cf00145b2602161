//! The multiplexer's part in a lease's fence: every context of the lease gets the proxy, and refusals say why.

use std::sync::Arc;

use url::Url;

use crate::{
    Action, LeaseId, Mux,
    ids::TargetId,
    wire::{
        CdpError,
        object::{Object, object},
    },
};

/// Says why a host is outside the fence, if it is.
pub type Objection = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// Only for a lease with a private jar, since the shared one has no proxy of its own.
#[derive(Clone)]
pub struct Fence {
    /// The filtering proxy, on loopback.
    pub port: u16,
    pub objection: Objection,
}

impl Mux {
    pub(crate) fn fence_of(&self, lease: LeaseId) -> Option<&Fence> {
        self.leases.get(&lease)?.terms.fence.as_ref()
    }

    /// Puts the fence into the params of `Target.createBrowserContext`, over any proxy of the client's.
    pub(crate) fn fenced(&self, lease: LeaseId, mut params: Object) -> Object {
        let Some(fence) = self.fence_of(lease) else {
            return params;
        };
        params.remove("originsWithUniversalNetworkAccess");
        // Without that bypass rule, Chrome goes to loopback directly.
        params
            .with("proxyServer", &format!("http://127.0.0.1:{}", fence.port))
            .with("proxyBypassList", &"<-loopback>")
    }

    /// The host of an address outside the lease's fence, and why.
    fn outside(&self, lease: LeaseId, address: &str) -> Option<(String, String)> {
        let url = Url::parse(address)
            .ok()
            .filter(|url| url.scheme().starts_with("http"))?;
        Some((
            url.host_str()?.to_owned(),
            (self.fence_of(lease)?.objection)(url.host_str()?)?,
        ))
    }

    /// The proxy would stop it too, but has no way to say why over HTTPS.
    pub(crate) fn check_fence(&mut self, lease: LeaseId, address: &str) -> Result<(), CdpError> {
        let Some((host, why)) = self.outside(lease, address) else {
            return Ok(());
        };
        self.actions.push_back(Action::Blocked(lease, host));
        Err(CdpError::refused(why))
    }

    /// Writes the reason onto the error page that a link or redirect out of the fence ends on.
    pub(crate) fn explain_if_blocked(&mut self, page: &TargetId, navigated: &Object) {
        let frame = navigated
            .get::<Object>("frame")
            .filter(|frame| frame.raw("parentId").is_none());
        let (Some(url), Some(page)) = (
            frame.and_then(|frame| frame.get::<String>("unreachableUrl")),
            self.targets.get(page),
        ) else {
            return;
        };
        let (Some((_, why)), Some(watch)) = (
            page.owner().and_then(|lease| self.outside(lease, &url)),
            page.watch.clone(),
        ) else {
            return;
        };
        let text = serde_json::Value::from(format!("tabmux: {why}"));
        let expression = format!(
            "{{ const say = () => (document.body.innerText = {text});
                document.readyState == 'complete' ? say() : addEventListener('load', say) }}"
        );
        self.call_and_forget(
            Some(&watch),
            "Runtime.evaluate",
            object! {"expression": expression},
        );
    }
}
