//! Widening a standing lease's fence, and telling what the fence has refused.

use std::{collections::BTreeSet, sync::Arc};

use tabmux_api::{
    events::Event,
    types::{AllowRequest, FenceView},
};
use tabmux_base::{picking::the_lease, problem::Result};

use super::{Service, is_agents_own};
use crate::{leases::Lease, principal::Principal, spec};

impl Service {
    /// `tabmux allow`
    pub async fn allow(&self, principal: &Principal, request: AllowRequest) -> Result<FenceView> {
        self.rights_of(principal)?;
        spec::require_few(request.hosts.len())?;
        self.sweep_leases().await;
        let candidates = self.leases_of_without_launches(
            principal,
            &request.session,
            request.label.as_ref(),
            request.browser.as_ref(),
        );
        // Of a session's several leases, the one that has been kept from a host is the likeliest to be meant.
        let was_blocked = |lease: &Arc<Lease>| !self.blocked_for(lease).is_empty();
        let has_fence = |lease: &Arc<Lease>| !lease.record().spec.settings.only.is_empty();
        let lease = the_lease(
            &request.session,
            candidates,
            &[&was_blocked, &has_fence, &is_agents_own],
        )?;

        // The rules are those of the lease's config, whichever file this caller has.
        let config_file = lease.record().spec.config_file.clone();
        let rules = self.config_source.load(config_file).await?.rules()?;

        // Nothing is awaited until every lease is changed, so that two requests cannot undo each other.
        let before = lease.record();
        let widened = before
            .spec
            .widened(&request.hosts, &self.rights_of(principal)?, &rules)?;
        let mut added = widened.settings.only.clone();
        added.retain(|host| !before.spec.settings.only.contains(host));
        let mut writes = Vec::new();
        if !added.is_empty() {
            for member in self.with_its_launches(&lease) {
                writes.push(member.update(|record| {
                    record.spec.settings.only.clone_from(&widened.settings.only);
                    record.spec.widening = widened.widening.clone();
                }));
                self.announce_fence(&member)?;
            }
            lease.record_event(Event::Allow { hosts: added });
        }
        lease.touch();
        for write in writes {
            write.stored().await?;
        }
        self.flush().await;
        Ok(FenceView {
            only: widened.settings.only,
            blocked: self.blocked_for(&lease),
        })
    }

    fn announce_fence(&self, lease: &Lease) -> Result<()> {
        let browser = self.browser_of(lease)?;
        self.update_card(&browser.record().name);
        match browser.driver() {
            Some(driver) => self.introduce(lease, &browser, &driver),
            None => Ok(()),
        }
    }

    /// The hosts that the fence keeps from the lease's pages, and from those of its launches.
    pub(super) fn blocked_for(&self, lease: &Arc<Lease>) -> Vec<String> {
        let mut hosts = BTreeSet::new();
        if !lease.record().spec.settings.only.is_empty() {
            for member in self.with_its_launches(lease) {
                hosts.extend(member.blocked_hosts());
            }
        }
        Vec::from_iter(hosts)
    }

    fn with_its_launches(&self, lease: &Arc<Lease>) -> Vec<Arc<Lease>> {
        let mut members = self
            .leases
            .matching(|other| other.spec.enclosing == Some(lease.id.0));
        members.push(lease.clone());
        members
    }
}
