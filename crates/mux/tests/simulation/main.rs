//! Leases, clients, pages, the person and the clock act in a seeded random order against a model of Chrome.
//!
//! Throughout, no lease may see or affect what is another's. At rest, every call has had one reply, nothing is left
//! paused, and each lease sees all that is its own. At the end, the multiplexer's tables are empty.
//!
//! `SEEDS=20000 cargo test --release --test simulation` runs more seeds.

mod chrome;
mod client;
mod referee;

use std::{collections::BTreeMap, time::Duration};

use chrome::{Chrome, DEFAULT_CONTEXT};
use client::Client;
use fastrand::Rng;
use referee::{PERSON, Referee, url_of};
use serde_json::{Value, json};
use tabmux_mux::{
    Action, ConnectionId, Entry, Holding, Jar, LeaseId, LeaseTerms, Mux, Request, Settings,
};

const STEPS: usize = 1500;

struct World {
    rng: Rng,
    mux: Mux,
    chrome: Chrome,
    referee: Referee,
    now: Duration,
    run: u32,
    leases: BTreeMap<i64, LeaseTerms>,
    last_lease: i64,
    clients: BTreeMap<ConnectionId, Client>,
    stored: BTreeMap<String, Holding>,
}

fn settings(run: u32) -> Settings {
    Settings {
        run,
        headed: false,
        minimising_returns_focus: true,
        card_url: "file:///card".into(),
        staging_dir: "/staging".into(),
        own_addresses: Vec::new(),
        mine: None,
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let mut world = Self {
            rng: Rng::with_seed(seed),
            mux: Mux::new(settings(0), Vec::new(), Vec::new()),
            chrome: Chrome::default(),
            referee: Referee::default(),
            now: Duration::ZERO,
            run: 0,
            leases: BTreeMap::new(),
            last_lease: PERSON,
            clients: BTreeMap::new(),
            stored: BTreeMap::new(),
        };
        world.drain();
        world
    }

    fn carry_out(&mut self) {
        self.referee.follow(&mut self.chrome);
        while let Some(action) = self.mux.poll_action() {
            match action {
                Action::ToChrome(bytes) => self
                    .chrome
                    .inbox
                    .push_back(serde_json::from_slice(&bytes).unwrap()),
                Action::ToClient(id, bytes) => {
                    let client = self
                        .clients
                        .get_mut(&id)
                        .expect("nothing is sent to a closed connection");
                    client.hear(&serde_json::from_slice(&bytes).unwrap(), &mut self.referee);
                }
                Action::Open(id) => self.clients.get_mut(&id).unwrap().open = true,
                Action::Close(id, _) => _ = self.clients.remove(&id).unwrap(),
                Action::Remember(holding) => _ = self.stored.insert(holding.id.clone(), holding),
                Action::Forget(id) => _ = self.stored.remove(&id),
                Action::Deliver(file) => {
                    if let Some(folder) = file
                        .folder
                        .as_ref()
                        .and_then(|folder| folder.file_name()?.to_str())
                    {
                        self.referee.claim(
                            file.guid.split('/').next().unwrap(),
                            folder.parse().unwrap(),
                        );
                    }
                    self.mux.handle_delivered(&file.guid, Some("/delivered"));
                }
                _ => {}
            }
        }
    }

    fn read_chrome(&mut self) {
        if let Some(message) = self.chrome.outbox.pop_front() {
            self.mux.handle_chrome(message.as_bytes().into());
        }
    }

    /// Runs until neither side has anything to say.
    fn drain(&mut self) {
        self.carry_out();
        while !self.chrome.inbox.is_empty() || !self.chrome.outbox.is_empty() {
            self.chrome.step();
            self.referee.follow(&mut self.chrome);
            self.read_chrome();
            self.carry_out();
        }
    }

    fn wait(&mut self, time: Duration) {
        self.now += time;
        self.mux.handle_time(self.now);
    }

    /// Runs until no timer is left either.
    fn rest(&mut self) {
        self.drain();
        while let Some(due) = self.mux.poll_timeout() {
            assert!(due < Duration::from_secs(24 * 3600), "the timers never end");
            self.wait(due.saturating_sub(self.now));
            self.drain();
        }
    }

    fn send(&mut self, id: ConnectionId, call: &Value) {
        self.mux
            .handle_request(id, Request::parse(&call.to_string().into()));
    }

    fn connect(&mut self, lease: i64, entry: Entry) -> ConnectionId {
        let id = self.mux.connect(LeaseId(lease), entry);
        self.clients.insert(id, Client::new(lease));
        id
    }

    fn end_lease(&mut self, lease: i64) {
        self.leases.remove(&lease);
        self.referee.ended.insert(lease);
        self.mux.end_lease(LeaseId(lease));
    }

    fn step(&mut self) {
        let lease = self.rng.choice(self.leases.keys()).copied();
        let connection = self.rng.choice(self.clients.keys()).copied();
        match (self.rng.u16(..1000), lease, connection) {
            (..10, ..) if self.leases.len() < 4 => {
                self.last_lease += 1;
                let jar = self
                    .rng
                    .choice([Jar::Shared, Jar::Shared, Jar::Private])
                    .unwrap();
                let terms = LeaseTerms {
                    local: true,
                    first_tab: self.rng.bool(),
                    ..LeaseTerms::new(jar)
                };
                self.referee
                    .sharing
                    .extend((jar == Jar::Shared).then_some(self.last_lease));
                self.leases.insert(self.last_lease, terms.clone());
                self.mux.add_lease(LeaseId(self.last_lease), terms.clone());
                terms.first_tab.then(|| self.mux.expect_client(jar));
            }
            (10..13, Some(lease), _) => self.end_lease(lease),
            (13..33, Some(lease), _) if self.clients.len() < 6 => {
                let page = self
                    .rng
                    .choice(self.chrome.targets.keys())
                    .filter(|_| self.rng.u8(..4) == 0);
                self.connect(lease, page.cloned().map_or(Entry::Browser, Entry::Page));
            }
            (33..37, _, Some(id)) => {
                self.clients.remove(&id);
                self.mux.disconnect(id);
            }
            (37..70, ..) => self.page_acts(),
            (70..73, ..) => {
                let page = self.chrome.open_page(
                    DEFAULT_CONTEXT,
                    &url_of(PERSON, self.rng.u32(..)),
                    None,
                    false,
                );
                self.referee.claim(&page, PERSON);
            }
            (pause @ 73..100, ..) => self.wait(Duration::from_millis(u64::from(pause - 72) * 4)),
            (100, ..) => self.check_at_rest(),
            (101, ..) => self.restart(),
            (102..230, _, Some(id)) if self.clients[&id].open => {
                let call = self.clients.get_mut(&id).unwrap().random_call(
                    &mut self.rng,
                    &self.chrome,
                    &mut self.referee,
                );
                self.send(id, &call);
            }
            (230..500, ..) => self.chrome.step(),
            _ => self.read_chrome(),
        }
        self.carry_out();
    }

    fn page_acts(&mut self) {
        let running = self
            .chrome
            .targets_where(|target| matches!(target.kind, "page" | "iframe") && !target.paused);
        // A blank tab that nobody has been given does nothing.
        let Some((page, owner)) = self
            .rng
            .choice(running)
            .and_then(|id| Some((id.clone(), self.referee.owner(&id)?)))
        else {
            return;
        };
        let (context, url) = (
            self.chrome.targets[&page].context.clone(),
            url_of(owner, self.rng.u32(..)),
        );
        match self.rng.u8(..7) {
            0 => _ = self.chrome.open_page(&context, &url, Some(&page), true),
            // A ctrl-click, which only a client makes, and only once the multiplexer listens to the page.
            1 if self.leases.contains_key(&owner) => {
                self.drain();
                let request = json!({"disposition": "newTab", "url": url});
                if !self.chrome.targets.contains_key(&page) {
                    return;
                }
                let tab_first = self.rng.bool();
                tab_first.then(|| self.chrome.open_page(&context, &url, Some(&page), false));
                assert!(
                    self.chrome
                        .page_event(&page, "Page.frameRequestedNavigation", &request)
                );
                (!tab_first).then(|| self.chrome.open_page(&context, &url, Some(&page), false));
            }
            2 => self.chrome.add_part(&page, "iframe"),
            3 => self.chrome.add_part(&page, "worker"),
            4 => self.chrome.download(&page),
            5 => {
                _ = self.chrome.page_event(
                    &page,
                    "Page.javascriptDialogOpening",
                    &json!({"frameId": page}),
                )
            }
            _ => self.chrome.close(&page),
        }
    }

    fn check_at_rest(&mut self) {
        self.rest();
        assert!(
            self.chrome.targets.values().all(|target| !target.paused),
            "a target is left paused"
        );
        for client in self.clients.values() {
            assert!(
                client.open && client.unanswered.is_empty(),
                "unanswered: {:?}",
                client.unanswered
            );
        }
        for lease in self.leases.keys().copied().collect::<Vec<_>>() {
            let id = self.connect(lease, Entry::Browser);
            self.drain();
            let call = self.clients.get_mut(&id).unwrap().call(
                "Target.getTargets",
                json!({"filter": [{}]}),
                None,
            );
            self.send(id, &call);
            self.drain();
            self.mux.disconnect(id);
            let listed = self.clients.remove(&id).unwrap().listed;
            for target in self
                .chrome
                .targets
                .keys()
                .filter(|id| self.referee.owner(id) == Some(lease))
            {
                assert!(
                    listed.contains(target),
                    "lease {lease} does not see its {target}"
                );
            }
        }
    }

    /// The daemon dies at a quiet moment, and the next one adopts the browser.
    fn restart(&mut self) {
        self.rest();
        self.clients.clear();
        self.run += 1;
        let leases = self
            .leases
            .iter()
            .map(|(id, terms)| (LeaseId(*id), terms.clone()))
            .collect();
        self.mux = Mux::new(
            settings(self.run),
            leases,
            self.stored.values().cloned().collect(),
        );
        self.mux.handle_time(self.now);
        self.check_at_rest();
    }

    fn finish(mut self) {
        self.check_at_rest();
        while let Some(&lease) = self.leases.keys().next() {
            self.end_lease(lease);
        }
        self.rest();
        for id in self.chrome.targets.keys() {
            assert_eq!(
                self.referee.owner(id),
                Some(PERSON),
                "{id} outlived its lease"
            );
        }
        self.chrome
            .targets_where(|_| true)
            .iter()
            .for_each(|id| self.chrome.close(id));
        self.rest();
        assert_eq!(self.mux.table_sizes(), []);
        assert!(
            self.stored.is_empty() && self.chrome.contexts.is_empty() && self.clients.is_empty()
        );
        assert_eq!(self.chrome.sessions.len(), 1, "only the hub is left");
    }
}

#[test]
fn leases_stay_apart_and_leave_nothing() {
    let seeds = std::env::var("SEEDS").map_or(100, |count| count.parse().unwrap());
    let failed: Vec<u64> = (0..seeds)
        .filter(|seed| {
            let run = || {
                let mut world = World::new(*seed);
                (0..STEPS).for_each(|_| world.step());
                world.finish();
            };
            std::panic::catch_unwind(run).is_err()
        })
        .collect();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}
