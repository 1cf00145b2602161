//! Moving a lease to a Chrome of its own, when its client begins by asking for what no shared one can give.

use std::sync::Arc;

use serde::Deserialize;
use tabmux_api::{events::Event, types::LeaseKind};
use tabmux_base::{
    name::DEFAULT_BROWSER,
    problem::{Problem, Result},
};

use super::Service;
use crate::{leases::Lease, principal::Principal};

/// A call about extensions is short, and a longer message is not read twice.
const LONGEST_CALL: usize = 8 * 1024;

/// Whether this message is a call that only a Chrome of the lease's own serves.
pub(super) fn needs_own_browser(message: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Call {
        method: String,
    }
    message.len() <= LONGEST_CALL
        && serde_json::from_slice::<Call>(message)
            .is_ok_and(|call| call.method.starts_with("Extensions."))
}

/// Whether the lease is in its browser for no reason but that it named none.
pub(super) fn is_movable(lease: &Lease) -> bool {
    let record = lease.record();
    let settings = &record.spec.settings;
    record.spec.principal == Principal::Local
        && record.named_browser().is(DEFAULT_BROWSER)
        && !settings.own
        && matches!(
            settings.kind,
            LeaseKind::Up | LeaseKind::Run | LeaseKind::Mcp
        )
}

impl Service {
    /// The lease keeps its URL, its fence and its logins. This fails if it has a page or another client, which would
    /// be lost. Call it only within [`Self::run_to_end`].
    pub(super) async fn move_to_own_browser(&self, lease: &Arc<Lease>) -> Result<()> {
        self.require_movable(lease)?;
        let old = self.browser_of(lease)?;
        let record = lease.record();
        let mut options = old.record().options.clone();
        options.headless = Some(old.record().headless);
        options.config_file = record.spec.config_file.clone();
        options.is_proxied = record.spec.is_proxied();
        options.own = Some(record.spec.own_browser());
        let new = self.browsers.choose(&record.browser, &options).await?;

        // Nothing is awaited until the lease is in the new browser. One that gets no lease is retired by itself.
        self.require_movable(lease)?;
        old.remove_lease(lease.id);
        if let Some(driver) = old.driver() {
            tokio::spawn(driver.end_lease(lease.id, None));
        }
        let pending = lease.update(|record| {
            record.asked_for = Some(record.named_browser().clone());
            record.browser = new.record().name.clone();
            record.spec.settings.own = true;
        });
        new.add_lease(lease.id, lease.terms());
        self.update_card(&record.browser);
        lease.record_event(Event::LeaseMove {
            from: record.browser.clone(),
        });
        pending.stored().await
    }

    fn require_movable(&self, lease: &Lease) -> Result<()> {
        let is_blank = self
            .driver_of(lease)
            .and_then(|driver| driver.with(|mux| mux.is_unused(lease.id)));
        if is_movable(lease) && is_blank == Some(true) && self.connection_count(lease) <= 1 {
            return Ok(());
        }
        Err(Problem::conflict(
            "the lease is in use",
            "Take a new one with --own.",
        ))
    }
}
