//! Telling the person that an agent is asking for help: on their desktop, and through their `ask_command`.

use std::{
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::BoxError;
use tabmux_base::{
    blocking, dialog,
    name::Name,
    problem::{Code, Problem, Result},
    sync::lock,
};
use tabmux_chrome::Env;
use tabmux_os::Os;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Each notification starts programs, and an agent can ask and withdraw as fast as it likes.
const MOST_AT_ONCE: usize = 32;
const LONGEST_RUN: Duration = Duration::from_secs(60);
/// An open dashboard looks at the leases more often than this.
const DASHBOARD_SILENCE: Duration = Duration::from_secs(5);

pub struct Notifier {
    places: Arc<Semaphore>,
    last_look: Mutex<Option<Instant>>,
}

/// The right to send one notification.
pub struct Permit {
    _place: OwnedSemaphorePermit,
}

pub struct Notification {
    pub session: Name,
    pub message: String,
    /// This goes into no program's arguments, which other users can read.
    pub link: String,
    pub ask_command: Option<String>,
    pub desktop: Env,
}

impl Notifier {
    pub fn new() -> Self {
        Self {
            places: Arc::new(Semaphore::new(MOST_AT_ONCE)),
            last_look: Mutex::new(None),
        }
    }

    /// Call when the dashboard has fetched the leases, with their asks.
    pub fn note_look(&self) {
        *lock(&self.last_look) = Some(Instant::now());
    }

    pub fn is_dashboard_open(&self) -> bool {
        lock(&self.last_look).is_some_and(|time| time.elapsed() < DASHBOARD_SILENCE)
    }

    pub fn reserve(&self) -> Result<Permit> {
        match self.places.clone().try_acquire_owned() {
            Ok(place) => Ok(Permit { _place: place }),
            Err(_) => Err(Problem::new(
                Code::Busy,
                format!(
                    "the person is still being told of {MOST_AT_ONCE} asks, which is the limit"
                ),
                "Ask again in a minute.",
            )),
        }
    }
}

impl Permit {
    /// Returns when the programs have ended. Gives whether either has succeeded.
    pub async fn send(self, notification: Notification) -> bool {
        let (by_command, on_desktop) = tokio::join!(
            run_ask_command(&notification),
            show_on_desktop(&notification)
        );
        by_command || on_desktop
    }
}

async fn run_ask_command(notification: &Notification) -> bool {
    let Some(line) = &notification.ask_command else {
        return false;
    };
    let mut command = tabmux_os::shell(line);
    command
        .env("TABMUX_ASK_MESSAGE", &notification.message)
        .env("TABMUX_ASK_LINK", &notification.link)
        .env("TABMUX_ASK_SESSION", notification.session.to_string());
    tabmux_os::hide_console(&mut command);
    let outcome = run(command, &notification.desktop).await;
    if let Err(error) = &outcome {
        tracing::error!("ask_command failed: {error}");
    }
    outcome.is_ok()
}

async fn show_on_desktop(notification: &Notification) -> bool {
    let text = format!(
        "{} asks: {}\nRun `tabmux dashboard` to help.",
        notification.session, notification.message
    );
    let command = dialog::notification(Os::CURRENT, &text);
    let outcome = run(command, &notification.desktop).await;
    // Many machines have no desktop, so this failure is an ordinary one.
    if let Err(error) = &outcome {
        tracing::debug!("cannot show a notification: {error}");
    }
    outcome.is_ok()
}

async fn run(mut command: Command, desktop: &Env) -> Result<(), BoxError> {
    command
        .envs(desktop)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut command = tokio::process::Command::from(command);
    command.kill_on_drop(true);
    let mut child = blocking!(command.spawn()).await?;
    let status = tokio::time::timeout(LONGEST_RUN, child.wait()).await??;
    if !status.success() {
        return Err(status.to_string().into());
    }
    Ok(())
}
