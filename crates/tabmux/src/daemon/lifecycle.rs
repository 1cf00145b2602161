//! The daemon's own life: taking the lock, adopting what the last one left, housekeeping, and exiting.

use std::{
    fs::{File, TryLockError},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use serde_json::json;
use tabmux_mux::Mux;
use tabmux_os::LocalListener;
use tokio::net::TcpListener;

use super::{Daemon, Lease, VERSION, store::Store};
use crate::{
    api::{self, types::{Cleanup, LeaseKind}},
    config::Config,
    events::EventLog,
    gateway,
    home::{Home, subfolders},
    problem::{Context, Problem, Result},
};

/// How often owners and idle limits are checked.
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
const GC_INTERVAL: Duration = Duration::from_secs(15 * 60);
/// Longer than a daemon takes to adopt its browsers or to close them.
const LOCK_TIMEOUT: Duration = Duration::from_secs(45);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// `tabmux serve`: runs until stopped.
    Foreground,
    /// Started by another command: exits when it has nothing to manage, or if a rival won the lock.
    OnDemand,
}

/// Whether an earlier daemon left leases or browsers for the next to adopt.
pub fn left_work(home: &Home) -> bool {
    let has_leases =
        || Store::open(&home.state_file()).and_then(|store| store.leases()).is_ok_and(|all| !all.is_empty());
    !subfolders(&home.running_dir()).is_empty() || home.state_file().exists() && has_leases()
}

/// Runs the daemon. `ready` is called once it answers, with its gateway's address.
pub async fn serve(home: Home, config: Config, mode: Mode, ready: impl FnOnce(SocketAddr)) -> Result<()> {
    let socket = home.socket()?;
    home.create()?;
    let Some(_lock) = take_lock(&home).await? else {
        let next = "`tabmux status` shows it. To replace it, run `tabmux stop --keep-browsers` first.";
        let rival = Problem::conflict(format!("a daemon is already running for {}", home.dir.display()), next);
        return if mode == Mode::OnDemand { Ok(()) } else { Err(rival) };
    };
    let store = Store::open(&home.state_file())?;
    let (listener, address) = listen(&home, &config, &store)?;
    let run = store.meta("run")?.map_or(0, |run| run.wrapping_add(1));
    store.set_meta("run", run)?;
    let events = EventLog::new(home.events_file());
    let daemon = Arc::new(Daemon {
        home,
        config,
        mode,
        started: Instant::now(),
        address,
        run,
        store,
        events,
        tables: Default::default(),
        reloading: Default::default(),
        stopped: Default::default(),
    });
    daemon.events.record("daemon-start", json!({"pid": std::process::id(), "version": VERSION}));
    daemon.restore().await?;

    let what = format!("cannot listen on {}", socket.display());
    let local = LocalListener::bind(&socket).or_explain(what, "Set TABMUX_HOME to a folder on a local disk.")?;
    let termination = tabmux_os::termination().or_explain("cannot catch signals", "Try again.")?;
    let mut stopped = daemon.stopped.subscribe();
    let api = axum::serve(api::routes::Listener(local), api::routes::router(daemon.clone()))
        .with_graceful_shutdown(async move { _ = stopped.wait_for(|stopped| *stopped).await });
    let api = tokio::spawn(api.into_future());
    gateway::serve(listener, &daemon)?;
    ready(address);

    let mut stopped = daemon.stopped.subscribe();
    let reason = tokio::select! {
        () = termination => Some("signal"),
        () = daemon.keep_house(mode) => Some("idle"),
        _ = stopped.wait_for(|stopped| *stopped) => None,
    };
    if let Some(reason) = reason {
        daemon.stop(false, reason).await;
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
    let file = tabmux_os::private_file().write(true).create(true).open(&path).or_explain(&what, next)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(error)) => return Err(error).or_explain(what, next),
            Err(TryLockError::WouldBlock) if api::client::connect_if_running(home).await?.is_some() => return Ok(None),
            Err(TryLockError::WouldBlock) if start.elapsed() > LOCK_TIMEOUT => {
                let next = "End that process: the last daemon-start row of `tabmux events` has its pid.";
                return Err(Problem::conflict(format!("{what}: a daemon holds it and does not answer"), next));
            }
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    }
}

/// Binds the gateway. Port 0 means the port of the last run if that is free, since leases' URLs have it in them.
fn listen(home: &Home, config: &Config, store: &Store) -> Result<(TcpListener, SocketAddr)> {
    let last = store.meta("port")?.and_then(|port| u16::try_from(port).ok()).filter(|_| config.listen.port() == 0);
    let wanted = SocketAddr::new(config.listen.ip(), last.unwrap_or(config.listen.port()));
    let bound = match gateway::bind(wanted) {
        Err(_) if last.is_some() && store.leases()?.is_empty() => gateway::bind(config.listen),
        bound => bound,
    };
    let next = format!(
        "Free that port, or choose another with `listen` in {}; listen = \"127.0.0.1:0\" picks a free one.",
        home.config_file.display()
    );
    let (listener, mut address) = bound.or_explain(format!("cannot listen on {wanted}"), next)?;
    store.set_meta("port", address.port().into())?;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    Ok((listener, address))
}

impl Daemon {
    async fn restore(self: &Arc<Self>) -> Result<()> {
        for record in self.store.browsers()? {
            self.tables().add_browser(record);
        }
        for (id, record) in self.store.leases()? {
            let (browser, port) = (self.tables().browsers.get(&record.browser).cloned(), record.port);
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
            } else if let Some(Err(problem)) = port.map(|port| self.open_port(&lease, port)) {
                lease.record().port = None;
                self.events.record("port-lost", lease.event(json!({"reason": problem.error})));
            }
        }
        self.sweep_leases();
        join_all(self.all_browsers().iter().map(|browser| self.adopt(browser))).await;
        self.remove_leftovers().await;
        Ok(())
    }

    /// Returns when an on-demand daemon has had nothing to manage for long enough.
    async fn keep_house(self: &Arc<Self>, mode: Mode) {
        let (mut last_gc, mut last_busy) = (Instant::now(), Instant::now());
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            if self.tables().stopping {
                continue;
            }
            self.sweep_leases();
            self.sweep_browsers();
            if last_gc.elapsed() >= GC_INTERVAL {
                last_gc = Instant::now();
                let daemon = self.clone();
                tokio::spawn(async move {
                    daemon.remove_leftovers().await;
                    if let Err(problem) = daemon.refresh_an_identity().await {
                        tracing::error!("cannot refresh an identity: {problem}");
                    }
                });
            }
            // A consent is worth keeping, and an open port has no command to start a daemon for it.
            let is_needed = self.config.open_port.is_some() || self.tables().doors.values().any(|door| door.board().is_some());
            if !self.is_empty() || is_needed {
                last_busy = Instant::now();
            } else if mode == Mode::OnDemand && last_busy.elapsed() >= self.config.daemon_idle_seconds.seconds() {
                return;
            }
        }
    }

    fn is_empty(&self) -> bool {
        let tables = self.tables();
        tables.browsers.is_empty() && tables.instances.is_empty()
    }

    /// Ends every lease and browser, or with `keep_browsers` leaves them all to the next daemon.
    pub async fn stop(&self, keep_browsers: bool, reason: &str) -> Cleanup {
        self.tables().stopping = true;
        let mut cleanup = Cleanup::default();
        if keep_browsers {
            for board in self.all_browsers().iter().filter_map(|browser| browser.board()) {
                board.with(Mux::let_go);
                _ = tokio::time::timeout(Duration::from_secs(2), board.unsent_at_most(0)).await;
                board.shut("the daemon stopped");
            }
        } else {
            cleanup = self.end_now(self.all_leases().into_iter().map(|lease| (lease, "stop")).collect()).await;
            self.retire_unused(&self.all_browsers(), "stop", &mut cleanup).await;
            // Other tasks may still be removing theirs.
            while !self.is_empty() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        self.events.record("daemon-stop", json!({"reason": reason, "keep_browsers": keep_browsers}));
        self.stopped.send_replace(true);
        cleanup
    }
}
