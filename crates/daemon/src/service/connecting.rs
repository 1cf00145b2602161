//! Connecting a client to a lease, over any transport.

use std::{fmt::Display, pin::pin, sync::Arc};

use bytes::Bytes;
use futures_util::{Sink, Stream, StreamExt};
use serde_json::Value;
use tabmux_api::{
    events::Event,
    types::{EndReason, LeaseKind, LeaseRequest},
};
use tabmux_base::{
    cdp::{self, Cdp, CdpError, Transport},
    name::{MINE, Name},
    problem::{Code, Context, Problem, Result},
    random::random_hex,
};
use tabmux_mux::{CloseReason, Entry};
use tracing::Instrument;

use super::{Mode, Service, moving};
use crate::{
    browsers::Browser,
    driver::{Client, ClientEnd, ConnectError, MuxDriver},
    leases::{Lease, lease_ended},
    principal::Principal,
};

/// The browser that a caller with no token gets if it names none.
const NETWORK_BROWSER: &str = "network";
/// How the session of a lease that is made for one connection begins.
pub(super) const DIALLED_PREFIX: &str = "port-";

/// One client's connection to its lease. Dropping it disconnects.
pub struct Connection {
    service: Arc<Service>,
    lease: Arc<Lease>,
    client: Client,
    role: Role,
    is_to_page: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// One of any number of clients of the lease.
    Agent,
    /// The lease ends with this connection.
    SoleAgent,
    /// The person's live view, which keeps no lease alive.
    Viewer,
}

impl Service {
    pub fn is_lease_secret(&self, secret: &str) -> bool {
        self.leases.with_secret(secret).is_some()
    }

    /// Whether a request with this `Origin` may reach the lease with this secret: at its own port, or else at its URL.
    pub fn allows_origin(&self, secret: &str, origin: &str, is_own_port: bool) -> bool {
        let Some(lease) = self.leases.with_secret(secret) else {
            return false;
        };
        let record = lease.record();
        let own_port = record.port.filter(|_| is_own_port);
        record.spec.allows_origin(origin, own_port)
    }

    fn lease_with_secret(&self, secret: &str) -> Result<Arc<Lease>> {
        self.leases.with_secret(secret).ok_or_else(lease_ended)
    }

    /// Connects to the lease with this secret, starting its Chrome if need be.
    pub async fn connect(self: &Arc<Self>, secret: &str, entry: Entry) -> Result<Connection> {
        self.connect_to(&self.lease_with_secret(secret)?, entry)
            .await
    }

    /// Like [`Self::connect`], for a debugging pipe. A launch ends when its pipe does.
    pub async fn connect_pipe(self: &Arc<Self>, secret: &str) -> Result<Connection> {
        let mut connection = self.connect(secret, Entry::Browser).await?;
        if connection.is_launch() {
            connection.role = Role::SoleAgent;
        }
        Ok(connection)
    }

    /// Connects a live view. Looking starts no Chrome.
    pub async fn connect_viewer(
        self: &Arc<Self>,
        principal: &Principal,
        id: i64,
    ) -> Result<Connection> {
        let lease = self.lease_for(principal, id)?;
        let Some(driver) = self.driver_of(&lease) else {
            return Err(Problem::conflict(
                "the lease's browser is not running",
                "It starts when a client connects.",
            ));
        };
        driver.add_lease(lease.id, lease.terms());
        self.open(&lease, &driver, Entry::Viewer, Role::Viewer)
            .await
    }

    /// Takes a lease that ends with the connection. With `to_page`, the connection is to the lease's first tab.
    pub async fn connect_fresh(
        self: &Arc<Self>,
        principal: Principal,
        browser: Option<Name>,
        who: Option<String>,
        to_page: bool,
    ) -> Result<Connection> {
        let request = self.fresh_request(&principal, browser, who);
        self.run_to_end(|service| async move {
            let lease = service.grant(&principal, &request, None).await?.lease;
            let connected = service.connect_sole(&lease, to_page).await;
            if connected.is_err() {
                service.end_lease(&lease, EndReason::Refused);
            }
            connected
        })
        .await
    }

    fn fresh_request(
        &self,
        principal: &Principal,
        browser: Option<Name>,
        who: Option<String>,
    ) -> LeaseRequest {
        let name = |text: &str| text.parse::<Name>().expect("a valid name");
        let mut request = LeaseRequest::new(
            LeaseKind::Connection,
            name(&format!("{DIALLED_PREFIX}{}", random_hex::<3>())),
        );
        if *principal != Principal::Local {
            request.browser = browser;
            request.origin = who;
            if *principal == Principal::Open {
                request.browser.get_or_insert(name(NETWORK_BROWSER));
            }
            return request;
        }
        // The local user comes here only through `open_port`, which leads to the everyday Chrome and nowhere else.
        request.browser = match browser {
            Some(browser) if browser.profile_of_mine().is_some() => Some(browser),
            _ => Some(name(MINE)),
        };
        request.purpose = Some("Agent".to_owned());
        request.origin = Some("open_port".to_owned());
        // A daemon that some command started has that command's variables by accident.
        if self.mode == Mode::Foreground {
            request.claim = std::env::var("CLAIM_URL").ok();
        }
        request
    }

    async fn connect_sole(
        self: &Arc<Self>,
        lease: &Arc<Lease>,
        to_page: bool,
    ) -> Result<Connection> {
        let mut entry = Entry::Browser;
        if to_page {
            let mut cdp = Cdp::new(self.connect_to(lease, Entry::Browser).await?);
            let tab = cdp
                .first_tab()
                .await
                .or_explain("cannot find the new tab", "Connect again.")?;
            entry = Entry::Page(tab.unwrap_or_default());
        }
        let mut connection = self.connect_to(lease, entry).await?;
        connection.role = Role::SoleAgent;
        Ok(connection)
    }

    /// Chrome's reply to `Browser.getVersion`, for the lease with this secret.
    pub async fn browser_version(self: &Arc<Self>, secret: &str) -> Result<Value> {
        let driver = self.ready_driver(&self.lease_with_secret(secret)?).await?;
        driver
            .started()
            .await
            .map_err(|reason| refused(reason.into()))?;
        let version = driver.with(|mux| mux.version()).unwrap_or_default();
        cdp::decode(&version).or_explain("Chrome did not tell its version", "Try again.")
    }

    pub(super) async fn connect_to(
        self: &Arc<Self>,
        lease: &Arc<Lease>,
        entry: Entry,
    ) -> Result<Connection> {
        let driver = self.ready_driver(lease).await?;
        self.open(lease, &driver, entry, Role::Agent).await
    }

    /// The driver of a running Chrome that knows the lease and has its logins.
    async fn ready_driver(self: &Arc<Self>, lease: &Arc<Lease>) -> Result<Arc<MuxDriver>> {
        lease.touch();
        let browser = self.browser_of(lease)?;
        if let Some(driver) = browser.driver()
            && self.has_its_logins(lease, &driver).await
        {
            self.introduce(lease, &browser, &driver)?;
            return Ok(driver);
        }
        let lease = lease.clone();
        let span = lease.span.clone();
        let getting_ready = self.run_to_end(|service| async move {
            service.browsers.replan(&browser, None).await?;
            let driver = service.ensure_running(&lease, None).await?.driver;
            service.restore_logins(&lease, &driver).await?;
            service.update_card(&browser.record().name);
            Ok(driver)
        });
        getting_ready.instrument(span).await
    }

    async fn open(
        self: &Arc<Self>,
        lease: &Arc<Lease>,
        driver: &MuxDriver,
        entry: Entry,
        role: Role,
    ) -> Result<Connection> {
        let is_to_page = matches!(entry, Entry::Page(_));
        let client = driver.connect(lease.id, entry).await.map_err(refused)?;
        Ok(Connection {
            service: self.clone(),
            lease: lease.clone(),
            client,
            role,
            is_to_page,
        })
    }
}

fn refused(error: ConnectError) -> Problem {
    match error {
        ConnectError::TooMany => Problem::new(
            Code::Busy,
            error,
            "Close some, or take another lease with --label.",
        ),
        ConnectError::Ended(ClientEnd::Closed(CloseReason::LeaseEnded)) => lease_ended(),
        ConnectError::Ended(ClientEnd::Closed(CloseReason::PageGone)) => Problem::new(
            Code::NotFound,
            "this lease has no such page",
            "/json/list names its pages.",
        ),
        ConnectError::Ended(reason) => Problem::new(
            Code::ChromeFailed,
            reason,
            "Connect again. If that fails too, `tabmux events` may say why.",
        ),
    }
}

impl Connection {
    /// Carries messages both ways until either side ends. Gives the reason, unless the client just hung up.
    pub async fn serve<E: Display>(
        mut self,
        incoming: impl Stream<Item = Result<Bytes, E>>,
        outgoing: impl Sink<Bytes>,
    ) -> Option<String> {
        let span =
            tracing::info_span!(parent: &self.lease.span, "connection", id = ?self.client.id());
        tracing::debug!(parent: &span, "a client has connected");
        let mut incoming = pin!(incoming.peekable());
        if self.role == Role::Agent && !self.is_to_page && moving::is_movable(&self.lease) {
            let must_move = tokio::select! {
                first = incoming.as_mut().peek() => {
                    matches!(first, Some(Ok(message)) if moving::needs_own_browser(message))
                }
                () = self.client.until_ended() => false,
            };
            if must_move && let Err(problem) = self.move_to_own_browser().await {
                tracing::debug!(parent: &span, "the lease stays where it is: {}", problem.error);
            }
        }
        let on_message = || {
            if self.role != Role::Viewer {
                self.lease.touch();
            }
        };
        let end = self
            .client
            .serve(incoming, outgoing, on_message)
            .instrument(span.clone())
            .await;
        let Some(end) = end else {
            tracing::debug!(parent: &span, "the client has hung up");
            return None;
        };
        tracing::debug!(parent: &span, "the connection is closed: {end}");
        match &end {
            // The event for the lease's end has the reason.
            _ if !self.lease.is_live() => {}
            ClientEnd::Cut(reason) | ClientEnd::Closed(CloseReason::Lost(reason)) => {
                self.lease.record_event(Event::Disconnect {
                    reason: reason.clone(),
                });
            }
            // To a launcher, `Browser.close` is the end of its browser.
            ClientEnd::Closed(CloseReason::Requested) if self.is_launch() => {
                self.role = Role::SoleAgent
            }
            ClientEnd::Closed(_) => {}
        }
        Some(end.to_string())
    }

    /// If the lease cannot be moved, the call is refused where it is, with the way to take such a lease.
    async fn move_to_own_browser(&mut self) -> Result<()> {
        let lease = self.lease.clone();
        let moving =
            |service: Arc<Service>| async move { service.move_to_own_browser(&lease).await };
        self.service.run_to_end(moving).await?;
        let ready = self.service.ready_driver(&self.lease).await;
        let driver = ready.inspect_err(|problem| {
            self.lease.record_refusal("Extensions", &problem.error);
        })?;
        let connecting = driver.connect(self.lease.id, Entry::Browser);
        self.client = connecting.await.map_err(refused)?;
        Ok(())
    }

    /// Gives what ends when a launcher may take this connection's browser for gone. One that has a Chrome of its own
    /// goes on to read or reuse the profile, which Chrome writes as it exits.
    pub fn until_browser_is_gone(&self) -> impl Future<Output = ()> + use<> {
        let browser = self.service.browser_of(&self.lease).ok();
        let has_profile = |browser: &Arc<Browser>| {
            let record = browser.record();
            record.options.is_launchers_own() && record.profile.is_some()
        };
        let browser = browser.filter(has_profile);
        async move {
            if let Some(browser) = browser {
                browser.until_gone().await;
            }
        }
    }

    fn is_launch(&self) -> bool {
        self.lease.record().spec.settings.kind == LeaseKind::Launch
    }
}

impl Transport for Connection {
    async fn send(&mut self, message: String) -> Result<(), CdpError> {
        self.client.send(message).await
    }

    async fn receive(&mut self) -> Result<Vec<u8>, CdpError> {
        self.client.receive().await
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        match self.role {
            Role::Agent => self.lease.touch(),
            Role::SoleAgent => self.service.end_lease(&self.lease, EndReason::Closed),
            Role::Viewer => {}
        }
        self.service.client_left.send_replace(());
    }
}
