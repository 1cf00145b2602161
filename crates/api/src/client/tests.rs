//! The client against scripted daemons.

use std::sync::{Arc, Mutex};

use serde_json::json;
use tabmux_os::LocalListener;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

struct ScriptedDaemon {
    home: Home,
    requests: Arc<Mutex<Vec<String>>>,
    _dir: TempDir,
}

impl ScriptedDaemon {
    /// Gives each request the next reply. For `None` it hangs up.
    fn start(replies: Vec<Option<Value>>) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::at(dir.path());
        let mut listener = LocalListener::bind(&home.socket().unwrap()).unwrap();
        let requests = Arc::new(Mutex::new(Vec::new()));
        let heard = requests.clone();
        tokio::spawn(async move {
            for reply in replies {
                let mut stream = listener.accept().await.unwrap();
                let mut request = vec![0; 4096];
                let length = stream.read(&mut request).await.unwrap();
                request.truncate(length);
                heard
                    .lock()
                    .unwrap()
                    .push(String::from_utf8(request).unwrap());
                if let Some(reply) = reply {
                    let body = reply.to_string();
                    let text = format!(
                        "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}",
                        body.len()
                    );
                    stream.write_all(text.as_bytes()).await.unwrap();
                }
            }
        });
        Self {
            home,
            requests,
            _dir: dir,
        }
    }

    async fn post(&self, route: &str, body: Value) -> Result<Option<Value>> {
        let client = Client {
            home: &self.home,
            start: Start::Never,
        };
        client.post(route, &body).await
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

#[tokio::test]
async fn after_a_hang_up_a_lease_is_asked_for_again_under_the_same_key() {
    let daemon = ScriptedDaemon::start(vec![None, Some(json!("granted"))]);
    let reply = daemon.post("leases", json!({"session": "s"})).await;
    assert_eq!(reply.unwrap(), Some(json!("granted")));
    let requests = daemon.requests();
    assert!(requests[0].contains(headers::IDEMPOTENCY_KEY));
    assert_eq!(requests[0], requests[1]);
}

#[tokio::test]
async fn after_a_hang_up_a_token_is_not_made_again() {
    let daemon = ScriptedDaemon::start(vec![None, Some(json!("made twice"))]);
    let problem = daemon
        .post("tokens", json!({"name": "t"}))
        .await
        .unwrap_err();
    assert!(problem.error.contains("may or may not"), "{problem}");
    assert_eq!(daemon.requests().len(), 1);
}

#[tokio::test]
async fn a_newer_option_goes_only_to_a_daemon_that_would_refuse_an_unknown_one() {
    let request = json!({"session": "s", "some_newer_option": true});
    let mut status =
        json!({"running": true, "version": "0.1.0", "home": "/", "browsers": 0, "leases": 0});

    let first_release = ScriptedDaemon::start(vec![Some(status.clone()), Some(json!("granted"))]);
    let problem = first_release
        .post("leases", request.clone())
        .await
        .unwrap_err();
    assert!(
        problem.error.contains("would ignore \"some_newer_option\""),
        "{problem}"
    );
    assert_eq!(first_release.requests().len(), 1);

    status["refuses_unknown_fields"] = json!(true);
    let later_release = ScriptedDaemon::start(vec![Some(status), Some(json!("granted"))]);
    assert_eq!(
        later_release.post("leases", request).await.unwrap(),
        Some(json!("granted"))
    );
}
