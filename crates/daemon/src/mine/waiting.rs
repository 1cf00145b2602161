//! Waiting for a profile of the everyday Chrome to connect, which is the counterpart of starting a Chrome.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tabmux_accounts::sources;
use tabmux_api::types::{ProfileState, ProfileView};
use tabmux_base::{
    blocking,
    config::Config,
    problem::{Code, Problem, Result},
    refusal,
    sync::lock,
};

use super::{MineProfiles, inspect};
use crate::driver::MuxDriver;

/// A running extension finds a new daemon within this time.
const EXTENSION_ROLL_CALL: Duration = Duration::from_millis(700);
/// An extension whose worker has been stopped is back within this time.
const WORKER_RESTART: Duration = Duration::from_secs(8);

impl MineProfiles {
    /// Waits for the profile that `mine:NAME` means, or for the one with this `id`. With no extension to wait for, it
    /// asks the person for a connection through chrome://inspect.
    pub async fn wait_for(
        self: &Arc<Self>,
        name: &str,
        id: Option<&str>,
        config: &Config,
        patience: Duration,
    ) -> Result<Arc<MuxDriver>> {
        let asked = Instant::now();
        let extension_dir = self.home.extension_dir();
        let has_extension = blocking!(extension_dir.exists()).await;
        let mut extension_patience = Duration::ZERO;
        let mut roll_call = Duration::ZERO;
        if has_extension {
            roll_call = EXTENSION_ROLL_CALL;
            extension_patience = WORKER_RESTART.min(patience).max(roll_call);
            // Every profile must have had its chance to connect, or the first would be taken for the only one.
            let left = roll_call.saturating_sub(self.started.elapsed());
            if !left.is_zero() {
                tokio::time::sleep(left).await;
            }
        }
        // The extension needs no access to the browser's folder, so a refusal matters only if nothing connects.
        let (mut switches, refused) = match inspect::find_switches(config, name).await {
            Ok(switches) => (switches, None),
            Err(problem) => (Vec::new(), Some(problem)),
        };
        switches.retain(|switch| id.is_none_or(|id| switch.id() == id));
        // A browser that has exited drops out at once, and then the next is tried.
        let mut switches = switches.into_iter();

        let mut changes = self.changed.subscribe();
        loop {
            let waited = asked.elapsed();
            let wait_until = match self.look_up(name, id)? {
                Some((_, Some(driver))) => return Ok(driver),
                Some((view, None)) if view.state == ProfileState::Waiting && waited < patience => {
                    patience
                }
                Some((view, None)) => return Err(not_usable(&view)),
                None if waited < roll_call => roll_call,
                None => match switches.next() {
                    Some(switch) => {
                        self.ask_for_consent(switch);
                        continue;
                    }
                    None if waited < extension_patience => extension_patience,
                    None => return Err(self.not_connected(name, refused, config).await),
                },
            };
            // A change and the end of the wait both call for another look.
            _ = tokio::time::timeout(wait_until - waited, changes.changed()).await;
        }
    }

    fn look_up(
        &self,
        name: &str,
        id: Option<&str>,
    ) -> Result<Option<(ProfileView, Option<Arc<MuxDriver>>)>> {
        let id = match id {
            Some(id) => id.to_owned(),
            None => self.choose(name)?.unwrap_or_default(),
        };
        match lock(&self.state).by_id.get(&id) {
            Some(profile) if profile.is_present() => Ok(Some((profile.view(), profile.driver()))),
            _ => Ok(None),
        }
    }

    /// `refused` is why the switch at chrome://inspect could not be looked for.
    async fn not_connected(
        &self,
        name: &str,
        refused: Option<Problem>,
        config: &Config,
    ) -> Problem {
        let others: Vec<_> = self
            .views()
            .into_iter()
            .map(|profile| profile.name)
            .collect();
        if !name.is_empty() && !others.is_empty() {
            let mut next = format!("Use {}.", others.join(" or "));
            let config = config.clone();
            if let Some(path) = blocking!(sources::refused(&config)).await.first() {
                next += &format!(
                    "\nProfiles have no names here, since {}",
                    refusal::of_folder(path)
                );
            }
            return Problem::invalid(format!("no connected profile is called {name}"), next);
        }
        let start = "Start it, with the extension from `tabmux setup extension`; `tabmux doctor` checks that.";
        let next = match refused {
            Some(problem) => {
                format!("{start}\nThe switch at chrome://inspect cannot be seen, since {problem}")
            }
            None => format!("{start} Or turn on chrome://inspect/#remote-debugging in it."),
        };
        Problem::new(
            Code::NeedsPerson,
            "your everyday Chrome is not connected",
            next,
        )
    }
}

fn not_usable(profile: &ProfileView) -> Problem {
    let next = match profile.state {
        ProfileState::Stale => {
            "Run `tabmux doctor --fix`, or `tabmux setup extension` and then reload it at chrome://extensions."
        }
        ProfileState::Denied => {
            "Chrome is asked again only by a request made a minute or more after that."
        }
        ProfileState::Waiting | ProfileState::Connected => "Click it, then run this again.",
    };
    Problem::new(
        Code::NeedsPerson,
        format!("{}: {}", profile.name, profile.state.describe()),
        next,
    )
}
