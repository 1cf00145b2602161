//! Cases that chance would not reach: the larger limits, and the pace of a teardown.

use serde_json::{Value, json};
use tabmux_mux::{ConnectionId, Entry, Jar, LeaseTerms, Usage, Way};

use crate::world::{Setup, World};

const SHARED: Usage = Usage {
    serves_launches: false,
    has_one_lease: false,
    copies_window_bounds: true,
};
pub const PIPE: Setup = Setup {
    mine: None,
    headed: false,
    usage: SHARED,
};
pub const EXTENSION: Setup = Setup {
    mine: Some(Way::Extension),
    headed: true,
    usage: SHARED,
};

pub struct Scene {
    pub world: World,
    pub lease: i64,
    pub client: ConnectionId,
}

impl Scene {
    pub fn new(setup: Setup) -> Self {
        let mut world = World::new(setup, 0);
        let lease = world.add_lease(|_| LeaseTerms {
            local: true,
            ..LeaseTerms::new(Jar::Shared)
        });
        let client = world.connect(lease, Entry::Browser);
        world.drain();
        Self {
            world,
            lease,
            client,
        }
    }

    pub fn call(&mut self, method: &'static str, params: Value, session: Option<&str>) -> Value {
        self.world.call(self.client, method, params, session)
    }

    /// Gives one member of the result.
    fn get(&mut self, key: &str, method: &'static str, params: Value) -> String {
        let reply = self.call(method, params, None);
        reply["result"][key]
            .as_str()
            .unwrap_or_else(|| panic!("{reply}"))
            .to_owned()
    }

    pub fn open_page(&mut self) -> String {
        let url = format!("http://site.test/{}/", self.lease);
        self.get("targetId", "Target.createTarget", json!({"url": url}))
    }

    pub fn attach(&mut self, page: &str) -> String {
        self.get(
            "sessionId",
            "Target.attachToTarget",
            json!({"targetId": page, "flatten": true}),
        )
    }

    /// Repeats a call until it is refused, which must be after `allowed` successes and must name `limit`.
    fn expect_limit(
        &mut self,
        allowed: usize,
        limit: &str,
        mut call: impl FnMut(&mut Self, usize) -> Value,
    ) {
        for count in 0..allowed {
            let reply = call(self, count);
            assert!(reply["error"].is_null(), "call {count}: {reply}");
        }
        let reply = call(self, allowed);
        let message = reply["error"]["message"].as_str().unwrap_or_default();
        assert!(
            message.starts_with(&format!("tabmux: the limit is {limit}")),
            "{reply}"
        );
    }

    /// Runs Chrome a command at a time, and gives the most commands with this method that it ever had waiting.
    fn most_waiting(&mut self, method: &str) -> usize {
        let mut most = 0;
        loop {
            self.world.carry_out();
            let waiting = self
                .world
                .chrome
                .inbox
                .iter()
                .filter(|command| command["method"] == method);
            most = most.max(waiting.count());
            if self.world.read_upstream() {
                continue;
            }
            if !self.world.has_commands_waiting() {
                return most;
            }
            self.world.step_upstream();
        }
    }
}

#[test]
fn teardown_reaches_chrome_a_little_at_a_time() {
    for (method, at_once) in [
        ("Target.detachFromTarget", 16),
        ("Target.closeTarget", 4),
        ("Target.disposeBrowserContext", 1),
    ] {
        let mut scene = Scene::new(PIPE);
        for _ in 0..20 {
            let page = scene.open_page();
            scene.attach(&page);
            scene.attach(&page);
            scene.get("browserContextId", "Target.createBrowserContext", json!({}));
        }
        scene.world.end_lease(scene.lease);
        assert_eq!(scene.most_waiting(method), at_once, "{method}");
        assert!(scene.world.clearing.is_empty());
        scene.world.check_end();
    }
}

#[test]
fn a_page_that_will_not_close_holds_up_no_other_and_is_asked_again() {
    let mut scene = Scene::new(PIPE);
    for _ in 0..6 {
        scene.open_page();
    }
    scene.world.end_lease(scene.lease);
    scene.world.carry_out();
    // Chrome answers the first four, but closes nothing.
    for command in &mut scene.world.chrome.inbox {
        command["params"]["targetId"] = json!("dropped");
    }
    scene.world.drain();
    assert_eq!(
        scene
            .world
            .chrome
            .targets_where(|target| target.kind == "page")
            .len(),
        6
    );
    scene.world.check_end();
}

#[test]
fn an_agent_at_the_limit_does_not_shut_out_a_viewer() {
    let mut scene = Scene::new(PIPE);
    let attach = json!({"targetId": scene.open_page(), "flatten": true});
    scene.expect_limit(128, "128 sessions on one target", |scene, _| {
        scene.call("Target.attachToTarget", attach.clone(), None)
    });
    scene.client = scene.world.connect(scene.lease, Entry::Viewer);
    scene.expect_limit(16, "128 sessions on one target", |scene, _| {
        scene.call("Target.attachToTarget", attach.clone(), None)
    });
    scene.world.check_end();
}

#[test]
fn discovery_and_download_behaviours_have_limits() {
    let mut scene = Scene::new(PIPE);
    let mut sessions = Vec::new();
    for _ in 0..3 {
        let page = scene.open_page();
        for _ in 0..100 {
            sessions.push(scene.attach(&page));
        }
    }
    scene.expect_limit(256, "256 sessions with discovery", |scene, count| {
        let params = json!({"discover": true, "filter": []});
        scene.call("Target.setDiscoverTargets", params, Some(&sessions[count]))
    });
    let mut contexts = Vec::new();
    for _ in 0..4 {
        contexts.push(scene.get("browserContextId", "Target.createBrowserContext", json!({})));
    }
    scene.expect_limit(1024, "1024 download behaviours", |scene, count| {
        let params = json!({"behavior": "deny", "browserContextId": contexts[count % 4]});
        scene.call(
            "Browser.setDownloadBehavior",
            params,
            Some(&sessions[count / 4]),
        )
    });
    scene.world.check_end();
}

#[test]
fn streams_have_a_limit() {
    let mut scene = Scene::new(PIPE);
    let page = scene.open_page();
    scene.call("Fetch.enable", json!({}), None);
    let on_page = scene
        .world
        .chrome
        .sessions
        .iter()
        .filter(|(_, session)| session.target.as_ref() == Some(&page));
    let interceptor = on_page.map(|(id, _)| id).max().unwrap();
    let params = json!({"requestId": format!("{interceptor}/1")});
    scene.expect_limit(256, "256 open streams", |scene, _| {
        scene.call("Fetch.takeResponseBodyAsStream", params.clone(), None)
    });
    scene.world.check_end();
}

#[test]
fn permissions_have_a_limit_that_repeating_one_does_not_reach() {
    let mut scene = Scene::new(PIPE);
    let names = [scene.lease.to_string()];
    for _ in 0..100 {
        let reply = scene.call(
            "Browser.grantPermissions",
            json!({"permissions": names}),
            None,
        );
        assert!(reply["error"].is_null(), "{reply}");
    }
    scene.expect_limit(
        31,
        "32 permission settings with no origin",
        |scene, count| {
            scene.call(
                "Browser.setPermission",
                json!({"permission": {"name": count}, "setting": "denied"}),
                None,
            )
        },
    );
    scene.call("Browser.resetPermissions", json!({}), None);
    scene.expect_limit(1024, "1024 permission settings", |scene, count| {
        let params = json!({"permissions": names, "origin": format!("http://{count}.test")});
        scene.call("Browser.grantPermissions", params, None)
    });
    scene.world.check_end();
}

#[test]
fn asks_have_a_limit() {
    let mut scene = Scene::new(PIPE);
    scene.expect_limit(64, "64 asks", |scene, _| {
        scene.call("Tabmux.ask", json!({}), None)
    });
    assert_eq!(scene.world.tickets.len(), 64);
    scene.world.check_end();
}

#[test]
fn downloads_past_the_limit_are_cancelled() {
    let mut scene = Scene::new(PIPE);
    let page = scene.open_page();
    for _ in 0..260 {
        scene.world.chrome.begin_download(&page);
    }
    scene.world.drain();
    assert_eq!(scene.world.chrome.downloads.len(), 256);
    assert_eq!(scene.world.noticed.len(), 256);
    scene.world.check_end();
}

#[test]
fn a_download_is_discarded_with_its_context() {
    let mut scene = Scene::new(PIPE);
    let context = scene.get("browserContextId", "Target.createBrowserContext", json!({}));
    let page = scene.get(
        "targetId",
        "Target.createTarget",
        json!({"url": "", "browserContextId": context}),
    );
    scene.world.chrome.begin_download(&page);
    scene.world.drain();
    assert_eq!(scene.world.noticed.len(), 1);
    scene.world.referee.doom(&context, scene.lease);
    scene.call(
        "Target.disposeBrowserContext",
        json!({"browserContextId": context}),
        None,
    );
    assert_eq!(scene.world.noticed.len(), 0);
}

#[test]
fn what_the_bridge_keeps_has_limits() {
    let mut scene = Scene::new(EXTENSION);
    let page = scene.open_page();
    let session = scene.attach(&page);
    let script = json!({"source": "x".repeat(3 << 20)});
    scene.expect_limit(5, "16777216 bytes of those settings", |scene, _| {
        scene.call(
            "Page.addScriptToEvaluateOnNewDocument",
            script.clone(),
            Some(&session),
        )
    });
    scene.world.check_end();
}
