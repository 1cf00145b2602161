//! The client side of the API, which starts the daemon when it is needed.

use std::{
    io::{self, BufRead, BufReader},
    process::{Command, Stdio},
    sync::Once,
    time::Duration,
};

use axum::http::{Method, Request, Response, StatusCode, header, request::Builder};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, upgrade::Upgraded};
use hyper_util::rt::TokioIo;
use serde::{Serialize, de::DeserializeOwned};
use tabmux_base::{
    home::Home,
    link_memory,
    net::Duplex,
    problem::{Code, Context, Problem, Result},
    program,
};
use tabmux_os::{LocalStream, Os};

use super::{VERSION_HEADER, remote::Remote, types::PIPE_PROTOCOL};

/// How often to try again when a daemon exits just as we reach it.
const ATTEMPTS: u32 = 100;
const PAUSE: Duration = Duration::from_millis(200);
/// How often a daemon that keeps a request waiting is asked whether it is alive, and how long it gets to say so.
const PULSE: Duration = Duration::from_secs(2);
/// After this many pulses with no answer, the request is given up. They are counted, so that a sleep is none.
const MOST_MISSED: u32 = 15;

/// When to start a daemon that is not running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Never,
    /// Only if an earlier one left leases or browsers.
    ToAdopt,
    Always,
}

pub struct Client<'a> {
    pub home: &'a Home,
    pub start: Start,
}

impl Client<'_> {
    /// `None` if no daemon runs and none was to be started.
    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<Option<T>> {
        self.call(Method::GET, route, Bytes::new()).await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<Option<T>> {
        let body =
            serde_json::to_vec(body).or_explain("cannot encode the request", "Use UTF-8 paths.")?;
        self.call(Method::POST, route, body.into()).await
    }

    pub async fn delete<T: DeserializeOwned>(&self, route: &str) -> Result<Option<T>> {
        self.call(Method::DELETE, route, Bytes::new()).await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        body: Bytes,
    ) -> Result<Option<T>> {
        self.exchange(method, route, body)
            .await?
            .map(|reply| parse(StatusCode::OK, &reply))
            .transpose()
    }

    async fn exchange(&self, method: Method, route: &str, body: Bytes) -> Result<Option<Bytes>> {
        let mut attempts = if Remote::from_env()?.is_some() {
            ATTEMPTS
        } else {
            0
        };
        loop {
            let Some((stream, request)) = self.dial(route).await? else {
                return Ok(None);
            };
            let request = request
                .method(&method)
                .header(header::CONTENT_TYPE, "application/json");
            let sent = tokio::select! {
                biased;
                sent = send(stream, request, body.clone()) => sent,
                frozen = self.until_frozen() => return Err(frozen),
            };
            let outcome = match sent {
                Ok(response) => read(response).await,
                Err(error) => Err(Problem::new(
                    Code::Stopping,
                    format!("the daemon hung up: {error}"),
                    self.see_log(),
                )),
            };
            attempts += 1;
            match outcome {
                Err(problem) if problem.code == Code::Stopping && attempts < ATTEMPTS => {
                    tokio::time::sleep(PAUSE).await
                }
                outcome => return outcome.map(Some),
            }
        }
    }

    /// Tells a daemon that has stopped answering from one that is at work on a slow request.
    async fn until_frozen(&self) -> Problem {
        let pulse = async || {
            if let Ok(Some((stream, request))) = (Self {
                start: Start::Never,
                ..*self
            })
            .dial("status")
            .await
            {
                _ = send(stream, request, Bytes::new()).await;
            }
        };
        let mut missed = 0;
        while missed < MOST_MISSED {
            if missed == 0 {
                tokio::time::sleep(PULSE).await;
            }
            missed = if tokio::time::timeout(PULSE, pulse()).await.is_ok() {
                0
            } else {
                missed + 1
            };
            if missed == 1 {
                // A command may have several requests under way.
                static SAID: Once = Once::new();
                SAID.call_once(|| tabmux_base::terminal::note("waiting for the daemon to answer…"));
            }
        }
        Problem::new(
            Code::Failed,
            format!(
                "the daemon has answered nothing for {} seconds",
                (PULSE * MOST_MISSED).as_secs()
            ),
            "Kill it, and the next command starts another. On its machine, the last daemon-start row of `tabmux events` has its pid.",
        )
    }

    /// A route with no slash in front is below `/api/v1`.
    async fn dial(&self, route: &str) -> Result<Option<Dialled>> {
        let path = if route.starts_with('/') {
            route.to_owned()
        } else {
            format!("/api/v1/{route}")
        };
        if let Some(remote) = Remote::from_env()? {
            return remote.dial(&path).await.map(Some);
        }
        let request = Request::builder().uri(path).header(header::HOST, "tabmux");
        let request = if self.start == Start::Never {
            request
        } else {
            request.header(VERSION_HEADER, tabmux_base::VERSION)
        };
        Ok(self
            .connect()
            .await?
            .map(|stream| (Box::new(stream) as _, request)))
    }

    async fn connect(&self) -> Result<Option<LocalStream>> {
        for attempt in 1.. {
            if let Some(stream) = connect_if_running(self.home).await? {
                return Ok(Some(stream));
            }
            if self.start == Start::Never || !link_memory::is_expected(self.home) {
                break;
            }
            if attempt == ATTEMPTS / 2 {
                return Err(Problem::new(
                    Code::NeedsPerson,
                    "the link to the desktop is down",
                    "Start it again: `tabmux link exec` there, or `tabmux link connect` here.",
                ));
            }
            tokio::time::sleep(PAUSE).await;
        }
        if self.start == Start::Never
            || self.start == Start::ToAdopt && !tabmux_base::state::left_work(self.home)
        {
            return Ok(None);
        }
        self.start_daemon()?;
        let gone = || {
            Problem::new(
                Code::Stopping,
                "the daemon exited right after it started",
                self.see_log(),
            )
        };
        connect_if_running(self.home)
            .await?
            .map(Some)
            .ok_or_else(gone)
    }

    /// The daemon answers with one line of JSON: `null` once it or a rival serves, or else a [`Problem`].
    fn start_daemon(&self) -> Result<()> {
        self.home.create()?;
        let program = program::install(self.home)?;
        if tabmux_os::children_die_with_our_job() {
            tabmux_base::terminal::note(
                "warning: the daemon and its browsers will end with the program that ran this command, which lets \
                 nothing outlive it. `tabmux setup service` starts the daemon apart from it.",
            );
        }
        let start = || -> io::Result<Option<Problem>> {
            let log = tabmux_os::private_file()
                .append(true)
                .create(true)
                .open(self.home.log_file())?;
            let mut command = Command::new(&program);
            command
                .args(["serve", "--on-demand"])
                .current_dir(&self.home.dir);
            if Os::CURRENT == Os::Windows {
                command.arg("--relaunch");
            }
            // The daemon works elsewhere than we do, so relative paths would mean something else to it.
            for (name, path) in [
                ("TABMUX_HOME", &self.home.dir),
                ("TABMUX_CONFIG", &self.home.config_file),
            ] {
                if tabmux_base::home::variable(name).is_some() {
                    command.env(name, path);
                }
            }
            command
                .stdin(Stdio::null())
                .stdout(Stdio::piped())
                .stderr(log);
            let mut line = String::new();
            if let Some(stdout) = tabmux_os::spawn_detached(command)?.stdout {
                BufReader::new(stdout).read_line(&mut line)?;
            }
            serde_json::from_str(&line).map_err(|_| io::Error::other("it exited without a word"))
        };
        start()
            .or_explain("cannot start the daemon", self.see_log())?
            .map_or(Ok(()), Err)
    }

    fn see_log(&self) -> String {
        format!("See {}.", self.home.log_file().display())
    }
}

impl Client<'_> {
    /// Turns a connection into a plain stream of bytes.
    pub async fn upgrade(&self, route: &str, header: (&str, &str)) -> Result<TokioIo<Upgraded>> {
        upgrade(
            self.dial(route)
                .await?
                .ok_or("it has stopped")
                .or_explain("cannot connect to the daemon", self.see_log())?,
            header,
        )
        .await
    }
}

type Dialled = (Box<dyn Duplex>, Builder);

pub async fn upgrade(
    (stream, request): Dialled,
    (name, value): (&str, &str),
) -> Result<TokioIo<Upgraded>> {
    let (what, next) = ("cannot connect to the daemon", "Try again.");
    let request = request
        .header(name, value)
        .header(header::CONNECTION, "Upgrade")
        .header(header::UPGRADE, PIPE_PROTOCOL);
    let response = send(stream, request, Bytes::new())
        .await
        .or_explain(what, next)?;
    if !response.status().is_informational() {
        let status = response.status();
        return Err(parse(status, &read(response).await?)?);
    }
    hyper::upgrade::on(response)
        .await
        .map(TokioIo::new)
        .or_explain(what, next)
}

/// The body of a success, or else the problem that it tells of.
async fn read(response: Response<Incoming>) -> Result<Bytes> {
    let status = response.status();
    let body = response
        .into_body()
        .collect()
        .await
        .or_explain("cannot read the daemon's reply", "Try again.")?
        .to_bytes();
    if status.is_success() {
        Ok(body)
    } else {
        Err(parse(status, &body)?)
    }
}

fn parse<T: DeserializeOwned>(status: StatusCode, body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).or_explain(
        format!("cannot read the daemon's reply ({status})"),
        "If it is another version, `tabmux stop --keep-browsers` lets this one take over.",
    )
}

pub async fn connect_if_running(home: &Home) -> Result<Option<LocalStream>> {
    use io::ErrorKind::{ConnectionRefused, NotADirectory, NotFound};
    let socket = home.socket()?;
    match tabmux_os::connect_local(&socket).await {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | ConnectionRefused) => {
            Ok(None)
        }
        connected => connected.map(Some).or_explain(
            format!("cannot reach the daemon at {}", socket.display()),
            "Run as the user who owns that folder. In an agent's sandbox, allow that Unix socket.",
        ),
    }
}

async fn send(
    stream: Box<dyn Duplex>,
    request: Builder,
    body: Bytes,
) -> Result<Response<Incoming>, axum::BoxError> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender.send_request(request.body(Full::new(body))?).await?)
}

/// For a call that has started a daemon if there was none.
pub fn answered<T>(reply: Result<Option<T>>) -> Result<T> {
    reply?.ok_or_else(|| Problem::new(Code::Failed, "no daemon answered", "Try again."))
}
