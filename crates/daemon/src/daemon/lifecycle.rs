//! The daemon's own life: taking the lock, adopting what the last one left, and exiting.

use std::{
    fs::{File, TryLockError},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use serde_json::json;
use tabmux_api::{
    events::EventLog,
    types::{Cleanup, LeaseKind},
};
use tabmux_base::{
    config::{Config, Overrides},
    home::Home,
    problem::{Context, Problem, Result},
    program,
};
use tabmux_mux::{Mux, Way};
use tabmux_os::{LocalListener, Os};
use tokio::net::TcpListener;

use super::{
    Daemon, Lease, Principal, VERSION, admin_token, browser::BrowserRecord,
    credentials::Credentials, store::Store,
};
use crate::{api, gateway};

/// Longer than a daemon takes to adopt its browsers or to close them.
const LOCK_TIMEOUT: Duration = Duration::from_secs(45);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// `tabmux serve`: runs until stopped.
    Foreground,
    /// Started by another command: exits when it has nothing to manage, or if a rival won the lock.
    OnDemand,
}

/// Runs the daemon. `ready` is called once it answers, with itself.
pub async fn serve(
    mut home: Home,
    config: Config,
    flags: Overrides,
    mode: Mode,
    ready: impl FnOnce(&Daemon),
) -> Result<()> {
    let config = flags.applied_to(config);
    home.data_root = config.data_root.clone().unwrap_or(home.data_root);
    let tls = tabmux_base::tls::acceptor(&config)?;
    let socket = home.socket()?;
    home.create()?;
    if home.dir.canonicalize().is_ok_and(|own| {
        home.data_root
            .canonicalize()
            .is_ok_and(|root| own.join("profiles").starts_with(root))
    }) {
        return Err(Problem::invalid(
            "the data root holds tabmux's own files, which would be taken for profiles",
            "Give it a folder of its own.",
        ));
    }
    let Some(_lock) = take_lock(&home).await? else {
        let next =
            "`tabmux status` shows it. To replace it, run `tabmux stop --keep-browsers` first.";
        let rival = Problem::conflict(
            format!("a daemon is already running for {}", home.dir.display()),
            next,
        );
        return if mode == Mode::OnDemand {
            Ok(())
        } else {
            Err(rival)
        };
    };
    let store = Store::open(&home.state_file())?;
    let (listener, address) = listen(&home, "listen", config.listen, &store)?;
    let ui = config
        .ui_listen
        .filter(|ui| *ui != config.listen || ui.port() == 0)
        .map(|ui| listen(&home, "ui_listen", ui, &store))
        .transpose()?;
    let credentials = Credentials::new(&admin_token(&home, &config)?, store.tokens()?);
    let run = store.meta("run")?.map_or(0, |run| run.wrapping_add(1));
    store.set_meta("run", run)?;
    let events = EventLog::new(home.events_file());
    let daemon = Arc::new(Daemon {
        home,
        config,
        flags,
        ui_address: ui.as_ref().map_or(address, |(_, address)| *address),
        credentials: credentials.into(),
        revoked: Default::default(),
        mode,
        started: Instant::now(),
        address,
        run,
        store,
        keyring: Default::default(),
        events,
        tables: Default::default(),
        reloading: Default::default(),
        stopped: Default::default(),
    });
    daemon.events.record(
        "daemon-start",
        json!({"pid": std::process::id(), "version": VERSION}),
    );
    daemon.restore().await?;

    let what = format!("cannot listen on {}", socket.display());
    let local = LocalListener::bind(&socket)
        .or_explain(what, "Set TABMUX_HOME to a folder on a local disk.")?;
    let termination = tabmux_os::termination().or_explain("cannot catch signals", "Try again.")?;
    let mut stopped = daemon.stopped.subscribe();
    let api = axum::serve(
        tabmux_base::net::Listener(local),
        api::routes::local(daemon.clone()),
    )
    .with_graceful_shutdown(async move { _ = stopped.wait_for(|stopped| *stopped).await });
    let api = tokio::spawn(api.into_future());
    gateway::serve(listener, ui.map(|(listener, _)| listener), tls, &daemon)?;
    ready(&daemon);

    let mut stopped = daemon.stopped.subscribe();
    let reason = tokio::select! {
        () = async { termination.await; daemon.drain().await } => Some("signal"),
        () = daemon.keep_house(mode) => Some("idle"),
        _ = stopped.wait_for(|stopped| *stopped) => None,
    };
    if let Some(reason) = reason {
        let kills = daemon.flags.shutdown_kills_browsers;
        daemon
            .stop(
                |browser| reason == "signal" && kills.map_or(browser.wishes.named, |kills| !kills),
                reason,
            )
            .await;
    }
    // Lets the reply to `stop` out.
    _ = tokio::time::timeout(Duration::from_secs(1), api).await;
    Ok(())
}

/// `None` if another daemon serves this home. One that is starting or exiting is waited for.
async fn take_lock(home: &Home) -> Result<Option<File>> {
    let (path, start) = (home.lock_file(), Instant::now());
    let what = format!("cannot lock {}", path.display());
    let next = "Set TABMUX_HOME to a folder on a local disk that you can write.";
    let file = tabmux_os::private_file()
        .write(true)
        .create(true)
        .open(&path)
        .or_explain(&what, next)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(error)) => return Err(error).or_explain(what, next),
            Err(TryLockError::WouldBlock)
                if tabmux_api::client::connect_if_running(home)
                    .await?
                    .is_some() =>
            {
                return Ok(None);
            }
            Err(TryLockError::WouldBlock) if start.elapsed() > LOCK_TIMEOUT => {
                let next =
                    "End that process: the last daemon-start row of `tabmux events` has its pid.";
                return Err(Problem::conflict(
                    format!("{what}: a daemon holds it and does not answer"),
                    next,
                ));
            }
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    }
}

/// Binds the gateway. Port 0 means the port of the last run if that is free, since leases' URLs have it in them.
fn listen(
    home: &Home,
    key: &str,
    configured: SocketAddr,
    store: &Store,
) -> Result<(TcpListener, SocketAddr)> {
    let stored = if key == "listen" { "port" } else { key };
    let last = store
        .meta(stored)?
        .and_then(|port| u16::try_from(port).ok())
        .filter(|_| configured.port() == 0);
    let wanted = SocketAddr::new(configured.ip(), last.unwrap_or(configured.port()));
    let bound = match tabmux_base::net::bind(wanted) {
        Err(_) if last.is_some() && store.leases()?.is_empty() => {
            tabmux_base::net::bind(configured)
        }
        bound => bound,
    };
    let next = format!(
        "Free that port, or choose another with `{key}` in {}; {key} = \"127.0.0.1:0\" picks a free one.",
        home.config_file.display()
    );
    let (listener, mut address) = bound.or_explain(format!("cannot listen on {wanted}"), next)?;
    store.set_meta(stored, address.port().into())?;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    Ok((listener, address))
}

impl Daemon {
    async fn restore(self: &Arc<Self>) -> Result<()> {
        for record in self.store.browsers()? {
            self.tables().add_browser(record);
        }
        for (id, record) in self.store.leases()? {
            let (browser, port) = (
                self.tables().browsers.get(&record.browser).cloned(),
                record.port.filter(|_| record.principal == Principal::Local),
            );
            let is_over = record.kind == LeaseKind::Connection;
            let Some(browser) = browser else {
                self.store.delete_lease(id);
                continue;
            };
            let lease = self.register(Lease::new(id, record, browser));
            if is_over {
                self.end_lease(&lease, "closed");
            } else if self.raise_fence(&lease).is_err() {
                // Whoever has the fence's port now could let its tabs go anywhere.
                self.end_lease(&lease, "fence-lost");
            } else if let Some(port) = port
                && let Err(problem) = self.open_port(&lease, port).await
            {
                lease.record().port = None;
                self.events
                    .record("port-lost", lease.event(json!({"reason": problem.error})));
            }
        }
        self.sweep_leases();
        join_all(
            self.all_browsers()
                .iter()
                .map(|browser| self.adopt(browser)),
        )
        .await;
        self.remove_leftovers().await;
        Ok(())
    }

    pub(super) fn has_clients(&self) -> bool {
        let is_busy = |lease: &Arc<Lease>| {
            lease.ask_view().is_some()
                || lease
                    .browser
                    .board()
                    .is_some_and(|board| board.connection_count(lease.id) > 0)
        };
        self.all_leases().iter().any(is_busy)
    }

    pub fn is_draining(&self) -> bool {
        self.tables().draining
    }

    /// Takes no new lease, and gives the clients `drain_seconds` to finish.
    async fn drain(&self) {
        self.tables().draining = true;
        let asked = Instant::now();
        while self.has_clients() && asked.elapsed() < self.config.drain_seconds.duration() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Leaves everything to a newer tabmux, if nobody would notice. Gives whether it does.
    pub async fn yield_to(&self, version: &str) -> bool {
        let is_needed = || {
            let tables = self.tables();
            let is_fragile = tables.doors.values().any(|door| door.way == Way::Inspect)
                || Os::CURRENT == Os::Windows && !tables.browsers.is_empty();
            is_fragile
                || tables.stopping
                || !tables.queue.is_empty()
                || tables.links.values().any(|link| link.view.up)
        };
        let yields = self.mode == Mode::OnDemand
            && program::is_newer(version, VERSION)
            && !is_needed()
            && !self.has_clients();
        if yields {
            self.stop(|_| true, "upgrade").await;
        }
        yields
    }

    /// Ends every lease and browser, but for the browsers that `keeps` leaves to the next daemon.
    pub async fn stop(&self, keeps: impl Fn(&BrowserRecord) -> bool, reason: &str) -> Cleanup {
        self.tables().stopping = true;
        let (kept, closing): (Vec<_>, Vec<_>) = self
            .all_browsers()
            .into_iter()
            .partition(|browser| keeps(&browser.record()));
        let leases = self
            .all_leases()
            .into_iter()
            .filter(|lease| !keeps(&lease.browser.record()));
        let mut cleanup = self
            .end_now(leases.map(|lease| (lease, "stop")).collect())
            .await;
        self.retire_unused(&closing, "stop", &mut cleanup).await;
        for board in kept.iter().filter_map(|browser| browser.board()) {
            board.with(Mux::let_go);
            _ = tokio::time::timeout(Duration::from_secs(2), board.unsent_at_most(0)).await;
            board.shut("the daemon stopped");
        }
        // Other tasks may still be removing theirs.
        while kept.is_empty() && !self.is_empty() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let keep_browsers = !kept.is_empty();
        self.events.record(
            "daemon-stop",
            json!({"reason": reason, "keep_browsers": keep_browsers}),
        );
        self.stopped.send_replace(true);
        cleanup
    }
}
