//! What becomes of an agent's calls while the person has control, and after.

use std::time::Duration;

use serde_json::{Value, json};
use tabmux_mux::{ConnectionId, Entry, LeaseId};

use crate::scenarios::{EXTENSION, PIPE, Scene};
use crate::world::Setup;

/// An agent and a live view on one page.
struct Pair {
    scene: Scene,
    agents_session: String,
    viewer: ConnectionId,
    viewers_session: String,
}

impl Pair {
    fn new(setup: Setup) -> Self {
        let mut scene = Scene::new(setup);
        let page = scene.open_page();
        let agents_session = scene.attach(&page);
        let agent = scene.client;
        let viewer = scene.world.connect(scene.lease, Entry::Viewer);
        scene.client = viewer;
        let viewers_session = scene.attach(&page);
        scene.client = agent;
        Self {
            scene,
            agents_session,
            viewer,
            viewers_session,
        }
    }

    fn view(&mut self, method: &'static str) {
        self.scene.world.call(self.viewer, method, json!({}), None);
    }

    fn person_types(&mut self) {
        let session = Some(self.viewers_session.as_str());
        self.scene
            .world
            .call(self.viewer, "Input.insertText", json!({}), session);
    }

    /// Gives the id of the agent's call.
    fn begin(&mut self, method: &'static str, params: Value) -> i64 {
        let world = &mut self.scene.world;
        let call = world
            .client(self.scene.client)
            .call(method, params, Some(&self.agents_session));
        world.send(self.scene.client, &call);
        world.drain();
        call["id"].as_i64().unwrap()
    }

    fn fate(&mut self, id: i64) -> &'static str {
        match self.scene.world.client(self.scene.client).replies.get(&id) {
            None => "waits",
            Some(reply) if reply.to_string().contains("a person has") => "fails",
            Some(reply) if reply["error"].is_null() => "sent",
            Some(reply) => panic!("{reply}"),
        }
    }

    fn fate_of_new(&mut self, method: &'static str, params: Value) -> &'static str {
        let id = self.begin(method, params);
        self.fate(id)
    }

    fn wait(&mut self, milliseconds: u64) {
        self.scene.world.wait(Duration::from_millis(milliseconds));
        self.scene.world.drain();
    }
}

#[test]
fn a_call_that_has_waited_is_sent_only_if_it_still_means_the_same() {
    let cases = [
        ("Page.enable", "sent", "sent", "sent"),
        ("Page.captureScreenshot", "waits", "sent", "sent"),
        ("Runtime.callFunctionOn", "waits", "sent", "fails"),
        ("Runtime.evaluate", "waits", "fails", "fails"),
        ("Input.insertText", "waits", "fails", "fails"),
        ("Page.reload", "waits", "fails", "fails"),
        ("DOM.focus", "waits", "fails", "fails"),
    ];
    for setup in [PIPE, EXTENSION] {
        for (method, meanwhile, if_untouched, if_touched) in cases {
            for (acts, expected) in [(false, if_untouched), (true, if_touched)] {
                let mut pair = Pair::new(setup);
                pair.view("Tabmux.takeControl");
                let id = pair.begin(
                    method,
                    json!({"functionDeclaration": "injected.querySelector()"}),
                );
                if acts {
                    pair.person_types();
                }
                assert_eq!(pair.fate(id), meanwhile, "{method}");
                pair.view("Tabmux.giveBack");
                assert_eq!(pair.fate(id), expected, "{method} {acts}");
                pair.scene.world.check_end();
            }
        }
    }
}

#[test]
fn each_call_waits_for_twenty_seconds_at_most() {
    let mut pair = Pair::new(PIPE);
    pair.view("Tabmux.takeControl");
    let first = pair.begin("Runtime.evaluate", json!({}));
    pair.wait(15_000);
    let second = pair.begin("Input.insertText", json!({}));
    pair.wait(5_000);
    assert_eq!([pair.fate(first), pair.fate(second)], ["fails", "waits"]);
    pair.wait(15_000);
    assert_eq!(pair.fate(second), "fails");
    pair.scene.world.check_end();
}

#[test]
fn an_action_that_is_halfway_fails_at_once_and_may_take_its_guard_away() {
    let mut pair = Pair::new(PIPE);
    let script = |text: &str| json!({"functionDeclaration": text});
    pair.begin(
        "Runtime.callFunctionOn",
        script("injected.setupHitTargetInterceptor()"),
    );
    pair.wait(5_000);
    pair.view("Tabmux.takeControl");
    let press = json!({"type": "mousePressed"});
    assert_eq!(
        pair.fate_of_new("Input.dispatchMouseEvent", press.clone()),
        "fails"
    );
    assert_eq!(
        pair.fate_of_new("Runtime.callFunctionOn", script("(h) => h.stop()")),
        "sent"
    );
    assert_eq!(pair.fate_of_new("Input.dispatchMouseEvent", press), "waits");
    pair.scene.world.check_end();
}

#[test]
fn after_the_person_has_acted_an_agent_must_look_or_be_told_before_it_gives_input() {
    for looks in [true, false] {
        let mut pair = Pair::new(PIPE);
        pair.view("Tabmux.takeControl");
        pair.begin("Runtime.evaluate", json!({}));
        pair.wait(20_000);
        pair.person_types();
        pair.view("Tabmux.giveBack");
        pair.begin("DOM.enable", json!({}));
        pair.wait(60_000);
        if looks {
            pair.begin("Page.captureScreenshot", json!({}));
        } else {
            for _ in 0..3 {
                assert_eq!(pair.fate_of_new("Input.insertText", json!({})), "fails");
            }
            pair.wait(1_000);
        }
        assert_eq!(pair.fate_of_new("Input.insertText", json!({})), "sent");
        pair.scene.world.check_end();
    }
}

#[test]
fn a_view_that_has_gone_silent_loses_control() {
    let mut pair = Pair::new(PIPE);
    let lease = LeaseId(pair.scene.lease);
    pair.view("Tabmux.takeControl");
    pair.wait(200_000);
    pair.view("Tabmux.getControl");
    pair.wait(200_000);
    assert!(pair.scene.world.mux.is_controlled(lease));
    pair.wait(200_000);
    assert!(!pair.scene.world.mux.is_controlled(lease));
    pair.scene.world.check_end();
}

#[test]
fn a_view_whose_connection_breaks_keeps_control_for_a_moment_and_takes_it_from_no_other() {
    let mut pair = Pair::new(PIPE);
    let lease = pair.scene.lease;
    let world = &mut pair.scene.world;
    let resume = json!({"view": "phone", "resume": true});
    world.call(
        pair.viewer,
        "Tabmux.takeControl",
        json!({"view": "phone"}),
        None,
    );
    for (away, is_unbroken) in [(2, true), (10, false)] {
        world.disconnect(pair.viewer);
        world.wait(Duration::from_secs(away));
        assert_eq!(world.mux.is_controlled(LeaseId(lease)), is_unbroken);
        pair.viewer = world.connect(lease, Entry::Viewer);
        let reply = world.call(pair.viewer, "Tabmux.takeControl", resume.clone(), None);
        assert_eq!(reply["result"]["isUnbroken"], is_unbroken);
    }
    let desktop = world.connect(lease, Entry::Viewer);
    world.call(
        desktop,
        "Tabmux.takeControl",
        json!({"view": "desktop"}),
        None,
    );
    let reply = world.call(pair.viewer, "Tabmux.takeControl", resume, None);
    assert_eq!(
        reply["error"]["message"],
        "tabmux: another view has control"
    );
    pair.scene.world.check_end();
}
