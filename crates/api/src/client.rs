//! The client side of the API, which starts the daemon when it is needed.

mod http;
mod starting;

use std::{fs::File, sync::Once, time::Duration};

use axum::http::{Method, Request, header};
use bytes::Bytes;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tabmux_base::{
    VERSION,
    home::Home,
    link_memory,
    net::Duplex,
    problem::{Code, Context, Problem, Result},
    random::random_hex,
    state, terminal,
};
use tabmux_os::{LocalStream, Os};

pub use self::{http::upgrade, starting::connect_if_running};
use crate::{
    headers, older_daemons, operations,
    remote::{Dialled, Remote},
    types::Status,
};

/// How often a request is tried when a daemon exits just as it is reached, and how long to pause in between.
const ATTEMPTS: u32 = 100;
const PAUSE: Duration = Duration::from_millis(200);
/// How long a command on the far side waits for its link to come back.
const LINK_PATIENCE: Duration = Duration::from_secs(10);
/// How often a daemon that keeps a request waiting is asked whether it is alive, and how long it gets to say so.
const PULSE: Duration = Duration::from_secs(2);
/// After this many pulses with no answer, the request is given up. Counting pulses instead of measuring time keeps a
/// suspended laptop from being taken for a frozen daemon.
const MOST_MISSED_PULSES: u32 = 15;

/// When to start a daemon that is not running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Never,
    /// Start one only if an earlier one left leases or browsers.
    ToAdopt,
    Always,
}

/// A route with no slash in front is below `/api/v1`. Each call gives `None` if no daemon runs and none was to be
/// started.
pub struct Client<'a> {
    pub home: &'a Home,
    pub start: Start,
}

impl Client<'_> {
    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<Option<T>> {
        self.call(Method::GET, &full_path(route), Bytes::new())
            .await
    }

    pub async fn delete<T: DeserializeOwned>(&self, route: &str) -> Result<Option<T>> {
        self.call(Method::DELETE, &full_path(route), Bytes::new())
            .await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<Option<T>> {
        let path = full_path(route);
        let body = serde_json::to_value(body)
            .or_explain("cannot encode the request", "Use UTF-8 paths.")?;
        self.require_understanding(&path, &body).await?;
        self.call(Method::POST, &path, body.to_string().into())
            .await
    }

    /// Turns a connection into a plain stream of bytes.
    pub async fn upgrade(&self, route: &str, header: (&str, &str)) -> Result<TokioIo<Upgraded>> {
        let Some(dialled) = self.dial(&full_path(route)).await? else {
            let error = "cannot connect to the daemon: it has stopped";
            return Err(Problem::new(
                Code::Failed,
                error,
                starting::see_log(self.home),
            ));
        };
        http::upgrade(dialled, header).await
    }

    /// Connects a launch to its lease. The daemon serves the launcher's `pipe` itself where it can, which then leaves
    /// `pipe` empty. Otherwise the caller relays it over the stream. Either way, the launch ends with the stream.
    pub async fn open_pipe(
        &self,
        secret: &str,
        pipe: &mut Option<(File, File)>,
    ) -> Result<Box<dyn Duplex>> {
        let can_pass =
            pipe.is_some() && Os::CURRENT != Os::Windows && Remote::from_env()?.is_none();
        let local = if can_pass {
            self.connect().await?
        } else {
            None
        };
        let Some(stream) = local else {
            return Ok(Box::new(
                self.upgrade("pipe", (headers::LEASE, secret)).await?,
            ));
        };
        let request = Request::builder()
            .uri(full_path("pipe"))
            .header(header::HOST, "tabmux")
            .header(headers::LEASE, secret)
            .header(headers::DESCRIPTORS, "offered");
        let (reply, upgraded) = http::upgrade_on(stream, request).await?;
        // A daemon at the other end of a link does not ask for them, and nor does an older one.
        if !reply.contains_key(headers::DESCRIPTORS) {
            return Ok(Box::new(TokioIo::new(upgraded)));
        }
        let parts = upgraded.downcast::<TokioIo<LocalStream>>();
        let stream = parts.expect("it was made from that type").io.into_inner();
        if let Some(pipe) = pipe.take() {
            let sent = tabmux_os::send_pipe(&stream, pipe).await;
            sent.or_explain("cannot hand the pipe to the daemon", "Try again.")?;
        }
        Ok(Box::new(stream))
    }

    /// Fails if the daemon would ignore a field of this body.
    async fn require_understanding(&self, path: &str, body: &Value) -> Result<()> {
        let Some(field) = older_daemons::first_newer_field(path, body) else {
            return Ok(());
        };
        let status: Option<Status> = self.get("status").await?;
        if status.is_none_or(|status| status.refuses_unknown_fields) {
            return Ok(());
        }
        Err(Problem::conflict(
            format!("the daemon is older than this program, and would ignore {field:?}"),
            "Run `tabmux stop --keep-browsers` on the daemon's machine, so that the newer version takes over.",
        ))
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<Option<T>> {
        // No daemon is started on another machine, so there is nothing to wait for there.
        let attempts = if Remote::from_env()?.is_some() {
            1
        } else {
            ATTEMPTS
        };
        let key = random_hex::<8>();
        let mut attempt = 0;
        loop {
            attempt += 1;
            match self.call_once(&method, path, &key, body.clone()).await {
                Err(problem) if problem.code == Code::Stopping && attempt < attempts => {
                    tokio::time::sleep(PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// An error with [`Code::Stopping`] means that the request may be sent again.
    async fn call_once<T: DeserializeOwned>(
        &self,
        method: &Method,
        path: &str,
        key: &str,
        body: Bytes,
    ) -> Result<Option<T>> {
        let Some(mut dialled) = self.dial(path).await? else {
            return Ok(None);
        };
        dialled.request = dialled
            .request
            .method(method)
            .header(header::CONTENT_TYPE, "application/json")
            .header(headers::IDEMPOTENCY_KEY, key);
        let sent = tokio::select! {
            biased;
            sent = http::send(dialled, body) => sent,
            frozen = self.until_frozen() => return Err(frozen),
        };
        match sent {
            Ok(response) => Ok(Some(http::read_json(response).await?)),
            Err(error) if is_repeatable(method, path) => Err(Problem::new(
                Code::Stopping,
                format!("the daemon hung up: {error}"),
                starting::see_log(self.home),
            )),
            Err(error) => Err(Problem::new(
                Code::Failed,
                format!("the daemon hung up, and may or may not have done this: {error}"),
                "`tabmux events` shows whether it did. If it did not, run this again.",
            )),
        }
    }

    /// Tells a daemon that has stopped answering from one that is at work on a slow request.
    async fn until_frozen(&self) -> Problem {
        // A command may have several requests under way, and should say this once.
        static SAID: Once = Once::new();
        let mut missed = 0;
        while missed < MOST_MISSED_PULSES {
            if missed == 0 {
                tokio::time::sleep(PULSE).await;
            }
            if tokio::time::timeout(PULSE, self.pulse()).await.is_ok() {
                missed = 0;
            } else {
                missed += 1;
                SAID.call_once(|| terminal::note("waiting for the daemon to answer…"));
            }
        }
        let seconds = (PULSE * MOST_MISSED_PULSES).as_secs();
        Problem::new(
            Code::Failed,
            format!("the daemon has answered nothing for {seconds} seconds"),
            "Kill it, and the next command starts another. On its machine, the last daemon-start row of \
             `tabmux events` has its pid.",
        )
    }

    /// Returns unless the daemon is frozen. If it has gone instead, the waiting request finds that out by itself.
    async fn pulse(&self) {
        let client = Self {
            home: self.home,
            start: Start::Never,
        };
        if let Ok(Some(dialled)) = client.dial("/api/v1/status").await {
            // A failure is an answer too.
            _ = http::send(dialled, Bytes::new()).await;
        }
    }

    async fn dial(&self, path: &str) -> Result<Option<Dialled>> {
        if let Some(remote) = Remote::from_env()? {
            return Ok(Some(remote.dial(path).await?));
        }
        let Some(stream) = self.connect().await? else {
            return Ok(None);
        };
        let mut request = Request::builder().uri(path).header(header::HOST, "tabmux");
        if self.start != Start::Never {
            request = request.header(headers::VERSION, VERSION);
        }
        Ok(Some(Dialled {
            stream: Box::new(stream),
            request,
        }))
    }

    async fn connect(&self) -> Result<Option<LocalStream>> {
        let mut stream = connect_if_running(self.home).await?;
        if self.start == Start::Never {
            return Ok(stream);
        }
        let mut waited = Duration::ZERO;
        while stream.is_none() && link_memory::is_expected(self.home) {
            if waited >= LINK_PATIENCE {
                return Err(Problem::new(
                    Code::NeedsPerson,
                    "the link to the desktop is down",
                    "Start it again: `tabmux link exec` there, or `tabmux link connect` here.",
                ));
            }
            tokio::time::sleep(PAUSE).await;
            waited += PAUSE;
            stream = connect_if_running(self.home).await?;
        }
        if stream.is_none() && (self.start == Start::Always || state::left_work(self.home)) {
            stream = Some(starting::start_daemon(self.home).await?);
        }
        Ok(stream)
    }
}

/// For a call that has started a daemon if there was none.
pub fn answered<T>(reply: Result<Option<T>>) -> Result<T> {
    reply?.ok_or_else(|| Problem::new(Code::Failed, "no daemon answered", "Try again."))
}

fn full_path(route: &str) -> String {
    if route.starts_with('/') {
        route.to_owned()
    } else {
        format!("/api/v1/{route}")
    }
}

fn is_repeatable(method: &Method, path: &str) -> bool {
    if method == Method::GET {
        return true;
    }
    operations::all().iter().any(|operation| {
        operation.method == method && operation.path == path && operation.is_repeatable
    })
}

#[cfg(test)]
mod tests;
