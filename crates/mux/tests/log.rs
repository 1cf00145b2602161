//! The log shows every message, and nothing of what is in one.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use tabmux_mux::{Action, Entry, Jar, LeaseId, LeaseTerms, Mux, Request, Settings};

const SECRET: &str = "hunter2";

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Answers as a Chrome that puts the secret into every result and error.
fn play_chrome(mux: &mut Mux) {
    while let Some(action) = mux.poll_action() {
        let Action::ToChrome(bytes) = action else {
            continue;
        };
        let call: Value = serde_json::from_slice(&bytes).unwrap();
        let reply = if call["method"] == "Browser.setDownloadBehavior" {
            json!({"id": call["id"], "error": {"code": -32000, "message": SECRET}})
        } else {
            json!({"id": call["id"], "result": {"value": SECRET}})
        };
        mux.handle_chrome(reply.to_string().as_str().into());
    }
}

fn converse() {
    let settings = Settings {
        run: 0,
        headed: false,
        minimising_returns_focus: false,
        card_url: "file:///card".to_owned(),
        staging_dir: "/staging".into(),
        own_addresses: Vec::new(),
        mine: None,
    };
    let lease = LeaseId(7);
    let mut mux = Mux::new(
        settings,
        vec![(lease, LeaseTerms::new(Jar::Shared))],
        Vec::new(),
    );
    play_chrome(&mut mux);
    let connection = mux.connect(lease, Entry::Browser);
    for call in [
        json!({"id": 1, "method": "Storage.setCookies", "params": {"cookies": [SECRET]}}),
        json!({"id": 2, "method": "Target.createTarget", "params": {"url": format!("{SECRET}:")}}),
        json!({"id": 3, "method": format!("A.b\n{SECRET}")}),
        json!({"id": 4, "method": "A.b", SECRET: true}),
        json!({"id": 5, "method": "Target.attachToBrowserTarget"}),
    ] {
        mux.handle_request(connection, Request::parse(&call.to_string().into()));
    }
    mux.handle_time(Duration::from_millis(12));
    play_chrome(&mut mux);
    let event = json!({"method": "Target.targetCrashed", "params": {"status": SECRET}});
    mux.handle_chrome(event.to_string().as_str().into());
    mux.handle_chrome(SECRET.into());
}

#[test]
fn the_log_has_methods_directions_and_times_and_no_values() {
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(move || writer.clone())
        .finish();
    tracing::subscriber::with_default(subscriber, converse);

    let text = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    assert!(!text.contains(SECRET), "{text}");
    let cookies = "Storage.setCookies";
    for words in [
        &[
            "call",
            "client>mux",
            cookies,
            "id=1 ",
            "lease=7",
            "connection=",
        ][..],
        &["call", "mux>chrome", cookies, "lease=7"],
        &["reply", "chrome>mux", cookies, "took=12ms", "lease=7"],
        &["reply", "mux>client", cookies, "took=12ms", "failed=false"],
        &["reply", "mux>client", "Target.createTarget", "failed=true"],
        &["event", "mux>client", "Target.attachedToTarget", "lease=7"],
        &["event", "chrome>mux", "Target.targetCrashed"],
        &["DEBUG", "is no command", "lease=7"],
        &["WARN", "Browser.setDownloadBehavior", "code=-32000"],
        &["WARN", "could not be read", "bytes=7"],
    ] {
        let is_there = text
            .lines()
            .any(|line| words.iter().all(|word| line.contains(word)));
        assert!(is_there, "no line has {words:?}:\n{text}");
    }
}
