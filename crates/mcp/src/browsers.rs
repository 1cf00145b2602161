//! Each caller's lease and stock server, from its first call until one of them ends.
//!
//! The watchdog of the server's process group owns the lease. So whatever ends this process ends both, and a launch
//! by the server finds its own lease above it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use tabmux_api::{
    client::{Client, Start, answered},
    types::{Cleanup, LeaseGrant, LeaseKind, LeaseRequest, STOPPED_BY_PERSON},
};
use tabmux_base::{
    host_sandbox,
    problem::{Code, Context, Problem, Result},
    random::random_hex,
    sync::lock,
    terminal,
};
use tabmux_os::{Process, ProcessGroup};
use tokio::sync::Notify;

use crate::{
    Endpoint, Settings,
    callers::Caller,
    stock_server::{Offer, StockServer, Upstream},
};

/// How long a spare server waits for a new caller.
const SPARE_LIFE: Duration = Duration::from_secs(600);
/// How often a daemon that has gone is looked for.
const RETRY: Duration = Duration::from_secs(1);

pub struct Browsers {
    settings: Arc<Settings>,
    upstream: Upstream,
    slots: Mutex<BTreeMap<Caller, Arc<Slot>>>,
    spare: Mutex<Option<Spare>>,
}

/// One caller's place, whether or not it has a browser now.
#[derive(Default)]
struct Slot {
    /// Held while the browser is started.
    turn: tokio::sync::Mutex<()>,
    state: Mutex<SlotState>,
    /// Is told when the lease has been asked for again, so that it is watched again at once.
    renewed: Notify,
}

#[derive(Default)]
struct SlotState {
    browser: Option<Browser>,
    /// Whether the daemon has gone since the lease was taken. Asking for the lease again starts the next.
    has_lost_daemon: bool,
    calls_under_way: usize,
    last_call: Option<Instant>,
}

#[derive(Clone)]
pub struct Browser {
    pub grant: Arc<LeaseGrant>,
    pub server: Arc<StockServer>,
}

/// A browser that does not count as idle while this is held.
pub struct InUse {
    pub browser: Browser,
    /// Whether it was started for this call.
    pub is_new: bool,
    _call: CallUnderWay,
}

struct CallUnderWay(Arc<Slot>);

/// A server that was started ahead, for a lease that nobody has taken yet. Starting Node.js is most of a first call.
struct Spare {
    secret: String,
    endpoint: Endpoint,
    server: StopOnDrop,
}

/// A server that nobody will stop if the future that holds it is dropped.
struct StopOnDrop(Option<Arc<StockServer>>);

impl Browsers {
    pub fn new(settings: Arc<Settings>, upstream: Upstream) -> Self {
        Self {
            settings,
            upstream,
            slots: Mutex::default(),
            spare: Mutex::default(),
        }
    }

    /// The caller's browser, started or mended if need be.
    pub async fn of(self: &Arc<Self>, caller: &Caller) -> Result<InUse> {
        let slot = self.slot(caller);
        let call = CallUnderWay::begin(slot.clone());
        let _turn = slot.turn.lock().await;
        let (present, has_lost_daemon) = {
            let state = lock(&slot.state);
            (state.browser.clone(), state.has_lost_daemon)
        };
        let browser = match &present {
            Some(browser) if browser.server.is_running() && !has_lost_daemon => browser.clone(),
            _ => {
                let browser = self.start(caller, &slot, present.as_ref()).await?;
                refuse_first_call_after_stop(&browser.grant)?;
                browser
            }
        };
        browser.server.started().await?;
        Ok(InUse {
            browser,
            is_new: present.is_none(),
            _call: call,
        })
    }

    pub fn present(&self, caller: &Caller) -> Option<Browser> {
        lock(&self.slot(caller).state).browser.clone()
    }

    pub fn all(&self) -> Vec<Browser> {
        let slots = lock(&self.slots);
        let browsers = slots
            .values()
            .filter_map(|slot| lock(&slot.state).browser.clone());
        browsers.collect()
    }

    /// Every server that is running, the spare too.
    pub fn servers(&self) -> Vec<Arc<StockServer>> {
        let mut servers: Vec<_> = self
            .all()
            .into_iter()
            .map(|browser| browser.server)
            .collect();
        if let Some(spare) = &*lock(&self.spare) {
            servers.extend(spare.server.0.clone());
        }
        servers
    }

    pub async fn end_all(&self) {
        *lock(&self.spare) = None;
        join_all(self.all().iter().map(|browser| self.end(browser))).await;
    }

    fn slot(&self, caller: &Caller) -> Arc<Slot> {
        let mut slots = lock(&self.slots);
        slots.retain(|_, slot| Arc::strong_count(slot) > 1 || lock(&slot.state).browser.is_some());
        if !slots.contains_key(caller)
            && let Some(earlier) = slots
                .keys()
                .find(|earlier| caller.succeeds(earlier, &self.settings.home))
                .cloned()
            && let Some(slot) = slots.remove(&earlier)
        {
            slots.insert(caller.clone(), slot);
        }
        slots.entry(caller.clone()).or_default().clone()
    }

    /// With an `old` browser, its lease is kept if the daemon still has it, and its server if that still runs.
    async fn start(
        self: &Arc<Self>,
        caller: &Caller,
        slot: &Arc<Slot>,
        old: Option<&Browser>,
    ) -> Result<Browser> {
        host_sandbox::require_outside()?;
        let mut request = self.settings.request.clone();
        if *caller == Caller::Unknown {
            request.session = self.settings.system.session()?;
        }
        caller.sign(&mut request, self.settings.names_session);

        let mut kept = None;
        let mut spare = None;
        match old {
            Some(old) => {
                request.session = old.grant.settings.session.clone();
                request.secret = Some(old.grant.secret().to_owned());
                kept = Some((Endpoint::of(&old.grant), old.server.clone()));
            }
            None => spare = lock(&self.spare).take(),
        }
        if let Some(spare) = &spare {
            request.secret = Some(spare.secret.clone());
            kept = Some((spare.endpoint.clone(), spare.server.get()));
        }
        request.secret.get_or_insert_with(random_hex::<16>);

        let browser = match self.take_lease_for(kept, &request).await? {
            Some(browser) => {
                if let Some(spare) = &mut spare {
                    spare.server.0 = None;
                }
                browser
            }
            None => {
                self.take_lease_and_spawn(request, self.upstream.clone())
                    .await?
            }
        };
        let mut state = lock(&slot.state);
        state.has_lost_daemon = false;
        slot.renewed.notify_waiters();
        let replaced = state.browser.replace(browser.clone());
        if let Some(replaced) = &replaced
            && !Arc::ptr_eq(&replaced.server, &browser.server)
        {
            replaced.server.stop();
        }
        if replaced.is_none_or(|replaced| replaced.grant.id != browser.grant.id) {
            tokio::spawn(self.clone().watch(slot.clone(), browser.grant.id));
        }
        Ok(browser)
    }

    /// Takes the lease for a server that was given its URL before. Gives `None` if that server will not do.
    async fn take_lease_for(
        &self,
        server: Option<(Endpoint, Arc<StockServer>)>,
        request: &LeaseRequest,
    ) -> Result<Option<Browser>> {
        if let Some((endpoint, server)) = server
            && server.is_running()
            && let Some(leader) = server.leader()
        {
            let grant = self.take_lease(request.clone(), leader).await?;
            // A daemon that has started again may have another port.
            if Endpoint::of(&grant) == endpoint {
                return Ok(Some(Browser { grant, server }));
            }
        }
        Ok(None)
    }

    async fn take_lease_and_spawn(
        &self,
        request: LeaseRequest,
        upstream: Upstream,
    ) -> Result<Browser> {
        let group = self.new_group()?;
        let grant = self.take_lease(request, group.leader()).await?;
        let server = self.spawn(group, &Endpoint::of(&grant), upstream)?;
        Ok(Browser { grant, server })
    }

    async fn take_lease(&self, mut request: LeaseRequest, owner: u32) -> Result<Arc<LeaseGrant>> {
        request.owner = Process::of(owner);
        let grant: LeaseGrant =
            answered(self.client(Start::Always).post("leases", &request).await)?;
        for notice in &grant.notices {
            terminal::note(notice);
        }
        Ok(Arc::new(grant))
    }

    fn new_group(&self) -> Result<ProcessGroup> {
        ProcessGroup::new(self.settings.system.watchdog_command()).or_explain(
            "cannot run tabmux's own program",
            "If it has been moved, start a new session.",
        )
    }

    fn spawn(
        &self,
        group: ProcessGroup,
        endpoint: &Endpoint,
        upstream: Upstream,
    ) -> Result<Arc<StockServer>> {
        let command = self
            .settings
            .system
            .server_command(endpoint, group.leader())?;
        StockServer::spawn(command, group, upstream)
    }

    /// Starts a server for the next new caller, with the URL that its lease will have.
    pub fn start_spare(self: &Arc<Self>, like: &LeaseGrant) {
        if !self.settings.connects_lazily || like.port.is_some() || lock(&self.spare).is_some() {
            return;
        }
        let secret = random_hex::<16>();
        let endpoint = Endpoint {
            cdp_ws: like.cdp_ws.replace(like.secret(), &secret),
            cdp_http: like.cdp_http.replace(like.secret(), &secret),
            port: None,
        };
        // The next caller starts its own server, and hears of any error then.
        let Ok(server) = self
            .new_group()
            .and_then(|group| self.spawn(group, &endpoint, self.upstream.clone()))
        else {
            return;
        };
        *lock(&self.spare) = Some(Spare {
            secret: secret.clone(),
            endpoint,
            server: StopOnDrop(Some(server)),
        });
        let browsers = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(SPARE_LIFE).await;
            lock(&browsers.spare).take_if(|spare| spare.secret == secret);
        });
    }

    /// Runs a server just to learn what it offers. That starts no Chrome, and copies no login.
    pub async fn sample_offer(&self) -> Result<Offer> {
        let upstream = Upstream {
            peer: None,
            ..self.upstream.clone()
        };
        if self.settings.connects_lazily {
            let nowhere = Endpoint {
                cdp_ws: "ws://127.0.0.1:0/".to_owned(),
                cdp_http: "http://127.0.0.1:0/".to_owned(),
                port: Some(0),
            };
            let server = StopOnDrop(Some(self.spawn(self.new_group()?, &nowhere, upstream)?));
            return server.get().started().await;
        }
        let wanted = &self.settings.request;
        let request = LeaseRequest {
            purpose: Some("listing an MCP server's tools".to_owned()),
            port: wanted.port,
            config_file: wanted.config_file.clone(),
            env: wanted.env.clone(),
            chrome_env: wanted.chrome_env.clone(),
            ..LeaseRequest::new(LeaseKind::Run, wanted.session.clone())
        };
        let browser = self.take_lease_and_spawn(request, upstream).await?;
        let offer = browser.server.started().await;
        self.end(&browser).await;
        offer
    }

    /// Stops the server when its lease ends, as it does with a subagent, or when the caller has long been idle.
    async fn watch(self: Arc<Self>, slot: Arc<Slot>, lease: i64) {
        tokio::select! {
            () = self.until_ended(&slot, lease) => {}
            () = self.until_idle(&slot) => {}
        }
        let ended = lock(&slot.state)
            .browser
            .take_if(|browser| browser.grant.id == lease);
        if self.all().is_empty() {
            *lock(&self.spare) = None;
        }
        if let Some(browser) = ended {
            self.upstream.tools_changed.notify_one();
            self.end(&browser).await;
        }
    }

    async fn until_ended(&self, slot: &Slot, lease: i64) {
        let route = format!("leases/{lease}/end");
        loop {
            match self.client(Start::Never).get::<()>(&route).await {
                Ok(Some(()))
                | Err(Problem {
                    code: Code::NotFound,
                    ..
                }) => return,
                Ok(None) | Err(_) => lock(&slot.state).has_lost_daemon = true,
            }
            tokio::select! {
                () = tokio::time::sleep(RETRY) => {}
                () = slot.renewed.notified() => {}
            }
        }
    }

    async fn until_idle(&self, slot: &Slot) {
        let Some(limit) = self.settings.idle_limit else {
            return std::future::pending().await;
        };
        while let Some(left) = limit.checked_sub(slot.idle_time()) {
            tokio::time::sleep(left).await;
        }
    }

    async fn end(&self, browser: &Browser) {
        browser.server.stop();
        let route = format!("leases/{}", browser.grant.id);
        // The lease may have ended already, and otherwise ends with its owner in a moment.
        _ = self.client(Start::Never).delete::<Cleanup>(&route).await;
    }

    fn client(&self, start: Start) -> Client<'_> {
        Client {
            home: &self.settings.home,
            start,
        }
    }
}

impl Slot {
    fn idle_time(&self) -> Duration {
        let state = lock(&self.state);
        match state.last_call {
            Some(time) if state.calls_under_way == 0 => time.elapsed(),
            _ => Duration::ZERO,
        }
    }
}

impl CallUnderWay {
    fn begin(slot: Arc<Slot>) -> Self {
        lock(&slot.state).calls_under_way += 1;
        Self(slot)
    }
}

impl Drop for CallUnderWay {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.calls_under_way -= 1;
        state.last_call = Some(Instant::now());
    }
}

impl StopOnDrop {
    fn get(&self) -> Arc<StockServer> {
        self.0.clone().expect("it has not been handed on")
    }
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        if let Some(server) = &self.0 {
            server.stop();
        }
    }
}

/// A model sees no notice, and would otherwise go on in a new browser as if nothing had happened.
fn refuse_first_call_after_stop(grant: &LeaseGrant) -> Result<()> {
    match grant
        .notices
        .iter()
        .find(|notice| notice.starts_with(STOPPED_BY_PERSON))
    {
        Some(notice) => Err(Problem::new(
            Code::NeedsPerson,
            notice,
            "This call was not made.",
        )),
        None => Ok(()),
    }
}
