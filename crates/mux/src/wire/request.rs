//! A client's message, checked strictly before any of it reaches the shared pipe.
//!
//! Chrome is lenient in ways that would defeat the policy (it honours escaped keys and method names, and takes an
//! empty `sessionId` for the root), and some input makes it answer without an id, which nobody could route.

use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{CdpError, object::Object};
use crate::ids::CdpSessionId;

/// The largest request. Chrome closes the pipe for everybody at 100 MiB; the margin covers a rebuilt envelope.
pub const MAX_REQUEST_BYTES: usize = 100 * 1024 * 1024 - 4096;

/// Chrome's JSON parser gives up past 300 levels, one of which is the envelope.
const MAX_PARAMS_DEPTH: usize = 299;

/// A well-formed command.
#[derive(Debug)]
pub struct Request {
    pub(crate) id: i32,
    pub(crate) method: Arc<str>,
    pub(crate) session: Option<CdpSessionId>,
    /// A valid JSON object.
    pub(crate) params: Bytes,
}

/// Why a message is no command, with as much of its address as could be read.
#[derive(Debug)]
pub struct BadRequest {
    pub(crate) id: Option<i32>,
    pub(crate) error: CdpError,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Envelope<'a> {
    id: i32,
    #[serde(borrow)]
    method: &'a RawValue,
    #[serde(borrow)]
    session_id: Option<&'a RawValue>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

impl Request {
    /// Takes time in proportion to the message, so a host parses large ones away from the thread that routes.
    pub fn parse(message: &Bytes) -> Result<Self, BadRequest> {
        if message.len() > MAX_REQUEST_BYTES {
            let error = CdpError::refused(
                "the message is over Chrome's limit of 100 MiB; send it in parts",
            );
            return Err(BadRequest { id: None, error });
        }
        // serde would also read a struct from an array.
        if !message.trim_ascii_start().starts_with(b"{") {
            return Err(BadRequest {
                id: None,
                error: CdpError::new(-32700, "Message must be a JSON object"),
            });
        }
        let envelope: Envelope = serde_json::from_slice(message).map_err(|error| BadRequest {
            id: id_alone(message),
            error: CdpError::new(
                if error.is_data() { -32600 } else { -32700 },
                format!("Invalid message: {error}"),
            ),
        })?;
        let bad = |error| BadRequest {
            id: Some(envelope.id),
            error,
        };

        let method = plain_word(envelope.method).ok_or_else(|| {
            bad(CdpError::new(
                -32600,
                "Invalid message: method must be a name like Page.navigate, without escapes",
            ))
        })?;
        let session = match envelope.session_id.map(plain_word) {
            Some(Some(id)) => Some(id.into()),
            Some(None) => return Err(bad(CdpError::no_session())),
            None => None,
        };
        let params = match envelope.params {
            Some(raw) => {
                check_params(raw.get()).map_err(|why| bad(CdpError::invalid_params(why)))?;
                message.slice_ref(raw.get().as_bytes())
            }
            None => Bytes::from_static(b"{}"),
        };
        Ok(Self {
            id: envelope.id,
            method: method.into(),
            session,
            params,
        })
    }

    pub(crate) fn object(&self) -> Result<Object, CdpError> {
        serde_json::from_slice(&self.params).map_err(CdpError::invalid_params)
    }
}

fn id_alone(message: &[u8]) -> Option<i32> {
    #[derive(Deserialize)]
    struct Id {
        id: i32,
    }
    serde_json::from_slice::<Id>(message)
        .ok()
        .map(|found| found.id)
}

/// The content of a short JSON string of letters, digits and dots, which can go into an envelope as it is.
fn plain_word(raw: &RawValue) -> Option<&str> {
    let word = raw.get().strip_prefix('"')?.strip_suffix('"')?;
    let plain = word
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'.');
    if plain && (1..=128).contains(&word.len()) {
        Some(word)
    } else {
        None
    }
}

/// Finds the valid JSON that Chrome's parser rejects: deep nesting, and numbers beyond a double.
fn check_params(json: &str) -> Result<(), &'static str> {
    let bytes = json.as_bytes();
    if bytes.first() != Some(&b'{') {
        return Err("params must be an object");
    }
    let mut at = 0;
    let mut depth = 0;
    while let Some(&byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'{' | b'[' if depth == MAX_PARAMS_DEPTH => {
                return Err("params are nested too deeply for Chrome");
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b'"' => {
                while let Some(found) = memchr::memchr2(b'"', b'\\', &bytes[at..]) {
                    at += found + 1;
                    if bytes[at - 1] == b'"' {
                        break;
                    }
                    at += 1;
                }
            }
            b'0'..=b'9' => {
                let start = at - 1;
                at += bytes[at..]
                    .iter()
                    .take_while(|byte| b"0123456789.eE+-".contains(byte))
                    .count();
                if !json[start..at].parse().is_ok_and(f64::is_finite) {
                    return Err("a number is out of range");
                }
            }
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn parse(text: &str) -> Result<Request, BadRequest> {
        Request::parse(&Bytes::copy_from_slice(text.as_bytes()))
    }

    #[test]
    fn refuses_what_chrome_would_misread() {
        let deep = format!(
            r#"{{"id":1,"method":"A.b","params":{{"a":{}{}}}}}"#,
            "[".repeat(299),
            "]".repeat(299)
        );
        for (text, id) in [
            ("", None),
            ("{", None),
            (r#"[1,"A.b",null,null]"#, None),
            (
                "{\"id\":1,\"method\":\"A.b\"}\0{\"id\":2,\"method\":\"Browser.close\"}",
                None,
            ),
            (
                "{\"id\":1,\"method\":\"A.b\",\"params\":{\"a\":\"\0\"}}",
                None,
            ),
            (r#"{"id":2147483648,"method":"A.b"}"#, None),
            (r#"{"id":1,"id":2,"method":"A.b"}"#, None),
            (r#"{"id":1}"#, Some(1)),
            (
                r#"{"id":1,"method":"A.b","method":"Browser.close"}"#,
                Some(1),
            ),
            (r#"{"id":1,"method":"\u0042rowser.close"}"#, Some(1)),
            (r#"{"id":1,"method":"A.b","sessionId":""}"#, Some(1)),
            (
                r#"{"id":1,"method":"A.b","sessionId":"A","session\u0049d":"B"}"#,
                Some(1),
            ),
            (r#"{"id":1,"method":"A.b","extra":1}"#, Some(1)),
            (r#"{"id":1,"method":"A.b","params":[]}"#, Some(1)),
            (r#"{"id":1,"method":"A.b","params":{"a":-1e999}}"#, Some(1)),
            (&deep, Some(1)),
        ] {
            assert_eq!(parse(text).expect_err(text).id, id, "{text}");
        }
    }

    #[test]
    fn keeps_params_byte_for_byte() {
        let params = r#"{ "a" : "\ud800 [[[ 1e999 \\\" ", "b":[1.50, -0, 1e-999] }"#;
        let request = parse(&format!(
            r#"{{"sessionId":"AB","params":{params},"method":"A.b","id":-7}}"#
        ))
        .unwrap();
        assert_eq!((request.id, &*request.method), (-7, "A.b"));
        assert_eq!(request.params, params);
    }

    #[test]
    fn inspected_params_may_not_repeat_a_key() {
        let request =
            parse(r#"{"id":1,"method":"A.b","params":{"url":"a","\u0075rl":"b"}}"#).unwrap();
        assert!(
            request
                .object()
                .unwrap_err()
                .message
                .contains("duplicate key")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn any_text_and_number_pass(text in ".*", number in proptest::num::f64::NORMAL, id: i32) {
            let message = serde_json::json!({"id": id, "method": "A.b", "params": {text.clone(): [text, number]}});
            prop_assert_eq!(parse(&message.to_string()).unwrap().id, id);
        }

        #[test]
        fn a_damaged_message_is_refused_or_safe_to_forward(edits in prop::collection::vec((0..70usize, any::<u8>()), 1..4)) {
            let mut bytes = br#"{"id":12,"method":"Page.go","params":{"a":["x\"y",1.5e3]},"sessionId":"AB"}"#.to_vec();
            for (at, byte) in edits {
                bytes[at] = byte;
            }
            if let Ok(request) = Request::parse(&bytes.into()) {
                prop_assert!(!request.params.contains(&0));
                prop_assert!(serde_json::from_slice::<&RawValue>(&request.params).is_ok());
                prop_assert!(!request.method.contains(['"', '\\', '\0']));
            }
        }
    }
}
