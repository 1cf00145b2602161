//! Putting a fence around a lease.

use std::sync::Arc;

use serde_json::json;
use tabmux_base::problem::{Context, Problem, Result};
use tabmux_mux::LeaseId;

use super::{Daemon, Lease, browser::Browser, lease::LeaseRecord, lock};
use crate::fence::{Proxy, Route};

impl Daemon {
    /// Opens the lease's proxy, if it has a fence: on the port that its contexts know, or at first on any.
    pub(super) fn raise_fence(self: &Arc<Self>, lease: &Lease) -> Result<()> {
        let LeaseRecord {
            only: sites,
            fence_port: port,
            ..
        } = lease.record().clone();
        if !lease.record().is_proxied() {
            return Ok(());
        }
        let (daemon, browser, id) = (self.clone(), lease.browser.clone(), lease.id);
        let route = move || Route::of(&browser.record().launch);
        let far = self.clone();
        let detour = move |port| far.dial_exposed(id, port);
        let proxy = Proxy::open(port, sites, route, detour, move |host| {
            daemon.log_block(id, host)
        });
        let proxy = proxy.or_explain("cannot open a port for the fence", "Take a new lease.")?;
        lease.record().fence_port = proxy.port;
        *lock(&lease.proxy) = Some(proxy);
        Ok(())
    }

    pub(super) fn log_block(&self, lease: LeaseId, host: &str) {
        let lease = self.tables().leases.get(&lease).cloned();
        lease.iter().for_each(|lease| {
            self.events
                .record("blocked", lease.event(json!({"host": host})))
        });
    }
}

pub(super) fn require_fenceable(browser: &Browser) -> Result<()> {
    let record = browser.record();
    Route::of(&record.launch).map(drop).map_err(|why| {
        let next =
            "Change that in the config, and use a browser that starts afterwards: --browser NAME.";
        Problem::invalid(
            format!(
                "--only and --expose cannot work in browser {}: {why}",
                record.name
            ),
            next,
        )
    })
}
