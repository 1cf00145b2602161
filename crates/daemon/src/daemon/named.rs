//! Kept browsers that are dialled by name, and the control of them.

use std::{fs, sync::Arc};

use tabmux_accounts::templates::BROWSER_PREFIX;
use tabmux_api::types::{BrowserKind, CommandLog, LeaseKind, LeaseRequest, SessionView};
use tabmux_base::{
    files,
    name::{DEFAULT_BROWSER, Name},
    problem::{Code, Context, Problem, Result},
    sign_in,
};
use tabmux_mux::Jar;

use super::{Daemon, Lease, Principal, browser::lease_ended, launches::LAUNCH_PREFIX, random_hex};

impl Daemon {
    pub fn require_keepable(&self, principal: &Principal, name: &Name) -> Result<()> {
        let kind = self
            .tables()
            .browsers
            .get(name)
            .map(|browser| browser.record().kind);
        let reserved = name.is(DEFAULT_BROWSER)
            || name.profile_of_mine().is_some()
            || [BROWSER_PREFIX, LAUNCH_PREFIX]
                .iter()
                .any(|prefix| name.folded().starts_with(prefix));
        if reserved || kind.is_some_and(|kind| kind != BrowserKind::Kept) {
            return Err(Problem::conflict(
                format!("{name} names a browser that is not a kept one"),
                "Choose another name. `tabmux up --browser NAME` or /cdp?browser=NAME takes a lease on it, and `tabmux down NAME` closes it.",
            ));
        }
        self.require_browser(principal, name)
    }

    /// Must be polled to its end.
    pub async fn open_named(
        self: &Arc<Self>,
        principal: Principal,
        name: Name,
        who: Option<String>,
        agent: Option<Name>,
    ) -> Result<Arc<Lease>> {
        self.require_keepable(&principal, &name)?;
        let request = LeaseRequest {
            browser: Some(name.clone()),
            keep: true,
            jar: Some(Jar::Shared),
            label: agent,
            origin: who.filter(|who| !who.trim().is_empty()),
            ..LeaseRequest::new(LeaseKind::Named, name)
        };
        let grant = self.take_lease(principal, request).await?;
        self.lease_by_secret(grant.secret()).ok_or_else(lease_ended)
    }

    pub fn named_browsers(&self, principal: &Principal, base: &str) -> Vec<SessionView> {
        self.home
            .kept_browsers()
            .iter()
            .filter_map(|name| self.named_browser(principal, name, base).ok())
            .collect()
    }

    pub fn named_browser(
        &self,
        principal: &Principal,
        name: &Name,
        base: &str,
    ) -> Result<SessionView> {
        self.require_keepable(principal, name)?;
        let browser = self.tables().browsers.get(name).cloned();
        if browser.is_none() && !self.home.kept_profile(name).is_dir() {
            return Err(Problem::new(
                Code::NotFound,
                format!("no kept browser is called {name}"),
                "`tabmux list`, or GET /api/sessions, shows them.",
            ));
        }
        let leases: Vec<_> = self
            .all_leases()
            .into_iter()
            .filter(|lease| lease.record().browser == *name && principal.sees(lease))
            .collect();
        let (board, name) = (
            browser.as_ref().and_then(|browser| browser.board()),
            browser
                .as_ref()
                .map_or(name.clone(), |it| it.record().name.clone()),
        );
        let starting = browser
            .as_ref()
            .is_some_and(|browser| !browser.is_at_rest());
        Ok(SessionView {
            state: if board.is_some() {
                "running"
            } else if starting {
                "starting"
            } else {
                "stopped"
            }
            .to_owned(),
            who: leases
                .iter()
                .find_map(|lease| lease.record().origin.clone()),
            created: browser.map(|browser| browser.record().created),
            last_activity: leases
                .iter()
                .map(|lease| jiff::Timestamp::now() - lease.idle())
                .max(),
            connections: board.map_or(0, |board| {
                leases
                    .iter()
                    .map(|lease| board.connection_count(lease.id))
                    .sum()
            }),
            dial_url: format!("ws{}/cdp?session={name}", base.trim_start_matches("http")),
            log: None,
            name,
        })
    }

    /// Of any kind of browser. A token sees its own leases' calls.
    pub fn command_log(&self, principal: &Principal, name: &Name, since: u64) -> CommandLog {
        let own: Vec<_> = self
            .all_leases()
            .iter()
            .filter(|lease| lease.record().principal == *principal)
            .map(|lease| lease.id)
            .collect();
        let board = self
            .tables()
            .browsers
            .get(name)
            .and_then(|browser| browser.board());
        let log = board.map(|board| {
            board.calls_since(since, |lease| principal.is_person() || own.contains(&lease))
        });
        log.unwrap_or(CommandLog {
            entries: Vec::new(),
            cursor: since,
        })
    }

    /// Must be polled to its end.
    pub async fn terminate(
        &self,
        principal: &Principal,
        name: &Name,
        keep_profile: bool,
    ) -> Result<()> {
        self.named_browser(principal, name, "")?;
        let in_use = |by: &str| {
            Problem::conflict(
                format!("browser {name} is in use by {by}"),
                "Try again when that has ended.",
            )
        };
        let leases: Vec<_> = self
            .all_leases()
            .into_iter()
            .filter(|lease| lease.record().browser == *name)
            .collect();
        if leases.iter().any(|lease| !principal.sees(lease)) {
            return Err(in_use("somebody else's lease"));
        }
        self.end_now(
            leases
                .into_iter()
                .map(|lease| (lease, "terminated"))
                .collect(),
        )
        .await;
        let browser = self.tables().browsers.get(name).cloned();
        self.retire_unused(browser.as_slice(), "terminated", &mut Default::default())
            .await;
        // Another task may still be closing it.
        let gate = self
            .tables()
            .gates
            .get(name)
            .and_then(|gate| gate.upgrade())
            .unwrap_or_default();
        let _closed = gate.lock().await;
        let profile = self.home.kept_profile(name);
        if keep_profile || !profile.is_dir() {
            return Ok(());
        }
        if sign_in::is_under_way(&self.home, name) {
            return Err(in_use("a person who is signing in"));
        }
        if self.tables().browsers.contains_key(name)
            || tabmux_chrome::profile_holder(&profile).is_some()
        {
            return Err(in_use("a new connection or another Chrome"));
        }
        // No browser can have this name.
        let doomed = profile.with_file_name(format!("~{}", random_hex::<6>()));
        let (what, next) = (
            format!("cannot delete the profile of {name}"),
            "Check its permissions.",
        );
        fs::rename(&profile, &doomed).or_explain(&what, next)?;
        self.events
            .record("profile-delete", serde_json::json!({"browser": name}));
        let remove =
            move || files::remove_tree(&doomed).and(tabmux_chrome::remove_outside_cache(&profile));
        tabmux_base::sync::in_background(remove)
            .await
            .or_explain(&what, next)
    }
}
