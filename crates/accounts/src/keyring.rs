//! The browsers' passwords in the system's keyring. The system may ask the person at each fetch, so one is reused.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use tabmux_chrome::Env;
use tabmux_os::Os;

/// How long the person gets to answer the keyring's question.
const PATIENCE: Duration = Duration::from_secs(120);
/// How long a password stays in memory after the last lease that could need it. After that the system asks again.
const MEMORY: Duration = Duration::from_secs(10 * 60);

/// A browser's name in the keyring, and the session bus that leads there.
type Item = (String, Option<String>);
/// `Ok(None)` if the keyring has no such password.
type Answer = Result<Option<Vec<u8>>, String>;

#[derive(Default)]
pub struct Keyring {
    /// Each with the time when it was last of use. It stays locked during a fetch, so that the person gets one question.
    answers: tokio::sync::Mutex<HashMap<Item, (Answer, Instant)>>,
    is_fetching: AtomicBool,
}

impl Keyring {
    pub async fn password(&self, name: &str, bus: Option<&str>) -> Answer {
        self.fetch_once(name, bus, tabmux_os::browser_password(name, bus))
            .await
    }

    async fn fetch_once(
        &self,
        name: &str,
        bus: Option<&str>,
        fetch: impl Future<Output = Answer>,
    ) -> Answer {
        let asked = Instant::now();
        let key = (name.to_owned(), bus.map(String::from));
        let mut answers = self.answers.lock().await;
        if let Some((answer, given)) = answers.get(&key) {
            // A refusal holds for those who were already waiting, and a later request may ask again.
            if matches!(answer, Ok(Some(_))) || *given > asked {
                return answer.clone();
            }
        }
        self.is_fetching.store(true, Ordering::Relaxed);
        let answer = match tokio::time::timeout(PATIENCE, fetch).await {
            Ok(answer) => answer,
            Err(_) => Err("nobody answered the keyring's question".to_owned()),
        };
        self.is_fetching.store(false, Ordering::Relaxed);
        answers.insert(key, (answer.clone(), Instant::now()));
        answer
    }

    /// What to tell somebody who waits, while the system may be asking the person.
    pub fn progress(&self) -> Option<String> {
        if !self.is_fetching.load(Ordering::Relaxed) {
            return None;
        }
        let keyring = if Os::CURRENT == Os::MacOs {
            "Keychain"
        } else {
            "keyring"
        };
        Some(format!(
            "waiting for the {keyring}, which may be asking you to allow tabmux a Safe Storage key…"
        ))
    }

    /// Call regularly, saying whether any lease may need a password again.
    pub fn forget_unneeded(&self, is_needed: bool) {
        let Ok(mut answers) = self.answers.try_lock() else {
            return;
        };
        for (answer, needed) in answers.values_mut() {
            if is_needed && answer.as_ref().is_ok_and(Option::is_some) {
                *needed = Instant::now();
            }
        }
        answers.retain(|_, (_, needed)| needed.elapsed() < MEMORY);
    }
}

/// The address of the session bus of the desktop that `env` leads to.
pub(crate) fn session_bus(env: &Env) -> Option<String> {
    if let Some(address) = env.get("DBUS_SESSION_BUS_ADDRESS") {
        return Some(address.clone());
    }
    let runtime_dir = env.get("XDG_RUNTIME_DIR")?;
    Some(format!("unix:path={runtime_dir}/bus"))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn the_person_is_asked_once_and_again_only_after_a_refusal() {
        let keyring = Keyring::default();
        let questions = Cell::new(0);
        let ask = async |answer: Answer| {
            let person = async {
                questions.set(questions.get() + 1);
                assert!(keyring.progress().is_some());
                tokio::time::sleep(Duration::from_millis(5)).await;
                answer
            };
            keyring.fetch_once("Chrome", None, person).await
        };
        let refused = Err("refused".to_owned());
        let allowed = Ok(Some(b"password".to_vec()));

        assert_eq!(
            tokio::join!(ask(refused.clone()), ask(allowed.clone())),
            (refused.clone(), refused.clone())
        );
        assert_eq!(questions.get(), 1);
        assert_eq!(ask(allowed.clone()).await, allowed);
        keyring.forget_unneeded(false);
        assert_eq!(ask(refused).await, allowed);
        assert_eq!((questions.get(), keyring.progress()), (2, None));
    }
}
