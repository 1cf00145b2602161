//! The person's everyday Chrome. Each of its profiles that can be reached is a *door*, with a multiplexer of its own
//! that lasts as long as the connection, with or without leases.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use tabmux_accounts::sources;
use tabmux_api::types::{LeaseRequest, ProfileState, ProfileView};
use tabmux_base::{
    config::Config,
    name::{MINE, Name},
    problem::{Code, Problem, Result},
    refusal,
};
use tabmux_chrome::FrameReader;
use tabmux_mux::{Mux, Settings, Way};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{
    Daemon, Mode, Principal,
    browser::{Browser, BrowserRecord, Running},
    consent,
    switchboard::Switchboard,
};

/// A running extension finds a new daemon within this time, and its worker is back within the next.
const ROLL_CALL: Duration = Duration::from_millis(700);
const WORKER_RESTART: Duration = Duration::from_secs(8);

pub struct Door {
    /// What `mine:NAME` may call it. The first is its own.
    pub names: Vec<String>,
    pub way: Way,
    pub state: ProfileState,
    pub build: Option<String>,
    pub board: Option<Arc<Switchboard>>,
    pub since: Instant,
}

impl Door {
    pub fn board(&self) -> Option<Arc<Switchboard>> {
        self.board.clone().filter(|board| board.is_open())
    }

    pub fn is_there(&self) -> bool {
        match self.state {
            ProfileState::Connected => self.board().is_some_and(|board| board.is_plugged()),
            ProfileState::Denied => self.since.elapsed() < consent::QUIET_AFTER_DENIAL,
            ProfileState::Waiting | ProfileState::Stale => true,
        }
    }

    pub fn view(&self) -> ProfileView {
        ProfileView {
            name: format!("{MINE}:{}", self.names[0]),
            way: self.way,
            state: self.state,
            build: self.build.clone(),
        }
    }
}

impl Daemon {
    /// The id of the door that `mine:NAME` means, if there is just one. The extension goes before the switch.
    fn choose(&self, name: &str) -> Result<Option<String>> {
        let tables = self.tables();
        let fits = |door: &Door| {
            door.is_there() && (name.is_empty() || door.names.iter().any(|known| known == name))
        };
        let mut found: Vec<_> = tables.doors.iter().filter(|(_, door)| fits(door)).collect();
        if found.iter().any(|(_, door)| door.way == Way::Extension) {
            found.retain(|(_, door)| door.way == Way::Extension);
        }
        if found.iter().any(|(_, door)| door.names[0] == name) {
            found.retain(|(_, door)| door.names[0] == name);
        }
        if found.len() > 1 {
            let names: Vec<_> = found.iter().map(|(_, door)| door.view().name).collect();
            return Err(Problem::invalid(
                "several profiles of your Chrome are connected",
                format!("Say which: {}.", names.join(" or ")),
            ));
        }
        Ok(found.pop().map(|(id, _)| id.clone()))
    }

    pub(super) fn refuse_ambiguity(&self, browser: Option<&Name>) -> Result<()> {
        browser
            .and_then(Name::profile_of_mine)
            .map_or(Ok(()), |name| self.choose(name).map(drop))
    }

    /// Waits for the door that `name` means, or for the one with this `id`.
    pub(super) async fn open_door(
        self: &Arc<Self>,
        name: &str,
        id: Option<&str>,
        config: &Config,
        timeout: Duration,
    ) -> Result<Arc<Switchboard>> {
        let (asked, installed) = (Instant::now(), self.home.extension_dir().exists());
        if installed {
            tokio::time::sleep(ROLL_CALL.saturating_sub(self.started.elapsed())).await;
        }
        // The extension needs no access to the browser's folder, so a refusal matters only if nothing connects.
        let (switch, refused) = match consent::find(config, name) {
            Ok(switch) => (
                switch.filter(|switch| id.is_none_or(|id| switch.id() == id)),
                None,
            ),
            Err(problem) => (None, Some(problem)),
        };
        let mut dialled = false;
        loop {
            let chosen = id.map_or_else(|| self.choose(name), |id| Ok(Some(id.to_owned())))?;
            let door = chosen.and_then(|id| {
                self.tables()
                    .doors
                    .get(&id)
                    .filter(|door| door.is_there())
                    .map(|door| (door.view(), door.board()))
            });
            match (door, &switch) {
                (Some((_, Some(board))), _) => return Ok(board),
                (Some((view, None)), _)
                    if view.state != ProfileState::Waiting || asked.elapsed() > timeout =>
                {
                    let next = match view.state {
                        ProfileState::Stale => {
                            "Run `tabmux doctor --fix`, or `tabmux setup extension` and then reload it at chrome://extensions."
                        }
                        ProfileState::Denied => {
                            "Chrome is asked again only by a request made a minute or more after that."
                        }
                        _ => "Click it, then run this again.",
                    };
                    return Err(Problem::new(
                        Code::NeedsPerson,
                        format!("{}: {}", view.name, view.state.describe()),
                        next,
                    ));
                }
                (Some(_), _) => {}
                (None, _) if installed && asked.elapsed() < ROLL_CALL => {}
                (None, Some(switch)) if !std::mem::replace(&mut dialled, true) => {
                    self.ask_consent(switch.clone())
                }
                (None, _) if installed && asked.elapsed() < WORKER_RESTART.min(timeout) => {}
                (None, _) => return Err(self.no_door(name, refused, config)),
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// `refused` is why the switch at chrome://inspect could not be looked for.
    fn no_door(&self, name: &str, refused: Option<Problem>, config: &Config) -> Problem {
        let others: Vec<_> = self
            .status(&Principal::Local)
            .mine
            .into_iter()
            .map(|profile| profile.name)
            .collect();
        if !name.is_empty() && !others.is_empty() {
            let mut next = format!("Use {}.", others.join(" or "));
            if let Some(path) = sources::refused(config).first() {
                next += &format!(
                    "\nProfiles have no names here, since {}",
                    refusal::of_folder(path)
                );
            }
            return Problem::invalid(format!("no connected profile is called {name}"), next);
        }
        let with_extension = "Start it, with the extension from `tabmux setup extension`; `tabmux doctor` checks that.";
        let next = match refused {
            Some(problem) => {
                format!(
                    "{with_extension}\nThe switch at chrome://inspect cannot be seen, since {problem}"
                )
            }
            None => {
                format!("{with_extension} Or turn on chrome://inspect/#remote-debugging in it.")
            }
        };
        Problem::new(
            Code::NeedsPerson,
            "your everyday Chrome is not connected",
            next,
        )
    }

    /// The counterpart of starting a Chrome.
    pub(super) async fn reach(
        self: &Arc<Self>,
        browser: &Arc<Browser>,
        timeout: Duration,
    ) -> Result<Arc<Switchboard>> {
        let record = browser.record();
        let config = self.load_config(record.wishes.config_file.as_ref())?;
        let name = record.name.profile_of_mine().unwrap_or_default();
        let board = self
            .open_door(name, record.door.as_deref(), &config, timeout)
            .await?;
        let record = BrowserRecord {
            door: Some(board.instance.clone()),
            ..(*record).clone()
        };
        self.store.save_browser(&record)?;
        browser.set_record(record);
        self.seat(&board);
        Ok(board)
    }

    fn browsers_behind(&self, door: &str) -> Vec<Arc<Browser>> {
        self.all_browsers()
            .into_iter()
            .filter(|browser| browser.record().door.as_deref() == Some(door))
            .collect()
    }

    fn leases_behind(&self, door: &str) -> Vec<Arc<super::Lease>> {
        self.all_leases()
            .into_iter()
            .filter(|lease| lease.browser.record().door.as_deref() == Some(door))
            .collect()
    }

    fn seat(&self, board: &Arc<Switchboard>) {
        for browser in self.browsers_behind(&board.instance) {
            browser.state().running = Some(Running {
                instance: board.instance.clone(),
                pid: None,
                board: board.clone(),
                exit: None,
            });
        }
    }

    /// Serves a new connection to a profile. What is left there of leases that have ended is closed.
    pub(super) async fn enter(
        self: &Arc<Self>,
        id: String,
        mut door: Door,
        frames: FrameReader<impl AsyncRead + Unpin + Send + 'static>,
        writer: impl AsyncWrite + Unpin + Send + 'static,
    ) {
        let leases = self.leases_behind(&id);
        let standing = self.tables().doors.get(&id).and_then(Door::board);
        let board = standing.unwrap_or_else(|| {
            let settings = Settings {
                run: self.run,
                headed: true,
                minimising_returns_focus: false,
                card_url: "tabmux:".to_owned(),
                staging_dir: PathBuf::new(),
                own_addresses: self.own_addresses(),
                mine: Some(door.way),
            };
            let terms = leases
                .iter()
                .map(|lease| (lease.id, lease.terms()))
                .collect();
            Switchboard::new(
                self.clone(),
                &id,
                None,
                Mux::new(
                    settings,
                    terms,
                    self.store.holdings(&id).unwrap_or_default(),
                ),
            )
        });
        board.plug(frames, writer, door.way == Way::Extension);
        if board.started().await {
            self.seat(&board);
            leases
                .iter()
                .filter(|lease| self.require_live(lease).is_err())
                .for_each(|lease| _ = board.end_lease(lease.id));
            self.events.record(
                "mine-connect",
                serde_json::json!({"browser": door.view().name, "way": door.way}),
            );
        }
        (door.state, door.board) = (ProfileState::Connected, Some(board));
        self.tables().doors.insert(id, door);
    }

    /// The person has clicked the extension's button.
    pub(super) fn dismiss(&self, door: &str) {
        self.leases_behind(door)
            .iter()
            .for_each(|lease| _ = self.end_lease(lease, "person"));
    }

    pub(super) fn progress_in_mine(&self, request: &LeaseRequest) -> Option<String> {
        let from = request
            .from
            .as_ref()
            .and_then(|from| from.parse::<Name>().ok());
        request
            .browser
            .iter()
            .chain(&from)
            .find_map(Name::profile_of_mine)?;
        let waiting = self
            .status(&Principal::Local)
            .mine
            .into_iter()
            .find(|profile| profile.state == ProfileState::Waiting);
        Some(format!(
            "{}…",
            waiting.map_or("waiting for your Chrome to connect", |profile| profile
                .state
                .describe())
        ))
    }

    /// A daemon that some command started has that command's variables by accident.
    pub fn standing_claim(&self) -> Option<String> {
        std::env::var("CLAIM_URL")
            .ok()
            .filter(|_| self.mode == Mode::Foreground)
    }
}
