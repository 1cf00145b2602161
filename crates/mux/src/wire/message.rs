//! Chrome's output, routed from its first and last bytes, and the envelopes that we write.
//!
//! Chrome starts a message with `{"id":N,` or `{"method":"X",` and puts `sessionId` last. A screenshot or a DOM
//! snapshot therefore passes through without being scanned. Any other layout is parsed and put in that order.

use std::io::Write;

use bytes::{Buf, Bytes, BytesMut};
use serde::Deserialize;

use super::{CdpError, object::Object};
use crate::ids::CdpSessionId;

const SESSION_KEY: &[u8] = br#","sessionId":""#;
const SESSION_ID_LEN: usize = 32;
const LONGEST_REPLY_HEAD: usize = r#"{"id":-2147483648"#.len();

/// A reply or an event.
#[derive(Clone, Debug)]
pub(crate) struct Message {
    bytes: BytesMut,
    id: Option<i32>,
    /// The offset of the comma after the id or the method.
    head_end: usize,
    /// The offset of the `sessionId` member, or of the closing brace.
    body_end: usize,
}

impl Message {
    /// Gives `None` for anything with neither id nor method, such as the torn first message after a restart.
    pub(crate) fn parse(bytes: BytesMut) -> Option<Self> {
        match Self::from_ends(bytes) {
            Ok(message) => Some(message),
            Err(bytes) => Self::from_ends(reorder(&bytes)?).ok(),
        }
    }

    fn from_ends(bytes: BytesMut) -> Result<Self, BytesMut> {
        match (head(&bytes), body_end(&bytes)) {
            (Some((id, head_end)), Some(body_end)) if head_end <= body_end => Ok(Self {
                bytes,
                id,
                head_end,
                body_end,
            }),
            _ => Err(bytes),
        }
    }

    pub(crate) fn id(&self) -> Option<i32> {
        self.id
    }

    /// Empty for a reply.
    pub(crate) fn method(&self) -> &str {
        match self.id {
            Some(_) => "",
            None => self.text(br#"{"method":""#.len(), self.head_end - 1),
        }
    }

    pub(crate) fn session(&self) -> Option<&str> {
        let start = self.body_end + SESSION_KEY.len();
        if start >= self.bytes.len() {
            return None;
        }
        Some(self.text(start, start + SESSION_ID_LEN))
    }

    fn text(&self, start: usize, end: usize) -> &str {
        str::from_utf8(&self.bytes[start..end]).unwrap_or_default()
    }

    pub(crate) fn is_error(&self) -> bool {
        self.bytes[self.head_end..].starts_with(br#","error""#)
    }

    pub(crate) fn mentions(&self, text: &str) -> bool {
        memchr::memmem::find(&self.bytes, text.as_bytes()).is_some()
    }

    /// Parses an event's params. Unreadable ones count as empty, so that the reader finds none of its members.
    pub(crate) fn params(&self) -> Object {
        self.body().and_then(|body| body.params).unwrap_or_default()
    }

    /// Parses a reply.
    pub(crate) fn outcome(&self) -> Result<Object, CdpError> {
        match self.body() {
            Some(Body {
                error: Some(error), ..
            }) => Err(error),
            Some(Body {
                result: Some(result),
                ..
            }) => Ok(result),
            _ => Err(CdpError::refused("Chrome's reply could not be read")),
        }
    }

    fn body(&self) -> Option<Body> {
        serde_json::from_slice(&self.bytes).ok()
    }

    /// The message with another id (for a reply) and another session, rewritten in place where it fits.
    pub(crate) fn readdress(self, id: Option<i32>, session: Option<&CdpSessionId>) -> Bytes {
        let same_session = self.session() == session.map(CdpSessionId::as_str);
        let Self {
            mut bytes,
            head_end,
            body_end,
            ..
        } = self;
        if !same_session {
            bytes.truncate(body_end);
            for piece in tail(session) {
                bytes.extend_from_slice(piece);
            }
        }
        if let Some(id) = id {
            let mut buffer = [0; LONGEST_REPLY_HEAD];
            let head = reply_head(id, &mut buffer);
            let Some(slack) = head_end.checked_sub(head.len()) else {
                return [head, &bytes[head_end..]].concat().into();
            };
            bytes.advance(slack);
            bytes[..head.len()].copy_from_slice(head);
        }
        bytes.freeze()
    }
}

/// Writes `{"id":N` without allocating, since every reply needs it.
fn reply_head(id: i32, buffer: &mut [u8; LONGEST_REPLY_HEAD]) -> &[u8] {
    let mut unused = &mut buffer[..];
    write!(unused, r#"{{"id":{id}"#).expect("the buffer fits any id");
    let length = LONGEST_REPLY_HEAD - unused.len();
    &buffer[..length]
}

#[derive(Deserialize)]
struct Body {
    params: Option<Object>,
    result: Option<Object>,
    error: Option<CdpError>,
}

/// The id, if the message is a reply, and the offset of the comma after the id or the method.
fn head(bytes: &[u8]) -> Option<(Option<i32>, usize)> {
    let comma = bytes.iter().take(160).position(|&byte| byte == b',')?;
    if let Some(digits) = bytes[..comma].strip_prefix(br#"{"id":"#) {
        let id = str::from_utf8(digits).ok()?.parse().ok()?;
        return Some((Some(id), comma));
    }
    bytes[..comma]
        .strip_prefix(br#"{"method":""#)?
        .strip_suffix(b"\"")?;
    Some((None, comma))
}

/// The offset of the `sessionId` member, or of the closing brace.
fn body_end(bytes: &[u8]) -> Option<usize> {
    if bytes.ends_with(b"}}") {
        return Some(bytes.len() - 1);
    }
    let start = bytes
        .len()
        .checked_sub(SESSION_KEY.len() + SESSION_ID_LEN + 2)?;
    let id = bytes[start..]
        .strip_prefix(SESSION_KEY)?
        .strip_suffix(b"\"}")?;
    if id.iter().all(u8::is_ascii_alphanumeric) {
        Some(start)
    } else {
        None
    }
}

/// Puts a message's members in Chrome's order.
fn reorder(bytes: &[u8]) -> Option<BytesMut> {
    let members: Object = serde_json::from_slice(bytes).ok()?;
    let member = |key| members.raw(key).map(|raw| format!(r#""{key}":{raw}"#));
    let head = member("id").or_else(|| member("method"))?;
    let body = ["error", "result", "params"].into_iter().find_map(member);
    let body = body.as_deref().unwrap_or(r#""params":{}"#);
    let mut ordered = BytesMut::from(format!("{{{head},{body}").as_bytes());
    for piece in tail(members.get("sessionId").as_ref()) {
        ordered.extend_from_slice(piece);
    }
    Some(ordered)
}

/// The pieces that end a message.
fn tail(session: Option<&CdpSessionId>) -> [&[u8]; 3] {
    match session {
        Some(session) => [SESSION_KEY, session.as_str().as_bytes(), b"\"}"],
        None => [b"", b"", b"}"],
    }
}

fn envelope(head: std::fmt::Arguments<'_>, body: &[u8], session: Option<&CdpSessionId>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(body.len() + 160);
    bytes.write_fmt(head).expect("a Vec takes any write");
    bytes.extend_from_slice(body);
    for piece in tail(session) {
        bytes.extend_from_slice(piece);
    }
    bytes
}

/// `method` must need no escaping, and `params` must be valid JSON.
pub(crate) fn command(
    id: i32,
    method: &str,
    params: &[u8],
    session: Option<&CdpSessionId>,
) -> Vec<u8> {
    envelope(
        format_args!(r#"{{"id":{id},"method":"{method}","params":"#),
        params,
        session,
    )
}

pub(crate) fn event(method: &str, params: &Object, session: Option<&CdpSessionId>) -> Bytes {
    envelope(
        format_args!(r#"{{"method":"{method}","params":"#),
        &params.to_vec(),
        session,
    )
    .into()
}

pub(crate) fn reply(
    id: Option<i32>,
    outcome: &Result<Object, CdpError>,
    session: Option<&CdpSessionId>,
) -> Bytes {
    let id = id.map(|id| format!(r#""id":{id},"#)).unwrap_or_default();
    let (key, body) = match outcome {
        Ok(result) => ("result", result.to_vec()),
        Err(error) => (
            "error",
            serde_json::to_vec(error).expect("an error is plain data"),
        ),
    };
    envelope(format_args!(r#"{{{id}"{key}":"#), &body, session).into()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    fn session() -> impl Strategy<Value = Option<String>> {
        prop::option::of("[0-9A-F]{32}")
    }

    /// Bodies whose last bytes look like the envelope's own `sessionId`.
    fn body() -> impl Strategy<Value = Value> {
        (".*", "[0-9A-F]{32}").prop_flat_map(|(text, id)| {
            prop::sample::select(vec![
                json!({}),
                json!({"a": text, "sessionId": id}),
                json!({"a": format!(r#","sessionId":"{id}"}}"#)}),
            ])
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 1000, ..Default::default() })]

        #[test]
        fn routing_by_the_ends_agrees_with_a_full_parse(
            id: Option<i32>, new_id: i32, from in session(), to in session(), body in body(), chrome_order: bool,
        ) {
            let mut members = match id {
                Some(id) => vec![("id", json!(id)), ("result", body)],
                None => vec![("method", json!("Page.loaded")), ("params", body)],
            };
            members.extend(from.clone().map(|from| ("sessionId", json!(from))));
            if !chrome_order {
                members.reverse();
            }
            let text = members.iter().map(|(key, value)| format!("\"{key}\":{value}")).collect::<Vec<_>>().join(",");
            let text = format!("{{{text}}}");

            let message = Message::parse(text.as_str().into()).unwrap();
            prop_assert_eq!(message.id(), id);
            prop_assert_eq!(message.method(), if id.is_some() { "" } else { "Page.loaded" });
            prop_assert_eq!(message.session(), from.as_deref());

            let mut expected: serde_json::Map<String, Value> = serde_json::from_str(&text).unwrap();
            expected.remove("sessionId");
            expected.extend(to.clone().map(|to| ("sessionId".to_owned(), json!(to))));
            expected.extend(id.map(|_| ("id".to_owned(), json!(new_id))));
            let sent = message.readdress(id.map(|_| new_id), to.as_deref().map(Into::into).as_ref());
            prop_assert_eq!(serde_json::from_slice::<Value>(&sent).unwrap(), Value::Object(expected));
        }

        #[test]
        fn a_torn_message_never_panics(start in 0..90usize, end in 0..90usize) {
            let whole = br#"{"method":"A.b","params":{"id":1,"a":{}},"sessionId":"0123456789ABCDEF0123456789ABCDEF"}"#;
            let part = whole.get(start..end.min(whole.len())).unwrap_or_default();
            if let Some(message) = Message::parse(part.into()) {
                prop_assert!(message.id().is_some() || message.method() == "A.b");
                message.readdress(None, None);
            }
        }
    }
}
