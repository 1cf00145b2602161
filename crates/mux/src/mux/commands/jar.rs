//! Cookies and storage, kept to the lease's own jar and contexts.

use crate::{
    address,
    ids::{ContextId, LeaseId},
    mux::{Mux, call::Call},
    terms::Jar,
    wire::{CdpError, object::Object},
};

const NEXT_STEP: &str = "For a jar of your own, take the lease with `tabmux up --private`";

impl Mux {
    /// Makes a cookie call on the root, in the context that the caller means.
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

    /// One site's data may be destroyed unless another lease has that site open.
    pub(crate) fn forward_if_alone_at_site(&mut self, call: Call) -> Result<(), CdpError> {
        let context = self.context_of_session(&call.caller.session);
        let others = self.others_in_jar(call.caller.lease, context);
        for site in sites_named_in(call.method(), &call.params)? {
            // Chrome takes anything that is no origin, such as `*`, to mean all of them.
            let is_harmed = |other: &LeaseId| match host_of(&site) {
                Some(host) => self.has_open_in_shared_jar(*other, &host),
                None => true,
            };
            if others.iter().any(is_harmed) {
                return Err(would_harm_others(&call));
            }
        }
        self.forward(call)
    }

    /// While this is on, every page of the jar replaces its service worker at each load. Turning it off is harmless.
    pub(crate) fn force_worker_updates(&mut self, call: Call) -> Result<(), CdpError> {
        if call.params.flag("forceUpdateOnPageLoad")? {
            self.forward_if_own_jar(call)
        } else {
            self.forward(call)
        }
    }

    pub(crate) fn forward_if_own_jar(&mut self, call: Call) -> Result<(), CdpError> {
        if self.usage.has_one_lease || self.context_of_session(&call.caller.session).is_some() {
            return self.forward(call);
        }
        Err(CdpError::refused(format!(
            "{} would reach every lease in the shared jar, and could outlast this one. {NEXT_STEP}",
            call.method()
        )))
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
        "{} would destroy what another lease uses in the shared jar. {NEXT_STEP}",
        call.method()
    ))
}

/// The addresses, origins and storage keys whose data the call would destroy. Where Chrome takes any of several
/// parameters, all that are given count, so that it does not matter which one it obeys.
fn sites_named_in(method: &str, params: &Object) -> Result<Vec<String>, CdpError> {
    let mut sites = Vec::new();
    if method == "DOMStorage.clear" {
        let storage: Object = params.required("storageId")?;
        // Session storage is the tab's own.
        if storage.required("isLocalStorage")? {
            sites.extend(storage.optional("securityOrigin")?);
            sites.extend(storage.optional("storageKey")?);
        }
        return Ok(sites);
    }
    for key in ["origin", "securityOrigin", "storageKey", "scopeURL"] {
        sites.extend(params.optional(key)?);
    }
    for key in ["bucket", "storageBucket"] {
        if let Some(bucket) = params.optional::<Object>(key)? {
            sites.push(bucket.required("storageKey")?);
        }
    }
    // A cache's id begins with its storage key.
    if let Some(cache) = params.optional::<String>("cacheId")? {
        sites.extend(cache.split('|').next().map(str::to_owned));
    }
    Ok(sites)
}

/// Cookies are shared by all of a host's ports and schemes.
fn host_of(address: &str) -> Option<url::Host> {
    match address::origin(address)? {
        url::Origin::Tuple(_, host, _) => Some(host),
        url::Origin::Opaque(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn finds_the_hosts_that_a_call_would_harm() {
        let key = "https://a.test/";
        let bucket = json!({"storageKey": "https://b.test/^0https://c.test"});
        let local = json!({"storageKey": key, "isLocalStorage": true});
        let per_tab = json!({"storageKey": key, "isLocalStorage": false});
        for (method, params, expected) in [
            (
                "Storage.clearDataForOrigin",
                json!({"origin": "http://a.test:8080"}),
                "a.test",
            ),
            ("Storage.clearDataForOrigin", json!({"origin": "*"}), "all"),
            (
                "Storage.deleteStorageBucket",
                json!({"bucket": bucket}),
                "b.test",
            ),
            (
                "ServiceWorker.unregister",
                json!({"scopeURL": "https://a.test/app/"}),
                "a.test",
            ),
            (
                "IndexedDB.deleteDatabase",
                json!({"storageKey": key, "storageBucket": bucket}),
                "a.test b.test",
            ),
            (
                "CacheStorage.deleteCache",
                json!({"cacheId": "https://a.test/|v1"}),
                "a.test",
            ),
            ("DOMStorage.clear", json!({"storageId": local}), "a.test"),
            ("DOMStorage.clear", json!({"storageId": per_tab}), ""),
        ] {
            let params = Object::parse_or_empty(params.to_string().as_bytes());
            let mut hosts = Vec::new();
            for site in sites_named_in(method, &params).unwrap() {
                hosts.push(host_of(&site).map_or("all".to_owned(), |host| host.to_string()));
            }
            assert_eq!(hosts.join(" "), expected, "{method}");
        }
    }
}
