//! Joins the multiplexer to its upstream and its clients, and plays the host.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fastrand::Rng;
use serde_json::{Value, json};
use tabmux_mux::{
    Action, ConnectionId, Delivery, Entry, Holding, LeaseId, LeaseTerms, Mux, Notice, Request,
    Settings, Step, Ticket, Usage, Way,
};

use crate::{
    chrome::Chrome,
    client::Client,
    extension::Extension,
    names::{CARD_URL, PERSON},
    referee::Referee,
};

/// Those of the calls that clients make at random which only the one who has control may send to a page.
const DISTURBING: [&str; 3] = ["Input.insertText", "Page.navigate", "Runtime.evaluate"];

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub mine: Option<Way>,
    pub headed: bool,
    pub usage: Usage,
}

pub struct World {
    pub setup: Setup,
    pub rng: Rng,
    pub mux: Mux,
    pub chrome: Chrome,
    pub extension: Option<Extension>,
    pub referee: Referee,
    pub now: Duration,
    pub run: u32,
    pub has_started: bool,
    pub leases: BTreeMap<i64, LeaseTerms>,
    /// The leases that have ended, and are not yet reported as cleared.
    pub clearing: BTreeSet<i64>,
    pub clients: BTreeMap<ConnectionId, Client>,
    pub stored: BTreeMap<String, Holding>,
    /// The asks and fetches that the host has yet to answer.
    pub tickets: Vec<Ticket>,
    /// The downloads that a notice has told of, until they are delivered or discarded.
    pub noticed: BTreeMap<String, Delivery>,
    /// The tabs of ctrl-clicks, whose owner is found late.
    pub clicked: BTreeSet<String>,
    /// The leases that have lived through a restart or a reload of the extension, and so may have lost a timer or a call.
    pub disrupted: BTreeSet<i64>,
    /// Whether every message is printed.
    is_verbose: bool,
}

impl Setup {
    pub fn mux(self, run: u32, leases: Vec<(LeaseId, LeaseTerms)>, holdings: Vec<Holding>) -> Mux {
        let mut mux = Mux::new(self.settings(run), leases, holdings);
        mux.set_usage(self.usage);
        mux
    }

    pub fn settings(self, run: u32) -> Settings {
        Settings {
            run,
            headed: self.headed,
            minimising_returns_focus: true,
            card_url: CARD_URL.to_owned(),
            staging_dir: "/staging".into(),
            own_addresses: Vec::new(),
            mine: self.mine,
        }
    }

    /// Whether anybody but agents opens tabs.
    pub fn has_person(self) -> bool {
        self.headed || self.mine.is_some()
    }
}

impl World {
    pub fn new(setup: Setup, seed: u64) -> Self {
        let mut referee = Referee::default();
        referee.is_mine = setup.mine.is_some();
        let extension = if setup.mine == Some(Way::Extension) {
            Some(Extension::default())
        } else {
            None
        };
        let mut world = Self {
            setup,
            rng: Rng::with_seed(seed),
            mux: setup.mux(0, Vec::new(), Vec::new()),
            chrome: Chrome::new(setup.headed),
            extension,
            referee,
            now: Duration::ZERO,
            run: 0,
            has_started: false,
            leases: BTreeMap::new(),
            clearing: BTreeSet::new(),
            clients: BTreeMap::new(),
            stored: BTreeMap::new(),
            tickets: Vec::new(),
            noticed: BTreeMap::new(),
            clicked: BTreeSet::new(),
            disrupted: BTreeSet::new(),
            is_verbose: std::env::var_os("SEED").is_some(),
        };
        world.drain();
        world
    }

    pub fn say(&self, what: impl std::fmt::Display) {
        if self.is_verbose {
            println!("{what}");
        }
    }

    /// Carries out all of the multiplexer's actions.
    pub fn carry_out(&mut self) {
        while self.carry_out_one() {}
    }

    /// False if there was none.
    pub fn carry_out_one(&mut self) -> bool {
        self.referee.follow(&mut self.chrome);
        let action = self.mux.poll_action();
        while let Some(notice) = self.mux.poll_notice() {
            if let Notice::Step {
                lease,
                step: Step::Page { url },
                ..
            } = &notice
            {
                let is_own = crate::names::owner_of(url).is_none_or(|owner| owner == lease.0);
                assert!(is_own, "{url} is in the history of {lease:?}");
            }
            let Notice::DownloadBegan(download) = notice else {
                continue;
            };
            assert!(
                self.setup.mine.is_none(),
                "a download is staged in the person's Chrome"
            );
            self.noticed.insert(download.guid.clone(), download);
        }
        let Some(action) = action else { return false };
        match action {
            Action::ToChrome(bytes) => self.send_upstream(serde_json::from_slice(&bytes).unwrap()),
            Action::ToClient(id, bytes) => self.send_to_client(id, str::from_utf8(&bytes).unwrap()),
            Action::Started => self.has_started = true,
            Action::Open(id) => self.client(id).is_open = true,
            Action::Close(id, _) => assert!(
                self.clients.remove(&id).is_some(),
                "a connection is closed once"
            ),
            Action::Remember(holding) => {
                self.stored.insert(holding.id.clone(), holding);
            }
            Action::Forget(id) => {
                self.stored.remove(&id);
            }
            Action::LeaseCleared(lease) => self.check_cleared(lease.0),
            Action::Deliver(file) => self.deliver(&file),
            Action::Discard { guid, .. } => {
                self.noticed.remove(&guid);
            }
            Action::Ask { ticket, .. } | Action::Fetch { ticket, .. } => self.tickets.push(ticket),
            Action::Answer(..)
            | Action::Blocked(..)
            | Action::Dismissed
            | Action::Called { .. } => {}
        }
        true
    }

    fn send_upstream(&mut self, command: Value) {
        self.say(format_args!("mux > upstream {command}"));
        if let Some(extension) = &mut self.extension {
            extension.inbox.push_back(command);
            return;
        }
        let params = &command["params"];
        if let Some(lease) = params["by"].as_i64()
            && command["method"]
                .as_str()
                .is_some_and(|method| DISTURBING.contains(&method))
        {
            assert_eq!(
                params["viewer"],
                self.mux.is_controlled(LeaseId(lease)),
                "{command} came from whoever had no control"
            );
        }
        self.chrome.inbox.push_back(command);
    }

    fn send_to_client(&mut self, id: ConnectionId, text: &str) {
        self.say(format_args!("mux > {id:?} {text}"));
        let lease = self.client(id).lease;
        let named = self.referee.overhear(lease, text, &self.chrome);
        self.client(id)
            .hear(serde_json::from_str(text).unwrap(), named);
    }

    fn deliver(&mut self, file: &Delivery) {
        let source = file.guid.split('/').next().unwrap();
        if let Some(LeaseId(lease)) = file.lease {
            self.referee.claim(source, lease, &self.chrome);
            let terms = &self.referee.terms[&lease];
            assert!(
                terms.local || terms.linked,
                "remote lease {lease} wrote a file"
            );
            assert!(
                file.folder
                    .as_ref()
                    .is_none_or(|folder| folder.ends_with(lease.to_string())),
                "a file went to another lease's folder"
            );
        }
        match self.noticed.remove(&file.guid) {
            Some(noticed) => assert_eq!(format!("{noticed:?}"), format!("{file:?}")),
            None => assert!(
                file.lease.is_none() || self.setup.mine.is_some(),
                "a staged download had no notice"
            ),
        }
        self.mux.handle_delivered(&file.guid, Some("/delivered"));
    }

    pub fn client(&mut self, id: ConnectionId) -> &mut Client {
        self.clients.get_mut(&id).expect("the connection is open")
    }

    /// Has the upstream run its next command.
    pub fn step_upstream(&mut self) {
        match &mut self.extension {
            Some(extension) => extension.step(&mut self.chrome),
            None => self.chrome.step(),
        }
        self.referee.follow(&mut self.chrome);
    }

    /// Gives the multiplexer the upstream's next message. False if there is none.
    pub fn read_upstream(&mut self) -> bool {
        let message = match &mut self.extension {
            Some(extension) => {
                extension.listen(&mut self.chrome);
                extension.outbox.pop_front()
            }
            None => self.chrome.outbox.pop_front(),
        };
        let Some(message) = message else { return false };
        self.say(format_args!("upstream > mux {message}"));
        self.mux.handle_chrome(message.as_bytes().into());
        true
    }

    pub fn has_commands_waiting(&self) -> bool {
        match &self.extension {
            Some(extension) => !extension.inbox.is_empty(),
            None => !self.chrome.inbox.is_empty(),
        }
    }

    /// Runs until neither side has anything to say.
    pub fn drain(&mut self) {
        loop {
            self.carry_out();
            if self.read_upstream() {
                continue;
            }
            if !self.has_commands_waiting() {
                return;
            }
            self.step_upstream();
        }
    }

    pub fn wait(&mut self, time: Duration) {
        self.now += time;
        self.mux.handle_time(self.now);
    }

    pub fn answer_ticket(&mut self) {
        if let Some(ticket) = self.tickets.pop() {
            self.mux
                .handle_answer(ticket, Ok(json!({"files": ["/fetched"]})));
        }
    }

    pub fn send(&mut self, id: ConnectionId, call: &Value) {
        self.say(format_args!("{id:?} > mux {call}"));
        if call["method"] == "Security.setIgnoreCertificateErrors"
            && call["params"]["ignore"] == true
        {
            let lease = self.client(id).lease;
            self.referee.trusting.insert(lease);
        }
        self.mux
            .handle_request(id, Request::parse(&call.to_string().into()));
    }

    /// Sends a call, and leaves the reply to come when it will.
    pub fn begin_call(
        &mut self,
        id: ConnectionId,
        method: &'static str,
        params: Value,
        session: Option<&str>,
    ) {
        let call = self.client(id).call(method, params, session);
        self.send(id, &call);
    }

    /// Makes a call, and gives the client's latest reply once all is quiet.
    pub fn call(
        &mut self,
        id: ConnectionId,
        method: &'static str,
        params: Value,
        session: Option<&str>,
    ) -> Value {
        self.begin_call(id, method, params, session);
        self.drain();
        self.client(id).last_reply.clone()
    }

    pub fn add_lease(&mut self, make_terms: impl FnOnce(i64) -> LeaseTerms) -> i64 {
        let lease = self.referee.terms.keys().last().unwrap_or(&PERSON) + 1;
        let terms = make_terms(lease);
        self.say(format_args!(
            "lease {lease} begins, {:?}, adopts {}",
            terms.jar, terms.adopts
        ));
        self.referee.terms.insert(lease, terms.clone());
        self.leases.insert(lease, terms.clone());
        self.mux.add_lease(LeaseId(lease), terms);
        lease
    }

    pub fn end_lease(&mut self, lease: i64) {
        self.say(format_args!("lease {lease} ends"));
        self.leases.remove(&lease);
        self.clearing.insert(lease);
        self.referee.ended.insert(lease);
        self.mux.end_lease(LeaseId(lease));
    }

    pub fn connect(&mut self, lease: i64, entry: Entry) -> ConnectionId {
        let is_viewer = matches!(entry, Entry::Viewer);
        let id = self.mux.connect(LeaseId(lease), entry);
        self.say(format_args!("{id:?} connects to lease {lease}"));
        self.clients.insert(id, Client::new(lease, is_viewer));
        id
    }

    pub fn disconnect(&mut self, id: ConnectionId) {
        self.say(format_args!("{id:?} disconnects"));
        self.clients.remove(&id);
        self.mux.disconnect(id);
    }
}
