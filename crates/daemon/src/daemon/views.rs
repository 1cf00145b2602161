//! What `list` and `status` show.

use std::collections::BTreeSet;

use tabmux_api::types::{BrowserKind, BrowserView, LeaseView, Listing, Status};

use super::{Daemon, Lease, Principal, VERSION, admission::Need};

impl Daemon {
    pub fn status(&self, principal: &Principal) -> Status {
        let (is_person, has_mine) = (
            principal.is_person(),
            self.grant_of(principal)
                .is_ok_and(|grant| grant.is_none_or(|grant| grant.mine || grant.claim)),
        );
        let leases: Vec<_> = self
            .all_leases()
            .into_iter()
            .filter(|lease| principal.sees(lease))
            .collect();
        let own: BTreeSet<_> = leases
            .iter()
            .map(|lease| lease.record().browser.clone())
            .collect();
        let tables = self.tables();
        Status {
            running: true,
            pid: (*principal == Principal::Local).then(std::process::id),
            version: VERSION.to_owned(),
            url: Some(format!("http://{}", self.address)),
            home: if is_person {
                self.home.dir.clone()
            } else {
                Default::default()
            },
            browsers: if is_person {
                tables.browsers.len()
            } else {
                own.len()
            },
            leases: leases.len(),
            mine: tables
                .doors
                .values()
                .filter(|door| has_mine && door.is_there())
                .map(|door| door.view())
                .collect(),
            link: principal.link().map(String::from),
            on_demand: *principal == Principal::Local && self.mode == super::Mode::OnDemand,
        }
    }

    pub fn list(&self, principal: &Principal) -> Listing {
        // Whoever has just seen a command exit expects its lease to be gone.
        self.sweep_leases();
        let mut listing = Listing {
            browsers: Vec::new(),
            stopped: self.home.kept_browsers(),
        };
        listing
            .stopped
            .retain(|name| self.require_browser(principal, name).is_ok());
        for browser in self.all_browsers() {
            let mut leases: Vec<_> = self.tables().leases_in(&browser).cloned().collect();
            leases.retain(|lease| principal.sees(lease));
            let running = browser
                .state()
                .running
                .clone()
                .filter(|running| running.board.is_open());
            let need = Need::Browser(browser.record().name.clone());
            let is_queued =
                running.is_none() && self.tables().queue.iter().any(|waiter| waiter.need == need);
            let lingers = running.is_some()
                && browser.record().kind != BrowserKind::Mine
                && principal.is_person();
            if is_queued || leases.is_empty() && !lingers {
                continue;
            }
            listing
                .stopped
                .retain(|name| *name != browser.record().name);
            listing.browsers.push(BrowserView {
                name: browser.record().name.clone(),
                kind: browser.record().kind,
                pid: running.as_ref().and_then(|running| running.pid),
                profile_dir: self
                    .profile_dir(
                        &browser,
                        running.as_ref().map(|running| running.instance.as_str()),
                    )
                    .filter(|_| principal.is_person()),
                headless: browser.record().headless,
                account: browser.record().wishes.account.clone(),
                device_id: browser.record().device_id.clone(),
                leases: leases.iter().map(|lease| view(lease)).collect(),
            });
        }
        listing
    }
}

fn view(lease: &Lease) -> LeaseView {
    let (record, board) = (lease.record().clone(), lease.browser.board());
    LeaseView {
        id: lease.id.0,
        ask: lease.ask_view(),
        expose: record.expose,
        principal: record.principal.to_string(),
        controlled: board
            .as_ref()
            .is_some_and(|board| board.with(|mux| mux.is_controlled(lease.id))),
        session: record.session,
        label: record.label,
        kind: record.kind,
        purpose: record.purpose,
        origin: record.origin,
        owner_pid: record.owner.map(|owner| owner.pid),
        owner_alive: record
            .owner
            .map(|owner| record.principal != Principal::Local || owner.is_alive()),
        jar: record.jar,
        sites: record
            .logins
            .into_iter()
            .map(|login| login.report.site)
            .collect(),
        only: record.only,
        tabs: board
            .as_ref()
            .map_or(0, |board| board.with(|mux| mux.tab_count(lease.id))),
        connections: board.map_or(0, |board| board.connection_count(lease.id)),
        port: record.port,
        created: record.created,
        idle_seconds: lease.idle().as_secs(),
        held_until: record
            .held_until
            .filter(|until| *until > jiff::Timestamp::now()),
    }
}
