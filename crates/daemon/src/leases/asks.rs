//! One request of a lease for the person's help.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tabmux_api::types::{Answer, AskRequest, AskView, Outcome};
use tabmux_base::{
    problem::{Code, Problem, Result},
    random::random_hex,
    units::Seconds,
};
use tokio::sync::watch;

const USUAL_WAIT: Duration = Duration::from_secs(600);
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
const LONGEST_TEXT: usize = 2000;

pub struct Ask {
    message: String,
    is_consent: bool,
    wait: Duration,
    expires: Timestamp,
    /// Whoever has this may see the lease and answer, while the ask is open.
    secret: String,
    /// The id of the tab that asked.
    tab: Option<String>,
    /// Whether it is from an earlier daemon, and nobody has come back for its answer.
    is_orphan: AtomicBool,
    answer: watch::Sender<Option<Answer>>,
}

/// What a later daemon needs in order to go on with an ask.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredAsk {
    message: String,
    expires: Timestamp,
    secret: String,
    tab: Option<String>,
}

impl Ask {
    pub fn new(request: AskRequest, tab: Option<String>) -> Result<Self> {
        // The message goes into the environment of a program, which can hold no NUL.
        let message = request.message.trim().replace('\0', "");
        require_short("the message", &message)?;
        let wait = request
            .timeout_seconds
            .map_or(USUAL_WAIT, Seconds::duration);
        if message.is_empty() || wait > LONGEST_WAIT {
            return Err(Problem::invalid(
                "an ask needs a message, and waits for a day at most",
                "Say what the person should do.",
            ));
        }
        Ok(Self {
            tab,
            ..Self::open(message, wait)
        })
    }

    /// tabmux's own question, whether a login may be copied.
    pub fn for_consent(question: String) -> Self {
        Self {
            is_consent: true,
            ..Self::open(question, USUAL_WAIT)
        }
    }

    fn open(message: String, wait: Duration) -> Self {
        Self {
            message,
            is_consent: false,
            wait,
            expires: Timestamp::now() + wait,
            secret: random_hex::<16>(),
            tab: None,
            is_orphan: AtomicBool::new(false),
            answer: watch::Sender::new(None),
        }
    }

    pub(super) fn restore(stored: StoredAsk) -> Self {
        let StoredAsk {
            message,
            expires,
            secret,
            tab,
        } = stored;
        let left = Duration::try_from(expires.duration_since(Timestamp::now())).unwrap_or_default();
        Self {
            expires,
            secret,
            tab,
            is_orphan: AtomicBool::new(true),
            ..Self::open(message, left)
        }
    }

    /// A question of tabmux's own is not stored, since the request that waits for it asks again.
    pub(super) fn stored(&self) -> Option<StoredAsk> {
        if self.is_consent {
            return None;
        }
        Some(StoredAsk {
            message: self.message.clone(),
            expires: self.expires,
            secret: self.secret.clone(),
            tab: self.tab.clone(),
        })
    }

    /// A client that lost its connection with the last daemon asks again. Gives whether `new` is this same ask, whose
    /// link the person may have open. An orphan that it is not makes way for it.
    pub fn is_resumed_by(&self, new: &Self) -> bool {
        if !self.is_orphan.load(Relaxed) {
            return false;
        }
        if self.message != new.message {
            self.settle(Outcome::Withdrawn);
        }
        self.is_open()
    }

    pub(super) fn none_open() -> Problem {
        Problem::new(
            Code::NotFound,
            "this lease is asking for nothing",
            "`tabmux ask` asks again.",
        )
    }

    /// The view has no link.
    pub fn view(&self) -> AskView {
        AskView {
            message: self.message.clone(),
            expires: self.expires,
            is_consent: self.is_consent,
            tab: self.tab.clone(),
            notice: None,
            link: None,
        }
    }

    /// The address at which the person can answer. `base` leads to the dashboard.
    pub fn link(&self, base: &str) -> String {
        format!("{base}/#ask={}", self.secret)
    }

    pub fn has_secret(&self, secret: &str) -> bool {
        // Comparing digests takes a time that tells nothing of the secret.
        Sha256::digest(&self.secret) == Sha256::digest(secret)
    }

    pub(super) fn is_open(&self) -> bool {
        self.answer.borrow().is_none()
    }

    /// Refuses an answer that is not the person's to give to this ask.
    pub fn check(&self, answer: &Answer) -> Result<()> {
        let Answer {
            outcome,
            note,
            question,
            keep,
            notices: _,
        } = answer;
        if question
            .as_ref()
            .is_some_and(|question| *question != self.message)
        {
            return Err(Problem::conflict(
                "the lease is asking something else now",
                "Read that, and answer again.",
            ));
        }
        if !matches!(outcome, Outcome::Done | Outcome::Declined) {
            return Err(Problem::invalid(
                "a person's answer is done or declined",
                "Give one of those.",
            ));
        }
        if keep.is_some() && (self.is_consent || *outcome != Outcome::Done) {
            return Err(Problem::invalid(
                "a login is kept only with the answer done, to an agent's own ask",
                "Leave out `keep`.",
            ));
        }
        require_short("the note", note)
    }

    /// Takes the person's answer.
    pub fn answer(&self, answer: Answer) -> Result<()> {
        self.check(&answer)?;
        if !self.is_open() {
            return Err(Self::none_open());
        }
        self.answer.send_replace(Some(Answer {
            question: None,
            ..answer
        }));
        Ok(())
    }

    /// Only the first outcome counts.
    pub(super) fn settle(&self, outcome: Outcome) {
        if self.is_open() {
            self.answer
                .send_replace(Some(Answer::without_person(outcome)));
        }
    }

    /// Returns when the ask has been answered or its time has run out.
    pub async fn run_to_end(&self) -> Outcome {
        if tokio::time::timeout(self.wait, self.settled())
            .await
            .is_err()
        {
            self.settle(Outcome::Timeout);
        }
        self.settled().await.outcome
    }

    /// Waits for the answer on behalf of the one who asked. Dropping the future withdraws the ask.
    pub async fn wait_for_answer(&self) -> Answer {
        struct WithdrawOnDrop<'a>(&'a Ask);
        impl Drop for WithdrawOnDrop<'_> {
            fn drop(&mut self) {
                self.0.settle(Outcome::Withdrawn);
            }
        }
        self.is_orphan.store(false, Relaxed);
        let _guard = WithdrawOnDrop(self);
        self.settled().await
    }

    async fn settled(&self) -> Answer {
        let mut answers = self.answer.subscribe();
        loop {
            if let Some(answer) = answers.borrow_and_update().clone() {
                return answer;
            }
            answers.changed().await.expect("the ask holds the sender");
        }
    }
}

fn require_short(what: &str, text: &str) -> Result<()> {
    if text.chars().count() > LONGEST_TEXT {
        return Err(Problem::invalid(
            format!("{what} is over {LONGEST_TEXT} characters long"),
            "Shorten it.",
        ));
    }
    Ok(())
}
