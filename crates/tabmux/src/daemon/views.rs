//! What `list` and `status` show.

use super::{Daemon, Lease, Principal, VERSION};
use crate::api::types::{BrowserKind, BrowserView, LeaseView, Listing, Status};

impl Daemon {
    pub fn status(&self) -> Status {
        let tables = self.tables();
        Status {
            running: true,
            pid: Some(std::process::id()),
            version: VERSION.to_owned(),
            url: Some(format!("http://{}", self.address)),
            home: self.home.dir.clone(),
            browsers: tables.browsers.len(),
            leases: tables.leases.len(),
            mine: tables.doors.values().filter(|door| door.is_there()).map(|door| door.view()).collect(),
        }
    }

    pub fn list(&self, principal: &Principal) -> Listing {
        // Whoever has just seen a command exit expects its lease to be gone.
        self.sweep_leases();
        let mut listing = Listing { browsers: Vec::new(), stopped: self.home.kept_browsers() };
        for browser in self.all_browsers() {
            let mut leases: Vec<_> = self.tables().leases_in(&browser).cloned().collect();
            leases.retain(|lease| lease.record().principal == *principal);
            let running = browser.state().running.clone().filter(|running| running.board.is_open());
            if leases.is_empty() && (running.is_none() || browser.record().kind == BrowserKind::Mine) {
                continue;
            }
            listing.stopped.retain(|name| *name != browser.record().name);
            listing.browsers.push(BrowserView {
                name: browser.record().name.clone(),
                kind: browser.record().kind,
                pid: running.as_ref().and_then(|running| running.pid),
                profile_dir: self.profile_dir(&browser, running.as_ref().map(|running| running.instance.as_str())),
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
        session: record.session,
        label: record.label,
        kind: record.kind,
        purpose: record.purpose,
        origin: record.origin,
        owner_pid: record.owner.map(|owner| owner.pid),
        owner_alive: record.owner.map(|owner| owner.is_alive()),
        jar: record.jar,
        sites: record.logins.into_iter().map(|login| login.report.site).collect(),
        only: record.only,
        tabs: board.as_ref().map_or(0, |board| board.with(|mux| mux.tab_count(lease.id))),
        connections: board.map_or(0, |board| board.connection_count(lease.id)),
        port: record.port,
        created: record.created,
        idle_seconds: lease.idle().as_secs(),
        held_until: record.held_until.filter(|until| *until > jiff::Timestamp::now()),
    }
}
