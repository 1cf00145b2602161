//! Telling the person that an agent is asking for help: on their desktop, and through their `ask_command`.

use std::{
    process::{Command, ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use axum::BoxError;
use tabmux_base::{
    blocking, dialog,
    name::Name,
    problem::{Code, Problem, Result},
};
use tabmux_chrome::Env;
use tabmux_os::Os;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Each notification starts programs, and an agent can ask and withdraw as fast as it likes.
const MOST_AT_ONCE: usize = 32;
const LONGEST_RUN: Duration = Duration::from_secs(60);

pub struct Notifier {
    places: Arc<Semaphore>,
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
        }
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
    /// Returns when the programs have ended.
    pub async fn send(self, notification: Notification) {
        tokio::join!(
            run_ask_command(&notification),
            show_on_desktop(&notification)
        );
    }
}

async fn run_ask_command(notification: &Notification) {
    let Some(line) = &notification.ask_command else {
        return;
    };
    let mut command = tabmux_os::shell(line);
    command
        .env("TABMUX_ASK_MESSAGE", &notification.message)
        .env("TABMUX_ASK_LINK", &notification.link)
        .env("TABMUX_ASK_SESSION", notification.session.to_string());
    tabmux_os::hide_console(&mut command);
    match run(command, &notification.desktop).await {
        Ok(status) if status.success() => {}
        Ok(status) => tracing::error!("ask_command failed: {status}"),
        Err(error) => tracing::error!("ask_command failed: {error}"),
    }
}

async fn show_on_desktop(notification: &Notification) {
    let text = format!(
        "{} asks: {}\nRun `tabmux dashboard` to help.",
        notification.session, notification.message
    );
    let command = dialog::notification(Os::CURRENT, &text);
    // Many machines have no desktop, so this failure is an ordinary one.
    if let Err(error) = run(command, &notification.desktop).await {
        tracing::debug!("cannot show a notification: {error}");
    }
}

async fn run(mut command: Command, desktop: &Env) -> Result<ExitStatus, BoxError> {
    command
        .envs(desktop)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut command = tokio::process::Command::from(command);
    command.kill_on_drop(true);
    let mut child = blocking!(command.spawn()).await?;
    Ok(tokio::time::timeout(LONGEST_RUN, child.wait()).await??)
}
