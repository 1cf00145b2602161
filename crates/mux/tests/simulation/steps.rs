//! The things that happen at random.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tabmux_mux::{
    ConnectionId, Entry, Fence, HoldingKind, Jar, LeaseId, LeaseTerms, Objection, Way,
};

use crate::{
    names::{BLOCKED_HOST, DEFAULT_CONTEXT, PERSON, fence_port, random_url},
    world::World,
};

const MAX_LEASES: usize = 4;
const MAX_CLIENTS: usize = 6;

impl World {
    pub fn step(&mut self) {
        let lease = self.rng.choice(self.leases.keys()).copied();
        let connection = self.rng.choice(self.clients.keys()).copied();
        let is_open = connection.is_some_and(|id| self.clients[&id].is_open);
        match (self.rng.u16(..1000), lease, connection) {
            (..15, ..) if self.leases.len() < MAX_LEASES => self.add_random_lease(),
            (15..18, Some(lease), _) => self.end_lease(lease),
            (18..43, Some(lease), _) if self.clients.len() < MAX_CLIENTS => {
                self.connect_at_random(lease)
            }
            (43..47, _, Some(id)) => self.disconnect(id),
            (47..95, ..) => self.page_acts(),
            (95..100, ..) if self.setup.has_person() => self.person_opens_page(),
            (100..103, Some(lease), _) if self.setup.mine.is_some() => self.claim_page(lease),
            (103..108, ..) => self.finish_download(),
            (108..112, ..) => self.answer_ticket(),
            (pause @ 112..140, ..) => self.wait(Duration::from_millis(u64::from(pause - 111) * 4)),
            (140, ..) => self.check_at_rest(),
            (141, ..) if self.rng.u8(..4) == 0 => self.check_closing_everything(),
            (142, _, Some(id)) if is_open && self.rng.u8(..4) == 0 => self.make_too_much(id),
            (143, ..) => self.reload_extension(),
            (144..146, Some(lease), _) if self.has_started => self.mux.record(LeaseId(lease)),
            (146..150, Some(lease), _) if self.has_started => {
                self.mux.measure(&[LeaseId(lease)]);
            }
            (150..300, _, Some(id)) if is_open => {
                let client = self.clients.get_mut(&id).unwrap();
                let call = client.random_call(&mut self.rng, &self.chrome, &mut self.referee);
                self.send(id, &call);
            }
            (300..560, ..) => self.step_upstream(),
            _ => {
                self.read_upstream();
            }
        }
        if self.rng.u16(..500) == 0 {
            self.restart();
        }
        self.carry_out();
    }

    fn add_random_lease(&mut self) {
        let is_mine = self.setup.mine.is_some();
        let jar = if is_mine || self.rng.u8(..3) > 0 {
            Jar::Shared
        } else {
            Jar::Private
        };
        let mut terms = LeaseTerms::new(jar);
        terms.local = self.rng.u8(..3) > 0;
        terms.linked = !terms.local && self.rng.bool();
        terms.first_tab = self.rng.bool();
        terms.adopts = self.setup.headed && !is_mine && jar == Jar::Shared && self.rng.u8(..8) == 0;
        if self.rng.u8(..6) == 0 && !terms.adopts {
            terms.max_tabs = 3;
        }
        let is_restricted = self.rng.bool();
        let expects_client = terms.first_tab;
        self.add_lease(|lease| {
            if is_restricted && is_mine {
                terms.bounds = Some(objection());
            } else if is_restricted && jar == Jar::Private {
                terms.fence = Some(Fence {
                    port: fence_port(lease),
                    objection: objection(),
                });
            }
            terms
        });
        if expects_client {
            self.mux.expect_client(jar);
        }
    }

    fn connect_at_random(&mut self, lease: i64) {
        let page = self.rng.choice(self.chrome.targets.keys()).cloned();
        let entry = match (self.rng.u8(..6), page) {
            (0, Some(page)) => Entry::Page(page),
            (1, _) => Entry::Viewer,
            _ => Entry::Browser,
        };
        self.connect(lease, entry);
    }

    /// A client goes well past one of the limits.
    fn make_too_much(&mut self, id: ConnectionId) {
        let target = self.clients[&id].known_target(&mut self.rng);
        let (count, method, params) = match self.rng.u8(..4) {
            0 => (
                160,
                "Target.attachToTarget",
                json!({"targetId": target, "flatten": true}),
            ),
            1 => (
                270,
                "Target.createBrowserContext",
                json!({"disposeOnDetach": true, "endsWithSession": true}),
            ),
            2 => (270, "Target.attachToBrowserTarget", json!({})),
            _ => {
                for _ in 0..70 {
                    let newest = self.clients[&id].newest_session();
                    self.begin_call(
                        id,
                        "Target.attachToBrowserTarget",
                        json!({}),
                        newest.as_deref(),
                    );
                    self.carry_out();
                }
                return;
            }
        };
        for _ in 0..count {
            self.begin_call(id, method, params.clone(), None);
        }
        self.drain();
        self.check_limits();
    }

    fn person_opens_page(&mut self) {
        let url = random_url(&mut self.rng, PERSON, true);
        let page = self.chrome.open_page(DEFAULT_CONTEXT, &url, None, false);
        self.referee.follow(&mut self.chrome);
        self.referee.claim(&page, PERSON, &self.chrome);
    }

    fn claim_page(&mut self, lease: i64) {
        let mut pages = self
            .chrome
            .targets_where(|target| target.kind == "page" && target.url.starts_with("http"));
        pages.retain(|page| self.referee.owner(page) == Some(PERSON));
        let Some(page) = self.rng.choice(pages) else {
            return;
        };
        self.say(format_args!("lease {lease} claims {page}"));
        self.mux
            .claim(LeaseId(lease), &self.chrome.targets[&page].url);
        self.referee.claimed.insert((page, lease));
    }

    fn finish_download(&mut self) {
        if let Some(guid) = self.rng.choice(self.chrome.downloads.keys()).cloned() {
            self.chrome.end_download(&guid, "completed");
        }
    }

    fn page_acts(&mut self) {
        let running = self.chrome.targets_where(|target| {
            target.kind != "tab" && target.kind != "worker" && !target.paused
        });
        let Some(id) = self.rng.choice(running) else {
            return;
        };
        let target = self.chrome.targets[&id].clone();
        if target.is_common_worker() {
            self.chrome.close(&id);
            return;
        }
        // A blank tab that nobody has been given does nothing, and nor does the card.
        let Some(owner) = self.referee.owner(&id) else {
            return;
        };
        if self.referee.is_stranded(&id) || !self.may_act_yet(&target.page, owner) {
            return;
        }
        let url = random_url(&mut self.rng, owner, false);
        let choice = self.rng.u8(..11);
        self.say(format_args!("{id} of {owner} does {choice}"));
        match choice {
            0 | 1 if !self.may_be_lent(&target.page, owner) => self.open_from(&id, &url, true),
            2 if self.has_started && self.leases.contains_key(&owner) => self.ctrl_click(&id, &url),
            3 => self.chrome.add_part(&id, "iframe"),
            4 => self.chrome.add_part(&id, "worker"),
            5 => self.chrome.add_part(&id, "service_worker"),
            6 => self.chrome.add_part(&id, "shared_worker"),
            7 => {
                self.chrome.begin_download(&id);
            }
            8 => {
                self.chrome.page_event(
                    &id,
                    "Page.javascriptDialogOpening",
                    &json!({"frameId": id}),
                );
            }
            9 if target.kind == "page" => self.follow_link(&id, owner),
            10 => self.chrome.close(&id),
            _ => {}
        }
    }

    /// Where new pages are not paused, one has been found to be its lease's by the time that it has loaded.
    fn may_act_yet(&self, page: &str, owner: i64) -> bool {
        owner == PERSON || self.setup.mine != Some(Way::Inspect) || self.stored.contains_key(page)
    }

    /// Whose a lent page's popup is depends on a race, so the referee could not judge it.
    fn may_be_lent(&self, page: &str, owner: i64) -> bool {
        let is_claimed = self
            .referee
            .claimed
            .iter()
            .any(|(claimed, _)| claimed == page);
        let may_be_adopted = self.setup.mine.is_none() && owner == PERSON;
        is_claimed || may_be_adopted
    }

    fn open_from(&mut self, source: &str, url: &str, has_opener: bool) {
        let context = self.chrome.targets[source].context.clone();
        let page = self
            .chrome
            .open_page(&context, url, Some(source), has_opener);
        if let Some(extension) = &mut self.extension {
            extension.adopt(&mut self.chrome, &page, source);
        } else if !has_opener {
            self.clicked.insert(page);
        }
    }

    /// Only a client does this, and so only once the multiplexer listens to the page.
    fn ctrl_click(&mut self, source: &str, url: &str) {
        self.drain();
        if !self.chrome.targets.contains_key(source) {
            return;
        }
        let tab_comes_first = self.rng.bool() || self.extension.is_some();
        if tab_comes_first {
            self.open_from(source, url, false);
        }
        let request = json!({"disposition": "newTab", "url": url});
        let is_heard = self
            .chrome
            .page_event(source, "Page.frameRequestedNavigation", &request);
        assert!(
            is_heard || self.extension.is_some(),
            "nothing watches {source}"
        );
        if !tab_comes_first {
            self.open_from(source, url, false);
        }
    }

    fn follow_link(&mut self, page: &str, owner: i64) {
        let url = random_url(&mut self.rng, owner, self.setup.mine.is_some());
        self.chrome.navigate(page, &url);
        if let Some(extension) = &mut self.extension {
            extension.listen(&mut self.chrome);
            extension.note_move(page, &url);
        }
    }

    fn reload_extension(&mut self) {
        let Some(extension) = &mut self.extension else {
            return;
        };
        extension.listen(&mut self.chrome);
        extension.unplug();
        self.say("the extension reloads");
        self.disrupted
            .extend(self.leases.keys().chain(&self.clearing));
        self.mux.handle_unplugged();
        self.mux.handle_plugged();
    }

    /// The daemon dies, perhaps in the middle of its actions. The next one may die too before it has started.
    pub fn restart(&mut self) {
        loop {
            for _ in 0..self.rng.u8(..4) {
                self.carry_out_one();
            }
            self.die();
            for _ in 0..self.rng.u8(..4) {
                self.page_acts();
                self.referee.follow(&mut self.chrome);
            }
            self.note_stranded_pages();
            self.start_next_daemon();
            if self.rng.u8(..4) > 0 {
                break;
            }
            for _ in 0..self.rng.u8(..60) {
                self.carry_out();
                self.step_upstream();
                self.read_upstream();
            }
        }
        self.drain();
        assert!(self.has_started, "the daemon does not start");
    }

    fn die(&mut self) {
        self.say("the daemon dies");
        self.has_started = false;
        self.clients.clear();
        self.clearing.clear();
        self.tickets.clear();
        self.noticed.clear();
        self.disrupted.extend(self.leases.keys());
        while self.has_commands_waiting() {
            self.step_upstream();
        }
        if let Some(extension) = &mut self.extension {
            extension.listen(&mut self.chrome);
            extension.unplug();
        } else if self.setup.mine == Some(Way::Inspect) {
            self.chrome.drop_connection();
        }
    }

    fn note_stranded_pages(&mut self) {
        if self.extension.is_some() {
            return;
        }
        for page in self
            .chrome
            .targets_where(|target| target.kind == "page" && target.context == DEFAULT_CONTEXT)
        {
            if self.referee.owner(&page) != Some(PERSON) && !self.has_left_a_trace(&page) {
                self.referee.stranded.insert(page);
            }
        }
    }

    /// Whether the page or one of its openers is stored.
    fn has_left_a_trace(&self, page: &str) -> bool {
        if self
            .stored
            .get(page)
            .is_some_and(|holding| holding.kind == HoldingKind::Page)
        {
            return true;
        }
        let opener = self.chrome.targets[page].opener.as_ref();
        let opener = opener.and_then(|opener| self.chrome.targets.get(opener));
        opener.is_some_and(|opener| self.has_left_a_trace(&opener.page))
    }

    fn start_next_daemon(&mut self) {
        self.run += 1;
        let leases = self
            .leases
            .iter()
            .map(|(id, terms)| (LeaseId(*id), terms.clone()))
            .collect();
        let holdings = self.stored.values().cloned().collect();
        self.mux = self.setup.mux(self.run, leases, holdings);
        self.mux.handle_time(self.now);
    }
}

fn objection() -> Objection {
    Arc::new(|host| {
        if host == BLOCKED_HOST {
            Some("it is blocked".to_owned())
        } else {
            None
        }
    })
}
