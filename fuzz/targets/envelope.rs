//! CDP envelopes: a client's, and the fast path for Chrome's, each against a full parse.
#![no_main]
#![allow(dead_code, unused_imports, unused_macros)]

#[path = "../../crates/mux/src"]
mod mux {
    pub mod ids;
    pub mod wire;
}

use std::hint::black_box;

use mux::{ids, wire};
use serde_json::{Value, json};
use wire::{
    message::{self, Message},
    request::Request,
};

const SESSION: &str = "0123456789ABCDEF0123456789ABCDEF";

libfuzzer_sys::fuzz_target!(|input: (i32, i32, [bool; 3], &[u8])| {
    let (id, new_id, [is_reply, has_session, gets_session], bytes) = input;
    read_as_chromes_message(bytes);

    let text = String::from_utf8_lossy(bytes);
    check_request(&text);
    check_request(&format!(r#"{{"id":{id},"method":"A.b","params":{text}}}"#));

    let body = match serde_json::from_str::<Value>(&text) {
        Ok(body) if body.is_object() => body,
        _ => json!({"sessionId": text}),
    };
    let address = |id, has_session| Address {
        id: if is_reply { Some(id) } else { None },
        session: if has_session { Some(SESSION) } else { None },
    };
    check_readdressing(
        &body,
        address(id, has_session),
        address(new_id, gets_session),
    );
});

struct Address {
    /// `None` for an event.
    id: Option<i32>,
    session: Option<&'static str>,
}

/// No bytes may make any of these panic.
fn read_as_chromes_message(bytes: &[u8]) {
    if let Some(message) = Message::parse(bytes.into()) {
        black_box(message.method());
        black_box(message.params());
        black_box(message.outcome().is_ok());
        black_box(message.is_error());
        black_box(message.readdress(None, None));
    }
}

/// What is sent to Chrome for an accepted request must mean the same as the request.
fn check_request(call: &str) {
    let Ok(request) = Request::parse(&call.to_owned().into()) else {
        return;
    };
    let Ok(original) = serde_json::from_str::<Value>(call) else {
        return;
    };
    let sent = message::command(request.id, &request.method, &request.params, None);
    assert!(!sent.contains(&0));
    let sent: Value = serde_json::from_slice(&sent).unwrap();
    assert_eq!(sent["method"], original["method"]);
    assert_eq!(sent["id"], original["id"]);
    if !original["params"].is_null() {
        assert_eq!(sent["params"], original["params"]);
    }
}

fn check_readdressing(body: &Value, from: Address, to: Address) {
    let message = Message::parse(write_as_chrome(body, &from).as_str().into()).unwrap();
    assert_eq!(message.id(), from.id);
    assert_eq!(message.session(), from.session);
    let session = to.session.map(Into::into);
    let sent = message.readdress(to.id, session.as_ref());
    assert_eq!(sent, write_as_chrome(body, &to));
}

fn write_as_chrome(body: &Value, address: &Address) -> String {
    let head = match address.id {
        Some(id) => format!(r#""id":{id},"result""#),
        None => r#""method":"A.b","params""#.to_owned(),
    };
    match address.session {
        Some(session) => format!(r#"{{{head}:{body},"sessionId":"{session}"}}"#),
        None => format!("{{{head}:{body}}}"),
    }
}
