//! Granting leases.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use tabmux_chrome::{FindError, Launch, flags};
use tabmux_mux::Jar;
use tabmux_os::Os;

use super::{
    Daemon, Lease, Principal,
    browser::{Browser, BrowserRecord, START_TIMEOUT, lease_ended},
    lease::LeaseRecord,
    lock, random_hex,
};
use crate::{
    api::types::{BrowserKind, LeaseGrant, LeaseKind, LeaseRequest},
    config::Config,
    gateway::OwnPort,
    home::Home,
    name::Name,
    problem::{Code, Problem, Result},
};

const DEFAULT_BROWSER: &str = "default";
const LONGEST_TEXT: usize = 500;

impl Daemon {
    /// Must be polled to its end.
    pub async fn take_lease(self: &Arc<Self>, principal: Principal, request: LeaseRequest) -> Result<LeaseGrant> {
        let outcome = self.grant(principal, &request).await;
        if let Some(problem) = outcome.as_ref().err().filter(|problem| problem.code != Code::Stopping) {
            let reason = problem.error.lines().next();
            self.events
                .record("refusal", json!({"session": request.session, "browser": request.browser, "reason": reason}));
        }
        outcome
    }

    async fn grant(self: &Arc<Self>, principal: Principal, request: &LeaseRequest) -> Result<LeaseGrant> {
        check(request)?;
        let config = match &request.config_file {
            Some(file) => Config::load(&Home { config_file: file.clone(), config_named: true, ..self.home.clone() }),
            None => Config::load(&self.home),
        };
        let config = config?.0;
        self.sweep_leases();
        let browser = self.browser_for(request, &config).await?;
        let (lease, created) = match self.standing_lease(&principal, request, &browser) {
            Some(lease) => (lease, false),
            None => (self.add_lease(principal, request, &config, browser)?, true),
        };
        let launched = match self.prepare(&lease, request).await {
            Ok(launched) => launched,
            Err(problem) => {
                if created {
                    self.end_now(vec![(lease, "refused")]).await;
                }
                return Err(problem);
            }
        };
        let record = lease.record().clone();
        Ok(LeaseGrant {
            session: record.session,
            label: record.label,
            browser: record.browser,
            jar: record.jar,
            launched,
            created,
            headless: lease.browser.record.headless,
            cdp_ws: format!("ws://{}/devtools/browser/{}", self.address, record.secret),
            cdp_http: format!("http://{}/l/{}", self.address, record.secret),
            port: record.port,
            owner_pid: record.owner.map(|owner| owner.pid),
            idle_minutes: record.idle_minutes,
            logins: Vec::new(),
        })
    }

    /// The browser that the request names, made if need be. The caller adds a lease before it next awaits.
    async fn browser_for(&self, request: &LeaseRequest, config: &Config) -> Result<Arc<Browser>> {
        let name = request.browser.clone().unwrap_or_else(|| DEFAULT_BROWSER.parse().expect("a valid name"));
        loop {
            let unused = {
                let mut tables = self.tables();
                if tables.stopping {
                    return Err(Problem::new(Code::Stopping, "the daemon is stopping", "Try again."));
                }
                let existing = tables.browsers.get(&name).cloned();
                if let Some(browser) = existing.as_ref().filter(|browser| tables.leases_in(browser).next().is_some()) {
                    return check_fit(&browser.record, request).map(|()| browser.clone());
                }
                let wanted = self.plan_browser(name.clone(), request, config)?;
                match existing {
                    Some(warm) if warm.record.kind == wanted.kind && warm.record.launch == wanted.launch => {
                        return Ok(warm);
                    }
                    Some(unused) => unused,
                    None => return self.store.save_browser(&wanted).map(|()| tables.add_browser(wanted)),
                }
            };
            self.retire_if_unused(&unused, "replaced").await;
        }
    }

    fn plan_browser(&self, name: Name, request: &LeaseRequest, config: &Config) -> Result<BrowserRecord> {
        let mut env = tabmux_chrome::own_env();
        // An agent host may strip the display from an MCP server's environment, so the daemon's own is the fallback.
        env.extend(request.env.clone());
        let executable = tabmux_chrome::find(config.chrome.as_deref(), &env).map_err(|error| {
            let set = format!(
                "set `chrome` in {} to its executable.",
                request.config_file.as_ref().unwrap_or(&self.home.config_file).display()
            );
            match error {
                FindError::NoneInstalled => Problem::invalid(error, format!("Install one, or {set}")),
                FindError::NotExecutable(_) => Problem::invalid(
                    format!("bad `chrome` in the config: {error}"),
                    format!("Find your browser and {set}"),
                ),
            }
        })?;
        let has_display = tabmux_chrome::has_display(Os::CURRENT, &env);
        let by_flag = config.chrome_args.iter().any(|flag| flags::name(flag) == "--headless").then_some(true);
        let headless = request.headless.or(config.headless).or(by_flag).unwrap_or(!has_display);
        if !headless && !has_display && Os::CURRENT == Os::Linux {
            let next = "Set DISPLAY or WAYLAND_DISPLAY, or use --headless.";
            return Err(Problem::invalid("a headed browser needs a display, and there is none", next));
        }
        let kept = request.keep || self.home.kept_profile(&name).is_dir();
        let mut chosen = flags::defaults(headless, !kept);
        chosen.extend((!config.allow_unproxied_udp).then(|| flags::NO_UNPROXIED_UDP.to_owned()));
        chosen.extend(config.chrome_args.iter().filter(|flag| headless || flags::name(flag) != "--headless").cloned());
        let display = request.env.iter().filter(|(name, _)| !headless && *name != "PATH");
        Ok(BrowserRecord {
            name,
            kind: if kept { BrowserKind::Kept } else { BrowserKind::Throwaway },
            headless,
            launch: Launch {
                executable,
                flags: chosen,
                env: display.map(|(name, value)| (name.clone(), value.clone())).collect(),
            },
            linger_seconds: config.linger_seconds,
            downloads_dir: config.downloads_dir.clone(),
            created: Timestamp::now(),
            instance: None,
        })
    }

    /// The lease that an earlier `up` took for the same session, browser and label.
    fn standing_lease(
        &self,
        principal: &Principal,
        request: &LeaseRequest,
        browser: &Arc<Browser>,
    ) -> Option<Arc<Lease>> {
        let same = |lease: &&Arc<Lease>| {
            let record = lease.record();
            let key = (&record.principal, record.kind, &record.session, &record.label);
            request.kind == LeaseKind::Up && key == (principal, LeaseKind::Up, &request.session, &request.label)
        };
        self.tables().leases_in(browser).find(same).cloned()
    }

    fn add_lease(
        &self,
        principal: Principal,
        request: &LeaseRequest,
        config: &Config,
        browser: Arc<Browser>,
    ) -> Result<Arc<Lease>> {
        let record = LeaseRecord {
            principal,
            kind: request.kind,
            session: request.session.clone(),
            label: request.label.clone(),
            browser: browser.record.name.clone(),
            jar: request.jar.unwrap_or(Jar::Shared),
            secret: random_hex::<16>(),
            purpose: request.purpose.clone(),
            origin: request.origin.clone(),
            owner: request.owner,
            port: None,
            idle_minutes: Some(config.idle_minutes)
                .filter(|limit| request.kind == LeaseKind::Up && !limit.minutes().is_zero()),
            held_until: None,
            created: Timestamp::now(),
        };
        let details =
            json!({"kind": record.kind, "jar": record.jar, "purpose": record.purpose, "origin": record.origin});
        let lease = self.register(Lease::new(self.store.save_lease(None, &record)?, record, browser));
        self.events.record("lease-start", lease.event(details));
        Ok(lease)
    }

    pub(super) fn register(&self, lease: Lease) -> Arc<Lease> {
        let (lease, mut tables) = (Arc::new(lease), self.tables());
        lease.browser.state().empty_since = None;
        tables.leases.insert(lease.id, lease.clone());
        tables.by_secret.insert(lease.secret(), lease.clone());
        lease
    }

    /// Applies what the request says to a new or standing lease. Gives whether Chrome was started for it.
    async fn prepare(self: &Arc<Self>, lease: &Arc<Lease>, request: &LeaseRequest) -> Result<bool> {
        let mut record = lease.record().clone();
        let differs = |what: String| {
            let error = format!("session {} already has a lease on browser {} {what}", record.session, record.browser);
            Problem::conflict(error, "End it with `tabmux down`, or take a second lease with --label.")
        };
        if request.jar.is_some_and(|jar| jar != record.jar) {
            return Err(differs(format!(
                "with a {} jar",
                if record.jar == Jar::Shared { "shared" } else { "private" }
            )));
        }
        match (record.port, request.port) {
            (Some(open), Some(asked)) if asked != 0 && asked != open => {
                return Err(differs(format!("with port {open}")));
            }
            (None, Some(asked)) => record.port = Some(self.open_port(lease, asked)?),
            _ => {}
        }
        record.purpose = request.purpose.clone().or(record.purpose);
        record.origin = request.origin.clone().or(record.origin);
        record.owner = request.owner.or(record.owner);
        record.held_until = request.hold_minutes.map(|hold| Timestamp::now() + hold.minutes()).or(record.held_until);
        self.store.save_lease(Some(lease.id), &record)?;
        *lease.record() = record;
        lease.touch();

        if request.kind == LeaseKind::Run {
            return Ok(false);
        }
        let timeout = request.wait_seconds.map(|wait| wait.seconds()).filter(|wait| !wait.is_zero());
        let (board, launched) = self.ensure_running(&lease.browser, timeout.unwrap_or(START_TIMEOUT)).await?;
        if !self.tables().leases.contains_key(&lease.id) {
            return Err(lease_ended());
        }
        board.with(|mux| mux.add_lease(lease.id, lease.terms()));
        lease.touch();
        Ok(launched)
    }

    pub(super) fn open_port(self: &Arc<Self>, lease: &Arc<Lease>, port: u16) -> Result<u16> {
        let own = OwnPort::open(self.clone(), lease.clone(), port)?;
        Ok(lock(&lease.own_port).insert(own).port)
    }
}

fn check(request: &LeaseRequest) -> Result<()> {
    for (flag, text) in [("--purpose", &request.purpose), ("--origin", &request.origin)] {
        if text.as_ref().is_some_and(|text| text.chars().count() > LONGEST_TEXT) {
            return Err(Problem::invalid(
                format!("{flag} is over {LONGEST_TEXT} characters long"),
                "A few words will do.",
            ));
        }
    }
    if let Some(owner) = request.owner.filter(|owner| !owner.is_alive()) {
        let error = format!("the daemon sees no process {} to own the lease", owner.pid);
        return Err(Problem::invalid(
            error,
            "It has exited, or runs in a sandbox with pids of its own. Run tabmux outside of that.",
        ));
    }
    match &request.browser {
        Some(name) if name.is("mine") => Err(Problem::invalid(
            "this version of tabmux cannot reach your everyday Chrome, which the name \"mine\" is reserved for",
            "For logins that last, sign in once in a kept browser: `tabmux up --browser NAME --keep --headed`.",
        )),
        name if request.keep && name.as_ref().is_none_or(|name| name.is(DEFAULT_BROWSER)) => Err(Problem::invalid(
            "--keep needs a browser name, and the browser \"default\" is always a throwaway",
            "Choose a name: `tabmux up --browser work --keep`.",
        )),
        _ => Ok(()),
    }
}

/// Whether a browser that is in use is what the request asks for.
fn check_fit(browser: &BrowserRecord, request: &LeaseRequest) -> Result<()> {
    let state = if request.headless.is_some_and(|headless| headless != browser.headless) {
        if browser.headless { "headless" } else { "headed" }
    } else if request.keep && browser.kind != BrowserKind::Kept {
        "as a throwaway"
    } else {
        return Ok(());
    };
    Err(Problem::conflict(
        format!("browser {} is already in use {state}, for all of its leases whatever their --label", browser.name),
        format!("Use another one with --browser NAME, or end all its leases with `tabmux down {}`.", browser.name),
    ))
}
