//! Kept browsers that are dialled by name, which `/cdp?session=` and `/api/sessions` call sessions.

use std::{fs, io, path::Path, sync::Arc};

use jiff::Timestamp;
use tabmux_api::{
    events::{Event, StopReason},
    types::{CommandLog, EndReason, LeaseKind, LeaseRequest, SessionState, SessionView},
};
use tabmux_base::{
    blocking, files,
    name::Name,
    problem::{Code, Context, Problem, Result},
    random::random_hex,
    sign_in,
};
use tabmux_mux::{Entry, Jar};

use super::{Caller, Connection, Service, ending::is_persons_doing};
use crate::{
    addresses::websocket_url, leases::Lease, principal::Principal, spec::access::BrowserFacts,
};

impl Service {
    /// Checks that the principal may use this name for a kept browser.
    pub(super) async fn require_kept_browser(
        &self,
        principal: &Principal,
        name: &Name,
    ) -> Result<BrowserFacts> {
        let facts = self.browser_facts(name).await;
        self.rights_of(principal)?
            .require_kept_browser(name, facts)?;
        Ok(facts)
    }

    /// The same check, for a request that is to be refused before its connection is upgraded.
    pub async fn check_named(&self, principal: &Principal, name: &Name) -> Result<()> {
        self.require_kept_browser(principal, name).await?;
        self.stops.require_unblocked(&[name], None)
    }

    /// Starts the kept browser if need be, and connects to the lease of this `agent` in it.
    pub async fn connect_named(
        self: &Arc<Self>,
        principal: Principal,
        name: Name,
        who: Option<String>,
        agent: Option<Name>,
    ) -> Result<Connection> {
        let lease = self.open_named(principal, name, who, agent).await?;
        self.connect_to(&lease, Entry::Browser).await
    }

    /// Starts the kept browser, and waits until it is ready.
    pub async fn create_named(
        self: &Arc<Self>,
        caller: &Caller,
        name: Name,
        who: Option<String>,
    ) -> Result<SessionView> {
        self.open_named(caller.principal.clone(), name.clone(), who, None)
            .await?;
        self.named_browser(caller, &name).await
    }

    async fn open_named(
        self: &Arc<Self>,
        principal: Principal,
        name: Name,
        who: Option<String>,
        agent: Option<Name>,
    ) -> Result<Arc<Lease>> {
        self.require_kept_browser(&principal, &name).await?;
        let mut request = LeaseRequest::new(LeaseKind::Named, name.clone());
        request.browser = Some(name);
        request.keep = true;
        request.jar = Some(Jar::Shared);
        request.label = agent;
        request.origin = who.filter(|who| !who.trim().is_empty());
        let granted = self
            .run_to_end(|service| async move { service.grant(&principal, &request, None).await })
            .await?;
        Ok(granted.lease)
    }

    pub async fn named_browsers(&self, caller: &Caller) -> Vec<SessionView> {
        let home = self.home.clone();
        let mut views = Vec::new();
        for name in blocking!(home.kept_browsers()).await {
            // An error means that this caller may not see the browser.
            if let Ok(view) = self.named_browser(caller, &name).await {
                views.push(view);
            }
        }
        views
    }

    pub async fn named_browser(&self, caller: &Caller, name: &Name) -> Result<SessionView> {
        self.require_existing(&caller.principal, name).await?;
        let mut view = SessionView {
            name: name.clone(),
            state: SessionState::Stopped,
            who: None,
            created: None,
            last_activity: None,
            connections: 0,
            dial_url: String::new(),
            log: None,
        };
        if let Some(browser) = self.browsers.get(name) {
            let record = browser.record();
            view.name = record.name.clone();
            view.created = Some(record.created);
            if browser.running().is_some() {
                view.state = SessionState::Running;
            } else if browser.is_starting() {
                view.state = SessionState::Starting;
            }
            for lease in self.leases_in(&browser) {
                if lease.is_visible_to(&caller.principal) {
                    view.who = view.who.or(lease.record().spec.settings.origin.clone());
                    view.last_activity = view
                        .last_activity
                        .max(Some(Timestamp::now() - lease.idle()));
                    view.connections += self.connection_count(&lease);
                }
            }
        }
        view.dial_url = format!(
            "{}/cdp?session={}",
            websocket_url(&caller.urls.cdp),
            view.name
        );
        Ok(view)
    }

    async fn require_existing(&self, principal: &Principal, name: &Name) -> Result<()> {
        let facts = self.require_kept_browser(principal, name).await?;
        if facts.planned.is_none() && !facts.has_profile {
            return Err(Problem::new(
                Code::NotFound,
                format!("no kept browser is called {name}"),
                "`tabmux list`, or GET /api/sessions, shows them.",
            ));
        }
        Ok(())
    }

    /// The latest calls in a kept browser.
    pub async fn named_log(
        &self,
        principal: &Principal,
        name: &Name,
        cursor: u64,
    ) -> Result<CommandLog> {
        self.require_existing(principal, name).await?;
        Ok(self.calls_in(principal, name, cursor))
    }

    /// The latest calls in a browser of any kind that this principal sees.
    pub async fn browser_log(
        &self,
        principal: &Principal,
        name: &Name,
        cursor: u64,
    ) -> Result<CommandLog> {
        let browser = self.browsers.get(name);
        if browser.is_none_or(|browser| self.browser_view(&browser, principal).is_none()) {
            let kept = self.require_existing(principal, name).await;
            // A name that no kept browser may have is that of a browser that is not running.
            if kept
                .as_ref()
                .is_err_and(|problem| problem.code == Code::Conflict)
            {
                return Err(Problem::new(
                    Code::NotFound,
                    format!("browser {name} is not running, and its command log has gone with it"),
                    "`tabmux history` shows what its agents did.",
                ));
            }
            kept?;
        }
        Ok(self.calls_in(principal, name, cursor))
    }

    /// A token sees only its own leases' calls.
    fn calls_in(&self, principal: &Principal, name: &Name, cursor: u64) -> CommandLog {
        let Some(driver) = self.browsers.get(name).and_then(|browser| browser.driver()) else {
            return CommandLog {
                entries: Vec::new(),
                cursor,
            };
        };
        let own = self
            .leases
            .matching(|lease| lease.spec.principal == *principal);
        driver.calls_since(cursor, |id| {
            principal.is_person() || own.iter().any(|lease| lease.id == id)
        })
    }

    /// Closes a kept browser with its leases, and deletes its profile unless that is to be kept.
    pub async fn terminate(
        self: &Arc<Self>,
        principal: Principal,
        name: Name,
        keep_profile: bool,
    ) -> Result<()> {
        self.require_existing(&principal, &name).await?;
        self.run_to_end(|service| async move {
            let leases = service.leases.matching(|lease| lease.browser == name);
            if !leases.iter().all(|lease| lease.is_visible_to(&principal)) {
                return Err(in_use(&name, "somebody else's lease"));
            }
            let by_person = is_persons_doing(&principal, &leases);
            service
                .stop_and_wait(leases, EndReason::Terminated, by_person)
                .await;
            let lingering = Vec::from_iter(service.browsers.get(&name));
            service
                .close_unused(lingering, StopReason::Terminated)
                .await;
            let turn = service.browsers.reserve_name(&name).await;
            // If a new connection has opened the browser again, the one that was meant is closed all the same.
            if keep_profile {
                return Ok(());
            }
            let _turn = turn?;
            service.delete_profile(name).await
        })
        .await
    }

    async fn delete_profile(&self, name: Name) -> Result<()> {
        let home = self.home.clone();
        let browser = name.clone();
        let deleted = blocking!({
            let profile = home.kept_profile(&name);
            if !profile.is_dir() {
                return Ok(false);
            }
            if sign_in::is_under_way(&home, &name) {
                return Err(in_use(&name, "a person who is signing in"));
            }
            if tabmux_chrome::profile_holder(&profile).is_some() {
                return Err(in_use(&name, "another Chrome"));
            }
            remove_profile(&profile).or_explain(
                format!("cannot delete the profile of {name}"),
                "Check its permissions.",
            )?;
            Ok(true)
        })
        .await?;
        if deleted {
            self.events.record(Event::ProfileDelete { browser });
        }
        Ok(())
    }
}

fn in_use(browser: &Name, user: &str) -> Problem {
    Problem::conflict(
        format!("browser {browser} is in use by {user}"),
        "Try again when that has ended.",
    )
}

/// Blocks.
#[allow(
    clippy::disallowed_methods,
    reason = "it is only called in the background"
)]
fn remove_profile(profile: &Path) -> io::Result<()> {
    // It first gets a name that no browser can have, so that a deletion which is cut short leaves no half of a profile.
    let doomed = profile.with_file_name(format!("~{}", random_hex::<6>()));
    fs::rename(profile, &doomed)?;
    files::remove_tree(&doomed)?;
    tabmux_chrome::remove_outside_cache(profile)
}
