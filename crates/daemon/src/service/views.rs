//! What `list`, `status`, `events` and the card show.

use std::{collections::BTreeSet, future::ready, sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt, future::join_all, stream};
use jiff::Timestamp;
use serde_json::Value;
use tabmux_api::types::{BrowserView, LeaseView, Listing, PageView, Status, Trouble};
use tabmux_base::{VERSION, blocking, name::Name, problem::Result};
use tabmux_logins::{Endpoint, Site};
use tabmux_mux::{Jar, Overview, PageState};

use super::{Caller, Mode, Service};
use crate::{
    admission::Need,
    browsers::{Browser, CardEntry},
    leases::Lease,
    principal::Principal,
};

/// A page that has just hung holds up a listing for this long, once.
const MEASURING_PATIENCE: Duration = Duration::from_millis(150);

impl Service {
    /// This touches no disk, since clients use it to tell whether the daemon is alive.
    pub fn status(&self, caller: &Caller) -> Status {
        let principal = &caller.principal;
        let mut leases = self.leases.all();
        leases.retain(|lease| lease.is_visible_to(principal));
        let own_browsers: BTreeSet<_> = leases
            .iter()
            .map(|lease| lease.record().browser.clone())
            .collect();
        let mut status = Status {
            running: true,
            version: VERSION.to_owned(),
            url: Some(caller.urls.cdp.clone()),
            browsers: own_browsers.len(),
            leases: leases.len(),
            link: principal.link().map(String::from),
            refuses_unknown_fields: true,
            ..Status::default()
        };
        if self
            .rights_of(principal)
            .is_ok_and(|rights| rights.may_use_mine())
        {
            status.mine = self.mine.views();
        }
        if principal.is_person() {
            status.home = self.home.dir.clone();
            status.browsers = self.browsers.all().len();
        }
        if *principal == Principal::Local {
            status.pid = Some(std::process::id());
            status.url = Some(format!("http://{}", self.addresses.cdp));
            status.on_demand = self.mode == Mode::OnDemand;
        }
        status
    }

    pub async fn list(&self, principal: &Principal) -> Listing {
        let mut stopped = Vec::new();
        // The link of an ask has no rights, and sees only its own lease.
        if let Ok(rights) = self.rights_of(principal) {
            let home = self.home.clone();
            for name in blocking!(home.kept_browsers()).await {
                if self.may_use_browser(&rights, &name).await {
                    stopped.push(name);
                }
            }
        }
        // Whoever has just seen a command exit expects its lease to be gone.
        self.sweep_leases().await;
        self.measure_leases(principal).await;
        if *principal == Principal::Admin {
            self.notifier.note_look();
        }
        let browsers = self.browser_views(principal);
        stopped.retain(|name| browsers.iter().all(|browser| browser.name != *name));
        self.flush().await;
        let mut blocked = Vec::new();
        if principal.is_person() {
            blocked = self.stops.blocks();
        }
        Listing {
            browsers,
            stopped,
            blocked,
        }
    }

    /// Brings the titles and the memory of the pages that the principal sees up to date.
    async fn measure_leases(&self, principal: &Principal) {
        let measuring = self.browsers.all().into_iter().map(async |browser| {
            let mut leases = self.leases_in(&browser);
            leases.retain(|lease| lease.is_visible_to(principal));
            let ids: Vec<_> = leases.iter().map(|lease| lease.id).collect();
            if let Some(driver) = browser.driver() {
                // A page that does not answer keeps its earlier figures.
                _ = driver.call(|mux| mux.measure(&ids)).await;
            }
        });
        _ = tokio::time::timeout(MEASURING_PATIENCE, join_all(measuring)).await;
    }

    pub(super) fn overview_of(&self, lease: &Lease) -> Overview {
        let driver = self.driver_of(lease);
        driver
            .and_then(|driver| driver.with(|mux| mux.overview(lease.id)))
            .unwrap_or_default()
    }

    pub(super) fn browser_views(&self, principal: &Principal) -> Vec<BrowserView> {
        let browsers = self.browsers.all();
        browsers
            .iter()
            .filter_map(|browser| self.browser_view(browser, principal))
            .collect()
    }

    /// Gives `None` if there is nothing in the browser for this principal to see, or if it is waiting for room.
    pub(super) fn browser_view(
        &self,
        browser: &Browser,
        principal: &Principal,
    ) -> Option<BrowserView> {
        let record = browser.record();
        let running = browser.running();
        if running.is_none()
            && self
                .admission
                .is_waiting_for(&Need::Browser(record.name.clone()))
        {
            return None;
        }
        let mut leases = self.leases_in(browser);
        leases.retain(|lease| lease.is_visible_to(principal));
        let is_lingering = running.is_some() && browser.is_launched();
        if leases.is_empty() && !(is_lingering && principal.is_person()) {
            return None;
        }
        let mut view = BrowserView {
            name: record.name.clone(),
            kind: record.kind,
            pid: None,
            profile_dir: record.profile.clone(),
            headless: record.headless,
            account: record.options.account.clone(),
            device_id: record.device_id.clone(),
            leases: leases.iter().map(|lease| self.lease_view(lease)).collect(),
        };
        if let Some(running) = running {
            view.pid = running.process.map(|process| process.pid);
            if let Some(instance) = running.instance {
                view.profile_dir.get_or_insert(instance.throwaway_profile());
            }
        }
        if !principal.is_person() {
            view.profile_dir = None;
        }
        Some(view)
    }

    fn lease_view(&self, lease: &Arc<Lease>) -> LeaseView {
        let record = lease.record();
        let spec = &record.spec;
        let overview = self.overview_of(lease);
        LeaseView {
            part_of: spec.enclosing,
            memory_mb: overview.memory_bytes.map(|bytes| bytes.div_ceil(1 << 20)),
            pages: page_views(overview),
            id: lease.id.0,
            principal: spec.principal.to_string(),
            settings: spec.settings.clone(),
            ask: lease.ask_view(),
            controlled: self.is_controlled(lease),
            confined: spec.is_confined(&record.logins),
            owner_pid: spec.owner.map(|owner| owner.pid),
            // A sweep ends every lease whose owner has exited, and a listing comes right after one.
            owner_alive: spec.owner.map(|_| true),
            sites: self.sites_in_jar(lease),
            blocked: self.blocked_for(lease),
            tabs: self.tab_count(lease),
            connections: self.connection_count(lease),
            port: record.port,
            created: record.created,
            idle_seconds: self.idle_time(lease).as_secs(),
            held_until: record.held_until.filter(|until| *until > Timestamp::now()),
        }
    }

    /// The sites whose logins have been copied into the lease's jar, by whichever lease.
    pub(super) fn sites_in_jar(&self, lease: &Lease) -> Vec<Site> {
        let record = lease.record();
        let mut all: Vec<_> = record
            .logins
            .iter()
            .map(|login| login.report.site.clone())
            .collect();
        if record.spec.settings.jar == Jar::Shared
            && let Ok(browser) = self.browser_of(lease)
        {
            all.extend(browser.record().shared_sites.clone());
        }
        let mut seen = BTreeSet::new();
        all.retain(|site| seen.insert(site.clone()));
        all
    }

    pub(super) fn tab_count(&self, lease: &Lease) -> usize {
        match self.driver_of(lease) {
            Some(driver) => driver.with(|mux| mux.tab_count(lease.id)).unwrap_or(0),
            None => 0,
        }
    }

    pub(super) fn connection_count(&self, lease: &Lease) -> usize {
        match self.driver_of(lease) {
            Some(driver) => driver.connection_count(lease.id),
            None => 0,
        }
    }

    /// Whether the person has taken control of the lease.
    pub(super) fn is_controlled(&self, lease: &Lease) -> bool {
        match self.driver_of(lease) {
            Some(driver) => driver.with(|mux| mux.is_controlled(lease.id)) == Some(true),
            None => false,
        }
    }

    pub(super) fn idle_time(&self, lease: &Lease) -> Duration {
        // Claude's extension sends nothing through tabmux, so whatever happens in its browser may be this lease's doing.
        if let Ok(browser) = self.browser_of(lease)
            && browser.record().options.account.is_some()
            && let Some(driver) = browser.driver()
            && let Some(quiet) = driver.with(|mux| mux.quiet_for())
        {
            return lease.idle().min(quiet);
        }
        lease.idle()
    }

    /// Call when a browser's leases have changed.
    pub(super) fn update_card(&self, name: &Name) {
        if let Some(browser) = self.browsers.get(name)
            && browser.has_card()
        {
            let entries: Vec<_> = self
                .leases_in(&browser)
                .iter()
                .map(|lease| card_entry(lease, &self.sites_in_jar(lease)))
                .collect();
            browser.set_card(&entries);
        }
    }

    /// The latest events that the principal may see: those of this run, or those of any run after `since`.
    pub async fn recent_events(
        &self,
        principal: &Principal,
        since: Option<Timestamp>,
    ) -> Vec<Arc<Value>> {
        let mut rows = match (since, self.history_scope(principal)) {
            (Some(since), Ok(scope)) => {
                self.events
                    .after(since.max(scope.since), self.home.events_file())
                    .await
            }
            _ => self.events.follow().0,
        };
        rows.retain(|row| may_see(principal, row));
        rows
    }

    /// Those events and all later ones. The stream ends when the caller's secret is revoked or it falls too far behind,
    /// and until then it keeps an on-demand daemon running.
    pub fn follow_events(
        self: &Arc<Self>,
        caller: Caller,
    ) -> Result<impl Stream<Item = Arc<Value>> + use<>> {
        let counted = self.admission.open_request(&caller.principal)?;
        let (recent, live) = self.events.follow();
        let later = stream::unfold(live, |mut live| async move {
            let row = live.recv().await.ok()?;
            Some((row, live))
        });
        let principal = caller.principal.clone();
        let rows = stream::iter(recent)
            .chain(later)
            .filter(move |row| ready(may_see(&principal, row)));
        let service = self.clone();
        Ok(rows.take_until(async move {
            let _counted = counted;
            service.until_revoked(&caller).await;
        }))
    }
}

fn page_views(overview: Overview) -> Vec<PageView> {
    let mut views = Vec::new();
    for (index, page) in overview.pages.into_iter().enumerate() {
        let trouble = match page.state {
            PageState::Sound => None,
            PageState::Crashed => Some(Trouble::Crashed),
            PageState::Dialog => Some(Trouble::Dialog),
            PageState::Unresponsive => Some(Trouble::Unresponsive),
        };
        views.push(PageView {
            id: page.id,
            url: page.url,
            title: page.title,
            present: overview.present == Some(index),
            trouble,
        });
    }
    views
}

fn may_see(principal: &Principal, event: &Value) -> bool {
    principal.is_person() || event["principal"] == principal.to_string()
}

fn card_entry(lease: &Lease, sites: &[Site]) -> CardEntry {
    let record = lease.record();
    let settings = &record.spec.settings;
    let logins: Vec<_> = sites.iter().map(Site::as_str).collect();
    let mut facts = Vec::new();
    if let Some(ask) = lease.ask_view() {
        facts.push((
            "Needs you",
            format!("{} (run `tabmux dashboard`)", ask.message),
        ));
    }
    facts.extend([
        ("Session", settings.session.to_string()),
        (
            "Label",
            settings
                .label
                .as_ref()
                .map(Name::to_string)
                .unwrap_or_default(),
        ),
        ("Resume", record.spec.resume.clone().unwrap_or_default()),
        ("Origin", settings.origin.clone().unwrap_or_default()),
        ("Logins", logins.join(", ")),
        ("Fence", Endpoint::join(&settings.only, ", ")),
    ]);
    facts.retain(|(_, value)| !value.is_empty());
    CardEntry {
        heading: settings
            .purpose
            .clone()
            .unwrap_or("No purpose given".to_owned()),
        facts,
    }
}
