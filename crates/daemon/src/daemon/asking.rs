//! Asking the person for help with a lease.

use std::{process::Stdio, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::json;
use sha2::{Digest, Sha256};
use tabmux_api::types::{Answer, AskRequest, AskView, Outcome};
use tabmux_base::{
    dialog,
    problem::{Code, Problem, Result},
};
use tabmux_mux::{ConnectionId, LeaseId};
use tabmux_os::Os;
use tokio::sync::watch;

use super::{Daemon, Lease, Principal, lock, random_hex, switchboard::Switchboard};

const USUAL_WAIT: Duration = Duration::from_secs(600);
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
const LONGEST_TEXT: usize = 2000;

pub struct Ask {
    view: AskView,
    secret: String,
    answer: watch::Sender<Option<Answer>>,
}

impl Ask {
    /// False if it was answered before.
    fn settle(&self, outcome: Outcome, note: String) -> bool {
        self.answer.send_if_modified(|answer| {
            answer.is_none() && answer.replace(Answer { outcome, note }).is_none()
        })
    }

    async fn answered(&self) -> Answer {
        let answer = self
            .answer
            .subscribe()
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|answer| answer.clone());
        answer.unwrap_or(Answer {
            outcome: Outcome::Withdrawn,
            note: String::new(),
        })
    }
}

/// Withdraws the ask when the one who waits has gone.
struct Waiting(Arc<Ask>);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.settle(Outcome::Withdrawn, String::new());
    }
}

impl Lease {
    fn open_ask(&self) -> Option<Arc<Ask>> {
        lock(&self.ask)
            .clone()
            .filter(|ask| ask.answer.borrow().is_none())
    }

    pub fn ask_view(&self) -> Option<AskView> {
        self.open_ask().map(|ask| ask.view.clone())
    }

    pub fn answer(&self, Answer { outcome, note }: Answer) -> Result<()> {
        check_length("the note", &note)?;
        self.open_ask()
            .is_some_and(|ask| ask.settle(outcome, note))
            .then_some(())
            .ok_or_else(not_asking)
    }

    pub async fn await_answer(&self) -> Result<Answer> {
        let waiting = Waiting(lock(&self.ask).clone().ok_or_else(not_asking)?);
        Ok(waiting.0.answered().await)
    }
}

fn not_asking() -> Problem {
    Problem::new(
        Code::NotFound,
        "this lease is asking for nothing",
        "`tabmux ask` asks again.",
    )
}

fn check_length(what: &str, text: &str) -> Result<()> {
    let too_long = || {
        Problem::invalid(
            format!("{what} is over {LONGEST_TEXT} characters long"),
            "Shorten it.",
        )
    };
    (text.chars().count() <= LONGEST_TEXT)
        .then_some(())
        .ok_or_else(too_long)
}

impl Daemon {
    pub fn ask(self: &Arc<Self>, lease: &Arc<Lease>, request: AskRequest) -> Result<AskView> {
        let (message, wait) = (
            request.message.trim().replace('\0', ""),
            request
                .timeout_seconds
                .map_or(USUAL_WAIT, |wait| wait.duration()),
        );
        check_length("the message", &message)?;
        if message.is_empty() || wait > LONGEST_WAIT {
            return Err(Problem::invalid(
                "an ask needs a message, and waits for a day at most",
                "Say what the person should do.",
            ));
        }
        if lease.open_ask().is_some() {
            return Err(Problem::conflict(
                "this lease is waiting for an answer already",
                "Wait for that one.",
            ));
        }
        let view = AskView {
            message,
            expires: Timestamp::now() + wait,
            link: None,
        };
        let ask = Arc::new(Ask {
            view: view.clone(),
            secret: random_hex::<16>(),
            answer: watch::Sender::new(None),
        });
        let link = format!("{}/#ask={}", self.bases(None).ui, ask.secret);
        *lock(&lease.ask) = Some(ask.clone());
        self.events.record("ask", lease.event(json!({})));
        self.update_card(&lease.browser);
        self.notify(lease, &view.message, &link);
        let (daemon, lease) = (self.clone(), lease.clone());
        tokio::spawn(async move {
            _ = tokio::time::timeout(wait, ask.answered()).await;
            ask.settle(Outcome::Timeout, String::new());
            lease.touch();
            daemon.revoked.send_replace(());
            daemon.update_card(&lease.browser);
            let outcome = ask.answered().await.outcome;
            daemon
                .events
                .record("ask-end", lease.event(json!({"outcome": outcome})));
        });
        Ok(AskView {
            link: Some(link),
            ..view
        })
    }

    /// The link goes into no program's arguments, which other users can read.
    fn notify(&self, lease: &Lease, message: &str, link: &str) {
        let record = lease.record().clone();
        let own = self
            .load_config(record.config_file.as_ref())
            .ok()
            .and_then(|config| config.ask_command);
        let own = own.as_deref().map(tabmux_os::shell).map(|mut command| {
            command
                .env("TABMUX_ASK_MESSAGE", message)
                .env("TABMUX_ASK_LINK", link)
                .env("TABMUX_ASK_SESSION", record.session.to_string());
            tabmux_os::hide_console(&mut command);
            (command, true)
        });
        let text = format!(
            "{} asks: {message}\nRun `tabmux dashboard` to help.",
            record.session
        );
        for (mut command, is_own) in own
            .into_iter()
            .chain([(dialog::notification(Os::CURRENT, &text), false)])
        {
            command
                .envs(lease.browser.record().wishes.desktop_or_own())
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            tokio::spawn(async move {
                let ended = tokio::time::timeout(
                    Duration::from_secs(60),
                    tokio::process::Command::from(command)
                        .kill_on_drop(true)
                        .status(),
                )
                .await;
                if is_own && !matches!(ended, Ok(Ok(status)) if status.success()) {
                    tracing::error!("ask_command failed: {ended:?}");
                }
            });
        }
    }

    pub(super) fn helper_with(&self, secret: &str) -> Option<Principal> {
        let fits = |lease: &&Arc<Lease>| {
            lease
                .open_ask()
                .is_some_and(|ask| Sha256::digest(&ask.secret) == Sha256::digest(secret))
        };
        self.tables()
            .leases
            .values()
            .find(fits)
            .map(|lease| Principal::Helper(lease.id.0))
    }
}

impl Switchboard {
    /// Serves `Tabmux.ask`.
    pub(super) async fn ask_person(
        self: &Arc<Self>,
        connection: ConnectionId,
        lease: LeaseId,
        params: &[u8],
    ) -> Result<serde_json::Value, String> {
        let asked = async {
            let request = serde_json::from_slice(params).map_err(|error| {
                Problem::invalid(error, "Pass message, and timeout in seconds.")
            })?;
            let lease = self.daemon.lease_for(&Principal::Local, lease.0)?;
            let link = self.daemon.ask(&lease, request)?.link.unwrap_or_default();
            self.with(|mux| mux.announce_ask(connection, &link));
            lease.await_answer().await
        };
        asked
            .await
            .map(|answer| json!(answer))
            .map_err(|problem| format!("{}. {}", problem.error, problem.next))
    }
}
