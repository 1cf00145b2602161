//! CDP envelopes: a client's, and the fast path for Chrome's, each against a full parse.
#![no_main]
#![allow(dead_code, unused_imports, unused_macros)]

#[path = "../../crates/mux/src"]
mod mux {
    pub mod ids;
    pub mod wire;
}

use mux::{ids, wire};
use serde_json::{Value, json};
use wire::{
    message::{self, Message},
    request::Request,
};

const SESSION: &str = "0123456789ABCDEF0123456789ABCDEF";

libfuzzer_sys::fuzz_target!(|input: (i32, i32, [bool; 3], &[u8])| {
    let (id, new_id, [is_reply, has_session, gets_session], bytes) = input;
    if let Some(message) = Message::parse(bytes.into()) {
        _ = (
            message.method(),
            message.params(),
            message.outcome(),
            message.is_error(),
        );
        message.readdress(None, None);
    }
    let text = String::from_utf8_lossy(bytes);
    for call in [
        text.to_string(),
        format!(r#"{{"id":{id},"method":"A.b","params":{text}}}"#),
    ] {
        let (Ok(request), Ok(full)) = (
            Request::parse(&call.clone().into()),
            serde_json::from_str::<Value>(&call),
        ) else {
            continue;
        };
        let sent = message::command(request.id, &request.method, &request.params, None);
        let parsed: Value = serde_json::from_slice(&sent).unwrap();
        assert!(
            !sent.contains(&0) && parsed["method"] == full["method"] && parsed["id"] == full["id"]
        );
        assert!(full["params"].is_null() || parsed["params"] == full["params"]);
    }

    let body = serde_json::from_str::<Value>(&text)
        .ok()
        .filter(Value::is_object)
        .unwrap_or(json!({"sessionId": text}));
    let whole = |id: i32, has_session: bool| {
        let head = if is_reply {
            format!(r#""id":{id},"result""#)
        } else {
            r#""method":"A.b","params""#.to_owned()
        };
        let tail = if has_session {
            format!(r#","sessionId":"{SESSION}""#)
        } else {
            String::new()
        };
        format!("{{{head}:{body}{tail}}}")
    };
    let message = Message::parse(whole(id, has_session).as_str().into()).unwrap();
    assert_eq!(
        (message.id(), message.session()),
        (is_reply.then_some(id), has_session.then_some(SESSION))
    );
    assert_eq!(
        message.readdress(
            is_reply.then_some(new_id),
            gets_session.then(|| SESSION.into()).as_ref()
        ),
        whole(new_id, gets_session)
    );
});
